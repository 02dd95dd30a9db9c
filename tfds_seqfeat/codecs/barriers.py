"""Barriers, by which `sf.Pixels` runs a function in the middle of the pending steps.

Steps on images are normally merged, and painted once at the end. A function needs real pixels, so a
barrier splits that: all that came before it is painted, the function is called, and later steps
start from its result. Even so nothing happens until the batch is painted, and sizes are known
without running the function.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.format import RAW, Header

if TYPE_CHECKING:
    from tfds_seqfeat.codecs.images import ImageParts, Images

# An image's numbers start with 1 if it passes the barrier at all, and with this many for a seed.
SEED_NUMBERS = 2
_START = 1 + SEED_NUMBERS


@dataclasses.dataclass(frozen=True)
class Barrier:
    """One barrier of a field. A column has a row of `width` numbers for each image.

    Attributes:
        before: What was pending since the barrier before it.
        function: Takes an image and a generator, and gives an image of that shape and dtype.
    """

    before: Images
    function: Callable[[np.ndarray, np.random.Generator], np.ndarray]

    @property
    def width(self) -> int:
        return _START + sum(self.before.pending_widths.values())

    def numbers(self, xp: Backend, image_parts: ImageParts, uniform: Array) -> Array:
        """Gives each image's row: a 1 for passing, its seed, and all that was pending on it."""
        pending = [image_parts[part] for part in self.before.pending_widths]
        return xp.concatenate([uniform[:, :1] * 0 + 1, uniform, *pending], 1)

    def cross(self, data: np.ndarray, headers: np.ndarray, numbers: np.ndarray) -> None:
        """Replaces the images that pass it, and their headers, by the function's results."""
        before, rows = self.before, np.flatnonzero(numbers[:, 0])
        if not len(rows):
            return
        widths = before.pending_widths
        pending = np.hsplit(numbers[rows, _START:], np.cumsum(list(widths.values()))[:-1])
        image_parts = {"data": data[rows], "headers": headers[rows]}
        image_parts.update(zip(widths, pending, strict=True))
        sizes = before.sizes(numpy_ops, image_parts)
        tops = numpy_ops.splits_from(sizes[:, 0])
        canvas = before.paint(numpy_ops, image_parts, tops[:-1], (tops[-1], sizes[:, 1].max()))
        seeds = numpy_ops.int64(numbers[rows, 1:_START] * 2**52)
        for row, top, (height, width), seed in zip(rows, tops, sizes.tolist(), seeds, strict=False):
            image = np.ascontiguousarray(canvas[top : top + height, :width])
            if image.size:
                given = image[..., 0] if before.flat else image
                result = self.function(given, numpy_ops.randomness(seed))
                image = np.ascontiguousarray(result).reshape(image.shape)
            data[row], headers[row] = image, Header(height, width, image.shape[2], RAW)


def crossed(
    barriers: Sequence[Barrier], image_parts: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Gives a column's images as the last barrier leaves them."""
    data, headers = image_parts["data"].copy(), image_parts["headers"].copy()
    for barrier, numbers in zip(barriers, _each(barriers, image_parts), strict=True):
        barrier.cross(data, headers, numbers)
    return {**image_parts, "data": data, "headers": headers}


def joined(ours: tuple[Barrier, ...], theirs: tuple[Barrier, ...]) -> tuple[Barrier, ...]:
    """Merges two lists of barriers into one in which each list keeps its order."""
    rest = iter(ours)
    if all(barrier in rest for barrier in theirs):
        return ours
    shared = 0
    while shared < min(len(ours), len(theirs)) and ours[shared] == theirs[shared]:
        shared += 1
    return ours + theirs[shared:]


def numbers_among(
    xp: Backend, own: Sequence[Barrier], every: Sequence[Barrier], image_parts: ImageParts
) -> Array:
    """Lays out the numbers of images' `own` barriers as a row for `every` barrier.

    The others get zeros, which says that the image does not pass them.
    """
    left, count = (
        list(zip(own, _each(own, image_parts), strict=True)),
        xp.count(image_parts["headers"]),
    )
    found = [
        left.pop(0)[1]
        if left and left[0][0] == barrier
        else xp.zeros([count, barrier.width], "float64")
        for barrier in every
    ]
    return xp.concatenate(found, 1)


def _each(barriers: Sequence[Barrier], image_parts: ImageParts) -> list[Array]:
    found, start = [], 0
    for barrier in barriers:
        found.append(image_parts["barriers"][:, start : start + barrier.width])
        start += barrier.width
    return found
