"""The one way to measure a column and the one way to pad it, whatever it holds."""

import dataclasses
from collections.abc import Sequence

from tfds_seqfeat.arrays.backend import Array, Backend, Number, Tree
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column, Elements, Parts, lengths_of, most_in_each_row
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.data.ragged import Ragged
from tfds_seqfeat.data.sizing import Sizing, extents_of
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.data.unpadding import element_shapes


def measure(xp: Backend, fields: Sequence[FieldSpec], block: Block) -> Array:
    """Gives each sample's extent on each unknown axis of each field, as `[samples, axes]`.

    Images are measured by their headers. Where the block has cuts, the extents hold for any draw.
    """
    extents: list[Array] = []
    longest: dict[object, Array] = {}
    for field, column in zip(fields, block.columns, strict=True):
        for depth, level in enumerate(field.levels):
            if level.length is not None:
                continue
            name = level.name if level.aligned else (field.path, depth, "alone")
            if name not in longest:
                lengths = lengths_of(column.splits[depth])
                for cut in (cut for target, cut in block.cuts if target == level.name):
                    lengths = cut(xp, lengths)
                longest[name] = most_in_each_row(xp, lengths, column.splits[:depth])
            extents.append(longest[name])
        if None in field.shape:
            sizes = most_in_each_row(xp, field.content.open(xp, column).sizes, column.splits)
            extents += [sizes[:, axis] for axis, dim in enumerate(field.shape) if dim is None]
    return xp.stack(extents, 1) if extents else xp.zeros([block.count(xp), 0], "int32")


def pad(
    xp: Backend,
    field: FieldSpec,
    column: Column,
    rows: Number | None = None,
    sizing: Sizing | None = None,
) -> Tree:
    """Decodes and pads a column.

    Args:
        xp: The backend.
        field: The column's spec.
        column: The samples' values.
        rows: The rows of the result, if filler rows are to follow the samples.
        sizing: How far to pad, and with what.

    Returns:
        A `Padded`, a `Ragged`, or a plain array for a field of one shape. A custom decoder may
        make it a dict of those.
    """
    samples, chosen = column.rows(xp), sizing or Sizing()
    lengths = tuple(map(lengths_of, column.splits))
    if chosen.ragged:
        inside = Column(column.values, column.splits[1:])
        values, inner, sizes = pad(xp, field.of_elements(), inside, None, chosen.of_elements())
        return Ragged(
            values, (xp.fit(lengths[0], [samples if rows is None else rows]), *inner), sizes
        )

    def padded(path: str, elements: Elements) -> Padded | Array:
        spec = field.with_element(elements.shape, elements.dtype) if field.opaque else field
        extents = extents_of(xp, spec, lengths, elements.sizes)
        dims = chosen.dims(xp, spec, extents, samples if rows is None else rows)
        values = elements.dense(dims, chosen.fill)
        geometry = (
            dense_geometry(xp, spec, column, elements.sizes, dims) if spec.padded else ((), None)
        )
        return chosen.deliver(xp, spec, Padded(values, *geometry))

    return paths.map_leaves(padded, field.content.open(xp, column))


def pad_fields(
    xp: Backend, parts: Sequence[tuple[FieldSpec, Column, Sizing]], rows: Number
) -> list[Tree]:
    """Calls `pad` for each field of a batch. A graph has a version that shares traced code."""
    return [pad(xp, field, column, rows, sizing) for field, column, sizing in parts]


def pad_one(xp: Backend, field: FieldSpec, column: Column) -> Tree:
    """Decodes a column of one sample, and gives it without a batch axis."""

    def squeezed(path: str, leaf: Padded | Array) -> Padded | Array:
        if not isinstance(leaf, Padded):
            return xp.squeeze(leaf)
        lengths = tuple(map(xp.squeeze, leaf.lengths))
        return Padded(xp.squeeze(leaf.values), lengths, xp.squeeze(leaf.sizes))

    return paths.map_leaves(squeezed, pad(xp, field, column, 1))


def decode_elements(xp: Backend, field: FieldSpec, values: Parts) -> tuple[Array, Array]:
    """Decodes a column's elements into one array, and gives each one's own shape too."""
    dense: Padded = pad(xp, dataclasses.replace(field, levels=(), padded=True), Column(values, ()))
    return dense.values, element_shapes(xp, dense.values, dense.sizes)


def dense_geometry(
    xp: Backend, field: FieldSpec, column: Column, sizes: Array | None, dims: Sequence[Number]
) -> tuple[tuple[Array, ...], Array]:
    """Gives the lengths and sizes of a `Padded` whose values have the shape `dims`."""
    splits, outer = column.splits, dims[: len(column.splits) + 1]
    lengths = tuple(
        xp.densify(lengths_of(level), splits[:depth], outer[: depth + 1])
        for depth, level in enumerate(splits)
        if field.levels[depth].is_sequence
    )
    if sizes is None or not field.sized:
        return lengths, xp.zeros([*outer, 0], "int32")
    sizes = sizes if sizes.shape[1] == field.sized else sizes[:, : field.sized]
    return lengths, xp.densify(sizes, splits, [*outer, field.sized])
