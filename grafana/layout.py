"""What the dashboards have in common: the grid, the variables and the links between them."""

from collections.abc import Sequence
from typing import NamedTuple

from grafana_foundation_sdk.models import dashboard as model

from grafana.panels import DATASOURCE
from grafana.promql import SIDECARS

_COLUMNS = 24


class Band(NamedTuple):
    """Panels side by side, of equal width unless `widths` says otherwise."""

    height: int
    panels: Sequence[model.Panel]
    widths: Sequence[int] = ()


def _place(parts: Sequence[Band | str]) -> list[model.Panel | model.RowPanel]:
    placed: list[model.Panel | model.RowPanel] = []
    y = 0
    for part in parts:
        if isinstance(part, str):
            placed.append(model.RowPanel(title=part, grid_pos=model.GridPos(h=1, w=_COLUMNS, x=0, y=y)))
            y += 1
            continue
        widths = part.widths or [_COLUMNS // len(part.panels)] * len(part.panels)
        for index, (panel, width) in enumerate(zip(part.panels, widths, strict=True)):
            panel.grid_pos = model.GridPos(h=part.height, w=width, x=sum(widths[:index]), y=y)
            placed.append(panel)
        y += part.height
    for number, each in enumerate(placed, 1):
        each.id_val = number
    return placed


def _label_variable(label: str, metric: str, matchers: str) -> model.VariableModel:
    query = f"label_values({metric}{{{matchers}}}, {label})"
    return model.VariableModel(
        type_val=model.VariableType.QUERY,
        name=label,
        label=label.capitalize(),
        datasource=DATASOURCE,
        query=query,
        definition=query,
        refresh=model.VariableRefresh.ON_TIME_RANGE_CHANGED,
        sort=model.VariableSort.ALPHABETICAL_ASC,
        multi=True,
        include_all=True,
        all_value=".+",
        current=model.VariableOption(text=["All"], value=["$__all"]),
    )


def dashboard(
    name: str,
    title: str,
    description: str,
    parts: Sequence[Band | str],
    menus_from: str = "tokenpulse_start_time_seconds",
    since: str = "now-1h",
    refresh: str = "30s",
) -> model.Dashboard:
    """A string among `parts` is the title of a row."""
    variables = [
        model.VariableModel(
            type_val=model.VariableType.DATASOURCE, name="datasource", label="Data source", query="prometheus"
        ),
        _label_variable("job", menus_from, 'job!=""'),
        _label_variable("instance", menus_from, 'job=~"$job"'),
        _label_variable("target", menus_from, SIDECARS),
    ]
    others = model.DashboardLink(
        title="tokenpulse",
        type_val=model.DashboardLinkType.DASHBOARDS,
        tags=["tokenpulse"],
        include_vars=True,
        keep_time=True,
    )
    return model.Dashboard(
        uid=f"tokenpulse-{name}",
        title=f"tokenpulse / {title}",
        description=description,
        tags=["tokenpulse"],
        editable=False,
        graph_tooltip=model.DashboardCursorSync.CROSSHAIR,
        time=model.DashboardDashboardTime(from_val=since, to="now"),
        refresh=refresh,
        templating=model.DashboardDashboardTemplating(list_val=variables),
        links=[others],
        panels=_place(parts),
    )
