"""Read the destinations of `--notify`. They are secrets, so no message repeats one."""

from pathlib import Path

from collector.base import limits
from collector.base.errors import ConfigError
from collector.base.textfile import read_text
from collector.config.layer import Layer
from collector.config.values import receiver_url

_MOST_RECEIVERS = 16


def urls_in_file(path: Path) -> list[tuple[str, str]]:
    """The file has a URL on each line. Blank lines and those that start with `#` are left out."""
    lines = enumerate(map(str.strip, read_text(path, limits.CONFIG_BYTES).split("\n")), start=1)
    found = []
    for number, line in lines:
        if line and not line.startswith("#"):
            try:
                found.append((receiver_url(line), f"{path}:{number}"))
            except ValueError as error:
                raise ConfigError(f"{path}:{number}: {error}") from None
    if not found:
        raise ConfigError(f"{path}: has no URL to notify; write one on each line")
    return found


def receiver_urls(layer: Layer) -> dict[str, str]:
    """Return each URL with the place that names it."""
    found = [(url, layer.origins["notify"].mention()) for url in layer.get("notify") or ()]
    if "notify_file" in layer:
        found += urls_in_file(Path(layer.get("notify_file")))
    if len(urls := dict(found)) > _MOST_RECEIVERS:
        raise ConfigError(f"there are {len(urls):,} URLs to notify, and the limit is {_MOST_RECEIVERS}")
    return urls
