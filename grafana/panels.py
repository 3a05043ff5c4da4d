"""Each public function builds a kind of panel. `empty` is what the panel says when its queries return nothing."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import NamedTuple

from grafana_foundation_sdk.models import common, heatmap, prometheus, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.models import dashboard as model

from grafana.looks import BLIND, LINE, Look, Properties
from grafana.promql import TARGET, with_label
from grafana.queries import TARGETS
from grafana.states import State, first_of, numbered

DATASOURCE = common.DataSourceRef(type_val="prometheus", uid="${datasource}")
NO_SIDECAR = "No sidecar found"
_FORMAT = prometheus.PromQueryFormat


class Line(NamedTuple):
    """This is one query of a chart. It draws a line for each series that it returns."""

    expr: str
    legend: str
    look: Look = LINE
    colour: str | None = None  # Without one, each series gets its own.


class Track(NamedTuple):
    """This is a row of a timeline, or a row for each target. It shows the first of its states that holds."""

    legend: str
    states: Sequence[State]
    per_target: bool = False


class Column(NamedTuple):
    """This is a column of a table, with the query for its values."""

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
    results = {}
    for index, (number, state) in enumerate(numbered(states)):
        colour = state.colour if coloured else None
        results[str(number)] = model.ValueMappingResult(text=state.text, color=colour, index=index)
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
    """Build a chart over time. Its axis runs from 0 to at least `top`, and a gap in the data stays a gap."""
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
    overrides = []
    for index, line in enumerate(lines):
        properties = line.look
        if line.colour:
            properties += (("color", _fixed(line.colour)),)
        if properties:
            overrides.append(_override("byFrameRefID", ascii_uppercase[index], properties))
    return _panel("timeseries", title, description, queries, options, defaults, overrides)


def tile(
    title: str, description: str, unit: str, empty: str, expr: str, states: Sequence[State] = (), filled: bool = False
) -> model.Panel:
    """Show the value at the end of the time range, never an older one. Only a `filled` tile takes a state's colour."""
    options = stat.Options(
        graph_mode=common.BigValueGraphMode.NONE,
        color_mode=common.BigValueColorMode.BACKGROUND_SOLID if filled else common.BigValueColorMode.NONE,
        text_mode=common.BigValueTextMode.VALUE,
        justify_mode=common.BigValueJustifyMode.CENTER,
        orientation=common.VizOrientation.HORIZONTAL,
        reduce_options=common.ReduceDataOptions(calcs=["last"], values=False),
    )
    defaults = model.FieldConfig(unit=unit, no_value=empty, color=_fixed(BLIND), mappings=_mappings(states, filled))
    return _panel("stat", title, description, [_query(0, expr, instant=True)], options, defaults)


def _no_sidecar(per_target: bool) -> State:
    """Grafana ignores a timeline's text for no data, so the query itself has to say that there is no sidecar."""
    if not per_target:
        return State(NO_SIDECAR, BLIND, "vector(1)")
    none_in_range = f"vector(1) unless on () last_over_time({TARGETS}[$__range] @ end())"
    return State(NO_SIDECAR, BLIND, with_label(with_label(none_in_range, "target", "none"), "instance", "none"))


def timeline(title: str, description: str, *tracks: Track) -> model.Panel:
    """Build a chart of states over time."""
    options = statetimeline.Options(
        show_value=common.VisibilityMode.AUTO,
        align_value=common.TimelineValueAlignment.LEFT,
        tooltip=common.VizTooltipOptions(mode=common.TooltipDisplayMode.SINGLE, sort=common.SortOrder.NONE),
    )
    defaults = model.FieldConfig(unit="none", color=_fixed(BLIND), custom=statetimeline.FieldConfig(fill_opacity=90))
    queries, overrides = [], []
    for index, track in enumerate(tracks):
        states = [*track.states, _no_sidecar(track.per_target)]
        queries.append(_query(index, first_of(states, TARGET if track.per_target else ""), track.legend))
        overrides.append(_override("byFrameRefID", ascii_uppercase[index], (("mappings", _mappings(states)),)))
    return _panel("state-timeline", title, description, queries, options, defaults, overrides)


