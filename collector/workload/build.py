"""Turn workload settings into a workload."""

from collections.abc import Callable
from pathlib import Path

from collector.workload import vocabulary
from collector.workload.datasets.load import dataset_workload
from collector.workload.multiturn import multiturn_workload
from collector.workload.prompt import Workload
from collector.workload.scripted import Script, Turn, scripted_workload
from collector.workload.spec import WorkloadSpec
from collector.workload.synthetic import synthetic_workload
from collector.workload.tokenizer import Tokenizer, load_tokenizer
from collector.workload.validate import is_conversation, validate
from collector.workload.writer import Writer


def _writer(seed: int, tokenizer: Tokenizer | None, server_count: Callable[[str], int] | None) -> Writer:
    if tokenizer:
        return Writer(vocabulary.from_tokenizer(tokenizer.count), seed, tokenizer.count)
    return Writer(vocabulary.from_server(server_count) if server_count else vocabulary.assumed(), seed)


def build_workload(spec: WorkloadSpec, server_count: Callable[[str], int] | None = None) -> Workload:
    """Check the settings and do all slow set-up.

    `server_count` asks the server for a text's length. It is called only from here, and only for generated prompts
    with no tokenizer.
    """
    validate(spec)
    tokenizer = load_tokenizer(spec.tokenizer) if spec.tokenizer else None
    if spec.dataset is not None:
        return dataset_workload(
            Path(spec.dataset), spec, tokenizer, lambda: _writer(spec.seed, tokenizer, server_count)
        )
    if spec.prompt is not None:
        return scripted_workload(spec, [Script([Turn(spec.prompt)] * spec.turns)], tokenizer)
    generate = multiturn_workload if is_conversation(spec) else synthetic_workload
    return generate(spec, _writer(spec.seed, tokenizer, server_count), tokenizer if spec.count_template else None)
