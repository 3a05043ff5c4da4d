"""Mistakes on the command line, the demo, and an installed copy."""

import os
import re
import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

from collector.cli import cli
from collector.config import options
from collector.config.topics import TOPICS
from tests.support.mock import Mock, reply
from tests.support.programs import ROOT, TOKENPULSE, free_port, tokenpulse, wait_for
from tests.support.sidecar import sidecar
from tests.support.simulator import simulator

URL = f"127.0.0.1:{free_port()}"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run"], "give its URL"),
        (["run", "htp://localhost"], "must start with http://"),
        (["run", URL, "--intervl", "1"], "--interval"),
        (["run", URL, "--interval", "often"], "--interval: 'often' is not a duration; write it like 500ms"),
        (["run", URL, "--server", "vlm"], "did you mean 'vllm'"),
        (["run", URL, "--config", "absent.yml"], "absent.yml: cannot be read"),
        (["run", URL, "--api-key-file", "sk-1"], ": the file that --api-key-file names cannot be found"),
        (["probe", "127.0.0.001"], "bad host or port"),
        (["run", URL, "--ca-file", "README.md"], "README.md: is not a readable PEM bundle"),
        (["probe", URL, "-H", "Bearer"], "write it like 'Name: value'"),
        (["probe", URL, "--prompt", "a", "--input-tokens", "9"], "cannot be used together"),
        (["probe", f"{URL}/v1/completions", "--api", "chat"], "give the server's root"),
        (["bench", URL, "--concurrency", "1,x"], "'x' is not a whole number"),
        (["bench", URL, "--concurrency", "1", "--rate", "1"], "--max-concurrency"),
        (["bench", URL, "--slo", "ttft<1s"], "as in 'ttft.p99'"),
        (["bench", URL, "--search"], "needs at least one --slo"),
        (["bench", URL, "--out", "docs"], "never overwritten"),
        (["report", "docs"], "is not a stored run"),
        (["bench", URL, "--slo", "errors<1"], "write 1%"),
        (["run", "conf/tokenpulse.yml"], "--config FILE"),
        (["probe", URL, "--body", "/dev/null"], "--body: /dev/null: line 1 is not valid JSON"),
        (["probe", URL, "--output-tokens", "lots"], "--output-tokens: 'lots': expected a length"),
        (["prob"], "No such command"),
    ],
)
def test_a_mistake_gets_one_line(arguments, words):
    result = tokenpulse(*arguments, cwd=ROOT)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1), result.stderr
    assert words in result.stderr


def test_a_refused_connection_or_key_gets_one_line():
    with Mock(reply("", 401)) as server:
        for url, words in ((URL, "check the URL and that the server is running"), (server.url, "--api-key-file")):
            result = tokenpulse("probe", url)
            assert (result.returncode, result.stderr.count("\n"), words in result.stderr) == (1, 1, True), result.stderr


def test_run_warns_of_keys_that_only_a_load_test_reads(tmp_path):
    (tmp_path / "c.yml").write_text(f"url: {URL}\nrate: 2\nthreshold_tps: 30\n")
    result = tokenpulse("run", "--config", "c.yml", "--check-config", cwd=tmp_path)
    assert result.returncode == 0
    assert "'rate' (c.yml:2) is a setting of 'bench'" in result.stderr
    assert "'threshold_tps' (c.yml:3) is a setting of 'bench'" in result.stderr


@pytest.mark.parametrize("command", options.BY_COMMAND)
def test_help_has_examples_and_each_flag_once_with_the_common_ones_first(command):
    shown = CliRunner().invoke(cli, [command, "--help"]).output
    assert shown.index("Examples:") < shown.index("Common options:") < shown.index("The server:")
    listed = re.findall(r"^  (?:-\w, )?(--[\w-]+)", shown.partition("Common options:")[2], re.MULTILINE)
    assert sorted(listed) == sorted([*(each.opts[-1] for each in cli.get_command(None, command).params[1:]), "--help"])


def test_each_setting_has_one_topic():
    assert sorted(key for keys in TOPICS.values() for key in keys) == sorted(options.ALL)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("ru", "plain,run"), ("run --tenant", "plain,--tenant-header"), ("run --server vl", "plain,vllm")],
)
def test_completion(typed, offered):
    words = {"COMP_WORDS": f"tokenpulse {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert tokenpulse(env={"_TOKENPULSE_COMPLETE": "bash_complete", **words}).stdout.split() == [offered]


def test_the_first_lines_of_run_say_what_was_found_what_is_learned_and_what_to_do(tmp_path):
    with simulator() as server, sidecar(tmp_path, server.url, "--interval", "200ms") as watching:
        wait_for(lambda: "next: " in watching.log)
    found, learning, steps = [line for line in watching.log.splitlines() if " INFO " in line][2:5]
    assert "found TGI 3.3.6, model tokenpulse/simulated" in found
    assert "learning the usual speed at each load, for about 6 minutes" in learning
    assert f"open {watching.url}/; add --notify URL" in steps


def test_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = tokenpulse("run", URL, "--listen", taken.getsockname()[1])
    assert (result.returncode, result.stderr.count("\n"), "--listen" in result.stderr) == (2, 1, True)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_output_pipe(flags):
    reader, writer = os.pipe()
    os.close(reader)
    with Mock() as server:
        result = subprocess.run(
            [*TOKENPULSE, "probe", server.url, *flags], stdout=writer, stderr=subprocess.PIPE, text=True
        )
    os.close(writer)
    assert (result.returncode, "Error" in result.stderr) == (1, False), result.stderr


def test_the_sidecar_and_help_stay_light():
    def imported(*arguments):
        trace = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "collector", *arguments], capture_output=True, text=True
        )
        assert trace.returncode == 0, trace.stderr
        return {line.rpartition("|")[2].strip() for line in trace.stderr.splitlines()}

    heavy = {"numpy", "transformers", "aiohttp", "botocore", "jinja2", "requests"}
    assert imported("run", URL, "--listen", "0", "--duration", "100ms") & {"httpx", *heavy} == {"httpx"}
    assert imported("--help") & {"click", "httpx", "rich", "asyncio", *heavy} == {"click"}


@pytest.mark.integration
def test_the_demo_from_a_wheel_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT], check=True)
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path / "site"]
    subprocess.run([*install, *tmp_path.glob("*.whl")], check=True)
    assert (tmp_path / "site/exporters/report/templates/run.html.j2").exists()
    assert (tmp_path / "site/exporters/web/runbook.md").read_text() == (ROOT / "docs/runbook.md").read_text()
    command = [tmp_path / "site/bin/tokenpulse", "demo", "--duration", "3s", "--listen", "0"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    shown = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True).stdout
    assert "Open the web UI: http://127.0.0.1:" in shown
    assert "Healthy: the detector learns" in shown
    assert "That server was simulated" in shown
