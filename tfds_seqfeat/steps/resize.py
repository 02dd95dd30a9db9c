"""`sf.Resize`."""

from __future__ import annotations

import dataclasses

import numpy as np

from tfds_seqfeat import limits
from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend, Shape
from tfds_seqfeat.data.checks import whole_number
from tfds_seqfeat.steps.geometry import Geometric
from tfds_seqfeat.steps.step import Fields, checked_fields, settle


@dataclasses.dataclass(frozen=True)
class Resize(Geometric):
    """Resizes images to `size=(height, width)`, or shrinks them to fit `max_side`.

    Images are filtered (bilinear, antialiased) and masks take the nearest label. An image with no
    pixels stays empty.

    >>> resize = {"frames": sf.Resize(size=(6, 6))}
    >>> sf.load(clips, split="train", batch_size=4, resize=resize).element_spec["frames"]
    Padded(values=uint8[4,None,6,6,3], lengths=(int32[4]), sizes=int32[4,None,2])
    """

    size: tuple[int, int] | None = None
    max_side: int | None = None
    _: dataclasses.KW_ONLY
    fields: Fields = None

    def __post_init__(self) -> None:
        settle(self, fields=checked_fields("Resize fields", self.fields))
        if (self.size is None) == (self.max_side is None):
            raise ValueError(f"Resize takes either size=(height, width) or max_side, not {self}.")
        if self.size is None:
            object.__setattr__(self, "max_side", whole_number("Resize max_side", self.max_side))
            return
        if not isinstance(self.size, tuple | list) or len(self.size) != 2:
            raise ValueError(f"Resize size must be (height, width), but is {self.size!r}.")
        height, width = (whole_number("Each side of Resize size", side) for side in self.size)
        if height * width > limits.MAX_IMAGE_PIXELS:
            raise ValueError(f"Resize size {self.size} is over {limits.MAX_IMAGE_PIXELS:,} pixels.")
        object.__setattr__(self, "size", (height, width))

    def sizes(self, xp: Backend, sizes: Array) -> Array:
        """The new `[n, 2]` heights and widths."""
        if self.size is not None:
            return xp.minimum(xp.minimum(sizes[:, :1], sizes[:, 1:]), 1) * xp.int32(self.size)
        sizes = xp.int64(sizes)
        longest = xp.maximum(xp.maximum(sizes[:, :1], sizes[:, 1:]), self.max_side)
        rounded = (2 * sizes * self.max_side + longest) // (2 * longest)
        return xp.int32(xp.maximum(rounded, xp.minimum(sizes, 1)))

    def known_size(self, size: Shape) -> Shape:
        if self.size or None in size:
            return self.size or (None, None)
        return tuple(self.sizes(numpy_ops, np.array([size]))[0].tolist())
