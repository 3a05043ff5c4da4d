"""Turn workload settings into a workload."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from collector.config.lengths import Lengths
from collector.config.workload import WorkloadSpec
from collector.workload import vocabulary
from collector.workload.datasets.load import dataset_workload
from collector.workload.multiturn import multiturn_workload
from collector.workload.scripted import Script, Turn, scripted_workload
from collector.workload.synthetic import synthetic_workload
from collector.workload.tokenizer import Tokenizer, load_tokenizer
from collector.workload.workload import UNIQUE, Conversation, Workload
from collector.workload.writer import Writer

_DIGITS = Lengths("uniform", 5.5e8, 10**8, 10**9 - 1)


def _writer(seed: int, tokenizer: Tokenizer | None, server_count: Callable[[str], int] | None) -> Writer:
    if tokenizer:
        return Writer(vocabulary.from_tokenizer(tokenizer.count), seed, tokenizer.count)
    return Writer(vocabulary.from_server(server_count) if server_count else vocabulary.assumed(), seed)


def _given_prompt(spec: WorkloadSpec, prompt: str, tokenizer: Tokenizer | None) -> Workload:
    def repeating(text: str) -> Workload:
        return scripted_workload(spec, [Script([Turn(text)] * spec.turns)], tokenizer)

    def conversation(batch: int, index: int) -> Conversation:
        digits = _DIGITS.draw_for(spec.seed, "unique", batch, index)
        return repeating(prompt.replace(UNIQUE, str(digits))).conversation(batch, index)

    return replace(repeating(prompt), conversation=conversation, notes=()) if UNIQUE in prompt else repeating(prompt)


def build_workload(spec: WorkloadSpec, server_count: Callable[[str], int] | None = None) -> Workload:
    """Check the settings and do all slow set-up.

    `server_count` asks the server for a text's length. It is called only from here, and only for generated prompts
    with no tokenizer.
    """
    tokenizer = load_tokenizer(spec.tokenizer, spec.origins) if spec.tokenizer else None
    if spec.dataset is not None:
        return dataset_workload(
            Path(spec.dataset), spec, tokenizer, lambda: _writer(spec.seed, tokenizer, server_count)
        )
    if spec.prompt is not None:
        return _given_prompt(spec, spec.prompt, tokenizer)
    generate = multiturn_workload if spec.is_conversation else synthetic_workload
    return generate(spec, _writer(spec.seed, tokenizer, server_count), tokenizer if spec.count_template else None)
