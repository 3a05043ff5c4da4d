"""The shipped rules with their clock sped up, for tests against a real Prometheus."""

import re

import yaml

from tests.support.programs import ROOT

RULE_FILES = [ROOT / "deploy/prometheus/rules.yml", ROOT / "deploy/prometheus/alerts.yml"]
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
DURATION = re.compile(r"(?<=[\[: ])(\d+)([smhd])\b|^(\d+)([smhd])$")
WAITS = re.compile(r"threshold:tokenpulse_startup:seconds")


def shortened(folder, factor):
    """Write both rule files with every window, offset, wait and interval divided by `factor`; return their paths."""

    def divide(match):
        seconds = int(match[1] or match[3]) * UNITS[match[2] or match[4]]
        return f"{round(seconds * 1000 / factor)}ms"

    for source in RULE_FILES:
        document = yaml.safe_load(source.read_text())
        for group in document["groups"]:
            group["interval"] = DURATION.sub(divide, group["interval"])
            for rule in group["rules"]:
                rule.update({key: DURATION.sub(divide, rule[key]) for key in ("expr", "for") if key in rule})
                if WAITS.fullmatch(rule.get("record", "")):
                    rule["expr"] += f" / {factor}"
        (folder / source.name).write_text(yaml.safe_dump(document))
    return [folder / source.name for source in RULE_FILES]
