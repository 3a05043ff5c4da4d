"""Make a workload of single requests with generated prompts."""

from collector.base.errors import ConfigError
from collector.config.origins import NO_ORIGINS, Origins
from collector.config.workload import WorkloadSpec
from collector.data.prompt import Prompt
from collector.workload.messages import single_turn_chat
from collector.workload.tokenizer import Tokenizer
from collector.workload.vocabulary import CountTokens
from collector.workload.workload import Conversation, Workload
from collector.workload.writer import Passage, Writer


def _measure_template(spec: WorkloadSpec, tokenizer: Tokenizer) -> tuple[int, CountTokens]:
    """Return the tokens that the template and system prompt add, and a way to count a text as it is inside them."""

    def count_chat(text: str) -> int:
        return tokenizer.count_chat(single_turn_chat(spec.system_prompt, text), spec.origins)

    template_tokens = count_chat("the") - tokenizer.count("the")

    return template_tokens, lambda text: count_chat(text) - template_tokens


def _what_takes_room(shared_tokens: int, template_tokens: int, origins: Origins) -> str:
    taken = {"shared_prefix_tokens": shared_tokens, "count_template": template_tokens}
    return " and ".join(f"{origins.mention(key)} takes {tokens}" for key, tokens in taken.items() if tokens)


def synthetic_workload(spec: WorkloadSpec, writer: Writer, template_tokenizer: Tokenizer | None) -> Workload:
    """If `template_tokenizer` is given, its chat template counts towards each prompt's length."""
    input_lengths = spec.input_lengths
    output_lengths = spec.output_lengths
    shared_tokens = spec.shared_prefix_tokens
    prefix = [Passage("shared", shared_tokens)] if shared_tokens else []
    needs_chat = template_tokenizer is not None or bool(spec.system_prompt)

    template_tokens = 0
    count_inside_template = None
    if template_tokenizer:
        template_tokens, count_inside_template = _measure_template(spec, template_tokenizer)

    # Every prompt needs a token of its own, after the template and the shared prefix.
    min_input = shared_tokens + template_tokens + 1
    notes = writer.vocabulary.notes
    if input_lengths.mean < min_input:
        cause = _what_takes_room(shared_tokens, template_tokens, spec.origins)
        raise ConfigError(f"{spec.origins.mention('input_tokens')} must be at least {min_input}, because {cause}")
    if input_lengths.low < min_input:
        # A note names flags, because it is stored with the run and read far from the config file.
        cause = _what_takes_room(shared_tokens, template_tokens, NO_ORIGINS)
        notes += (f"Drawn input lengths under {min_input} are raised to it, because {cause}.",)

    def conversation(batch: int, index: int) -> Conversation:
        input_tokens = max(input_lengths.draw_for(spec.seed, "input", batch, index), min_input)
        output_tokens = output_lengths.draw_for(spec.seed, "output", batch, index)
        own_passage = Passage("prompt", input_tokens - shared_tokens - template_tokens, batch, index)
        text = writer.write([*prefix, own_passage], instruct=True, count=count_inside_template)
        if needs_chat:
            messages = single_turn_chat(spec.system_prompt, text)
            yield Prompt(messages=messages, input_tokens=input_tokens, output_tokens=output_tokens)
        else:
            yield Prompt(text=text, input_tokens=input_tokens, output_tokens=output_tokens)

    expected_hit_ratio = None
    if shared_tokens and not spec.system_prompt:
        expected_hit_ratio = shared_tokens / input_lengths.mean
    return Workload(
        conversation,
        slow=writer.is_slow(input_lengths.mean),
        needs_chat=needs_chat,
        expected_cache_hit_ratio=expected_hit_ratio,
        notes=notes,
    )
