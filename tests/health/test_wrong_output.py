"""Empty, garbled, corrupted and unexpected replies."""

import random
import re
import string

import pytest
from msgspec import structs

from collector.config.settings import RequestSettings
from collector.data.observation import ProbeFinished, ScrapeFinished, UsersCounted
from collector.data.probe_text import ReplyCheck
from collector.health.pace import Pace
from collector.history.learned import encode_state
from collector.history.recording import encode_line, read_recording
from tests.health.replying import SOUND, probed
from tests.health.watch import saved, watch
from tests.support.recordings import observations

OWN_PROMPT = RequestSettings(prompt="Say something.")


def noise(count, letters=string.ascii_lowercase):
    rng = random.Random(0)
    return [" ".join("".join(rng.choices(letters, k=5)) for _ in range(25)) for _ in range(count)]


def in_script(first):
    """Each letter becomes one of another script, as another language would have."""
    return [text.lower().translate({ord("a") + n: first + n for n in range(26)}) for text in SOUND]


WRONG = {
    "were empty": [""] * 40,
    "had tokens but no text": [None] * 40,
    "repeated one short piece": ["!" * 32] * 40,
    "were mostly symbols": noise(40, string.punctuation),
    "were garbled": noise(40),
    "were garbled, with": [text[:20] for text in noise(40)],
}


@pytest.mark.parametrize("seconds", [5, 600])
@pytest.mark.parametrize("words", WRONG)
def test_sound_to_wrong_pages_and_ends_when_it_is_mended(words, seconds):
    broken = probed(SOUND[:45] + WRONG[words], seconds)
    assert broken.severities == ["page"]
    assert re.match(f"40 of 40 replies to probes since .* {words}", broken.condition.summary)
    assert broken.changes[0].at <= 46 * seconds + max(60, 8 * seconds)
    assert probed(SOUND[:45] + WRONG[words] + SOUND[45:] * 2, seconds).severities == ["page", None]


@pytest.mark.parametrize("texts", [[""] * 80, ["the " * 32] * 80, noise(80, string.punctuation), noise(80)])
def test_degenerate_from_the_start_only_warns_and_ends_when_it_is_mended(texts):
    assert probed(texts).severities == ["warning"]
    assert probed(texts + SOUND).severities == ["warning", None]


@pytest.mark.parametrize(
    ("texts", "settings"),
    [
        (SOUND, RequestSettings()),
        (in_script(0x430), RequestSettings()),
        (in_script(0x4E00), RequestSettings()),
        (noise(200), OWN_PROMPT),
        (["Paris"] * 50 + ["It is Paris."] * 50, OWN_PROMPT),
        (SOUND[:1] * 50 + ["Quick wizards vex my jumbo fox, by zigzagging up six icy cliffs."] * 50, OWN_PROMPT),
        (SOUND[:1] * 50 + SOUND, OWN_PROMPT),
        ([each for text in SOUND for each in (text, text, "")], OWN_PROMPT),
        (SOUND[:40] + [""] * 3 + SOUND[40:], RequestSettings()),
    ],
    ids=["real", "cyrillic", "han", "random", "short", "another fixed reply", "sampling", "often empty", "a few"],
)
def test_sound_replies_open_nothing(texts, settings):
    run = probed(texts, 60, settings=settings)
    assert (run.severities, run.condition.level) == ([], "ok")


def test_a_server_that_never_shows_text_is_not_judged():
    run = probed([None] * 80)
    assert (run.severities, run.condition.level) == ([], "unknown")


@pytest.mark.parametrize(
    ("after", "severities"),
    [({}, ["page"]), ({"version": "2"}, ["page"]), ({"model": "other"}, ["warning"]), ({"settings": OWN_PROMPT}, [])],
)
def test_what_is_usual_outlasts_a_restart_but_not_another_model_or_prompt(after, severities):
    assert probed(noise(80), state=saved(probed(SOUND).detector), **after).severities == severities


def test_a_new_language_pages_across_restarts_until_it_is_accepted():
    russian = in_script(0x430)
    paging = probed(SOUND + russian).detector
    assert probed(russian, state=saved(paging)).severities == ["page"]
    accepting = Pace(300, 86400, accepted_at=paging.state().saved_at)
    assert probed(russian, state=saved(paging), pace=accepting).condition.level == "ok"
    too_early = Pace(300, 86400, accepted_at=10)
    assert probed(russian, state=saved(paging), pace=too_early).condition.level == "fault"


def test_an_unexpected_answer_pages_from_the_start():
    settings = RequestSettings(prompt="The capital?", expect=re.compile("Paris"))
    assert probed(["It is Paris."] * 20, settings=settings).severities == []
    assert probed(["It is Lyon."] * 20, settings=settings).severities == ["page"]


def test_a_recording_gives_the_same_changes_and_nothing_stored_holds_text(tmp_path):
    live = probed(SOUND + noise(30))
    path = tmp_path / "recording.jsonl"
    path.write_bytes(b"".join(encode_line(event, event.at, False) for event in live.events))
    assert watch(entry.observation for entry in read_recording([path], [])).changes == live.changes != []
    assert b"sequences" not in path.read_bytes()
    assert b"keeper" not in path.read_bytes() + encode_state("t", live.detector.state())


@pytest.mark.parametrize(
    ("usual", "then", "seconds", "pages"),
    [(0, 20, 300, True), (0, 3, 300, False), (15, 18, 300, False), (15, 90, 300, True), (0, 100, 10, False)],
)
def test_users_empty_replies_are_held_against_their_usual_share(usual, then, seconds, pages):
    seen = watch(
        UsersCounted("t", at, "tap", {"/v1/completions": {"ok": 100}}, then if 600 <= at < 600 + seconds else usual)
        for at in range(0, 1200, 5)
    )
    assert seen.opened == seen.paged == ({"wrong_output"} if pages else set())
    assert not seen.holding


@pytest.mark.parametrize(("count", "pages"), [(lambda done: max(done - 30, 0), True), (lambda done: 7, False)])
def test_the_servers_count_of_corrupted_requests_pages_while_it_rises(count, pages):
    def counted(each):
        if not isinstance(each, ScrapeFinished):
            return each
        snapshot = each.scrape.snapshot
        counters = snapshot.counters | {"corrupted_requests": count(snapshot.requests["ok"])}
        return ScrapeFinished("t", structs.replace(each.scrape, snapshot=structs.replace(snapshot, counters=counters)))

    assert watch(map(counted, observations((8, 1)))).paged == ({"wrong_output"} if pages else set())


def test_speed_is_judged_while_replies_are_degenerate():
    seen = watch(
        structs.replace(each, reply=ReplyCheck(flaw="repetitive")) if isinstance(each, ProbeFinished) else each
        for each in observations((15, 1), (5, 0.5))
    )
    assert (seen.opened, seen.paged) == ({"wrong_output", "slow"}, {"slow"})
