"""Turn workload settings into a workload."""

from pathlib import Path

from collector.config.workload import WorkloadSpec
from collector.workload import vocabulary
from collector.workload.datasets.load import dataset_workload
from collector.workload.images import with_images
from collector.workload.multiturn import multiturn_workload
from collector.workload.scripted import prompt_workload
from collector.workload.synthetic import synthetic_workload
from collector.workload.tokenizer import Tokenizer, load_tokenizer
from collector.workload.vocabulary import CountTokens
from collector.workload.workload import Workload
from collector.workload.writer import Writer


def _make_writer(seed: int, tokenizer: Tokenizer | None, server_count: CountTokens | None) -> Writer:
    """Make a writer with the best way to count tokens that there is."""
    if tokenizer:
        return Writer(vocabulary.from_tokenizer(tokenizer.count), seed, tokenizer.count)
    if server_count:
        return Writer(vocabulary.from_server(server_count), seed)
    return Writer(vocabulary.assumed(), seed)


def build_workload(spec: WorkloadSpec, server_count: CountTokens | None = None) -> Workload:
    """Check the settings and do all slow set-up.

    `server_count` asks the server for a text's length. It is called only from here, and only for generated prompts
    with no tokenizer.
    """
    return with_images(_text_workload(spec, server_count), spec)


def _text_workload(spec: WorkloadSpec, server_count: CountTokens | None) -> Workload:
    tokenizer = load_tokenizer(spec.tokenizer, spec.origins) if spec.tokenizer else None

    def make_writer() -> Writer:
        return _make_writer(spec.seed, tokenizer, server_count)

    if spec.dataset is not None:
        return dataset_workload(Path(spec.dataset), spec, tokenizer, make_writer)
    if spec.prompt is not None:
        return prompt_workload(spec, spec.prompt)
    template_tokenizer = tokenizer if spec.count_template else None
    if spec.is_conversation:
        return multiturn_workload(spec, make_writer(), template_tokenizer)
    return synthetic_workload(spec, make_writer(), template_tokenizer)
