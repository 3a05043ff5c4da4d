"""The shipped rules as data, and variants of them that must behave alike."""

import random
import re

import yaml

from tests.alerts.shorten import RULE_FILES, UNITS


def groups():
    """Return a fresh copy of the groups of both files."""
    return [group for path in RULE_FILES for group in yaml.safe_load(path.read_text())["groups"]]


def rules_of(some_groups):
    return [rule for group in some_groups for rule in group["rules"]]


RECORDS = [rule for rule in rules_of(groups()) if "record" in rule]
ALERTS = [rule for rule in rules_of(groups()) if "alert" in rule]
# Some names have a page and then a warning. The first rule of each name counts here.
SEVERITY = {rule["alert"]: rule["labels"]["severity"] for rule in reversed(ALERTS)}


def _in_one_group(rules):
    return [{"name": "all", "interval": "15s", "rules": rules}]


def backwards():
    """This is the slowest order: each rule sees what the others recorded one evaluation earlier."""
    return _in_one_group(rules_of(groups())[::-1])


def shuffled(some_groups):
    rules = rules_of(some_groups)
    random.Random(1).shuffle(rules)
    return _in_one_group(rules)


def with_settings_twice(some_groups):
    """A ruler that reads several clusters sees a copy of each setting for each of them."""
    settings, *others = some_groups
    copies = [{**rule, "labels": {**rule.get("labels", {}), "cluster": "other"}} for rule in settings["rules"]]
    return [settings, {**settings, "name": "copies", "rules": copies}, *others]


def left_open(changed):
    """Prometheus 3 leaves out a sample at the very start of a range. A range that is 1 ms shorter does the same."""

    def shorter(match):
        return f"[{int(match[1]) * UNITS[match[2]] * 1000 - 1}ms]"

    for rule in rules_of(changed):
        rule["expr"] = re.sub(r"\[(\d+)([smhd])\]", shorter, rule["expr"])
    return changed


def with_thresholds(floors=None, **values):
    """A threshold is named by its middle part, such as `slow`. `floors` are by target."""
    changed = groups()
    settings = changed[0]["rules"]
    for name, value in values.items():
        [rule] = [rule for rule in settings if rule["record"].startswith(f"threshold:tokenpulse_{name}:")]
        rule["expr"] = f"vector({value})"
    for target, floor in (floors or {}).items():
        name = "threshold:tokenpulse_floor:tokens_per_second"
        settings.append({"record": name, "expr": f"vector({floor})", "labels": {"target": target}})
    return changed
