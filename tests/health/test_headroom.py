"""`load_ratio` is given only where the batch limit is known, and is then near the true share of capacity."""

import dataclasses
import itertools

import pytest
from msgspec import structs

from tests.health.watch import watch
from tests.modelled import traffic
from tests.modelled.hardware import SERVERS
from tests.modelled.observe import observe

SHORT_PROMPTS = traffic.random_trace(input_tokens=40, output_tokens=400)
LARGE_GPU = dataclasses.replace(
    SERVERS["medium-chunked"], max_batch=1024, per_request=1e-5, per_context_token=5e-9, knee=(0, 0),
    per_prompt_token=2e-5, kv_tokens=4_000_000,
)  # fmt: skip
SMALL_BATCH = dataclasses.replace(SERVERS["medium-chunked"], max_batch=16)


def load_ratio(hardware, stretches, stated_limit, freezes=()):
    """Each stretch is a share of capacity, and when it ends."""
    capacity = traffic.capacity(hardware, SHORT_PROMPTS)
    starts = [0] + [end for _, end in stretches]
    arrivals = itertools.chain.from_iterable(
        traffic.arrivals(SHORT_PROMPTS, share * capacity, start, end, seed=end)
        for (share, end), start in zip(stretches, starts, strict=False)
    )
    detected, *rest = observe(hardware, arrivals, starts[-1], freezes=freezes)
    detected = structs.replace(detected, identity=structs.replace(detected.identity, batch_limit=stated_limit))
    return watch([detected, *rest]).verdict.readings.load_ratio


def test_a_large_gpu_has_none_until_its_limit_is_stated():
    stretches = [(0.1, 200), (0.5, 400), (0.3, 700)]
    assert load_ratio(LARGE_GPU, stretches, None) is None
    assert load_ratio(LARGE_GPU, stretches, 1024) == pytest.approx(0.3, abs=0.08)


def test_a_stated_limit_that_the_server_has_passed_is_not_used():
    assert load_ratio(LARGE_GPU, [(0.1, 200), (0.5, 400), (0.3, 700)], 128) is None


def test_a_queue_behind_a_full_batch_teaches_the_limit():
    assert load_ratio(SMALL_BATCH, [(0.4, 500), (1.5, 620), (0.4, 1100)], None) == pytest.approx(0.4, abs=0.12)


def test_a_queue_behind_a_hang_teaches_nothing():
    assert load_ratio(SMALL_BATCH, [(0.1, 1100)], None, freezes=[(500, 60)]) is None