def histogram_heatmap(title: str, description: str, expr: str) -> model.Panel:
    """Draw a histogram of seconds over time. `expr` has no label but `le`.

    An empty heatmap can only say "No data", so its title has to say what it needs.
    """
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
    return _panel("heatmap", title, description, [query], options, model.FieldConfig(unit="reqps"))


_COLOURED_CELLS = common.TableColoredBackgroundCellOptions(mode=common.TableCellBackgroundDisplayMode.BASIC)


def width(pixels: int) -> Properties:
    """Fix the width of a table's column."""
    return (("custom.width", pixels),)


def state_cells(states: Sequence[State], pixels: int = 160) -> Properties:
    """Show a column's numbers as states, each in its colour."""
    return (("mappings", _mappings(states)), ("custom.cellOptions", _COLOURED_CELLS), *width(pixels))


def marked_cells(colour: str, start: float, end: float | None = None) -> Properties:
    """Colour the cells of a column whose values lie from `start` up to `end`."""
    # The first step is also the colour of a cell with no value.
    steps = [model.Threshold(None, "transparent"), model.Threshold(start, colour)]
    if end is not None:
        steps.append(model.Threshold(end, "transparent"))
    return (
        ("thresholds", model.ThresholdsConfig(mode=model.ThresholdsMode.ABSOLUTE, steps=steps)),
        ("color", model.FieldColor(mode=model.FieldColorModeId.THRESHOLDS)),
        ("custom.cellOptions", _COLOURED_CELLS),
    )


class LabelColumn(NamedTuple):
    """This is a column of a table that shows a label."""

    title: str
    label: str
    properties: Properties = ()


def _column_overrides(
    labels: Sequence[LabelColumn], columns: Sequence[Column]
) -> list[model.DashboardFieldConfigSourceOverrides]:
    missing: Properties = (("noValue", "n/a"),)
    overrides = [_override("byName", label.title, missing + label.properties) for label in labels]
    for column in columns:
        properties = (*missing, ("unit", column.unit), *column.properties)
        if column.decimals is not None:
            properties += (("decimals", column.decimals),)
        overrides.append(_override("byName", column.title, properties))
    return overrides


def value_table(
    title: str,
    description: str,
    empty: str,
    labels: Sequence[LabelColumn],
    columns: Sequence[Column],
    sort_by: str,
    more_labels: str | None = None,
) -> model.Panel:
    """Build a table with a row for each set of labels. The query `more_labels` adds only labels to the rows."""
    exprs = [column.expr for column in columns]
    if more_labels:
        exprs.append(more_labels)
    queries = [_query(index, expr, instant=True, shape=_FORMAT.TABLE) for index, expr in enumerate(exprs)]
    options = table.Options(sort_by=[common.TableSortByFieldState(display_name=sort_by, desc=False)])
    defaults = model.FieldConfig(
        unit="none", no_value=empty, color=_fixed("text"), custom=common.TableFieldOptions(min_width=70)
    )
    panel = _panel("table", title, description, queries, options, defaults, _column_overrides(labels, columns))

    # Grafana names each query's field of values after the query.
    value_fields = [f"Value #{query.ref_id}" for query in queries]
    headings = {label.label: label.title for label in labels}
    headings |= {field: column.title for field, column in zip(value_fields, columns, strict=False)}
    hidden = ["Time", *value_fields[len(columns) :]]
    organize = {
        "excludeByName": dict.fromkeys(hidden, True),
        "indexByName": {name: index for index, name in enumerate(headings)},
        "renameByName": headings,
    }
    panel.transformations = [
        model.DataTransformerConfig(id_val="merge", options={}),
        model.DataTransformerConfig(id_val="organize", options=organize),
    ]
    return panel
