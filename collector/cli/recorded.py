"""Take recorded traffic from state folders, for `bench` and for `trace`."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from collector.base.errors import ConfigError
from collector.bench.launch import Replay
from collector.cli.period import history_in, is_state_folder, require_in_order
from collector.config.layer import Layer
from collector.config.load_test import LoadTest, stretch_seconds
from collector.config.options import RECORDED
from collector.history.traffic import Choice, Recorded, recorded
from exporters.trace import as_trace


def read_traffic(folders: Sequence[Path], choice: Choice) -> Recorded:
    require_in_order(choice.start, choice.end)
    for folder in folders:
        if not is_state_folder(folder):
            raise ConfigError(f"{folder}: is not a sidecar's state folder")
    with ExitStack() as stack:
        distinct = {folder.resolve(): folder for folder in folders}.values()
        return recorded([stack.enter_context(history_in(folder)) for folder in distinct], choice)


@contextmanager
def replay_of(test: LoadTest, layer: Layer) -> Iterator[Replay | None]:
    """Yield None unless the datasets are state folders. Workers read their traffic from a temporary trace."""
    folders, load, origins = [Path(each) for each in layer.get("dataset") or ()], test.load, layer.origins
    if not any(map(is_state_folder, folders)):
        if len(folders) > 1:
            raise origins.error("dataset", "only sidecars' state folders can be merged; give one dataset")
        for option in RECORDED:
            if option.key in layer:
                raise origins.error(option.key, "needs a --dataset that is a sidecar's state folder")
        yield None
        return
    for key in ("dataset_format", "dataset_field", "trace_time_unit", "trace_block_tokens"):
        origins.require_at_most_one("dataset", key, hint="a state folder is read in one way only")
    if load.ray:
        raise origins.error("ray", "its nodes cannot read a state folder; give each a file from 'tokenpulse trace'")
    is_chosen = "from" in layer and "to" in layer and not (load.duration or load.search)
    seconds = None if is_chosen else stretch_seconds(load)
    choice = Choice(layer.get("from"), layer.get("to"), layer.get("tenant"), layer.get("service"), seconds)
    found = read_traffic(folders, choice)
    trace = as_trace(found)
    with tempfile.NamedTemporaryFile("w", prefix="tokenpulse-", suffix=".csv") as file:
        file.write(trace.csv)
        file.flush()
        yield Replay(replace(test.workload, dataset=file.name, trace_time_unit="ms"), found.traffic, trace.notes)
