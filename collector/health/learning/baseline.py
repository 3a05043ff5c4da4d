"""What has been learned about one kind of time: the samples that are kept, and the fit to them."""

import math
from collections import Counter
from functools import lru_cache

from msgspec import Struct, structs

from collector.health.learning.anchor import Anchor
from collector.health.learning.model import Expectation, Model, model_of
from collector.health.learning.regression import Fit, Prior, Sample, Vector, dot
from collector.health.learning.rows import Rows
from collector.health.pace import Pace

_FEWEST_SAMPLES = 5
_SAMPLES_PER_CELL = 10
_MOST_SAMPLES = 240  # This bounds the memory and the time of a fit.
_LONGEST_WAIT = 3600.0  # A sample waits this long before it is learned, so that the start of an incident is not.
_LONGEST_SPACING = 2 * 3600.0  # A full cell takes a new sample this often, so that it remembers about a day.
_LONGEST_BETWEEN_FITS = 900.0
_NEW_LOAD_DOUBT = 0.3  # With this much doubt a load is new, and its samples wait only three minutes to be learned.
_MINUTES_TO_ANCHOR = 60  # By then the fit has settled, and a slow decline has cost little.
_SETTLED_SPACING_MINUTES = 0.4
_FEATURES_FROM = 4  # In a sample's row, the features start at this index.


class Memory(Struct):
    """This is the part of a baseline that outlives the process."""

    observed_seconds: float = 0.0
    latest: float | None = None
    learned: list[Sample] = []
    waiting: list[Sample] = []
    anchor: Anchor | None = None


@lru_cache(maxsize=4096)
def _shared(*cell: int) -> tuple[int, ...]:
    return cell


def _cell(sample: Sample, prior: Prior) -> tuple[int, ...]:
    """Samples are sorted into cells by their load, so that common loads cannot crowd out rare ones."""
    likely_cost = dot(prior.means, sample.features)
    return _shared(round(4 * math.log(likely_cost)), *(round(2 * math.log1p(size)) for size in sample.features[1:2]))


def _row_of(sample: Sample) -> Vector:
    return sample.at, sample.seconds, sample.noise, sample.trust, *sample.features


def _sample_of(row: Vector) -> Sample:
    return Sample(row[0], tuple(row[_FEATURES_FROM:]), row[1], row[2], row[3])


class Baseline:
    def __init__(self, prior: Prior, pace: Pace, memory: Memory | None = None) -> None:
        memory = memory or Memory()
        if any(len(sample.features) != len(prior.means) for sample in memory.learned + memory.waiting):
            raise ValueError("the saved samples describe the load by other features")
        # The samples are packed, and are put into a Memory only to be saved.
        self.memory = structs.replace(memory, learned=[], waiting=[])
        self._learned, self._waiting, self._new_load = (Rows(_FEATURES_FROM + len(prior.means)) for _ in range(3))
        for rows, samples in ((self._learned, memory.learned), (self._waiting, memory.waiting)):
            for sample in samples:
                rows.append(*_row_of(sample))
        self._cells = [_cell(sample, prior) for sample in memory.learned]  # Each learned sample has its cell here.
        self._prior = prior
        self._pace = pace
        self._changed = False
        self._model: Model | None = None
        self._fitted_at = 0.0
        self._refit()

    def state(self) -> Memory:
        learned, waiting = (list(map(_sample_of, rows)) for rows in (self._learned, self._waiting))
        return structs.replace(self.memory, learned=learned, waiting=waiting)

    @property
    def ready(self) -> bool:
        return self.fit is not None and self.memory.observed_seconds >= self._pace.learn_for

    @property
    def fit(self) -> Fit | None:
        return self._model.fit if self._model else None

    def expect(self, features: Vector) -> Expectation | None:
        if self._model is None:
            return None
        expectation = self._model.expect(features)
        return self.memory.anchor.hold(expectation) if self.memory.anchor else expectation

    def offer(self, sample: Sample, expectation: Expectation | None) -> None:
        """Take a sample from a time at which nothing seemed wrong. It is learned only if that stays so for a while."""
        memory, minute = self.memory, self._pace.minute
        gap = 0.0 if memory.latest is None else sample.at - memory.latest
        if 0 < gap < minute / 8:
            return
        memory.observed_seconds += min(max(gap, 0.0), self._pace.learn_for / 2)
        memory.latest = sample.at
        is_new = expectation is None or expectation.doubt > _NEW_LOAD_DOUBT or not self.ready
        if is_new:
            self._new_load.append(*_row_of(sample))
        elif not self._is_one_of_many(sample):
            self._waiting.append(*_row_of(sample))

        self._learn_older(self._new_load, sample.at - (3 * minute if self.ready else 0))
        self._learn_older(self._waiting, sample.at - min(memory.observed_seconds / 2, _LONGEST_WAIT))
        between_fits = min(memory.observed_seconds / 10, _LONGEST_BETWEEN_FITS)
        if is_new:
            between_fits = min(between_fits, minute)
        if self._changed and memory.observed_seconds - self._fitted_at >= between_fits:
            self._refit()

    def _is_one_of_many(self, sample: Sample) -> bool:
        """Tell whether to skip a sample that closely follows another. After the anchor is set, few are needed."""
        last = next(self._waiting.newest_first(), None) if self.memory.anchor else None
        return last is not None and 0 <= sample.at - last[0] < _SETTLED_SPACING_MINUTES * self._pace.minute

    def forget_waiting(self) -> None:
        """An incident has begun, and the samples that led up to it may be part of it."""
        self._waiting.clear()
        self._new_load.clear()

    def _learn_older(self, queue: Rows, than: float) -> None:
        while queue and (oldest := _sample_of(queue[0])).at <= than:
            queue.drop_oldest()
            self._learn(oldest)

    def _learn(self, sample: Sample) -> None:
        cell = _cell(sample, self._prior)
        places = [index for index, each in enumerate(self._cells) if each == cell]
        if len(places) >= _SAMPLES_PER_CELL:
            spacing = min(self.memory.observed_seconds / (4 * _SAMPLES_PER_CELL), _LONGEST_SPACING)
            if sample.at - self._learned[places[-1]][0] < spacing:
                return
            self._unlearn(places[0])
        self._learned.append(*_row_of(sample))
        self._cells.append(cell)
        if len(self._cells) > _MOST_SAMPLES:
            [(fullest, _)] = Counter(self._cells).most_common(1)
            self._unlearn(self._cells.index(fullest))
        self._changed = True

    def _unlearn(self, index: int) -> None:
        self._learned.drop(index)
        del self._cells[index]

    def _refit(self) -> None:
        memory, samples = self.memory, list(map(_sample_of, self._learned))
        if len(samples) < _FEWEST_SAMPLES:
            return
        self._model = model_of(samples, self._prior)
        self._fitted_at = memory.observed_seconds
        self._changed = False
        if memory.anchor:
            memory.anchor = memory.anchor.follow(self._model, samples)
        elif memory.observed_seconds >= _MINUTES_TO_ANCHOR * self._pace.minute:
            memory.anchor = Anchor(self._model)
