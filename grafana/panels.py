"""The kinds of panel that the dashboards use. `empty` is what a panel says when its queries return nothing."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import NamedTuple

from grafana_foundation_sdk.models import common, heatmap, prometheus, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.models import dashboard as model

from grafana.looks import LINE, Look, Properties
from grafana.states import State, numbered

DATASOURCE = common.DataSourceRef(type_val="prometheus", uid="${datasource}")
_FORMAT = prometheus.PromQueryFormat


class Line(NamedTuple):
    expr: str
    legend: str
    look: Look = LINE
    colour: str | None = None
    """None gives each series its own."""


class Column(NamedTuple):
    title: str
    expr: str
    unit: str = "none"
    decimals: int | None = None
    properties: Properties = ()


def _query(
    index: int,
    expr: str,
    legend: str = "",
    instant: bool = False,
    shape: prometheus.PromQueryFormat = _FORMAT.TIME_SERIES,
) -> prometheus.Dataquery:
    return prometheus.Dataquery(
        ref_id=ascii_uppercase[index],
        datasource=DATASOURCE,
        editor_mode=prometheus.QueryEditorMode.CODE,
        expr=expr,
        legend_format=legend or None,
        instant=instant,
        range_val=not instant,
        format_val=shape,
    )


def _override(matcher: str, option: str, properties: Properties) -> model.DashboardFieldConfigSourceOverrides:
    return model.DashboardFieldConfigSourceOverrides(
        matcher=model.MatcherConfig(id_val=matcher, options=option),
        properties=[model.DynamicConfigValue(id_val=name, value=value) for name, value in properties],
    )


def _fixed(colour: str) -> model.FieldColor:
    return model.FieldColor(mode=model.FieldColorModeId.FIXED, fixed_color=colour)


def _mappings(states: Sequence[State], coloured: bool = True) -> list[model.ValueMapping]:
    results = {
        str(number): model.ValueMappingResult(text=state.text, color=state.colour if coloured else None, index=index)
        for index, (number, state) in enumerate(numbered(states))
    }
    return [model.ValueMap(options=results)] if results else []


def _panel(
    kind: str,
    title: str,
    description: str,
    queries: Sequence[prometheus.Dataquery],
    options: object,
    defaults: model.FieldConfig,
    overrides: Sequence[model.DashboardFieldConfigSourceOverrides] = (),
) -> model.Panel:
    return model.Panel(
        type_val=kind,
        title=title,
        description=description,
        datasource=DATASOURCE,
        targets=list(queries),
        options=options,
        field_config=model.FieldConfigSource(defaults=defaults, overrides=list(overrides)),
    )


def chart(title: str, description: str, unit: str, empty: str, *lines: Line, top: float | None = None) -> model.Panel:
    """The axis starts at 0, and a gap in the data stays a gap."""
    options = timeseries.Options(
        legend=common.VizLegendOptions(
            display_mode=common.LegendDisplayMode.LIST, placement=common.LegendPlacement.BOTTOM, show_legend=True
        ),
        tooltip=common.VizTooltipOptions(mode=common.TooltipDisplayMode.MULTI, sort=common.SortOrder.DESCENDING),
    )
    custom = common.GraphFieldConfig(
        draw_style=common.GraphDrawStyle.LINE,
        line_width=2,
        fill_opacity=0,
        show_points=common.VisibilityMode.AUTO,
        span_nulls=False,
        axis_soft_max=top,
    )
    palette = model.FieldColor(mode=model.FieldColorModeId.PALETTE_CLASSIC)
    defaults = model.FieldConfig(unit=unit, min_val=0, no_value=empty, color=palette, custom=custom)
    queries = [_query(index, line.expr, line.legend) for index, line in enumerate(lines)]
    overrides = [
        _override("byFrameRefID", ascii_uppercase[index], properties)
        for index, line in enumerate(lines)
        if (properties := (*line.look, *([("color", _fixed(line.colour))] if line.colour else [])))
    ]
    return _panel("timeseries", title, description, queries, options, defaults, overrides)


def tile(
    title: str, description: str, unit: str, empty: str, expr: str, states: Sequence[State] = (), filled: bool = False
) -> model.Panel:
    """The value at the end of the time range, never an older one. Only a `filled` tile takes a state's colour."""
    options = stat.Options(
        graph_mode=common.BigValueGraphMode.NONE,
        color_mode=common.BigValueColorMode.BACKGROUND_SOLID if filled else common.BigValueColorMode.NONE,
        text_mode=common.BigValueTextMode.VALUE,
        justify_mode=common.BigValueJustifyMode.CENTER,
        orientation=common.VizOrientation.HORIZONTAL,
        reduce_options=common.ReduceDataOptions(calcs=["last"], values=False),
    )
    defaults = model.FieldConfig(unit=unit, no_value=empty, color=_fixed("purple"), mappings=_mappings(states, filled))
    return _panel("stat", title, description, [_query(0, expr, instant=True)], options, defaults)


