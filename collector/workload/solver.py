"""Relate a conversation's lengths to its mean input length and its prefix-cache hit ratio.

With n turns, s system tokens of which a share f is common to all conversations, u user tokens and a reply tokens:

    mean input = s + u (n + 1) / 2 + a (n - 1) / 2
    mean uncached input = (1 - f) s / n + u
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from collector.base.errors import ConfigError
from collector.config.lengths import MAX_TOKENS

_ROUNDING = 1e-6


@dataclass(frozen=True)
class Shape:
    """What is settled about a conversation before its system and user lengths are."""

    turns: int
    reply_tokens: float
    shared_ratio: float
    least_system: int = 0
    least_user: int = 1


def mean_input(shape: Shape, system: float, user: float) -> float:
    return system + user * (shape.turns + 1) / 2 + shape.reply_tokens * (shape.turns - 1) / 2


def hit_ratio(shape: Shape, system: float, user: float) -> float:
    """The share of input tokens that an ideal, warm cache holds."""
    return 1 - ((1 - shape.shared_ratio) * system / shape.turns + user) / mean_input(shape, system, user)


def _slack(shape: Shape, input_tokens: float, ratio: float) -> tuple[float, float]:
    """By how much the solved system and user lengths exceed their least values. Both are linear in each argument."""
    uncached = (1 - ratio) * input_tokens
    unique = (1 - shape.shared_ratio) / shape.turns
    system = (input_tokens - mean_input(shape, 0, uncached)) / (1 - unique * (shape.turns + 1) / 2)
    return system - shape.least_system, uncached - unique * system - shape.least_user


def _nearest(slack: Callable[[float], tuple[float, float]], wanted: float, highest: int) -> int | None:
    """The feasible whole number nearest to `wanted`. It lies next to a point where one slack is zero."""
    roots = [start / (start - after) for start, after in zip(slack(0), slack(1), strict=True) if start != after]
    candidates = [near(root) for root in roots for near in (math.floor, math.ceil)]
    feasible = [value for value in candidates if 0 <= value <= highest and min(slack(value)) > -_ROUNDING]
    return min(feasible, key=lambda value: abs(value - wanted), default=None)


def _offer(shape: Shape, input_tokens: float, ratio: float) -> str:
    thousandths = _nearest(lambda value: _slack(shape, input_tokens, value / 1000), ratio * 1000, 999)
    tokens = _nearest(lambda value: _slack(shape, value, ratio), input_tokens, MAX_TOKENS)
    choices = [] if thousandths is None else [f"--cache-hit-ratio {thousandths / 1000:g}"]
    choices += [] if tokens is None else [f"--input-tokens {tokens}"]
    if choices:
        return "the nearest that works is " + " or ".join(choices)
    shortest = math.ceil(mean_input(shape, shape.least_system, shape.least_user))
    return f"these turns and replies need --input-tokens of at least {shortest}, and another ratio"


def solve(shape: Shape, input_tokens: float, ratio: float) -> tuple[int, int]:
    """The system and user lengths that give this mean input length and hit ratio."""
    if shape.turns == 1 and shape.shared_ratio == 0:
        raise ConfigError("--cache-hit-ratio needs something to reuse: raise --turns above 1 or --shared-ratio above 0")
    system, user = _slack(shape, input_tokens, ratio)
    if min(system, user) <= -_ROUNDING:
        raise ConfigError(
            f"--cache-hit-ratio {ratio:g} cannot be reached with --input-tokens {input_tokens:g}, --turns {shape.turns}"
            f", --output-tokens {shape.reply_tokens:g} and --shared-ratio {shape.shared_ratio:g}; "
            + _offer(shape, input_tokens, ratio)
        )
    return shape.least_system + round(system), shape.least_user + round(user)
