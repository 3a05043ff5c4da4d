"""Each threshold changes what fires. The settings are duplicated here too, which must make no difference."""

from tests.alerts.pods import UNREACHABLE, Pod, failing, far, healthy, holding, learning, loading, queue, slow
from tests.alerts.promtool import Fires, Story, check
from tests.alerts.rules import with_settings_twice, with_thresholds
from tests.alerts.stories import DEGRADED, DROP, PEER, WELL


def check_with(folder, stories, **thresholds):
    check(folder, stories, 25, with_settings_twice(with_thresholds(**thresholds)))


def speed(tokens_per_second):
    return learning(0) | {"speed_tokens_per_second": tokens_per_second}


def test_stricter_thresholds(tmp_path):
    stories = {
        "slow and recovered": Story(Pod({0: WELL, 5: slow(0.8), 10: slow(0.88, 0.8)}), Fires(DROP, 5, 5.5)),
        "failing": Story(Pod({0: WELL, 5: failing(0.15), 10: WELL}), Fires("ProbesFailing", 7, 7.5, 10, 14)),
        "a restart fails a few probes": Story(Pod({0: WELL, 5: failing(0.2), 6.5: WELL})),
        "fewer failing": Story(Pod({0: failing(0.05)})),
        "startup": Story(Pod(loading(0)), Fires("ProbesFailing", 5, 5.5)),
        "queue": Story(Pod({0: queue(0.5)}), Fires("QueueTimeHigh", 2, 4)),
        "outside": Story(Pod({0: far(0.1)}), Fires("OutsideLatencyHigh", 2, 3, severity="warning")),
        "outside still pages": Story(Pod({0: far(6)}), Fires("OutsideLatencyHigh", 0, 0.5)),
    }
    check_with(tmp_path, stories, slow=0.85, recovered=0.9, failing=0.1, startup=300, queue=0.2, outside=0.05)


def test_laxer_thresholds(tmp_path):
    stories = {
        "slow": Story(Pod({0: WELL, 10: slow(0.6)}), Fires(DEGRADED, 10, 10.5)),
        "slower": Story(Pod({0: WELL, 10: slow(0.3), 15: slow(0.6, 0.3)}), Fires(DROP, 10, 10.5)),
        "it no longer pages": Story(Pod({0: WELL, 10: slow(0.3, severity="warning")}), Fires(DEGRADED, 10, 10.5)),
        "a crawl": Story(Pod({0: holding("slow", speed=0.5) | {"lowest_speed_ratio": 0.25}}), Fires(DROP, 0, 0.5)),
        "down with probes off": Story(Pod({0: WELL, 5: holding("probes_failing")}), Fires("ProbesFailing", 5, 5.5)),
        "replica": Story(Pod({0: healthy(24)}), PEER),
        "failing": Story(Pod({0: WELL, 5: failing(0.4), 15: failing(0.7)}), Fires("ProbesFailing", 15, 15.5)),
        "fewer failing": Story(Pod({0: WELL, 5: failing(0.4), 15: WELL})),
        "startup": Story(Pod(loading(0))),
        "queue": Story(Pod({0: queue(3)})),
        "outside": Story(Pod({0: far(0.5)})),
        "further outside": Story(Pod({0: far(2)}), Fires("OutsideLatencyHigh", 0, 0.5, severity="warning")),
    }
    check_with(tmp_path, stories, slow=0.5, failing=0.6, startup=3600, queue=5, outside=1)


def test_floors(tmp_path):
    restart = {10: UNREACHABLE, 10.5: learning(10.5), 12: healthy(15, 10.5)}
    stories = {
        "no history": Story(Pod({0: speed(15)}), Fires(DROP, 1, 2)),
        "above": Story(Pod({0: speed(21)})),
        "a dip": Story(Pod({0: speed(30), 5: speed(10), 6: speed(30)})),
        "it ends 10% above": Story(Pod({0: speed(15), 5: speed(21), 20: speed(23)}), Fires(DROP, 1, 2, 19.75, 21)),
        "a restart": Story(Pod({0: healthy(15), **restart}), Fires(DROP, 1, 2)),
        "its own is higher": Story(Pod({0: speed(30)}, target="fast"), Fires(DROP, 1, 2, target="fast")),
        "its own is lower": Story(Pod({0: speed(15)}, target="large")),
        "its own is off": Story(Pod({0: speed(1)}, target="batch")),
        "a mild slowdown below the floor": Story(
            Pod({0: healthy(30), 10: slow(0.8)}, target="fast"), Fires(DROP, 1, 2, target="fast")
        ),
    }
    check_with(tmp_path, stories, floor=20, floors={"fast": 35, "large": 10, "batch": 0})