def timeline(title: str, description: str, empty: str, expr: str, legend: str, states: Sequence[State]) -> model.Panel:
    options = statetimeline.Options(
        show_value=common.VisibilityMode.AUTO,
        align_value=common.TimelineValueAlignment.LEFT,
        tooltip=common.VizTooltipOptions(mode=common.TooltipDisplayMode.SINGLE, sort=common.SortOrder.NONE),
    )
    defaults = model.FieldConfig(
        unit="none",
        no_value=empty,
        color=_fixed("purple"),
        mappings=_mappings(states),
        custom=statetimeline.FieldConfig(fill_opacity=90),
    )
    return _panel("state-timeline", title, description, [_query(0, expr, legend)], options, defaults)


def buckets(title: str, description: str, empty: str, expr: str) -> model.Panel:
    """A heatmap of a histogram of seconds. `expr` has no label but `le`."""
    options = heatmap.Options(
        calculate=False,
        color=heatmap.HeatmapColorOptions(
            mode=heatmap.HeatmapColorMode.SCHEME, scheme="Blues", fill="blue", exponent=0.5, steps=64
        ),
        filter_values=heatmap.FilterValueRange(le=1e-9),
        rows_frame=heatmap.RowsHeatmapOptions(layout=common.HeatmapCellLayout.LE),
        y_axis=heatmap.YAxisConfig(unit="s", axis_placement=common.AxisPlacement.LEFT),
        cell_values=heatmap.CellValues(unit="reqps"),
        tooltip=heatmap.HeatmapTooltip(mode=common.TooltipDisplayMode.SINGLE),
    )
    query = _query(0, expr, "{{le}}", shape=_FORMAT.HEATMAP)
    return _panel("heatmap", title, description, [query], options, model.FieldConfig(unit="reqps", no_value=empty))


def state_cells(states: Sequence[State]) -> Properties:
    cells = common.TableColoredBackgroundCellOptions(mode=common.TableCellBackgroundDisplayMode.BASIC)
    return (("mappings", _mappings(states)), ("custom.cellOptions", cells), ("custom.width", 160))


def rows(
    title: str,
    description: str,
    empty: str,
    labels: dict[str, str],
    columns: Sequence[Column],
    sort_by: str,
    label_properties: Sequence[tuple[str, Properties]] = (),
    facts: str | None = None,
) -> model.Panel:
    """A table with a row for each set of labels. `labels` gives their headings; the query `facts` adds only labels."""
    exprs = [*(column.expr for column in columns), *([facts] if facts else [])]
    queries = [_query(index, expr, instant=True, shape=_FORMAT.TABLE) for index, expr in enumerate(exprs)]
    values = [f"Value #{query.ref_id}" for query in queries]
    headings = labels | {value: column.title for value, column in zip(values, columns, strict=False)}
    overrides = [_override("byName", heading, properties) for heading, properties in label_properties]
    for column in columns:
        decimals = [] if column.decimals is None else [("decimals", column.decimals)]
        properties = (("unit", column.unit), ("noValue", "n/a"), *decimals, *column.properties)
        overrides.append(_override("byName", column.title, properties))
    overrides += [_override("byName", heading, (("noValue", "n/a"),)) for heading in labels.values()]
    options = table.Options(sort_by=[common.TableSortByFieldState(display_name=sort_by, desc=False)])
    defaults = model.FieldConfig(
        unit="none", no_value=empty, color=_fixed("text"), custom=common.TableFieldOptions(min_width=70)
    )
    panel = _panel("table", title, description, queries, options, defaults, overrides)
    organize = {
        "excludeByName": dict.fromkeys(["Time", *values[len(columns) :]], True),
        "indexByName": {name: index for index, name in enumerate(headings)},
        "renameByName": headings,
    }
    panel.transformations = [
        model.DataTransformerConfig(id_val="merge", options={}),
        model.DataTransformerConfig(id_val="organize", options=organize),
    ]
    return panel
