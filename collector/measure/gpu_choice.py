"""Pick a server's GPUs from those that an exporter lists, and say whether they are its alone."""

from collections import defaultdict
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import NamedTuple

from msgspec import structs

from collector.base.redact import excerpt
from collector.config.labels import Labels
from collector.data.gpu import Gpu
from collector.protocols.gpu_exporters import ListedGpu
from collector.protocols.prometheus_text import ExpositionError

_MOST_GPUS = 72  # The largest NVLink domain has this many. This bounds the series and the recording.
_SHOWN_VALUES = 8
_USEFUL_FIRST = ("gpu", "gpu_id", "index", "pod", "namespace", "container", "Hostname", "hostname")


class Choice(NamedTuple):
    gpus: tuple[Gpu, ...]
    doubt: str | None  # This says why they may not be this server's alone.


def choose(listed: list[ListedGpu], selector: Labels, is_on_its_host: bool, earlier_ids: Collection[str]) -> Choice:
    """Raise ExpositionError if the selector picks no GPU, or too many."""
    wanted = defaultdict(list)
    for name, pattern in selector:
        wanted[name].append(pattern)

    def matches(each: ListedGpu) -> bool:
        return any(
            all(name in labels and any(fnmatchcase(labels[name], one) for one in wanted[name]) for name in wanted)
            for labels in each.label_sets
        )

    picked = list(filter(matches, listed))
    doubt = _doubt_about(picked, bool(selector) or (is_on_its_host and len(listed) == 1))
    if not picked:
        # A fault can end the pod, or the query that gives a GPU its labels. Its Xid must still be seen.
        unlabelled = [each for each in listed if not any(wanted.keys() <= labels.keys() for labels in each.label_sets)]
        picked = [each for each in unlabelled if each.gpu.id in earlier_ids]
        doubt = "the GPUs have lost the labels that --gpu names"
    if not picked:
        asked = excerpt(", ".join(f"{name}={pattern}" for name, pattern in selector))
        raise ExpositionError(f"no GPU has {asked}; give --gpu some of these labels: {_labels_of(listed, wanted)}")
    if len(picked) > _MOST_GPUS:
        raise ExpositionError(f"{len(picked):,} GPUs are over the limit of {_MOST_GPUS}; pick this server's with --gpu")
    if len({each.host for each in picked}) == 1:
        return Choice(tuple(each.gpu for each in picked), doubt)
    return Choice(tuple(structs.replace(each.gpu, name=f"{each.host}/{each.gpu.name}") for each in picked), doubt)


def _doubt_about(picked: list[ListedGpu], is_stated: bool) -> str | None:
    if any(each.is_sliced for each in picked):
        return "a GPU is split into slices, and its power is that of all of them"
    if any(len(each.pods) > 1 for each in picked):
        return "several pods share a GPU"
    if len({each.pods for each in picked}) > 1:
        return "the GPUs do not all belong to one pod; pick this server's with --gpu pod=NAME"
    if not is_stated:
        return "the GPUs may not all be this server's; pick them with --gpu NAME=VALUE, where VALUE may be '*'"
    return None


def _labels_of(listed: list[ListedGpu], asked: Collection[str]) -> str:
    values: dict[str, dict[str, None]] = defaultdict(dict)
    for labels in (labels for each in listed for labels in each.label_sets):
        for name, value in labels.items():
            values[name][value] = None

    def shown(name: str) -> str:
        count = _SHOWN_VALUES if name in asked or name in _USEFUL_FIRST else 1
        some = "|".join(excerpt(value, 80) for value in list(values[name])[:count])
        return f"{excerpt(name, 40)}={some}{'|...' if len(values[name]) > count else ''}"

    names = sorted(values, key=lambda name: (name not in asked, name not in _USEFUL_FIRST))
    return ", ".join(map(shown, names[: 2 * _SHOWN_VALUES]))
