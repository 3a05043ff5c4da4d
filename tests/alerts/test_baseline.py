"""What the baseline learns and forgets, and the floor."""

from dataclasses import replace

import yaml

from tests.alerts.promtool import MINUTE, Fires, check
from tests.alerts.scenarios import BUSY, DROP, IDLE, SLOW, START, lasting
from tests.alerts.shorten import RULE_FILES
from tests.alerts.traffic import World


def with_floors(folder, general, **by_target):
    document = yaml.safe_load(RULE_FILES[0].read_text())
    rules = document["groups"][0]["rules"]
    [floor] = [rule for rule in rules if rule["record"] == "threshold:tokenpulse_floor:tokens_per_second"]
    floor["expr"] = f"vector({general})"
    for target, value in by_target.items():
        rules.insert(0, {**floor, "expr": f"vector({value})", "labels": {"target": target}})
    (folder / "rules.yml").write_text(yaml.safe_dump(document))
    return [folder / "rules.yml", RULE_FILES[1]]


def test_slower_model_starts_a_new_baseline_that_works(tmp_path):
    swap = [(START, {"failure": "unreachable"}), (START + 30, {"failure": "", "model": "larger", "speed": 25})]
    later = START + 17 * MINUTE
    servers = {"tgi": (IDLE, [*swap, (later, {"speed": 15})])}
    both = [(START, {"sidecar": False}), (START + 30, {"sidecar": True}), *swap, (later, {"speed": 15})]
    servers["the sidecar restarts too"] = (IDLE, both)
    # The user's own `model` label pushes the sidecar's aside.
    for labels in ({"job": "llm"}, {"job": "llm", "model": "chat", "version": "v2"}):
        check(tmp_path, servers, 37, replace(DROP, after=later, by=later + 3 * MINUTE), labels=labels)


def test_model_change_ends_a_drop(tmp_path):
    changes = [(START, SLOW), (START + 5 * MINUTE, {"model": "other"})]
    check(tmp_path, {"tgi": (IDLE, changes)}, 38, replace(DROP, until=START + 5 * MINUTE, gone=START + 6 * MINUTE))


def test_baseline_survives_what_is_not_a_model_change(tmp_path):
    def restart(at, **changes):
        return [(at, {"failure": "unreachable"}), (at + 30, {"failure": "", **changes})]

    during = START + 4 * MINUTE
    servers = {
        "slower release": (BUSY, restart(START - 30, version="3.4", **SLOW)),
        "server restarts in the drop": (BUSY, [(START, SLOW), *restart(during)]),
        "sidecar restarts in the drop": (BUSY, [(START, SLOW), *lasting(BUSY, 30, during, sidecar=False)[1]]),
        "the same, probes off": (World(probes=()), [(START, SLOW), *lasting(BUSY, 30, during, sidecar=False)[1]]),
        "traffic doubles in the drop": (BUSY, [(START, SLOW), (during, {"rate": 2})]),
        "half recovered": (IDLE, [(START, SLOW), (during, {"speed": 40})]),
        "cold start": (IDLE, [(0, {"speed": 3}), (40, {"speed": 50}), (START, SLOW)]),
        "one slow probe before": (IDLE, [*lasting(IDLE, 10, 300, probe_slowdown={"default": 40})[1], (START, SLOW)]),
    }
    check(tmp_path, servers, 32, DROP)


def test_day_long_drop_becomes_the_baseline(tmp_path):
    day = START + 24 * 60 * MINUTE
    first = replace(DROP, by=START + 4 * MINUTE, until=day, gone=day + 6 * MINUTE)
    again = Fires("TokenThroughputDrop", after=day + 20 * MINUTE, by=day + 24 * MINUTE)
    changes = [(START, SLOW), (day + 20 * MINUTE, {"speed": 18})]
    check(tmp_path, {"idle": (IDLE, changes)}, 24 * 60 + 40, first, again, scrape=60, evaluation=60)


def test_drop_ends_when_its_pod_is_gone(tmp_path):
    changes = [(START, SLOW), (START + 4 * MINUTE, {"listed": False})]
    check(tmp_path, {"tgi": (BUSY, changes)}, 24, replace(DROP, until=START + 4 * MINUTE, gone=START + 7 * MINUTE))


def test_each_probe_has_its_own_baseline(tmp_path):
    two = World(probes=(("short", 10), ("long", 30)), probe_slowdown={"long": 3})
    servers = {
        "both slow down": (two, [(START, SLOW)]),
        "one slows down": (two, [(START, {"probe_slowdown": {"long": 5}})]),
    }
    check(tmp_path, servers, 22, DROP)


def test_probe_that_runs_every_five_minutes(tmp_path):
    seldom, start = World(rate=0, probes=(("default", 300),)), 30 * MINUTE
    drop = replace(DROP, after=start + 10 * MINUTE, by=start + 16 * MINUTE)
    check(tmp_path, {"hosted": (replace(seldom, kind="hosted"), [(start, SLOW)])}, 60, drop)


def test_gradual_decline_is_caught_only_by_the_floor(tmp_path):
    decline = {"idle": (IDLE, [(minute * MINUTE, {"speed": 50 - minute / 2}) for minute in range(45)])}
    check(tmp_path, decline, 45)
    below = Fires("TokenThroughputDrop", after=31 * MINUTE, by=34 * MINUTE)
    check(tmp_path, decline, 45, below, rules=with_floors(tmp_path, 34.8))


def test_floor_needs_no_history_and_clears(tmp_path):
    servers = {"probes": lasting(IDLE, 300, 0, speed=15), "probes off": lasting(World(probes=()), 300, 0, speed=15)}
    below = Fires("TokenThroughputDrop", after=MINUTE, by=3 * MINUTE, until=5 * MINUTE, gone=8 * MINUTE)
    check(tmp_path, servers, 10, below, rules=with_floors(tmp_path, 0, llm=20))


def test_floor_ignores_one_slow_probe_and_an_idle_server(tmp_path):
    servers = {
        "one slow probe": lasting(IDLE, 10, 300, probe_slowdown={"default": 40}),
        "cold start": lasting(IDLE, 40, 0, speed=5),
        "traffic stops": lasting(World(probes=()), 300, 300, rate=0),
    }
    check(tmp_path, servers, 12, rules=with_floors(tmp_path, 100, llm=20, other=100))


def test_counter_that_jumps_shows_no_peak(tmp_path):
    """One generation after another, each 100 seconds at 20 tokens/s."""
    server = World(kind="llamacpp", speed=20, tokens=2000, rate=0.01, probes=())
    names = ("target:tokenpulse_server_output_tokens:rate", "target:tokenpulse_server_output_tokens:baseline")
    near = [
        {
            "expr": f"count(max_over_time({name}[5m]) < 28 and min_over_time({name}[5m]) > 13)",
            "eval_time": "25m",
            "exp_samples": [{"labels": "{}", "value": 1}],
        }
        for name in names
    ]
    check(tmp_path, {"llamacpp": (server, [])}, 25, also=near)
