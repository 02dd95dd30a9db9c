"""The roles of fields that are grids of pixels: photos, masks and optical flow."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from tfds_seqfeat.arrays.backend import Shape
from tfds_seqfeat.data.affine import Affine, swapped
from tfds_seqfeat.data.role import Role


class Raster(Role):
    """A field that steps resample."""

    is_raster = True
    # Whether neighbouring values may be mixed. If not, a pixel takes the value under its centre.
    blends: ClassVar[bool] = False
    # The option of a step that gives the value of the pixels that it uncovers, or None for zero.
    fill_option: ClassVar[str | None] = None

    @property
    def adjust(self) -> Callable[[np.ndarray, Affine], None] | None:
        """What changes a resampled image in place, given the map that its pixels followed."""
        return None

    def needs(self, shape: Shape, dtype: np.dtype) -> str | None:
        if dtype.kind in "biuf" and len(shape) in (2, 3) and None not in shape[2:]:
            return None
        return "image of [height, width] or [height, width, channels] with known channels"


class Photo(Raster):
    NAMES = ("image",)
    blends = True
    fill_option = "fill"


class Labels(Raster):
    """Labels or depths, in any number of channels."""

    NAMES = ("mask",)
    fill_option = "mask_fill"


class Flow(Raster):
    """A vector of x and y at each pixel, which turns and scales with the image."""

    NAMES = ("flow",)

    def needs(self, shape: Shape, dtype: np.dtype) -> str | None:
        return None if dtype.kind == "f" and shape[2:] == (2,) else "floats of [height, width, 2]"

    @property
    def adjust(self) -> Callable[[np.ndarray, Affine], None]:
        return _map_vectors


def _map_vectors(pixels: np.ndarray, forward: Affine) -> None:
    vectors = swapped(pixels)
    vectors[...] = forward.of_vectors(vectors)


IMAGE, MASK = Photo(), Labels()
