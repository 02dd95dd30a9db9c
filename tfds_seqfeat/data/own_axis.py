"""Lets a step pick rows of a plain tensor, such as boxes of `[n, 4]`, as it picks elements.

`unfold` turns the tensor's first axis into one more sequence level, and `fold` turns it back.
"""

import dataclasses
from typing import NamedTuple

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.data.column import Column, lengths_of, slots
from tfds_seqfeat.data.contents import Arrays, Finished, Plain, unfinished
from tfds_seqfeat.data.padding import decode_elements
from tfds_seqfeat.data.spec import FieldSpec, Level


class Unfolded(NamedTuple):
    """A field and its column with one more level, and the shapes that its elements had."""

    field: FieldSpec
    column: Column
    shapes: Array


def unfold(xp: Backend, field: FieldSpec, column: Column) -> Unfolded:
    """Makes each row of each element an element of its own, in a new innermost level."""
    held = dataclasses.replace(field, content=unfinished(field.content))
    values, shapes = decode_elements(xp, held, column.values)
    count, longest, *rest = xp.shape(values)
    splits = xp.splits_from(shapes[:, 0])
    items = xp.take(
        xp.reshape(values, [count * longest, *rest]), slots(xp, count, [splits], [longest])
    )
    level, shape = Level(field.path, len(field.levels), None, aligned=False), field.shape[1:]
    inner = dataclasses.replace(
        field,
        levels=(*field.levels, level),
        shape=shape,
        content=Plain(field.dtype, shape, field.dtype),
    )
    return Unfolded(inner, Column(items, (*column.splits, splits)), shapes)


def fold(xp: Backend, unfolded: Unfolded, column: Column) -> Column:
    """Undoes `unfold`, for what a step has left of its column. The spec is `of_any_length`."""
    *outer, splits = column.splits
    lengths, (_, *rest) = lengths_of(splits), xp.shape(column.values)
    values = xp.densify(column.values, [splits], [xp.count(lengths), xp.largest(lengths), *rest])
    shapes = xp.concatenate([lengths[:, None], unfolded.shapes[:, 1:]], 1)
    content = Arrays(unfolded.field.dtype, (None, *unfolded.field.shape))
    return Column(content.hold(xp, values, shapes), tuple(outer))


def of_any_length(field: FieldSpec) -> FieldSpec:
    """Gives the spec of a field whose elements' first axis now varies."""
    shape = (None, *field.shape[1:])
    held, old = Arrays(field.dtype, shape), field.content
    content = Finished(held, old.finish) if isinstance(old, Finished) else held
    return dataclasses.replace(field, content=content).with_element(shape, field.dtype)
