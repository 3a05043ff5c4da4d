"""Lay charts out as plain geometry, in percent of the plot. Text then keeps its size on a phone and on paper."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

_DAY = 86_400
_TIME_STEPS = (10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, _DAY, 2 * _DAY, 7 * _DAY)
_MOST_TICKS = 6
_MOST_DOTS = 40
_ROOM_FOR_A_LABEL = (14, 9)  # Labels that are closer than this in both directions would run together on a phone.

BLUE, GREEN, ORANGE, RED, GREY = "#0072B2", "#009E73", "#E69F00", "#D55E00", "#888888"

Point = tuple[float, float]
Text = Callable[[float], str]


class Line(NamedTuple):
    name: str
    colour: str
    points: Sequence[tuple[float, float | None]]  # None leaves a gap.
    dashed: bool = False
    labels: Sequence[str] = ()  # There is one for each point, or none at all.


class Stroke(NamedTuple):
    colour: str
    dashed: bool
    points: list[Point]


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    colour: str
    tip: str


class Label(NamedTuple):
    x: float
    y: float
    text: str


class Axis(NamedTuple):
    start: float
    end: float
    ticks: list[tuple[float, str]]

    def place(self, value: float) -> float:
        return round(100 * min(max((value - self.start) / (self.end - self.start), 0), 1), 2)

    def height(self, value: float) -> float:
        return round(100 - self.place(value), 2)


@dataclass
class Chart:
    title: str
    x_title: str
    x: Axis
    y: Axis
    strokes: list[Stroke] = field(default_factory=list)
    dots: list[tuple[float, float, str]] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    crosses: list[Label] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    bands: list[Box] = field(default_factory=list)
    marks: list[Label] = field(default_factory=list)
    legend: list[tuple[str, str, str]] = field(default_factory=list)  # Each has a name, a colour and a shape.

    def add_label(self, x: float, y: float, text: str) -> None:
        """A label that would run into an earlier one is left out. The tables have every value."""
        wide, high = _ROOM_FOR_A_LABEL
        if text and all(abs(each.x - x) >= wide or abs(each.y - y) >= high for each in self.labels):
            self.labels.append(Label(x, y, text))

    def add_mark(self, at: float, text: str) -> None:
        x = self.x.place(at)
        has_room = all(abs(each.x - x) >= _ROOM_FOR_A_LABEL[0] for each in self.marks if each.text)
        self.marks.append(Label(x, 0, text if has_room else ""))

    def add_limit(self, value: float, name: str) -> None:
        y = self.y.height(value)
        self.strokes.append(Stroke(RED, True, [(0, y), (100, y)]))
        self.legend.append((name, RED, "dashed"))

    def add_cross(self, x: float, y: float, text: str) -> None:
        """Mark a point at which requests failed."""
        self.legend += [] if self.crosses else [("requests failed", RED, "cross")]
        self.crosses.append(Label(self.x.place(x), self.y.height(y), text))
        self.add_label(*self.crosses[-1])

    def add_band(self, start: float, end: float, tip: str) -> None:
        x = self.x.place(start)
        self.bands.append(Box(x, 0, max(round(self.x.place(end) - x, 2), 0.3), 100, RED, tip))

    def add_lines(self, lines: Iterable[Line]) -> None:
        for line in lines:
            placed = [(self.x.place(x), None if y is None else self.y.height(y)) for x, y in line.points]
            for is_gap, run in groupby(placed, key=lambda point: point[1] is None):
                points = [] if is_gap else [(x, y) for x, y in run if y is not None]
                self.strokes += [Stroke(line.colour, line.dashed, points)] if len(points) > 1 else []
                if len(placed) <= _MOST_DOTS or len(points) == 1:
                    self.dots += [(x, y, line.colour) for x, y in points]
            for (x, y), text in zip(placed, line.labels, strict=False):
                self.add_label(x, y or 0, text)
            self.legend.append((line.name, line.colour, "dashed" if line.dashed else "line"))

    def add_stacks(
        self, stacks: Iterable[tuple[float, dict[str, float]]], width: float, colours: dict[str, str], text: Text
    ) -> None:
        """Each stack has the middle of its bar, and `width` is in the same unit."""
        named: set[str] = set()
        for middle, parts in stacks:
            left, below = self.x.place(middle - width / 2), 0.0
            wide = round(self.x.place(middle + width / 2) - left, 2)
            for name, value in parts.items():
                top = self.y.height(below + value)
                self.boxes.append(
                    Box(left, top, wide, round(self.y.height(below) - top, 2), colours[name], f"{name}: {text(value)}")
                )
                below += value
            named |= parts.keys()
        self.legend += [(name, colour, "box") for name, colour in colours.items() if name in named]


def number_axis(values: Iterable[float | None], text: Text = "{:,g}".format) -> Axis:
    """Return a scale from 0 to a round number."""
    highest = max((value for value in values if value is not None), default=0) or 1
    power = 10 ** math.floor(math.log10(highest / 4))
    step = next(power * factor for factor in (1, 2, 5, 10) if highest / (power * factor) < _MOST_TICKS - 1)
    ticks = [step * index for index in range(math.ceil(highest / step) + 1)]
    return Axis(0, ticks[-1], [(tick, text(tick) if tick else "0") for tick in ticks])


def time_axis(start: float, end: float) -> Axis:
    step = next((step for step in _TIME_STEPS if (end - start) / step < _MOST_TICKS - 1), 30 * _DAY)

    def text(at: int) -> str:
        form = "%H:%M:%S" if step < 60 else "%b %d" if step >= 3600 and at % _DAY == 0 else "%H:%M"
        return time.strftime(form, time.gmtime(at))

    return Axis(start, end, [(at, text(at)) for at in range(math.ceil(start / step) * step, math.floor(end), step)])


def line_chart(title: str, x_title: str, lines: Iterable[Line], y_text: Text, x: Axis | None = None) -> Chart | None:
    drawn = [line for line in lines if any(y is not None for _, y in line.points)]
    if not drawn:
        return None
    points = [point for line in drawn for point in line.points]
    chart = Chart(title, x_title, x or number_axis(x for x, _ in points), number_axis((y for _, y in points), y_text))
    chart.add_lines(drawn)
    return chart


def stacked_chart(
    title: str, x_title: str, stacks: Sequence[tuple[str, dict[str, float]]], colours: dict[str, str], y_text: Text
) -> Chart | None:
    if not any(parts for _, parts in stacks):
        return None
    every = math.ceil(len(stacks) / _MOST_TICKS)
    ticks = [(index + 0.5, label if parts else f"{label}?") for index, (label, parts) in enumerate(stacks)]
    y = number_axis((sum(parts.values()) for _, parts in stacks), y_text)
    chart = Chart(title, x_title, Axis(0, len(stacks), ticks[::every]), y)
    width = min(0.7, 0.16 * len(stacks))
    chart.add_stacks(((index + 0.5, parts) for index, (_, parts) in enumerate(stacks)), width, colours, y_text)
    return chart
