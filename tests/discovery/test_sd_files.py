"""Prometheus's file_sd files, as programs and people write them."""

import json
import os

import pytest

from collector.base.errors import ConfigError
from collector.config.resolve import resolve
from collector.config.settings import SdFiles
from collector.discovery import sd_files
from collector.discovery.once import checked_names, with_replicas
from collector.discovery.sd_files import SdFileReader


@pytest.fixture(autouse=True)
def no_settling(monkeypatch):
    monkeypatch.setattr(sd_files, "_SETTLE_SECONDS", 0)


def targets(path, groups, **flags):
    path.write_text(groups if isinstance(groups, str) else json.dumps(groups))
    return [each.target for each in with_replicas(resolve("run", {"file_sd": (str(path),), **flags})).targets]


def names(found):
    return [replica.name for replica in found.replicas]


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("json", '[{"targets": ["a:1", "[::1]:2"], "labels": {"zone": "no", "rack": "010", "none": null}}]'),
        ("JSON", '\ufeff[{"Targets": ["a:1", "[::1]:2"],\r\n\t"Labels": {"zone": "no", "rack": "010"}}, {}]'),
        ("yml", "# GPUs\n- targets:\n  - a:1\n  - '[::1]:2'\n  labels: {zone: no, rack: 010, none: }\n- targets:\n"),
        ("yaml", "- &a {targets: ['a:1'], labels: {zone: no, rack: 010}}\n- {<<: *a, targets: ['[::1]:2']}\n"),
    ],
)
def test_spellings_of_one_file(tmp_path, suffix, text):
    found = targets(tmp_path / f"gpus.{suffix}", text)
    assert {each.name: each.url.origin for each in found} == {
        "gpus/a:1": "http://a:1",
        "gpus/[::1]:2": "http://[::1]:2",
    }
    assert {each.labels for each in found} == {(("rack", "010"), ("watched_fleet", "gpus"), ("zone", "no"))}


def test_prometheus_labels_steer_the_scrape_and_reach_no_series(tmp_path):
    labels = {"__scheme__": " HTTPS ", "__metrics_path__": "stats/prom", "__param_module": "a b", "__meta_x": "1"}
    [target] = targets(tmp_path / "f.json", [{"targets": ["a"], "labels": labels | {"job": "j", "instance": "pod-0"}}])
    assert target.name == "f/pod-0"
    assert target.url.origin == "https://a:443"
    assert target.metrics_url.url(target.metrics_url.path) == "https://a:443/stats/prom?module=a+b"
    assert target.labels == (("watched_fleet", "f"),)


@pytest.mark.parametrize(
    ("metrics_url", "expected"),
    [("/m", ["https://a:1/m", "https://b:8000/m"]), ("http://any:9/m", ["http://a:9/m", "http://b:9/m"])],
)
def test_the_entrys_url_gives_what_the_file_leaves_out(tmp_path, metrics_url, expected):
    flags = {"url": "https://any:8000/v1", "metrics_url": metrics_url, "labels": ("zone=x", "team=t", "gone=1")}
    found = targets(tmp_path / "f.json", [{"targets": ["a:1", "b"], "labels": {"zone": "y", "gone": ""}}], **flags)
    assert [each.url.shown for each in found] == ["https://a:1/v1", "https://b:8000/v1"]
    assert [each.metrics_url.shown for each in found] == expected
    assert found[0].labels == (("team", "t"), ("watched_fleet", "any:8000"), ("zone", "y"))


def test_a_label_that_clashes_with_ours_is_renamed_and_logged_once(tmp_path, caplog):
    path = tmp_path / "f.json"
    reader = SdFileReader(SdFiles((str(path),)))
    labels = {"model": "chat", "target": "a", "exported_target": "b"}
    for address in ("a:1", "b:1"):
        path.write_text(json.dumps([{"targets": [address, "c:1"], "labels": labels}]))
        found = reader.look()
    assert found.problem is None
    expected = {"exported_model": "chat", "exported_target": "b", "exported_exported_target": "a"}
    assert dict(found.replicas[0].labels) == expected
    assert caplog.text.count("so it becomes 'exported_model'") == 1


