"""The detector on recordings of real GPUs. These tests skip without ../shared/gpu."""

import pytest

from tests.health.watch import watch
from tests.modelled import gpu

pytestmark = pytest.mark.integration
LABELS = gpu.labels()
STEADY = [run for run in LABELS if run.startswith("llama70b-tp1") and run.split("_")[1] in ("bs16", "bs32", "bs128")]
LOSS_BEGINS = {"llama70b-tp4_bs256_offloadon": 120, "restart-into-slow": 17 * 60}


def labelled(label):
    return [run for run in LABELS if LABELS[run] == label]


@pytest.mark.parametrize("run", labelled("usual"))
def test_a_usual_run_does_not_page_for_speed(run):
    seen = watch(gpu.recorded(run))
    assert not seen.paged & {"slow", "first_token_slow", "stalled"}, seen.story


@pytest.mark.parametrize("run", labelled("slows"))
def test_a_run_that_slows_pages_within_ten_minutes(run):
    seen = watch(gpu.recorded(run))
    assert LOSS_BEGINS[run] < seen.paged_at("slow") < LOSS_BEGINS[run] + 600, seen.story
    assert not seen.closings("slow")


@pytest.mark.parametrize("run", labelled("crawls"))
def test_a_run_that_crawls_is_never_ok(run):
    seen = watch(gpu.recorded(run))
    assert seen.paged_at("slow") < 300
    assert all(verdict.level != "ok" for _, verdict in seen.history)


@pytest.mark.parametrize("run", [*STEADY, *(run for run in LABELS if "_bs1_" in run)])
def test_a_loss_of_20_percent_opens_within_four_minutes(run):
    assert 900 < watch(gpu.stretched(gpu.recorded(run), 900, 0.8)).opened_at("slow") <= 900 + 240
