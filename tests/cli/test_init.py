"""What `init` writes, prints and refuses. tests/deploy/test_init.py runs the result."""

import json
import os
import resource
import shutil
import subprocess

import pytest
import yaml
from click.testing import CliRunner

from collector.base.errors import TokenpulseError
from collector.cli.init import init
from collector.stack import contents
from tests.support.programs import ROOT, program, tokenpulse

ELSEWHERE = [
    "--sidecar-url=https://ops.example/pulse/",
    "--prometheus-url=http://metrics.example:9191",
    "--alertmanager-url=https://[2001:db8::1]:8443/am",
    "--grafana-url=https://ops.example/grafana/",
]


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def load(path):
    return yaml.safe_load(path.read_text())


def test_the_package_links_to_every_source_and_holds_no_copy():
    patterns = ("deploy/prometheus/*", "deploy/alertmanager/*", "grafana/dashboards/*", "grafana/provisioning/*/*")
    sources = {path for pattern in patterns for path in ROOT.glob(pattern)}
    assert {path.resolve() for path in contents.PACKAGED.rglob("*") if not path.is_dir()} == sources


def test_every_address_is_filled_in(tmp_path):
    result = tokenpulse("init", tmp_path, *ELSEWHERE, "--dashboards-path=/srv/a: $b")
    assert result.returncode == 0, result.stderr

    config = load(tmp_path / "prometheus/prometheus.yml")
    assert config["scrape_configs"] == [
        {
            "job_name": "tokenpulse",
            "static_configs": [{"targets": ["ops.example:443"]}],
            "scheme": "https",
            "metrics_path": "/pulse/metrics",
        }
    ]
    assert config["alerting"]["alertmanagers"] == [
        {"static_configs": [{"targets": ["[2001:db8::1]:8443"]}], "scheme": "https", "path_prefix": "/am/"}
    ]
    links = load(tmp_path / "prometheus/rules.yml")["groups"][0]["rules"][0]["labels"]
    assert links == {"grafana": "https://ops.example/grafana", "runbook": "https://ops.example/pulse/runbook"}
    for alert in load(tmp_path / "prometheus/alerts.yml")["groups"][0]["rules"]:
        assert links["runbook"] in alert["annotations"]["runbook"]
        assert links["grafana"] in alert["annotations"]["dashboard"]
    provisioning = tmp_path / "grafana/provisioning"
    assert load(provisioning / "datasources/tokenpulse.yml")["datasources"][0]["url"] == "http://metrics.example:9191"
    assert load(provisioning / "dashboards/tokenpulse.yml")["providers"][0]["options"]["path"] == "/srv/a: $$b"
    assert [name for name, content in files_in(tmp_path).items() if b"localhost" in content] == []


def opening_sources(folder):
    boards = [json.loads(path.read_bytes()) for path in (folder / "grafana/dashboards").iterdir()]
    return {value for board in boards for value in board["templating"]["list"][0]["current"].values()}


def test_the_dashboards_open_on_the_source_that_is_added(tmp_path):
    tokenpulse("init", tmp_path, check=True)
    [source] = load(tmp_path / "grafana/provisioning/datasources/tokenpulse.yml")["datasources"]
    assert opening_sources(tmp_path) == {source["name"]} == {source["uid"]} == {"tokenpulse"}


def test_a_grafana_with_a_source_of_its_own_gets_no_other(tmp_path):
    result = tokenpulse("init", tmp_path, "--datasource", 'Mimir "EU"', check=True)
    assert opening_sources(tmp_path) == {'Mimir "EU"'}
    assert not (tmp_path / "grafana/provisioning/datasources").exists()
    assert "GF_PATHS_PROVISIONING" not in result.stdout


@pytest.mark.integration
def test_odd_characters_in_a_link_break_neither_yaml_nor_a_template(tmp_path):
    tokenpulse("init", tmp_path, *ELSEWHERE, '--runbook-url=https://wiki.example/{{"a\\1/$b:', check=True)
    subprocess.run([program("promtool"), "check", "config", tmp_path / "prometheus/prometheus.yml"], check=True)


