"""Expands examples into samples in a pure graph, a pool of whole examples at a time.

Samples overlap, so the pool holds each example once, in memory. Until its turn comes a sample is
only two numbers: its example's row in the pool (its owner), and its place in that example (nth).
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.arrays.backend import Number
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column, Parts
from tfds_seqfeat.engines.tfdata import rows
from tfds_seqfeat.engines.tfdata.dataset_ops import (
    Dataset,
    quick_flat_map,
    quick_map,
)
from tfds_seqfeat.pipeline.block_reader import SAMPLES_AT_ONCE
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.storage.splits import StoredSplit

# Gives the sort keys of samples, from the numbers of their examples and their places in those.
type Ranks = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
# A block as plain tuples, which tf.data can carry: its keys, and each column's values and splits.
type _Pool = tuple[tf.Tensor, tuple[tuple[Parts, tuple[tf.Tensor, ...]], ...]]


def pooled(
    source: PlannedSource,
    first_key: tf.Tensor,
    wanted: tuple[Number, Number],
    ranks: Ranks | None,
    size: int,
    examples: Dataset,
) -> Dataset:
    """Gives the owners and nths of a few samples at a time, with their pool, for `select`.

    Args:
        source: The source.
        first_key: The key of the dataset's example 0.
        wanted: The first sample number to give, and the first not to give.
        ranks: Shuffles the samples of a pool, unless it is None.
        size: How many examples a pool holds.
        examples: The label and the row of each example, after the stages before its expansion.
    """
    expansion = source.expansion
    assert expansion
    schema = expansion.before[-1].schema if expansion.before else source.stored

    def list_samples(_: tf.Tensor, members: rows.Rows) -> tuple[_Pool, tf.Tensor, tf.Tensor]:
        pool = rows.from_rows(schema, members)
        owners, nths = expansion.stage.every_sample(tf_ops, pool)
        numbers = tf.gather(_numbers_in_split(source.split, pool.keys - first_key), owners)
        samples = expansion.numbers(tf_ops, numbers, nths)
        chosen = tf_ops.flatnonzero((samples >= wanted[0]) & (samples < wanted[1]))
        if ranks:
            chosen = tf.gather(chosen, tf_ops.order(tf.gather(ranks(numbers, nths), chosen)))
        return (
            (pool.keys, tuple((values, splits) for values, splits in pool.columns)),
            tf.gather(owners, chosen),
            tf.gather(nths, chosen),
        )

    def in_turns(pool: _Pool, owners: tf.Tensor, nths: tf.Tensor) -> Dataset:
        turns = Dataset.from_tensor_slices((owners, nths)).batch(SAMPLES_AT_ONCE)
        return Dataset.zip(turns, Dataset.from_tensors(pool).repeat())

    return quick_flat_map(quick_map(examples.batch(size), list_samples).prefetch(1), in_turns)


def _numbers_in_split(split: StoredSplit, numbers: tf.Tensor) -> tf.Tensor:
    """Undoes `StoredSplit.numbers_in_dataset`."""
    shifts = np.array(split.shifts, np.int64)
    order = np.argsort(split.starts[:-1] + shifts)
    files = tf_ops.searchsorted(tf_ops.int64((split.starts[:-1] + shifts)[order]), numbers) - 1
    return numbers - tf.gather(shifts[order], files)


def select(source: PlannedSource, chosen: tuple[tf.Tensor, tf.Tensor], pool: _Pool) -> Block:
    """Cuts some samples out of a pool, given their owners and nths."""
    assert source.expansion
    keys, columns = pool
    return source.expansion.stage.select(
        tf_ops, Block(tuple(Column(*x) for x in columns), keys), *chosen
    )
