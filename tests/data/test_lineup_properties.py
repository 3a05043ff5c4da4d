"""Whatever timings a server reports, the phases are either consistent or withheld."""

from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from collector.data.lineup import ServerTiming, split

span = st.none() | st.floats(0, 100)


@given(st.floats(1e-4, 300), span, span, span, span, st.sampled_from([0, 0.5]))
def test_phases_add_up_and_none_is_negative(duration, total, validation, queue, inference, share):
    timing = ServerTiming(source="body", total=total, validation=validation, queue=queue, inference=inference)
    phases, inconsistency = split(duration, timing, share)
    if phases is None:
        assert inconsistency or {total, validation, queue, inference} == {None}
    else:
        assert sum(phases.values()) == approx(duration)
        assert min(phases.values()) >= 0


@given(st.floats(0.01, 10), st.floats(0, 0.002), st.floats(0, 1))
def test_rounding_alone_is_never_an_inconsistency(duration, excess, queue_share):
    total = duration + excess
    timing = ServerTiming(source="headers", total=total, queue=total * queue_share, inference=total * (1 - queue_share))
    phases, inconsistency = split(duration, timing)
    assert inconsistency is None
    assert sum(phases.values()) == approx(duration)
