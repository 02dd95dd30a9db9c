"""`sf.padded_batch`, which leaves the copying to tf.data's own kernel."""

import inspect
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tree

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.arrays.backend import Number, Tree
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
from tfds_seqfeat.engines.tfdata import stages
from tfds_seqfeat.engines.tfdata.leaves import from_shapes, leaves_of, measure, refit, schema_of
from tfds_seqfeat.engines.tfdata.own_stages import light_map, own_flat_map, own_map
from tfds_seqfeat.engines.tfdata.stages import Dataset, graph


class _Shaped(NamedTuple):
    """A leaf that is to be padded, with the shape that its values had."""

    leaf: Tree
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

    batches = stages.complete(_batches(dataset, schema, plan, all_full), length, plan.drops, filler)
    return stages.with_cardinality(batches, length.batches)


def _batches(dataset: Dataset, schema: Schema, plan: BatchPlan, all_full: bool) -> Dataset:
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

    def finish(*stacked: Tree) -> Tree:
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

    prepared = light_map(dataset, prepare)
    if plan.keyed:
        return own_map(stages.group(prepared, plan, stack, all_full), finish)
    return own_map(stack(prepared, int(plan.capacities[0]), all_full), finish)


def _survey(dataset: Dataset, fields: Sequence[FieldSpec]) -> StreamSurvey:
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
        extents = light_map(dataset.take(limit or -1), lambda x: measure(fields, leaves_of(x)))
        block = np.zeros((0, *extents.element_spec.shape), np.int32)
        yield block
        for block in extents.batch(1024).as_numpy_iterator():
            yield block
        if len(block) and not any(True for _ in dataset.take(1)):
            raise _one_shot()

    return StreamSurvey(blocks)


def _repeats_an_iterator(dataset: Dataset) -> bool:
    """Says whether a `from_generator` in the dataset gets the same iterator for every pass.

    No public name leads to that generator. This only spares the examples of a long one: a short
    one is caught anyway, when it is found empty after the survey.
    """
    function = getattr(getattr(dataset, "_map_func", None), "_func", None)
    closure = inspect.getclosurevars(function).nonlocals if inspect.isfunction(function) else {}
    if inspect.isfunction(closure.get("generator_next_fn")):
        closure = inspect.getclosurevars(closure["generator_next_fn"]).nonlocals
    generator = getattr(closure.get("generator_state"), "_generator", None)
    if generator and not inspect.signature(generator).parameters:
        return iter(generator()) is iter(generator())
    return any(map(_repeats_an_iterator, dataset._inputs()))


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

    def padded(path: str, leaf: Tree) -> Tree:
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
    examples without a copy, so their shapes can be read first.
    """
    risky = [i for i, field in enumerate(fields) if len(field.unknown_axes) > 1]
    if not risky:
        return members.padded_batch(size, drop_remainder=drop)

    def stack(*windows: Tree) -> Dataset:
        def if_within_limit(*shapes: tf.Tensor) -> Dataset:
            checked = [
                within_limit(tf_ops, fields[i], [tf_ops.count(each), *tf_ops.largest_sizes(each)])
                for i, each in zip(risky, shapes, strict=True)
            ]
            with tf.control_dependencies([dims[0] for dims in checked]):
                return Dataset.zip(windows).padded_batch(size, drop_remainder=drop)

        shapes = Dataset.zip(tuple(windows[-1][i].shape for i in risky))
        return own_flat_map(shapes.batch(size), if_within_limit)

    return own_flat_map(members.window(size), stack)


def _lowered(tensor: tf.Tensor) -> Tree:
    """tf.data pads up to a rank; a tensor above it travels flat, with its shape."""
    if tensor.shape.rank <= tf_ops.MAX_RANK:
        return tensor
    return tf.reshape(tensor, [-1]), tf.shape(tensor)


def _raised(stacked: Tree, spec: tf.TensorSpec) -> tf.Tensor:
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