@pytest.mark.parametrize(
    ("url", "listen"),
    [
        ("localhost:7000", "127.0.0.1:7000"),
        ("http://[::1]:7000", "'[::1]:7000'"),
        ("http://gpu.example:7000", ":7000"),
        ("https://gpu.example:7000", "127.0.0.1:10108"),
        ("http://gpu.example:7000/pulse", "127.0.0.1:10108"),
        ("http://gpu.example", "127.0.0.1:10108"),
    ],
)
def test_where_the_printed_command_listens(tmp_path, url, listen):
    assert f" --listen {listen} " in tokenpulse("init", tmp_path, "--sidecar-url", url).stdout


def test_a_second_run_adds_only_what_is_missing(tmp_path):
    first = tokenpulse("init", ".", cwd=tmp_path)
    whole = files_in(tmp_path)
    (tmp_path / "prometheus/rules.yml").unlink()
    second = tokenpulse("init", tmp_path)
    assert second.stdout == first.stdout
    assert second.stderr.count("Wrote") == 1
    assert files_in(tmp_path) == whole


def test_one_file_with_other_contents_stops_it_all(tmp_path):
    (tmp_path / "prometheus").mkdir()
    (tmp_path / "prometheus/rules.yml").write_text("mine")
    (tmp_path / "prometheus/alerts.yml").symlink_to(tmp_path / "absent")
    result = tokenpulse("init", tmp_path)
    assert result.returncode == 2
    assert "prometheus/alerts.yml, prometheus/rules.yml" in result.stderr
    assert files_in(tmp_path) == {"prometheus/rules.yml": b"mine"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["prometheus"], "prometheus is not a folder"),
        (["prometheus/below"], "prometheus is not a folder"),
        (["."], "prometheus is not a folder"),
        ([""], "is empty"),
        (["a\nb"], "cannot be printed"),
        (["new", "--grafana-url=htp://g"], "must start with http://"),
        (["new", "--grafana-url="], "bad host or port"),
        (["new", "--grafana-url=http://g/?orgId=1"], "must end before"),
        (["new", "--runbook-url=http://g/#top"], "must end before"),
        (["new", "--prometheus-url=http://me:secret@p"], "user name or password"),
        (["new", "--sidecar-url=0.0.0.0:10108"], "an address to listen on"),
        (["new", "--sidecar-url=localhost:10108/metrics"], "leave out /metrics"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(tmp_path, arguments, words):
    (tmp_path / "prometheus").touch()
    result = tokenpulse("init", *arguments, cwd=tmp_path)
    assert result.returncode == 2
    assert result.stderr.count("\n") == 1
    assert words in result.stderr
    assert "secret" not in result.stderr
    assert list(tmp_path.iterdir()) == [tmp_path / "prometheus"]


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write to a read-only folder")
def test_a_read_only_folder(tmp_path):
    (tmp_path / "locked").mkdir(mode=0o555)
    result = tokenpulse("init", tmp_path / "locked")
    assert result.returncode == 1
    assert "Permission denied; nothing was written" in result.stderr


def test_a_write_that_fails_half_way_is_undone(tmp_path):
    def allow_only_the_first_file():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    environment = {"PYTHONDONTWRITEBYTECODE": "1"}
    result = tokenpulse("init", tmp_path / "a/b", env=environment, preexec_fn=allow_only_the_first_file)
    assert result.returncode == 1
    assert "File too large; nothing was written" in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_reworded_source_is_an_error(tmp_path, monkeypatch):
    packaged = shutil.copytree(contents.PACKAGED, tmp_path / "packaged")
    config = packaged / "prometheus/prometheus.yml"
    config.write_text(config.read_text().replace("sidecar:10108", "pulse:10108"))
    monkeypatch.setattr(contents, "PACKAGED", packaged)
    with pytest.raises(TokenpulseError, match=r"prometheus\.yml has no .*sidecar:10108"):
        CliRunner().invoke(init, [str(tmp_path / "new")], catch_exceptions=False)
    assert not (tmp_path / "new").exists()
