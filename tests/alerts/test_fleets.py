"""One sidecar watches replicas that have names and labels of their own."""

from tests.alerts import burns, rules
from tests.alerts.pods import GONE, Pod, failing, healthy, holding, loading, slow
from tests.alerts.promtool import Fires, Story, check
from tests.alerts.stories import DROP, WELL

FLEET = {"watched_fleet": "llm", "team": "search"}
NO_REPLICA = {"up": 1}


def labels(number):
    return FLEET | {"pod": f"llm-{number}"}


def replica(number, pages, instance="a"):
    return Pod(pages, instance, f"llm/{number}", own_labels=labels(number))


def fires(alert, number, *times):
    return Fires(alert, *times, target=f"llm/{number}", labels=labels(number))


def counting(number, bad_shares):
    events = burns.events(burns.steady(300, end=25), bad_shares)
    return burns.Counting(events, target=f"llm/{number}", own_labels=labels(number))


PEER = replica(0, {0: WELL})
STORIES = {
    "targets have different labels": Story(
        Pod({0: WELL, 10: holding("stalled")}, own_labels={"team": "a"}),
        Pod({0: WELL, 10: slow(0.5)}, target="other", own_labels={"zone": "b"}),
        Fires("GenerationStalled", 10, 10.5, labels={"team": "a"}),
        Fires(DROP, 10, 10.5, target="other", labels={"zone": "b"}),
    ),
    "the labels change": Story(
        Pod({0: WELL, 10: NO_REPLICA}, own_labels={"team": "a"}), Pod({10: WELL}, own_labels={"team": "b"})
    ),
    "a replica is slow from its start": Story(PEER, replica(1, {0: healthy(20)}), fires("ReplicaSlow", 1, 5, 9)),
    "a slow replica leaves": Story(PEER, replica(1, {0: healthy(20), 12: GONE}), fires("ReplicaSlow", 1, 5, 9, 12, 17)),
    "another fleet is faster": Story(
        PEER, Pod({0: healthy(90)}, target="fast/0", own_labels={"watched_fleet": "fast"})
    ),
    "the only replica is replaced by one that never comes up": Story(
        replica(0, {0: WELL, 5: failing(1), 10: NO_REPLICA}),
        replica(1, loading(10)),
        fires("ProbesFailing", 0, 5, 5.5, 10, 15),
        fires("ProbesFailing", 1, 10, 11),
    ),
    "a replica leaves, and then the sidecar is replaced": Story(
        replica(0, {0: WELL, 10: GONE}), replica(1, {0: WELL, 5: GONE}), replica(0, {10: WELL}, "b")
    ),
    "the sidecar goes": Story(
        replica(0, {0: WELL, 10: GONE}),
        replica(1, {0: WELL, 10: GONE}),
        Fires("TargetVanished", 12, 14, instance=None, labels=FLEET),
    ),
    "all replicas miss an objective": Story(counting(0, {0: 1}), counting(1, {0: 1}), burns.pages(4, 15, labels=FLEET)),
    "targets that are scraped with a label named fleet stay apart": Story(
        Pod({0: healthy(20), 10: GONE}, labels={"fleet": "gpus"}),
        Pod({0: WELL}, "b", "other", labels={"fleet": "gpus"}),
        Fires("TargetVanished", 12, 14, instance=None),
    ),
    "a floor for the fleet": Story(
        Pod({0: WELL}, target="floored/0", own_labels={"watched_fleet": "floored"}),
        Fires(DROP, 1, 3, target="floored/0", labels={"watched_fleet": "floored"}),
    ),
}


def test_alerts_have_the_users_labels_and_treat_a_fleet_as_one_service(tmp_path):
    check(tmp_path, STORIES, 20, rules.with_thresholds(floors={"floored": 50}))
