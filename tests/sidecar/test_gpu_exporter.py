"""The real commands, with a GPU exporter."""

import json

import pytest
import yaml

from collector.base.errors import ConfigError
from collector.config.resolve import resolve
from collector.discovery.replica import replica_configs
from collector.discovery.sd_format import parse_groups
from collector.results.stored_run import open_run
from tests.support.bench import bench
from tests.support.mock import Mock, reply
from tests.support.sidecar import QUICK, sidecar
from tests.support.simulator import simulator


@pytest.fixture(scope="module")
def server():
    with simulator("--prefill-base", "1ms", "--decode-base", "5ms", "--decode-per-request", "0") as running:
        yield running


def test_the_exporter_gets_no_secret_and_its_loss_costs_only_its_figures(tmp_path, server):
    metrics = {"/metrics": lambda request: reply(server.http.get("/gpu/metrics").text, kind="text/plain")}
    with Mock(pages=metrics) as exporter:
        picks = {"own": [0, 1], "first": 2, "second": 2}
        config = {
            "api_key": "sk-kept-from-the-exporter",
            "headers": {"X-Team": "kept-from-the-exporter"},
            "gpu_metrics_url": exporter.url,
            "targets": [{"name": name, "url": server.url, "gpu": {"gpu": gpus}} for name, gpus in picks.items()],
        }
        (tmp_path / "config.yml").write_text(yaml.safe_dump(config))
        with sidecar(tmp_path, "--config", tmp_path / "config.yml", *QUICK) as running:
            shown = running.until(lambda metrics: metrics("gpu_joules_per_token", target="own"))
            assert [each.labels["gpu_index"] for each in shown.find("gpu_power_watts", target="own")] == ["0", "1"]
            assert shown("gpu_power_watts", target="first")
            assert len(shown.find("gpu_joules_per_token")) == 1, "two targets that read one GPU have no figure"
            exporter.pages.clear()
            shown = running.until(lambda metrics: metrics("gpu_scrape_success") == 0)
            assert shown("gpu_power_watts") is shown("gpu_joules_per_token") is None
            assert shown("server_scrape_success") == 3
            running.more("ok")
        assert "GPU exporter: " in running.log and "answered HTTP 404" in running.log
    assert not any("kept-from" in str(request.headers) for request in exporter.requests)


def test_a_load_test_gives_gpu_use_and_energy(tmp_path, server):
    flags = ("--duration", "2s", "--output-tokens", 20, "--scrape-interval", "100ms", "--concurrency", "1,4")
    run = bench(tmp_path, server.url, *flags, "--gpu-metrics-url", "/gpu/metrics", "--gpu", "gpu=*")
    alone, batched = run.steps
    assert alone["gpus"] == 4
    assert 4 * 70 < alone["gpu_watts"] <= 4 * 600 * 1.1  # The simulated GPUs draw between these.
    assert batched["gpu_joules_per_output_token"] < alone["gpu_joules_per_output_token"]
    assert "GPU use and energy" in run.result.stdout
    assert "GPU use and energy" in (run.folder / "report.html").read_text()

    path = run.folder / "scrapes.jsonl"
    scrapes = [json.loads(line) for line in path.read_text().splitlines()]
    scrapes[-1]["snapshot"]["counters"]["output_tokens"] *= 2
    path.write_text("".join(json.dumps(scrape) + "\n" for scrape in scrapes))
    shared_step = open_run(run.folder).summary.steps[1]
    assert shared_step.gpu_joules_per_output_token is None
    assert "other traffic" in shared_step.gpu_note


def test_each_replica_gets_its_own_exporter(tmp_path):
    own = {"__gpu_metrics_url__": "http://node-2:9400", "__gpu_label_pod": "chat-1"}
    groups = [{"targets": ["host-1:8000"]}, {"targets": ["10.0.0.7:8000"], "labels": own}]
    listing = parse_groups(tmp_path / "sd.json", json.dumps(groups))
    [entry] = resolve("run", {"file_sd": ("sd.json",), "gpu_metrics_url": ":9400", "gpu": ("gpu=0",)}).targets
    targets = [each.target for each in replica_configs(entry, listing.replicas)]
    assert [(each.gpu_metrics_url.origin, each.gpu) for each in targets] == [
        ("http://host-1:9400", (("gpu", "0"),)),
        ("http://node-2:9400", (("pod", "chat-1"),)),
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"gpu": ("gpu=0",)}, "needs --gpu-metrics-url"),
        ({"gpu": ("0",)}, "write it like gpu=0"),
        ({"gpu": ("gpu=0,1",)}, "repeat it for more"),
        ({"gpu_metrics_url": "ftp://node"}, "must start with http"),
    ],
)
def test_bad_settings(flags, message):
    with pytest.raises(ConfigError, match=message):
        resolve("run", {"url": "localhost:8000", **flags})
