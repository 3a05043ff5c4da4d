"""The demo in a terminal: the web UI's address, the verdict, and each probe as a bar of its phases."""

from collections import deque
from collections.abc import Callable

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from collector.data.observation import Observation, ProbeFinished
from collector.data.record import PHASES, Record
from collector.data.status import TargetStatus
from collector.history.keeper import History
from collector.history.usage import usage
from exporters.formatting import PHASE_COLOURS, seconds
from exporters.terminal.status import BADGES
from exporters.web.live.context import context_of, lately
from exporters.web.live.verdict import ShownVerdict, shown_verdict

_TITLE = "tokenpulse demo: a simulated server, with no model or GPU"
_MAIN_PHASES = ("queue", "inference", "outside")
_PHASE_SYMBOLS = {"validation": "·", "queue": "▒", "inference": "█", "outside": "░", "unexplained": "·"}
_MOST_BARS = 12
_FEWEST_BARS = 3
_LINES_BESIDE_BARS = 20  # The rest of the view takes this many lines, with long evidence at 80 columns.
_MAX_WIDTH = 110
_WIDTH_BESIDE_BARS = 13  # The latency, the padding and the panel's border take this much.
_MIN_BAR_WIDTH = 20
_MIN_SCALE_SECONDS = 1.2  # A bar of full width stands for at least this long.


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


def _probe_table(records: list[Record], bar_width: int) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("probe", justify="right", width=7)
    table.add_column(_legend(), width=bar_width, no_wrap=True)
    scale_seconds = max([_MIN_SCALE_SECONDS, *(record.duration_seconds for record in records if record.phases)])
    for record in records:
        bar = _bar(record.phases, bar_width, scale_seconds) if record.phases else Text(record.outcome, "red")
        table.add_row(seconds(record.duration_seconds), bar)
    return table


def _headline(verdict: ShownVerdict) -> Text:
    return Text.assemble(BADGES[verdict.level], ": ", (verdict.headline, "bold"))


class DemoView:
    """The verdict comes from the measurements alone. The scene is only shown beside it."""

    def __init__(self, status: Callable[[], TargetStatus], history: History, learn_for: float, speed_up: int) -> None:
        self._status = status
        self._history = history
        self._pace = f"The detector is the real one, run {speed_up} times as fast: it learns for only {learn_for:g} s."
        self._started_at = history.clock()
        self._scene = "Starting"
        self._probes: deque[Record] = deque(maxlen=_MOST_BARS)
        self._printed_scene = self._scene
        self._printed_headline = ""

    def observe(self, observation: Observation) -> None:
        """Keep the probes that can be drawn: those with phases, and those that failed."""
        if isinstance(observation, ProbeFinished):
            record = observation.record
            if record.error or (record.phases and record.timings_trusted):
                self._probes.append(record)

    def begin_scene(self, title: str) -> None:
        self._scene = title

    def note(self) -> str:
        """Return the web UI's banner. Any thread may call this."""
        return f"Demo of a simulated server. {self._scene}. {self._pace} It is not told the scene."

    def verdict(self) -> ShownVerdict:
        return shown_verdict(self._status())

    def _evidence(self, verdict: ShownVerdict) -> list[str]:
        with self._history.reading() as past:
            context = context_of(verdict, past, self._status().name, self._history.clock())
        return [*verdict.evidence, context] if context else verdict.evidence

    def _tenants(self) -> str:
        with self._history.reading() as past:
            rows = usage(past, lately(past, self._history.clock()), None)
        counts = [f"{row.tenant} {row.requests}" + (f" ({row.failed} failed)" if row.failed else "") for row in rows]
        return f"Requests that ended lately, by tenant: {', '.join(counts) or 'none'}."

    def introduction(self, ui_url: str) -> str:
        """Return the first lines of output that is not a terminal."""
        return f"{_TITLE}\n{self._pace}\n\n    Open the web UI: {ui_url}\n"

    def changes(self) -> list[str]:
        """Return a line for the scene and one for the verdict, each only if it has changed since the last call."""
        lines = []
        if self._scene != self._printed_scene:
            self._printed_scene = self._scene
            lines.append(f"Scene    {self._scene}")
        verdict = self.verdict()
        headline = _headline(verdict).plain
        if headline != self._printed_headline:
            self._printed_headline = headline
            tenants = [self._tenants()] if verdict.condition else []
            lines.append(" ".join([f"Verdict  {headline}.", *self._evidence(verdict), *tenants]))
        elapsed = self._history.clock() - self._started_at
        return [f"{elapsed:4.0f} s  {line}" for line in lines]

    def render(self, ui_url: str, width: int, height: int) -> RenderableType:
        """Draw the view for a terminal of that many columns and lines."""
        panel_width = min(width, _MAX_WIDTH)
        bar_width = max(panel_width - _WIDTH_BESIDE_BARS, _MIN_BAR_WIDTH)
        bars = max(height - _LINES_BESIDE_BARS, _FEWEST_BARS)
        verdict = self.verdict()
        story = Table.grid(padding=(0, 2))
        story.add_row(Text("Scene", "dim"), Text(self._scene))
        story.add_row(Text("Verdict", "dim"), _headline(verdict))
        story.add_row("", Text(" ".join(self._evidence(verdict))))
        body = Group(
            Text.assemble(("Open the web UI: ", "bold"), (ui_url, "bold underline cyan")),
            Text(self._pace, "dim"),
            "",
            _probe_table(list(self._probes)[-bars:], bar_width),
            Text(self._tenants()),
            "",
            story,
        )
        return Panel(body, title=_TITLE, subtitle="Ctrl-C stops it", width=panel_width)
