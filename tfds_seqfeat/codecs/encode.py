"""Makes the byte string that is stored for one image."""

import dataclasses
import io
import struct
import threading
from collections.abc import Callable

import imagecodecs
import numpy as np
import PIL.Image
import zstandard

from tfds_seqfeat import limits
from tfds_seqfeat.codecs import files, pixels
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs.scaling import Scaling
from tfds_seqfeat.codecs.value_files import open_values

# Row differences save too little on a smaller image.
_SMALL_BYTES = 2048
_JPEG_QUALITY = 95
_JPEG_MAX_SIDE = 65500


class _Compressors(threading.local):
    def __init__(self) -> None:
        def level_one(**tuning: int) -> zstandard.ZstdCompressor:
            settings = zstandard.ZstdCompressionParameters.from_level(1, write_checksum=1, **tuning)
            return zstandard.ZstdCompressor(compression_params=settings)

        self.plain = level_one()
        # Differences of a photo have few repeats to find; the entropy coder does the work.
        self.differences = level_one(min_match=7, hash_log=8)


_compressors = _Compressors()


class Stored(bytes):
    """What `encode` gave for this very field, to be stored without a second look."""


@dataclasses.dataclass(frozen=True)
class Storing:
    """How images are stored.

    Attributes:
        encoding_format: As in `sf.Image`.
        apply_exif: As in `sf.Image`.
        quality: The JPEG quality. If it is given, JPEG files are encoded again too.
        scaling: How images are resized first.
    """

    encoding_format: str | None = None
    apply_exif: bool = True
    quality: int | None = None
    scaling: Scaling | None = None

    def keeps_jpeg(self, height: int, width: int) -> bool:
        """Says whether a JPEG of this size may stay as it is."""
        is_scaled = self.scaling and self.scaling.size_for(height, width) != (height, width)
        return self.encoding_format in (None, "jpeg") and not self.quality and not is_scaled

    def before_scaling(self, spec: fmt.ImageSpec) -> fmt.ImageSpec:
        """A declared height and width are those after scaling, so the input may have any."""
        if self.scaling is None:
            return spec
        return dataclasses.replace(spec, shape=(None, None, spec.channels))


def encode(
    value: object,
    spec: fmt.ImageSpec,
    storing: Storing,
    if_turned: Callable[[object], None] | None = None,
) -> bytes:
    """Encodes an array, path, file object, file's bytes or PIL image, or raises `ValueError`.

    `if_turned` is called with `value` if that has an EXIF orientation.
    """
    if isinstance(value, Stored):
        return bytes(value)
    if isinstance(value, PIL.Image.Image):
        value = files.unread_file(value) or value
    unscaled = storing.before_scaling(spec)
    if isinstance(value, PIL.Image.Image):
        with files.naming_errors(None):
            if if_turned and files.orientation(value) != 1:
                if_turned(value)
            array = pixels.from_pil(value, b"", unscaled, storing.apply_exif)
        return _encode_array(array, spec, storing)
    if isinstance(value, np.ndarray) or not files.is_file(value):
        return _encode_array(pixels.from_array(value, unscaled), spec, storing)
    with files.opened(value) as (stream, start):
        if start.startswith(fmt.MAGIC):
            raise ValueError("these bytes are a stored image. Decode them, and yield the array.")
        if file := open_values(stream, start):
            if if_turned and file.orientation != 1:
                if_turned(value)
            array = pixels.from_value_file(file, unscaled, storing.apply_exif)
        else:
            data = stream.read()
            image = files.open_image(io.BytesIO(data))
            if if_turned and files.may_be_turned(image, data) and files.orientation(image) != 1:
                if_turned(value)
            if kept := _keep_jpeg(image, data, spec, storing):
                return kept
            array = pixels.from_pil(image, data, unscaled, storing.apply_exif)
        return _encode_array(array, spec, storing)


