"""Packing a history loses nothing that the detector reads."""

from pytest import approx

from collector.data.snapshot import Histogram, Snapshot
from collector.health.learning.rows import Rows
from collector.health.seen.packed import pack


def test_rows_drop_the_oldest():
    rows = Rows(2, most=2)
    for number in range(3):
        rows.append(1.8e9 + number / 3, number / 3)
    assert list(rows) == [(1.8e9 + 1 / 3, approx(1 / 3)), (1.8e9 + 2 / 3, approx(2 / 3))]
    assert list(rows.newest_first()) == list(rows)[::-1]


def test_a_snapshot_keeps_its_figures_and_what_it_lacks_counts_as_nothing():
    histograms = {"queue": Histogram(4, 5, ((1, 4),)), "inference": Histogram(6, 7)}
    packed = pack(Snapshot(gauges={"a": 1}, counters={"a": 2}, requests={"ok": 3}, histograms=histograms))
    assert (packed.gauge("a"), packed.counter("a"), packed.finished("ok"), packed.counter("b")) == (1, 2, 3, 0)
    assert [tuple(packed.count_and_sum(name)) for name in (*histograms, "other")] == [(4, 5), (6, 7), (0, 0)]
