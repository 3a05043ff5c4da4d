"""The prompts that probes send."""

import os
import random
from collections.abc import Callable
from itertools import count

from collector.config.options import default
from collector.config.settings import RequestSettings
from collector.config.workload import WorkloadSpec
from collector.data.prompt import Prompt
from collector.workload.build import build_workload
from collector.workload.workload import UNIQUE

# Some servers cannot be made to ignore the end of text.
# A chat model obeys the request, and a base model continues the story.
_STORY = (
    f"{UNIQUE} Write a story of at least two thousand words about a lighthouse keeper.\n\n"
    "Chapter One\n\nLong before the storm reached the island, the keeper had"
)


def probe_prompts(ask: RequestSettings, tokenizer: str | None) -> Callable[[], Prompt]:
    """Ours start with fresh digits, so that a prefix cache cannot answer for the model. The user's go as they are."""
    seed = int.from_bytes(os.urandom(6)) if ask.seed is None else ask.seed
    output_tokens = ask.output_tokens or default("output_tokens")
    if ask.input_tokens is not None:
        spec = WorkloadSpec(
            seed=seed,
            input_tokens=ask.input_tokens,
            output_tokens=output_tokens,
            system_prompt=ask.system_prompt,
            tokenizer=tokenizer,
            origins=ask.origins,
        )
        workload, index = build_workload(spec), count()
        return lambda: next(workload.conversation(0, next(index)))
    lengths, rng = output_tokens, random.Random(seed)

    def make() -> Prompt:
        text = (ask.prompt or _STORY).replace(UNIQUE, str(rng.randrange(10**8, 10**9)))
        if ask.system_prompt is None:
            return Prompt(text, output_tokens=lengths.draw(rng))
        messages = [{"role": "system", "content": ask.system_prompt}, {"role": "user", "content": text}]
        return Prompt(messages=messages, output_tokens=lengths.draw(rng))

    return make
