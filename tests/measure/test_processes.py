"""Restarts are no proof of several processes."""

import pytest

from collector.measure.processes import Processes, Reading


@pytest.mark.parametrize(("counts", "several"), [([2, 4, 0, 0, 2, 6, 8, 2, 4, 6], False), ([50, 3, 51, 4], True)])
def test_a_return_is_no_proof_after_a_fall_to_zero(counts, several):
    processes = Processes()
    for number, count in enumerate(counts):
        processes.add(Reading(5 * number, {"requests": count}, None))
    assert processes.several is several
