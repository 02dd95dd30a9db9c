"""What is certain of the size of a field's images before any is read."""

import math
from typing import NamedTuple

from tfds_seqfeat.arrays.backend import Shape


class KnownSize(NamedTuple):
    """The least and the most that the height and width can be, of every image that has pixels."""

    least: tuple[float, ...] = (1, 1)
    most: tuple[float, ...] = (math.inf, math.inf)

    @classmethod
    def of(cls, shape: Shape) -> KnownSize:
        """Gives what a shape tells, in which None stands for a side that varies."""
        sides = shape[:2]
        least = tuple(1 if side is None else side for side in sides)
        return cls(least, tuple(math.inf if side is None else side for side in sides))

    @property
    def shape(self) -> Shape:
        """The height and width, each None unless it is certain."""
        return tuple(int(low) if low == high else None for low, high in zip(*self, strict=True))

    def covering(self, other: KnownSize) -> KnownSize:
        """Gives the limits that hold for the images of both."""
        least, most = (
            map(min, self.least, other.least),
            map(max, self.most, other.most),
        )
        return KnownSize(tuple(least), tuple(most))

    def cropped(self, least: tuple[float, ...], most: tuple[float, ...]) -> KnownSize:
        """Gives the limits after a crop whose sides lie between `least` and `most`."""
        return KnownSize(
            tuple(map(min, self.least, least)),
            tuple(map(min, self.most, most)),
        )
