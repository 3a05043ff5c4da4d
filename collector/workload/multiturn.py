"""Generated conversations: a system prompt, user turns, and the server's own replies as history."""

from dataclasses import dataclass, replace

from collector.base.errors import ConfigError
from collector.config.lengths import Lengths, fixed
from collector.config.workload import WorkloadSpec
from collector.data.prompt import Prompt
from collector.workload import solver
from collector.workload.messages import message, opening
from collector.workload.tokenizer import Tokenizer
from collector.workload.vocabulary import estimate_tokens
from collector.workload.workload import Conversation, Workload
from collector.workload.writer import Passage, Writer


@dataclass(frozen=True)
class _Overhead:
    """The chat template's tokens, which count as part of the system and user lengths."""

    system: int = 0
    turn: int = 0


def _overhead(template: Tokenizer, has_system: bool) -> _Overhead:
    word = template.count("the")
    first = [*opening("the" if has_system else None), message("user", "the")]
    one_turn = template.count_chat(first)
    two_turns = template.count_chat([*first, message("assistant", "the"), message("user", "the")])
    turn = two_turns - one_turn - 2 * word
    return _Overhead(one_turn - len(first) * word - turn, turn)


def _solved_lengths(spec: WorkloadSpec, shape: solver.Shape, ratio: float) -> tuple[int, Lengths, list[str]]:
    inputs = spec.input_lengths
    if inputs.shape != "fixed":
        raise ConfigError("--cache-hit-ratio needs one number for --input-tokens: the mean over a conversation")
    system, user = solver.solve(shape, inputs.mean, ratio)
    return system, fixed(user), [f"--cache-hit-ratio {ratio:g} gives --system-tokens {system} --user-tokens {user}."]


def _given_lengths(spec: WorkloadSpec, shape: solver.Shape) -> tuple[int, Lengths, list[str]]:
    notes = []
    if spec.input_tokens is None:
        flag, users = "--user-tokens", spec.user_tokens or spec.input_lengths
    else:
        flag, users = "--input-tokens", spec.input_tokens
        notes.append("--input-tokens is the length of each user message; the system prompt and history add to it.")
    if users.mean < shape.least_user:
        raise ConfigError(f"{flag} must be at least {shape.least_user}, to leave room for --count-template")
    if spec.system_tokens and spec.system_tokens < shape.least_system:
        raise ConfigError(f"--system-tokens must be at least {shape.least_system}, to leave room for --count-template")
    return spec.system_tokens or 0, users, notes


def multiturn_workload(spec: WorkloadSpec, writer: Writer, template: Tokenizer | None) -> Workload:
    """`template` is the tokenizer whose chat template counts towards the lengths, if one does."""
    outputs = spec.output_lengths
    shape = solver.Shape(spec.turns, outputs.mean, 1 if spec.shared_ratio is None else spec.shared_ratio)
    overhead = _Overhead()
    if template:
        overhead = _overhead(
            template, bool(spec.system_prompt or spec.system_tokens or spec.cache_hit_ratio is not None)
        )
        shape = replace(shape, least_system=max(0, overhead.system) + 1, least_user=overhead.turn + 1)
    if spec.cache_hit_ratio is None:
        system_tokens, users, notes = _given_lengths(spec, shape)
    else:
        system_tokens, users, notes = _solved_lengths(spec, shape, spec.cache_hit_ratio)

    generated = system_tokens - overhead.system if system_tokens else 0
    unique = min(generated, round(system_tokens * (1 - shape.shared_ratio)))
    if not generated:
        system_tokens = overhead.system + (writer.count or estimate_tokens)(spec.system_prompt or "")

    def conversation(batch: int, index: int) -> Conversation:
        parts = [Passage("shared", generated - unique), Passage("system", unique, batch, index)]
        history = opening(writer.write(parts) if generated else spec.system_prompt)
        tokens = system_tokens
        for turn in range(spec.turns):
            user_tokens = max(users.draw_for(spec.seed, "input", batch, index, turn), shape.least_user)
            output_tokens = outputs.draw_for(spec.seed, "output", batch, index, turn)
            text = writer.write([Passage(f"turn {turn}", user_tokens - overhead.turn, batch, index)], instruct=True)
            history = [*history, message("user", text)]
            reply = yield Prompt(messages=history, input_tokens=tokens + user_tokens, output_tokens=output_tokens)
            history = [*history, message("assistant", reply or "")]
            tokens += user_tokens + output_tokens

    built = replace(shape, shared_ratio=1 - unique / system_tokens if unique else 1)
    return Workload(
        conversation,
        turns=spec.turns,
        slow=writer.count is not None,
        needs_chat=True,
        expected_cache_hit_ratio=solver.hit_ratio(built, system_tokens, users.mean),
        notes=(*writer.vocabulary.notes, *notes),
    )
