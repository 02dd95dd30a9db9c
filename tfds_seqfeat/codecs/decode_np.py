"""Decodes stored images with NumPy. `decode_tf` has the same functions for the graph."""

from __future__ import annotations

import functools
import io
import struct
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import imagecodecs
import numpy as np
import PIL.Image
import zstandard

from tfds_seqfeat.codecs import files, pixels
from tfds_seqfeat.codecs import format as fmt


class _Decompressor(threading.local):
    def __init__(self) -> None:
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstd = _Decompressor()


class Headers(NamedTuple):
    sizes: np.ndarray
    each: list[fmt.Header]


def read_header(data: bytes, spec: fmt.ImageSpec) -> fmt.Header:
    """The checked header of a stored image; for a plain file, what it would say."""
    if spec.headers and data.startswith(fmt.MAGIC) and len(data) >= fmt.WORDS.size:
        return _checked(spec)(data[: fmt.WORDS.size], 1 << len(data).bit_length())
    if not spec.files:
        raise ValueError(spec.damaged)
    if data.startswith(fmt.PNG_MAGIC) and len(data) >= 24:
        width, height = struct.unpack_from(">II", data, 16)
        files.check_size(height, width)
    else:
        try:
            width, height = files.open_image(io.BytesIO(data)).size
        except (ValueError, OSError) as error:
            raise ValueError(spec.damaged) from error
    if spec.shape[0] not in (None, height) or spec.shape[1] not in (None, width):
        raise ValueError(spec.damaged)
    method = fmt.JPEG_FILE if spec.jpegs and data.startswith(fmt.JPEG_MAGIC) else fmt.OTHER_FILE
    return fmt.Header(height, width, spec.channels, method, 1, 0, 0)


@functools.lru_cache(256)
def _checked(spec: fmt.ImageSpec) -> Callable[[bytes, int], fmt.Header]:
    """Images of one size and about one length have one answer, so it is kept."""

    @functools.lru_cache(4096)
    def check(start: bytes, length: int) -> fmt.Header:
        header = fmt.unpack(fmt.WORDS.unpack(start), length, spec)
        if header.version_fault or header.fault:
            raise ValueError(spec.too_new if header.version_fault else spec.damaged)
        return header

    return check


def read_headers(images: Sequence[bytes], spec: fmt.ImageSpec) -> Headers:
    each = [read_header(data, spec) for data in images]
    return Headers(np.array([header[:2] for header in each], np.int32).reshape(-1, 2), each)


def decode(data: bytes, spec: fmt.ImageSpec) -> np.ndarray:
    """One image, as a writable array."""
    image = _pixels(data, read_header(data, spec), spec, None)
    return image if image.flags.writeable and image.flags.c_contiguous else image.copy()


def paint(
    images: Sequence[bytes],
    headers: Headers,
    spec: fmt.ImageSpec,
    tops: np.ndarray,
    canvas_size: tuple[int, int],
    resized: np.ndarray | None,
) -> np.ndarray:
    """Decodes images onto one `[rows, width, channels]` array of zeros, each from its top row."""
    canvas = np.zeros((*canvas_size, spec.channels or 0), spec.dtype)
    sizes = (headers.sizes if resized is None else resized).tolist()
    for data, header, top, (height, width) in zip(
        images, headers.each, tops.tolist(), sizes, strict=True
    ):
        place = canvas[top : top + height, :width]
        if (height, width) == header[:2]:
            image = _pixels(data, header, spec, place if width == canvas_size[1] else None)
            if image is not place:
                place[...] = image
        elif place.size:
            place[...] = _resize(_reduced(data, header, spec, height, width), spec, height, width)
    return canvas


def _pixels(
    data: bytes, header: fmt.Header, spec: fmt.ImageSpec, out: np.ndarray | None
) -> np.ndarray:
    """Returns `out`, a contiguous array of the image's shape, if it could decode into it."""
    try:
        if header.method < fmt.TURNED_JPEG:
            return _from_zstd(data, header, spec.dtype, out)
        if header.method == fmt.OTHER_FILE:
            return _from_file(data, spec)
        if header.method == fmt.JPEG_FILE:
            return _from_jpeg(data, spec.channels, out)
        image = fmt.turn(_from_jpeg(data[fmt.HEADER.size :], header.channels), header.orientation)
    except (zstandard.ZstdError, RuntimeError, OSError, ValueError) as error:
        raise ValueError(spec.damaged) from error
    if image.shape != header[:3] or not data.startswith(fmt.JPEG_MAGIC, fmt.HEADER.size):
        raise ValueError(spec.damaged)
    return image


