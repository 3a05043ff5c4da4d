"""A dialect says how one version of TGI differs from the others on the wire."""

import re

from collector.base.errors import ConfigError


class TgiDialect:
    """Each attribute is a behaviour, set from the version at which it began."""

    def __init__(self, version: tuple[int, ...]) -> None:
        self.float_compute_time = version >= (1, 4, 3)  # `x-compute-time` is in seconds, and not in milliseconds.
        self.empty_last_delta = version <= (1, 4, 3)  # A chat stream sends its finish reason in an extra, empty chunk.
        self.completions = version >= (1, 4, 4)  # The route `/v1/completions` exists.
        self.prompt_lists = version >= (2, 0, 1)  # A completions request may hold a list of prompts.
        self.greedy_chat = version >= (2, 0, 2)  # A chat with temperature 0 is decoded greedily, and not refused.
        self.greedy_completions = version >= (2, 0, 4)  # The same holds for a completions request.
        self.chat_objects = version >= (2, 1, 0)  # A chat's `object` is `chat.completion`, and not `text_completion`.
        self.data_prefix = b"data: " if version >= (2, 1, 0) else b"data:"
        self.input_limit_name = "max_input_tokens" if version >= (2, 1, 0) else "max_input_length"  # `/info` has it.
        self.done_marker = version >= (2, 2, 0)  # An OpenAI-style stream ends with `[DONE]`.
        # Version 2.3.0 brought more routes, HELP lines, a summary metric, the finish reason `stop`, usage in streams,
        # the prefix cache and a shorter `/info`.
        self.since_2_3 = version >= (2, 3, 0)
        self.chunked_prefill = version >= (2, 4, 0)  # The reason in `tgi_batch_concat` is `chunking`.
        self.openai_invocations = version >= (2, 4, 0)  # `/invocations` also takes the bodies of chat and completions.
        self.silent_chat_errors = version == (2, 4, 0)  # A chat stream that fails sends no error event.
        self.nested_errors = version >= (2, 4, 1)  # An OpenAI-style stream's `error` is an object, and not a string.
        self.default_limit = None if version >= (3, 0, 0) else 100  # With None, an answer may fill the context.
        self.completion_tokens_alias = version >= (3, 0, 2)  # `max_completion_tokens` is another name for `max_tokens`.
        self.explicit_rounds = version >= (3, 1, 1)  # A request that gives its own token limit also runs in rounds.
        self.usage_chunk = version >= (3, 2, 0)  # A chat stream sends its usage in a chunk of its own.
        self.follows_traceparent = version >= (3, 3, 0)  # Spans join the trace that the `traceparent` header names.


def dialect_of(version: str) -> TgiDialect:
    """Return the dialect of a version such as `2.0.4`, or raise ConfigError if it cannot be simulated."""
    match = re.fullmatch(r"([0-9]{1,3})\.([0-9]{1,3})\.([0-9]{1,3})(-[\w.]+)?", version)
    number = tuple(int(part) for part in match.groups()[:3]) if match else ()
    if not (1, 4, 0) <= number < (4, 0, 0):
        raise ConfigError(f"--tgi-version: cannot simulate '{version}'; give one from 1.4.0 to 3.x.y, such as 2.0.4")
    return TgiDialect(number)
