"""`sf.RandomCrop`, `sf.CenterCrop` and `sf.RandomResizedCrop`."""

from __future__ import annotations

import abc
import dataclasses
import math
from typing import ClassVar

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.views import Change, Interpolation, unless_empty
from tfds_seqfeat.data.checks import image_size, positive_range
from tfds_seqfeat.steps.geometry import GeometricStep, Size
from tfds_seqfeat.steps.step import Fields, settle

# RandomResizedCrop tries this many boxes before it takes the centre, as torchvision does.
_ATTEMPTS = 10


@dataclasses.dataclass(frozen=True)
class _Crop(GeometricStep):
    size: tuple[int, int] | int
    _: dataclasses.KW_ONLY
    fields: Fields = None

    uncovers = resamples = False

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, size=image_size(f"{type(self).__name__} size", self.size))

    @abc.abstractmethod
    def offset(self, xp: Backend, spare: Array, uniform: Array) -> Array:
        """Says where the crop starts, given how many pixels it leaves out on each axis."""

    def change(self, xp: Backend, sizes: Array, uniform: Array) -> Change:
        extent = xp.minimum(sizes, xp.float64(self.size))
        return Change.cut(self.offset(xp, sizes - extent, uniform), extent)

    def known_size(self, size: Size, shortest: int) -> tuple[Size, int]:
        crop = image_size("size", self.size)
        height, width = (
            most if shortest >= most else old and min(old, most)
            for old, most in zip(size, crop, strict=True)
        )
        return (height, width), min(shortest, *crop)


@dataclasses.dataclass(frozen=True)
class RandomCrop(_Crop):
    """Cuts out a window at a random place. It never pads: a smaller image stays smaller.

    >>> steps = [sf.RandomCrop((7, 5))]
    >>> batch = next(iter(sf.load_numpy(clips, split="train", batch_size=4, transform=steps)))
    >>> batch["frames"].sizes[:, 0].tolist()
    [[0, 0], [7, 5], [7, 5], [6, 5]]

    Args:
        size: The window's `(height, width)`, or one number for a square.
        fields: The paths to act on. By default these are all images, masks and boxes.
    """

    draw_count: ClassVar[int] = 2

    def offset(self, xp: Backend, spare: Array, uniform: Array) -> Array:
        return xp.floor(uniform * (spare + 1))


@dataclasses.dataclass(frozen=True)
class CenterCrop(_Crop):
    """Cuts out the middle of each image. It never pads: a smaller image stays smaller.

    >>> steps = [sf.Resize(min_side=8), sf.CenterCrop(6)]
    >>> sf.load(clips, split="train", transform=steps).element_spec["frames"].values.shape
    TensorShape([None, 6, 6, 3])

    Args:
        size: The window's `(height, width)`, or one number for a square.
        fields: As in `RandomCrop`.
    """

    def offset(self, xp: Backend, spare: Array, uniform: Array) -> Array:
        pixels = xp.int32(spare)
        return xp.float64(pixels // 2 + pixels % 4 // 3)  # As in torchvision, halves round to even.


@dataclasses.dataclass(frozen=True)
class RandomResizedCrop(GeometricStep):
    """Cuts out a box of random area and aspect ratio, and resizes it to `size`.

    >>> steps = [sf.RandomResizedCrop((4, 4), scale=(0.5, 1.0))]
    >>> sf.load(clips, split="train", transform=steps).element_spec["frames"].values.shape
    TensorShape([None, 4, 4, 3])

    Args:
        size: The result's `(height, width)`, or one number for a square.
        scale: The range of the box's share of the image's area.
        ratio: The range of its width over its height, which is drawn on a logarithmic scale.
        interpolation: As in `Resize`.
        fields: As in `RandomCrop`.
    """

    size: tuple[int, int] | int
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    _: dataclasses.KW_ONLY
    interpolation: Interpolation = "bilinear"
    fields: Fields = None

    draw_count: ClassVar[int] = 2 + 2 * _ATTEMPTS
    uncovers = False

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(
            self,
            size=image_size("RandomResizedCrop size", self.size),
            scale=positive_range("RandomResizedCrop scale", self.scale),
            ratio=positive_range("RandomResizedCrop ratio", self.ratio),
        )

    def change(self, xp: Backend, sizes: Array, uniform: Array) -> Change:
        (least, most), (narrowest, widest) = self.scale, self.ratio
        height, width = sizes[:, :1], sizes[:, 1:]
        area = height * width * (uniform[:, 2 : 2 + _ATTEMPTS] * (most - least) + least)
        ratio = xp.exp(
            uniform[:, 2 + _ATTEMPTS :] * math.log(widest / narrowest) + math.log(narrowest)
        )
        tried = xp.floor(xp.sqrt(xp.stack([area / ratio, area * ratio], 2)) + 0.5)
        fits = xp.every((tried > 0) & (tried <= sizes[:, None, :]))
        first = xp.arange(xp.count(sizes)) * _ATTEMPTS + xp.first_true(fits)
        drawn = xp.take(xp.reshape(tried, [-1, 2]), first)
        # If no attempt fits, it takes the largest box in the centre whose ratio is in the range.
        allowed = xp.floor(sizes[:, ::-1] * np.array([1 / narrowest, widest]) + 0.5)
        central = xp.minimum(sizes, xp.maximum(allowed, 1.0))
        failed = xp.every(~fits)[:, None]
        offset = xp.where(failed, (sizes - central) / 2, uniform[:, :2] * (sizes - drawn + 1))
        size = unless_empty(xp, sizes, xp.float64(self.size))
        return Change.resize(xp, xp.where(failed, central, drawn), size, xp.floor(offset))

    def known_size(self, size: Size, shortest: int) -> tuple[Size, int]:
        fixed = image_size("size", self.size)
        return fixed, min(fixed)
