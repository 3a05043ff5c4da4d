"""The dashboards share a grid, their menus, the marks for releases and the links between them."""

from collections.abc import Sequence
from typing import NamedTuple

from grafana_foundation_sdk.models import dashboard as model

from grafana.panels import DATASOURCE
from grafana.promql import CHOSEN, SIDECARS, TARGET, gauge, series
from grafana.queries import SIDECAR_METRIC, releases

_COLUMNS = 24


class Band(NamedTuple):
    """These panels stand side by side, and are equally wide unless `widths` says otherwise."""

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


def _menu(label: str, metric: str, matchers: str) -> model.VariableModel:
    query = f"label_values(tokenpulse_{metric}{{{matchers}}}, {label})"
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


def _links_to_the_others() -> model.DashboardLink:
    link = model.DashboardLink(
        title="tokenpulse",
        type_val=model.DashboardLinkType.DASHBOARDS,
        tags=["tokenpulse"],
        include_vars=True,
        keep_time=True,
    )
    # The SDK places every link in the controls menu, where Grafana 12.3 does not show this type.
    link.placement = None  # type: ignore[assignment]
    return link


def _release_marks() -> model.AnnotationQuery:
    """Mark each moment at which a target begins to run another model or another version of its server."""
    running = releases(gauge("target_info"))
    just_before = releases(f"{series('target_info')} offset $__interval")
    lately = releases(f"last_over_time({series('target_info')}[10m] offset $__interval)")
    in_place = f"({running} unless {just_before}) and on ({TARGET}) ({lately} unless {running})"
    # A rollout replaces pods, so a new pod is compared with every instance of its target, chosen or not.
    of_any_instance = 'tokenpulse_target_info{job=~"$job", target=~"$target"}'
    on_any_instance = releases(f"last_over_time({of_any_instance}[10m] offset $__interval)")
    is_new = f"{running} unless on (job, target, model, version) {on_any_instance}"
    in_a_new_pod = f"({is_new}) and on (job, target) {on_any_instance}"
    annotation = model.AnnotationQuery(
        name="Version or model changed",
        datasource=DATASOURCE,
        icon_color="light-blue",
        expr=f"{in_place} or {in_a_new_pod}",
        step="30s",
        title_format="Now {{server}} {{version}}, model {{model}}",
        text_format="{{target}} @ {{instance}}",
    )
    # The switch is also the marks' only legend, so it stays out of the controls menu.
    annotation.placement = None  # type: ignore[assignment]
    return annotation


def dashboard(
    name: str,
    title: str,
    description: str,
    parts: Sequence[Band | str],
    menus_from: str = SIDECAR_METRIC,
    marks_releases: bool = True,
    since: str = "now-1h",
    refresh: str = "30s",
    user_menus: Sequence[str] = (),
) -> model.Dashboard:
    """A string among `parts` is the title of a row. The menus list whatever exports the metric `menus_from`.

    `user_menus` names labels of users' requests that get a menu too.
    """
    variables = [
        model.VariableModel(
            type_val=model.VariableType.DATASOURCE,
            name="datasource",
            label="Data source",
            query="prometheus",
            # Without a choice, Grafana takes the first source by name. `init` and the chart can put another here.
            current=model.VariableOption(text="default", value="default"),
        ),
        _menu("job", menus_from, 'job!=""'),
        _menu("instance", menus_from, 'job=~"$job"'),
        _menu("target", menus_from, SIDECARS),
        *(_menu(label, "user_requests_total", CHOSEN) for label in user_menus),
    ]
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
        links=[_links_to_the_others()],
        annotations=model.AnnotationContainer(list_val=[_release_marks()] if marks_releases else []),
        panels=_place(parts),
    )
