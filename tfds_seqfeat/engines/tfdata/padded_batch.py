"""`sf.padded_batch`, which leaves the copying to tf.data's own kernel."""

import inspect
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tree

from tfds_seqfeat.arrays import tf_ops, tf_private
from tfds_seqfeat.arrays.backend import Number, Tree
from tfds_seqfeat.arrays.tf_ops import graph
from tfds_seqfeat.batching import counts
from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.options import Batching
from tfds_seqfeat.batching.survey import StreamSurvey
from tfds_seqfeat.data import paths, unpadding
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.data.contents import Arrays
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.data.padding import pad_one
from tfds_seqfeat.data.sizing import within_limit
from tfds_seqfeat.data.spec import FieldSpec, Schema, bare_field, sized_axes
from tfds_seqfeat.engines.tfdata import grouping
from tfds_seqfeat.engines.tfdata.dataset_ops import (
    Dataset,
    inline_flat_map,
    inline_map,
    quick_map,
    with_cardinality,
)
from tfds_seqfeat.engines.tfdata.user_datasets import (
    FieldValue,
    from_shapes,
    leaves_of,
    measure,
    refit,
    schema_of,
)

# A tensor as it is, or else flattened and with its shape.
type _Lowered = tf.Tensor | tuple[tf.Tensor, tf.Tensor]


class _Shaped(NamedTuple):
    """A leaf that is to be padded, with the shape that its values had."""

    leaf: FieldValue
    shape: tf.Tensor


def padded_batch(dataset: Dataset, batch_size: int | None, options: Batching) -> Dataset:
    dataset = _without_ragged(dataset)
    schema = schema_of(dataset.element_spec)
    plan = BatchPlan(schema.fields, batch_size, options, [_survey(dataset, schema.fields)])
    known = int(dataset.cardinality()) if tf.executing_eagerly() else tf.data.UNKNOWN_CARDINALITY
    length = counts.PassLength(None, options.batch_count_multiple or 0)
    if known >= 0 and not plan.keyed:
        length = counts.in_order(plan, [known], 0)
    endless = known == tf.data.INFINITE_CARDINALITY
    all_full = plan.drops or (not plan.keyed and (length.all_full or endless))

    def filler() -> Tree:
        leaves, mask = counts.filler(plan)
        return plan.with_mask(schema.nest(leaves), mask)

    batches = grouping.complete(
        _batches(dataset, schema, plan, all_full), length, plan.drops, filler
    )
    return with_cardinality(batches, length.batches)


def _batches(dataset: Dataset, schema: Schema, plan: BatchPlan, all_full: bool) -> Dataset:
    """Notes each example's shapes, has tf.data pad both, and makes `Padded` leaves of them."""
    specs = leaves_of(dataset.element_spec)

    def prepare(example: Tree) -> tuple[Tree, ...]:
        leaves = leaves_of(example)
        bucket = 0
        if plan.keyed:
            bucket = plan.assign(tf_ops, measure(plan.fields, leaves)[None])[0]
        shaped = [
            _Shaped(leaf, tf.shape(tf.nest.flatten(leaf)[0])) if field.padded else leaf
            for field, leaf in zip(plan.fields, leaves, strict=True)
        ]
        carried = tf.nest.map_structure(_lowered, tuple(shaped))
        return (tf_ops.int64(bucket), carried) if plan.keyed else (carried,)

    def finish(stacked: Tree) -> Tree:
        bucket = stacked[0][0] if plan.keyed else 0
        real = tf_ops.count(tf.nest.flatten(stacked[-1])[0])
        rows = plan.batch_rows(tf_ops, real, bucket)
        leaves = []
        for field, part, spec, sizing in zip(
            plan.fields, stacked[-1], specs, plan.sizings(tf_ops, bucket), strict=True
        ):
            values, shapes = part if field.padded else (part, None)
            if isinstance(spec, Padded):
                padded = tree.map_structure_up_to(spec, _raised, values, spec)
            else:
                padded = from_shapes(field, _raised(values, spec), shapes)
            as_stacked = not (
                plan.has_mask or isinstance(spec, Padded) or sizing.fixed or sizing.multiples
            )
            if as_stacked:
                leaves.append(sizing.finish(tf_ops, field, padded, real))
            else:
                leaves.append(refit(field, padded, rows, sizing))
        return plan.with_mask(schema.nest(leaves), tf.range(rows) < real)

    def stack(members: Dataset, size: Number, drop: bool) -> Dataset:
        return _padded_batches(members, plan.fields, size, drop)

    prepared = inline_map(dataset, prepare)
    if plan.keyed:
        batches = grouping.group(prepared, plan, stack, all_full)
    else:
        batches = stack(prepared, int(plan.capacities[0]), all_full)
    if any(member.shape.rank > tf_ops.MAX_RANK for member in tf.nest.flatten(specs)):
        return quick_map(batches, lambda *stacked: finish(stacked))  # `_raised` holds a loop.
    return inline_map(batches, finish)


