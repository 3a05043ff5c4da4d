"""Each alert fires when it should and only then, however the rules are loaded."""

import pytest

from tests.alerts import burns, rules
from tests.alerts.pods import GONE, Pod, healthy, holding, slow
from tests.alerts.promtool import Fires, Story, check, input_series, run, sample_check
from tests.alerts.stories import DROP, MINUTES, STORIES, WELL

VARIANTS = {
    "as shipped": rules.groups(),
    "backwards, with left-open ranges": rules.left_open(rules.backwards()),
    "shuffled, with every setting twice": rules.shuffled(rules.with_settings_twice(rules.groups())),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_stories(tmp_path, variant):
    check(tmp_path, STORIES, MINUTES, VARIANTS[variant])


def test_every_alert_fires_in_some_story():
    stories = [*STORIES.values(), *burns.STORIES.values()]
    assert {fires.alert for story in stories for fires in story.alerts} == set(rules.SEVERITY)


def test_a_scrape_a_minute_is_enough(tmp_path):
    names = ("healthy", "a rolling update", "a long queue", "all pods go", "a release is half as fast")
    stories = {name: STORIES[name] for name in names}
    stories["drop"] = Story(Pod({0: WELL, 10: slow(0.5)}), Fires(DROP, 10, 11))
    stories["stall"] = Story(Pod({0: WELL, 10: holding("stalled")}), Fires("GenerationStalled", 10, 11))
    check(tmp_path, stories, MINUTES, rules.left_open(rules.groups()), scrape=60)


def test_alerts_about_pods_that_have_gone_end_by_themselves(tmp_path):
    stories = {
        "vanished": Story(
            Pod({0: WELL, 10: GONE}),
            Pod({0: WELL, 10: GONE}, target="llm-path"),
            Fires("TargetVanished", 12, 14, 69, 71, instance=None),
        ),
        "the replacement never has a speed": Story(
            Pod({0: healthy(20), 10: GONE}),
            Pod({0: WELL}, "peer"),
            Pod({10: {"level": 1}}, "b"),
            Fires("ReplicaSlow", 5, 9, 39, 41),
        ),
    }
    check(tmp_path, stories, 75)


def test_a_slower_release_is_no_longer_compared_after_a_day(tmp_path):
    """The slow pod is itself replaced at noon, so that only the age of the comparison can end the alert."""
    pods = [
        Pod({0: WELL, 30: GONE}),
        Pod({30: healthy(20, 30), 720: GONE}, "b"),
        Pod({720: healthy(20, 720)}, "c"),
    ]
    firing = 'count by (instance) (ALERTS{alertname="ReplicaSlow"})'
    checks = [sample_check(firing, 23 * 60, [({"instance": "c"}, 1)]), sample_check(firing, 25 * 60)]
    run(tmp_path, input_series("job", pods, 25 * 60, 60), checks, scrape=60, evaluation=120)
