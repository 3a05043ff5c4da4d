"""Pieces of PromQL that know how tokenpulse labels its series."""

TARGET = "job, instance, target"
"""Only the three together name a target: the sidecars of many pods can share a `target`."""
PROBE = f"{TARGET}, probe"
SIDECARS = 'job=~"$job", instance=~"$instance"'
CHOSEN = f'{SIDECARS}, target=~"$target"'
WINDOW = "$__rate_interval"


def series(name: str, *matchers: str) -> str:
    """A metric or a recorded series, of the chosen targets."""
    return f"{name if ':' in name else f'tokenpulse_{name}'}{{{', '.join((CHOSEN, *matchers))}}}"


def probes(name: str, *matchers: str) -> str:
    return series(name, 'probe!="bench"', *matchers)


def bench(name: str, *matchers: str) -> str:
    return series(name, 'probe="bench"', *matchers)


LOAD_TEST = bench("bench_requests_in_flight")


def watched(expr: str) -> str:
    """Leave out a load test's endpoint. It repeats the server's figures, which have no `probe` label."""
    return f"({expr} unless on ({TARGET}) {LOAD_TEST})"


def gauge(name: str) -> str:
    return watched(series(name))


def threshold(name: str) -> str:
    return f"scalar(max(threshold:tokenpulse_{name}))"


def rate(counter: str, window: str = WINDOW) -> str:
    return f"rate({counter}[{window}])"


def present_rate(counter: str) -> str:
    """It ends when the counter vanishes, instead of trailing off to 0."""
    return f"({rate(counter)} and {counter})"


def whole_rate(counter: str, window: str = WINDOW) -> str:
    """Only where the counter is there at both ends of the window. A part of a window would draw a false dip."""
    return f"({rate(counter, window)} and {counter} and {counter} offset {window})"


def recent_rate(counter: str) -> str:
    """For a probe's figure now. One that runs less than about once a minute gets a window long enough to hold it."""
    return f"({rate(counter, '15m')} and on ({PROBE}) {probes('probe_interval_seconds')} > 40 or {rate(counter)})"


def total(expr: str, by: str = "") -> str:
    return f"sum by ({by}) ({expr})" if by else f"sum({expr})"


def ratio(top: str, bottom: str, by: str = "") -> str:
    """Absent, not NaN, where nothing happened."""
    return f"({total(top, by)} / ({total(bottom, by)} > 0))"


def tagged(expr: str, label: str, value: str) -> str:
    return f'label_replace({expr}, "{label}", "{value}", "", "")'


def _percentile(quantile: float, buckets: str, by: str) -> tuple[str, str]:
    """The estimate, and where it lies above the top finite bucket. `buckets` has LE where matchers on `le` go."""
    every, finite, endless = (
        total(buckets.replace("LE", matcher), f"{by}, le") for matcher in ('le!=""', 'le!="+Inf"', 'le="+Inf"')
    )
    return f"histogram_quantile({quantile}, {every})", f"max by ({by}) ({finite}) < {quantile} * {total(endless, by)}"


def percentile(quantile: float, buckets: str, by: str = TARGET) -> str:
    """Absent above the top finite bucket, where Prometheus would give that bucket's bound as the answer."""
    estimate, over = _percentile(quantile, buckets, by)
    return f"({estimate} >= 0 unless {over})"


def percentile_over(quantile: float, buckets: str, by: str = TARGET) -> str:
    """The top finite bound, as the value and as the label `bound`, where the percentile is above it."""
    estimate, over = _percentile(quantile, buckets, by)
    # With `by`, count_values in Prometheus 2.42 loses labels after the first step of a range.
    return f'(count_values without () ("bound", {estimate} and {over}) * on ({by}) group_left () {estimate})'
