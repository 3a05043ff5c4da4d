"""More or less of a trace keeps its time, its lengths and its bursts."""

import numpy as np
import pytest
from pytest import approx

from collector.workload.datasets.trace import TracedRequest
from collector.workload.datasets.trace_scaling import busiest_stretch, scaled


def requests(times):
    return [TracedRequest(row, time, False, 10 + row % 7, 5, 0, (str(row),)) for row, time in enumerate(sorted(times))]


def times_of(trace):
    return np.array([each.time for each in trace])


RANDOM = requests(np.random.default_rng(1).uniform(0, 100, 200).tolist())


@pytest.mark.parametrize("scale", [0.1, 0.37, 1, 1.5, 12.25])
def test_the_count_and_the_lengths_follow_the_scale(scale):
    trace = scaled(RANDOM, 100, scale, batch=3)
    assert len(trace) == approx(200 * scale, abs=1)
    assert np.mean([each.input_tokens for each in trace]) == approx(13, rel=0.05)
    assert list(times_of(trace)) == sorted(times_of(trace)) and times_of(trace)[-1] < 100
    assert len({each.hash_ids for each in trace}) == len(trace), "further users share no prompt with the first"


def test_less_is_round_robin_and_each_step_is_another_replica():
    samples = [[each.line for each in scaled(RANDOM, 100, 0.25, batch)] for batch in range(4)]
    assert all(set(np.diff(rows)) == {4} for rows in samples) and len({rows[0] for rows in samples}) >= 3
    assert scaled(RANDOM, 100, 1, 5) == RANDOM


def test_chance_is_not_multiplied():
    """Thirty times a steady stream is as even as any random one: the variance of a count equals its mean."""
    counts, _ = np.histogram(times_of(scaled(RANDOM, 100, 30, 0)), bins=100)
    assert counts.var() / counts.mean() < 1.5


def test_a_burst_is_multiplied_and_stays_as_long():
    bursts = requests([start + row / 20 for start in range(0, 100, 20) for row in range(40)])
    assert np.mean(times_of(scaled(bursts, 100, 10, 0)) % 20 < 2.1) > 0.99


def test_the_busiest_stretch_goes_by_work():
    trace = [*requests([0, 1, 2, 50, 51]), TracedRequest(9, 52, False, 5000, 5, 0, ())]
    assert list(times_of(busiest_stretch(trace, times_of(trace), 10))) == [0, 1, 2]
    assert busiest_stretch(trace, times_of(trace), 10)[-1].input_tokens == 5000
