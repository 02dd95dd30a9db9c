"""The `Codec` of PNG, and of the other plain files that stock TFDS stores."""

import io
import struct

import imagecodecs
import numpy as np

from tfds_seqfeat.codecs import files, pixels
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs.format import Header, ImageSpec
from tfds_seqfeat.codecs.regions import Region


def read_header(data: bytes, spec: ImageSpec) -> Header:
    if data.startswith(fmt.PNG_MAGIC) and len(data) >= 24:
        width, height = struct.unpack_from(">II", data, 16)
    else:
        height, width = size_by_pillow(data, spec)
    return file_header(height, width, spec, fmt.OTHER_FILE)


def size_by_pillow(data: bytes, spec: ImageSpec) -> tuple[int, int]:
    try:
        image = files.open_image(io.BytesIO(data))
    except (ValueError, OSError) as error:
        raise ValueError(spec.damaged) from error
    return image.height, image.width


def file_header(height: int, width: int, spec: ImageSpec, method: int) -> Header:
    """Gives the header of a plain file, if the field allows its size."""
    files.check_size(height, width)
    if spec.shape[0] not in (None, height) or spec.shape[1] not in (None, width):
        raise ValueError(spec.damaged)
    return Header(height, width, spec.channels or 0, method)


def decode(
    data: bytes, header: Header, spec: ImageSpec, region: Region | None, out: np.ndarray | None
) -> np.ndarray:
    image = _whole(data, spec)
    return image if region is None else region.cut(image)


def _whole(data: bytes, spec: ImageSpec) -> np.ndarray:
    """Stock TFDS stores a file of any mode, so this converts it as TensorFlow's decoder does."""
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
