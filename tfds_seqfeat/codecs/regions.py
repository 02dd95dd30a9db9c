"""Works out which pixels of each image its viewport needs, and how to filter them.

Both readers follow this plan, so they decode the same pixels and filter them alike.
"""

from typing import NamedTuple

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs.viewport import ANTIALIASED, Interpolation, Viewport
from tfds_seqfeat.data.affine import Affine, swapped

# Up to this shrinking, plain bilinear interpolation is close enough to an antialiased one.
UNFILTERED_STEP = 1.125
# An image is reduced by a whole factor only if this much shrinking is left to do after it.
LEAST_STEP_AFTER_REDUCING = 2
# Three taps can hold a blur of up to this variance.
MOST_OF_THREE_TAPS = 0.6
# A result of up to this many pixels gets the exact filter, since its edges are much of it.
EXACT_PIXELS = 1024
_ROUNDING = 1e-6


class Region(NamedTuple):
    """The part of an image to decode, as it is stored and not yet upright.

    All members but the first two have a last axis of two: down and across.

    Attributes:
        reduction: A JPEG is decoded this many times smaller. The rest counts its pixels then.
        mirrored: Whether the result is flipped left to right, once it is upright.
        whole: The size of the whole image.
        start: The first pixel to decode.
        extent: How many to decode.
        offset: Where the result's corner lies, from `start`.
        step: The decoded pixels for each of the result's.
        size: The size of the result.
        blur: The variance of the blur that antialiases that step, or 0.
    """

    reduction: Array
    mirrored: Array
    whole: Array
    start: Array
    extent: Array
    offset: Array
    step: Array
    size: Array
    blur: Array

    def cut(self, image: np.ndarray) -> np.ndarray:
        """Gives one region's pixels, from an image that is decoded at its reduction."""
        (top, left), (height, width) = self.start, self.extent
        return image[top : top + height, left : left + width]


def regions(
    xp: Backend,
    headers: Array,
    viewport: Viewport,
    interpolation: Interpolation,
    allowed: tuple[Array, Array] | None = None,
) -> Region:
    """Gives the region to decode of each image, from its header and its upright viewport.

    Where the viewports have borders, `allowed` has the corners of the part of each image that may
    be read. A result may then reach a little beyond its region, and repeats the edge there.
    """
    turns, upright = _turns(xp, headers), xp.float64(headers[:, :2])
    is_jpeg = xp.take(_IS_JPEG, headers[:, fmt.Header._fields.index("method")])

    def transposed(pair: Array) -> Array:
        return xp.where(turns[:, :1], swapped(pair), pair)

    def as_stored(low: Array, high: Array) -> tuple[Array, Array]:
        return (
            transposed(xp.where(turns[:, 1:], upright - high, low)),
            transposed(xp.where(turns[:, 1:], upright - low, high)),
        )

    near, far = viewport.back.shift, viewport.back.of_points(viewport.size)
    low, high = as_stored(xp.minimum(near, far), xp.maximum(near, far))
    size = transposed(viewport.size)
    step = (high - low) / xp.maximum(size, 1.0)

    reduction = step[:, :1] * 0 + 1
    for factor in fmt.JPEG_REDUCTIONS[1:] if interpolation in ANTIALIASED else ():
        fits = is_jpeg & xp.every(step >= factor * LEAST_STEP_AFTER_REDUCING)
        reduction = xp.where(fits[:, None], np.float64(factor), reduction)
    whole = -xp.floor(-transposed(upright) / reduction)
    low = low / reduction
    high = high / reduction
    step = step / reduction

    # A crop along pixel edges is resampled by itself. Any other needs its neighbours too.
    start, stop = whole_pixels(xp, low, high)
    reach = xp.floor(step * 2) + 2 if interpolation == "bicubic" else xp.floor(step / 2) + 1
    margin = xp.float64((stop - start) - (high - low) > _ROUNDING) * reach
    start, stop = xp.maximum(start - margin, 0.0), xp.minimum(stop + margin, whole)
    if allowed:
        first, last = whole_pixels(xp, *(corner / reduction for corner in as_stored(*allowed)))
        start = xp.minimum(xp.maximum(start, first), last - 1)
        stop = xp.maximum(xp.minimum(stop, last), start + 1)
    return Region(
        reduction=xp.int32(reduction[:, 0]),
        mirrored=viewport.back.scale[:, 1] < 0,
        whole=xp.int32(whole),
        start=xp.int32(start),
        extent=xp.int32(stop - start),
        offset=low - start if allowed else xp.maximum(low - start, 0.0),
        step=step,
        size=xp.int32(size),
        blur=blur_for(xp, step) if interpolation in ANTIALIASED else step * 0,
    )


def whole_pixels(xp: Backend, low: Array, high: Array) -> tuple[Array, Array]:
    """Gives the first pixel that a range touches, and the one after its last."""
    return xp.floor(low + _ROUNDING), -xp.floor(_ROUNDING - high)


def into_region(headers: np.ndarray, region: Region) -> Affine:
    """Gives the maps from upright images to the decoded pixels of their regions."""
    turns = _turns(numpy_ops, headers).astype(float)
    transposes, flips = turns[:, [0, 0]], turns[:, 1:]
    shrinking = 1 / region.reduction[:, None]
    flipped = Affine(1 - 2 * flips, headers[:, :2] * flips)
    return Affine((1 - transposes) * shrinking, -region.start, transposes * shrinking).after(
        flipped
    )


def _turns(xp: Backend, headers: Array) -> Array:
    return xp.take(np.array(fmt.TURNS), headers[:, fmt.Header._fields.index("orientation")])


def blur_for(xp: Backend, step: Array) -> Array:
    """Gives the variance that, with interpolation, spreads a pixel as a triangle filter does.

    The triangle's variance is step² / 6, of which interpolation gives 1 / 6 on average. A slight
    blur comes closer to the triangle on photos if it is a little stronger than that.
    """
    excess = step * step - 1
    variance = xp.maximum(excess / 6, xp.minimum(excess * 0.24, 0.5))
    return xp.float64(step > UNFILTERED_STEP) * variance


_IS_JPEG = np.array([method in fmt.JPEG_METHODS for method in fmt.METHODS])
