"""A slowdown that comes slowly, and one that lasts."""

import random

import pytest
from msgspec import structs

from collector.data.observation import ProbeFinished
from collector.data.record import Record
from collector.health.pace import Pace
from tests.health.runs import FAULT_AT
from tests.health.watch import saved, watch
from tests.modelled import views
from tests.support.recordings import PACE, observations

pytestmark = pytest.mark.integration
HOUR, DAY = 3600, 86400


def probes(seconds, speed_at, every):
    rng = random.Random(0)
    for at in range(0, int(seconds), every):
        gap = rng.lognormvariate(0, 0.03) / speed_at(at)
        times = {"ttft_seconds": 0.05, "tpot_seconds": gap, "chunk_gaps_us": [round(gap * 1e6)] * 31}
        record = Record(
            started_at=at, mode="stream", outcome="ok", duration_seconds=31 * gap, output_tokens=32, **times
        )
        yield ProbeFinished("t", at + 1, "default", record)


def with_scrapes(probes):
    idle = next(each for each in observations((1, 1)) if hasattr(each, "scrape"))
    for probe in probes:
        yield probe
        yield structs.replace(idle, scrape=structs.replace(idle.scrape, at=probe.at + 1))


@pytest.mark.parametrize("decline", [12 * HOUR, 3 * DAY, 7 * DAY])
def test_half_the_speed_lost_slowly_is_told_before_30_percent_is(decline):
    def speed_at(at):
        return 50 * (1 - 0.5 * max(at - 6 * HOUR, 0) / decline)

    seen = watch(with_scrapes(probes(6 * HOUR + 0.62 * decline, speed_at, every=decline // 2000)))
    assert 0.72 * 50 < speed_at(seen.opened_at("slow")) < 0.9 * 50, seen.story
    assert seen.paged == {"slow"}
    assert seen.verdict.readings.expected_speed == pytest.approx(50, rel=0.06)


def test_a_daily_swing_of_a_few_percent_opens_nothing():
    seen = watch(with_scrapes(probes(3 * DAY, lambda at: 50 - 3 * abs(at % DAY / DAY - 0.5) * 2, every=120)))
    assert not seen.opened, seen.story


def test_a_server_that_has_become_faster_is_held_to_its_new_speed():
    seen = watch(with_scrapes(probes(3 * DAY + HOUR, lambda at: 75 if 3 * HOUR < at < 3 * DAY else 50, every=120)))
    assert seen.verdict.readings.expected_speed == pytest.approx(75, rel=0.05)
    assert seen.holding == {"slow"}


def test_a_slowdown_that_lasts_stops_paging_and_is_still_shown():
    seen = watch(observations((15, 1), (120, 0.5)), Pace(300, accept_after=1800))
    assert [change.severity for change in seen.changes] == ["page", "warning"]
    assert seen.changes[1].at == pytest.approx(seen.changes[0].at + 1800, abs=15)
    assert seen.verdict.level == "warning"
    assert seen.summary("slow").startswith("Streams get 25 tokens/s where 50 is usual at this load (50%)")


def test_a_slowdown_that_has_stopped_paging_pages_again_if_it_gets_worse():
    seen = watch(observations((15, 1), (45, 0.5), (5, 0.25)), Pace(300, accept_after=1800))
    assert [change.severity for change in seen.changes] == ["page", "warning", "page"]


def test_a_person_accepts_a_slowdown_once():
    accepted = structs.replace(PACE, accepted_at=FAULT_AT + 600)
    seen = watch(observations((15, 1), (25, 0.5)), accepted)
    assert seen.closings("slow") == [pytest.approx(accepted.accepted_at, abs=10)]
    assert (seen.verdict.level, seen.verdict.readings.expected_speed) == ("ok", pytest.approx(25, rel=0.02))

    restarted = watch(observations((3, 0.25), start=2430), accepted, saved(seen.detector))
    assert restarted.paged == {"slow"}


def test_a_loss_that_came_after_the_accepted_time_is_not_accepted():
    before = watch(observations((15, 1), (10, 0.2)))
    seen = watch(observations((5, 0.2), start=1510), structs.replace(PACE, accepted_at=600), saved(before.detector))
    assert seen.verdict.conditions["slow"].severity == "page"
    assert seen.verdict.readings.expected_speed == pytest.approx(50, rel=0.02)


def test_a_slowdown_that_has_stopped_paging_does_not_page_again_after_a_break():
    pace = Pace(300, accept_after=1800)
    before = watch(observations((15, 1), (45, 0.5)), pace)
    seen = watch(observations((10, 0.5), start=3 * HOUR), pace, saved(before.detector))
    assert [change.severity for change in seen.changes] == ["warning"]
    assert seen.verdict.conditions["slow"].since == before.verdict.conditions["slow"].since


def test_a_slowdown_that_only_warns_does_not_hide_probes_that_time_out():
    timeout = Record(started_at=0, mode="stream", outcome="timeout", duration_seconds=30)
    timeouts = [ProbeFinished("t", at, "default", timeout) for at in range(3630, 4200, 30)]
    slow = views.no_metrics(observations((15, 1), (45, 0.5)))
    assert watch([*slow, *timeouts], Pace(300, accept_after=1800)).paged_at("probes_failing") < 3600 + 300
