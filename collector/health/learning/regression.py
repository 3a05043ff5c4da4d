"""Fit a time as a sum of costs, one for each feature of the load, in a way that outliers cannot pull.

This is Bayesian linear regression on relative errors, with reweighting. It is plain Python, because the matrices have
seven rows at most, and importing NumPy would add a third to the sidecar's memory.
"""

import math
from collections.abc import Sequence
from operator import mul, truediv
from typing import NamedTuple

from msgspec import Struct

Vector = Sequence[float]
Matrix = list[list[float]]

_ROUNDS = 5
_LEAST_NOISE = 0.01
_MAD_TO_DEVIATION = 1.48
_SAMPLES_WORTH_ONE = 4  # Neighbouring samples share their errors, so they tell less than independent ones would.


class Sample(Struct, frozen=True, array_like=True, gc=False):
    at: float
    features: tuple[float, ...]  # The first is always 1.
    seconds: float
    noise: float = 0.0  # The way in which this sample was taken adds this much to the noise that all samples have.
    trust: float = 1.0  # This is the chance that nothing but the features has made this sample long.


class Prior(NamedTuple):
    """What each cost is likely to be before any data, as a multiple of the typical sample."""

    means: Vector
    deviations: Vector


class Fit(NamedTuple):
    costs: Vector
    covariance: Matrix
    noise: float  # This is the standard deviation of the logarithm of a sample that has no noise of its own.

    def predict(self, features: Vector) -> float:
        return dot(self.costs, features)

    def standard_error(self, features: Vector) -> float:
        variance = dot(features, [dot(row, features) for row in self.covariance])
        return math.sqrt(max(variance, 0.0))


def dot(left: Vector, right: Vector) -> float:
    total: float = sum(map(mul, left, right))
    return total


def fit(samples: Sequence[Sample], prior: Prior) -> Fit:
    typical = sorted(sample.seconds for sample in samples)[len(samples) // 4]
    means = [typical * mean for mean in prior.means]
    deviations = [typical * deviation for deviation in prior.deviations]
    columns = list(zip(*(sample.features for sample in samples), strict=True))
    seconds = [sample.seconds for sample in samples]

    # The first round takes each sample as its own prediction. That favours short samples, which are the honest ones.
    predictions = seconds
    errors = [0.0] * len(samples)  # Each is in standard deviations.
    noise = 0.1
    for _ in range(_ROUNDS):
        noises = [math.hypot(noise, sample.noise) for sample in samples]
        weights = [
            sample.trust * _outlier_weight(error) / (_SAMPLES_WORTH_ONE * (sample_noise * predicted) ** 2)
            for sample, sample_noise, error, predicted in zip(samples, noises, errors, predictions, strict=True)
        ]
        weighted = [list(map(mul, weights, column)) for column in columns]
        precision = [[dot(row, column) for column in columns] for row in weighted]
        evidence = [dot(row, seconds) for row in weighted]
        for index, deviation in enumerate(deviations):
            precision[index][index] += deviation**-2
            evidence[index] += means[index] * deviation**-2

        costs = _solve_without_negatives(precision, evidence)
        costs[0] = max(costs[0], 0.01 * min(seconds))  # Nothing may be predicted to take no time.
        predictions = [dot(costs, sample.features) for sample in samples]
        misses = [abs(math.log(actual / predicted)) for actual, predicted in zip(seconds, predictions, strict=True)]
        typical_error = _trusted_median(list(map(truediv, misses, noises)), samples)
        noise = max(noise * _MAD_TO_DEVIATION * typical_error, _LEAST_NOISE)
        errors = [miss / math.hypot(noise, sample.noise) for miss, sample in zip(misses, samples, strict=True)]
    return Fit(costs, _inverse(precision), noise)


def _outlier_weight(deviations: float) -> float:
    """Cauchy's weight: a sample counts for less the further it lies from the fit."""
    return 1 / (1 + (deviations / 2.4) ** 2)


def _trusted_median(values: list[float], samples: Sequence[Sample]) -> float:
    remaining = sum(sample.trust for sample in samples) / 2
    for value, trust in sorted(zip(values, (sample.trust for sample in samples), strict=True)):
        remaining -= trust
        if remaining <= 0:
            return value
    return max(values)


def _solve_without_negatives(precision: Matrix, evidence: Vector) -> list[float]:
    """More load never makes a server faster. So a feature whose cost comes out negative is left out, worst first."""
    used = list(range(len(evidence)))
    while True:
        inverse = _inverse([[precision[row][column] for column in used] for row in used])
        solution = {index: dot(row, [evidence[i] for i in used]) for index, row in zip(used, inverse, strict=True)}
        significance = {index: solution[index] / math.sqrt(abs(inverse[i][i])) for i, index in enumerate(used)}
        worst = min(used, key=significance.__getitem__)
        if solution[worst] >= 0 or len(used) == 1:
            return [solution.get(index, 0.0) for index in range(len(evidence))]
        used.remove(worst)


def _inverse(matrix: Matrix) -> Matrix:
    """Gauss-Jordan elimination. The prior makes the matrix positive definite, so it needs no pivoting."""
    size = len(matrix)
    rows = [[*row, *(float(column == index) for column in range(size))] for index, row in enumerate(matrix)]
    for index in range(size):
        pivot = [value / rows[index][index] for value in rows[index]]
        rows = [[value - row[index] * step for value, step in zip(row, pivot, strict=True)] for row in rows]
        rows[index] = pivot
    return [row[size:] for row in rows]
