"""A busy GPU's clock fell, and not because more work took it to its usual power cap.

The clock must be a fifth below its median while busy before the incident, with one of these signs:
- The driver blames heat or the hardware, or the power limit was lowered.
- The GPU is as busy as before, and draws less power in three fresh readings, or about half in one.
- The driver gives no reasons, and the GPU has lost nearly half of its clock at 87 °C or more.
"""

from collections.abc import Iterable
from itertools import takewhile
from statistics import median

from collector.health.cause import RULED_OUT, SLOWNESS, UNCLEAR, UNSEEN, Cause, Clue, Onset, moved
from collector.health.seen.gpus import REFRESH_SECONDS, Course, Sample
from collector.health.seen.target import Seen

_FALL = 0.8  # A healthy GPU's clock wanders by a tenth or so with its work.
_DEEP_FALL = 0.55  # No fall proves anything alone: a healthy T4 at its cap runs at 660 of its 1,590 MHz.
_LESS_POWER = 0.85  # At its cap a GPU draws more than before, and one that is held back draws less.
_LESS_USE = 0.15  # A GPU that has so much less to do may have lowered its clock by itself.
_AT_LIMIT = 0.9
_HOT_CELSIUS = 87  # NVIDIA's GPUs begin to slow themselves near here.
_UNEXPLAINED = 0.5  # Time grows at most as the clock falls. Batches then fill, which can halve the speed again.
_FEWEST_SAMPLES = 3
_MINUTES_BEFORE, _MINUTES_AFTER = 5, 2  # A queue takes some minutes to build up after the clock falls.
_REASONS = {
    "heat": "heat",
    "power_brake": "the power supply's brake",
    "hardware": "a slowdown by the hardware",  # This is set with either of the others, too.
}


def look(seen: Seen, onset: Onset) -> Clue:
    courses = [course for course in seen.gpus.courses if seen.gpus.is_current(course, onset.now)]
    courses.sort(key=lambda course: course.gpu.clock_mhz or 0)
    clues = [_look_at(course, onset, seen.pace.minute) for course in courses]
    if found := [clue for clue in clues if clue.state == "moved"]:
        others = f" So did the clock of {len(found) - 1} more of the {len(clues)} GPUs." if found[1:] else ""
        return moved(seen.gpus.qualified(found[0].sentence + others))
    if told := next((clue for clue in clues if clue.sentence), None):
        return Clue("unclear", seen.gpus.qualified(told.sentence))
    if not clues or UNSEEN in clues:
        return UNSEEN
    return RULED_OUT if all(clue == RULED_OUT for clue in clues) else UNCLEAR


def _look_at(course: Course, onset: Onset, minute: float) -> Clue:
    gpu = course.gpu
    if gpu.clock_mhz is None:
        return UNSEEN
    reason = next((words for name, words in _REASONS.items() if name in (gpu.held_by or ())), None)
    heat = f" at {gpu.celsius:.0f} °C" if gpu.celsius else ""
    held = Clue("unclear", f"GPU {gpu.name} is held at {gpu.clock_mhz:,.0f} MHz by {reason}.") if reason else None
    before = [sample for sample in course.earlier if sample.at < onset.since]
    if len(before) < _FEWEST_SAMPLES:
        return held or UNSEEN
    usual = _middle_of(before)
    share = gpu.clock_mhz / usual.clock_mhz
    if share > _FALL:
        return held or RULED_OUT
    if not (course.is_busy or reason):
        return UNCLEAR
    fall = f"GPU {gpu.name}'s clock fell from {usual.clock_mhz:,.0f} to {gpu.clock_mhz:,.0f} MHz{heat}"
    why = f", held down by {reason}" if reason else _why_held_back(course, usual)
    if why is None:
        return UNCLEAR
    is_enough = onset.share is None or onset.share >= _UNEXPLAINED * share
    is_cause = is_enough and _fell_with(onset, course, usual, minute)
    return moved(f"{fall}{why}.") if is_cause else Clue("unclear", f"{fall}{why}, which does not account for this.")


def _middle(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def _middle_of(samples: list[Sample]) -> Sample:
    return Sample(
        at=samples[-1].at,
        clock_mhz=median(each.clock_mhz for each in samples),
        use=median(each.use for each in samples),
        watts=_middle(each.watts for each in samples),
        limit_watts=_middle(each.limit_watts for each in samples),
    )


def _why_held_back(course: Course, usual: Sample) -> str | None:
    """Infer throttling from power and heat. Return None if the GPU may be at its usual cap, or less busy."""
    gpu, now = course.gpu, course.recent[-1]
    if now.limit_watts and usual.limit_watts and now.limit_watts < _AT_LIMIT * usual.limit_watts:
        return f", as its power limit went from {usual.limit_watts:,.0f} to {now.limit_watts:,.0f} W"
    if now.limit_watts and ("power_cap" in (gpu.held_by or ()) or (now.watts or 0) >= _AT_LIMIT * now.limit_watts):
        return None
    if now.use < usual.use - _LESS_USE:
        return None

    def draws_less(sample: Sample, share: float = _LESS_POWER) -> bool:
        is_lower = sample.clock_mhz <= _FALL * usual.clock_mhz
        return bool(is_lower and sample.watts and usual.watts and sample.watts <= share * usual.watts)

    is_deep = now.clock_mhz <= _DEEP_FALL * usual.clock_mhz
    is_too_hot = is_deep and gpu.held_by is None and (gpu.celsius or 0) >= _HOT_CELSIUS
    # Power swings from one moment to the next, so it takes several readings unless it has about halved.
    has_less_power = (is_deep and draws_less(now, _DEEP_FALL)) or all(map(draws_less, course.recent))
    return "" if is_too_hot or has_less_power else None


def _fell_with(onset: Onset, course: Course, usual: Sample, minute: float) -> bool:
    """Tell whether the clock fell in time to be the cause. A later fall counts only for a loss of speed."""
    low = takewhile(lambda sample: sample.clock_mhz <= _FALL * usual.clock_mhz, reversed(course.earlier))
    fell_at = min((sample.at for sample in low), default=onset.now)
    latest = onset.since + _MINUTES_AFTER * minute + REFRESH_SECONDS if onset.share is None else onset.now
    return onset.since - _MINUTES_BEFORE * minute <= fell_at <= latest


CAUSE = Cause(
    "gpu_throttled",
    "a throttled GPU",
    "Move traffic off this replica. If the GPU is hot, have its cooling checked. If not, check its power supply, "
    "and whether its power limit or its clocks were set.",
    SLOWNESS,
    look,
)
