"""Takes integers that float32 cannot hold to floats and back, so that they can be resampled.

They are counted from the image's lowest value. So a constant image stays exact, and none wraps.
"""

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend

_UNSIGNED, _SIGNED = np.dtype(np.uint64), np.dtype(np.int64)


def is_wide(dtype: np.dtype) -> bool:
    return dtype.kind in "iu" and dtype.itemsize >= 4


def to_floats(xp: Backend, pixels: Array, lowest: Array) -> Array:
    return xp.cast(_above(xp, pixels, lowest), np.float32)


def from_floats(xp: Backend, floats: Array, lowest: Array, dtype: np.dtype) -> Array:
    highest = xp.cast(np.full(1, np.iinfo(dtype).max, dtype), dtype)
    room = xp.float64(_above(xp, highest, lowest)) * (1 - 2**-52)  # A float may have rounded up.
    above = xp.round(xp.minimum(xp.maximum(xp.float64(floats), 0.0), room))
    return xp.cast(xp.view(xp.cast(above, _UNSIGNED), _SIGNED) + xp.int64(lowest), dtype)


def _above(xp: Backend, values: Array, lowest: Array) -> Array:
    return xp.view(xp.int64(values) - xp.int64(lowest), _UNSIGNED)
