"""Resamples decoded pixels straight into their place in a batch, in NumPy.

OpenCV does the work: it is the fastest of the libraries that have wheels for every platform, and
it frees the GIL.
"""

from __future__ import annotations

import functools

import cv2
import numpy as np
import PIL.Image

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs import regions
from tfds_seqfeat.codecs.regions import Region
from tfds_seqfeat.codecs.views import pixels_under

# Our threads already use every core, and OpenCV's own can hang a forked process.
cv2.setNumThreads(0)

_OPENCV_DTYPES = tuple(map(np.dtype, ("u1", "u2", "f4")))
_OPENCV_MOST_PIXELS_A_SIDE, _OPENCV_MOST_CHANNELS = 32766, 4


def nearest(place: np.ndarray, image: np.ndarray, view: tuple[float, ...]) -> None:
    """Gives each pixel of `place`, which holds zeros, the value under its centre.

    Most of an instance mask is zeros, so only the box around its other values is resampled.
    """
    rows, columns = _sources(view, image.shape[:2])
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
def _sources(view: tuple[float, ...], stored: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """The masks of one photo share these rows and columns."""
    return tuple(
        np.asarray(
            pixels_under(numpy_ops, view[axis], view[2 + axis], int(view[4 + axis]), stored[axis]),
            np.intp,
        )
        for axis in (0, 1)
    )


def smooth(
    place: np.ndarray, pixels: np.ndarray, region: Region, orientation: int, antialias: bool
) -> None:
    """Fills `place` from the decoded pixels of a region, whose members are Python numbers here."""
    (height, width), channels = region.size, pixels.shape[2]
    suits_opencv = pixels.dtype in _OPENCV_DTYPES and channels <= _OPENCV_MOST_CHANNELS
    in_place = suits_opencv and orientation <= 1
    is_copy = pixels.shape[:2] == (height, width) and all(abs(n - 1) < 1e-9 for n in region.step)
    is_huge = max(*pixels.shape, height, width) > _OPENCV_MOST_PIXELS_A_SIDE
    if is_copy and in_place and region.mirrored:
        cv2.flip(pixels, 1, place)
        return
    if is_copy:
        result = pixels
    elif is_huge or (antialias and height * width <= regions.EXACT_PIXELS):
        result = _by_pillow(pixels, region)
    elif in_place:
        _by_opencv(pixels, region, bool(region.mirrored), place)
        return
    else:
        parts = [pixels] if suits_opencv else np.dsplit(pixels.astype(np.float32), channels)
        blanks = [np.empty((height, width, part.shape[2]), part.dtype) for part in parts]
        result = np.dstack(
            [_by_opencv(x, region, False, out) for x, out in zip(parts, blanks, strict=True)]
        )
    if result.dtype.kind == "f" and place.dtype.kind != "f":
        result = np.rint(result)
    place[...] = fmt.turn(result, orientation)[:, :: -1 if region.mirrored else 1]


def _by_opencv(pixels: np.ndarray, region: Region, mirrored: bool, out: np.ndarray) -> np.ndarray:
    """Averages blocks where the step is large, blurs for what is left of it, and interpolates."""
    offset, step, blur = region.offset, region.step, region.blur
    if max(step) >= 2 * regions.LEAST_STEP_AFTER_REDUCING and max(blur):
        factors = np.maximum(np.floor_divide(step, regions.LEAST_STEP_AFTER_REDUCING), 1)
        rows, columns = (-pixels.shape[axis] % int(factors[axis]) for axis in (0, 1))
        pixels = cv2.copyMakeBorder(pixels, 0, rows, 0, columns, cv2.BORDER_REPLICATE)
        blocks = (np.array(pixels.shape[1::-1]) // factors[::-1]).astype(int).tolist()
        pixels = cv2.resize(pixels, blocks, interpolation=cv2.INTER_AREA)
        offset, step = offset / factors, step / factors
        # The blocks have already given a variance of 1 / 12, or nearly.
        blur = np.maximum(regions.blur_for(numpy_ops, step) - (1 - factors**-2.0) / 12, 0)
    if max(blur):
        down, across = map(_kernel, blur)
        pixels = cv2.sepFilter2D(pixels, -1, across, down, borderType=cv2.BORDER_REPLICATE)
    left, slope = (
        (offset[1] + step[1] * region.size[1], -step[1]) if mirrored else (offset[1], step[1])
    )
    # OpenCV puts a pixel's centre at its index, and we put it half a pixel further.
    matrix = np.array(
        [[slope, 0, left + (slope - 1) / 2], [0, step[0], offset[0] + (step[0] - 1) / 2]]
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    cv2.warpAffine(pixels, matrix, out.shape[1::-1], out, flags, cv2.BORDER_REPLICATE)
    return out


def _kernel(variance: float) -> np.ndarray:
    if variance > regions.MOST_OF_THREE_TAPS:
        # The kernel is wider by as much as cutting its tails off takes from it.
        return cv2.getGaussianKernel(
            2 * round(2.2 * variance**0.5) + 1, variance**0.5 * 1.07, cv2.CV_32F
        )
    return np.array([variance / 2, 1 - variance, variance / 2] if variance else [1], np.float32)


def _by_pillow(pixels: np.ndarray, region: Region) -> np.ndarray:
    (top, left), (height, width) = region.offset, region.size
    bottom = min(top + region.step[0] * height, pixels.shape[0])
    right = min(left + region.step[1] * width, pixels.shape[1])

    def resized(array: np.ndarray) -> np.ndarray:
        image, box = PIL.Image.fromarray(array), (left, top, right, bottom)
        return np.asarray(image.resize((width, height), PIL.Image.Resampling.BILINEAR, box))

    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return resized(pixels)
    return np.dstack([resized(plane) for plane in np.moveaxis(pixels, 2, 0).astype(np.float32)])
