"""How one TGI version differs from another on the wire."""

import re
from dataclasses import dataclass

from collector.base.errors import ConfigError


@dataclass(frozen=True, slots=True)
class Dialect:
    float_compute_time: bool
    empty_last_delta: bool
    completions: bool
    prompt_lists: bool
    greedy_chat: bool
    greedy_completions: bool
    chat_objects: bool
    data_prefix: bytes
    input_limit_name: str
    done_marker: bool
    # 2.3.0 changed many things at once: more routes, HELP lines, the summary, `stop`, stream usage, a shorter /info.
    since_2_3: bool
    chunked_prefill: bool
    silent_chat_errors: bool
    nested_errors: bool
    default_limit: int | None
    completion_tokens_alias: bool
    explicit_rounds: bool
    usage_chunk: bool


def dialect_of(version: str) -> Dialect:
    match = re.fullmatch(r"([0-9]{1,3})\.([0-9]{1,3})\.([0-9]{1,3})(-[\w.]+)?", version)
    number = tuple(int(part) for part in match.groups()[:3]) if match else ()
    if not (1, 4, 0) <= number < (4, 0, 0):
        raise ConfigError(f"--tgi-version: cannot simulate '{version}'; give one from 1.4.0 to 3.x.y, such as 2.0.4")
    return Dialect(
        float_compute_time=number >= (1, 4, 3),
        empty_last_delta=number <= (1, 4, 3),
        completions=number >= (1, 4, 4),
        prompt_lists=number >= (2, 0, 1),
        greedy_chat=number >= (2, 0, 2),
        greedy_completions=number >= (2, 0, 4),
        chat_objects=number >= (2, 1, 0),
        data_prefix=b"data: " if number >= (2, 1, 0) else b"data:",
        input_limit_name="max_input_tokens" if number >= (2, 1, 0) else "max_input_length",
        done_marker=number >= (2, 2, 0),
        since_2_3=number >= (2, 3, 0),
        chunked_prefill=number >= (2, 4, 0),
        silent_chat_errors=number == (2, 4, 0),
        nested_errors=number >= (2, 4, 1),
        default_limit=None if number >= (3, 0, 0) else 100,
        completion_tokens_alias=number >= (3, 0, 2),
        explicit_rounds=number >= (3, 1, 1),
        usage_chunk=number >= (3, 2, 0),
    )
