"""Write a load test's report as HTML."""

import datetime

from collector.base.redact import printable
from collector.results.stored_run import StoredRun
from collector.results.summary import Summary
from exporters.report import run_charts, tables, words
from exporters.report.rendering import render


def settings_of(summary: Summary) -> dict[str, str]:
    """Return the settings that played a part, as a user would write them. A zero is a value like any other."""
    config = summary.config
    conversations = config.get("turns", 1) != 1
    plays_a_part = {
        "arrival": config.get("rate"),
        "burstiness": config.get("arrival") == "gamma",
        "search_max": config.get("search"),
        "think_time": conversations,
        "conversation_header": conversations,
        "dataset_format": config.get("dataset"),
    }
    return {
        key: printable(", ".join(map(str, value)) if isinstance(value, list) else str(value))
        for key, value in config.items()
        if value is not None and value is not False and value != [] and plays_a_part.get(key, True)
    }


def as_html(run: StoredRun) -> str:
    summary = run.summary
    return render(
        "run",
        summary=summary,
        heading=tables.heading(summary),
        conclusion=printable(summary.conclusion),
        started=datetime.datetime.fromtimestamp(summary.started_at, datetime.UTC).strftime("%Y-%m-%d %H:%M UTC"),
        notes=[remark.text for remark in tables.remarks(run)],
        tables=list(tables.tables(summary)),
        answer=words.answer(run),
        plan=summary.plan and tables.plan_table(summary.plan),
        step_charts=run_charts.step_charts({"measured": run}),
        timeline_charts=list(run_charts.timeline_charts({"measured": run})),
        settings={**settings_of(summary), **summary.versions, **summary.host},
    )
