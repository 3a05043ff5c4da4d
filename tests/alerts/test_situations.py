"""Which alerts fire, and when, in the situations that the runbook lists. Each is a `promtool test rules` case."""

import re
from dataclasses import replace

import pytest

from tests.alerts.promtool import MINUTE, Fires, check
from tests.alerts.scenarios import BUSY, DROP, IDLE, LLAMACPP, SLOW, STALL, START, lasting
from tests.alerts.shorten import RULE_FILES, UNITS
from tests.alerts.traffic import World


def test_slower_at_the_same_demand_fires_for_two_hours_clears_and_fires_again(tmp_path):
    end, relapse = START + 125 * MINUTE, START + 131 * MINUTE
    changes = [(START, SLOW), (end, {"speed": 50}), (relapse, SLOW)]
    first = replace(DROP, until=end, gone=end + 4 * MINUTE)
    again = replace(DROP, after=relapse, by=relapse + 3 * MINUTE)
    check(tmp_path, {"tgi": (BUSY, changes), "llamacpp": (LLAMACPP, changes)}, 151, first, again)


def test_slower_on_an_idle_server(tmp_path):
    servers = {kind: (replace(IDLE, kind=kind), [(START, SLOW)]) for kind in ("tgi", "llamacpp", "hosted")}
    servers["each token takes 40% longer"] = (IDLE, [(START, {"speed": 50 / 1.4})])
    servers["25 times slower"] = (IDLE, [(START, {"speed": 2})])
    check(tmp_path, servers, 25, DROP)


def test_slower_with_probes_off(tmp_path):
    two_running = World(probes=(), rate=0.1, tokens=1000)
    check(tmp_path, {"two": (two_running, [(START, SLOW)]), "more": (World(probes=()), [(START, SLOW)])}, 25, DROP)


def test_slower_until_requests_queue_and_the_total_falls(tmp_path):
    full = World(slots=5)
    queue = Fires("QueueTimeHigh", after=START + 2 * MINUTE, by=START + 5 * MINUTE)
    check(tmp_path, {"tgi": (full, [(START, SLOW)])}, 20, DROP, queue)


def test_traffic_falls_or_stops_and_returns(tmp_path):
    day = World(rate=3, knee=25)  # streams are nearly twice as fast at night
    servers = {
        "falls": lasting(day, 20 * MINUTE, rate=0.3),
        "stops": lasting(day, 20 * MINUTE, rate=0),
        "stops for 8 minutes": lasting(day, 8 * MINUTE, rate=0),
        "probes off": lasting(replace(day, probes=()), 20 * MINUTE, rate=0),
        "llamacpp": lasting(replace(day, kind="llamacpp"), 20 * MINUTE, rate=0.3),
    }
    check(tmp_path, servers, 55)


def test_traffic_triples_and_batches_fill(tmp_path):
    servers = {
        "streams 25% slower": lasting(World(knee=35), 16 * MINUTE, rate=3),
        "streams 45% slower": lasting(World(knee=22), 16 * MINUTE, rate=3),
        "probes off": lasting(World(knee=22, probes=()), 16 * MINUTE, rate=3),
        "llamacpp": lasting(replace(LLAMACPP, knee=22), 16 * MINUTE, rate=3),
    }
    check(tmp_path, servers, 36)


def test_jitter_one_slow_probe_and_a_cold_start(tmp_path):
    servers = {
        "jitter": (World(jitter=0.15), []),
        "one slow probe": lasting(BUSY, 10, probe_slowdown={"default": 40}),
        "one slow probe of few": lasting(World(probes=(("default", 120),)), 120, probe_slowdown={"default": 40}),
        "one slow path": lasting(BUSY, 10, outside=20),
        "cold start": lasting(BUSY, 40, start=0, speed=10),
        "sidecar joins": (World(listed=False), [(START, {"listed": True})]),
    }
    check(tmp_path, servers, 24)


@pytest.mark.parametrize("interval", [5, 15, 30])
def test_restart_that_takes_30_seconds(tmp_path, interval):
    servers = {
        "server": lasting(BUSY, 30, failure="unreachable"),
        "server, within one scrape": lasting(BUSY, 29, start=START + 1, failure="unreachable"),
        "sidecar": lasting(BUSY, 30, sidecar=False),
        "server, probes off": lasting(World(probes=()), 30, failure="unreachable"),
        "sidecar, probes off": lasting(World(probes=()), 30, sidecar=False),
    }
    check(tmp_path, servers, 21, scrape=interval, evaluation=max(interval, 15))


def test_demand_exceeds_capacity(tmp_path):
    servers = {
        kind: (World(kind=kind, slots=6, rate=1.2), [(START, {"rate": 1.35})]) for kind in ("tgi", "llamacpp", "triton")
    }
    # The GPU is already the limit, so fuller batches make streams much slower and add nothing to the total.
    servers["compute-bound"] = (World(slots=6, knee=1, speed=215), [(START, {"rate": 1.1})])
    check(tmp_path, servers, 23, Fires("QueueTimeHigh", after=START, by=START + 6 * MINUTE))


