"""Resamples decoded pixels straight into their place in a batch, in NumPy.

`nearest` and `smooth` take maps that only crop, scale and flip. Their `_turned` versions take any.
OpenCV does the work: it is the fastest of the libraries that have wheels for every platform, and it
frees the GIL.
"""

import functools
import math
from collections.abc import Callable

import cv2
import numpy as np
import PIL.Image

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs import regions, wide_integers
from tfds_seqfeat.codecs.antialias import antialiased
from tfds_seqfeat.codecs.regions import Region
from tfds_seqfeat.codecs.viewport import Interpolation, pixels_under
from tfds_seqfeat.data.affine import Affine

# Our threads already use every core, and OpenCV's own can hang a forked process.
cv2.setNumThreads(0)

_OPENCV_DTYPES = tuple(map(np.dtype, ("u1", "u2", "f4")))
_OPENCV_MOST_PIXELS_A_SIDE, _OPENCV_MOST_CHANNELS = 32766, 4
_ROUNDING = 1e-6
# As `viewport.TIE`, but for OpenCV, which works out places in 32 bits.
_TIE = 2e-3
# OpenCV is three times as slow where it repeats an edge itself. So the edge is repeated for it, as
# far as a kernel reaches. What lies further out is filled afterwards.
_RIM = 3


def nearest(place: np.ndarray, image: np.ndarray, viewport: tuple[float, ...]) -> None:
    """Gives each pixel of `place`, which holds zeros, the value under its centre.

    Most of an instance mask is zeros, so only the box around its other values is resampled.
    """
    rows, columns = _sources(viewport, image.shape[:2])
    if rows[0] > rows[-1]:
        rows, place = rows[::-1], place[::-1]
    top, first = int(rows[0]), image[rows[0] : rows[-1] + 1]
    if not first.flags.c_contiguous:
        first = first.copy()
    bits = first.reshape(len(first), -1).view(np.uint8)
    words = bits.view(np.uint64) if bits.shape[1] % 8 == 0 else bits
    (filled,) = np.bitwise_or.reduce(words, 1).nonzero()
    if not len(filled):
        return
    low, high = int(filled[0]), int(filled[-1]) + 1
    across = np.bitwise_or.reduce(words[low:high], 0).view(np.uint8).reshape(image.shape[1], -1)
    (used,) = across.any(1).take(columns).nonzero()
    if not len(used):
        return
    left, right = int(used[0]), int(used[-1]) + 1
    start, stop = rows.searchsorted((top + low, top + high)).tolist()
    narrow = first[low:high].take(columns[left:right], 1)
    place[start:stop, left:right] = narrow.take(rows[start:stop] - (top + low), 0)


