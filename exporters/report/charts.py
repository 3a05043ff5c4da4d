"""Lay charts out as plain geometry. The page's template turns it into SVG, and escapes all text."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 280, 62, 24, 22, 44


class Line(NamedTuple):
    name: str
    colour: str
    points: Sequence[tuple[float, float]]
    dashed: bool = False
    labels: Sequence[str] = ()  # There is one for each point, or none at all.


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    colour: str
    tip: str


@dataclass
class Chart:
    title: str
    x_title: str
    width: int
    height: int = HEIGHT
    x_ticks: list[tuple[float, str]] = field(default_factory=list)
    y_ticks: list[tuple[float, str]] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    marks: list[tuple[float, str]] = field(default_factory=list)
    legend: list[tuple[str, str]] = field(default_factory=list)


def _axis(values: Iterable[float], start: float, end: float) -> tuple[Callable[[float], float], list[float]]:
    """Return a function that maps values to pixels, on a scale from 0 to a round number, and that scale's ticks."""
    highest = max(values, default=0) or 1
    power = 10 ** math.floor(math.log10(highest / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if highest / (power * factor) <= 6)
    ticks = [step * index for index in range(math.ceil(highest / step) + 1)]
    return lambda value: round(start + (end - start) * value / ticks[-1], 1), ticks


def line_chart(
    chart: Chart,
    lines: Iterable[Line],
    y_text: Callable[[float], str],
    x_end: float = 0,
    marks: Iterable[tuple[float, str]] = (),
) -> Chart | None:
    drawn = [line for line in lines if line.points]
    if not drawn:
        return None
    x, x_ticks = _axis([x_end, *(point[0] for line in drawn for point in line.points)], LEFT, chart.width - RIGHT)
    y, y_ticks = _axis((point[1] for line in drawn for point in line.points), chart.height - BOTTOM, TOP)
    chart.x_ticks = [(x(tick), f"{tick:,g}") for tick in x_ticks]
    chart.y_ticks = [(y(tick), y_text(tick) if tick else "0") for tick in y_ticks]
    chart.lines = [line._replace(points=[(x(a), y(b)) for a, b in line.points]) for line in drawn]
    chart.marks = [(x(at), text) for at, text in marks]
    chart.legend = [(line.name, line.colour) for line in drawn]
    return chart


def stacked_chart(
    chart: Chart,
    stacks: Sequence[tuple[str, dict[str, float]]],
    colours: dict[str, str],
    y_text: Callable[[float], str],
) -> Chart | None:
    if not any(parts for _, parts in stacks):
        return None
    y, y_ticks = _axis((sum(parts.values()) for _, parts in stacks), chart.height - BOTTOM, TOP)
    chart.y_ticks = [(y(tick), y_text(tick) if tick else "0") for tick in y_ticks]
    slot = (chart.width - LEFT - RIGHT) / len(stacks)
    width = min(slot * 0.7, 70)
    for index, (label, parts) in enumerate(stacks):
        middle = LEFT + slot * (index + 0.5)
        below = 0.0
        chart.x_ticks.append((middle, label if parts else f"{label} (unknown)"))
        for name, value in parts.items():
            top = y(below + value)
            tip = f"{name}: {y_text(value)}"
            chart.boxes.append(Box(middle - width / 2, top, width, round(y(below) - top, 1), colours[name], tip))
            below += value
    chart.legend = [(name, colour) for name, colour in colours.items() if any(name in parts for _, parts in stacks)]
    return chart
