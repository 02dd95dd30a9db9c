"""The crop, size and flip that geometric steps leave pending on an image."""

from __future__ import annotations

from typing import Literal, NamedTuple

from tfds_seqfeat.arrays.backend import Array, Backend, Number

Interpolation = Literal["bilinear", "linear", "nearest"]

# A pixel's centre that lies on the edge between two source pixels belongs to the second. This
# margin keeps rounding from deciding otherwise.
_TIE = 1e-9


class Change(NamedTuple):
    """What one step does to each of some images: it crops, resizes, and then perhaps flips.

    Attributes:
        offset: Where the crop starts, as float64 `[n, 2]` of down and across.
        extent: The size of the crop.
        size: The size that the crop is resized to.
        mirrored: Whether each image is flipped left to right, or None if none is.
    """

    offset: Array
    extent: Array
    size: Array
    mirrored: Array | None = None

    @classmethod
    def resize(cls, old: Array, new: Array) -> Change:
        return cls(old * 0, old, new)


class View(NamedTuple):
    """Maps the result to the stored image: point p of it lies at `origin + p * step`.

    Each member is float64, and has a last axis of two: down and across. Pixel i covers the range
    from i to i + 1.

    Attributes:
        origin: Where the result's top left corner lies in the stored image.
        step: The stored pixels for each of the result's. It is negative where the image is flipped.
        size: The height and width of the result.
    """

    origin: Array
    step: Array
    size: Array

    @classmethod
    def whole(cls, xp: Backend, sizes: Array) -> View:
        """Gives the views that leave images of these sizes as they are."""
        size = xp.float64(sizes)
        return cls(size * 0, size * 0 + 1, size)

    @classmethod
    def of(cls, numbers: Array) -> View:
        """Undoes `numbers`."""
        return cls(numbers[..., 0:2], numbers[..., 2:4], numbers[..., 4:6])

    def changed(self, xp: Backend, change: Change) -> View:
        origin = self.origin + change.offset * self.step
        step = self.step * change.extent / xp.maximum(change.size, 1.0)
        if change.mirrored is None:
            return View(origin, step, change.size)
        across = change.mirrored[:, None] & [False, True]
        far = origin + step * change.size
        return View(xp.where(across, far, origin), xp.where(across, -step, step), change.size)

    def numbers(self, xp: Backend) -> Array:
        """Gives all six numbers along the last axis, as a column holds them."""
        return xp.concatenate(self, -1)

    def sizes(self, xp: Backend) -> Array:
        return xp.int32(self.size)


def pixels_under(
    xp: Backend, origin: Array | float, step: Array | float, size: Number, stored: Number
) -> Array:
    """Along one axis, gives the stored pixel under the centre of each of the result's."""
    centres = origin + (xp.float64(xp.arange(size)) + 0.5) * step
    return xp.minimum(xp.int32(centres + _TIE), stored - 1)


def unless_empty(xp: Backend, old: Array, new: Array) -> Array:
    """Gives the new sizes, but 0x0 for an image that had no pixel."""
    return xp.minimum(xp.minimum(old[:, :1], old[:, 1:]), 1.0) * new
