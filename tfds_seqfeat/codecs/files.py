"""Opens image files of any kind, and says what their headers hold."""

import contextlib
import io
import os
import struct
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import imagecodecs
import numpy as np
import PIL.Image
from etils import epath

from tfds_seqfeat import limits
from tfds_seqfeat.codecs import signatures

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF")
MANY_FRAMES_REMEDY = (
    "In a builder, yield it for sf.Video or sf.Sequence(sf.Image(...)). In a folder, such a file "
    "is a sequence, so keep it apart from still images."
)
_ORIENTATION = 0x0112
_START_OF_SCAN = 0xDA
# TIFF tags.
_BITS, _PHOTOMETRIC, _SAMPLES, _SAMPLE_FORMAT = 258, 262, 277, 339


def is_file(value: Any) -> bool:
    """Whether `value` is a path, a file's bytes or a file object."""
    kinds = (str, os.PathLike, bytes, bytearray, memoryview)
    return isinstance(value, kinds) or hasattr(value, "read")


@contextlib.contextmanager
def opened(value: Any) -> Iterator[tuple[IO[bytes], bytes]]:
    """Gives a file as a stream, with its first bytes. Its errors are those of `naming_errors`."""
    with naming_errors(value):
        if not isinstance(value, str | os.PathLike):
            file: Any = io.BytesIO(value.read() if hasattr(value, "read") else value)
        elif "://" in os.fspath(value):
            file = io.BytesIO(epath.Path(value).read_bytes())
        else:
            file = open(value, "rb")  # noqa: SIM115
        with file as stream:
            start = stream.read(signatures.START_BYTES)
            stream.seek(0)
            yield stream, start


@contextlib.contextmanager
def naming_errors(file: object) -> Iterator[None]:
    """Whatever goes wrong in reading a file becomes a `ValueError` that names it."""
    name = os.fspath(file) if isinstance(file, str | os.PathLike) else getattr(file, "name", None)
    prefix = f"{name}: " if isinstance(name, str) else ""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{prefix}{error}") from None
    except MemoryError, ModuleNotFoundError:
        raise
    except Exception as error:  # Decoders raise errors of many kinds on damaged files.
        raise ValueError(
            f"{prefix}the file cannot be read ({error}). Replace it, or leave it out."
        ) from error


def open_image(stream: IO[bytes]) -> PIL.Image.Image:
    """Reads a file's header with Pillow, going by its content and not its name."""
    try:
        image = PIL.Image.open(stream, formats=FORMATS)
    except PIL.UnidentifiedImageError:
        stream.seek(0)
        raise ValueError(_why_unread(stream.read(signatures.START_BYTES))) from None
    except PIL.Image.DecompressionBombError as error:
        raise ValueError(f"too many pixels. {error} Scale it down or cut it into tiles.") from None
    check_size(image.height, image.width)
    return image


def _why_unread(start: bytes) -> str:
    kind = signatures.format_of(start)
    if kind in signatures.VIDEOS:
        return f"this is a video, not one image. {MANY_FRAMES_REMEDY}"
    if kind in signatures.UNREAD:
        return f"{kind} files are not read. {signatures.UNREAD[kind]}, or leave it out."
    if kind == "TIFF":
        return "a TIFF file that is damaged, or in colours that are not read. Save it as RGB."
    cause = f"starts with {start[:16]!r}" if start else "is empty, or was not rewound"
    return (
        f"not a readable image: the file {cause}. Replace it with a whole {', '.join(FORMATS)}, "
        f"PFM or .npy file, or leave it out."
    )


def check_size(height: int, width: int) -> None:
    if max(height * width, height, width) > limits.MAX_IMAGE_PIXELS:
        raise ValueError(
            f"too many pixels: {height}x{width} is over the limit of "
            f"{limits.MAX_IMAGE_PIXELS:,}. Scale it down or cut it into tiles."
        )


def is_animation(image: PIL.Image.Image) -> bool:
    """A camera's MPO file holds further pictures too, but they are no frames."""
    return image.format != "MPO" and getattr(image, "is_animated", False)


def unread_file(image: PIL.Image.Image) -> bytes | None:
    """The file behind a PIL image that is not loaded yet. It may hold more than Pillow gives."""
    stream = getattr(image, "fp", None)
    has_tiles = image.format in ("PNG", "TIFF", "PPM") and getattr(image, "tile", None)
    if not stream or not (has_tiles or image.format == "AVIF"):  # An AVIF lets go of it on loading.
        return None
    position = stream.tell()
    stream.seek(0)
    data = stream.read()
    stream.seek(position)
    return data


