"""Takes a block apart into the samples that a function gets, and joins what it makes of them.

A NumPy call on one sample costs about as much as on a block. So all that can is done for the block.
"""

import functools
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Backend, Tree
from tfds_seqfeat.codecs.alternatives import encoded
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.codecs.sharing import pad_views
from tfds_seqfeat.data.block import Block, bytes_in, concatenate
from tfds_seqfeat.data.column import Column, one_row
from tfds_seqfeat.data.contents import Plain
from tfds_seqfeat.data.padding import pad_one
from tfds_seqfeat.data.spec import FieldSpec, Schema

# A function can make a sample far larger than its record, so results are passed on at this size.
_JOINED_BYTES = 8 << 20


def example_of(xp: Backend, schema: Schema, block: Block, decode: bool) -> Tree:
    """Gives the one sample of a block as users see it."""
    fields, columns = schema.fields, block.columns
    views = pad_views(xp, fields, columns, lambda _, *part: pad_one(xp, *part)) if decode else {}
    leaves = [
        views[i] if i in views else _leaf(xp, schema, decode, fields[i], columns[i])
        for i in range(len(fields))
    ]
    return schema.nest(leaves)


def examples_of(schema: Schema, block: Block, decode: bool) -> Iterator[Tree]:
    """Yields `example_of` each sample of a NumPy block."""
    count = len(block.keys)
    if decode and any(field.holds_views for field in schema.fields):
        yield from (example_of(numpy_ops, schema, x, decode) for x in samples_of(block))
        return

    def getter(field: FieldSpec, column: Column) -> Callable[[int], Tree]:
        if isinstance(field.content, Plain) and not field.padded:
            whole = field.content.open(numpy_ops, column).dense([count, *field.dims], None)
            return whole.copy().__getitem__
        leaf = functools.partial(_leaf, numpy_ops, schema, decode, field)
        return lambda row: leaf(one_row(column, row))

    getters = list(map(getter, schema.fields, block.columns))
    for row in range(count):
        yield schema.nest([get(row) for get in getters])


def samples_of(block: Block) -> Iterator[Block]:
    """Yields a block for each sample of a NumPy block."""
    for row in range(len(block.keys)):
        columns = tuple(one_row(column, row) for column in block.columns)
        yield Block(columns, block.keys[row : row + 1], block.cuts)


def joined_again(results: Iterable[Block]) -> Iterator[tuple[np.ndarray, Block]]:
    """Joins the results of all samples, which are empty for those that were dropped.

    Yields each joined block with the numbers of its samples.
    """
    rows: list[int] = []
    blocks: list[Block] = []
    size = 0
    for row, result in enumerate(results):
        if len(result.keys):
            rows.append(row)
            blocks.append(result)
            size += bytes_in(result)
        if size >= _JOINED_BYTES:
            yield numpy_ops.int32(rows), concatenate(blocks)
            rows, blocks, size = [], [], 0
    if rows:
        yield numpy_ops.int32(rows), concatenate(blocks)


def _leaf(xp: Backend, schema: Schema, decode: bool, field: FieldSpec, column: Column) -> Tree:
    if isinstance(field.content, Images) and not decode:
        return encoded(xp, schema.fields, field, column)
    return pad_one(xp, field, column)
