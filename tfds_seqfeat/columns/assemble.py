"""Decodes and pads a column."""

from __future__ import annotations

import math
from typing import Any

import tree

from tfds_seqfeat.batches.padded import Padded
from tfds_seqfeat.columns.column import Column, Ops, lengths_of, locate
from tfds_seqfeat.columns.fields import Field
from tfds_seqfeat.columns.leaves import Leaf
from tfds_seqfeat.columns.sizing import Sizing, extents_of


def assemble(
    xp: Ops, leaf: Leaf, column: Column, rows: Any = None, sizing: Sizing | None = None
) -> Any:
    """`Padded` or a plain array, with `rows` rows if given; a tree of them for some decoders."""
    examples = column.examples(xp)
    rows = examples if rows is None else rows
    sizing = sizing or Sizing()

    def pad(field: Field, sizes: Any, dense_values: Any) -> Any:
        lengths = [lengths_of(splits) for splits in column.splits]
        extents = extents_of(xp, field, Padded(None, tuple(lengths), sizes), batched=True)
        dims = sizing.dims(xp, field, extents, rows)
        padded = Padded(dense_values(dims), *dense_geometry(xp, column, lengths, sizes, dims))
        return sizing.finish(xp, field, padded, examples)

    def pad_values(field: Field, values: Any, sizes: Any) -> Any:
        def dense_values(dims: list[Any]) -> Any:
            return xp.densify(values, column.splits, dims)

        return pad(field, sizes, dense_values)

    if leaf.image and leaf.field:
        headers, resized = image_sizes(xp, leaf, column)

        def painted(dims: list[Any]) -> Any:
            *outer, height, width, _ = dims
            tops = _slots(xp, column, outer) * height
            canvas = (math.prod(outer) * height, width)
            values = xp.codec.paint(column.values, headers, leaf.image, tops, canvas, resized)
            return xp.reshape(values, dims)

        return pad(leaf.field, headers.sizes if resized is None else resized, painted)
    if leaf.is_plain and leaf.field:
        return pad_values(leaf.field, xp.view(column.values, leaf.field.dtype), None)

    def pad_stack(stack: Any) -> Any:
        field = leaf.field or leaf.field_of(stack.shape, stack.dtype)
        return pad_values(field, stack.values, stack.shapes[:, : field.sized])

    return tree.map_structure(pad_stack, xp.decode_each(leaf, column.values))


def image_sizes(xp: Ops, leaf: Leaf, column: Column) -> tuple[Any, Any]:
    """The images' headers, and their sizes after resizing if there is any."""
    headers = xp.codec.read_headers(column.values, leaf.image)
    return headers, leaf.resize.apply(xp, headers.sizes) if leaf.resize else None


def element_sizes(xp: Ops, leaf: Leaf, column: Column) -> Any:
    """`[n, k]` sizes, from headers if the elements have them."""
    if not leaf.image:
        return xp.decode_each(leaf, column.values).shapes
    headers, resized = image_sizes(xp, leaf, column)
    return headers.sizes if resized is None else resized


def dense_geometry(
    xp: Ops, column: Column, lengths: list[Any], sizes: Any, dims: list[Any]
) -> tuple[tuple[Any, ...], Any]:
    """`Padded`'s lengths and sizes, from flat ones."""
    splits, outer = column.splits, dims[: len(column.splits) + 1]
    dense = tuple(xp.densify(flat, splits[:i], outer[: i + 1]) for i, flat in enumerate(lengths))
    if sizes is None or not sizes.shape[1]:
        return dense, xp.zeros([*outer, 0], "int32")
    return dense, xp.densify(sizes, splits, [*outer, sizes.shape[1]])


def first_row(xp: Ops, batch: Any) -> Any:
    """The example in a batch of one."""
    return tree.map_structure(xp.squeeze, batch)


def _slots(xp: Ops, column: Column, dims: list[Any]) -> Any:
    """Each element's index among all the padded ones."""
    slots = xp.arange(column.examples(xp))
    for splits, dim in zip(column.splits, dims[1:], strict=True):
        rows, positions = locate(xp, splits)
        slots = xp.take(slots, rows) * dim + positions
    return slots
