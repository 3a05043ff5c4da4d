"""Where a sidecar keeps its state unless it is told."""

import hashlib
import os
import re
from pathlib import Path

from collector.history.tables import FILE_NAME

_LONGEST_NAME = 60


def state_home() -> Path:
    """As the XDG specification asks, a value that is not an absolute path is ignored."""
    given = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (given if given.is_absolute() else Path(os.path.expanduser("~/.local/state"))) / "tokenpulse"  # noqa: PTH111


def file_name(text: str, *distinctions: object) -> str:
    """The digest keeps apart names that differ only in case, or in characters that a file's name cannot have."""
    readable = re.sub(r"[^A-Za-z0-9_-]+", "-", text)[:_LONGEST_NAME]
    digest = hashlib.sha256("\n".join(map(str, (text, *distinctions))).encode(errors="replace")).hexdigest()[:12]
    return f"{readable}-{digest}"


def default_folder(config_file: Path | None, target: str, shard: object, port: int) -> Path:
    """A config file's targets may change, so the file names the folder. No two sidecars of a host share a port."""
    if config_file:
        return state_home() / file_name(config_file.stem, config_file.absolute(), shard, port)
    return state_home() / file_name(target, shard, port)


def folders_with_history() -> list[Path]:
    return sorted(path.parent for path in state_home().glob(f"*/{FILE_NAME}"))
