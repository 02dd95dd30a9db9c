"""The `Codec` of JPEG files, plain or behind a header that says how to turn them upright."""

import io

import imagecodecs
import numpy as np
import PIL.Image

from tfds_seqfeat.codecs import files, pixels, png
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs.format import Header, ImageSpec
from tfds_seqfeat.codecs.regions import Region


def read_header(data: bytes, spec: ImageSpec) -> Header:
    return png.file_header(*_size(data, spec), spec, fmt.JPEG_FILE)


def _size(file: bytes, spec: ImageSpec) -> tuple[int, int]:
    """Pillow is slower, but steps over stray bytes between the markers, as libjpeg does."""
    frame = files.jpeg_frame(file)
    return (frame.height, frame.width) if frame else png.size_by_pillow(file, spec)


def decode(
    data: bytes, header: Header, spec: ImageSpec, region: Region | None, out: np.ndarray | None
) -> np.ndarray:
    if header.method == fmt.JPEG_FILE and region is None:
        return _whole(data, spec.channels, out)
    file = data if header.method == fmt.JPEG_FILE else data[fmt.HEADER.size :]
    if header.method == fmt.TURNED_JPEG:
        stored = header[1::-1] if fmt.TURNS[header.orientation][0] else header[:2]
        if _size(file, spec) != stored:
            raise ValueError("the JPEG is not the one that its header describes")
    if region is None:
        return fmt.turn(_whole(file, header.channels), header.orientation)
    if region.reduction > 1:
        return region.cut(_reduced(file, header.channels, int(region.reduction)))
    return region.cut(_whole(file, header.channels))


def _whole(data: bytes, channels: int | None, out: np.ndarray | None = None) -> np.ndarray:
    colours = {1: "GRAYSCALE", 3: "RGB", None: None}[channels]
    try:
        image = imagecodecs.jpeg8_decode(data, outcolorspace=colours, out=out)
    except imagecodecs.Jpeg8Error:  # CMYK, which only stock TFDS stores.
        image = np.asarray(PIL.Image.open(io.BytesIO(data)).convert(pixels.MODES[channels or 3]))
        return np.atleast_3d(image)
    return np.atleast_3d(image) if out is None else out


def _reduced(data: bytes, channels: int, reduction: int) -> np.ndarray:
    import cv2

    flags = getattr(cv2, f"IMREAD_REDUCED_GRAYSCALE_{reduction}") | cv2.IMREAD_IGNORE_ORIENTATION
    colours = cv2.IMREAD_COLOR_RGB if channels == 3 else cv2.IMREAD_GRAYSCALE
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags | colours)
    if image is None:
        raise ValueError("the JPEG cannot be decoded")
    return np.atleast_3d(image)
