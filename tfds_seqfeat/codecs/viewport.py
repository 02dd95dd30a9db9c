"""The geometry that steps leave pending on an image.

No geometric step touches pixels. Each gives a `Change`, which is merged into the image's
`Viewport`. So however many steps there are, the image is resampled once, when it is painted. Maps
run backwards, from the result to the stored image, since that is how resampling reads.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tfds_seqfeat.arrays.backend import Array, Backend, Number
from tfds_seqfeat.data.affine import Affine

Interpolation = Literal["bilinear", "bicubic", "linear", "nearest"]
ANTIALIASED = ("bilinear", "bicubic")

# A pixel's centre that lies on the edge between two source pixels belongs to the second. This
# margin keeps rounding from deciding otherwise.
TIE = 1e-9
# How many numbers hold a viewport that only crops, scales and flips, and one that may also turn.
_UPRIGHT_NUMBERS, _TURNED_NUMBERS = 6, 8
# The side of a border that hides nothing, whatever later steps uncover. No image is as large.
BOUNDLESS = 2.0**40


class Change(NamedTuple):
    """What one step does to each of n images.

    Attributes:
        back: Takes points of the new image to the old one.
        size: The new height and width, as float64 `[n, 2]`.
        by_centre: Whether objects whose centre is cut off are given up, or None if they never are.
    """

    back: Affine
    size: Array
    by_centre: Array | None = None

    @classmethod
    def cut(cls, offset: Array, size: Array) -> Change:
        """Takes the pixels from `offset` on. Where that is negative, it pads."""
        return cls(Affine(size * 0 + 1, offset), size)

    @classmethod
    def resize(cls, xp: Backend, extent: Array, size: Array, offset: Array | None = None) -> Change:
        """Scales the part of this extent, which starts at `offset` or else at the corner."""
        start = size * 0 if offset is None else offset
        return cls(Affine(extent / xp.maximum(size, 1.0), start), size)


class Viewport(NamedTuple):
    """Says how to make a result of a stored image, in one resampling.

    Attributes:
        back: Takes points of the result to the stored image, once that is upright.
        size: The height and width of the result, as float64.
        borders: One for each step that may have uncovered pixels, in their order. A pixel gets the
            fill of the last border that it lies outside of.
    """

    back: Affine
    size: Array
    borders: tuple[Border, ...] = ()

    @classmethod
    def whole(cls, xp: Backend, sizes: Array) -> Viewport:
        """Gives the viewports that leave images of these sizes as they are."""
        size = xp.float64(sizes)
        return cls(Affine(size * 0 + 1, size * 0), size)

    @classmethod
    def of(cls, numbers: Array, channels: int = 0) -> Viewport:
        """Undoes `numbers`. Only a viewport with borders needs to know the image's channels."""
        width, each = numbers.shape[-1], _TURNED_NUMBERS + channels
        cross = None if width == _UPRIGHT_NUMBERS else numbers[..., 6:8]
        borders = tuple(
            Border(
                cls.of(numbers[..., start : start + _TURNED_NUMBERS]),
                numbers[..., start + _TURNED_NUMBERS : start + each],
            )
            for start in range(_TURNED_NUMBERS, width, each)
        )
        return cls(Affine(numbers[..., 2:4], numbers[..., 0:2], cross), numbers[..., 4:6], borders)

    @staticmethod
    def width(border_count: int, channels: int) -> int:
        """Says how many numbers hold a viewport. Only one with borders can turn."""
        if not border_count:
            return _UPRIGHT_NUMBERS
        return _TURNED_NUMBERS + border_count * (_TURNED_NUMBERS + channels)

    def changed(self, change: Change) -> Viewport:
        return Viewport(self.back.after(change.back), change.size, self.borders)

    def then(self, later: Viewport) -> Viewport:
        """Gives the one viewport that does what this one and then `later` do."""
        moved = (Border(self.then(inside)._replace(borders=()), x) for inside, x in later.borders)
        return Viewport(self.back.after(later.back), later.size, (*self.borders, *moved))

    def with_border(self, xp: Backend, fill: Sequence[float]) -> Viewport:
        """Adds a border at the present edge. What later steps uncover beyond it gets `fill`."""
        border = Border(Viewport(self.back, self.size), self.size[..., :1] * 0 + xp.float64(fill))
        return self._replace(borders=(*self.borders, border))

    def with_idle_border(self, xp: Backend, channels: int) -> Viewport:
        """Adds a border so far out that it changes no pixel, to match viewports that have more."""
        side = self.size * 0 + BOUNDLESS
        wide = self.changed(Change.cut(-side / 2, side)).with_border(xp, [0] * channels)
        return self._replace(borders=wide.borders)

    def numbers(self, xp: Backend) -> Array:
        """Gives all its numbers along the last axis, as a column holds them."""
        if not self.borders:
            return xp.concatenate([self.back.shift, self.back.scale, self.size], -1)
        parts = self._turned_parts()
        for inside, fill in self.borders:
            parts += [*inside._turned_parts(), fill]
        return xp.concatenate(parts, -1)

    def sizes(self, xp: Backend) -> Array:
        return xp.int32(self.size)

    def _turned_parts(self) -> list[Array]:
        scale, shift, cross = self.back
        return [shift, scale, self.size, scale * 0 if cross is None else cross]


class Border(NamedTuple):
    """The edge that an image had before a step that pads or turns it.

    Without it, padding after a crop would bring back the pixels that the crop removed.

    Attributes:
        inside: The viewport before that step.
        fill: The value of each channel outside it.
    """

    inside: Viewport
    fill: Array


def pixels_under(
    xp: Backend, origin: Array | float, step: Array | float, size: Number, stored: Number
) -> Array:
    """Along one axis, gives the stored pixel under the centre of each of the result's."""
    centres = xp.float64(xp.arange(size)) * step + (origin + step / 2 + TIE)
    return xp.minimum(xp.int32(centres), stored - 1)


def unless_empty(xp: Backend, old: Array, new: Array) -> Array:
    """Gives the new sizes, but 0x0 for an image that had no pixel."""
    return xp.minimum(xp.minimum(old[:, :1], old[:, 1:]), 1.0) * new
