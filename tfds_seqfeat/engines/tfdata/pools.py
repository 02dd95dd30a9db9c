"""Makes samples of whole examples in a pure graph, a pool of examples at a time.

A pool holds each frame once. A sample is only two numbers until its turn comes.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.arrays.backend import Number, Tree
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.engines.tfdata import rows
from tfds_seqfeat.engines.tfdata.own_stages import own_flat_map, own_map
from tfds_seqfeat.engines.tfdata.stages import Dataset
from tfds_seqfeat.pipeline.block_reader import SAMPLES_AT_ONCE
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.storage.splits import StoredSplit

# Gives the sort keys of samples, from the numbers of their examples and their places in those.
Ranks = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def pooled(
    one: PlannedSource,
    first_key: tf.Tensor,
    wanted: tuple[Number, Number],
    ranks: Ranks | None,
    size: int,
    examples: Dataset,
) -> Dataset:
    """Gives a pool with the names of some of its samples, again and again. `select` reads those.

    Args:
        one: The source.
        first_key: The key of the dataset's example 0.
        wanted: The first sample number to give, and the first not to give.
        ranks: Shuffles the samples of a pool.
        size: How many examples a pool holds.
        examples: The label and the row of each example, after the stages before its windows.
    """
    expansion = one.expansion
    assert expansion
    schema = expansion.before[-1].schema if expansion.before else one.stored

    def name_samples(_: tf.Tensor, members: rows.Rows) -> Tree:
        pool = rows.from_rows(schema, members)
        owners, nths = expansion.stage.every_sample(tf_ops, pool)
        numbers = tf.gather(_numbers_in_split(one.split, pool.keys - first_key), owners)
        samples = expansion.numbers(tf_ops, numbers, nths)
        chosen = tf_ops.flatnonzero((samples >= wanted[0]) & (samples < wanted[1]))
        if ranks:
            chosen = tf.gather(chosen, tf_ops.order(tf.gather(ranks(numbers, nths), chosen)))
        return (
            (pool.keys, tuple(map(tuple, pool.columns))),
            tf.gather(owners, chosen),
            tf.gather(nths, chosen),
        )

    def in_turns(pool: Tree, owners: tf.Tensor, nths: tf.Tensor) -> Dataset:
        names = Dataset.from_tensor_slices((owners, nths)).batch(SAMPLES_AT_ONCE)
        return Dataset.zip(names, Dataset.from_tensors(pool).repeat())

    return own_flat_map(own_map(examples.batch(size), name_samples).prefetch(1), in_turns)


def _numbers_in_split(split: StoredSplit, numbers: tf.Tensor) -> tf.Tensor:
    """Undoes `StoredSplit.numbers_in_dataset`."""
    shifts = np.array(split.shifts, np.int64)
    order = np.argsort(split.starts[:-1] + shifts)
    files = tf_ops.searchsorted(tf_ops.int64((split.starts[:-1] + shifts)[order]), numbers) - 1
    return numbers - tf.gather(shifts[order], files)


def select(one: PlannedSource, names: tuple[tf.Tensor, tf.Tensor], pool: Tree) -> Block:
    assert one.expansion
    keys, columns = pool
    return one.expansion.stage.select(
        tf_ops, Block(tuple(Column(*x) for x in columns), keys), *names
    )
