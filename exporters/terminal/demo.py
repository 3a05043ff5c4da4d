"""The demo's view: each probe as a bar of its phases, and which phase has grown."""

from collections import deque
from statistics import median

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from collector.data.record import PHASES, Record
from collector.data.snapshot import Snapshot
from exporters.formatting import PHASE_COLOURS, number, seconds

TITLE = "tokenpulse demo: a simulated TGI server, with no model or GPU"
_SHOWN = ("queue", "inference", "outside")
_CELLS = {"validation": "·", "queue": "▒", "inference": "█", "outside": "░", "unexplained": "·"}
_ROWS = 12
_NOTABLE = 0.35  # growth of one phase, as a share of the usual duration


class DemoView:
    """The verdict comes from the measurements alone. The scene is only shown beside it."""

    def __init__(self, metrics_url: str) -> None:
        self.scene = ""
        self.snapshot: Snapshot | None = None
        self.tokens_per_second: float | None = None
        self._metrics_url = metrics_url
        self._usual: list[dict[str, float]] = []
        self._recent: deque[Record] = deque(maxlen=_ROWS)
        self._stream: Record | None = None

    def add(self, record: Record, healthy: bool) -> str | None:
        """Returns a line for output that is not a terminal, if this record makes one."""
        if record.mode == "stream" and record.outcome == "ok":
            self._stream = record
            return None
        if record.phases and healthy:
            self._usual.append(record.phases)
        self._recent.append(record)
        if not record.phases:
            return f"  probe {record.outcome}: {record.error or 'no phases'}"
        phases = "  ".join(f"{name} {seconds(record.phases[name]):>8}" for name in _SHOWN)
        return f"  latency {seconds(record.duration_seconds):>8} = {phases}  {self._verdict(record).plain}"

    def _verdict(self, record: Record) -> Text:
        if not record.phases or not self._usual:
            return Text(record.outcome if record.error else "", "red")
        usual = {name: median(phases[name] for phases in self._usual) for name in record.phases}
        growth, name = max((record.phases[name] - usual[name], name) for name in usual)
        if growth < _NOTABLE * sum(usual.values()):
            return Text("normal", "green")
        return Text(f"{name} +{seconds(growth)}", f"bold {PHASE_COLOURS[name]}")

    def _table(self, width: int) -> Table:
        table = Table(box=None, pad_edge=False, header_style="dim")
        table.add_column("latency", justify="right", width=7)
        table.add_column(
            Text("  ").join(Text(f"{_CELLS[n]} {n}", f"not dim {PHASE_COLOURS[n]}") for n in _SHOWN), width=width
        )
        table.add_column("against healthy", width=18)
        longest = max([1.2, *(record.duration_seconds for record in self._recent)])
        for record in self._recent:
            phases, bar = record.phases or {}, Text(no_wrap=True, overflow="crop")
            for name in PHASES:
                bar.append(_CELLS[name] * round(width * phases.get(name, 0) / longest), PHASE_COLOURS[name])
            table.add_row(seconds(record.duration_seconds), bar, self._verdict(record))
        for _ in range(_ROWS - len(self._recent)):
            table.add_row("")
        return table

    def render(self, width: int) -> RenderableType:
        gauges, stream = self.snapshot.gauges if self.snapshot else {}, self._stream
        lines = (
            f"server: {number(self.tokens_per_second)} tokens/s, {number(gauges.get('requests_running'))} running, "
            f"{number(gauges.get('requests_waiting'))} waiting\n"
            f"streamed probe: first token {seconds(stream.ttft_seconds if stream else None)}, "
            f"then {seconds(stream.tpot_seconds if stream else None)} a token"
        )
        body = Group(Text(self.scene, "bold"), "", self._table(max(min(width, 110) - 33, 20)), "", Text(lines))
        return Panel(body, title=TITLE, subtitle=Text(self._metrics_url), width=min(width, 110))
