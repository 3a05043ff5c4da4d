"""A short run of the soak benchmark's traffic. Each wave checks every byte, and the counters of every scenario."""

import pytest

from tests.benchmarks.rough.waves import WAVE_REQUESTS, traffic

pytestmark = pytest.mark.integration


def test_rough_traffic_passes_unchanged_and_each_request_gets_its_one_outcome(tmp_path):
    with traffic(tmp_path) as rough:
        rough.wave()
        rough.wave()
        metrics = rough.sidecar.metrics()
    assert rough.played.total() == 2 * WAVE_REQUESTS
    assert metrics("user_requests_total", tenant="other") > 0
    assert metrics("tap_open_requests") == 0
    assert metrics("tap_unmeasured_requests_total") == 0