def test_proxy_adds_500_ms(tmp_path):
    end = START + 6 * MINUTE
    outside = Fires("OutsideLatencyHigh", after=START, by=START + 5 * MINUTE, until=end, gone=end + 3 * MINUTE)
    check(tmp_path, {"tgi": lasting(BUSY, 6 * MINUTE, outside=0.503)}, 26, outside)


def test_engine_hangs(tmp_path):
    worlds = {
        "tgi": World(rate=0.1),
        "idle": IDLE,
        "probes off": World(rate=0.1, probes=()),
        "llamacpp": replace(LLAMACPP, rate=0.1),
        "triton": World(kind="triton", rate=0.1),
        "hosted": World(kind="hosted", rate=0),
    }
    servers = {name: lasting(world, 6 * MINUTE, speed=0) for name, world in worlds.items()}
    servers["metrics hang too"] = lasting(IDLE, 6 * MINUTE, speed=0, metrics=False)
    check(tmp_path, servers, 27, replace(STALL, until=START + 6 * MINUTE, gone=START + 7 * MINUTE))


def test_long_generations_with_a_counter_that_moves_at_finish(tmp_path):
    long = replace(LLAMACPP, rate=1 / 300, tokens=20_000)
    check(tmp_path, {"probes on": (long, []), "probes off": (replace(long, probes=()), [])}, 30)


def test_metrics_break_while_generation_works(tmp_path):
    servers = {
        "probes on": lasting(BUSY, 6 * MINUTE, metrics=False),
        "probes off": lasting(World(probes=()), 6 * MINUTE, metrics=False),
    }
    unavailable = Fires("ServerMetricsUnavailable", START, START + 4 * MINUTE, START + 6 * MINUTE, START + 8 * MINUTE)
    check(tmp_path, servers, 26, unavailable)


@pytest.mark.parametrize(
    ("scrape", "evaluation", "minutes"), [(5, 5, 3), (5, 30, 3), (30, 10, 3), (30, 30, 3), (60, 60, 4)]
)
def test_other_intervals(tmp_path, scrape, evaluation, minutes):
    start, by = START + 7, START + 7 + minutes * MINUTE
    slow = {"probes": (IDLE, [(start, SLOW)]), "probes off": (World(probes=()), [(start, SLOW)])}
    hung = {"probes": (IDLE, [(start, {"speed": 0})]), "probes off": (World(probes=()), [(start, {"speed": 0})])}
    for servers, fires in ((slow, DROP), (hung, STALL)):
        check(tmp_path, servers, 20, replace(fires, by=by), scrape=scrape, evaluation=evaluation)


def test_ranges_that_leave_out_their_start_as_in_prometheus_3(tmp_path):
    for path in RULE_FILES:
        (tmp_path / path.name).write_text(re.sub(r"\[(\d+)([smh])(?=[]:])", just_under, path.read_text()))
    options = {"scrape": 30, "rules": [tmp_path / path.name for path in RULE_FILES]}
    servers = {"probes": (LLAMACPP, [(START, SLOW)]), "probes off": (World(probes=()), [(START, SLOW)])}
    check(tmp_path, servers, 20, DROP, **options)
    servers = {
        "triples": lasting(replace(LLAMACPP, knee=22), 6 * MINUTE, rate=3),
        "restart": lasting(BUSY, 30, failure="unreachable"),
    }
    check(tmp_path, servers, 21, **options)


def just_under(match):
    return f"[{int(match[1]) * UNITS[match[2]] * 1000 - 1}ms"


def light_traffic(changes):
    """Forty servers with Poisson arrivals of 1 to 30 requests a minute, each with its own seed."""
    return {
        f"{kind}-{rate}-{seed}": (World(kind=kind, rate=rate, poisson=True, jitter=0.15), changes)
        for kind in ("tgi", "llamacpp")
        for rate in (0.02, 0.05, 0.1, 0.5)
        for seed in range(5)
    }


def test_light_random_traffic_is_quiet_and_hides_no_drop(tmp_path):
    start = 30 * MINUTE
    check(tmp_path, light_traffic([(start, SLOW)]), 36, replace(DROP, after=start, by=start + 3 * MINUTE))


def test_random_traffic_is_quiet_where_measurements_are_noisy(tmp_path):
    random = World(poisson=True, jitter=0.15)
    worlds = {
        "a second stream costs 40%": replace(random, kind="llamacpp", rate=0.03, knee=1.5, slots=8),
        "one probe in 20 is ten times slower": replace(random, rate=0.05, outliers=0.05),
        "probes off, short requests": replace(random, rate=2, tokens=50, probes=()),
        "probes off, light traffic": replace(random, rate=0.3, probes=()),
    }
    check(tmp_path, {f"{name} {seed}": (world, []) for name, world in worlds.items() for seed in range(3)}, 60)