def _from_zstd(
    data: bytes, header: fmt.Header, dtype: np.dtype, out: np.ndarray | None
) -> np.ndarray:
    shape = header[:3]
    content = _zstd.decompress(memoryview(data)[fmt.HEADER.size :])
    if header.method == fmt.PLAIN or not content:
        return np.ndarray(shape, dtype, content)
    words = np.frombuffer(content, "<u8").reshape(header.height, -1)
    row_bytes = header.width * header.channels * dtype.itemsize
    if out is not None and row_bytes % fmt.WORD == 0:
        np.add.accumulate(words, out=out.reshape(header.height, -1).view("<u8"))
        return out
    return np.add.accumulate(words).view(np.uint8)[:, :row_bytes].view(dtype).reshape(shape)


def _from_jpeg(data: bytes, channels: int | None, out: np.ndarray | None = None) -> np.ndarray:
    colours = {1: "GRAYSCALE", 3: "RGB", None: None}[channels]
    try:
        image = imagecodecs.jpeg8_decode(data, outcolorspace=colours, out=out)
    except imagecodecs.Jpeg8Error:  # CMYK, which only stock TFDS stores.
        image = np.asarray(PIL.Image.open(io.BytesIO(data)).convert(pixels.MODES[channels or 3]))
        return np.atleast_3d(image)
    return np.atleast_3d(image) if out is None else out


def _from_file(data: bytes, spec: fmt.ImageSpec) -> np.ndarray:
    """A plain file. Stock TFDS stores any, so this converts as TensorFlow's decoder does."""
    if data.startswith(fmt.PNG_MAGIC):
        image = imagecodecs.png_decode(data)
    else:
        opened = files.open_image(io.BytesIO(data))
        image = np.asarray(opened.convert(pixels.MODES[files.samples(opened, b"").channels]))
    if spec.dtype == np.float32:
        return np.ascontiguousarray(pixels.with_channels(image, 4)).view(np.float32)
    if image.dtype != spec.dtype:
        image = (image >> 8 if image.itemsize == 2 else image * np.uint16(257)).astype(spec.dtype)
    return pixels.with_channels(image, spec.channels)


def _reduced(
    data: bytes, header: fmt.Header, spec: fmt.ImageSpec, height: int, width: int
) -> np.ndarray:
    """The image, or for a JPEG its smallest cheap reduction that is at least this large."""
    if header.method not in (fmt.TURNED_JPEG, fmt.JPEG_FILE) or spec.labels:
        return _pixels(data, header, spec, None)
    start = fmt.HEADER.size if header.method == fmt.TURNED_JPEG else 0
    mode = pixels.MODES[header.channels]
    try:
        image = PIL.Image.open(io.BytesIO(data[start:]))
        image.draft(mode, (height, width) if fmt.TURNS[header.orientation][0] else (width, height))
        return fmt.turn(np.atleast_3d(np.asarray(image.convert(mode))), header.orientation)
    except OSError as error:
        raise ValueError(spec.damaged) from error


def _resize(image: np.ndarray, spec: fmt.ImageSpec, height: int, width: int) -> np.ndarray:
    if spec.labels:
        rows = fmt.nearest(np.arange(height), image.shape[0], height)
        return image[rows][:, fmt.nearest(np.arange(width), image.shape[1], width)]

    def scale(plane: np.ndarray) -> np.ndarray:
        resized = PIL.Image.fromarray(plane).resize((width, height), PIL.Image.Resampling.BILINEAR)
        return np.asarray(resized)

    if image.dtype == np.uint8 and image.shape[2] == 3:
        return scale(image)
    planes = np.stack([scale(plane) for plane in np.moveaxis(image, 2, 0).astype("f4")], 2)
    return planes if spec.dtype.kind == "f" else np.rint(planes)
