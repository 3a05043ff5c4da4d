"""Make the prompts that probes send."""

import itertools
import os
import random
from collections.abc import Callable

from collector.config.options import default
from collector.config.settings import RequestSettings
from collector.config.workload import WorkloadSpec
from collector.data.prompt import Prompt
from collector.workload.build import build_workload
from collector.workload.inputs import ANCHOR, together
from collector.workload.messages import single_turn_chat
from collector.workload.unique import UNIQUE, fill_unique

# Some servers cannot be made to ignore the end of text.
# A chat model obeys the request, and a base model continues the story.
_STORY = (
    f"{UNIQUE} Write a story of at least two thousand words about a lighthouse keeper.\n\n"
    "Chapter One\n\nLong before the storm reached the island, the keeper had"
)


def probe_prompts(request: RequestSettings, tokenizer: str | None) -> Callable[[], Prompt]:
    """Return a function that makes the next prompt.

    The default prompt and generated ones start differently each time, so that a prefix cache cannot answer for the
    model. A prompt that the user gives changes only where it has the placeholder.
    """
    seed = int.from_bytes(os.urandom(6)) if request.seed is None else request.seed
    output_lengths = request.output_tokens or default("output_tokens")
    if request.input_tokens is not None:
        spec = WorkloadSpec(
            seed=seed,
            input_tokens=request.input_tokens,
            output_tokens=output_lengths,
            system_prompt=request.system_prompt,
            tokenizer=tokenizer,
            origins=request.origins,
        )
        workload, indexes = build_workload(spec), itertools.count()
        return lambda: next(workload.conversation(0, next(indexes)))

    rng = random.Random(seed)

    def next_prompt() -> Prompt:
        text = fill_unique(request.prompt or _STORY, rng)
        output_tokens = output_lengths.draw(rng)
        if request.system_prompt:
            return Prompt(messages=single_turn_chat(request.system_prompt, text), output_tokens=output_tokens)
        return Prompt(text, output_tokens=output_tokens)

    return next_prompt


def encoder_prompts(make_prompt: Callable[[], Prompt], inputs: int) -> Callable[[], Prompt]:
    """Return a function that makes an encoder's next request. The first of several inputs is always `ANCHOR`."""
    anchor = [Prompt(ANCHOR)] if inputs > 1 else []
    return lambda: together([*anchor, *(make_prompt() for _ in range(inputs - len(anchor)))])