def test_an_address_is_watched_once_and_a_name_is_used_once(tmp_path):
    groups = [
        {"targets": ["a:1", "A:1", "b:1"], "labels": {"instance": "shared"}},
        {"targets": ["a:1"]},
        {"targets": ["c:1"], "labels": {"instance": "pod"}},
        {"targets": ["d:1"], "labels": {"instance": "pod"}},
    ]
    assert [each.name for each in targets(tmp_path / "f.json", groups)] == ["f/a:1", "f/b:1", "f/pod", "f/pod/d:1"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("f.yml", "", "f.yml: the file is empty; write []"),
        ("f.json", '[\n{"targets": ["a:', "f.json:2: is not valid JSON"),
        ("f.json", '{"targets": []}', "must hold a list of groups"),
        ("f.json", "[" * 5000, "must hold a list of groups"),
        ("f.json", "[null]", "f.json: group 1: a group must have 'targets'"),
        ("f.yml", "- targets: []\n- target: [a]", "f.yml:2: unknown key 'target'; did you mean 'targets'?"),
        ("f.yml", "- targets: a:1", "'targets' must be a list"),
        ("f.yml", "- targets: ['http://u:secret@a:1']", "must be HOST:PORT, not a URL"),
        ("f.yml", "- targets: ['a:port']", "the target 'a:port' is not HOST:PORT"),
        ("f.json", '[{"labels": {"__scheme__": true}}]', "the value of the label '__scheme__' must be text"),
        ("f.yml", "- labels: {__scheme__: ftp}", "must be http or https"),
    ],
)
def test_a_broken_file_is_named_and_keeps_its_replicas(tmp_path, name, text, message):
    (tmp_path / name).write_text('[{"targets": ["a:1"]}]')
    reader = SdFileReader(SdFiles((str(tmp_path / name),)))
    assert reader.look().problem is None
    (tmp_path / name).write_text(text)
    found = reader.look()
    assert message in found.problem
    assert "secret" not in found.problem
    assert names(found) == ["a:1"]


@pytest.mark.parametrize(
    ("odd", "kept"),
    [
        ({"team": "a\xa0b"}, {}),
        ({"team": "x" * 300}, {}),
        ({"team": ["a"]}, {}),
        ({"": "a"}, {}),
        ({"instance": "a\nb"}, {}),
        ({"app.kubernetes.io/name": "chat"}, {"app_kubernetes_io_name": "chat"}),
        ({"k8s.cluster": "a", "k8s_cluster": "b"}, {"exported_k8s_cluster": "a", "k8s_cluster": "b"}),
        ({"watched.fleet": "a"}, {"exported_watched_fleet": "a"}),
    ],
)
def test_an_odd_label_costs_at_most_itself(tmp_path, caplog, odd, kept):
    path = tmp_path / "f.json"
    path.write_text(json.dumps([{"targets": ["a:1"], "labels": {"zone": "z", **odd}}, {"targets": ["b:1"]}]))
    found = SdFileReader(SdFiles((str(path),))).look()
    assert (names(found), found.problem) == (["a:1", "b:1"], None)
    assert dict(found.replicas[0].labels) == {"zone": "z", **kept}
    assert len(caplog.records) == 1


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("f.json", '{"target": ["a:1"]}'),
        ("f.json", '{"targets": ["http://a:1"]}'),
        ("f.json", '{"targets": ["a:1"], "labels": {"__scheme__": "ftp"}}'),
        ("f.yml", '{"targets": ["a:1"], "labels": {"x": "1", "x": "2"}}'),
    ],
)
def test_a_bad_group_keeps_its_replicas_while_the_others_come_and_go(tmp_path, caplog, name, bad):
    path = tmp_path / name
    path.write_text('[{"targets": ["a:1"]}, {"targets": ["gone:1"]}]')
    reader = SdFileReader(SdFiles((str(path),)))
    reader.look()
    path.write_text(f'[{bad}, {{"targets": [null, "new:1"]}}]')
    assert names(reader.look()) == ["new:1", "a:1"]
    assert name in reader.look().problem

    config = resolve("run", {"file_sd": (str(path),)})
    assert [each.target.name for each in with_replicas(config).targets] == ["f/new:1"]
    assert reader.look().problem in caplog.text
    with pytest.raises(ConfigError, match=name):
        checked_names(config)


def test_files_of_a_pattern_come_go_and_fail_one_by_one(tmp_path):
    folder = tmp_path / "sd"
    reader = SdFileReader(SdFiles((f"{folder}/*.json",)))
    assert reader.look().replicas is None
    folder.mkdir()
    assert reader.look() == ((), None)
    for name in "ab":
        (folder / f"{name}.json").write_text(f'[{{"targets": ["{name}:1"]}}]')
    (folder / "a.json.tmp").write_text("[")
    assert reader.look() is reader.look()
    (folder / "a.json").write_text("[")
    (folder / "b.json").write_text('[{"targets": ["c:1"]}]')
    assert names(reader.look()) == ["a:1", "c:1"]
    folder.rename(tmp_path / "unmounted")
    assert names(reader.look()) == ["a:1", "c:1"]
    assert "the folder cannot be read" in reader.look().problem
    (tmp_path / "unmounted").rename(folder)
    (folder / "a.json").unlink()
    assert names(reader.look()) == ["c:1"]
    assert reader.look().problem is None
    os.mkfifo(folder / "pipe.json")
    assert "pipe.json: is not a regular file" in reader.look().problem


def test_half_of_a_yaml_file_is_not_believed(tmp_path, monkeypatch):
    path = tmp_path / "f.yml"
    path.write_text("- targets:\n  - a:80")
    monkeypatch.setattr(sd_files.time, "sleep", lambda _: path.write_text("- targets:\n  - a:8080\n  - b:8080\n"))
    assert names(SdFileReader(SdFiles((str(path),))).look()) == ["a:8080", "b:8080"]
