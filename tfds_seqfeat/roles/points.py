"""`sf.Points`, the role of keypoints and of the corners of polygons."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend, Shape
from tfds_seqfeat.data.checks import whole_number
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.roles.annotation import Coordinates, Items, Move, checked_units, none_of

POINT_FORMATS = ("XY", "YX", "REL_XY", "REL_YX")
# Between steps, this is the visibility of a point that has left the image. Users get 0, but unlike
# a point that came with 0, it goes on moving.
_LEFT = np.float64(-math.inf)
# A point on the image's edge may come out this many pixels beyond it.
_ROUNDING = 1e-3


@dataclasses.dataclass(frozen=True, repr=False)
class Points(Coordinates):
    """The role of points: `[..., 2]`, or `[..., 3]` with a visibility last.

    Give it as `role=` of an `sf.Tensor`, or in `roles=`. Pixel i covers the range from i to i + 1.
    A point that leaves the image keeps its new place and gets visibility 0, and one that had 0
    stays as it was. A polygon is a sequence of points.

    >>> eyes_and_nose = sf.Points("XY", mirror=[(0, 1)])
    >>> sf.Tensor(shape=(3, 2), dtype=np.float32, role=eyes_and_nose).role
    sf.Points('XY', mirror=((0, 1),))

    Args:
        format: `"XY"` or `"YX"` in pixels, or `"REL_XY"` or `"REL_YX"` as shares of the image.
        mirror: The pairs of points that swap under a flip, such as a left and a right eye. A flip
            refuses a fixed number of points without it; `()` says that none swap.
    """

    format: str = "XY"
    _: dataclasses.KW_ONLY
    mirror: Sequence[Sequence[int]] | None = None

    def __post_init__(self) -> None:
        if self.format not in POINT_FORMATS:
            raise ValueError(f"Points format must be one of {POINT_FORMATS}, not {self.format!r}.")
        if self.mirror is not None:
            object.__setattr__(self, "mirror", _checked_pairs(self.mirror))

    def __repr__(self) -> str:
        mirror = "" if self.mirror is None else f", mirror={self.mirror}"
        return f"sf.Points({self.format!r}{mirror})"

    def needs(self, shape: Shape, dtype: np.dtype) -> str | None:
        if shape[-1:] not in ((2,), (3,)) or dtype.kind not in "iuf":
            return "points of [..., 2], or of [..., 3] with a visibility"
        if len(shape) > 1 and self._least_count > (shape[-2] or 0):
            return f"fixed number of at least {self._least_count} points, which mirror names"
        return None

    def places(self, numbers: Array, image_sizes: Array) -> Array:
        """Gives points in pixels, as y and x, given the height and width of their images."""
        places = self._ordered(numbers[..., :2])
        return places if self.in_pixels else places * image_sizes

    def check_mirrored(self, field: FieldSpec, step: str) -> None:
        if self.mirror is None and _count(field) > 1:
            raise ValueError(f"{step}: {self._lacks_mirror(field)}")
        if self._least_count > _count(field):
            raise ValueError(
                f"{step}: the mirror of {field.path} names point {self._least_count - 1}, but the "
                f"field has no fixed number of that many. Declare its shape as (points, 2)."
            )

    def follow(self, xp: Backend, items: Items, move: Move, partner: Items | None) -> Array:
        old = items.numbers
        given = checked_units(xp, items, old[..., :2], move.old_size, "REL_XY or REL_YX")
        places = move.forward.of_points(self.places(given, move.old_size))
        new = self._ordered(places if self.in_pixels else places / xp.maximum(move.new_size, 1.0))
        if items.field.shape[-1] == 3:
            visibility = old[..., 2:]
            if move.cuts is not None:
                inside = xp.every((places >= -_ROUNDING) & (places <= move.new_size + _ROUNDING))
                visibility = xp.where(move.cuts & ~inside[..., None], _LEFT, visibility)
            new = xp.where(old[..., 2:] == 0, old, xp.concatenate([new, visibility], -1))
        return self._with_sides_swapped(xp, items.field, new, move.forward.determinant() < 0)

    def finish(self, field: FieldSpec) -> Callable[[Backend, Array], Array] | None:
        return _with_zero_for_left if field.shape[-1] == 3 else None

    def _with_sides_swapped(
        self, xp: Backend, field: FieldSpec, numbers: Array, mirrored: Array
    ) -> Array:
        count = _count(field)
        # Only running a user's own step shows whether it flips.
        if (self.mirror is None and count > 1) or self._least_count > count:
            return xp.checked(numbers, none_of(xp, mirrored), (self._lacks_mirror(field),))
        if not self.mirror:
            return numbers
        others = np.arange(count, dtype=np.int32)
        for left, right in self.mirror:
            others[[left, right]] = right, left
        rows = xp.reshape(numbers, [-1, field.shape[-1]])
        index = xp.arange(xp.count(rows))
        partners = xp.take(rows, index - index % count + xp.take(others, index % count))
        return xp.where(mirrored, xp.reshape(partners, xp.shape(numbers)), numbers)

    def _lacks_mirror(self, field: FieldSpec) -> str:
        return (
            f"a flip turns left into right, but nothing says which points of {field.path} swap. "
            f"List the pairs, as in roles={{{field.path!r}: sf.Points({self.format!r}, "
            f"mirror=[(1, 2), (3, 4)])}}, or give mirror=() if none do."
        )

    @property
    def _least_count(self) -> int:
        return max((max(pair) + 1 for pair in self.mirror or ()), default=0)


def _with_zero_for_left(xp: Backend, values: Array) -> Array:
    dtype = xp.describe(values)[1]
    return xp.where(values == xp.cast(_LEFT, dtype), xp.cast(0, dtype), values)


def _count(field: FieldSpec) -> int:
    """Gives the number of points that belong together, or 0 if it varies."""
    if len(field.shape) > 1:
        return field.shape[-2] or 0
    own = [level for level in field.levels[-1:] if level.is_sequence and level.path == field.path]
    return (own[0].length or 0) if own else 1


def _checked_pairs(mirror: object) -> tuple[tuple[int, ...], ...]:
    table = np.array(mirror, object)
    if table.shape != (0,) and (table.ndim != 2 or table.shape[1] != 2):
        raise ValueError(f"Points mirror must list pairs, as in [(1, 2), (3, 4)], not {mirror!r}.")
    indices = [whole_number("Each index in Points mirror", index, 0) for index in table.flat]
    if len(set(indices)) < len(indices):
        raise ValueError(f"Points mirror names a point twice: {mirror!r}. List each pair once.")
    return tuple(zip(indices[::2], indices[1::2], strict=True))
