"""`sf.RandomFlip`."""

from __future__ import annotations

import dataclasses
import numbers
from typing import ClassVar

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.views import Change
from tfds_seqfeat.steps.geometry import Geometric, Size
from tfds_seqfeat.steps.step import Fields, settle


@dataclasses.dataclass(frozen=True)
class RandomFlip(Geometric):
    """Flips all of a sample's images, masks and boxes left to right, or none of them.

    >>> def last_frame(*steps):
    ...     examples = sf.load_numpy(clips, split="train[-1:]", transform=steps)
    ...     return next(iter(examples))["frames"].values[-1]
    >>> np.array_equal(last_frame(sf.RandomFlip(p=1)), last_frame()[:, ::-1])
    True

    Args:
        p: The chance that a sample is flipped.
        fields: The paths to act on. By default these are all images, masks and boxes.
    """

    p: float = 0.5
    _: dataclasses.KW_ONLY
    fields: Fields = None

    draw_count: ClassVar[int] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.p, numbers.Real) or not 0 <= self.p <= 1:
            raise ValueError(f"RandomFlip p must be a chance from 0 to 1, but is {self.p!r}.")
        settle(self, p=float(self.p))

    def change(self, xp: Backend, sizes: Array, uniform: Array) -> Change:
        return Change.resize(sizes, sizes)._replace(mirrored=uniform[:, 0] < self.p)

    def known_size(self, size: Size, shortest: int) -> tuple[Size, int]:
        return size, shortest
