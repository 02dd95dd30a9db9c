"""The `Canvas` of NumPy: it finds each image's codec, and decodes into one padded array."""

import itertools
from collections.abc import Sequence

import numpy as np
import zstandard

from tfds_seqfeat.arrays import numpy_ops, recycling
from tfds_seqfeat.arrays.backend import PadValue
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs import jpeg, png, zstd
from tfds_seqfeat.codecs.codec import Codec, LazyImage
from tfds_seqfeat.codecs.format import Header, ImageSpec
from tfds_seqfeat.codecs.regions import Region
from tfds_seqfeat.codecs.tones import NO_TONES, Tones
from tfds_seqfeat.codecs.viewport import Interpolation, Viewport

_CODECS: dict[int, Codec] = {
    **dict.fromkeys(fmt.ZSTD_METHODS, zstd),
    **dict.fromkeys(fmt.JPEG_METHODS, jpeg),
    fmt.OTHER_FILE: png,
}
_DAMAGE = (zstandard.ZstdError, RuntimeError, OSError, ValueError)
# Images of up to this many bytes are decoded this many at a time.
_SMALL_BYTES, _SMALL_AT_ONCE = 16 << 10, 128
# Stacks of small images are worth a call each if they hold this many on average.
_LEAST_IN_A_STACK = 8


def read_header(data: bytes, spec: ImageSpec) -> Header:
    if spec.headers and data.startswith(fmt.MAGIC):
        return zstd.read_header(data, spec)
    if not spec.files:
        raise ValueError(spec.damaged)
    return (jpeg if spec.jpegs and data.startswith(fmt.JPEG_MAGIC) else png).read_header(data, spec)


def read_headers(images: np.ndarray, spec: ImageSpec) -> np.ndarray:
    each = [read_header(data, spec) for data in images]
    numbers = np.fromiter(itertools.chain.from_iterable(each), np.int32)
    return numbers.reshape(-1, len(Header._fields))


def hold(values: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, int]:
    """Makes a vector of raw images from padded ones. In NumPy each is an array, with no pitch."""
    return numpy_ops.separate(values, sizes), 0


def decode(data: bytes, spec: ImageSpec) -> np.ndarray:
    """Decodes one image into a writable array."""
    image = _decode(data, read_header(data, spec), spec, None, None)
    return image if image.flags.writeable and image.flags.c_contiguous else image.copy()


def paint(
    images: np.ndarray,
    headers: np.ndarray,
    spec: ImageSpec,
    tops: np.ndarray,
    canvas_size: Sequence[int],
    viewports: np.ndarray | None,
    interpolation: Interpolation,
    fill: PadValue = None,
    tones: Tones = NO_TONES,
) -> np.ndarray:
    dtype = tones.normalization.dtype if tones.normalization else spec.dtype
    canvas = recycling.full((*canvas_size, spec.channels or 0), dtype, fill)
    if viewports is None and _are_small_and_plain(headers):
        try:
            _paint_small(canvas, images, headers, tops)
        except _DAMAGE as error:
            raise ValueError(spec.damaged) from error
        return canvas
    known = list(map(Header._make, headers.tolist()))
    if viewports is None:
        for data, header, top in zip(images, known, tops.tolist(), strict=True):
            place = canvas[top : top + header.height, : header.width]
            out = place if header.width == canvas_size[1] else None
            image = _decode(data, header, spec, None, out)
            if image is not place:
                place[...] = image
        return canvas
    from tfds_seqfeat.codecs.painter import paint_viewports  # OpenCV takes a moment to import.

    def decode_region(i: int, region: Region | None) -> np.ndarray:
        return _decode(images[i], known[i], spec, region, None)

    viewport = Viewport.of(viewports, canvas.shape[2])
    if fill is not None and (interpolation == "nearest" or viewport.borders):
        # These leave out the pixels that are zero.
        for top, (height, width) in zip(
            tops.tolist(), viewport.sizes(numpy_ops).tolist(), strict=True
        ):
            canvas[top : top + height, :width] = 0
    paint_viewports(canvas, tops, decode_region, headers, viewport, interpolation, spec, tones)
    return canvas


def _are_small_and_plain(headers: np.ndarray) -> bool:
    height, _, _, method, _, pitch = headers.T
    return (
        len(method) > 1 and (method == fmt.PLAIN).all() and (height * pitch).max() <= _SMALL_BYTES
    )


def _paint_small(
    canvas: np.ndarray, images: np.ndarray, headers: np.ndarray, tops: np.ndarray
) -> None:
    """A stack of images that touch, and are as wide as the canvas, is unzipped into its place."""
    bottoms = tops + headers[:, 0]
    firsts = [0, *(np.flatnonzero(tops[1:] != bottoms[:-1]) + 1).tolist()]
    if len(firsts) * _LEAST_IN_A_STACK > len(images) or (headers[:, 1] != canvas.shape[1]).any():
        _copy_small(canvas, images, headers, tops)
        return
    for first, stop in itertools.pairwise([*firsts, len(images)]):
        zstd.decode_joined(images[first:stop].tolist(), canvas[tops[first] : bottoms[stop - 1]])


def _copy_small(
    canvas: np.ndarray, images: np.ndarray, headers: np.ndarray, tops: np.ndarray
) -> None:
    rows = canvas.reshape(len(canvas), canvas.shape[1] * canvas.shape[2])
    for first in range(0, len(images), _SMALL_AT_ONCE):
        some = slice(first, first + _SMALL_AT_ONCE)
        heights, widths = headers[some, 0], headers[some, 1] * canvas.shape[2]
        starts = numpy_ops.splits_from(heights * widths).tolist()
        values = np.empty(starts[-1], canvas.dtype)
        zstd.decode_joined(images[some].tolist(), values)
        each = zip(
            tops[some].tolist(), heights.tolist(), widths.tolist(), starts, starts[1:], strict=False
        )
        for top, height, width, start, stop in each:
            rows[top : top + height, :width] = values[start:stop].reshape(height, width)


def _decode(
    data: bytes | np.ndarray | LazyImage,
    header: Header,
    spec: ImageSpec,
    region: Region | None,
    out: np.ndarray | None,
) -> np.ndarray:
    if isinstance(data, LazyImage):
        return data.pixels(region)
    if isinstance(data, np.ndarray):
        return data if region is None else region.cut(data)
    try:
        image = _CODECS[header.method].decode(data, header, spec, region, out)
    except _DAMAGE as error:
        raise ValueError(spec.damaged) from error
    # A graph takes a plain file to have the size that its field declares.
    if region is None and image.shape[:2] != header[:2]:
        raise ValueError(spec.damaged)
    return image
