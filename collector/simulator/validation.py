"""These are TGI's checks on a request. Each function returns the reason for a refusal, or None."""

from collector.simulator import tokens
from collector.simulator.dialect import TgiDialect
from collector.simulator.generation import Generation
from collector.simulator.settings import SimulatorSettings

MAX_BEST_OF = 2
MAX_STOP_SEQUENCES = 4
MAX_CLIENT_BATCH_SIZE = 4
ROUND_TOKENS = 1024  # TGI generates a long answer in rounds of this many tokens, and queues it again between them.


def _parameter_error(generation: Generation, settings: SimulatorSettings) -> str | None:
    given = generation.parameters
    best_of = given.best_of or 1
    if generation.stream and best_of > 1:
        return "`best_of` != 1 is not supported when streaming tokens"
    if generation.stream and given.decoder_input_details:
        return "`decoder_input_details` == true is not supported when streaming tokens"
    if best_of > MAX_BEST_OF:
        return f"`best_of` must be > 0 and <= {MAX_BEST_OF}. Given: {best_of}"
    if best_of > 1 and not given.sampling:
        return "you must use sampling when `best_of` is > 1"
    for name in ("temperature", "repetition_penalty", "top_k", "max_new_tokens"):
        value = getattr(given, name)
        if value is not None and value <= 0:
            return f"`{name}` must be strictly positive"
    for name in ("top_p", "typical_p"):
        value = getattr(given, name)
        if value is not None and not 0 < value < 1:
            return f"`{name}` must be > 0.0 and < 1.0"
    if abs(given.frequency_penalty or 0) > 2:
        return "`frequency_penalty` must be >= -2.0 and <= 2.0"
    if len(given.stop) > MAX_STOP_SEQUENCES:
        return f"`stop` supports up to {MAX_STOP_SEQUENCES} stop sequences. Given: {len(given.stop)}"
    if given.truncate is not None and not 1 <= given.truncate <= settings.max_input_tokens:
        return (
            f"`truncate` must be strictly positive and less than {settings.max_input_tokens}. Given: {given.truncate}"
        )
    if not generation.prompt:
        return "`inputs` cannot be empty"
    return None


def length_error(input_tokens: int, new_tokens: int, settings: SimulatorSettings) -> str | None:
    """Check that the prompt and the tokens to generate fit the server's limits."""
    if input_tokens + new_tokens > settings.max_total_tokens:
        return (
            f"`inputs` tokens + `max_new_tokens` must be <= {settings.max_total_tokens}. "
            f"Given: {input_tokens} `inputs` tokens and {new_tokens} `max_new_tokens`"
        )
    if input_tokens > settings.max_input_tokens:
        return f"`inputs` must have less than {settings.max_input_tokens} tokens. Given: {input_tokens}"
    return None


def prepare(generation: Generation, settings: SimulatorSettings, dialect: TgiDialect) -> str | None:
    """Validate the generation. If it passes, store its prompt's tokens and its token limits in it."""
    reason = _parameter_error(generation, settings)
    if reason:
        return reason
    words = tokens.split(generation.prompt)
    if generation.parameters.truncate:
        words = words[-generation.parameters.truncate :]
    asked = generation.parameters.max_new_tokens or dialect.default_limit
    limit = asked or max(settings.max_total_tokens - len(words), 0)
    runs_in_rounds = asked is None or dialect.explicit_rounds
    round_tokens = min(limit, ROUND_TOKENS) if runs_in_rounds else limit
    reason = length_error(len(words), round_tokens, settings)
    if reason:
        return reason
    generation.words = words
    generation.limit = limit
    generation.round_tokens = round_tokens
    return None
