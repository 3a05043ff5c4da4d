"""The fit, on samples whose true costs are known."""

import random

import pytest

from collector.health.learning.regression import Fit, Prior, Sample, fit

PRIOR = Prior(means=(1.0, 0.0), deviations=(1.0, 1.0))


def line(noise=0.0, count=200):
    """A step takes 20 ms, and 1 ms more for each request in a batch of up to 19."""
    rng = random.Random(0)
    return [
        Sample(at, (1.0, at % 20), (0.02 + 0.001 * (at % 20)) * rng.lognormvariate(0, noise)) for at in range(count)
    ]


def test_exact_samples_give_their_costs():
    assert fit(line(), PRIOR).costs == pytest.approx([0.02, 0.001], rel=0.001)


@pytest.mark.parametrize("noise", [0.05, 0.28])
def test_the_noise_is_measured(noise):
    found = fit(line(noise), PRIOR)
    assert found.noise == pytest.approx(noise, rel=0.2)
    assert found.predict((1, 10)) == pytest.approx(0.03, rel=0.07)


def test_a_fifth_of_samples_ten_times_as_long_do_not_pull_the_fit():
    outliers = [Sample(each.at, each.features, 10 * each.seconds) for each in line(count=50)]
    assert fit(line(0.03) + outliers, PRIOR).costs == pytest.approx([0.02, 0.001], rel=0.05)


def test_untrusted_samples_do_not_pull_the_fit_even_as_a_majority():
    covered = [Sample(each.at, each.features, 2 * each.seconds, trust=0.01) for each in line()]
    assert fit(line(0.03, count=60) + covered, PRIOR).predict((1, 10)) == pytest.approx(0.03, rel=0.03)


def test_load_never_has_a_negative_cost():
    faster_under_load = [Sample(0, (1.0, batch), 0.03 - 0.0005 * batch) for batch in range(20)]
    assert fit(faster_under_load, PRIOR).costs[1] == 0


def test_a_load_that_was_never_seen_is_in_doubt():
    found = fit([Sample(at, (1.0, 0.0), 0.02) for at in range(20)], PRIOR)
    assert found.standard_error((1, 0)) < 0.001
    assert found.standard_error((1, 10)) == pytest.approx(10 * 0.02, rel=0.01)


def test_the_standard_error_includes_the_covariance():
    assert Fit([0, 0], [[4, 1], [1, 2]], 0).standard_error((1, 3)) == pytest.approx(28**0.5)
