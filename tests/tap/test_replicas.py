"""One sidecar taps the replicas of a service, and every output judges their objective once."""

import json

from tests.support.mock import Mock, completion, reply
from tests.support.programs import tokenpulse, wait_for
from tests.support.sidecar import get, sidecar
from tests.tap.wire import exchange, post

GOOD, BAD = [reply(completion())], [reply({"error": "broken"}, 500)]


def test_each_tap_reaches_its_own_replica_and_their_objective_is_one(tmp_path):
    with Mock(lambda request: GOOD) as well, Mock(lambda request: BAD) as failing:
        shared = {"name": "chat", "tap": "127.0.0.1:0", "interval": 0, "metrics_url": "none", "slo": ["errors<1%"]}
        config = tmp_path / "config.yml"
        config.write_text(json.dumps({**shared, "learn_for": "10s", "targets": [well.url, failing.url]}))
        names = [f"chat/{server.url.removeprefix('http://')}" for server in (well, failing)]
        with sidecar(tmp_path, "--config", config, "--state-dir", tmp_path / "state") as running:

            def targets():
                return json.loads(get(f"{running.url}/api/status"))["targets"]

            def is_missed():
                for tap, script in zip(taps, (GOOD, BAD), strict=True):
                    exchange(f"http://{tap.removeprefix('http://')}", post(stream=False), script)
                return all(each["objectives"][0]["service"]["level"] == "warning" for each in targets())

            wait_for(lambda: all(each["tap"] for each in targets()))
            taps = [each["tap"]["address"] for each in targets()]
            wait_for(is_missed)
            assert [each["objectives"][0]["service"]["missed_by"] for each in targets()] == [[names[1]]] * 2

            def whose():
                past = json.loads(get(f"{running.url}/api/past?target={names[0]}"))
                return [(row["whose"], row["is_met"]) for row in past["attainments"] if not row["tenant"]]

            wait_for(lambda: whose() == [(None, False), (f"the replica {names[1]}", False)])
    result = tokenpulse("report", tmp_path / "state", "--out", tmp_path / "report.html")
    assert "Objectives that were missed: errors<1% on chat." in result.stdout
    metrics = (tmp_path / "report.html").read_text()
    assert [f"the replica {name}" in metrics for name in names] == [False, True]
