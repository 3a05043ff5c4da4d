"""What can be told from the files alone: freshness, Grafana's schemas, and our conventions."""

import json
import re

import pytest
import yaml
from jsonschema import Draft7Validator

from collector.health.symptoms.slow import Slow
from grafana.generate import FOLDER, rendered
from tests.dashboards.history import shipped_thresholds
from tests.dashboards.reading import BOARDS, panels
from tests.support.programs import ROOT, shared

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
FIELD_PROPERTIES = {"unit", "decimals", "noValue", "color", "mappings", "thresholds", "links"}
SELECTOR = re.compile(r"(\w+\(|and |or |unless |- |\) |\(|^)([\w:]+){([^}]*)}(\[[^\]]*\])?")
each_board = pytest.mark.parametrize("board", ["overview", "detail", "fleet", "bench", "users"])


def selectors(board):
    """For each selector in a panel's query: the text just before it, its name, its matchers and its window."""
    found = set()
    for expr in (query["expr"] for panel in panels(board) for query in panel["targets"]):
        assert len(SELECTOR.findall(expr)) == expr.count("{"), expr
        assert set(re.findall(r"tokenpulse_\w+(?![\w{:])", re.sub(r"\S*:tokenpulse_", "", expr))) == set(), expr
        found |= set(SELECTOR.findall(expr))
    return found


def problems(value, file, definition):
    definitions = json.loads(shared(f"schemas/grafana/{file}.jsonschema.json").read_text())["definitions"]
    if file == "dashboard":  # these two wrongly demand an object
        definitions["MatcherConfig"]["properties"]["options"] = {}
        definitions["DynamicConfigValue"]["properties"]["value"] = {}
    if file == "table":  # its kinds of cell overlap, so that none is ever the only one; we use just this
        definitions["TableCellOptions"] = definitions["TableColoredBackgroundCellOptions"]
    validator = Draft7Validator({"$ref": f"#/definitions/{definition}", "definitions": definitions})
    return [f"{definition} {error.json_path}: {error.message[:200]}" for error in validator.iter_errors(value)]


def panel_problems(panel):
    """The dashboard's schema leaves options, queries and overrides open, so each is checked against its own."""
    if panel["type"] == "row":
        return problems(panel, "dashboard", "RowPanel")
    kind = panel["type"].replace("-", "")
    found = problems(panel, "dashboard", "Panel") + problems(panel["options"], kind, "Options")
    found += [problem for query in panel["targets"] for problem in problems(query, "prometheus", "Dataquery")]
    units = json.loads(shared("schemas/grafana/units.jsonschema.json").read_text())["definitions"].values()
    defaults = panel["fieldConfig"]["defaults"]
    for override in [{"properties": []}, *panel["fieldConfig"]["overrides"]]:
        changes = {entry["id"]: entry["value"] for entry in override["properties"]}
        custom = {name.removeprefix("custom."): changes.pop(name) for name in list(changes) if "." in name}
        found += [f"unknown property {name}" for name in set(changes) - FIELD_PROPERTIES]
        changes.pop("links", None)  # the schema has a dashboard's links here, not a field's
        found += problems(defaults | changes, "dashboard", "FieldConfig")
        if custom := defaults.get("custom", {}) | custom:
            found += problems(custom, kind, "FieldConfig")
        if (unit := (defaults | changes)["unit"]) not in {entry.get("const") for entry in units}:
            found.append(f"unknown unit {unit}")
    return found


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")
def test_committed_json_is_what_the_generator_writes():
    committed = {path.name: path.read_text() for path in FOLDER.iterdir()}
    assert (committed == rendered()) is True, "run: make dashboards"


@each_board
def test_grafana_schemas(board):
    assert problems({**BOARDS[board], "panels": []}, "dashboard", "Dashboard") == []
    assert [problem for panel in BOARDS[board]["panels"] for problem in panel_problems(panel)] == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ('"custom.fillOpacity"', '"custom.fillOpacty"'),
        ('"legendFormat"', '"legendFromat"'),
        ('"bottom"', '"botom"'),
        ('"unit": "s"', '"unit": "secs"'),
        ('"id": "color"', '"id": "colour"'),
    ],
)
def test_the_schema_check_catches_a_misspelling(right, wrong):
    [panel] = [panel for panel in panels("overview") if panel["title"].startswith("Where")]
    assert panel_problems(json.loads(json.dumps(panel).replace(right, wrong)))


@each_board
def test_ids_that_no_schema_checks(board):
    for panel in panels(board):
        steps = panel.get("transformations", [])
        assert [step["id"] for step in steps] == (["merge", "organize"] if panel["type"] == "table" else [])
        known = {
            "byFrameRefID": [query["refId"] for query in panel["targets"]],
            "byName": list(steps[1]["options"]["renameByName"].values()) if steps else [],
        }
        assert len(set(known["byFrameRefID"])) == len(panel["targets"])
        for override in panel["fieldConfig"]["overrides"]:
            assert override["matcher"]["options"] in known[override["matcher"]["id"]]


