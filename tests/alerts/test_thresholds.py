"""Each threshold changes what fires. The settings are duplicated here too, which must make no difference."""

from tests.alerts.pods import UNREACHABLE, Pod, failing, healthy, holding, learning, loading, phase, slow
from tests.alerts.promtool import Fires, Story, check
from tests.alerts.rules import with_settings_twice, with_thresholds
from tests.alerts.stories import DEGRADED, DROP, PEER, WELL


def check_with(folder, stories, **thresholds):
    check(folder, stories, 25, with_settings_twice(with_thresholds(**thresholds)))


def speed(tokens_per_second):
    return {"speed_tokens_per_second": tokens_per_second}


def test_stricter_thresholds(tmp_path):
    stories = {
        "slow and recovered": Story(Pod({0: WELL, 5: slow(0.8, 3), 10: slow(0.88, 3, 0.8)}), Fires(DROP, 5, 5.5)),
        "failing": Story(Pod({0: WELL, 5: failing(0.15, 4), 10: WELL}), Fires("ProbesFailing", 5, 5.5, 10, 14)),
        "fewer failing": Story(Pod({0: failing(0.05, 0)})),
        "startup": Story(Pod({0: loading(0)}), Fires("ProbesFailing", 5, 5.5)),
        "queue": Story(Pod({0: WELL | phase("queue", 0.5)}), Fires("QueueTimeHigh", 2, 4)),
        "outside": Story(Pod({0: WELL | phase("outside", 0.1)}), Fires("OutsideLatencyHigh", 2, 4)),
    }
    check_with(tmp_path, stories, slow=0.85, recovered=0.9, failing=0.1, startup=300, queue=0.2, outside=0.05)


def test_laxer_thresholds(tmp_path):
    stories = {
        "slow": Story(Pod({0: WELL, 10: slow(0.6, 0)}), Fires(DEGRADED, 10, 10.5)),
        "confirm_after": Story(Pod({0: WELL, 10: slow(0.3, 9)}), Fires(DROP, 14, 14.5)),
        "replica": Story(Pod({0: healthy(24)}), PEER),
        "failing": Story(Pod({0: WELL, 5: failing(0.4, 4), 15: failing(0.7, 4)}), Fires("ProbesFailing", 15, 15.5)),
        "fewer failing": Story(Pod({0: WELL, 5: failing(0.4, 4), 15: WELL})),
        "startup": Story(Pod({0: loading(0)})),
        "queue": Story(Pod({0: WELL | phase("queue", 3)})),
        "outside": Story(Pod({0: WELL | phase("outside", 0.5)})),
    }
    check_with(tmp_path, stories, slow=0.5, confirm_after=300, failing=0.6, startup=3600, queue=5, outside=1)


def test_accept_after(tmp_path):
    stories = {
        "drop": Story(Pod({0: WELL, 10: slow(0.5, 8)}), Fires(DROP, 10, 10.5, 20, 20.5)),
        "first tokens": Story(
            Pod({0: WELL, 10: holding("first_token_slow", 8)}), Fires("FirstTokenSlow", 10, 10, 20, 20.5)
        ),
        "replica": Story(Pod({0: healthy(20)}), PEER, Fires("ReplicaSlow", 5, 9, 12, 13)),
    }
    check_with(tmp_path, stories, accept_after=720)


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
            Pod({0: healthy(30), 10: slow(0.8, 8)}, target="fast"), Fires(DROP, 1, 2, target="fast")
        ),
    }
    check_with(tmp_path, stories, floor=20, floors={"fast": 35, "large": 10, "batch": 0})