@functools.lru_cache(16)
def _sources(viewport: tuple[float, ...], stored: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """The masks of one photo share these rows and columns."""
    return tuple(
        np.asarray(
            pixels_under(
                numpy_ops, viewport[axis], viewport[2 + axis], int(viewport[4 + axis]), stored[axis]
            ),
            np.intp,
        )
        for axis in (0, 1)
    )


def smooth(
    place: np.ndarray, pixels: np.ndarray, region: Region, orientation: int, kernel: Interpolation
) -> None:
    """Fills `place` from the decoded pixels of a region, whose members are Python numbers here."""
    (height, width), in_place = region.size, suits_opencv(pixels) and orientation <= 1
    is_copy = pixels.shape[:2] == (height, width) and all(
        abs(step - 1) < 1e-9 and abs(offset) < _ROUNDING
        for step, offset in zip(region.step, region.offset, strict=True)
    )
    is_huge = max(*pixels.shape, height, width) > _OPENCV_MOST_PIXELS_A_SIDE
    is_small = height * width <= regions.EXACT_PIXELS
    if is_copy and in_place and region.mirrored:
        cv2.flip(pixels, 1, place)
        return
    if is_copy:
        result = pixels
    elif is_huge or kernel == "bicubic" or (kernel == "bilinear" and is_small):
        result = _by_pillow(pixels, region, kernel)
    elif in_place:
        _by_opencv(pixels, region, bool(region.mirrored), place)
        return
    else:

        def resized(part: np.ndarray) -> np.ndarray:
            out = np.empty((height, width, part.shape[2]), part.dtype)
            return _by_opencv(part, region, False, out)

        result = resized(pixels) if suits_opencv(pixels) else _by_planes(pixels, resized)
    place[...] = fmt.turn(result, orientation)[:, :: -1 if region.mirrored else 1]


def suits_opencv(pixels: np.ndarray) -> bool:
    return pixels.dtype in _OPENCV_DTYPES and pixels.shape[2] <= _OPENCV_MOST_CHANNELS


def _by_planes(pixels: np.ndarray, resample: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Resamples each channel as float32, and gives values that the pixels' own dtype holds."""
    dtype = pixels.dtype
    lowest = pixels.min(keepdims=True) if wide_integers.is_wide(dtype) else None
    floats = pixels if lowest is None else wide_integers.to_floats(numpy_ops, pixels, lowest)
    planes = np.dsplit(floats, pixels.shape[2])
    result = np.dstack([resample(np.ascontiguousarray(plane, np.float32)) for plane in planes])
    if lowest is not None:
        return wide_integers.from_floats(numpy_ops, result, lowest, dtype)
    if dtype.kind == "f":
        return result
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.rint(result).clip(least, most)


def _warp_into(
    out: np.ndarray,
    pixels: np.ndarray,
    back: Affine,
    kernel: int,
    border: int = cv2.BORDER_REPLICATE,
) -> np.ndarray:
    """Fills `out`, whose points `back` takes to `pixels`. `kernel` and `border` are OpenCV's."""
    (down, across), (top, left) = back.scale, back.shift
    by_column, by_row = (0.0, 0.0) if back.cross is None else back.cross
    # OpenCV puts a pixel's centre at its index, and we put it half a pixel further.
    left, top = left + (across + by_row - 1) / 2, top + (down + by_column - 1) / 2
    matrix = np.array([[across, by_row, left], [by_column, down, top]])
    flags = kernel | cv2.WARP_INVERSE_MAP
    cv2.warpAffine(pixels, matrix, out.shape[1::-1], out, flags, border)
    return out


def _by_opencv(pixels: np.ndarray, region: Region, mirrored: bool, out: np.ndarray) -> np.ndarray:
    pixels, (rows, columns) = antialiased(pixels, region)
    (top, left), (down, across) = region.offset, region.step
    if mirrored:
        left, across = left + across * region.size[1], -across
    # For one image, Python's own numbers are far faster than arrays.
    back = Affine((down / rows, across / columns), (top / rows, left / columns))
    return _warp_into(out, pixels, back, cv2.INTER_LINEAR)


def _by_pillow(pixels: np.ndarray, region: Region, kernel: Interpolation) -> np.ndarray:
    (top, left), (height, width) = region.offset, region.size
    bottom, right = top + region.step[0] * height, left + region.step[1] * width
    # Pillow takes no box that reaches beyond the image.
    beyond = math.ceil(max(-top, -left, bottom - len(pixels), right - pixels.shape[1]) - _ROUNDING)
    if beyond > 0:
        pixels = np.pad(pixels, [(beyond, beyond), (beyond, beyond), (0, 0)], "edge")
        top, left, bottom, right = (edge + beyond for edge in (top, left, bottom, right))
    box = (max(left, 0), max(top, 0), min(right, pixels.shape[1]), min(bottom, len(pixels)))
    filters = PIL.Image.Resampling
    chosen = filters.BICUBIC if kernel == "bicubic" else filters.BILINEAR

    def resized(array: np.ndarray) -> np.ndarray:
        return np.asarray(PIL.Image.fromarray(array).resize((width, height), chosen, box))

    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return resized(pixels)
    return _by_planes(pixels, lambda plane: resized(plane[..., 0]))


def nearest_turned(place: np.ndarray, image: np.ndarray, back: Affine) -> None:
    """Gives each pixel of `place` the value under its centre. OpenCV only moves its bytes."""
    _check_sides(place, image)
    back = back._replace(shift=back.shift + _TIE)
    source, target = np.ascontiguousarray(image).view(np.uint8), place.view(np.uint8)
    most = _OPENCV_MOST_CHANNELS
    if source.shape[2] <= most:
        _warp_into(target, source, back, cv2.INTER_NEAREST)
        return
    for first in range(0, source.shape[2], most):
        part = np.ascontiguousarray(source[..., first : first + most])
        out = np.empty((*place.shape[:2], part.shape[2]), np.uint8)
        target[..., first : first + most] = _warp_into(out, part, back, cv2.INTER_NEAREST)


def smooth_turned(
    place: np.ndarray, pixels: np.ndarray, region: Region, back: Affine, kernel: Interpolation
) -> None:
    """Fills `place` from the decoded pixels of a region. `back` takes its points to those."""
    _check_sides(place, pixels)
    flag = cv2.INTER_CUBIC if kernel == "bicubic" else cv2.INTER_LINEAR

    def warped(part: np.ndarray, out: np.ndarray) -> np.ndarray:
        filtered, block = antialiased(part, region)
        rimmed = cv2.copyMakeBorder(filtered, *[_RIM] * 4, cv2.BORDER_REPLICATE)
        to_rimmed = Affine(1 / np.array(block), np.full(2, _RIM)).after(back)
        return _warp_into(out, rimmed, to_rimmed, flag, cv2.BORDER_CONSTANT)

    if suits_opencv(pixels):
        warped(pixels, place)
    else:
        size = (*place.shape[:2], 1)
        place[...] = _by_planes(pixels, lambda x: warped(x, np.empty(size, np.float32)))


def _check_sides(*images: np.ndarray) -> None:
    longest = max(side for image in images for side in image.shape[:2])
    if longest > _OPENCV_MOST_PIXELS_A_SIDE:
        raise ValueError(
            f"An image with a side of {longest:,} pixels cannot be turned or sheared: the limit is "
            f"{_OPENCV_MOST_PIXELS_A_SIDE:,}. Crop it first."
        )
