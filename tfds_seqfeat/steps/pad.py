"""`sf.Pad` and `sf.RandomZoomOut`, the steps that put an image on a larger ground."""

import dataclasses
from typing import ClassVar, Literal

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.viewport import TIE, Change, unless_empty
from tfds_seqfeat.data.checks import image_size, positive_range, share, shares
from tfds_seqfeat.data.draws import between
from tfds_seqfeat.data.known_size import KnownSize
from tfds_seqfeat.steps.geometry import Fill, GeometricStep
from tfds_seqfeat.steps.step import set_options


@dataclasses.dataclass(frozen=True)
class Pad(GeometricStep):
    """Pads each image up to `size`. It never cuts: a larger image stays larger.

    Unlike a batch's padding, this counts as pixels in `sizes`. After `Resize`, it is a letterbox.

    >>> steps = [sf.Resize(min_side=8, max_side=8), sf.Pad(8, fill=114)]
    >>> sf.load(clips, split="train", transform=steps).element_spec["frames"].values.shape
    TensorShape([None, 8, 8, 3])

    Args:
        size: The least `(height, width)` of the result, or one number for a square.
        at: The share of the padding that comes before the image, from 0 to 1: one number, or
            `(above, left)`. `"random"` draws both.
        fill: The padding's value: a number, or one for each channel.
        mask_fill: The same for masks.
        fields: The paths to act on. By default these are all fields that have a role.
    """

    size: tuple[int, int] | int
    _: dataclasses.KW_ONLY
    at: float | tuple[float, float] | Literal["random"] = 0.5
    fill: Fill = 0
    mask_fill: Fill = 0

    draw_count: ClassVar[int] = 2
    cuts = resamples = False

    def __post_init__(self) -> None:
        super().__post_init__()
        set_options(self, size=image_size("Pad size", self.size))
        if not (isinstance(self.at, str) and self.at == "random"):
            set_options(self, at=shares("Pad at, unless 'random',", self.at))

    @property
    def is_random(self) -> bool:
        return self.at == "random"

    def change(self, xp: Backend, sizes: Array, uniform: Array) -> Change:
        size = unless_empty(xp, sizes, xp.maximum(sizes, xp.float64(self.size)))
        spare = size - sizes
        before = uniform * (spare + 1) if self.is_random else spare * np.array(self.at) + TIE
        return Change.cut(-xp.floor(before), size)

    def known_size(self, known: KnownSize) -> KnownSize:
        least = image_size("size", self.size)
        return KnownSize(
            tuple(map(max, known.least, least)),
            tuple(map(max, known.most, least)),
        )


@dataclasses.dataclass(frozen=True)
class RandomZoomOut(GeometricStep):
    """Puts each image at a random place on a ground that is larger by a random factor.

    >>> steps = [sf.Resize((4, 6)), sf.RandomZoomOut(side_range=(2, 2), p=1)]
    >>> next(iter(sf.load_numpy(clips, split="train[-1:]", transform=steps)))["frames"].sizes[0]
    array([ 8, 12], dtype=int32)

    Args:
        fill: As in `Pad`.
        side_range: The range of the factor, which is at least 1.
        p: The chance that a sample is zoomed out.
        mask_fill: As in `Pad`.
        fields: As in `Pad`.
    """

    fill: Fill = 0
    side_range: tuple[float, float] = (1.0, 4.0)
    p: float = 0.5
    _: dataclasses.KW_ONLY
    mask_fill: Fill = 0

    draw_count: ClassVar[int] = 4
    cuts = resamples = False

    def __post_init__(self) -> None:
        super().__post_init__()
        sides = positive_range("RandomZoomOut side_range", self.side_range)
        if sides[0] < 1:
            raise ValueError(f"RandomZoomOut side_range must start at 1 or more, but is {sides}.")
        set_options(self, side_range=sides, p=share("RandomZoomOut p", self.p))

    @property
    def draws_size(self) -> bool:
        return True

    def change(self, xp: Backend, sizes: Array, uniform: Array) -> Change:
        larger = xp.floor(sizes * between(uniform[:, 1:2], self.side_range) + TIE)
        size = unless_empty(xp, sizes, xp.where(uniform[:, :1] >= 1 - self.p, larger, sizes))
        return Change.cut(-xp.floor((size - sizes) * uniform[:, 2:]), size)

    def known_size(self, known: KnownSize) -> KnownSize:
        return KnownSize(known.least)
