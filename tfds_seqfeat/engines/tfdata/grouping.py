"""Groups examples into batches by bucket, and brings a pass to the planned number of batches."""

from collections.abc import Callable

import tensorflow as tf

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.arrays.backend import Number, Tree
from tfds_seqfeat.arrays.tf_ops import graph
from tfds_seqfeat.batching.batch_plan import DROPPED, BatchPlan
from tfds_seqfeat.batching.counts import PassLength
from tfds_seqfeat.batching.steady import Steadying
from tfds_seqfeat.engines.tfdata.dataset_ops import (
    Dataset,
    inline_map,
    quick_flat_map,
    quick_scan,
)
from tfds_seqfeat.engines.tfdata.iterations import Pass
from tfds_seqfeat.engines.tfdata.rows import Labelled


def group(
    examples: Dataset,
    plan: BatchPlan,
    batch: Callable[[Dataset, Number, bool], Dataset],
    all_full: bool,
) -> Dataset:
    """Makes batches that each hold examples of one bucket.

    Args:
        examples: Pairs of an int64 bucket and an example.
        plan: Says how many examples a batch of each bucket takes.
        batch: Batches a dataset, given the size and `all_full`, as `Dataset.batch` does.
        all_full: Whether to drop the batches that are not full.
    """
    if plan.options.max_length is not None:
        examples = examples.filter(graph(lambda bucket, _: bucket > DROPPED))
    if not plan.bucketed:
        return batch(examples, int(plan.capacities[0]), all_full)

    def capacity(bucket: tf.Tensor) -> tf.Tensor:
        return tf.cast(plan.capacity(tf_ops, bucket), tf.int64)

    # group_by_window asks its input again after the end. On the tf.data service a shuffle then
    # starts over and delivers the epoch twice, unless a concatenation hides it.
    return examples.concatenate(examples.take(0)).group_by_window(
        graph(lambda bucket, _: bucket),
        graph(lambda bucket, members: batch(members, capacity(bucket), all_full)),
        window_size_func=graph(capacity),
    )


def complete(
    batches: Dataset, length: PassLength, drops: bool, filler: Callable[[], Tree]
) -> Dataset:
    """Makes the number of batches in a pass a multiple of `batch_count_multiple`.

    It `drops` the last few, or else adds copies of the `filler` batch, which has no real row.
    """
    total, multiple = length.batches, length.multiple
    if not multiple or (multiple == 1 and total is None):
        return batches
    if drops and total is not None:
        return batches.take(total)
    if drops:
        windows = batches.enumerate().window(multiple, drop_remainder=True)
        return windows.flat_map(graph(Dataset.zip)).map(graph(lambda _, batch: batch))
    blank = Dataset.from_tensors(to_tensors(filler()))
    if total is not None:
        return batches.concatenate(blank.repeat()).take(total)
    # The count is unknown, so fillers follow the real batches until it reaches a multiple.
    flagged = Dataset.zip(Dataset.from_tensors(True).repeat(), batches).concatenate(
        Dataset.zip(Dataset.from_tensors(False), blank).repeat(multiple - 1)
    )
    wanted = flagged.enumerate().take_while(graph(lambda i, item: item[0] | (i % multiple > 0)))
    return wanted.map(graph(lambda _, item: item[1]))


def steady_start(steadying: Steadying, current: Pass) -> tf.Tensor:
    """Gives the groups and the samples that `Steadying.split` counts as done when a pass starts.

    A strategy's worker has only a part of the samples, so it cannot aim at the whole pass's count.
    It starts with all groups counted as done, and so splits none.
    """
    groups = tf_ops.int64(tf.greater(current.workers, 1)) * steadying.groups
    return tf.stack([groups, 0])


def split_batches(batches: Dataset, steadying: Steadying, current: Pass) -> Dataset:
    """Splits a few batches, so that every pass has the same number. See `batching.steady`."""

    def with_splits(
        done: tf.Tensor, batch: Labelled
    ) -> tuple[tf.Tensor, tuple[tf.Tensor, Labelled]]:
        done, splits = steadying.split(tf_ops, done, tf.shape(batch[0]))
        return done, (splits, batch)

    def for_each_piece(splits: tf.Tensor, batch: Labelled) -> Dataset:
        bounds = Dataset.from_tensor_slices((splits[:-1], splits[1:]))
        return Dataset.zip(bounds, Dataset.from_tensors(batch).repeat())

    def cut(piece: tuple[tuple[tf.Tensor, tf.Tensor], Labelled]) -> Labelled:
        (start, stop), batch = piece
        return tf.nest.map_structure(lambda member: member[start:stop], batch)

    marked = quick_scan(batches, steady_start(steadying, current), with_splits)
    return inline_map(quick_flat_map(marked, for_each_piece), cut)


def to_tensors(batch: Tree) -> Tree:
    """Converts a NumPy batch. The dtype is given since an empty array of text does not show it."""
    return tf.nest.map_structure(lambda array: tf.constant(array, array.dtype, array.shape), batch)
