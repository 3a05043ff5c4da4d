"""Servers and sidecars that are down or starting, and load tests."""

from dataclasses import replace

from tests.alerts.promtool import MINUTE, Fires, check
from tests.alerts.scenarios import BUSY, IDLE, lasting
from tests.alerts.traffic import World

START = 5 * MINUTE
LOADING = World(failure="unreachable")
FAILING = Fires("ProbesFailing", after=START + 2 * MINUTE, by=START + 3 * MINUTE)


def test_outage_is_one_alert(tmp_path):
    end = START + 8 * MINUTE
    servers = {outcome: lasting(BUSY, 8 * MINUTE, START, failure=outcome) for outcome in ("unreachable", "overloaded")}
    world, changes = servers["unreachable"]
    restart = lasting(world, 30, START + 4 * MINUTE, sidecar=False)[1]
    servers["the sidecar restarts meanwhile"] = (world, changes + restart)
    check(tmp_path, servers, 18, replace(FAILING, until=end, gone=end + 2 * MINUTE))


def test_most_probes_fail(tmp_path):
    changes = [(START, {"failure": "server_error", "failure_share": 0.6})]
    check(tmp_path, {"tgi": (BUSY, changes)}, 15, replace(FAILING, by=START + 5 * MINUTE))


def test_few_probes_fail(tmp_path):
    servers = {
        "one in 30": (World(failure="server_error", failure_share=1 / 30), []),
        "one round of few": lasting(World(probes=(("default", 300),)), 300, START, failure="server_error"),
    }
    check(tmp_path, servers, 20)


def test_seldom_probe_fails_and_the_alert_holds_between_rounds(tmp_path):
    seldom = World(kind="hosted", rate=0, probes=(("default", 300),))
    failing = replace(FAILING, by=START + 18 * MINUTE)
    check(tmp_path, {"hosted": (seldom, [(START, {"failure": "server_error"})])}, 40, failing)


def test_model_loads_for_ten_minutes_beside_a_fresh_sidecar(tmp_path):
    loaded = [(10 * MINUTE, {"failure": ""})]
    redeployed = [(START, {"sidecar": False, "failure": "unreachable"}), (START + 30, {"sidecar": True})]
    servers = {
        "tgi": (LOADING, loaded),
        "probes off": (replace(LOADING, probes=()), loaded),
        "503 while loading": (World(failure="server_error", metrics=False), [(600, {"failure": "", "metrics": True})]),
        "both redeployed": (BUSY, [*redeployed, (START + 10 * MINUTE, {"failure": ""})]),
    }
    check(tmp_path, servers, 20)


def test_server_that_never_comes_up(tmp_path):
    check(tmp_path, {"tgi": (LOADING, [])}, 22, Fires("ProbesFailing", after=15 * MINUTE, by=19 * MINUTE))
    unavailable = Fires("ServerMetricsUnavailable", after=15 * MINUTE, by=19 * MINUTE)
    check(tmp_path, {"probes off": (replace(LOADING, probes=()), [])}, 22, unavailable)


def test_wrong_key_gets_no_time_to_load(tmp_path):
    server = World(kind="hosted", failure="unauthorized")
    check(tmp_path, {"hosted": (server, [])}, 6, Fires("ProbesFailing", after=2 * MINUTE, by=4 * MINUTE))


def test_stall_and_the_restart_that_cures_it_are_one_alert(tmp_path):
    back = START + 12 * MINUTE
    changes = [(START, {"speed": 0}), (START + 4 * MINUTE, {"failure": "unreachable"})]
    changes.append((back, {"failure": "", "speed": 50}))
    stall = Fires("GenerationStalled", after=START, by=START + 3 * MINUTE, until=back, gone=back + MINUTE)
    check(tmp_path, {"busy": (BUSY, changes), "idle": (IDLE, changes)}, 22, stall)


def test_sidecar_down_under_any_job_name(tmp_path):
    end = START + 20 * MINUTE
    down = Fires("SidecarDown", after=START + MINUTE, by=START + 3 * MINUTE, until=end - 15, gone=end + MINUTE)
    check(tmp_path, {"tgi": lasting(BUSY, 20 * MINUTE, START, sidecar=False)}, 30, down)


def test_target_that_never_answered_is_a_sidecar_only_by_its_job_name(tmp_path):
    servers = {"dead": (World(sidecar=False), [])}
    check(tmp_path, servers, 5, labels={"job": "node"})
    check(tmp_path, servers, 5, Fires("SidecarDown", after=MINUTE, by=3 * MINUTE), labels={"job": "models/tokenpulse"})


def test_load_test_raises_nothing(tmp_path):
    bench, later = World(probes=(("bench", 10),)), 15 * MINUTE
    servers = {
        "slow": (bench, [(later, {"speed": 20, "outside": 1})]),
        "overloaded": (bench, [(later, {"slots": 2})]),
        "failing": (bench, [(later, {"failure": "overloaded"})]),
        "ends": (bench, [(later, {"sidecar": False})]),
        "beside a probe": (World(probes=(("default", 10), ("bench", 10))), [(later, {"probe_slowdown": {"bench": 3}})]),
    }
    check(tmp_path, servers, 22)