def _encode_array(array: np.ndarray, spec: fmt.ImageSpec, storing: Storing) -> bytes:
    if storing.scaling:
        array = storing.scaling.apply(array, spec.labels)
        pixels.check_shape(array.shape, spec)
    if storing.encoding_format in ("png", "jpeg"):
        return _plain_file(array, storing.encoding_format, storing.quality or _JPEG_QUALITY)
    if not (spec.labels or array.nbytes <= _SMALL_BYTES or len(array) == 1 or _is_flat(array)):
        stored = _zstd(array, fmt.ROW_DIFFERENCES)
        if len(stored) < array.nbytes:  # Noise gains nothing that would pay for undoing them.
            return stored
    return _zstd(array, fmt.PLAIN)


def _keep_jpeg(
    image: PIL.Image.Image, data: bytes, spec: fmt.ImageSpec, storing: Storing
) -> bytes | None:
    """What to store if the file is a JPEG that needs no conversion."""
    channels = {"L": 1, "RGB": 3}.get(image.mode, 0)
    if not spec.jpegs or not data.startswith(fmt.JPEG_MAGIC):
        return None
    if not channels or spec.channels not in (channels, None) or not files.is_portable_jpeg(data):
        return None
    orientation = files.orientation(image) if storing.apply_exif else 1
    if orientation != 1 and storing.encoding_format:
        return None
    width, height = image.size
    shape = (width, height, channels) if fmt.TURNS[orientation][0] else (height, width, channels)
    if not storing.keeps_jpeg(*shape[:2]):
        return None
    pixels.check_shape(shape, spec)
    image.draft(image.mode, (1, 1))  # An eighth of the size still reads every byte.
    image.load()
    return (
        data
        if orientation == 1
        else fmt.pack(shape, spec.dtype, fmt.TURNED_JPEG, data, orientation)
    )


def _plain_file(array: np.ndarray, encoding_format: str, quality: int) -> bytes:
    height, width, channels = array.shape
    if not array.size or (encoding_format == "jpeg" and max(height, width) > _JPEG_MAX_SIDE):
        raise ValueError(
            f"a {encoding_format} file cannot hold an image of {height}x{width}. Leave "
            f"encoding_format unset, and it is stored as zstd."
        )
    array = np.ascontiguousarray(array)
    if encoding_format == "png":
        # As in stock TFDS, a float is the four bytes of an RGBA pixel.
        array = array.view(np.uint8) if array.dtype == "f4" else array
        return bytes(imagecodecs.png_encode(array[..., 0] if array.shape[2] == 1 else array))
    # Pillow gives the same bytes, but holds the GIL.
    return bytes(imagecodecs.jpeg8_encode(array[..., 0] if channels == 1 else array, level=quality))


def _zstd(array: np.ndarray, method: int) -> bytes:
    height, width, channels = array.shape
    row_bytes = width * channels * array.itemsize
    pitch = fmt.pitch(row_bytes, method)
    if height * pitch > limits.MAX_IMAGE_BYTES:
        raise ValueError(
            f"an image of shape {array.shape} takes {height * pitch:,} bytes, over the limit of "
            f"{limits.MAX_IMAGE_BYTES:,}. Scale it down or cut it into tiles."
        )
    rows = np.ascontiguousarray(array).reshape(height, width * channels).view(np.uint8)
    if method == fmt.PLAIN:
        frame = _compressors.plain.compress(rows.reshape(-1).data)
    else:
        frame = _compressors.differences.compress(_row_differences(rows, pitch).data)
    # zstd picks the shortest frame header. One fixed layout lets a graph check it.
    blocks = memoryview(frame)[zstandard.frame_header_size(frame) :]
    payload = b"".join([fmt.FRAME_START, struct.pack("<I", height * pitch), blocks])
    return fmt.pack(array.shape, array.dtype, method, payload)


def _is_flat(array: np.ndarray) -> bool:
    """Whether most pixels repeat their neighbour, as in masks and drawings but not photos."""
    sample = array[:: max(len(array) // 8, 1)]
    return int(np.count_nonzero(sample[:, 1:] != sample[:, :-1])) * 8 < sample.size


def _row_differences(rows: np.ndarray, pitch: int) -> np.ndarray:
    if pitch != rows.shape[1]:
        widened = np.zeros((len(rows), pitch), np.uint8)
        widened[:, : rows.shape[1]] = rows
        rows = widened
    words = rows.view("<u8")
    differences = np.empty_like(words)
    differences[0] = words[0]
    np.subtract(words[1:], words[:-1], out=differences[1:])
    return differences
