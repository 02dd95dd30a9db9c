"""The stored header, and the facts about decoding that both readers share."""

from __future__ import annotations

import dataclasses
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfds_seqfeat import limits

MAGIC = b"\x93SF"
VERSION = 1
DTYPES = tuple(map(np.dtype, ("u1", "u2", "f4", "i1", "i2", "i4", "i8", "u4")))

# How the payload holds the pixels. The last two are plain files, which have no header.
PLAIN, ROW_DIFFERENCES, TURNED_JPEG, JPEG_FILE, OTHER_FILE = range(5)
# Row differences are taken on words of this many bytes.
WORD = 8

HEADER = struct.Struct("<3sBIIIIBBB")
# The header and the first nine bytes of its payload, which readers check together.
WORDS = struct.Struct("<8i")
# zstd's magic number, then the descriptor: one segment, a 4-byte content size, a checksum.
FRAME_START = b"\x28\xb5\x2f\xfd\xa4"
# A zstd block holds at most 128 KiB and takes at least 4 bytes.
_BEST_RATIO = 1 << 15

JPEG_MAGIC = b"\xff\xd8\xff"
PNG_MAGIC = b"\x89PNG"

# For each EXIF orientation: whether to transpose, then flip top-bottom, then flip left-right.
TURNS = (
    *[(False, False, False)] * 2,
    (False, False, True),
    (False, True, True),
    (False, True, False),
    (True, False, False),
    (True, False, True),
    (True, True, True),
    (True, True, False),
)
JPEG_REDUCTIONS = (1, 2, 4, 8)


@dataclasses.dataclass(frozen=True, eq=False)
class ImageSpec:
    """What a field declares of its images.

    Attributes:
        shape: height, width and channels, each None if it varies.
        labels: the values are labels, never to be rescaled or interpolated.
        headers: its byte strings may start with our header.
        files: its byte strings may be plain image files.
        name: what read errors call the field.
    """

    shape: tuple[int | None, ...]
    dtype: np.dtype
    labels: bool = False
    headers: bool = True
    files: bool = True
    name: str = "Image"

    @property
    def channels(self) -> int | None:
        return self.shape[2]

    @property
    def jpegs(self) -> bool:
        """Whether a JPEG can be decoded as it stands."""
        return self.files and self.dtype == np.uint8 and self.channels in (1, 3, None)

    @property
    def damaged(self) -> str:
        return (
            f"{self.name}: a stored image is damaged, or is not the {self.dtype} image of shape "
            f"{self.shape} that the field declares. Build the dataset again."
        )

    @property
    def too_new(self) -> str:
        return (
            f"{self.name}: a stored image is damaged, or its format version is newer than "
            f"{VERSION}, the latest that this release reads. Upgrade tfds-seqfeat."
        )


class Header(NamedTuple):
    """A header's members: Python numbers for one image, or vectors for many."""

    height: Any
    width: Any
    channels: Any
    method: Any
    orientation: Any
    version_fault: Any
    fault: Any


def pitch(row_bytes: Any, method: Any) -> Any:
    """Bytes from one stored row to the next."""
    return row_bytes + (-row_bytes % WORD) * method


def pack(
    shape: Sequence[int], dtype: np.dtype, method: int, payload: bytes, orientation: int = 1
) -> bytes:
    height, width, channels = shape
    tail = (channels, DTYPES.index(dtype), method, orientation)
    start = HEADER.pack(MAGIC, VERSION, height, width, 0, *tail) + payload[:9]
    check = -sum(WORDS.unpack(start)) % 2**32
    return HEADER.pack(MAGIC, VERSION, height, width, check, *tail) + payload


def unpack(words: Sequence[Any], length: Any, spec: ImageSpec) -> Header:
    """Reads and checks headers. The faults are 0 where all is well.

    It uses arithmetic alone, so `words` (as in `WORDS`) and `length` (of the whole byte string)
    may be Python numbers or int64 tensors.
    """
    magic, height, width, _, channels, codes, frame, content = words
    method, orientation = codes // 0x100 & 0xFF, codes // 0x10000 & 0xFF
    is_zstd = 1 - method // TURNED_JPEG
    stated = height * pitch(width * channels * spec.dtype.itemsize, method)
    frame_fault = (
        (codes // 0x1000000 ^ FRAME_START[0])
        | (frame ^ int.from_bytes(FRAME_START[1:], "little", signed=True))
        | (content ^ stated)
        | content // (limits.MAX_IMAGE_BYTES + 1)
        | content // (length * _BEST_RATIO + 1)
    )
    over = limits.MAX_IMAGE_PIXELS + 1
    fault = (
        (sum(words) & 0xFFFFFFFF)
        | (codes & 0xFF ^ DTYPES.index(spec.dtype))
        | (height // over | width // over | height * width // over | channels // 0x10000)
        | (method // JPEG_FILE | orientation // len(TURNS))
        | frame_fault * is_zstd
    )
    for stored, declared in zip((height, width, channels), spec.shape, strict=True):
        if declared is not None:
            fault = fault | stored ^ declared
    if not spec.jpegs:
        fault = fault | method // TURNED_JPEG
    return Header(height, width, channels, method, orientation, magic // 0x1000000 ^ VERSION, fault)


def nearest(target_positions: Any, source: Any, target: Any) -> Any:
    """The source pixel under the centre of each target pixel, along one axis."""
    return (2 * target_positions + 1) * source // (2 * target)


def turn(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Sets stored pixels upright."""
    transpose, flip_rows, flip_columns = TURNS[orientation]
    pixels = pixels.swapaxes(0, 1) if transpose else pixels
    return pixels[:: -1 if flip_rows else 1, :: -1 if flip_columns else 1]
