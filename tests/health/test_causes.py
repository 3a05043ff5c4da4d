"""Each cause is named where it moved, an effect is not, and the cause changes nothing but the words."""

import functools

import pytest

from collector.data.snapshot import Snapshot
from collector.health.causes.table import CAUSES
from collector.health.seen.releases import Releases
from tests.health.runs import CHUNKED
from tests.health.watch import watch, watch_with_restart
from tests.modelled import incidents, traffic, views
from tests.modelled.hardware import SERVERS
from tests.modelled.incidents import FAULT_AT, INCIDENTS, Incident
from tests.support.programs import ROOT

_SHORT, _LONG = traffic.random_trace(), traffic.random_trace(4000, 60)
COLLAPSE = Incident(hits=(0.95, 0.05))


@functools.cache
def run(incident, trace=_SHORT, load=0.3):
    return tuple(incidents.run(SERVERS[CHUNKED], trace, load, incident))


def named(seen):
    return {each.cause for _, verdict in seen.history for each in verdict.conditions.values()} - {None}


@pytest.mark.parametrize(
    ("name", "condition", "figures"),
    [
        ("A surge at a harmless rollout", "overloaded", "Requests rose from "),
        ("Prompts 6 times as long", "overloaded", "The mean prompt grew from "),
        ("Speculation falls from 3.0 to 1.1", "slow", "Speculation fell from 3.0 to 1."),
        ("The KV cache loses most of its room", "overloaded", "preemptions a minute."),
        ("A fifth of KV transfers fail", "errors", "Failed KV transfers rose from "),
        ("A release is half as fast", "slow", "The version changed from 1 to 2 at 0:15:0"),
    ],
)
def test_a_cause_is_named_with_its_figures_and_its_advice(name, condition, figures):
    seen = watch(run(INCIDENTS[name]))
    found = seen.verdict.conditions[condition]
    assert named(seen) == {found.cause} == set(INCIDENTS[name].causes), seen.story
    assert figures in found.cause_evidence
    assert found.summary == f"{seen.verdict.symptom_evidence[condition]} {found.cause_evidence}"
    assert found.advice == CAUSES[found.cause].advice


@pytest.mark.parametrize(
    "name",
    [
        "Slower, which fills the cache and evicts prefixes",
        "Slower, while speculation falls from 3.0 to 2.4",
        "Slower, 6 minutes after a harmless rollout",
        "Slower, and restarted in vain",
    ],
)
def test_an_effect_or_a_bystander_is_not_named(name):
    seen = watch(run(INCIDENTS[name]))
    assert "slow" in seen.paged
    assert not named(seen), seen.story


def test_without_a_cause_it_says_what_was_ruled_out_and_what_could_not_be_seen():
    slower = run(Incident(speed=0.6, gpu="unreadable"))
    ruled_out = "Ruled out: more traffic, longer prompts, a restart or a rollout, a full KV cache. Could not be seen: "
    assert ruled_out in watch(slower).summary("slow")
    assert "Ruled out" not in watch(views.no_metrics(slower)).summary("slow")


def test_probes_are_not_traffic():
    seen = watch(run(Incident(speed=0.5), load=1e-6))
    assert seen.paged == {"slow"}
    assert not any("Requests rose" in verdict.conditions["slow"].summary for _, verdict in seen.history)


def test_a_collapse_of_cache_hits_pages_though_probes_are_served_as_ever():
    seen = watch(run(COLLAPSE, _LONG, 0.015))
    assert seen.paged_at("first_token_slow") < FAULT_AT + 240, seen.story
    assert named(seen) == {"prefix_cache"}
    assert "Prefix-cache hits fell from 9" in seen.summary("first_token_slow")


@pytest.mark.parametrize("incident", [Incident(hits=(0.8, 0.6)), Incident(tokens_a_step=(3.0, 2.2))])
def test_a_cause_without_a_symptom_opens_nothing(incident):
    seen = watch(run(incident))
    assert not seen.opened, seen.story


@pytest.mark.parametrize("at", [FAULT_AT - 90, FAULT_AT + 200])
def test_the_cause_and_the_figures_from_before_outlive_a_restart_of_the_sidecar(at):
    _, after = watch_with_restart(run(INCIDENTS["Speculation falls from 3.0 to 1.1"]), at)
    assert "Speculation fell from 3.0" in after.summary("slow"), after.story
    assert not after.closings("slow")


def test_the_cause_outlives_its_evidence():
    seen = watch(incidents.run(SERVERS[CHUNKED], _SHORT, 0.1, INCIDENTS["A release is half as fast"], end=4200))
    told = {verdict.conditions["slow"].cause_evidence for at, verdict in seen.history if at > FAULT_AT + 180}
    assert len(told) == 1
    assert seen.verdict.conditions["slow"].cause == "rollout"


def test_a_restart_and_its_settings_are_noticed_but_a_damaged_scrape_is_not():
    releases = Releases()
    for at, (counts, blocks) in enumerate([((9, 9), "1000"), ((9, 0), "1000"), ((9, 9), "1010"), ((1, 1), "500")]):
        counters = dict(zip(("output_tokens", "input_tokens"), counts, strict=True))
        releases.add_snapshot(at, Snapshot(counters=counters, settings={"num_gpu_blocks": blocks}))
    assert [(each.at, each.what) for each in releases.changes] == [
        (3, "The server restarted"),
        (3, "The setting num_gpu_blocks changed from 1010 to 500"),
    ]


@pytest.mark.parametrize("name", CAUSES)
def test_every_cause_has_its_entry_in_the_runbook(name):
    assert f"\n### {name}\n" in (ROOT / "docs/runbook.md").read_text()


def test_a_queue_of_clients_that_ask_again_after_errors_is_not_put_down_to_traffic():
    seen = watch(run(Incident(failing=0.3, rate=4)))
    assert {"errors", "overloaded"} <= seen.opened, seen.story
    assert not named(seen)
