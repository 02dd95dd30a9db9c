"""`sf.RandomAffine` and `sf.RandomRotation`."""

import dataclasses
import math
import numbers
from collections.abc import Sequence
from typing import ClassVar

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.viewport import Interpolation
from tfds_seqfeat.data.checks import image_size, number_range, positive_range, share
from tfds_seqfeat.data.draws import between
from tfds_seqfeat.data.known_size import KnownSize
from tfds_seqfeat.steps.geometry import Entry, Fill, GeometricStep
from tfds_seqfeat.steps.step import set_options

# A range as `(low, high)`, or one number for the range from its negative up to itself.
Degrees = float | Sequence[float]
_RADIAN = math.pi / 180


@dataclasses.dataclass(frozen=True)
class RandomAffine(GeometricStep):
    """Shears, turns and scales each image about its centre, and shifts it, all by random amounts.

    >>> steps = [sf.RandomAffine(30, translate=(0.1, 0.1), scale=(0.5, 1.5), size=8, fill=114)]
    >>> sf.load(clips, split="train", transform=steps).element_spec["frames"].values.shape
    TensorShape([None, 8, 8, 3])

    Args:
        degrees: The range `(low, high)` of the clockwise angle. A number d means `(-d, d)`.
        translate: The largest shift `(across, down)`, as shares of the result's width and height.
        scale: The range of the factor.
        shear: The range of the shear along x in degrees, given as `degrees` is. Four numbers add
            the range along y.
        size: The result's `(height, width)`, or one number for a square. The image's centre goes to
            the result's. By default the size stays.
        fill: The value of the pixels that it uncovers: a number, or one for each channel.
        mask_fill: The same for masks.
        interpolation: As in `Resize`.
        fields: The paths to act on. By default these are all fields that have a role.
    """

    degrees: Degrees
    translate: tuple[float, float] | None = None
    scale: tuple[float, float] | None = None
    shear: Degrees | None = None
    _: dataclasses.KW_ONLY
    size: tuple[int, int] | int | None = None
    fill: Fill = 0
    mask_fill: Fill = 0
    interpolation: Interpolation = "bilinear"

    draw_count: ClassVar[int] = 6

    def __post_init__(self) -> None:
        super().__post_init__()
        set_options(self, degrees=_angles("RandomAffine degrees", self.degrees))
        if self.translate is not None:
            if not isinstance(self.translate, tuple | list) or len(self.translate) != 2:
                raise ValueError(
                    f"RandomAffine translate must be (across, down), but is {self.translate!r}."
                )
            shares = (share("Each RandomAffine translate", most) for most in self.translate)
            set_options(self, translate=tuple(shares))
        if self.scale is not None:
            set_options(self, scale=positive_range("RandomAffine scale", self.scale))
        if self.shear is not None:
            along_x, along_y = self._shears
            if max(map(abs, along_x + along_y)) >= 90:
                raise ValueError(f"RandomAffine shear must be below 90, but is {self.shear!r}.")
            set_options(self, shear=along_x + along_y)
        if self.size is not None:
            set_options(self, size=image_size("RandomAffine size", self.size))

    @property
    def draws_size(self) -> bool:
        return False

    draws_ratio = draws_size

    @property
    def keeps_size(self) -> bool:
        return self.size is None

    def matrix(
        self, xp: Backend, height: Array, width: Array, draws: Array
    ) -> Sequence[Sequence[Entry]]:
        ranges = (_angles("degrees", self.degrees), *self._shears)
        angle, along_x, along_y = (between(draws[:, n], ranges[n]) * _RADIAN for n in range(3))
        factor = between(draws[:, 3], self.scale or (1.0, 1.0))
        # The shear along y comes first, then that along x, and then the turn.
        a, d = (factor * wave(angle - along_y) / xp.cos(along_y) for wave in (xp.cos, xp.sin))
        slant = xp.sin(along_x) / xp.cos(along_x)
        b, e = -a * slant - factor * xp.sin(angle), -d * slant + factor * xp.cos(angle)
        new_height, new_width = self.new_size(xp, height, width, draws)
        across, down = self.translate or (0.0, 0.0)
        x = new_width / 2 + xp.round(between(draws[:, 4], (-across, across)) * new_width)
        y = new_height / 2 + xp.round(between(draws[:, 5], (-down, down)) * new_height)
        return [[a, b, x - (a * width + b * height) / 2], [d, e, y - (d * width + e * height) / 2]]

    def new_size(
        self, xp: Backend, height: Array, width: Array, draws: Array
    ) -> tuple[Entry, Entry]:
        return (height, width) if self.size is None else image_size("size", self.size)

    def known_size(self, known: KnownSize) -> KnownSize:
        return known if self.size is None else KnownSize.of(image_size("size", self.size))

    @property
    def _shears(self) -> tuple[tuple[float, float], tuple[float, float]]:
        name, given = "RandomAffine shear", 0 if self.shear is None else self.shear
        if isinstance(given, tuple | list) and len(given) == 4:
            return _angles(name, given[:2]), _angles(name, given[2:])
        return _angles(name, given), (0.0, 0.0)


@dataclasses.dataclass(frozen=True)
class RandomRotation(GeometricStep):
    """Turns each image about its centre by a random angle. Its size stays.

    >>> steps = [sf.Resize((6, 8)), sf.RandomRotation(15)]
    >>> sf.load(clips, split="train", transform=steps).element_spec["frames"].values.shape
    TensorShape([None, 6, 8, 3])

    Args:
        degrees: The range `(low, high)` of the angle, or a number d for `(-d, d)`. As in
            torchvision, it is anticlockwise here and clockwise in `RandomAffine`.
        fill: As in `RandomAffine`.
        mask_fill: As in `RandomAffine`.
        interpolation: As in `Resize`.
        fields: As in `RandomAffine`.
    """

    degrees: Degrees
    _: dataclasses.KW_ONLY
    fill: Fill = 0
    mask_fill: Fill = 0
    interpolation: Interpolation = "bilinear"

    draw_count: ClassVar[int] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        set_options(self, degrees=_angles("RandomRotation degrees", self.degrees))

    def matrix(
        self, xp: Backend, height: Array, width: Array, draws: Array
    ) -> Sequence[Sequence[Entry]]:
        angle = between(draws[:, 0], _angles("degrees", self.degrees)) * _RADIAN
        cos, sin, x, y = xp.cos(angle), xp.sin(angle), width / 2, height / 2
        return [[cos, sin, x - cos * x - sin * y], [-sin, cos, y + sin * x - cos * y]]


def _angles(option: str, degrees: Degrees) -> tuple[float, float]:
    if isinstance(degrees, numbers.Real) and float(degrees) >= 0:
        degrees = (-float(degrees), float(degrees))
    return number_range(f"{option}, unless a number of 0 or more,", degrees)
