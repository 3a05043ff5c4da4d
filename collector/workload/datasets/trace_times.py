"""Work out the unit of a trace's times, and from it when each request is due.

The flag or the time field's name states the unit. Failing that, Unix times are known by their size, and published
traces by their fields. Mooncake's form is in milliseconds. Any other trace is refused.
"""

from collections.abc import Sequence

from collector.base.errors import ConfigError
from collector.config.workload import WorkloadSpec
from collector.workload.datasets.rows import Report
from collector.workload.datasets.spool import Spool
from collector.workload.datasets.trace import TracedRequest
from collector.workload.datasets.trace_columns import TIME_FIELDS, Columns

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
# Each of these fields belongs to one published trace, whose times are seconds.
_TRACES_IN_SECONDS = {"request_tokens": "BurstGPT", "parent_chat_id": "Bailian", "num_prefill_tokens": "Vidur"}
_UNIX_SECONDS = (1.5e9, 2.5e9)  # These are the years 2017 and 2049.
_LEAST_USUAL_RATE, _MOST_USUAL_RATE = 1 / 600, 100  # A mean rate outside these requests a second gets a note.
_ABSURD_RATE = 500  # Mooncake's form is in seconds if its times have fractions and milliseconds give a higher rate.


def _mean_rate(trace: Sequence[TracedRequest], unit: str) -> float | None:
    span = (trace[-1].time - trace[0].time) / _PER_SECOND[unit]
    return (len(trace) - 1) / span if span else None


def _inferred_unit(trace: Sequence[TracedRequest], columns: Columns) -> tuple[str, str] | None:
    """Return the unit and the reason for it, where the data shows one."""
    earliest, latest = _UNIX_SECONDS
    for unit, per_second in _PER_SECOND.items():
        if earliest < trace[0].time / per_second <= trace[-1].time / per_second < latest:
            return unit, "they are Unix times"
    for field, name in _TRACES_IN_SECONDS.items():
        if field in columns.names:
            return "s", f"the fields are {name}'s"
    if columns.input == "input_length" and any(request.time % 1 for request in trace):
        rate = _mean_rate(trace, "ms") or 0
        if rate > _ABSURD_RATE:
            return "s", f"they have fractions, and milliseconds would mean {rate:,.0f} requests a second"
        return "ms", "that is Mooncake's unit, though they have fractions"
    return None


def _unit(trace: Sequence[TracedRequest], columns: Columns, spec: WorkloadSpec, report: Report) -> str:
    flag = spec.origins.mention("trace_time_unit")
    if trace[0].is_date:
        if spec.trace_time_unit:
            raise ConfigError(f"{flag} has no use with {report.path}, whose times are dates")
        return "s"
    if stated := spec.trace_time_unit or TIME_FIELDS[columns.time]:
        return stated
    if inferred := _inferred_unit(trace, columns):
        unit, reason = inferred
        report.note(f"times are read as {_UNIT_NAMES[unit]}, because {reason}; --trace-time-unit states the unit")
        return unit
    if columns.input == "input_length":  # This is Mooncake's form.
        return "ms"
    raise ConfigError(f"{report.path}: nothing shows the unit of {columns.time!r}; give {flag} s, ms, us or ns")


def due_seconds(trace: Sequence[TracedRequest], columns: Columns, spec: WorkloadSpec, report: Report) -> Spool[float]:
    """Return each request's time from the first, and note a span that suggests a wrong unit."""
    unit = _unit(trace, columns, spec, report)
    start = trace[0].time
    due = Spool(float, (round((request.time - start) / _PER_SECOND[unit], 6) for request in trace))
    rate = _mean_rate(trace, unit)
    if rate is None and len(trace) > 1:
        report.note(f"all {len(trace):,} requests have the same time, so they are due at once")
    elif rate and not (trace[0].is_date or spec.trace_time_unit) and not _LEAST_USUAL_RATE <= rate <= _MOST_USUAL_RATE:
        report.note(
            f"its {len(trace):,} requests span {due[-1]:g} s; "
            f"if its times are not {_UNIT_NAMES[unit]}, give --trace-time-unit"
        )
    return due
