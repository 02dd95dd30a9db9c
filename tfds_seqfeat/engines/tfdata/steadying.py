"""Splits a few batches or packed rows of a pass in a graph, as `batching.steady` says."""

import tensorflow as tf

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.batching.steady import Steadying
from tfds_seqfeat.engines.tfdata.iterations import Pass
from tfds_seqfeat.engines.tfdata.own_stages import light_map, own_flat_map, own_scan
from tfds_seqfeat.engines.tfdata.rows import Rows
from tfds_seqfeat.engines.tfdata.stages import Dataset

# The samples' labels, and their rows.
Batch = tuple[tf.Tensor, Rows]


def nothing_done(steadying: Steadying, current: Pass) -> tf.Tensor:
    """A strategy's worker has only a part of the samples, so it starts with no group to spare."""
    groups = tf_ops.int64(tf.greater(current.workers, 1)) * steadying.groups
    return tf.stack([groups, 0])


def split_batches(batches: Dataset, steadying: Steadying, current: Pass) -> Dataset:
    def with_splits(done: tf.Tensor, batch: Batch) -> tuple[tf.Tensor, tuple[tf.Tensor, Batch]]:
        done, splits = steadying.split(tf_ops, done, tf.shape(batch[0]))
        return done, (splits, batch)

    def for_each_piece(splits: tf.Tensor, batch: Batch) -> Dataset:
        bounds = Dataset.from_tensor_slices((splits[:-1], splits[1:]))
        return Dataset.zip(bounds, Dataset.from_tensors(batch).repeat())

    def cut(piece: tuple[tuple[tf.Tensor, tf.Tensor], Batch]) -> Batch:
        (start, stop), batch = piece
        return tf.nest.map_structure(lambda member: member[start:stop], batch)

    marked = own_scan(batches, nothing_done(steadying, current), with_splits)
    return light_map(own_flat_map(marked, for_each_piece), cut)
