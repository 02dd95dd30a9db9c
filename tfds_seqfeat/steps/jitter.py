"""The random colour steps, which draw as torchvision's do."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.data import colour_maps
from tfds_seqfeat.data.checks import is_finite, number_range, share
from tfds_seqfeat.data.colour_maps import SIDE, away_from
from tfds_seqfeat.data.draws import below, between
from tfds_seqfeat.steps.colour_step import ColorStep
from tfds_seqfeat.steps.step import set_options

# A range as `(low, high)`, or one number for as much on either side of no change.
type Amount = float | Sequence[float] | None
# For each option: the value that changes nothing, the least and the most.
_OPTIONS = {
    "brightness": (1.0, 0.0, math.inf),
    "contrast": (1.0, 0.0, math.inf),
    "saturation": (1.0, 0.0, math.inf),
    "hue": (0.0, -0.5, 0.5),
}
_NO_CHANGE = np.array([neutral for neutral, _, _ in _OPTIONS.values()])
_ORDERS = np.array(list(itertools.permutations(range(4))), np.int32)
_CONTRAST_EARLY_OR_LATE = np.array([[0, 1, 2, 3], [0, 2, 3, 1]], np.int32)


@dataclasses.dataclass(frozen=True)
class _Jitter(ColorStep):
    def __post_init__(self) -> None:
        super().__post_init__()
        for option in _OPTIONS:
            set_options(
                self, **{option: _range(type(self).__name__, option, getattr(self, option))}
            )

    def _amounts(self, xp: Backend, uniform: Array) -> Array:
        """Spreads four draws over the ranges of the four options."""
        return between(uniform, np.array([getattr(self, option) for option in _OPTIONS]).T)


@dataclasses.dataclass(frozen=True)
class ColorJitter(_Jitter):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    >>> steps = [sf.Resize((4, 4)), sf.ColorJitter(0.4, 0.4, 0.2, 0.1)]
    >>> sf.load(clips, split="train", transform=steps).element_spec["frames"].values.dtype
    tf.uint8

    Args:
        brightness: The range `(low, high)` of the factor. A number x means `(1 - x, 1 + x)`, but
            not below 0.
        contrast: The same for each pixel's distance from the image's mean grey.
        saturation: The same for its distance from its own grey.
        hue: The range of a rotation about the grey axis, in turns from -0.5 to 0.5. A number x
            means `(-x, x)`.
        fields: The paths to act on. By default these are all photos. Masks and data never change.
    """

    brightness: Amount = None
    contrast: Amount = None
    saturation: Amount = None
    hue: Amount = None

    draw_count: ClassVar[int] = 5

    def maps(self, xp: Backend, uniform: Array) -> Array:
        orders = _one_of(xp, _ORDERS, uniform[:, 4])
        return _adjusted(xp, self._amounts(xp, uniform[:, :4]), orders)


@dataclasses.dataclass(frozen=True)
class RandomPhotometricDistort(_Jitter):
    """Changes brightness, contrast, saturation, hue and the order of channels, each by chance.

    As in SSD, contrast comes either before saturation or after hue.

    >>> steps = [sf.RandomPhotometricDistort(), sf.Resize((4, 4))]
    >>> next(iter(sf.load_numpy(clips, split="train[-1:]", transform=steps)))["frames"].sizes[0]
    array([4, 4], dtype=int32)

    Args:
        brightness: As in `ColorJitter`.
        contrast: As in `ColorJitter`.
        saturation: As in `ColorJitter`.
        hue: As in `ColorJitter`.
        p: The chance of each of the five changes.
        fields: As in `ColorJitter`.
    """

    brightness: Amount = (0.875, 1.125)
    contrast: Amount = (0.5, 1.5)
    saturation: Amount = (0.5, 1.5)
    hue: Amount = (-0.05, 0.05)
    p: float = 0.5

    draw_count: ClassVar[int] = 11

    def __post_init__(self) -> None:
        super().__post_init__()
        set_options(self, p=share("RandomPhotometricDistort p", self.p))

    def maps(self, xp: Backend, uniform: Array) -> Array:
        happens = uniform[:, 4:9] < self.p
        amounts = xp.where(happens[:, :4], self._amounts(xp, uniform[:, :4]), _NO_CHANGE)
        orders = _one_of(xp, _CONTRAST_EARLY_OR_LATE, uniform[:, 9])
        # The first permutation changes nothing.
        which = uniform[:, 10] * xp.float64(happens[:, 4])
        return _one_of(xp, colour_maps.PERMUTATIONS, which) @ _adjusted(xp, amounts, orders)


@dataclasses.dataclass(frozen=True)
class RandomGrayscale(ColorStep):
    """Turns all of a sample's photos grey, or none of them. They keep their channels.

    >>> steps = [sf.RandomGrayscale(p=1)]
    >>> frames = next(iter(sf.load_numpy(clips, split="train[-1:]", transform=steps)))["frames"]
    >>> np.array_equal(frames.values[..., 0], frames.values[..., 2])
    True

    Args:
        p: The chance that a sample turns grey.
        fields: As in `ColorJitter`.
    """

    p: float = 0.1

    draw_count: ClassVar[int] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        set_options(self, p=share("RandomGrayscale p", self.p))

    def maps(self, xp: Backend, uniform: Array) -> Array:
        return xp.where(uniform[:, :, None] < self.p, colour_maps.GREY, colour_maps.IDENTITY)


@dataclasses.dataclass(frozen=True)
class RandomChannelPermutation(ColorStep):
    """Puts red, green and blue in a random order.

    >>> steps = [sf.RandomChannelPermutation()]
    >>> mixed = next(iter(sf.load_numpy(clips, split="train[-1:]", transform=steps)))["frames"]
    >>> stored = next(iter(sf.load_numpy(clips, split="train[-1:]")))["frames"]
    >>> np.array_equal(np.sort(mixed.values), np.sort(stored.values))
    True

    Args:
        fields: As in `ColorJitter`.
    """

    draw_count: ClassVar[int] = 1

    def maps(self, xp: Backend, uniform: Array) -> Array:
        return _one_of(xp, colour_maps.PERMUTATIONS, uniform[:, 0])


def _adjusted(xp: Backend, amounts: Array, orders: Array) -> Array:
    """Composes the four adjustments by their amounts, in each sample's own order."""
    each = [
        away_from(colour_maps.BLACK, amounts[:, 0]),
        away_from(colour_maps.MEAN_GREY, amounts[:, 1]),
        away_from(colour_maps.GREY, amounts[:, 2]),
        colour_maps.hue_turned(xp, amounts[:, 3]),
    ]
    table = xp.reshape(xp.stack(each, 1), [-1, SIDE, SIDE])
    ordered = xp.take(table, xp.arange(xp.count(orders))[:, None] * len(each) + orders)
    return functools.reduce(lambda done, n: ordered[:, n] @ done, range(1, 4), ordered[:, 0])


def _one_of(xp: Backend, table: np.ndarray, uniform: Array) -> Array:
    return xp.take(table, below(xp, uniform, len(table)))


def _range(step: str, option: str, given: Amount) -> tuple[float, float]:
    neutral, least, most = _OPTIONS[option]
    ends: object = (neutral, neutral) if given is None else given
    if is_finite(given) and (reach := float(np.asarray(given))) >= 0:
        ends = (max(neutral - reach, least), neutral + reach)
    low, high = number_range(f"{step} {option}, unless a number of 0 or more,", ends)
    if low < least or high > most:
        allowed = f"within {least} to {most}" if most < math.inf else "at 0 or above"
        raise ValueError(f"{step} {option} must stay {allowed}, but is {given!r}.")
    return low, high
