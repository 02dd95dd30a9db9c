"""Blurs decoded pixels as much as their shrinking needs, before they are interpolated."""

import cv2
import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.codecs import regions
from tfds_seqfeat.codecs.regions import Region


def antialiased(pixels: np.ndarray, region: Region) -> tuple[np.ndarray, list[float]]:
    """Averages blocks where the step is large, and blurs for what is left of it.

    Returns:
        The pixels, and the height and width of a block.
    """
    step, blur, block = region.step, region.blur, [1.0, 1.0]
    if not any(blur):
        return pixels, block
    if max(step) >= 2 * regions.LEAST_STEP_AFTER_REDUCING:
        factors = np.maximum(np.floor_divide(step, regions.LEAST_STEP_AFTER_REDUCING), 1)
        block = factors.tolist()
        rows, columns = (-pixels.shape[axis] % int(factors[axis]) for axis in (0, 1))
        pixels = cv2.copyMakeBorder(pixels, 0, rows, 0, columns, cv2.BORDER_REPLICATE)
        blocks = (np.array(pixels.shape[1::-1]) // factors[::-1]).astype(int).tolist()
        pixels = cv2.resize(pixels, blocks, interpolation=cv2.INTER_AREA)
        # The blocks have already given a variance of 1 / 12, or nearly.
        blur = np.maximum(regions.blur_for(numpy_ops, step / factors) - (1 - factors**-2) / 12, 0)
    down, across = map(_kernel, blur)
    if len(down) == 1 and pixels.dtype == np.uint8:  # OpenCV takes twice as long with one tap.
        down = np.array([0, 1, 0], np.float32)
    return cv2.sepFilter2D(pixels, -1, across, down, borderType=cv2.BORDER_REPLICATE), block


def _kernel(variance: float) -> np.ndarray:
    if variance > regions.MOST_OF_THREE_TAPS:
        # The kernel is wider by as much as cutting its tails off takes from it.
        return cv2.getGaussianKernel(
            2 * round(2.2 * variance**0.5) + 1, variance**0.5 * 1.07, cv2.CV_32F
        )
    return np.array([variance / 2, 1 - variance, variance / 2] if variance else [1], np.float32)
