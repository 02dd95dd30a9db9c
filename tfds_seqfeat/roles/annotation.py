"""The base of the roles whose values are numbers about an image, such as boxes and points."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend, Number
from tfds_seqfeat.data.affine import Affine, swapped
from tfds_seqfeat.data.column import Column, most_in_each_row
from tfds_seqfeat.data.contents import Arrays, Finished, Plain, unfinished
from tfds_seqfeat.data.padding import decode_elements
from tfds_seqfeat.data.role import Role
from tfds_seqfeat.data.spec import FieldSpec

# A relative coordinate may lie outside its image, but not beyond this.
MOST_RELATIVE = 4
# In an image with a side of up to this many pixels, coordinates below 1 are nothing odd.
_TINY_SIDE = 4


class Move(NamedTuple):
    """What one step does to the image of each of n elements. Members start with the axes `[n, 1]`.

    Attributes:
        forward: Takes points of the old image to the new one.
        old_size: The height and width of the image before the step.
        new_size: The same after it.
        cuts: Whether a part of the image is lost, or None for a step that never loses any.
        by_centre: Whether objects whose centre is lost are given up, or None if they never are.
    """

    forward: Affine
    old_size: Array
    new_size: Array
    cuts: Array | None
    by_centre: Array | None


class Items(NamedTuple):
    """A column's boxes, points or the like, ready for arithmetic.

    Attributes:
        field: The column's spec.
        numbers: Float64 `[elements, the items in one, the numbers in an item]`.
        splits: The column's splits.
        dims: The shape of the elements when they are stacked and padded.
        shapes: Each element's own shape, if those differ.
    """

    field: FieldSpec
    numbers: Array
    splits: tuple[Array, ...]
    dims: Sequence[Number]
    shapes: Array | None

    def column(self, xp: Backend, field: FieldSpec, numbers: Array) -> Column:
        """Gives the column of `field`, as `Annotation.rewritten` made it, with other numbers."""
        values, content = (
            xp.reshape(xp.cast(numbers, field.dtype), self.dims),
            unfinished(field.content),
        )
        if isinstance(content, Arrays):
            values = content.hold(xp, values, self.shapes)
        return Column(values, self.splits)


class Annotation(Role):
    """A field whose numbers follow the images of its sample. A subclass writes `follow`."""

    # How many of an element's last axes make one item.
    item_axes: ClassVar[int] = 1

    @property
    def in_pixels(self) -> bool:
        """Whether its numbers change when the image is only resized."""
        return True

    def follow(self, xp: Backend, items: Items, move: Move, partner: Items | None) -> Array:
        """Gives the new `items.numbers`. `partner` is as it was before the step."""
        raise NotImplementedError

    def partner(self, field: FieldSpec, others: Sequence[FieldSpec]) -> FieldSpec | None:
        """Finds another annotation that `follow` needs under a crop, as an area needs its box."""
        return None

    def check_mirrored(self, field: FieldSpec, step: str) -> None:
        """Refuses a field that cannot be flipped."""

    def finish(self, field: FieldSpec) -> Callable[[Backend, Array], Array] | None:
        """Gives what makes the values for users, if those that pass between steps differ."""
        return None

    def rewritten(self, field: FieldSpec) -> FieldSpec:
        """Gives the spec of a field with new numbers. Integers become floats."""
        dtype = field.dtype if field.dtype.kind == "f" else np.dtype(np.float32)
        held = Arrays(dtype, field.shape) if field.sized else Plain(dtype, field.shape, dtype)
        finish = self.finish(field)
        content = Finished(held, finish) if finish else held
        return dataclasses.replace(field, role=self, dtype=dtype, content=content)

    def items(self, xp: Backend, field: FieldSpec, column: Column) -> Items:
        """Opens a column as float64 numbers, for `follow` to compute on."""
        content = unfinished(field.content)
        if isinstance(content, Plain):
            values, shapes = xp.view(column.values, field.dtype), None
        else:
            held = dataclasses.replace(field, content=content)
            values, shapes = decode_elements(xp, held, column.values)
        dims = xp.shape(values)
        first = len(dims) - self.item_axes
        three = [dims[0], math.prod(dims[1:first]), math.prod(dims[first:])]
        return Items(field, xp.reshape(xp.float64(values), three), column.splits, dims, shapes)


@dataclasses.dataclass(frozen=True, repr=False)
class Coordinates(Annotation):
    """Places in an image, in a format whose name gives their order and their units."""

    format: str

    @property
    def name(self) -> str:
        return self.format

    @property
    def in_pixels(self) -> bool:
        return not self.format.startswith("REL_")

    def _ordered(self, pairs: Array) -> Array:
        """Turns pairs of this format into y and x, or back."""
        return pairs if self.format.endswith("YX") else swapped(pairs)


def checked_units(
    xp: Backend, items: Items, coordinates: Array, image_sizes: Array | None, others: str
) -> Array:
    """Gives `coordinates` back, but refuses them if they are plainly in other units than declared.

    Only numbers that no step has moved tell that. `image_sizes` has the size of each element's
    image, if that is known, and `others` describes the formats that may have been meant.
    """
    field, role = items.field, items.field.role
    assert isinstance(role, Annotation)
    if field.lies_in:
        return coordinates
    start = f"{field.path}: its format is {role.name}, but"
    remedy = f"say so with roles={{{field.path!r}: FORMAT}}."
    if not role.in_pixels:
        problem = f"{start} its numbers are far above 1. If they are pixels, {remedy}"
        return xp.checked(coordinates, none_of(xp, coordinates > MOST_RELATIVE), (problem,))
    count, each, width = xp.shape(coordinates)
    rows = xp.reshape(coordinates, [count, each * width])
    is_large, is_fraction = ~xp.every(rows <= 1), ~xp.every((rows <= 0) | (rows >= 1))
    if image_sizes is not None:
        is_large = is_large | ~xp.every(image_sizes[:, 0] > _TINY_SIDE)
    found = most_in_each_row(xp, xp.int32(xp.stack([is_large, is_fraction], 1)), items.splits)
    problem = f"{start} in one example all its numbers lie within 0 to 1. If they are {others}, "
    return xp.checked(coordinates, none_of(xp, found[:, 1] > found[:, 0]), (problem + remedy,))


def none_of(xp: Backend, flags: Array) -> Array:
    return xp.every(~xp.reshape(flags, [-1]))
