"""Draw one panel with matplotlib, from its JSON and real data. It approximates Grafana's dark theme."""

import math
import textwrap
import time
from functools import partial
from itertools import cycle

import numpy as np
from matplotlib.ticker import FuncFormatter, MaxNLocator, MultipleLocator

from tests.dashboards.reading import legend, mapped, settings

PAGE, PANEL, GRID, TEXT = "#111217", "#181b1f", "#2c3235", "#ccccdc"
NAMED = {"red": "#f2495c", "orange": "#ff9830", "yellow": "#fade2a", "green": "#73bf69", "blue": "#5794f2"}
NAMED |= {"purple": "#b877d9", "light-blue": "#8ab8ff", "text": TEXT, "transparent": PANEL}
PALETTE = ("#73bf69", "#f2cc0c", "#8ab8ff", "#ff780a", "#f2495c", "#5794f2", "#b877d9", "#705da0", "#37872d", "#fade2a")
DASHES = {"dash": "--", "dot": ":"}


def colour(name):
    return NAMED.get(name, name)


def number(value, config):
    unit, decimals = config["unit"], config.get("decimals")
    if unit == "s" and 0 < value < 1:
        return f"{value * 1000:.3g} ms"
    value *= 100 if unit == "percentunit" else 1
    digits = f"{value:.{decimals}f}" if decimals is not None else f"{value:.3g}" if value < 1000 else f"{value:.0f}"
    return digits + {"s": " s", "percentunit": "%", "reqps": " req/s"}.get(unit, "")


class Box:
    """A rectangle of the figure, in pixels from its top left corner."""

    def __init__(self, figure, x, y, width, height):
        self.figure, self.x, self.y, self.width, self.height = figure, x, y, width, height

    def inset(self, left=0, top=0, right=0, bottom=0):
        return Box(self.figure, self.x + left, self.y + top, self.width - left - right, self.height - top - bottom)

    def axes(self, fill=PANEL):
        wide, high = self.figure.bbox.size
        place = (self.x / wide, 1 - (self.y + self.height) / high, self.width / wide, self.height / high)
        axes = self.figure.add_axes(place, facecolor=fill, xticks=[], yticks=[])
        axes.spines[:].set_visible(False)
        axes.tick_params(colors=TEXT, labelsize=8, length=0)
        return axes

    def say(self, text, size=11, fill=PANEL, ink=TEXT):
        lines = textwrap.fill(text, max(int(self.width / size * 1.25), 8))
        self.axes(fill).text(0.5, 0.5, lines, ha="center", va="center", size=size, color=ink)


def _clock(axes, view):
    axes.set_xlim(view.start, view.end)
    axes.xaxis.set_major_locator(MultipleLocator(60 * math.ceil((view.end - view.start) / 300)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda t, _: time.strftime("%H:%M", time.gmtime(t))))


def _on_grid(points, view):
    values = np.full(int((view.end - view.start) / view.step) + 1, np.nan)
    for when, value in points:
        values[round((when - view.start) / view.step)] = value
    return view.start + np.arange(len(values)) * view.step, values


def timeseries(box, panel, view, marks):
    found = [(query, *series) for query in panel["targets"] for series in view.run(query)]
    if not found:
        return False
    names = [legend(query, labels) for query, labels, _ in found]
    across = max(int(box.width / (6 * max(map(len, names)) + 45)), 1)
    if sum(6 * len(name) + 45 for name in names) < box.width:
        across = len(names)
    deep = min(math.ceil(len(names) / across), int(box.height * 0.35 / 16))
    axes = box.inset(62, 6, 12, 26 + 16 * deep).axes()
    floor, handles = 0, []
    for (query, _, points), spare in zip(found, cycle(PALETTE)):
        config = settings(panel, "byFrameRefID", query["refId"])
        ink = colour(config["color"].get("fixedColor", spare))
        times, values = _on_grid(points, view)
        if "custom.stacking" in config:
            handles.append(axes.fill_between(times, floor, floor + values, color=ink, alpha=0.7, linewidth=0))
            floor = floor + np.nan_to_num(values)
        elif config["custom.drawStyle"] == "points":
            handles += axes.plot(times, values, ".", color=ink)
        else:
            dashes = DASHES.get(config.get("custom.lineStyle", {}).get("fill"), "-")
            handles += axes.plot(times, values, dashes, color=ink, linewidth=config["custom.lineWidth"] * 0.8)
    axes.set_ylim(0, max(axes.dataLim.y1 * 1.1, config.get("custom.axisSoftMax", 0)) or 100)
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value, config)))
    axes.grid(color=GRID)
    for when, _, _ in marks:
        axes.axvline(when, color=NAMED["light-blue"], linestyle="--", linewidth=1)
    axes.set_axisbelow(True)
    _clock(axes, view)
    key = box.inset(top=box.height - 16 * deep - 6).axes()
    shown = across * deep
    style = {"frameon": False, "fontsize": 7.5, "labelcolor": TEXT, "labelspacing": 0.3, "columnspacing": 1}
    key.legend(handles[:shown], names[:shown], loc="center left", ncols=across, **style)
    return True


