"""Pads the fields of a batch so that many fields of one kind share one graph function.

An image field has 800 ops, which take half a second to trace, and which each new iterator sets up.
"""

import collections
import dataclasses
from collections.abc import Callable, Sequence

import tensorflow as tf

from tfds_seqfeat.arrays import tf_ops, tf_private
from tfds_seqfeat.arrays.backend import Backend, Number, Tree
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.data.contents import Plain
from tfds_seqfeat.data.padding import pad
from tfds_seqfeat.data.sizing import Sizing
from tfds_seqfeat.data.spec import FieldSpec

# A call costs each batch a little, which fewer fields than this do not repay.
_LEAST_SHARERS = 3

# All in which fields of one kind differ: path, column, the batch's rows, and `Sizing.fixed`.
type _Arguments = tuple[tf.Tensor, Column, Number, dict[int, Number]]


def pad_fields(
    xp: Backend, parts: Sequence[tuple[FieldSpec, Column, Sizing]], rows: Number
) -> list[Tree]:
    """Gives what `data.padding.pad_fields` gives."""
    kinds = [_kind(*part) for part in parts]
    sharers, functions = collections.Counter(kinds), dict[str, Callable[[_Arguments], Tree]]()
    leaves = []
    for (field, column, sizing), kind in zip(parts, kinds, strict=True):
        if kind is None or sharers[kind] < _LEAST_SHARERS:
            leaves.append(pad(xp, field, column, rows, sizing))
            continue
        # Given a constant path, TensorFlow's optimiser would copy the function for each field.
        path = tf.raw_ops.PlaceholderWithDefault(input=field.path, shape=[])
        arguments = (path, column, rows, dict(sizing.fixed))
        if kind not in functions:
            functions[kind] = _shared(_nameless(field), sizing, arguments)
        leaves.append(functions[kind](arguments))
    return leaves


def _kind(field: FieldSpec, column: Column, sizing: Sizing) -> str | None:
    """Gives a text that is equal for fields with the same ops, or None if a field shares none.

    A user's own decoder is never shared, since we cannot tell what it does.
    """
    if not isinstance(field.content, Images | Plain):
        return None
    if isinstance(field.content, Images) and field.content.needs_numpy_for:
        return None  # It has few ops.
    specs = tf.nest.map_structure(_spec, (column, dict(sizing.fixed)))
    return repr((_nameless(field), dataclasses.replace(sizing, fixed={}), specs))


def _nameless(field: FieldSpec) -> FieldSpec:
    """Replaces the field's name by a mark, which errors fill in when the function is called."""
    content = field.content
    if isinstance(content, Images):
        spec = dataclasses.replace(content.spec, name=tf_ops.SUBJECT)
        content = dataclasses.replace(content, spec=spec)
    levels = tuple(level._replace(path="") for level in field.levels)
    return dataclasses.replace(
        field, path=tf_ops.SUBJECT, levels=levels, content=content, lies_in=()
    )


def _shared(field: FieldSpec, sizing: Sizing, like: _Arguments) -> Callable[[_Arguments], Tree]:
    """Traces the padding once. The result takes any arguments that are `like` these."""

    def padded(*tensors: tf.Tensor) -> Tree:
        given = iter(tensors)
        path, column, rows, fixed = tf.nest.map_structure(
            lambda x: next(given) if tf.is_tensor(x) else x, like
        )
        with tf_ops.about(path):
            return pad(tf_ops, field, column, rows, dataclasses.replace(sizing, fixed=fixed))

    traced = tf_private.trace_not_inlined(padded, *map(_spec, _tensors(like)))

    def call(arguments: _Arguments) -> Tree:
        # An ordinary call of a function with assertions is stateful, which checkpoints refuse.
        results = tf.raw_ops.PartitionedCall(
            args=[*_tensors(arguments), *traced.captured_inputs],
            Tout=[output.dtype for output in traced.outputs],
            f=traced,
        )
        for result, output in zip(results, traced.outputs, strict=True):
            result.set_shape(output.shape)
        return tf.nest.pack_sequence_as(traced.structured_outputs, results)

    return call


def _tensors(arguments: _Arguments) -> list[tf.Tensor]:
    return [leaf for leaf in tf.nest.flatten(arguments) if tf.is_tensor(leaf)]


def _spec(leaf: tf.Tensor) -> tf.TensorSpec:
    """A Python number stays as it is."""
    return tf.TensorSpec(leaf.shape, leaf.dtype) if tf.is_tensor(leaf) else leaf
