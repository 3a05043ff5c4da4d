"""What all files of a state folder have in common."""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path

from collector.base.errors import TokenpulseError

PRIVATE = 0o600
PRIVATE_FOLDER = 0o700


def private(path: str, flags: int) -> int:
    """This is an `opener` for files that only their owner may read."""
    return os.open(path, flags, PRIVATE)


def write_private(path: Path, data: bytes) -> None:
    """What is made from the history names tenants, so a new file is as private as the history is."""
    try:
        with open(path, "wb", opener=private) as file:
            file.write(data)
    except OSError as error:
        raise TokenpulseError(f"{path}: cannot be written: {error.strerror}") from None


def set_aside(path: Path, companions: Iterable[str] = ()) -> Path:
    """Give the file a name that nothing else has or will be given, and return that.

    `companions` are endings that, added to its name, give files that go with it.
    """
    names = (path.with_name(f"{path.name}.unusable-{number}") for number in itertools.count(1))
    new_path = next(name for name in names if not name.exists())
    for ending in companions:
        if (companion := Path(f"{path}{ending}")).exists():
            companion.rename(f"{new_path}{ending}")
    return path.rename(new_path)
