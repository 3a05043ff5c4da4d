"""A Workload is what the load driver takes from this package."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

from collector.data.prompt import Prompt
from collector.data.traffic import Traffic

# A conversation yields each turn's prompt and is sent the server's reply to it. A single request has one turn.
Conversation = Generator[Prompt, str, None]


@dataclass(frozen=True)
class Workload:
    """A workload is an endless, repeatable supply of conversations.

    `conversation(batch, index)` depends on its arguments and the seed alone, so separate processes can share the work
    by index. Each step and each warm-up has its own batch number.
    """

    conversation: Callable[[int, int], Conversation]
    turns: int = 1
    slow: bool = False  # Prompts are long or need a tokenizer, so they are made off the thread that takes timestamps.
    needs_chat: bool = False  # The prompts have `messages`.
    has_media: bool = False  # Some message has a part that is not text, which only an API with roles can carry.
    rows: int | None = None  # This is a dataset's size. Indexes past it start over.
    models: tuple[str | None, ...] = ()  # Whole bodies name these models. None stands for those that name none.
    due_seconds: Sequence[float] | None = None  # A timed trace says when each index is due, ascending from 0.
    # Only a trace has these two. `scaled` takes a step's scale, batch and duration, and `traffic` the peak's length.
    scaled: "Callable[[float, int, float], Workload] | None" = None
    traffic: Callable[[float], Traffic] | None = None
    modes: tuple[str, ...] = ()  # The prompts ask for these.
    fingerprint: str | None = None  # This is a digest of a dataset's content.
    same_prompt: bool = False  # Every conversation sends the same text, whatever the seed.
    expected_cache_hit_ratio: float | None = None
    notes: tuple[str, ...] = ()  # These tell the user of such things as approximate lengths and dropped rows.
