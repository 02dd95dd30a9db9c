"""Parses a vector of records into a block, inside a graph."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.features.leaves import Leaf
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.storage import record_layout


def parse(one: PlannedSource, stored: tf.Tensor | Mapping[str, tf.Tensor]) -> Block:
    """`stored` is a batch of what `records.read_files` gives."""
    stored = stored if isinstance(stored, Mapping) else {"record": stored}
    columns = _columns(one.leaves[:-1] if one.with_ids else one.leaves, stored["record"])
    ids = [Column(stored["id"], ())] if one.with_ids else []
    keys = (
        stored["key"] if "key" in stored else tf.zeros([tf_ops.count(stored["record"])], tf.int64)
    )
    return Block((*columns, *ids), keys)


def _columns(leaves: Sequence[Leaf], records: tf.Tensor) -> list[Column]:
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
    parsed: dict[str, Tree] = {}
    for one, values in zip(dense, found.dense_values, strict=True):
        parsed[one.key] = tf.cast(values, one.dtype)
    for one, values, splits in zip(
        ragged, found.ragged_values, found.ragged_row_splits, strict=True
    ):
        parsed[one.key] = (tf.cast(values, one.dtype), splits)
    return [record_layout.to_column(tf_ops, leaf, parsed) for leaf in leaves]
