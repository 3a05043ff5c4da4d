"""Relate a conversation's lengths to its mean input length and its prefix-cache hit ratio.

With n turns, s system tokens of which a share f is common to all conversations, u user tokens and a reply tokens:

    mean input = s + u (n + 1) / 2 + a (n - 1) / 2
    mean uncached input = (1 - f) s / n + u

This assumes a warm cache that evicts nothing and keeps generated tokens, and replies of the length asked for.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from collector.base.errors import ConfigError
from collector.config.lengths import MAX_TOKENS
from collector.config.origins import NO_ORIGINS, Origins

_ROUNDING = 1e-6


@dataclass(frozen=True)
class Shape:
    """A shape holds what is known about a conversation before its system and user lengths are chosen."""

    turns: int
    reply_tokens: float
    shared_ratio: float
    min_system: int = 0
    min_user: int = 1


def mean_input(shape: Shape, system: float, user: float) -> float:
    return system + user * (shape.turns + 1) / 2 + shape.reply_tokens * (shape.turns - 1) / 2


def hit_ratio(shape: Shape, system: float, user: float) -> float:
    """Return the share of input tokens that an ideal, warm cache holds."""
    uncached = (1 - shape.shared_ratio) * system / shape.turns + user
    return 1 - uncached / mean_input(shape, system, user)


def _slack(shape: Shape, input_tokens: float, ratio: float) -> tuple[float, float]:
    """Return by how much the solved system and user lengths exceed their minimums.

    Both results are linear in `input_tokens` and in `ratio`. A negative one means that there is no solution.
    """
    uncached = (1 - ratio) * input_tokens
    uncached_per_system_token = (1 - shape.shared_ratio) / shape.turns
    input_per_system_token = 1 - uncached_per_system_token * (shape.turns + 1) / 2
    system = (input_tokens - mean_input(shape, 0, uncached)) / input_per_system_token
    user = uncached - uncached_per_system_token * system
    return system - shape.min_system, user - shape.min_user


def _nearest_feasible(slack: Callable[[float], tuple[float, float]], wanted: float, highest: int) -> int | None:
    """Return the feasible whole number nearest to `wanted`. It lies next to a point where one slack is zero."""
    candidates = []
    for at_zero, at_one in zip(slack(0), slack(1), strict=True):
        if at_zero != at_one:
            root = at_zero / (at_zero - at_one)
            candidates += [math.floor(root), math.ceil(root)]
    feasible = [value for value in candidates if 0 <= value <= highest and min(slack(value)) > -_ROUNDING]
    return min(feasible, key=lambda value: abs(value - wanted), default=None)


def _advice(shape: Shape, input_tokens: float, ratio: float) -> str:
    """Suggest the nearest ratio and the nearest input length that have a solution."""
    choices = []
    thousandths = _nearest_feasible(lambda value: _slack(shape, input_tokens, value / 1000), ratio * 1000, 999)
    if thousandths is not None:
        choices.append(f"--cache-hit-ratio {thousandths / 1000:g}")
    tokens = _nearest_feasible(lambda value: _slack(shape, value, ratio), input_tokens, MAX_TOKENS)
    if tokens is not None:
        choices.append(f"--input-tokens {tokens}")
    if choices:
        return "the nearest that works is " + " or ".join(choices)
    shortest = math.ceil(mean_input(shape, shape.min_system, shape.min_user))
    return f"these turns and replies need --input-tokens of at least {shortest}, and another ratio"


def solve(shape: Shape, input_tokens: float, ratio: float, origins: Origins = NO_ORIGINS) -> tuple[int, int]:
    """Return the system and user lengths that give this mean input length and hit ratio."""
    if shape.turns == 1 and shape.shared_ratio == 0:
        raise ConfigError(
            f"{origins.mention('cache_hit_ratio')} needs something to reuse: "
            f"raise {origins.mention('turns')} above 1 or {origins.mention('shared_ratio')} above 0"
        )
    system_slack, user_slack = _slack(shape, input_tokens, ratio)
    if min(system_slack, user_slack) <= -_ROUNDING:
        raise _unreachable_error(shape, input_tokens, ratio, origins)
    return shape.min_system + round(system_slack), shape.min_user + round(user_slack)


def _unreachable_error(shape: Shape, input_tokens: float, ratio: float, origins: Origins) -> ConfigError:
    def mention(key: str, value: float) -> str:
        return origins.mention(key, f"{value:g}")

    return ConfigError(
        f"{mention('cache_hit_ratio', ratio)} cannot be reached with {mention('input_tokens', input_tokens)}, "
        f"{mention('turns', shape.turns)}, {mention('output_tokens', shape.reply_tokens)} "
        f"and {mention('shared_ratio', shape.shared_ratio)}; {_advice(shape, input_tokens, ratio)}"
    )
