"""Write the manual's tables of settings and metrics from the code: `make docs`."""

import re
import tempfile
from pathlib import Path

from collector.config import options
from collector.config.topics import TOPICS
from tests.project.names import every_family
from tests.support.programs import ROOT

GENERATED = re.compile(r"(?s)(<!-- `make docs` writes from here -->\n).*(<!-- to here. -->)")
# A metric goes under the first heading whose pattern its name matches.
HEADINGS = {
    "The verdict": "level|ok|alert|cause|condition|first_|incident|server_starting|.*speed|learning|expected|queue"
    "|outside|prompt_size|load_ratio|.*failure_ratio|accepted",
    "Probes and load tests": "request|input|output|time|reported|lined_up|inconsist|reconnects|timings|probe|bench"
    "|schedule",
    "Users' requests and objectives": "user|busy|tap|traced|span|unknown_spans|exported|objective|hourly",
    "The server": "server|target_info|gpu",
    "The sidecar": "",
}
SHARED_LABELS = {
    "Probes and load tests": {"probe", "mode", "step"},
    "Users' requests and objectives": {"route", "tenant"},
}
NOTES = {
    "Probes and load tests": "These also have `probe`, and most have `mode`. A load test adds `step`.",
    "Users' requests and objectives": "The `user_` series also have `route` and `tenant`.",
}


def as_cell(text):
    """Flags, rules and templates are set as code, so that Markdown leaves them alone."""
    text = re.sub(r"'([^' ]+)'|(--[a-z-]+|{{\w+}}|\S*\$\.[\w:]+)", lambda found: f"`{found[1] or found[2]}`", text)
    return text.removesuffix(".")


def section(heading, header, rows, note=None):
    lines = ["| " + " | ".join(cells) + " |" for cells in (header, *rows)]
    lines.insert(1, "|---" * len(header) + "|")
    return "\n\n".join(filter(None, (f"\n## {heading}", note, "\n".join(lines)))) + "\n"


def setting_row(option):
    choices = ", ".join(f"`{each}`" for each in option.metavar.split("|"))
    meaning = f"{as_cell(option.help)}: {choices}" if "|" in option.metavar else as_cell(option.help)
    commands = [name for name, known in options.BY_COMMAND.items() if option.key in {each.key for each in known}]
    used_by = ", ".join(commands) if len(commands) < len(options.BY_COMMAND) else "all"
    return f"`{option.key}`", used_by, option.described_default, meaning


def settings():
    header = ("Key", "For", "Default", "Meaning")
    return [section(topic, header, [setting_row(options.ALL[key]) for key in keys]) for topic, keys in TOPICS.items()]


def metrics(families):
    rows = {heading: [] for heading in HEADINGS}
    for family in sorted(families, key=lambda each: each.name):
        name = family.name.removeprefix("tokenpulse_") + ("_total" if family.type == "counter" else "")
        heading = next(heading for heading, pattern in HEADINGS.items() if re.match(pattern, name))
        labels = {label for sample in family.samples for label in sample.labels}
        own = ",".join(sorted(labels - {"target", "le", *SHARED_LABELS.get(heading, ())}))
        rows[heading].append((f"`{name}{{{own}}}`" if own else f"`{name}`", family.type, as_cell(family.documentation)))
    return [section(heading, ("Name", "Type", "Meaning"), rows[heading], NOTES.get(heading)) for heading in HEADINGS]


def filled(path, sections):
    return GENERATED.sub(lambda found: f"{found[1]}{''.join(sections)}\n{found[2]}", path.read_text())


def rendered(families):
    tables = {ROOT / "docs/reference/settings.md": settings(), ROOT / "docs/reference/metrics.md": metrics(families)}
    return {path: filled(path, sections) for path, sections in tables.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for path, text in rendered(every_family(Path(scratch))).items():
            path.write_text(text)
