"""One real slowdown, from the log to a restart to the backtest of its recording."""

import json
import re
import signal

import pytest
from pytest import approx

from tests.support.programs import tokenpulse, wait_for
from tests.support.sidecar import get, sidecar
from tests.support.simulator import simulator

HASTY = ("--learn-for", "10s")
SETTINGS = (*HASTY, "--interval", "300ms", "--scrape-interval", "200ms", "--mode", "stream", "--output-tokens", "12")


def status(watching):
    [target] = json.loads(get(f"{watching.url}/api/status"))["targets"]
    return target


def status_when(watching, condition):
    return wait_for(lambda: target if condition(target := status(watching)) else None, interval=0.2)


@pytest.mark.integration
def test_a_slowdown_is_told_everywhere_and_outlives_a_restart(tmp_path):
    state = tmp_path / "state"
    with simulator("--decode-base", "20ms", "--decode-per-request", "0") as server:
        arguments = (server.url, *SETTINGS, "--state-dir", state)
        with sidecar(tmp_path, *arguments) as first:
            status_when(first, lambda target: target["conditions"]["slow"]["holds"] is False)
            server.faults(decode_slowdown=2)
            opened = status_when(first, lambda target: target["status"] == "slow")
            assert opened["identity"]["server"] == "tgi"
            assert "is usual at this load" in opened["conditions"]["slow"]["summary"]
            metrics = first.metrics()
            assert metrics("condition", condition="slow") == 1
            assert metrics("ok") == 0
            logged = wait_for(lambda: re.findall(r"WARNING \S+ slow: (.*)", first.log))
            refused = tokenpulse("run", *arguments, "--listen", "127.0.0.1:0")
            assert "another sidecar is using" in refused.stderr
            first.process.send_signal(signal.SIGKILL)

        since = opened["conditions"]["slow"]["since"]
        with sidecar(tmp_path, *arguments) as second:
            assert second.metrics()("condition", condition="slow") == 1
            resumed = status_when(second, lambda target: target["readings"]["expected_speed"])
            assert resumed["readings"]["expected_speed"] == approx(50, rel=0.25)
            assert resumed["conditions"]["slow"]["since"] == since
            server.faults()
            status_when(second, lambda target: target["status"] == "ok")

    [incident] = json.loads(tokenpulse("backtest", state, *HASTY, "--json").stdout)
    assert incident["condition"] == "slow"
    assert incident["since"] == approx(since, abs=1)
    assert [incident["summary"]] == logged


@pytest.mark.integration
def test_a_cause_is_told_everywhere(tmp_path):
    state = tmp_path / "state"
    with simulator("--decode-base", "20ms", "--decode-per-request", "0") as server:
        server.faults(accepted_drafts=2)
        with sidecar(tmp_path, server.url, *SETTINGS, "--output-tokens", "31", "--state-dir", state) as watching:
            status_when(watching, lambda target: target["conditions"]["slow"]["holds"] is False)
            server.faults()
            slow = status_when(watching, lambda target: target["conditions"]["slow"]["cause"])["conditions"]["slow"]
            assert slow["cause"] == "speculation"
            assert re.search(r"Speculation fell from \d\.\d to 1\.\d tokens a step\.$", slow["summary"])
            assert watching.metrics()("cause_info", cause="speculation", advice=slow["advice"]) == 1
    told = tokenpulse("backtest", state, *HASTY).stdout
    assert "\n    Likely cause: speculation." in told
    assert slow["advice"] in told