def may_be_turned(image: PIL.Image.Image, data: bytes) -> bool:
    """Rules out most PNG files, which Pillow would decode to look for an orientation."""
    in_header = any("xmp" in key.lower() or "exif" in key for key in map(str, image.info))
    return image.format != "PNG" or in_header or b"eXIf" in data


def orientation(image: PIL.Image.Image) -> int:
    value = image.getexif().get(_ORIENTATION)
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


class Samples(NamedTuple):
    """How a file's stored values differ from what Pillow gives.

    Attributes:
        dtype: what holds the stored values.
        channels: the fewest that lose nothing.
        stretch: the factor by which Pillow scales values up to fill its own range.
        beyond_pillow: Pillow drops low bits, the sign or a band.
    """

    dtype: str
    channels: int
    stretch: float
    beyond_pillow: bool


def samples(image: PIL.Image.Image, start: bytes) -> Samples:
    """For an image that is not loaded yet. `start` is its file's first bytes, if it has one."""
    bands, wide = len(image.getbands()), image.mode.startswith("I")
    channels = (1 if PIL.Image.getmodebase(image.mode) == "L" else 3) + image.has_transparency_data
    top = 0xFFFF if wide else 0xFF  # The largest stored value.
    kind, tags = "f" if image.mode == "F" else "u", {}
    if start and image.format == "PNG":
        top = 2 ** start[24] - 1
    elif start and image.format == "PPM" and image.tile[0].codec_name != "raw":  # type: ignore[attr-defined]
        top = top if image.mode == "1" else image.tile[0].args[-1]  # type: ignore[attr-defined]
    elif start and image.format == "AVIF" and (data := unread_file(image)):
        top = 2 ** avif_bits(data) - 1
    elif start and image.format == "TIFF":
        tags = image.tag_v2  # type: ignore[attr-defined]
        top = 2 ** max(tags.get(_BITS, (1,))) - 1
        kind = "i" if 2 in tags.get(_SAMPLE_FORMAT, ()) else kind
    extra = tags.get(_PHOTOMETRIC) in (1, 2) and tags.get(_SAMPLES, 1) > bands
    size = 4 if kind == "f" or top > 0xFFFF else 2 if top > 0xFF else 1
    stretched = image.mode == "L" or (image.format == "PPM" and image.mode != "1")
    return Samples(
        np.dtype(f"{kind}{size}").name,
        tags[_SAMPLES] if extra else channels,
        max((0xFFFF if wide else 0xFF) / top, 1) if stretched else 1,
        extra or (size > 1 and not (wide or kind == "f")) or (kind, size) in (("i", 1), ("u", 4)),
    )


def avif_bits(data: bytes) -> int:
    return imagecodecs.avif_info(data)["bitspersample"]


class JpegFrame(NamedTuple):
    """What a JPEG's frame header says."""

    bits: int
    height: int
    width: int


def _jpeg_segments(data: bytes) -> Iterator[tuple[int, int]]:
    """Yields each marker with its position, up to the start of the first scan."""
    at = 2 if data.startswith(b"\xff\xd8") else len(data)
    while at + 9 <= len(data) and data[at] == 0xFF:
        marker, length = struct.unpack_from(">BH", data, at + 1)
        yield marker, at
        if marker == _START_OF_SCAN:
            return
        at += 1 if marker == 0xFF else 2 + length


def jpeg_frame(data: bytes) -> JpegFrame | None:
    """Finds the frame header of a baseline, extended or progressive JPEG."""
    for marker, at in _jpeg_segments(data):
        if marker in (0xC0, 0xC1, 0xC2):
            bits, height, width = struct.unpack_from(">BHH", data, at + 4)
            return JpegFrame(bits, height, width)
    return None


def is_portable_jpeg(data: bytes) -> bool:
    """Whether every libjpeg build decodes this file: 8 bits, Huffman coded, with its end marker."""
    frame, scan = jpeg_frame(data), dict(_jpeg_segments(data)).get(_START_OF_SCAN, len(data))
    return frame is not None and frame.bits == 8 and data.rfind(b"\xff\xd9") > scan
