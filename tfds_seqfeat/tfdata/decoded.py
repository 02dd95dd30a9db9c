"""Pads and batches any dataset of decoded examples."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tree

from tfds_seqfeat.batches.padded import Padded
from tfds_seqfeat.columns import ops_tf
from tfds_seqfeat.columns.assemble import dense_geometry, first_row
from tfds_seqfeat.columns.column import Column, lengths_of
from tfds_seqfeat.columns.fields import Field, sized_axes
from tfds_seqfeat.columns.sizing import within_limit
from tfds_seqfeat.plan import counts, examples
from tfds_seqfeat.plan.batch_plan import BatchPlan
from tfds_seqfeat.plan.options import Batching
from tfds_seqfeat.plan.survey import StreamSurvey
from tfds_seqfeat.tfdata import stages
from tfds_seqfeat.tfdata.raw_stages import light_map
from tfds_seqfeat.tfdata.stages import Dataset, graph


def padded_batch(dataset: Dataset, batch_size: int | None, options: Batching) -> Dataset:
    dataset = without_ragged(dataset)
    fields = fields_of(dataset.element_spec)
    plan = BatchPlan(fields, batch_size, options, [survey(lambda _: dataset, fields)])
    known = int(dataset.cardinality()) if tf.executing_eagerly() else tf.data.UNKNOWN_CARDINALITY
    length = counts.pass_length(plan, (0, 1), lambda _: known if known >= 0 else None)
    whole = plan.drops or (
        not plan.keyed and (length.all_full or known == tf.data.INFINITE_CARDINALITY)
    )

    def deliver(batch: Any, mask: Any) -> Any:
        return examples.with_mask(batch, mask) if plan.has_mask else batch

    def filler() -> Any:
        leaves, mask = counts.filler(plan)
        return deliver(tree.unflatten_as(examples.skeleton(dataset.element_spec), leaves), mask)

    batches = batch(dataset, plan, whole, deliver)
    return stages.with_cardinality(
        stages.complete(batches, length, plan.drops, filler), length.batches
    )


def batch(
    dataset: Dataset, plan: BatchPlan, whole: bool, deliver: Callable[[Any, Any], Any]
) -> Dataset:
    """`whole` says that no batch is short. `deliver(batch, row mask)` gives the result."""
    structure = examples.skeleton(dataset.element_spec)
    specs = list(examples.flatten(dataset.element_spec).values())

    def prepare(example: Any) -> tuple[Any, ...]:
        leaves = leaves_of(example)
        bucket = 0
        if plan.keyed:
            bucket = plan.assign(ops_tf, examples.measure(ops_tf, plan.fields, leaves)[None])[0]
        shaped = [
            (leaf, tf.shape(leaf)) if field.padded and not isinstance(leaf, Padded) else leaf
            for field, leaf in zip(plan.fields, leaves, strict=True)
        ]
        carried = tf.nest.map_structure(_lowered, tuple(shaped))
        return (ops_tf.int64(bucket), carried) if plan.keyed else (carried,)

    def finish(*stacked: Any) -> Any:
        bucket = stacked[0][0] if plan.keyed else 0
        real = ops_tf.count(tf.nest.flatten(stacked[-1])[0])
        rows = plan.batch_rows(ops_tf, real, bucket)
        leaves = []
        for field, part, spec, sizing in zip(
            plan.fields, stacked[-1], specs, plan.sizings(ops_tf, bucket), strict=True
        ):
            if isinstance(spec, Padded):
                padded = tree.map_structure_up_to(spec, _raised, part, spec)
            else:
                values, shapes = part if field.padded else (part, None)
                padded = examples.from_shapes(ops_tf, field, _raised(values, spec), shapes)
            as_stacked = not (
                plan.has_mask or isinstance(spec, Padded) or sizing.fixed or sizing.multiples
            )
            if as_stacked:
                leaves.append(sizing.finish(ops_tf, field, padded, real))
            else:
                leaves.append(examples.refit(ops_tf, field, padded, rows, sizing))
        mask = tf.range(rows) < real if plan.has_mask else None
        return deliver(tree.unflatten_as(structure, leaves), mask)

    def stack(members: Dataset, size: Any, drop: bool) -> Dataset:
        return _guarded(members, plan.fields, size).padded_batch(size, drop_remainder=drop)

    prepared = light_map(dataset, prepare)
    if plan.keyed:
        return stages.group(prepared, plan, stack).map(graph(finish), synchronous=True)
    return stack(prepared, int(plan.windows[0]), whole).map(graph(finish), synchronous=True)


def fields_of(spec: Any, stored: Sequence[Field] = (), batched: bool = False) -> list[Field]:
    fields, like = [], {field.path: field for field in stored}
    for path, leaf in examples.flatten(spec).items():
        values = leaf.values if isinstance(leaf, Padded) else leaf
        if not isinstance(values, tf.TensorSpec):
            raise TypeError(
                f"{path or 'The element'} is {values}, but only tensors, ragged tensors and "
                f"sf.Padded can be padded. For nested datasets such as RLDS steps, use sf.load."
            )
        if values.shape.rank is None or values.shape.rank < batched:
            raise ValueError(
                f"{path or 'The element'} has the shape {values.shape}. It needs a known rank"
                f"{' and a batch axis' if batched else ''}: set it with tf.ensure_shape."
            )
        if isinstance(leaf, Padded) and leaf.sizes.shape.rank != len(leaf.lengths) + 1 + batched:
            kind = (
                ("a batch", "use sf.rebatch")
                if not batched
                else ("no batch", "use sf.padded_batch")
            )
            raise ValueError(f"{path or 'The element'} is {leaf}, which is {kind[0]}: {kind[1]}.")
        dims = tuple(values.shape)[batched:]
        fields.append(
            examples.field_for(path, leaf, dims, values.dtype.as_numpy_dtype, like.get(path))
        )
    return fields


def survey(stream: Callable[[tuple[int, int]], Dataset], fields: Sequence[Field]) -> StreamSurvey:
    def blocks(shard: tuple[int, int], limit: int | None) -> Iterator[np.ndarray]:
        if not tf.executing_eagerly():
            raise ValueError(
                "Buckets, budgets and static_shapes read the dataset to choose shapes. Call "
                "sf.padded_batch outside the tf.function, or use bucket_width alone."
            )
        dataset = stream(shard)
        if limit is None and dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise ValueError(
                "static_shapes reads every example to find the largest, and this dataset never "
                "ends. Call repeat() after sf.padded_batch, or give padded_shapes."
            )
        extents = dataset.take(limit or -1).map(
            graph(lambda *x: examples.measure(ops_tf, fields, leaves_of(x)))
        )
        yield np.zeros((0, *extents.element_spec.shape), np.int32)
        yield from extents.batch(1024).as_numpy_iterator()

    return StreamSurvey(blocks)


def without_ragged(dataset: Dataset) -> Dataset:
    """Ragged tensors become `Padded`."""
    specs = tf.nest.flatten(dataset.element_spec)
    if not any(isinstance(spec, tf.RaggedTensorSpec) for spec in specs):
        return dataset
    structure = examples.skeleton(dataset.element_spec)

    def convert(*example: Any) -> Any:
        leaves = [_padded(x) if isinstance(x, tf.RaggedTensor) else x for x in leaves_of(example)]
        return tree.unflatten_as(structure, leaves)

    return dataset.map(graph(convert))


def leaves_of(example: Any) -> list[Any]:
    return list(examples.flatten(example).values())


def _padded(ragged: tf.RaggedTensor) -> Padded:
    values = ragged.flat_values
    splits = (
        tf.stack([0, ops_tf.int32(ragged.nrows())]),
        *map(ops_tf.int32, ragged.nested_row_splits),
    )
    lengths = list(map(lengths_of, splits))
    found = [*map(ops_tf.largest, lengths), *tf.unstack(tf.shape(values))[1:]]
    dims = [
        1,
        *(dim if known is None else known for dim, known in zip(found, ragged.shape, strict=True)),
    ]
    # The elements of a ragged tensor all have one shape.
    sized = sized_axes(tuple(values.shape[1:]))
    sizes = tf.zeros([ops_tf.count(values), sized], tf.int32) + tf.shape(values)[1 : 1 + sized]
    geometry = dense_geometry(ops_tf, Column(values, splits), lengths, sizes, dims)
    return first_row(ops_tf, Padded(ops_tf.densify(values, splits, dims), *geometry))


def _guarded(members: Dataset, fields: Sequence[Field], size: Any) -> Dataset:
    """Checks the batch's size as it fills, since tf.data allocates it before we see it.

    Only several unknown axes can make a batch vastly larger than its examples.
    """
    risky = [i for i, field in enumerate(fields) if len(field.unknown_axes) > 1]
    if not risky:
        return members

    def check(state: Any, member: Any) -> tuple[Any, Any]:
        rows, largest = state[0] % tf.cast(size, tf.int32), []
        for i, before in zip(risky, state[1], strict=True):
            values = member[-1][i][0]
            dims = values[1] if isinstance(values, tuple) else tf.shape(values)
            dims = tf.maximum(dims, before * tf.minimum(rows, 1))
            largest.append(
                tf.stack(within_limit(ops_tf, fields[i], [rows + 1, *tf.unstack(dims)])[1:])
            )
        return (rows + 1, tuple(largest)), member

    start = tuple(np.zeros(len(fields[i].dims), np.int32) for i in risky)
    return members.scan((0, start), graph(check))


def _lowered(tensor: tf.Tensor) -> Any:
    """tf.data pads up to a rank; a tensor above it travels flat, with its shape."""
    if tensor.shape.rank <= ops_tf.MAX_RANK:
        return tensor
    return tf.reshape(tensor, [-1]), tf.shape(tensor)


def _raised(stacked: Any, spec: tf.TensorSpec) -> tf.Tensor:
    if not isinstance(stacked, tuple):
        return stacked
    flat, shapes = stacked
    found = tf.unstack(tf.reduce_max(shapes, 0))
    dims = [dim if known is None else known for dim, known in zip(found, spec.shape, strict=True)]
    return ops_tf.stack_padded(
        lambda i: tf.reshape(flat[i, : tf.reduce_prod(shapes[i])], tf.unstack(shapes[i])),
        [ops_tf.count(flat), *dims],
        spec.dtype,
    )
