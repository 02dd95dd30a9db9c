"""The tf.data stages that `load` and `padded_batch` share."""

from collections.abc import Callable

import tensorflow as tf

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.arrays.backend import Number, Tree
from tfds_seqfeat.arrays.tf_ops import graph
from tfds_seqfeat.batching.batch_plan import DROPPED, BatchPlan
from tfds_seqfeat.batching.counts import PassLength
from tfds_seqfeat.engines.tfdata.raw_stages import Dataset


def op_types(traced: tf.types.experimental.ConcreteFunction) -> set[str]:
    """Names the kinds of op in a traced function, and in the functions that it calls."""
    definition = traced.graph.as_graph_def()
    nested = (node for function in definition.library.function for node in function.node_def)
    return {node.op for node in (*definition.node, *nested)}


def group(
    examples: Dataset,
    plan: BatchPlan,
    batch: Callable[[Dataset, Number, bool], Dataset],
    all_full: bool,
) -> Dataset:
    """Turns pairs of int64 bucket and example into batches, by `batch(members, size, all_full)`."""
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
    """Adds or drops batches at the end of a pass, for `batch_count_multiple`."""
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
    flagged = Dataset.zip(Dataset.from_tensors(True).repeat(), batches).concatenate(
        Dataset.zip(Dataset.from_tensors(False), blank).repeat(multiple - 1)
    )
    wanted = flagged.enumerate().take_while(graph(lambda i, item: item[0] | (i % multiple > 0)))
    return wanted.map(graph(lambda _, item: item[1]))


def with_cardinality(dataset: Dataset, count: Number | None) -> Dataset:
    if count is None:
        return dataset
    return dataset.apply(tf.data.experimental.assert_cardinality(count))


def to_tensors(batch: Tree) -> Tree:
    return tf.nest.map_structure(lambda array: tf.constant(array, array.dtype, array.shape), batch)
