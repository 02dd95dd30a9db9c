"""The steps that cut a window out of each image, going by its size alone."""

import abc
import dataclasses
import math
from typing import ClassVar

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.viewport import Change, Interpolation, unless_empty
from tfds_seqfeat.data.checks import image_size, positive_range, shares, whole_number
from tfds_seqfeat.data.draws import between
from tfds_seqfeat.data.known_size import KnownSize
from tfds_seqfeat.steps.geometry import GeometricStep
from tfds_seqfeat.steps.step import set_options

# RandomResizedCrop tries this many boxes before it takes the centre, as torchvision does.
_ATTEMPTS = 10


@dataclasses.dataclass(frozen=True)
class _Crop(GeometricStep):
    size: tuple[int, int] | int

    uncovers = resamples = False

    def __post_init__(self) -> None:
        super().__post_init__()
        set_options(self, size=image_size(f"{type(self).__name__} size", self.size))

    @abc.abstractmethod
    def offset(self, xp: Backend, spare: Array, uniform: Array) -> Array:
        """Says where the crop starts, given how many pixels it leaves out on each axis."""

    def change(self, xp: Backend, sizes: Array, uniform: Array) -> Change:
        extent = xp.minimum(sizes, xp.float64(self.size))
        return Change.cut(self.offset(xp, sizes - extent, uniform), extent)

    def known_size(self, known: KnownSize) -> KnownSize:
        window = image_size("size", self.size)
        return known.cropped(window, window)


@dataclasses.dataclass(frozen=True)
class RandomCrop(_Crop):
    """Cuts out a window at a random place. It never pads: a smaller image stays smaller.

    >>> steps = [sf.RandomCrop((7, 5))]
    >>> batch = next(iter(sf.load_numpy(clips, split="train", batch_size=4, transform=steps)))
    >>> batch["frames"].sizes[:, 0].tolist()
    [[0, 0], [7, 5], [7, 5], [6, 5]]

    Args:
        size: The window's `(height, width)`, or one number for a square.
        fields: The paths to act on. By default these are all fields that have a role.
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
        return xp.round(spare / 2)  # As in torchvision, halves round to even.


@dataclasses.dataclass(frozen=True)
class FixedCrop(_Crop):
    """Cuts out a window at a given place, as for the crops of a test. It never pads.

    >>> def last_frame(*steps):
    ...     examples = sf.load_numpy(clips, split="train[-1:]", transform=steps)
    ...     return next(iter(examples))["frames"].values[-1]
    >>> np.array_equal(last_frame(sf.FixedCrop(3, at=(0, 1))), last_frame()[:3, -3:])
    True

    Args:
        size: The window's `(height, width)`, or one number for a square.
        at: The share of the pixels left out that comes before the window, from 0 to 1: one number,
            or `(above, left)`. 0.5 is the centre.
        fields: As in `RandomCrop`.
    """

    at: float | tuple[float, float]

    def __post_init__(self) -> None:
        super().__post_init__()
        set_options(self, at=shares("FixedCrop at", self.at))

    def offset(self, xp: Backend, spare: Array, uniform: Array) -> Array:
        return xp.round(spare * np.array(self.at))


@dataclasses.dataclass(frozen=True)
class RandomSizeCrop(GeometricStep):
    """Cuts out a window of random height and width at a random place, as DETR does.

    >>> steps = [sf.Resize((9, 9)), sf.RandomSizeCrop(4, 6)]
    >>> example = next(iter(sf.load_numpy(clips, split="train[-1:]", transform=steps)))
    >>> set(example["frames"].sizes.flat) <= {4, 5, 6}
    True

    Args:
        min_size: The least that each side of the window is. A shorter side is left whole.
        max_size: The most that each side is.
        fields: As in `RandomCrop`.
    """

    min_size: int
    max_size: int

    draw_count: ClassVar[int] = 4
    uncovers = resamples = False

    def __post_init__(self) -> None:
        super().__post_init__()
        least = whole_number("RandomSizeCrop min_size", self.min_size)
        most = whole_number("RandomSizeCrop max_size", self.max_size, least)
        set_options(self, min_size=least, max_size=most)

    @property
    def draws_size(self) -> bool:
        return self.min_size < self.max_size

    draws_ratio = draws_size

    def change(self, xp: Backend, sizes: Array, uniform: Array) -> Change:
        least, most = (xp.minimum(sizes, float(n)) for n in (self.min_size, self.max_size))
        size = least + xp.floor(uniform[:, :2] * (most - least + 1))
        return Change.cut(xp.floor(uniform[:, 2:] * (sizes - size + 1)), size)

    def known_size(self, known: KnownSize) -> KnownSize:
        return known.cropped((self.min_size,) * 2, (self.max_size,) * 2)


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

    draw_count: ClassVar[int] = 2 + 2 * _ATTEMPTS
    uncovers = False

    def __post_init__(self) -> None:
        super().__post_init__()
        set_options(
            self,
            size=image_size("RandomResizedCrop size", self.size),
            scale=positive_range("RandomResizedCrop scale", self.scale),
            ratio=positive_range("RandomResizedCrop ratio", self.ratio),
        )

    def change(self, xp: Backend, sizes: Array, uniform: Array) -> Change:
        narrowest, widest = self.ratio
        height, width = sizes[:, :1], sizes[:, 1:]
        area = height * width * between(uniform[:, 2 : 2 + _ATTEMPTS], self.scale)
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

    def known_size(self, known: KnownSize) -> KnownSize:
        return KnownSize.of(image_size("size", self.size))

    def check_size(self, path: str, height: int, width: int) -> None:
        # The box that fits most easily has the least area, and the ratio nearest to the image's.
        area = height * width * self.scale[0]
        ratio = min(max(width / height, self.ratio[0]), self.ratio[1])
        if math.sqrt(area / ratio) >= height + 0.5 or math.sqrt(area * ratio) >= width + 0.5:
            own = width / height
            raise ValueError(
                f"RandomResizedCrop: no box of scale={self.scale} and ratio={self.ratio} fits the "
                f"{height}x{width} images of {path}, so it would always take their centre. Give a "
                f"ratio around theirs, such as ({own * 0.9:.2f}, {own * 1.1:.2f}), or a lower "
                f"scale."
            )
