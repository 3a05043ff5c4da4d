"""The stack's files, with the locations filled in.

Each file under `files/` is a link to its source in deploy/ or grafana/, and a copy of it in a wheel.
"""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from textwrap import indent
from typing import Any

import yaml

from collector.base.errors import TokenpulseError
from collector.config.address import Address
from collector.stack.locations import Locations, base_url, prefix

PACKAGED = Path(__file__).with_name("files")
ALERTMANAGER_FILE = Path("alertmanager/alertmanager.yml")
_GRAFANA = "http://localhost:3000"
_RUNBOOK = "http://localhost:10108/runbook"
_DASHBOARDS = Path("grafana/dashboards")
_DATASOURCE_FILE = Path("grafana/provisioning/datasources/tokenpulse.yml")
_OUR_DATASOURCE = "tokenpulse"


def contents(locations: Locations, destinations: Mapping[str, Any]) -> dict[Path, bytes]:
    """Return what each file should hold, by its path inside the user's folder. Both receivers get the destinations."""
    names = sorted(path.relative_to(PACKAGED) for path in PACKAGED.rglob("*") if not path.is_dir())
    replacements = _replacements(locations)
    if destinations:
        keys = indent(yaml.safe_dump(dict(destinations), width=math.inf), " " * 4)
        replacements[str(ALERTMANAGER_FILE)] = {
            f"  - name: {name}\n": f"  - name: {name}\n{keys}" for name in ("page", "ticket")
        }
    texts = {name: (PACKAGED / name).read_text(encoding="utf-8") for name in {*names, *map(Path, replacements)}}
    for name, changes in replacements.items():
        texts[Path(name)] = _fill_in(name, texts[Path(name)], changes)
    for path in names:
        if path.parent == _DASHBOARDS:
            texts[path] = _opening_on(locations.datasource or _OUR_DATASOURCE, texts[path])
    if locations.datasource:
        names.remove(_DATASOURCE_FILE)
    return {name: texts[name].encode() for name in names}


def _opening_on(datasource: str, dashboard: str) -> str:
    """Grafana looks for a source with the value as its uid, and then for one with the text as its name."""
    document = json.loads(dashboard)
    [menu] = [each for each in document["templating"]["list"] if each["type"] == "datasource"]
    menu["current"] = {"text": datasource, "value": datasource}
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def _replacements(locations: Locations) -> dict[str, dict[str, str]]:
    """Return the passages to replace in each file, and what replaces them."""
    grafana = base_url(locations.grafana)
    sidecar = _static_target(locations.sidecar, "metrics_path", "/metrics", depth=4)
    alertmanager = _static_target(locations.alertmanager, "path_prefix", "/", depth=6)
    return {
        "prometheus/prometheus.yml": {
            '      - targets: ["sidecar:10108"]\n': f"      {sidecar}",
            '        - targets: ["alertmanager:9093"]\n': f"        {alertmanager}",
        },
        "prometheus/rules.yml": {
            f"grafana: {_GRAFANA}\n": f"grafana: {_quoted(grafana)}\n",
            f"runbook: {_RUNBOOK}\n": f"runbook: {_quoted(locations.runbook)}\n",
        },
        # An alert falls back on these until the rule with the links has been evaluated.
        "prometheus/alerts.yml": {_GRAFANA: grafana, _RUNBOOK: locations.runbook},
        str(_DATASOURCE_FILE): {
            "url: http://prometheus:9090\n": f"url: {_quoted_for_grafana(base_url(locations.prometheus))}\n",
        },
        "grafana/provisioning/dashboards/tokenpulse.yml": {
            "path: /var/lib/grafana/dashboards\n": f"path: {_quoted_for_grafana(str(locations.dashboards))}\n",
        },
    }


def _static_target(address: Address, path_key: str, path: str, depth: int) -> str:
    """Return an item of `static_configs`, and then the keys of its parent that hold the rest of the URL."""
    margin = " " * depth
    return (
        f"- targets: [{_quoted(address.label)}]\n"
        f"{margin}scheme: {address.scheme}\n"
        f"{margin}{path_key}: {_quoted(prefix(address) + path)}\n"
    )


def _quoted(text: str) -> str:
    """Return a YAML string, of which a JSON string is one form."""
    return json.dumps(text, ensure_ascii=False)


def _quoted_for_grafana(text: str) -> str:
    """Grafana reads `$NAME` in a provisioning file as an environment variable, and `$$` as a dollar sign."""
    return _quoted(text.replace("$", "$$"))


def _fill_in(name: str, text: str, changes: dict[str, str]) -> str:
    """Replace all the passages in one pass, so that no value of the user's is taken for another passage."""
    for passage in changes:
        if passage not in text:
            raise TokenpulseError(f"the packaged {name} has no '{passage.strip()}' to fill in; this build is faulty")
    return re.sub("|".join(map(re.escape, changes)), lambda match: changes[match[0]], text)
