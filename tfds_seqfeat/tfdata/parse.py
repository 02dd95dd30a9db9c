"""Parses blocks of records into columns, and carries columns between tf.data stages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tree

from tfds_seqfeat.columns import ops_tf
from tfds_seqfeat.columns.column import Column
from tfds_seqfeat.columns.leaves import Leaf
from tfds_seqfeat.sources import record_layout


def parse(leaves: Sequence[Leaf], records: Any) -> list[Column]:
    """`records` is a vector, or (ids, records), in which case the last leaf is the ids."""
    if isinstance(records, tuple):
        return [*parse(leaves[:-1], records[1]), Column(records[0], ())]
    wanted = record_layout.wanted(leaves)
    dense = [one for one in wanted if one.shape is not None]
    ragged = [one for one in wanted if one.shape is None]
    found = tf.raw_ops.ParseExampleV2(
        serialized=records,
        names=[],
        sparse_keys=[],
        dense_keys=[one.key for one in dense],
        ragged_keys=[one.key for one in ragged],
        dense_defaults=[
            tf.constant(
                np.asarray([] if one.default is None else one.default, one.wire_dtype),
                one.wire_dtype,
            )
            for one in dense
        ],
        num_sparse=0,
        sparse_types=[],
        ragged_value_types=[tf.as_dtype(one.wire_dtype) for one in ragged],
        ragged_split_types=[tf.int32] * len(ragged),
        dense_shapes=[one.shape for one in dense],
    )
    parsed: dict[str, Any] = {}
    for one, values in zip(dense, found.dense_values, strict=True):
        parsed[one.key] = tf.cast(values, one.dtype)
    for one, values, splits in zip(
        ragged, found.ragged_values, found.ragged_row_splits, strict=True
    ):
        parsed[one.key] = (tf.cast(values, one.dtype), splits)
    return [record_layout.to_column(ops_tf, leaf, parsed) for leaf in leaves]


def to_rows(columns: Sequence[Column]) -> tuple[tf.Tensor, ...]:
    """Tensors with one row for each example, which `unbatch` and `batch` can cut and join."""

    def rows(part: tf.Tensor, splits: tuple[tf.Tensor, ...]) -> tf.Tensor:
        if not splits:
            return part
        encoded = tf.raw_ops.RaggedTensorToVariant(
            rt_nested_splits=splits, rt_dense_values=part, batched_input=True
        )
        return tf.reshape(encoded, [-1])

    return tuple(
        rows(part, column.splits) for column in columns for part in tree.flatten(column.values)
    )


def from_rows(
    leaves: Sequence[Leaf], rows: Sequence[tf.Tensor], extra_levels: int = 0
) -> list[Column]:
    """Undoes `to_rows`."""
    remaining, columns = iter(rows), []
    for leaf in leaves:
        depth, parts = len(leaf.levels) + extra_levels, []
        splits: Sequence[tf.Tensor] = ()
        for info in tree.flatten(leaf.stored):
            part = next(remaining)
            if depth:
                splits, values = tf.raw_ops.RaggedTensorFromVariant(
                    encoded_ragged=part,
                    input_ragged_rank=depth - 1,
                    output_ragged_rank=depth,
                    Tvalues=tf.as_dtype(info.np_dtype),
                    Tsplits=tf.int32,
                )
                part = tf.reshape(values, [-1, *info.shape[leaf.own_axes :]])
            parts.append(part)
        vectors = tuple(tf.reshape(level, [-1]) for level in splits)
        columns.append(Column(tree.unflatten_as(leaf.stored, parts), vectors))
    return columns
