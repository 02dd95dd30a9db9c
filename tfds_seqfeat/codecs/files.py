"""Opens image files of any kind, and says what their headers hold."""

from __future__ import annotations

import contextlib
import io
import os
import struct
from collections.abc import Iterator
from typing import IO, Any

import PIL.Image
import PIL.ImageSequence
from etils import epath

from tfds_seqfeat import limits

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF")
_ORIENTATION, _BITS_PER_SAMPLE = 0x0112, 0x0102


def is_file(value: Any) -> bool:
    """Whether `value` is a path, a file's bytes or a file object."""
    kinds = (str, os.PathLike, bytes, bytearray, memoryview)
    return isinstance(value, kinds) or hasattr(value, "read")


@contextlib.contextmanager
def reading(value: Any) -> Iterator[bytes]:
    """Gives a file's bytes. Whatever then goes wrong is a `ValueError` that names the file."""
    is_path = isinstance(value, str | os.PathLike)
    name = os.fspath(value) if is_path else getattr(value, "name", None)
    prefix = f"{name}: " if isinstance(name, str) else ""
    try:
        if is_path:
            yield epath.Path(value).read_bytes()
        else:
            yield bytes(value.read() if hasattr(value, "read") else value)
    except ValueError as error:
        raise ValueError(f"{prefix}{error}") from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise errors of many kinds on damaged files.
        raise ValueError(
            f"{prefix}the file cannot be read ({error}). Replace it, or leave it out."
        ) from error


def open_image(stream: IO[bytes]) -> PIL.Image.Image:
    """Reads a file's header, going by its content and not its name."""
    try:
        image = PIL.Image.open(stream, formats=FORMATS)
    except PIL.UnidentifiedImageError:
        stream.seek(0)
        start = stream.read(16)
        cause = f"starts with {start!r}" if start else "is empty"
        raise ValueError(
            f"not a readable image: the file {cause}. Replace it with a whole "
            f"{', '.join(FORMATS[:-1])} or {FORMATS[-1]} file, or leave it out."
        ) from None
    except PIL.Image.DecompressionBombError as error:
        raise ValueError(f"too many pixels. {error} Scale it down or cut it into tiles.") from None
    check_size(image.height, image.width)
    return image


def check_size(height: int, width: int) -> None:
    if max(height * width, height, width) > limits.MAX_IMAGE_PIXELS:
        raise ValueError(
            f"too many pixels: {height}x{width} is over the limit of "
            f"{limits.MAX_IMAGE_PIXELS:,}. Scale it down or cut it into tiles."
        )


def is_animation(image: PIL.Image.Image) -> bool:
    """A camera's MPO file holds further pictures too, but they are no frames."""
    return image.format != "MPO" and getattr(image, "is_animated", False)


def frames(value: Any) -> Iterator[PIL.Image.Image]:
    """The frames of an animation, given as a file or PIL image, one at a time."""
    if is_file(value):
        with reading(value) as data:
            yield from frames(open_image(io.BytesIO(data)))
    elif isinstance(value, PIL.Image.Image) and not is_animation(value):
        yield value
    else:
        many = PIL.ImageSequence.Iterator(value) if isinstance(value, PIL.Image.Image) else value
        for frame in many:
            check_size(frame.height, frame.width)
            yield frame.copy()


def orientation(image: PIL.Image.Image) -> int:
    value = image.getexif().get(_ORIENTATION)
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


def sample_bits(image: PIL.Image.Image, start: bytes) -> int:
    """Bits for each sample in a PNG or TIFF file, which Pillow's mode does not always show."""
    if image.format == "PNG" and start:
        return start[24]
    if image.format == "TIFF" and start:
        return max(image.tag_v2.get(_BITS_PER_SAMPLE, (1,)))  # type: ignore[attr-defined]
    return 8


def is_portable_jpeg(data: bytes) -> bool:
    """Whether every libjpeg build decodes this file: 8 bits, Huffman coded, with its end marker."""
    at, portable = 2, False
    while at + 5 <= len(data) and data[at] == 0xFF:
        marker, length = struct.unpack_from(">BH", data, at + 1)
        if marker == 0xDA:  # Start of scan.
            return portable and data.rfind(b"\xff\xd9") > at
        if marker in (0xC0, 0xC1, 0xC2):  # Baseline, extended or progressive frame.
            portable = data[at + 4] == 8
        at += 1 if marker == 0xFF else 2 + length
    return False
