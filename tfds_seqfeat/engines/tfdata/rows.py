"""Turns blocks into tensors that `Dataset.unbatch` and `Dataset.batch` can cut and join, and back.

A column holds its elements flat, so its first axis is not that of the samples. Here each of its
arrays becomes a vector with one variant tensor for each sample: that sample's ragged part of it.
"""

from collections.abc import Sequence

import tensorflow as tf

from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column, Part, map_parts, parts
from tfds_seqfeat.data.spec import Schema

# The samples' keys, then each array of each column. All have a row for each sample.
type Rows = tuple[tf.Tensor, ...]
# The int64 labels of some samples, which are their buckets or numbers of patches, and their rows.
type Labelled = tuple[tf.Tensor, Rows]


def to_rows(block: Block) -> Rows:
    def rows(part: tf.Tensor, splits: tuple[tf.Tensor, ...]) -> tf.Tensor:
        if not splits:
            return part
        encoded = tf.raw_ops.RaggedTensorToVariant(
            rt_nested_splits=splits, rt_dense_values=part, batched_input=True
        )
        return tf.reshape(encoded, [-1])

    return block.keys, *(rows(part, c.splits) for c in block.columns for part in parts(c.values))


def from_rows(schema: Schema, rows: Sequence[tf.Tensor], extra_levels: int = 0) -> Block:
    """Undoes `to_rows`. Under packing, each column has one more level than its field."""
    keys, *tensors = rows
    remaining, count = iter(tensors), keys.shape[0]

    def column(layout: Part, depth: int) -> Column:
        splits: list[tf.Tensor] = []

        def restore(part: Part) -> tf.Tensor:
            tensor = next(remaining)
            if not depth:
                return tf.ensure_shape(tensor, [count, *part.shape])
            splits[:], values = tf.raw_ops.RaggedTensorFromVariant(
                encoded_ragged=tensor,
                input_ragged_rank=depth - 1,
                output_ragged_rank=depth,
                Tvalues=tf.as_dtype(part.dtype),
                Tsplits=tf.int32,
            )
            if 0 in part.shape:  # A reshape cannot tell how many empty elements there are.
                return tf.zeros([splits[-1][-1], *part.shape], part.dtype)
            return tf.reshape(values, [-1, *part.shape])

        values = map_parts(restore, layout)
        sizes = [-1 if count is None or level else count + 1 for level in range(depth)]
        return Column(values, tuple(tf.reshape(x, [n]) for x, n in zip(splits, sizes, strict=True)))

    fields = schema.fields
    return Block(
        tuple(column(f.content.layout(), len(f.levels) + extra_levels) for f in fields), keys
    )


def from_row(schema: Schema, row: Sequence[tf.Tensor]) -> Block:
    """Gives the block of one sample, from its row alone."""
    return from_rows(schema, [tf.reshape(tensor, [1, *tensor.shape]) for tensor in row])


def row_spec(schema: Schema) -> tuple[tf.TensorSpec, ...]:
    """Describes what `from_row` takes."""
    specs = [
        tf.TensorSpec([], tf.variant) if field.levels else tf.TensorSpec(part.shape, part.dtype)
        for field in schema.fields
        for part in parts(field.content.layout())
    ]
    return tf.TensorSpec([], tf.int64), *specs
