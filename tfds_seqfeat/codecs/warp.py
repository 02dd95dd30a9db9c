"""Resamples decoded pixels under a map that turns or shears them, in NumPy."""

import cv2
import numpy as np

from tfds_seqfeat.codecs import resample
from tfds_seqfeat.codecs.antialias import antialiased
from tfds_seqfeat.codecs.regions import Region
from tfds_seqfeat.codecs.views import Interpolation
from tfds_seqfeat.data.affine import Affine

# As `views.TIE`, but for OpenCV, which works out places in 32 bits.
_TIE = 2e-3
# OpenCV is three times as slow where it repeats an edge itself. So the edge is repeated for it, as
# far as a kernel reaches. What lies further out is filled afterwards.
_RIM = 3


def nearest(place: np.ndarray, image: np.ndarray, back: Affine) -> None:
    """Gives each pixel of `place` the value under its centre. OpenCV only moves its bytes."""
    _check_sides(place, image)
    back = back._replace(shift=back.shift + _TIE)
    source, target = np.ascontiguousarray(image).view(np.uint8), place.view(np.uint8)
    most = resample.OPENCV_MOST_CHANNELS
    if source.shape[2] <= most:
        resample.warp_into(target, source, back, cv2.INTER_NEAREST)
        return
    for first in range(0, source.shape[2], most):
        part = np.ascontiguousarray(source[..., first : first + most])
        out = np.empty((*place.shape[:2], part.shape[2]), np.uint8)
        target[..., first : first + most] = resample.warp_into(out, part, back, cv2.INTER_NEAREST)


def smooth(
    place: np.ndarray, pixels: np.ndarray, region: Region, back: Affine, kernel: Interpolation
) -> None:
    """Fills `place` from the decoded pixels of a region. `back` takes its points to those."""
    _check_sides(place, pixels)
    flag = cv2.INTER_CUBIC if kernel == "bicubic" else cv2.INTER_LINEAR

    def warped(part: np.ndarray, out: np.ndarray) -> np.ndarray:
        filtered, block = antialiased(part, region)
        rimmed = cv2.copyMakeBorder(filtered, *[_RIM] * 4, cv2.BORDER_REPLICATE)
        to_rimmed = Affine(1 / np.array(block), np.full(2, _RIM)).after(back)
        return resample.warp_into(out, rimmed, to_rimmed, flag, cv2.BORDER_CONSTANT)

    if resample.suits_opencv(pixels):
        warped(pixels, place)
    else:
        size = (*place.shape[:2], 1)
        place[...] = resample.by_planes(pixels, lambda x: warped(x, np.empty(size, np.float32)))


def _check_sides(*images: np.ndarray) -> None:
    longest = max(side for image in images for side in image.shape[:2])
    if longest > resample.OPENCV_MOST_PIXELS_A_SIDE:
        raise ValueError(
            f"An image with a side of {longest:,} pixels cannot be turned or sheared: the limit is "
            f"{resample.OPENCV_MOST_PIXELS_A_SIDE:,}. Crop it first."
        )
