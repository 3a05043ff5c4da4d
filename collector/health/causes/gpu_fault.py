"""A GPU reported a fault of its hardware or its driver as the symptom began."""

from collector.health.cause import FAILURES, RULED_OUT, SLOWNESS, UNCLEAR, UNSEEN, Cause, Clue, Onset, moved
from collector.health.seen.gpus import REFRESH_SECONDS, Course, Error
from collector.health.seen.target import Seen
from collector.health.words import clock

# Any other code can come from an application, such as 13, 31 and 43, follows a process's end, as 45 does, or informs.
_HARDWARE_XIDS = {
    48: "a double-bit memory error",
    62: "its microcontroller halted",
    64: "bad memory could not be remapped",
    74: "an NVLink error",
    79: "it fell off the bus",
    94: "a contained memory error",
    95: "an uncontained memory error",
    119: "its firmware did not answer",
    120: "an error in its firmware",
    140: "an unrecovered memory error",
    143: "it could not be initialised",
}
_MEMORY_ERRORS = {
    "uncorrectable": "uncorrectable memory errors",
    "remapped_rows": "memory rows lost to uncorrectable errors",
    "failed_remaps": "failures to remap bad memory",
}
_MINUTES_BEFORE, _MINUTES_AFTER = 3, 2  # Failures are dated by the first that was seen, and the exporter lags.


def look(seen: Seen, onset: Onset) -> Clue:
    courses, minute = seen.gpus.courses, seen.pace.minute
    first, last = onset.since - _MINUTES_BEFORE * minute, onset.since + _MINUTES_AFTER * minute + REFRESH_SECONDS
    errors = [(course.gpu.name, error) for course in courses for error in course.errors if error.at >= first]
    for name, error in errors:
        if error.at <= last and (sentence := _fault_in(name, error)):
            return moved(seen.gpus.qualified(sentence))
    for name, error in errors:
        other = f"GPU {name} reported Xid {error.kind} at {clock(error.at)}, which need not be the hardware's fault."
        return Clue("unclear", seen.gpus.qualified(_fault_in(name, error) or other))
    if not courses or not all(_was_watched(course, seen, onset) for course in courses):
        return UNSEEN
    # dcgm-exporter shows only the last code, so the same fault again would change nothing.
    return UNCLEAR if any(_HARDWARE_XIDS.keys() & course.gpu.xids.keys() for course in courses) else RULED_OUT


def _was_watched(course: Course, seen: Seen, onset: Onset) -> bool:
    reports_errors = bool(course.gpu.xids or course.gpu.memory_errors)
    return reports_errors and course.met_at <= onset.since and seen.gpus.is_current(course, onset.now)


def _fault_in(name: str, error: Error) -> str | None:
    if isinstance(error.kind, str):
        what = _MEMORY_ERRORS.get(error.kind, "memory errors")
        return f"GPU {name}'s {what} rose from {error.before:,.0f} to {error.after:,.0f} at {clock(error.at)}."
    meaning = _HARDWARE_XIDS.get(error.kind)
    return meaning and f"GPU {name} reported a new Xid {error.kind} at {clock(error.at)}: {meaning}."


CAUSE = Cause(
    "gpu_fault",
    "a GPU error",
    "Drain the node, and reset the GPU or reboot; restarting the server alone may not help. If it recurs, have the "
    "GPU replaced.",
    (*FAILURES, *SLOWNESS, "wrong_output"),
    look,
)
