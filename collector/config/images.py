"""The number and the size of generated images."""

import re
from typing import NamedTuple

from collector.base import limits

_SHORTEST_SIDE = 32  # Qwen's vision models refuse a side under 28 pixels.


class ImageSize(NamedTuple):
    width: int
    height: int

    @property
    def text(self) -> str:
        return f"{self.width}x{self.height}"


def parse_image_size(text: str) -> ImageSize:
    """One number gives a square."""
    match = re.fullmatch(r"([0-9]{1,9})(?:x([0-9]{1,9}))?", text.strip().lower())
    if not match:
        raise ValueError("must be a width and a height in pixels, such as 1024x768")
    size = ImageSize(int(match[1]), int(match[2] or match[1]))
    if min(size) < _SHORTEST_SIDE or max(size) > limits.IMAGE_SIDE:
        raise ValueError(f"each side must be from {_SHORTEST_SIDE} to {limits.IMAGE_SIDE} pixels")
    return size


def require_bounded(count: int, size: ImageSize) -> None:
    most = limits.IMAGE_PIXELS // (size.width * size.height)
    if count > most:
        raise ValueError(f"a request has room for {most} images of {size.text}; send fewer or smaller ones")
