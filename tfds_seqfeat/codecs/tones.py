"""What steps leave pending on the values of images: colour maps, and a normalization."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np


def colour_channels(channels: int) -> int:
    """Says how many of up to four channels hold colour. The one after those is alpha."""
    return 1 if channels < 3 else 3


def white(dtype: np.dtype) -> float:
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else 1.0


@dataclasses.dataclass(frozen=True)
class Normalization:
    """Makes floats of resampled and coloured pixels.

    Attributes:
        scale: The factor of each channel.
        shift: What is then added to each.
        dtype: The type of the result.
        border_count: How many borders come before it. The fills of later ones are not normalized.
        highest: What white becomes in each channel. Stored floats have no limit, and give infinity.
    """

    scale: tuple[float, ...]
    shift: tuple[float, ...]
    dtype: np.dtype
    border_count: int
    highest: tuple[float, ...]

    def write(self, place: np.ndarray, pixels: np.ndarray) -> None:
        height, width, channels = pixels.shape
        # NumPy is many times as fast along whole rows as along a pixel's channels.
        scale, shift = _rows(self, width)
        rows = place.reshape(height, width * channels)
        values = rows if rows.dtype == scale.dtype else np.empty(rows.shape, scale.dtype)
        np.multiply(pixels.reshape(rows.shape), scale, out=values)
        np.add(values, shift, out=rows)


class Tones(NamedTuple):
    """All that is pending on the values of some images.

    Attributes:
        maps: `[images, slots, 7, 7]`, or None. Slot n has the colour steps after n borders.
        normalization: What follows them, if anything.
    """

    maps: np.ndarray | None = None
    normalization: Normalization | None = None


NO_TONES = Tones()


@functools.lru_cache(8)
def _rows(normalization: Normalization, width: int) -> np.ndarray:
    numbers = [normalization.scale, normalization.shift]
    return np.tile(np.array(numbers, np.promote_types(normalization.dtype, np.float32)), width)
