"""The role of boxes, in each of their formats."""

import dataclasses

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend, Shape
from tfds_seqfeat.roles.annotation import Coordinates, Items, Move, checked_units, none_of

BOX_FORMATS = ("REL_YXYX", "REL_XYXY", "YXYX", "XYXY", "XYWH", "CXCYWH", "REL_CXCYWH")
# Advice has this in place of a format, which no name or shape tells. It is refused as a role.
FORMAT_TO_FILL_IN = "BOX_FORMAT"
# Rounding may leave a box this far outside the range from 0 to 1.
_SLACK = 1e-3


@dataclasses.dataclass(frozen=True, repr=False)
class Box(Coordinates):
    """Four numbers. A box that is turned becomes the upright one around its corners.

    Attributes:
        format: One of `BOX_FORMATS`.
        is_assumed: Whether the dataset names no format, so that the values must bear this one out.
    """

    is_assumed: bool = dataclasses.field(default=False, compare=False)

    NAMES = BOX_FORMATS

    @classmethod
    def named(cls, name: str) -> Box:
        return cls(name)

    def needs(self, shape: Shape, dtype: np.dtype) -> str | None:
        return None if shape[-1:] == (4,) and dtype.kind in "iuf" else "boxes of four numbers"

    def corners(self, numbers: Array, image_sizes: Array | None) -> tuple[Array, Array]:
        """Gives the top left and the bottom right corners of `[..., 4]`, in pixels as y and x.

        `image_sizes` has the height and width of the boxes' images. Only relative boxes need it.
        """
        low, high = self._ordered(numbers[..., :2]), self._ordered(numbers[..., 2:])
        if self._by_centre:
            low, high = low - high / 2, low + high / 2
        elif self.format == "XYWH":
            high = low + high
        return (low, high) if self.in_pixels else (low * image_sizes, high * image_sizes)

    def checked_corners(
        self, xp: Backend, items: Items, image_sizes: Array | None
    ) -> tuple[Array, Array]:
        """Gives `corners`, unless the numbers show that the format is wrong."""
        numbers, path = items.numbers, items.field.path
        if self.is_assumed and not items.field.lies_in:
            problem = (
                f"The boxes of {path} have no bbox_format, and are not within 0 to 1, as those of "
                f"{self.format} are. Give it with roles={{{path!r}: FORMAT}}, one of "
                f"{list(BOX_FORMATS)}, or leave them out of fields=.",
            )
            numbers = xp.checked(numbers, none_of(xp, abs(numbers - 0.5) > 0.5 + _SLACK), problem)
        others = "REL_XYXY, REL_YXYX or, by their centre as in YOLO, REL_CXCYWH"
        return self.corners(checked_units(xp, items, numbers, image_sizes, others), image_sizes)

    def numbers(self, xp: Backend, low: Array, high: Array, image_sizes: Array | None) -> Array:
        """Undoes `corners`."""
        if not self.in_pixels:
            sides = xp.maximum(image_sizes, 1.0)
            low, high = low / sides, high / sides
        if self._by_centre:
            low, high = (low + high) / 2, high - low
        elif self.format == "XYWH":
            high = high - low
        return xp.concatenate([self._ordered(low), self._ordered(high)], -1)

    def follow(self, xp: Backend, items: Items, move: Move, partner: Items | None) -> Array:
        whole = move.forward.of_box(xp, *self.checked_corners(xp, items, move.old_size))
        return self.numbers(xp, *what_is_left(xp, *whole, move), move.new_size)

    @property
    def _by_centre(self) -> bool:
        return self.format.endswith("CXCYWH")


def what_is_left(xp: Backend, low: Array, high: Array, move: Move) -> tuple[Array, Array]:
    """Clips moved boxes to their new image. A step that cuts nothing clips nothing."""
    if move.cuts is None:
        return low, high
    left = [
        xp.where(move.cuts, xp.minimum(xp.maximum(corner, 0.0), move.new_size), corner)
        for corner in (low, high)
    ]
    if move.by_centre is not None:
        centre = (low + high) / 2
        stays = ~move.by_centre | xp.every((centre > 0) & (centre < move.new_size))[..., None]
        left = [corner * xp.float64(stays) for corner in left]
    return left[0], left[1]
