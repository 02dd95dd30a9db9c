"""Describes and measures the elements of a user's own dataset, for `padded_batch` and `rebatch`.

Such a dataset has no connectors, so its schema is read off its `element_spec`.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
import tree

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.arrays.backend import Number, Tree
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.data.sizing import Sizing, extents_of
from tfds_seqfeat.data.spec import FieldSpec, Schema, bare_field
from tfds_seqfeat.data.unpadding import window_axes
from tfds_seqfeat.engines.tfdata.dataset_ops import (
    Dataset,
    inline_map,
)

# A field of an example or a batch. In an `element_spec`, specs stand for the tensors.
type FieldValue = Padded | tf.Tensor


def checked(dataset: object) -> Dataset:
    """Checks a dataset that a user gave, and gives its padded leaves their class again.

    `Dataset.load` replaces each named tuple by a new class, whose members would pass for leaves.
    """
    if not isinstance(dataset, tf.data.Dataset):
        raise TypeError(f"dataset must be a tf.data.Dataset, but is a {type(dataset).__name__}.")

    def restored(node: Tree) -> Padded | None:
        if type(node).__name__ == "Ragged":
            raise ValueError(
                "The dataset holds sf.Ragged batches, which cannot be batched again. Give sf.load "
                "the batch size that you want, or leave ragged out until the last batching."
            )
        return Padded(*node) if getattr(node, "_fields", None) == Padded._fields else None

    spec = dataset.element_spec
    if len(leaves_of(tree.traverse(restored, spec))) == len(leaves_of(spec)):
        return dataset
    return inline_map(dataset, lambda element: tree.traverse(restored, element))


def leaves_of(example: Tree) -> list[FieldValue]:
    """Lists the leaves in the order of their paths, since tf.data may reorder a dict."""
    return [leaf for _, leaf in sorted(paths.flatten(example).items())]


def schema_of(spec: Tree, batched: bool = False) -> Schema:
    """Gives the schema of the examples, from the spec of single ones or of `batched` ones."""
    fields = []
    # A sample with a window axis looks like a batch, but no batch holds a scalar.
    allows_windows = batched or any(
        isinstance(leaf, tf.TensorSpec) and leaf.shape.rank == 0 for leaf in leaves_of(spec)
    )
    for path, leaf in sorted(paths.flatten(spec).items()):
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
        dims = tuple(values.shape)[batched:]
        windows = window_axes(leaf) - batched if isinstance(leaf, Padded) else 0
        if windows and not (windows == 1 and allows_windows and dims[0] is not None):
            kind = (
                ("a batch", "use sf.rebatch")
                if not batched
                else ("no batch", "use sf.padded_batch")
            )
            raise ValueError(f"{path or 'The element'} is {leaf}, which is {kind[0]}: {kind[1]}.")
        layout = (
            (windows + len(leaf.lengths), leaf.sizes.shape[-1]) if isinstance(leaf, Padded) else ()
        )
        field = bare_field(path, dims, np.dtype(values.dtype.as_numpy_dtype), *layout)
        levels = tuple(level._replace(is_sequence=level.depth >= windows) for level in field.levels)
        fields.append(dataclasses.replace(field, levels=levels))
    return Schema(tuple(fields), paths.skeleton(spec))


def measure(fields: Sequence[FieldSpec], leaves: Sequence[FieldValue]) -> tf.Tensor:
    """Gives one example's extent on each unknown axis of each field."""
    extents: list[Number] = []
    for field, leaf in zip(fields, leaves, strict=True):
        values, lengths, sizes = leaf if isinstance(leaf, Padded) else (leaf, (), None)
        extents += extents_of(
            tf_ops, field, lengths_by_level(field, lengths), sizes, tf_ops.shape(values)
        ).values()
    return tf_ops.int32(extents)


def lengths_by_level(field: FieldSpec, lengths: Sequence[tf.Tensor]) -> list[tf.Tensor | None]:
    """Puts None before a `Padded`'s lengths if it has a window axis, which has none."""
    return [None for level in field.levels if not level.is_sequence] + list(lengths)


def member_shapes(field: FieldSpec, dims: list[Number]) -> list[list[Number]]:
    """Gives the shapes of a batch's values and, if it is `Padded`, of its lengths and sizes."""
    lengths = [dims[: level.depth + 1] for level in field.levels if level.is_sequence]
    sizes = [*dims[: len(field.levels) + 1], field.sized]
    return [dims, *lengths, sizes] if field.padded else [dims]


def from_shapes(field: FieldSpec, values: tf.Tensor, shapes: tf.Tensor) -> Padded:
    """Makes a batch of plain tensors `Padded`, given each row's own shape."""
    if not field.padded:
        return Padded(values, (), None)
    depth = len(field.levels)
    sizes = shapes[:, depth : depth + field.sized]
    if not depth:
        return Padded(values, (), sizes)
    lengths, longest = shapes[:, 0], tf.shape(values)[1]
    if not field.sized:
        return Padded(values, (lengths,), tf.zeros([tf_ops.count(values), longest, 0], tf.int32))
    real = tf_ops.int32(tf.range(longest) < lengths[:, None])
    return Padded(values, (lengths,), real[:, :, None] * sizes[:, None, :])


def refit(field: FieldSpec, batch: Padded, rows: Number, sizing: Sizing) -> FieldValue:
    """Trims or pads all members of a batch to what the plan asks."""
    real, *shape = tf_ops.shape(batch.values)
    dims = sizing.dims(
        tf_ops,
        field,
        extents_of(tf_ops, field, lengths_by_level(field, batch.lengths), batch.sizes, shape),
        rows,
    )
    shapes = member_shapes(field, dims)
    lengths = tuple(map(tf_ops.fit, batch.lengths, shapes[1:]))
    sizes = tf_ops.fit(batch.sizes, shapes[-1]) if field.padded else None
    return sizing.finish(
        tf_ops, field, Padded(tf_ops.fit(batch.values, dims), lengths, sizes), real
    )
