"""`sf.RandomFlip` and `sf.RandomVerticalFlip`."""

import dataclasses
from typing import ClassVar

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.viewport import Change
from tfds_seqfeat.data.affine import Affine
from tfds_seqfeat.data.checks import share
from tfds_seqfeat.steps.geometry import GeometricStep
from tfds_seqfeat.steps.step import set_options


@dataclasses.dataclass(frozen=True)
class _Flip(GeometricStep):
    p: float = 0.5

    draw_count: ClassVar[int] = 1
    cuts = uncovers = resamples = False
    # 1 for the axis that is reversed, of down and across.
    axes: ClassVar[tuple[int, int]]

    def __post_init__(self) -> None:
        super().__post_init__()
        set_options(self, p=share(f"{type(self).__name__} p", self.p))

    @property
    def keeps_size(self) -> bool:
        return True

    @property
    def mirrors(self) -> bool:
        return self.p > 0

    def change(self, xp: Backend, sizes: Array, uniform: Array) -> Change:
        is_reversed = xp.float64(uniform < self.p) * np.array(self.axes, np.float64)
        return Change(Affine(1 - 2 * is_reversed, sizes * is_reversed), sizes)


@dataclasses.dataclass(frozen=True)
class RandomFlip(_Flip):
    """Flips all of a sample's images, masks and annotations left to right, or none of them.

    >>> def last_frame(*steps):
    ...     examples = sf.load_numpy(clips, split="train[-1:]", transform=steps)
    ...     return next(iter(examples))["frames"].values[-1]
    >>> np.array_equal(last_frame(sf.RandomFlip(p=1)), last_frame()[:, ::-1])
    True

    Args:
        p: The chance that a sample is flipped.
        fields: The paths to act on. By default these are all fields that have a role.
    """

    axes = (0, 1)


@dataclasses.dataclass(frozen=True)
class RandomVerticalFlip(_Flip):
    """Flips all of a sample's images, masks and annotations top to bottom, or none of them.

    This too is a mirror image, so the points that `mirror` lists swap.

    >>> steps = [sf.RandomVerticalFlip(p=1)]
    >>> flipped = next(iter(sf.load_numpy(clips, split="train[-1:]", transform=steps)))
    >>> stored = next(iter(sf.load_numpy(clips, split="train[-1:]")))
    >>> np.array_equal(flipped["frames"].unpad()[0], stored["frames"].unpad()[0][::-1])
    True

    Args:
        p: The chance that a sample is flipped.
        fields: As in `RandomFlip`.
    """

    axes = (1, 0)

    @property
    def needs_numpy(self) -> bool:
        return True
