"""Write the alerts and the inhibitions that follow from the sidecar's symptoms: `python -m deploy.generate`.

Each file is kept as it is, down to the line that says where the generated part begins.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import indent

from collector.health.catalog import SYMPTOMS
from collector.health.symptom import Symptom
from deploy.wording import USERS, description, facts

FOLDER = Path(__file__).resolve().parent
_MARK = "# `make dashboards` writes the rest of this file from the sidecar's symptoms.\n"
# Each of the sidecar's severities has a value in the recorded series, and a label in the alert. Pages come first.
_SEVERITIES = {"page": (2, "critical"), "warning": (1, "warning")}
# The rules can also find these conditions themselves. Sharing a rule with the sidecar's makes one alert of the two.
_FOUND_BY_THE_RULES = {"replica_slow": "replica:tokenpulse_slow:severity"}
_OTHER_WARNINGS = ("QueueTimeHigh", "ServerMetricsUnavailable")  # These are about one target, and any page hides them.

Symptoms = Sequence[type[Symptom]]


def _expression(condition: str, value: int) -> str:
    severity = (
        f'max without (condition) (last_over_time(condition:tokenpulse_alert:severity{{condition="{condition}"}}[4m]))'
    )
    if condition in _FOUND_BY_THE_RULES:
        severity = f"(\n  {severity} > 0\n  or {_FOUND_BY_THE_RULES[condition]}\n)"
    explained = "present_over_time(target:tokenpulse_path_explained:present[2m])"
    return f"{severity} == {value}\nunless on (job, instance, target) {explained}"


def _annotation(key: str, anchor: str, lines: Sequence[str], anchors: set[str]) -> str:
    """A text that an earlier alert has is only referred to."""
    if anchor in anchors:
        return f"{key}: *{anchor}"
    anchors.add(anchor)
    return f"{key}: &{anchor} >-\n" + indent("\n".join(lines), "  ")


def _alert(symptom: type[Symptom], severity: str, anchors: set[str]) -> str:
    name, (value, label) = symptom.alerts[severity], _SEVERITIES[severity]
    texts = {"description": description(symptom.name, symptom.headline), **facts(symptom.name)}
    annotations = [_annotation(key, f"{symptom.name}_{key}", lines, anchors) for key, lines in texts.items()]
    text = indent("\n".join([*annotations, _annotation("users", "who_is_hurt", USERS, anchors)]), " " * 4)
    return f"""\
- alert: {name}
  expr: |
{indent(_expression(symptom.name, value), " " * 4)}
  labels:
    severity: {label}
  annotations:
    summary: {json.dumps(symptom.headline)}
{text}
    action: {json.dumps(symptom.first_step)}
    runbook: >-
      {{{{ with query "setting:tokenpulse_links:info" }}}}{{{{ first . | label "runbook" }}}}
      {{{{- else }}}}http://localhost:10108/runbook{{{{ end -}}}}
      #{name.lower()}
    dashboard: *overview
"""


def _alerts(symptoms: Symptoms) -> Iterator[str]:
    anchors: set[str] = set()
    for symptom in symptoms:
        for severity in (each for each in _SEVERITIES if each in symptom.alerts):
            yield _alert(symptom, severity, anchors)


def _matchers(names: Sequence[str], severity: str) -> str:
    return f"""['alertname=~"{"|".join(names)}"', 'severity="{_SEVERITIES[severity][1]}"']"""


def _inhibition(sources: str, targets: str) -> str:
    return f"- source_matchers: {sources}\n  target_matchers: {targets}\n  equal: [job, instance, target]\n"


def _inhibitions(symptoms: Symptoms) -> Iterator[str]:
    names = {
        severity: [each.alerts[severity] for each in symptoms if severity in each.alerts] for severity in _SEVERITIES
    }
    yield _inhibition(_matchers(names["page"], "page"), _matchers([*names["warning"], *_OTHER_WARNINGS], "warning"))
    for severity, in_order in names.items():
        for index, name in enumerate(in_order[:-1]):
            yield _inhibition(_matchers([name], severity), _matchers(in_order[index + 1 :], severity))


def rendered(symptoms: Symptoms = SYMPTOMS) -> dict[Path, str]:
    """Return the text that each file should have. The symptoms are in the order of their ranks."""
    endings = {
        FOLDER / "prometheus/alerts.yml": indent("\n".join(_alerts(symptoms)), " " * 6),
        FOLDER / "alertmanager/alertmanager.yml": indent("".join(_inhibitions(symptoms)), " " * 2),
    }
    return {path: path.read_text().partition(_MARK)[0] + _MARK + ending for path, ending in endings.items()}


if __name__ == "__main__":
    for path, text in rendered().items():
        path.write_text(text)
