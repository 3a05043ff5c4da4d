"""Put several of a workload's prompts into each request, as the inputs of an encoder."""

from dataclasses import replace

from collector.data.prompt import Prompt, transcript
from collector.workload.workload import Conversation, Workload

# A probe's first input never changes, so that a change in its vector shows.
ANCHOR = "The keeper climbed the tower at dusk, trimmed the wick, and wrote the weather into the log."


def together(prompts: list[Prompt]) -> Prompt:
    first, *others = (transcript(prompt.as_messages()) for prompt in prompts)
    lengths = [prompt.input_tokens for prompt in prompts]
    return Prompt(first, others=tuple(others), input_tokens=None if None in lengths else sum(filter(None, lengths)))


def with_inputs(workload: Workload, count: int) -> Workload:
    def conversation(batch: int, index: int) -> Conversation:
        yield together([next(workload.conversation(batch, index * count + place)) for place in range(count)])

    return replace(workload, conversation=conversation, slow=True)
