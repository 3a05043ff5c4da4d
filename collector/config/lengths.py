"""Token lengths: a number, or a distribution to draw them from."""

import math
import random
import re
from dataclasses import dataclass, field, replace
from typing import Literal

MAX_TOKENS = 4_000_000

_RANGE = re.compile(r"(\d{1,12})(?:\s*-\s*(\d{1,12}))?")
_BELL = re.compile(r"(normal|lognormal)\s*:\s*(\d{1,12}(?:\.\d+)?)\s*,\s*(\d{1,12}(?:\.\d+)?)")


@dataclass(frozen=True)
class Lengths:
    """A distribution of lengths. `mean` and `deviation` are in tokens, and draws stay within `low` and `high`."""

    shape: Literal["fixed", "uniform", "normal", "lognormal"]
    mean: float
    low: int = 1
    high: int = MAX_TOKENS
    deviation: float = 0
    text: str = field(default="", compare=False)  # A stored run keeps the setting as the user wrote it.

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
        """Return a draw that depends on `key` alone. A fixed length skips the cost of seeding a generator."""
        return self.low if self.shape == "fixed" else self.draw(random.Random(repr(key)))


def fixed(tokens: int) -> Lengths:
    return Lengths("fixed", tokens, tokens, tokens)


def _parse_shape(text: str) -> Lengths:
    form = text.strip().lower()
    if match := _BELL.fullmatch(form):
        shape: Literal["normal", "lognormal"] = "normal" if match[1] == "normal" else "lognormal"
        return Lengths(shape, mean=float(match[2]), deviation=float(match[3]))
    if match := _RANGE.fullmatch(form):
        low = int(match[1])
        high = int(match[2] or low)
        if low > high:
            raise ValueError(f"{form}: put the smaller length first, as in {high}-{low}")
        return fixed(low) if low == high else Lengths("uniform", (low + high) / 2, low, high)
    raise ValueError(f"{text!r}: expected a length such as 128, 64-256, normal:128,32 or lognormal:128,64")


def parse_lengths(text: str) -> Lengths:
    """Parse `128`, `64-256`, `normal:MEAN,DEVIATION` or `lognormal:MEAN,DEVIATION`."""
    lengths = _parse_shape(text)
    if min(lengths.low, lengths.mean) < 1 or max(lengths.high, lengths.mean) > MAX_TOKENS:
        raise ValueError(f"{text.strip()}: a length must be from 1 to {MAX_TOKENS:,} tokens")
    return replace(lengths, text=text)
