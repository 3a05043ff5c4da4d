"""Single requests with generated prompts."""

from collector.base.errors import ConfigError
from collector.config.lengths import Lengths
from collector.config.workload import WorkloadSpec
from collector.data.prompt import Prompt
from collector.workload.messages import Message, message, opening
from collector.workload.tokenizer import Tokenizer
from collector.workload.workload import Conversation, Workload
from collector.workload.writer import Passage, Writer


def _check_room(lengths: Lengths, shared: int, template: int) -> tuple[str, ...]:
    """Every prompt needs a token of its own, after the template and the shared prefix."""
    least = shared + template + 1
    causes = {"--shared-prefix-tokens": shared, "--count-template": template}
    taken = " and ".join(f"{flag} takes {tokens}" for flag, tokens in causes.items() if tokens)
    if lengths.mean < least:
        raise ConfigError(f"--input-tokens must be at least {least}, because {taken}")
    return (f"Drawn input lengths under {least} are raised to it, because {taken}.",) if lengths.low < least else ()


def synthetic_workload(spec: WorkloadSpec, writer: Writer, template: Tokenizer | None) -> Workload:
    """`template` is the tokenizer whose chat template counts towards the length, if one does."""
    inputs = spec.input_lengths
    outputs = spec.output_lengths
    shared = spec.shared_prefix_tokens
    prefix = [Passage("shared", shared)] if shared else []
    needs_chat = template is not None or bool(spec.system_prompt)

    def chat(text: str) -> list[Message]:
        return [*opening(spec.system_prompt), message("user", text)]

    overhead = template.count_chat(chat("the")) - template.count("the") if template else 0
    count = (lambda text: template.count_chat(chat(text)) - overhead) if template else None
    notes = _check_room(inputs, shared, overhead)

    def conversation(batch: int, index: int) -> Conversation:
        tokens = max(inputs.draw_for(spec.seed, "input", batch, index), shared + overhead + 1)
        own = Passage("prompt", tokens - shared - overhead, batch, index)
        text = writer.write([*prefix, own], instruct=True, count=count)
        output_tokens = outputs.draw_for(spec.seed, "output", batch, index)
        if needs_chat:
            yield Prompt(messages=chat(text), input_tokens=tokens, output_tokens=output_tokens)
        else:
            yield Prompt(text=text, input_tokens=tokens, output_tokens=output_tokens)

    return Workload(
        conversation,
        slow=writer.count is not None,
        needs_chat=needs_chat,
        expected_cache_hit_ratio=shared / inputs.mean if shared and not spec.system_prompt else None,
        notes=writer.vocabulary.notes + notes,
    )
