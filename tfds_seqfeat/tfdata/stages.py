"""The tf.data stages that stored and decoded examples share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import tensorflow as tf

from tfds_seqfeat.columns import ops_tf
from tfds_seqfeat.plan.batch_plan import DROPPED, BatchPlan
from tfds_seqfeat.plan.counts import PassLength

Dataset: TypeAlias = tf.data.Dataset


def graph(function: Callable[..., Any]) -> Callable[..., Any]:
    """Our functions have no control flow for AutoGraph to convert, and it is slow to look."""
    return tf.autograph.experimental.do_not_convert(lambda *arguments: function(*arguments))


def checked(dataset: Any) -> Dataset:
    if not isinstance(dataset, tf.data.Dataset):
        raise TypeError(f"dataset must be a tf.data.Dataset, but is a {type(dataset).__name__}.")
    return dataset


def group(
    examples: Dataset, plan: BatchPlan, batch: Callable[[Dataset, Any, bool], Dataset]
) -> Dataset:
    """From (int64 bucket, example) to (buckets, batch), stacked by `batch(members, size, drop)`."""
    if plan.options.max_length is not None:
        examples = examples.filter(graph(lambda bucket, _: bucket > DROPPED))
    if not plan.bucketed:
        return batch(examples, int(plan.windows[0]), plan.drops)

    def window(bucket: tf.Tensor) -> tf.Tensor:
        return tf.cast(plan.window(ops_tf, bucket), tf.int64)

    # group_by_window asks its input again after the end. On the tf.data service a shuffle then
    # starts over and delivers the epoch twice, unless a concatenation hides it.
    return examples.concatenate(examples.take(0)).group_by_window(
        graph(lambda bucket, _: bucket),
        graph(lambda bucket, members: batch(members, window(bucket), plan.drops)),
        window_size_func=graph(window),
    )


def complete(
    batches: Dataset, length: PassLength, drops: bool, filler: Callable[[], Any]
) -> Dataset:
    """Adds or drops batches at the end of a pass, for `batch_count_multiple`."""
    total, multiple = length.batches, length.multiple
    if not multiple:
        return batches
    if drops and total is not None:
        return batches.take(total)
    if drops:
        windows = batches.enumerate().window(multiple, drop_remainder=True)
        return windows.flat_map(graph(Dataset.zip)).map(graph(lambda _, batch: batch))
    blank = Dataset.from_tensors(to_tensors(filler()))
    if total is not None:
        return batches.concatenate(blank.repeat()).take(total)
    flagged = Dataset.zip(Dataset.from_tensors(True).repeat(), batches).concatenate(
        Dataset.zip(Dataset.from_tensors(False), blank).repeat(multiple - 1)
    )
    wanted = flagged.enumerate().take_while(graph(lambda i, item: item[0] | (i % multiple > 0)))
    return wanted.map(graph(lambda _, item: item[1]))


def with_cardinality(dataset: Dataset, count: int | None) -> Dataset:
    if count is None:
        return dataset
    return dataset.apply(tf.data.experimental.assert_cardinality(count))


def to_tensors(batch: Any) -> Any:
    return tf.nest.map_structure(lambda array: tf.constant(array, array.dtype, array.shape), batch)
