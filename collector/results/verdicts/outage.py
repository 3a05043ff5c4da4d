"""Tell whether a server stopped working, even where a gateway or a hang hides that.

In a hang, the last requests timed out or were interrupted, and nothing succeeded for far longer than a request takes.
In an outage, the step ends in an unbroken run of unanswered requests that chance does not explain.
Refusals, a backlog that grows, and timeouts from the step's start are put down to the load.
"""

from collector.results.course import Course
from collector.results.summary import StepSummary

_FEWEST_FAILURES = 3
_CHANCE = 0.001  # A run of failures is an outage if the earlier share of failures makes it less likely than this.
# A hang lasts over this many times the slowest recent success, and over this many seconds.
# An overloaded server does not reach that, because its successes creep up to the timeout.
_SILENT_LATENCIES, _SILENT_SECONDS = 3, 1.0
_RECENT_SUCCESSES = 20


def final_silence(course: Course, killed_at: float) -> float | None:
    """Return for how long requests waited in vain at the step's end, if that is far longer than a request took.

    `killed_at` is when the step was last known to run, if its last requests were never stored, and else 0.
    """
    succeeded, end = course.column("succeeded") == 1, course.column("end")
    if not succeeded.any():
        return None
    last = course.after_the_last(succeeded)
    waited_out = course.column("waited_out")[last] == 1
    since, until = float(end[succeeded].max()), float(end[last][waited_out].max(initial=killed_at))
    if waited_out.any():  # At a low rate, nothing may have been due for a while.
        since = max(since, float(course.column("due")[last][waited_out].min()))
    slowest = float(course.known("latency")[-_RECENT_SUCCESSES:].max())
    return until - since if until - since > max(_SILENT_LATENCIES * slowest, _SILENT_SECONDS) else None


def failures_of_outage(step: StepSummary, course: Course) -> int:
    """Return how many requests in a row got no answer at the step's end, or 0 if load or chance explains them."""
    unanswered = course.column("unanswered") == 1
    if step.silent_seconds:
        return int(unanswered[course.after_the_last(course.column("succeeded") == 1)].sum())
    if "overloaded" in step.errors or step.backlog_grows:
        return 0
    if not step.requests.ok and "timeout" in step.errors:
        return 0  # From its start, too much load can make every request time out.
    last = course.after_the_last(~unanswered)
    in_a_row = len(unanswered[last])
    if not last.start:
        return in_a_row
    # One more failure and one more answer are assumed, because a few requests do not show that failures are rare.
    earlier_share = (unanswered[: last.start].sum() + 1) / (last.start + 2)
    is_long = in_a_row >= max(_FEWEST_FAILURES, step.concurrency or 0)
    return in_a_row if is_long and earlier_share**in_a_row < _CHANCE else 0


def outage_in_words(step: StepSummary, count: int) -> str:
    """Return a clause that follows "At concurrency 4"."""
    failed = f"the last {count} requests all failed" if count > 1 else "the last request failed"
    return f"nothing succeeded for {step.silent_seconds:.0f} s and {failed}" if step.silent_seconds else failed
