"""Token lengths: a number, or a distribution to draw them from."""

import math
import random
import re
from dataclasses import dataclass
from typing import Literal

from collector.base.errors import ConfigError

DEFAULT_TOKENS = 128
MAX_TOKENS = 4_000_000

_RANGE = re.compile(r"(\d{1,12})(?:\s*-\s*(\d{1,12}))?")
_BELL = re.compile(r"(normal|lognormal)\s*:\s*(\d{1,12}(?:\.\d+)?)\s*,\s*(\d{1,12}(?:\.\d+)?)")


@dataclass(frozen=True)
class Lengths:
    """`mean` and `deviation` are in tokens for every shape. Draws are kept within `low` and `high`."""

    shape: Literal["fixed", "uniform", "normal", "lognormal"]
    mean: float
    low: int = 1
    high: int = MAX_TOKENS
    deviation: float = 0

    def draw(self, rng: random.Random) -> int:
        match self.shape:
            case "fixed":
                return self.low
            case "uniform":
                return rng.randint(self.low, self.high)
            case "normal":
                value = rng.normalvariate(self.mean, self.deviation)
            case "lognormal":
                variance = math.log1p((self.deviation / self.mean) ** 2)
                value = rng.lognormvariate(math.log(self.mean) - variance / 2, math.sqrt(variance))
        return min(max(round(value), self.low), self.high)

    def draw_for(self, *key: object) -> int:
        """A draw that depends on `key` alone. A fixed length skips the cost of seeding a generator."""
        return self.low if self.shape == "fixed" else self.draw(random.Random(repr(key)))


def fixed(tokens: int) -> Lengths:
    return Lengths("fixed", tokens, tokens, tokens)


def parse_lengths(text: str, flag: str) -> Lengths:
    """Read `128`, `64-256`, `normal:MEAN,DEVIATION` or `lognormal:MEAN,DEVIATION`. Errors name `flag`."""
    form = text.strip().lower()
    if match := _RANGE.fullmatch(form):
        low, high = int(match[1]), int(match[2] or match[1])
        if low > high:
            raise ConfigError(f"{flag} {form}: put the smaller length first, as in {high}-{low}")
        lengths = fixed(low) if low == high else Lengths("uniform", (low + high) / 2, low, high)
    elif match := _BELL.fullmatch(form):
        lengths = Lengths("normal" if match[1] == "normal" else "lognormal", float(match[2]), deviation=float(match[3]))
    else:
        raise ConfigError(f"{flag} {text!r}: expected a length such as 128, 64-256, normal:128,32 or lognormal:128,64")
    if min(lengths.low, lengths.mean) < 1 or max(lengths.high, lengths.mean) > MAX_TOKENS:
        raise ConfigError(f"{flag} {form}: a length must be from 1 to {MAX_TOKENS:,} tokens")
    return lengths


def lengths_or_default(text: str | None, flag: str) -> Lengths:
    return fixed(DEFAULT_TOKENS) if text is None else parse_lengths(text, flag)
