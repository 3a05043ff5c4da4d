"""The demo's view shows each probe as a bar of its phases, and says which phase has grown."""

from collections import deque
from statistics import median

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from collector.data.record import PHASES, Record
from collector.data.snapshot import Snapshot
from exporters.formatting import PHASE_COLOURS, number, seconds

TITLE = "tokenpulse demo: a simulated server, with no model or GPU"
_MAIN_PHASES = ("queue", "inference", "outside")
_PHASE_SYMBOLS = {"validation": "·", "queue": "▒", "inference": "█", "outside": "░", "unexplained": "·"}
_ROWS = 12
_MAX_WIDTH = 110
_WIDTH_BESIDE_BARS = 33  # The other two columns, the padding and the panel's border take this much.
_MIN_BAR_WIDTH = 20
_MIN_SCALE_SECONDS = 1.2  # A bar of full width stands for at least this long.
_NOTABLE_GROWTH = 0.35  # A phase is named once it has grown by this share of a healthy request's duration.


def _legend() -> Text:
    entries = [Text(f"{_PHASE_SYMBOLS[name]} {name}", f"not dim {PHASE_COLOURS[name]}") for name in _MAIN_PHASES]
    return Text("  ").join(entries)


def _bar(phases: dict[str, float], width: int, scale_seconds: float) -> Text:
    """Draw the phases end to end, so that `scale_seconds` would fill the width."""
    bar = Text(no_wrap=True, overflow="crop")
    for name in PHASES:
        cells = round(width * phases.get(name, 0) / scale_seconds)
        bar.append(_PHASE_SYMBOLS[name] * cells, PHASE_COLOURS[name])
    return bar


class DemoView:
    """The verdict comes from the measurements alone. The scene is only shown beside it."""

    def __init__(self, metrics_url: str) -> None:
        self.scene = ""
        self.snapshot: Snapshot | None = None
        self.tokens_per_second: float | None = None
        self._metrics_url = metrics_url
        self._healthy_phases: list[dict[str, float]] = []
        self._recent: deque[Record] = deque(maxlen=_ROWS)
        self._last_streamed: Record | None = None

    def add(self, record: Record, healthy: bool) -> str | None:
        """Take in a record, and return its line for output that is not a terminal. A streamed success has none.

        The records that are marked `healthy` are the baseline for later verdicts.
        """
        if record.mode == "stream" and record.outcome == "ok":
            self._last_streamed = record
            return None
        if record.phases and healthy:
            self._healthy_phases.append(record.phases)
        self._recent.append(record)
        if not record.phases:
            return f"  probe {record.outcome}: {record.error or 'no phases'}"
        phases = "  ".join(f"{name} {seconds(record.phases[name]):>8}" for name in _MAIN_PHASES)
        return f"  latency {seconds(record.duration_seconds):>8} = {phases}  {self._verdict(record).plain}"

    def _verdict(self, record: Record) -> Text:
        """Name the phase that has grown most against its healthy median, if the growth is notable."""
        if not record.phases or not self._healthy_phases:
            return Text(record.outcome if record.error else "", "red")
        baseline = {name: median(phases[name] for phases in self._healthy_phases) for name in record.phases}
        growth = {name: record.phases[name] - baseline[name] for name in baseline}
        most_grown = max(growth, key=lambda name: growth[name])
        if growth[most_grown] < _NOTABLE_GROWTH * sum(baseline.values()):
            return Text("normal", "green")
        return Text(f"{most_grown} +{seconds(growth[most_grown])}", f"bold {PHASE_COLOURS[most_grown]}")

    def _table(self, bar_width: int) -> Table:
        table = Table(box=None, pad_edge=False, header_style="dim")
        table.add_column("latency", justify="right", width=7)
        table.add_column(_legend(), width=bar_width)
        table.add_column("against healthy", width=18)
        durations = [record.duration_seconds for record in self._recent]
        scale_seconds = max([_MIN_SCALE_SECONDS, *durations])
        for record in self._recent:
            bar = _bar(record.phases or {}, bar_width, scale_seconds)
            table.add_row(seconds(record.duration_seconds), bar, self._verdict(record))
        for _ in range(_ROWS - len(self._recent)):
            table.add_row("")
        return table

    def _footer(self) -> Text:
        gauges = self.snapshot.gauges if self.snapshot else {}
        ttft = self._last_streamed.ttft_seconds if self._last_streamed else None
        tpot = self._last_streamed.tpot_seconds if self._last_streamed else None
        return Text(
            f"server: {number(self.tokens_per_second)} tokens/s, {number(gauges.get('requests_running'))} running, "
            f"{number(gauges.get('requests_waiting'))} waiting\n"
            f"streamed probe: first token {seconds(ttft)}, then {seconds(tpot)} a token"
        )

    def render(self, width: int) -> RenderableType:
        """Draw the view for a terminal that is `width` columns wide."""
        panel_width = min(width, _MAX_WIDTH)
        bar_width = max(panel_width - _WIDTH_BESIDE_BARS, _MIN_BAR_WIDTH)
        body = Group(Text(self.scene, "bold"), "", self._table(bar_width), "", self._footer())
        return Panel(body, title=TITLE, subtitle=Text(self._metrics_url), width=panel_width)
