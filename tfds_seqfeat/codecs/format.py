"""The stored header, and the facts about decoding that both readers share."""

import dataclasses
import functools
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tfds_seqfeat import limits
from tfds_seqfeat.arrays.backend import Number, Shape

MAGIC = b"\x93SF"
VERSION = 1
DTYPES = tuple(map(np.dtype, ("u1", "u2", "f4", "i1", "i2", "i4", "i8", "u4")))

# The methods by which an image holds its pixels. A stored header names one of the first three.
# Plain files have no header, and RAW is an image that a user's function has decoded already.
METHODS = PLAIN, ROW_DIFFERENCES, TURNED_JPEG, JPEG_FILE, OTHER_FILE, RAW = range(6)
ZSTD_METHODS, JPEG_METHODS = (PLAIN, ROW_DIFFERENCES), (TURNED_JPEG, JPEG_FILE)
FILE_METHODS = (JPEG_FILE, OTHER_FILE)
# Row differences are taken on words of this many bytes.
WORD = 8
# A stored row is padded to a multiple of this many bytes, if its method is listed.
_ROW_ALIGNMENT = {ROW_DIFFERENCES: WORD}

HEADER = struct.Struct("<3sBIIIIBBB")
# The header and the first nine bytes of its payload, which readers check together.
WORDS = struct.Struct("<8i")
# zstd's magic number, then the descriptor: one segment, a 4-byte content size, a checksum.
FRAME_START = b"\x28\xb5\x2f\xfd\xa4"
# A zstd block holds at most 128 KiB and takes at least 4 bytes.
BEST_RATIO = 1 << 15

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
        shape: The height, width and channels, each None if it varies.
        dtype: The type of the values.
        labels: Whether the values are labels, which must never be rescaled or blended.
        headers: Whether its byte strings may start with our header.
        files: Whether its byte strings may be plain image files.
        name: What read errors call the field.
        raw: Whether its images may have been decoded already.
    """

    shape: Shape
    dtype: np.dtype
    labels: bool = False
    headers: bool = True
    files: bool = True
    name: str = "Image"
    raw: bool = False

    @property
    def channels(self) -> int | None:
        return self.shape[2]

    @property
    def one_label(self) -> bool:
        """Whether a pixel is one label, which a file may hold as a palette's index or as grey."""
        return self.labels and self.channels == 1

    @property
    def jpegs(self) -> bool:
        """Whether a JPEG can be decoded as it stands."""
        return self.files and self.dtype == np.uint8 and self.channels in (1, 3, None)

    @functools.cached_property
    def methods(self) -> tuple[int, ...]:
        """The methods that its images can have."""
        possible = {
            **dict.fromkeys(ZSTD_METHODS, self.headers),
            TURNED_JPEG: self.headers and self.jpegs,
            JPEG_FILE: self.jpegs,
            OTHER_FILE: self.files,
            RAW: self.raw,
        }
        return tuple(method for method in METHODS if possible[method])

    @functools.cached_property
    def method_table(self) -> np.ndarray:
        """For each value of a header's method byte: the row alignment, a zstd flag and a fault."""
        allowed = set(self.methods) - {*FILE_METHODS, RAW}
        rows = [(_ROW_ALIGNMENT.get(n, 1), n in ZSTD_METHODS, n not in allowed) for n in range(256)]
        return np.array(rows, np.int64)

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
    """What is known of an image without decoding it: numbers for one, or vectors for many.

    Attributes:
        height: Its height when it is upright.
        width: Its width when it is upright.
        channels: Its channels.
        method: One of `METHODS`.
        orientation: The EXIF orientation of a turned JPEG.
        pitch: The bytes from one row to the next, in a zstd or raw image.
    """

    height: Number
    width: Number
    channels: Number
    method: Number
    orientation: Number = 1
    pitch: Number = 0


def pitch(row_bytes: int, method: int) -> int:
    """Gives the bytes from one stored row to the next."""
    return row_bytes + -row_bytes % _ROW_ALIGNMENT.get(method, 1)


def pack(
    shape: Sequence[int], dtype: np.dtype, method: int, payload: bytes, orientation: int = 1
) -> bytes:
    height, width, channels = shape
    tail = (channels, DTYPES.index(dtype), method, orientation)
    start = HEADER.pack(MAGIC, VERSION, height, width, 0, *tail) + payload[:9]
    check = -sum(WORDS.unpack(start)) % 2**32
    return HEADER.pack(MAGIC, VERSION, height, width, check, *tail) + payload


def unpack(
    words: Sequence[Number],
    length: Number,
    spec: ImageSpec,
    look_up: Callable[[np.ndarray, Number], Sequence[Number]],
) -> tuple[Header, Number, Number]:
    """Reads and checks headers, by arithmetic that works on Python numbers and on int64 tensors.

    Args:
        words: The start of the byte string, as `WORDS` reads it.
        length: The length of the whole byte string.
        spec: What the field declares.
        look_up: Gives the entries of a table's row.

    Returns:
        The header, a fault of its version, and any other fault. A fault is 0 where all is well.
    """
    magic, height, width, _, channels, codes, frame, content = words
    method, orientation = codes // 0x100 & 0xFF, codes // 0x10000 & 0xFF
    alignment, is_zstd, method_fault = look_up(spec.method_table, method)
    row_bytes = width * channels * spec.dtype.itemsize
    row_pitch = row_bytes + -row_bytes % alignment
    frame_fault = (
        (codes // 0x1000000 ^ FRAME_START[0])
        | (frame ^ int.from_bytes(FRAME_START[1:], "little", signed=True))
        | (content ^ height * row_pitch)
        | content // (limits.MAX_IMAGE_BYTES + 1)
        | content // (length * BEST_RATIO + 1)
    )
    over = limits.MAX_IMAGE_PIXELS + 1
    fault = (
        (sum(words) & 0xFFFFFFFF)
        | (codes & 0xFF ^ DTYPES.index(spec.dtype))
        | (height // over | width // over | height * width // over | channels // 0x10000)
        | (method_fault | orientation // len(TURNS))
        | frame_fault * is_zstd
    )
    for stored, declared in zip((height, width, channels), spec.shape, strict=True):
        if declared is not None:
            fault = fault | stored ^ declared
    header = Header(height, width, channels, method, orientation, row_pitch & 0x7FFFFFFF)
    return header, magic // 0x1000000 ^ VERSION, fault


def turn(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Sets stored pixels upright."""
    transpose, flip_rows, flip_columns = TURNS[orientation]
    pixels = pixels.swapaxes(0, 1) if transpose else pixels
    return pixels[:: -1 if flip_rows else 1, :: -1 if flip_columns else 1]
