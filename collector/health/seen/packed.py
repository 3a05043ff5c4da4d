"""Keep many snapshots in little memory."""

from array import array
from collections.abc import Mapping, Sequence
from functools import lru_cache

from msgspec import Struct

from collector.data.snapshot import Snapshot


class PackedSnapshot(Struct, frozen=True, gc=False):
    """A snapshot without its buckets. The mappings give each name's place in `numbers`, and snapshots share them."""

    gauges: Mapping[str, int]
    counters: Mapping[str, int]
    requests: Mapping[str, int]
    histograms: Mapping[str, int]  # A histogram's count is at its place, and its sum at the next.
    numbers: Sequence[float]
    live: bool
    prompts_counted_on_arrival: bool
    open_requests: float

    def gauge(self, name: str) -> float:
        return self.numbers[self.gauges.get(name, 0)]

    def counter(self, name: str) -> float:
        return self.numbers[self.counters.get(name, 0)]

    def finished(self, outcome: str) -> float:
        return self.numbers[self.requests.get(outcome, 0)]

    def count_and_sum(self, histogram: str) -> Sequence[float]:
        place = self.histograms.get(histogram, 0)
        return self.numbers[place : place + 2]


@lru_cache(maxsize=256)
def _places(names: tuple[str, ...], first: int, step: int) -> Mapping[str, int]:
    return {name: first + index * step for index, name in enumerate(names)}


def pack(snapshot: Snapshot) -> PackedSnapshot:
    numbers = [0.0, 0.0]  # A name that the snapshot lacks leads here.

    def place(figures: Mapping[str, float]) -> Mapping[str, int]:
        first = len(numbers)
        numbers.extend(figures.values())
        return _places(tuple(figures), first, 1)

    gauges, counters, requests = place(snapshot.gauges), place(snapshot.counters), place(snapshot.requests)
    histograms = _places(tuple(snapshot.histograms), len(numbers), 2)
    for histogram in snapshot.histograms.values():
        numbers += (histogram.count, histogram.sum)
    return PackedSnapshot(
        gauges,
        counters,
        requests,
        histograms,
        array("d", numbers),
        snapshot.live,
        snapshot.prompts_counted_on_arrival,
        snapshot.open_requests,
    )
