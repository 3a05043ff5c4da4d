"""Turn workload settings into a workload."""

from pathlib import Path

from collector.config.workload import WorkloadSpec
from collector.workload import vocabulary
from collector.workload.datasets.load import dataset_workload
from collector.workload.datasets.rows import Report
from collector.workload.images import with_images
from collector.workload.multiturn import multiturn_workload
from collector.workload.scripted import prompt_workload
from collector.workload.synthetic import synthetic_workload
from collector.workload.tokenizer import load_tokenizer
from collector.workload.vocabulary import CountTokens
from collector.workload.workload import Workload
from collector.workload.writer import Writer


def build_workload(
    spec: WorkloadSpec, server_count: CountTokens | None = None, dataset_name: str | None = None
) -> Workload:
    """Check the settings and do all slow set-up.

    `server_count` asks the server for a text's length. It is called only here, for generated prompts with no tokenizer.
    `dataset_name` is what notes call the dataset, if that is a temporary file which the user never named.
    """
    tokenizer = load_tokenizer(spec.tokenizer, spec.origins) if spec.tokenizer else None

    def make_writer() -> Writer:
        if tokenizer:
            return Writer(vocabulary.from_tokenizer(tokenizer.count), spec.seed, tokenizer.count)
        return Writer(vocabulary.from_server(server_count) if server_count else vocabulary.assumed(), spec.seed)

    if spec.dataset is not None:
        report = Report(Path(dataset_name or spec.dataset))
        workload = dataset_workload(Path(spec.dataset), spec, report, tokenizer, make_writer)
    elif spec.prompt is not None:
        workload = prompt_workload(spec, spec.prompt)
    else:
        generated = multiturn_workload if spec.is_conversation else synthetic_workload
        workload = generated(spec, make_writer(), tokenizer if spec.count_template else None)
    return with_images(workload, spec)
