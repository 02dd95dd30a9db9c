"""`sf.Resize` and `sf.ScaleJitter`, the steps that scale a whole image."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.scaling import Scaling, scaled_sizes
from tfds_seqfeat.codecs.viewport import Change, Interpolation, unless_empty
from tfds_seqfeat.data.checks import image_size, positive_range, whole_number, within_pixel_limit
from tfds_seqfeat.data.draws import below, between
from tfds_seqfeat.data.known_size import KnownSize
from tfds_seqfeat.steps.geometry import GeometricStep
from tfds_seqfeat.steps.step import set_options


class _Choices(tuple[int, ...]):
    """Sides to draw from, once they are checked. A plain tuple might have been meant as a range."""


@dataclasses.dataclass(frozen=True)
class Resize(GeometricStep):
    """Resizes images and masks, and annotations follow. An image with no pixels stays empty.

    >>> steps = [sf.Resize(size=(6, 6))]
    >>> sf.load(clips, split="train", batch_size=4, transform=steps).element_spec["frames"]
    Padded(values=uint8[4,None,6,6,3], lengths=(int32[4]), sizes=int32[4,None,2])

    Args:
        size: The new `(height, width)`. One of them may be None, which keeps the aspect ratio.
        max_side: The most that the longer side may be. Given alone, it only ever shrinks.
        min_side: The new shorter side, which becomes less if the longer would pass `max_side`.
            From a list, one is drawn for each sample. The other side is rounded to the nearest.
        interpolation: `"bilinear"` and the sharper, slower `"bicubic"` are antialiased. `"linear"`
            is not and is faster, and `"nearest"` blends nothing. Masks always take the value under
            each pixel's centre.
        fields: The paths to act on. By default these are all fields that have a role.
    """

    size: tuple[int | None, int | None] | None = None
    max_side: int | None = None
    _: dataclasses.KW_ONLY
    min_side: int | Sequence[int] | None = None
    interpolation: Interpolation = "bilinear"

    draw_count: ClassVar[int] = 1
    cuts = uncovers = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.size is None) == (self.max_side is None and self.min_side is None):
            raise ValueError(
                f"Resize takes either size=(height, width), or min_side, max_side or both: {self}."
            )
        if self.max_side is not None:
            set_options(self, max_side=whole_number("Resize max_side", self.max_side))
        if self.min_side is not None:
            if type(self.min_side) is tuple:
                raise ValueError(
                    f"Resize min_side={self.min_side} is unclear. To draw one of these sides, give "
                    f"the list {list(self.min_side)}; to draw any between two, a range; and for "
                    f"the most that the longer side may be, max_side."
                )
            given = np.ravel(np.array(self.min_side, object)).tolist() or [self.min_side]
            sides = _Choices(sorted(whole_number("Each Resize min_side", side) for side in given))
            within_pixel_limit("Resize min_side", sides[-1], sides[-1])
            set_options(self, min_side=sides)
        if self.size is not None:
            if (
                not isinstance(self.size, tuple | list)
                or len(self.size) != 2
                or all(side is None for side in self.size)
            ):
                raise ValueError(
                    f"Resize size must be (height, width), with at most one None, but is "
                    f"{self.size!r}. For the shorter side alone, give min_side."
                )
            size = tuple(
                None if n is None else whole_number("Each side of Resize size", n)
                for n in self.size
            )
            within_pixel_limit("Resize size", size[0] or 1, size[1] or 1)
            set_options(self, size=size)

    @property
    def is_random(self) -> bool:
        return len(set(self._min_sides)) > 1

    @property
    def draws_size(self) -> bool:
        return self.is_random

    def change(self, xp: Backend, sizes: Array, uniform: Array) -> Change:
        min_sides = None
        if self._min_sides:
            choice = below(xp, uniform, len(self._min_sides))
            min_sides = xp.take(np.array(self._min_sides, np.int64), choice)
        return Change.resize(
            xp, sizes, scaled_sizes(xp, sizes, self.size, min_sides, self.max_side)
        )

    def for_storing(self) -> Scaling:
        """Gives this step as it is applied at build, where nothing can be drawn."""
        if self.is_random or self.fields:
            raise ValueError(
                f"Images are stored at one size, so Resize takes one min_side and no fields here. "
                f"Give {self} to the reader's transform= instead."
            )
        min_side = self._min_sides[0] if self._min_sides else None
        return Scaling(self.size, min_side, self.max_side, self.interpolation)

    def known_size(self, known: KnownSize) -> KnownSize:
        if None not in known.shape and not self.is_random:
            change = self.change(numpy_ops, np.array([known.shape], float), np.zeros((1, 1)))
            if change.size.all():
                return KnownSize.of(tuple(change.size[0].astype(int).tolist()))
        if self.size:
            return KnownSize.of(self.size)
        if self.max_side:
            return KnownSize(most=(self.max_side, self.max_side))
        return KnownSize(least=(self._min_sides[0], self._min_sides[0]))

    @property
    def _min_sides(self) -> Sequence[int]:
        return self.min_side if isinstance(self.min_side, tuple) else ()


@dataclasses.dataclass(frozen=True)
class ScaleJitter(GeometricStep):
    """Scales each image to fit `size`, and then by a random factor. The aspect ratio is kept.

    Follow it with `RandomCrop(size)` for the large-scale jitter of detection.

    >>> steps = [sf.ScaleJitter((16, 16), scale=(0.5, 2.0)), sf.RandomCrop((16, 16))]
    >>> batch = next(iter(sf.load_numpy(clips, split="train", batch_size=12, transform=steps)))
    >>> int(batch["frames"].sizes.max())
    16

    Args:
        size: The `(height, width)` that an image just fits at a factor of 1.
        scale: The range from which the factor is drawn uniformly.
        interpolation: As in `Resize`.
        fields: As in `Resize`.
    """

    size: tuple[int, int] | int
    scale: tuple[float, float] = (0.1, 2.0)
    _: dataclasses.KW_ONLY
    interpolation: Interpolation = "bilinear"

    draw_count: ClassVar[int] = 1
    cuts = uncovers = False

    def __post_init__(self) -> None:
        super().__post_init__()
        size = image_size("ScaleJitter size", self.size)
        scale = positive_range("ScaleJitter scale", self.scale)
        within_pixel_limit("ScaleJitter size times scale", size[0] * scale[1], size[1] * scale[1])
        set_options(self, size=size, scale=scale)

    @property
    def draws_size(self) -> bool:
        return self.scale[0] < self.scale[1]

    def change(self, xp: Backend, sizes: Array, uniform: Array) -> Change:
        fits = xp.float64(self.size) / xp.maximum(sizes, 1.0)
        factor = between(uniform, self.scale)
        # The margin keeps a side that should come out whole from losing a pixel to rounding.
        scaled = xp.floor(sizes * xp.minimum(fits[:, :1], fits[:, 1:]) * factor + 1e-6)
        return Change.resize(xp, sizes, unless_empty(xp, sizes, xp.maximum(scaled, 1.0)))

    def known_size(self, known: KnownSize) -> KnownSize:
        return KnownSize()