def stat(box, panel, view):
    config = panel["fieldConfig"]["defaults"]
    values = [points[-1][1] for _, points in view.run(panel["targets"][0])]
    for index, value in enumerate(values):
        state = mapped(config, value) or {"text": number(value, config)}
        part = Box(box.figure, box.x, box.y + index * box.height / len(values), box.width, box.height / len(values) - 2)
        size = min(24, part.height * 0.5, part.width / len(state["text"]) * 1.1)
        if panel["options"]["colorMode"] == "none":
            part.say(state["text"], size)
        else:
            part.say(state["text"], size, colour(state["color"]), "white")
    return bool(values)


def state_timeline(box, panel, view):
    found = [(query, *series) for query in panel["targets"] for series in view.run(query)]
    if not found:
        return False
    names = [legend(query, labels) for query, labels, _ in found]
    axes = box.inset(6 * max(map(len, names)) + 20, 0, 12, 22).axes()
    for row, (query, _, points) in enumerate(found):
        config = settings(panel, "byFrameRefID", query["refId"])
        spans = []
        for when, value in points:
            if spans and spans[-1][2] == value and when - spans[-1][1] < view.step / 2:
                spans[-1][1] = when + view.step
            else:
                spans.append([when, when + view.step, value])
        for start, end, value in spans:
            state = mapped(config, value)
            axes.barh(row, end - start, 0.9, start, color=colour(state["color"]))
            if (end - start) / (view.end - view.start) * axes.bbox.width > 6.5 * len(state["text"]):
                axes.text(start, row, " " + state["text"], va="center", size=8, color="white")
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    _clock(axes, view)
    return True


def heatmap(box, panel, view):
    found = sorted(view.run(panel["targets"][0]), key=lambda series: float(series[0]["le"]))
    if not found:
        return False
    cells = np.diff([_on_grid(points, view)[1] for _, points in found], axis=0, prepend=0)
    axes = box.inset(62, 6, 12, 24).axes()
    extent = (view.start, view.end, 0, len(found))
    axes.imshow(np.where(cells > 1e-9, cells, np.nan), "Blues_r", aspect="auto", origin="lower", extent=extent)
    marks = range(len(found), 0, -math.ceil(len(found) / 10))
    axes.set_yticks(marks, [number(float(found[mark - 1][0]["le"]), {"unit": "s"}) for mark in marks])
    _clock(axes, view)
    return True


def _cell(value, config):
    """Its text and its background."""
    if value is None or isinstance(value, str):
        return value or config["noValue"], PANEL
    if state := mapped(config, value):
        return state["text"], colour(state["color"])
    steps = config.get("thresholds", {}).get("steps", ())
    reached = [step["color"] for step in steps if step["value"] is None or value >= step["value"]]
    return number(value, config), colour(reached[-1]) if reached else PANEL


def table(box, panel, view):
    headings, rows = view.table(panel)
    if not rows:
        return False
    configs = [settings(panel, "byName", heading) for heading in headings]
    fixed = [config.get("custom.width") for config in configs]
    share = (box.width - sum(filter(None, fixed))) / fixed.count(None)
    axes = box.axes()
    axes.set(xlim=(0, box.width), ylim=(box.height, 0))
    x = 0
    for heading, config, width in zip(headings, configs, fixed, strict=True):
        width = width or max(share, config["custom.minWidth"])
        cells = [(heading, GRID), *(_cell(row[heading], config) for row in rows)]
        for index, (text, fill) in enumerate(cells[: int(box.height / 36)]):
            axes.barh(36 * index + 18, width, 34, x, color=fill)
            ink = TEXT if fill in (PANEL, GRID) else "white"
            axes.text(x + 6, 36 * index + 18, text[: int(width / 7)], va="center", size=9, color=ink, clip_on=True)
        x += width
    return True


def draw(box, panel, view, marks):
    kinds = {
        "timeseries": partial(timeseries, marks=marks),
        "stat": stat,
        "state-timeline": state_timeline,
        "heatmap": heatmap,
        "table": table,
    }
    is_row = panel["type"] == "row"
    frame = box.axes(PAGE if is_row else PANEL)
    title = frame.annotate(panel["title"], (0, 1), (7, -7), "axes fraction", "offset points", va="top", color=TEXT)
    title.set(size=11 if is_row else 9.5, weight="bold", clip_on=True, clip_box=frame.bbox)
    if not is_row and not kinds[panel["type"]](box.inset(top=30), panel, view):
        box.inset(top=30).say(panel["fieldConfig"]["defaults"].get("noValue", "No data"), ink="#8e8e9e")
