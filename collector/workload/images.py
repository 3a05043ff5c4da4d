"""Generate images, and add them to a workload's prompts."""

import base64
import random
import struct
import zlib
from dataclasses import replace

from msgspec import structs

from collector.base.errors import ConfigError
from collector.config.images import ImageSize
from collector.config.workload import WorkloadSpec
from collector.workload.workload import Conversation, Workload

_TILE = 16  # A vision model's patches are about this many pixels wide, so no two of them are alike.
_LIKE_THE_LEFT, _LIKE_ABOVE = b"\1", b"\2"  # With these filters, a row of a PNG holds differences from those pixels.


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def _png(size: ImageSize, rng: random.Random) -> bytes:
    """Tiles of random colours cost a model as much as a photo does, and make a small file."""
    packer, packed = zlib.compressobj(1), []
    row = bytearray(3 * size.width)
    repeated = _LIKE_ABOVE + row
    for top in range(0, size.height, _TILE):
        for channel in range(3):
            row[channel :: 3 * _TILE] = rng.randbytes(len(range(0, size.width, _TILE)))
        packed.append(packer.compress(_LIKE_THE_LEFT + row + repeated * (min(_TILE, size.height - top) - 1)))
    header = struct.pack(">2I5B", *size, 8, 2, 0, 0, 0)  # It has 8 bits for each of red, green and blue.
    chunks = (_chunk(b"IHDR", header), _chunk(b"IDAT", b"".join(packed) + packer.flush()), _chunk(b"IEND", b""))
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def fresh_images(count: int, size: ImageSize, rng: random.Random) -> tuple[str, ...]:
    """This is slow, and must not run on the event loop."""
    return tuple(base64.b64encode(_png(size, rng)).decode() for _ in range(count))


def with_images(workload: Workload, spec: WorkloadSpec) -> Workload:
    """Each conversation has its own images, which stay in its history from turn to turn."""
    count, size, scaled = spec.images, spec.image_size, workload.scaled
    if not count or not size:
        return workload
    if workload.models:
        setting = spec.origins.mention("images" if "images" in spec.origins else "image_size")
        raise ConfigError(f"{setting} cannot be used with whole bodies, which are sent as they are")

    def conversation(batch: int, index: int) -> Conversation:
        images = fresh_images(count, size, random.Random(f"{spec.seed} images {batch} {index}"))
        turns = workload.conversation(batch, index)
        prompt = next(turns)
        while True:
            reply = yield structs.replace(prompt, images=images)
            try:
                prompt = turns.send(reply)
            except StopIteration:
                return

    return replace(
        workload,
        conversation=conversation,
        slow=True,
        scaled=(lambda *step: with_images(scaled(*step), spec)) if scaled else None,
        expected_cache_hit_ratio=None,  # Only the server knows how many tokens an image takes.
    )