def _survey(dataset: Dataset, fields: Sequence[FieldSpec]) -> StreamSurvey:
    """Gives the means to read the examples' extents ahead, which buckets and budgets need."""

    def blocks(shard: tuple[int, int], limit: int | None) -> Iterator[np.ndarray]:
        if not tf.executing_eagerly():
            raise ValueError(
                "Buckets, budgets and static_shapes read the dataset to choose shapes. Call "
                "sf.padded_batch outside the tf.function, or use bucket_width alone."
            )
        if limit is None and dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise ValueError(
                "static_shapes reads every example to find the largest, and this dataset never "
                "ends. Call repeat() after sf.padded_batch, or give padded_shapes."
            )
        if _repeats_an_iterator(dataset):
            raise _one_shot()
        extents = inline_map(dataset.take(limit or -1), lambda x: measure(fields, leaves_of(x)))
        block = np.zeros((0, *extents.element_spec.shape), np.int32)
        yield block
        for block in extents.batch(1024).as_numpy_iterator():
            yield block
        if len(block) and not any(True for _ in dataset.take(1)):
            raise _one_shot()

    return StreamSurvey(blocks)


def _repeats_an_iterator(dataset: Dataset) -> bool:
    """Says whether a `from_generator` in the dataset gets the same iterator for every pass.

    The survey would use up the first examples of a long one unnoticed. A short one is also caught
    afterwards, when it is found empty.
    """
    return any(
        not inspect.signature(generator).parameters and iter(generator()) is iter(generator())
        for generator in tf_private.generators_in(dataset)
    )


def _one_shot() -> ValueError:
    return ValueError(
        "Buckets, budgets and static_shapes read the dataset once to choose shapes, but this one "
        "does not start afresh, so those examples would be lost. Give from_generator a function "
        "that makes a new generator, or use bucket_width alone."
    )


def _without_ragged(dataset: Dataset) -> Dataset:
    """Turns ragged tensors into `Padded`."""
    spec = dataset.element_spec
    if not any(isinstance(leaf, tf.RaggedTensorSpec) for leaf in tf.nest.flatten(spec)):
        return dataset

    def padded(path: str, leaf: FieldValue | tf.RaggedTensor) -> FieldValue:
        if not isinstance(leaf, tf.RaggedTensor):
            return leaf
        values, shapes, splits = unpadding.from_ragged(tf_ops, leaf)
        dims, dtype = tuple(leaf.shape), np.dtype(leaf.dtype.as_numpy_dtype)
        field = bare_field(path, dims, dtype, len(splits), sized_axes(dims[len(splits) :]))
        held = (
            field.content.hold(tf_ops, values, shapes)
            if isinstance(field.content, Arrays)
            else values
        )
        return pad_one(tf_ops, field, Column(held, splits))

    def convert(*members: Tree) -> Tree:
        return paths.map_leaves(padded, members if type(spec) is tuple else members[0])

    return dataset.map(graph(convert))


def _padded_batches(
    members: Dataset, fields: Sequence[FieldSpec], size: Number, drop: bool
) -> Dataset:
    """Pads examples into batches, and checks each batch's size before tf.data allocates it.

    Only several unknown axes can make a batch vastly larger than its examples. A window holds the
    examples without a copy, so their shapes can be read first. Until then the batch is a dataset
    that has not been run.
    """
    risky = [i for i, field in enumerate(fields) if len(field.unknown_axes) > 1]
    if not risky:
        return members.padded_batch(size, drop_remainder=drop)

    def shapes_and_batch(windows: Tree) -> Dataset:
        shapes = Dataset.zip(tuple(windows[-1][i].shape for i in risky)).batch(size)
        batch = Dataset.zip(windows).padded_batch(size, drop_remainder=drop)
        return Dataset.zip(shapes, Dataset.from_tensors(batch))

    def if_within_limit(pair: tuple[tuple[tf.Tensor, ...], Dataset]) -> Dataset:
        shapes, batch = pair
        # A function runs all its assertions, whether or not its result depends on them.
        for i, each in zip(risky, shapes, strict=True):
            within_limit(tf_ops, fields[i], [tf_ops.count(each), *tf_ops.largest_sizes(each)])
        return batch

    return inline_flat_map(inline_flat_map(members.window(size), shapes_and_batch), if_within_limit)


def _lowered(tensor: tf.Tensor) -> _Lowered:
    """tf.data pads up to a rank; a tensor above it travels flat, with its shape."""
    if tensor.shape.rank <= tf_ops.MAX_RANK:
        return tensor
    return tf.reshape(tensor, [-1]), tf.shape(tensor)


def _raised(stacked: _Lowered, spec: tf.TensorSpec) -> tf.Tensor:
    """Undoes `_lowered` for a batch."""
    if not isinstance(stacked, tuple):
        return stacked
    flat, shapes = stacked
    found = tf.unstack(tf.reduce_max(shapes, 0))
    dims = [dim if known is None else known for dim, known in zip(found, spec.shape, strict=True)]
    return tf_ops.stack_padded(
        lambda i: tf.reshape(flat[i, : tf.reduce_prod(shapes[i])], tf.unstack(shapes[i])),
        [tf_ops.count(flat), *dims],
        spec.dtype,
    )
