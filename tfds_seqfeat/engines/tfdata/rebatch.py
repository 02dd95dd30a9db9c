"""`sf.rebatch`, which turns padded batches of any sizes into batches of another.

tf.data regroups only a small note for each row. The values are then cut straight from the old
batches, a piece at a time. A piece is the rows that one old batch gives to one new batch.
"""

from typing import NamedTuple

import tensorflow as tf

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.arrays.backend import Number, Tree
from tfds_seqfeat.batching import field_options
from tfds_seqfeat.batching.options import Batching
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.engines.tfdata.dataset_ops import (
    Dataset,
    inline_map,
    quick_map,
    with_cardinality,
)
from tfds_seqfeat.engines.tfdata.user_datasets import (
    FieldValue,
    from_shapes,
    leaves_of,
    lengths_by_level,
    member_shapes,
    schema_of,
)


class _Notes(NamedTuple):
    """Where some rows lie in their old batches, and how large they are.

    Attributes:
        batches: A handle to the old batch, or an empty one. A checkpoint writes out each handle's
            batch, so only some rows have one: every n-th for new batches of n, and the last. Each
            piece holds one of those.
        places: Each row's number in its old batch.
        extents: Each row's extent on each unknown axis.
    """

    batches: tf.Tensor
    places: tf.Tensor
    extents: tf.Tensor


def rebatch(dataset: Dataset, size: int, padding_values: Tree) -> Dataset:
    schema = schema_of(dataset.element_spec, batched=True)
    fields = list(schema.fields)
    sizings = field_options.sizings(fields, Batching(padding_values=padding_values))
    measured = inline_map(dataset, lambda batch: _measured(fields, leaves_of(batch)))
    parts_spec = measured.element_spec[1]
    specs = tf.nest.flatten(parts_spec)

    def note_rows(batch: tuple[tf.Tensor, tuple[FieldValue, ...]]) -> _Notes:
        extents, parts = batch
        count = tf_ops.count(extents)
        places = tf.range(count)
        has_handle = tf.equal(places % size, 0) | tf.equal(places, count - 1)
        handle = tf.raw_ops.OptionalFromValue(components=tf.nest.flatten(parts))
        batches = tf.gather(tf.stack([tf.raw_ops.OptionalNone(), handle]), tf_ops.int32(has_handle))
        return _Notes(batches, places, extents)

    def cut(notes: _Notes) -> Tree:
        count = tf.size(notes.places)
        largest = iter(tf.unstack(tf.reduce_max(notes.extents, 0), notes.extents.shape[1]))
        dims = [
            sizing.dims(tf_ops, field, {axis: next(largest) for axis in field.unknown_axes}, count)
            for field, sizing in zip(fields, sizings, strict=True)
        ]
        shapes = [
            shape
            for field, full in zip(fields, dims, strict=True)
            for shape in member_shapes(field, full)
        ]
        parts = tf.nest.pack_sequence_as(parts_spec, _join(notes, size, specs, shapes))
        leaves = [
            sizing.finish(tf_ops, field, part if field.padded else Padded(part, (), None), count)
            for field, part, sizing in zip(fields, parts, sizings, strict=True)
        ]
        return schema.nest(leaves)

    regrouped = inline_map(measured, note_rows).rebatch(size)
    rows = {spec.shape[0] for spec in specs} - {None}
    known = int(dataset.cardinality()) if rows and tf.executing_eagerly() else -1
    count = -(-known * rows.pop() // size) if known >= 0 else None
    return with_cardinality(quick_map(regrouped, cut, tf.data.AUTOTUNE), count)


def _measured(
    fields: list[FieldSpec], leaves: list[FieldValue]
) -> tuple[tf.Tensor, tuple[FieldValue, ...]]:
    """Each row's extents, and the leaves. A plain leaf of unknown shape counts as all real."""
    rows = tf_ops.count(tf.nest.flatten(leaves)[0])
    extents, parts = [tf.zeros([rows, 0], tf.int32)], []
    for field, leaf in zip(fields, leaves, strict=True):
        shapes = tf.zeros([rows, 1], tf.int32) + tf.shape(tf.nest.flatten(leaf)[0])[1:]
        if field.padded and not isinstance(leaf, Padded):
            leaf = from_shapes(field, leaf, shapes)
        depth = len(field.levels)
        for axis in field.unknown_axes:
            if axis < depth + field.sized:
                found: tf.Tensor = (
                    lengths_by_level(field, leaf.lengths)[axis]
                    if axis < depth
                    else tf.gather(leaf.sizes, axis - depth, axis=-1)
                )
                found = tf.reduce_max(found, list(range(1, found.shape.rank)))
            else:
                found = shapes[:, axis]
            extents.append(tf.maximum(found, 0)[:, None])
        parts.append(leaf)
    return tf.concat(extents, 1), tuple(parts)


def _join(
    notes: _Notes, size: int, specs: list[tf.TensorSpec], shapes: list[list[Number]]
) -> list[tf.Tensor]:
    """Gives the values of the rows, each member cut or padded to its shape."""
    later = tf_ops.flatnonzero(tf.equal(notes.places[1:], 0)) + 1
    bounds, total = tf.concat([[0], later, [tf.size(notes.places)]], 0), tf.size(later) + 1

    def piece(i: Number) -> list[tf.Tensor]:
        start, stop = tf.unstack(tf.slice(bounds, [i], [2]), 2)
        count, first = stop - start, tf.gather(notes.places, start)
        with_handle = start + tf.minimum(-first % size, count - 1)
        members = tf.raw_ops.OptionalGetValue(
            optional=tf.gather(notes.batches, with_handle),
            output_types=[spec.dtype for spec in specs],
            output_shapes=[[None, *spec.shape[1:]] for spec in specs],
        )
        return [
            tf.reshape(tf_ops.fit(member, [count, *shape[1:]], first), [-1])
            for member, shape in zip(members, shapes, strict=True)
        ]

    def several() -> list[tf.Tensor]:
        def step(
            i: tf.Tensor, arrays: list[tf.TensorArray]
        ) -> tuple[tf.Tensor, list[tf.TensorArray]]:
            return i + 1, [array.write(i, x) for array, x in zip(arrays, piece(i), strict=True)]

        arrays = [
            tf.TensorArray(s.dtype, total, infer_shape=False, element_shape=[None]) for s in specs
        ]
        _, arrays = tf.while_loop(lambda i, _: i < total, step, (0, arrays))
        return [array.concat() for array in arrays]

    return list(map(tf.reshape, tf.cond(tf.equal(total, 1), lambda: piece(0), several), shapes))
