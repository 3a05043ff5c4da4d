"""Replace the `{{unique}}` placeholder, which keeps a prefix cache from answering a repeated prompt."""

import random

UNIQUE = "{{unique}}"


def fill_unique(text: str, rng: random.Random) -> str:
    """Replace every placeholder in the text with the same nine random digits."""
    return text.replace(UNIQUE, str(rng.randrange(10**8, 10**9)))