@each_board
def test_identity_and_variables(board):
    dashboard = BOARDS[board]
    assert (dashboard["uid"], dashboard["editable"]) == (f"tokenpulse-{board}", False)
    assert dashboard["links"][0]["tags"] == dashboard["tags"] == ["tokenpulse"]
    source, *menus = dashboard["templating"]["list"]
    assert (source["name"], source["type"], source["query"]) == ("datasource", "datasource", "prometheus")
    assert source["current"] == {"text": "default", "value": "default"}
    own = ["route", "tenant"] if board == "users" else []
    assert [menu["name"] for menu in menus] == ["job", "instance", "target", *own]
    for menu in menus:
        assert (menu["multi"], menu["includeAll"], menu["allValue"], menu["refresh"]) == (True, True, ".+", 2)


@each_board
def test_every_datasource_is_the_variable(board):
    queries = [query for panel in panels(board) for query in panel["targets"]]
    for user in (*panels(board), *queries, *BOARDS[board]["templating"]["list"][1:]):
        assert user["datasource"] == DATASOURCE
    assert set(re.findall(r'"uid": "(.*?)"', json.dumps(BOARDS[board]))) == {"${datasource}", f"tokenpulse-{board}"}


@each_board
def test_panels_explain_themselves_and_fill_the_grid(board):
    for panel in panels(board):
        assert panel["title"] and panel["description"].endswith(".") and panel["targets"]
        if panel["type"] in ("heatmap", "state-timeline"):  # Grafana never shows their text for no data.
            assert "noValue" not in panel["fieldConfig"]["defaults"]
        else:
            assert len(panel["fieldConfig"]["defaults"]["noValue"]) > len("0")
        if panel["type"] == "heatmap":
            assert "(needs " in panel["title"]
    everything = BOARDS[board]["panels"]
    assert len({panel["id"] for panel in everything}) == len(everything)
    places = [panel["gridPos"] for panel in everything]
    cells = [(at["y"] + y, at["x"] + x) for at in places for y in range(at["h"]) for x in range(at["w"])]
    assert sorted(cells) == [(y, x) for y in range(max(cells)[0] + 1) for x in range(24)]


@each_board
def test_missing_data_is_never_green_zero_or_an_old_value(board):
    for panel in panels(board):
        defaults = panel["fieldConfig"]["defaults"]
        assert not any("vector(0)" in query["expr"] for query in panel["targets"])
        if panel["type"] == "timeseries":
            assert defaults["custom"]["spanNulls"] is False
        elif panel["type"] != "heatmap":  # Grafana's default colour for no value is green
            assert defaults["color"]["mode"] == "fixed" and defaults["color"]["fixedColor"] != "green"
        if panel["type"] in ("stat", "table"):
            assert all(query["instant"] and not query["range"] for query in panel["targets"])


@each_board
def test_selectors_follow_the_menus_and_counters_go_through_rate(board):
    for before, name, matchers, window in selectors(board):
        assert 'job=~"$job"' in matchers, name
        if name != "ALERTS":  # An alert about a whole service has no instance.
            assert 'instance=~"$instance"' in matchers, name
        if board == "users" and name.startswith("tokenpulse_user_"):
            assert 'route=~"$route", tenant=~"$tenant"' in matchers or 'tenant=~".+"' in matchers, name
        if re.search(r"_(total|sum|count|bucket)$", name):
            is_the_sidecars_own = name.startswith(
                ("tokenpulse_history_", "tokenpulse_notifications_", "tokenpulse_exported_")
            )
            assert 'target=~"$target"' in matchers or is_the_sidecars_own, name
            if window:
                assert before in ("rate(", "irate(", "increase("), name
                assert window in ("[$__rate_interval]", "[20s]", "[2m]", "[5m]", "[15m]", "[1h]", "[30d]"), name
            elif board != "bench":  # Its table shows each step's totals.
                assert before == "and ", f"{name} may appear bare only to show that it exists"


def test_the_dashboards_know_every_alert_and_read_only_thresholds_from_the_rules():
    rules = (ROOT / "deploy/prometheus/alerts.yml").read_text()
    text = json.dumps(BOARDS)
    assert set(re.findall(r"\w+:tokenpulse_[\w:]+", text)) <= set(shipped_thresholds())
    assert set(re.findall(r'alertname=~?\\"(\w+)\\"', text)) == set(re.findall(r"- alert: (\w+)", rules))


def test_the_line_that_pages_is_the_same_with_and_without_the_rules():
    assert shipped_thresholds()["threshold:tokenpulse_slow:ratio"] == Slow.pages_below


@each_board
def test_links_and_annotations_are_not_in_the_controls_menu(board):
    """Grafana 12.3 shows a link to other dashboards nowhere if it has a placement."""
    assert BOARDS[board]["links"]
    assert '"placement": "inControlsMenu"' not in json.dumps(BOARDS[board])


def test_provisioning_matches_the_compose_file():
    folder = ROOT / "grafana/provisioning"
    [source] = yaml.safe_load((folder / "datasources/tokenpulse.yml").read_text())["datasources"]
    [provider] = yaml.safe_load((folder / "dashboards/tokenpulse.yml").read_text())["providers"]
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
    assert (source["type"], source["url"], source["name"]) == ("prometheus", "http://prometheus:9090", "tokenpulse")
    assert "isDefault" not in source
    assert "prometheus" in services
    assert f"../grafana/dashboards:{provider['options']['path']}:ro" in services["grafana"]["volumes"]
