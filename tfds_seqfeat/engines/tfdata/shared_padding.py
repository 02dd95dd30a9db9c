"""Pads the fields of a batch so that many fields of one kind share one graph function.

An image field has 800 ops, which take half a second to trace, and which each new iterator sets up.
"""

import collections
import dataclasses
from collections.abc import Callable, Sequence

import tensorflow as tf

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.arrays.backend import Backend, Number, Tree
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.data.contents import Plain
from tfds_seqfeat.data.padding import pad
from tfds_seqfeat.data.sizing import Sizing
from tfds_seqfeat.data.spec import FieldSpec

# A call costs each batch a little, which fewer fields than this do not repay.
_LEAST_SHARERS = 3


def pad_fields(
    xp: Backend, parts: Sequence[tuple[FieldSpec, Column, Sizing]], rows: Number
) -> list[Tree]:
    """Gives what `data.padding.pad_fields` gives."""
    kinds = [_kind(*part) for part in parts]
    sharers, functions = collections.Counter(kinds), dict[str, Callable[..., Tree]]()
    leaves = []
    for (field, column, sizing), kind in zip(parts, kinds, strict=True):
        if kind is None or sharers[kind] < _LEAST_SHARERS:
            leaves.append(pad(xp, field, column, rows, sizing))
            continue
        # For a constant, TensorFlow's optimiser would make a copy of the function after all.
        path = tf.raw_ops.PlaceholderWithDefault(input=field.path, shape=[])
        arguments = (path, column, rows, dict(sizing.fixed))
        if kind not in functions:
            functions[kind] = _shared(_nameless(field), sizing, arguments)
        leaves.append(functions[kind](arguments))
    return leaves


def _kind(field: FieldSpec, column: Column, sizing: Sizing) -> str | None:
    """Describes all that decides a field's ops. A user's own decoder is never shared."""
    if not isinstance(field.content, Images | Plain):
        return None
    if isinstance(field.content, Images) and field.content.needs_numpy_for:
        return None  # It has few ops, and the painter's errors need its own name.
    specs = tf.nest.map_structure(_spec, (column, dict(sizing.fixed)))
    return repr((_nameless(field), dataclasses.replace(sizing, fixed={}), specs))


def _nameless(field: FieldSpec) -> FieldSpec:
    content = field.content
    if isinstance(content, Images):
        spec = dataclasses.replace(content.spec, name=tf_ops.SUBJECT)
        content = dataclasses.replace(content, spec=spec)
    levels = tuple(level._replace(path="") for level in field.levels)
    return dataclasses.replace(
        field, path=tf_ops.SUBJECT, levels=levels, content=content, lies_in=()
    )


def _shared(field: FieldSpec, sizing: Sizing, like: Tree) -> Callable[[Tree], Tree]:
    """Traces the padding once. The result takes any arguments that are `like` these."""

    def padded(*tensors: tf.Tensor) -> Tree:
        given = iter(tensors)
        path, column, rows, fixed = tf.nest.map_structure(
            lambda x: next(given) if tf.is_tensor(x) else x, like
        )
        with tf_ops.about(path):
            return pad(tf_ops, field, column, rows, dataclasses.replace(sizing, fixed=fixed))

    function = tf.function(padded, autograph=False, experimental_attributes={"_noinline": True})
    traced = function.get_concrete_function(*map(_spec, _tensors(like)))

    def call(arguments: Tree) -> Tree:
        # An ordinary call would count as state, for the checks inside, and defeat checkpoints.
        results = tf.raw_ops.PartitionedCall(
            args=[*_tensors(arguments), *traced.captured_inputs],
            Tout=[output.dtype for output in traced.outputs],
            f=traced,
        )
        for result, output in zip(results, traced.outputs, strict=True):
            result.set_shape(output.shape)
        return tf.nest.pack_sequence_as(traced.structured_outputs, results)

    return call


def _tensors(structure: Tree) -> list[tf.Tensor]:
    return [leaf for leaf in tf.nest.flatten(structure) if tf.is_tensor(leaf)]


def _spec(leaf: Tree) -> Tree:
    return tf.TensorSpec(leaf.shape, leaf.dtype) if tf.is_tensor(leaf) else leaf
