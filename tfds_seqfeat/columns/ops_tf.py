"""Array operations for the TensorFlow graph. `ops_np` has the same names, and says what they do."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfds_seqfeat.codecs import decode_tf as codec
from tfds_seqfeat.columns.stack import Stack

__all__ = ["codec"]

# tf.pad, tf.slice and tf.data's padded_batch all work up to this rank.
MAX_RANK = 5

maximum, minimum, where, stack = tf.maximum, tf.minimum, tf.where, tf.stack
reshape, shape, zeros, arange, take = tf.reshape, tf.shape, tf.zeros, tf.range, tf.gather


def count(values: tf.Tensor) -> Any:
    known = values.shape[0]
    return tf.shape(values)[0] if known is None else known


def int32(values: Any) -> tf.Tensor:
    return tf.cast(values, tf.int32)


def int64(values: Any) -> tf.Tensor:
    return tf.cast(values, tf.int64)


def searchsorted(ordered: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    found = tf.raw_ops.UpperBound(
        sorted_inputs=tf.expand_dims(ordered, 0), values=tf.expand_dims(values, 0)
    )
    return tf.squeeze(found, 0)


def splits_from(lengths: tf.Tensor) -> tf.Tensor:
    return tf.concat([[0], tf.cumsum(lengths)], 0)


def order(keys: tf.Tensor) -> tf.Tensor:
    return tf.argsort(keys, stable=True)


def largest(values: tf.Tensor) -> tf.Tensor:
    return tf.maximum(tf.reduce_max(values), 0)


def largest_sizes(sizes: tf.Tensor) -> list[tf.Tensor]:
    flat = tf.reshape(sizes, [-1, sizes.shape[-1]])
    return tf.unstack(tf.maximum(tf.reduce_max(flat, 0), 0))


def segment_max(values: tf.Tensor, splits: tf.Tensor) -> tf.Tensor:
    segments = searchsorted(splits, tf.range(count(values))) - 1
    return tf.maximum(tf.math.unsorted_segment_max(values, segments, count(splits) - 1), 0)


def first_true(flags: tf.Tensor) -> tf.Tensor:
    return tf.argmax(tf.cast(flags, tf.int32), -1, tf.int32)


def every(flags: tf.Tensor) -> tf.Tensor:
    return tf.reduce_all(flags, -1)


def product(dims: Sequence[Any]) -> tf.Tensor:
    return tf.reduce_prod(tf.cast(tf.stack(dims), tf.float64))


def checked(value: Any, holds: Any, problem: Sequence[Any]) -> Any:
    """Python numbers in `value` stay as they are, so that shapes stay static."""
    check = tf.raw_ops.Assert(condition=holds, data=list(problem), summarize=16)
    with tf.control_dependencies([check]):
        return tf.nest.map_structure(lambda x: tf.identity(x) if tf.is_tensor(x) else x, value)


def scan(step: Callable[[Any, Any], tuple[Any, Any]], state: Any, items: tf.Tensor) -> tf.Tensor:
    return tf.scan(lambda last, item: step(last[0], item), items, (state, 0))[1]


def view(values: tf.Tensor, dtype: np.dtype) -> tf.Tensor:
    return values if values.dtype == tf.as_dtype(dtype) else tf.bitcast(values, dtype)


def squeeze(batch: tf.Tensor) -> tf.Tensor:
    return tf.squeeze(batch, 0)


def fill_outside(values: tf.Tensor, real: tf.Tensor, fill: Any) -> tf.Tensor:
    dims = tf.shape(values)
    flat = tf.reshape(values, [tf.size(real), tf.reduce_prod(dims[real.shape.rank :])])
    filled = tf.where(tf.reshape(real, [-1, 1]), flat, tf.constant(fill, values.dtype))
    return tf.ensure_shape(tf.reshape(filled, dims), values.shape)


def fit(values: tf.Tensor, dims: Sequence[Any], first_row: Any = 0) -> tf.Tensor:
    static = [dim if isinstance(dim, int) else None for dim in dims]
    if None not in static and values.shape.as_list() == static:
        return values
    if len(dims) > 2 and static[-1] is not None and static[-1] == values.shape[-1]:
        # Copies are fast only along the last axis, so channels join the width.
        *outer, width, channels = tf.unstack(tf.shape(values))
        merged = tf.reshape(values, [*outer, width * channels])
        return tf.reshape(fit(merged, [*dims[:-2], dims[-2] * channels], first_row), dims)
    if len(dims) <= MAX_RANK:
        target = tf.stack(dims)
        shared = tf.minimum(tf.shape(values), target)
        cut = tf.slice(values, [first_row, *[0] * (len(dims) - 1)], shared)
        padding = tf.stack([np.zeros(len(dims), np.int32), target - shared], 1)
        padded = tf.pad(cut, padding, constant_values=tf.zeros([], values.dtype))
        return tf.ensure_shape(padded, static)
    now = tf.unstack(tf.shape(values))
    for axis, dim in enumerate(dims):
        before, after = math.prod(now[:axis]), math.prod(now[axis + 1 :])
        if axis:
            values = fit(tf.reshape(values, [before, now[axis], after]), [before, dim, after])
        else:
            values = fit(tf.reshape(values, [now[0], after]), [dim, after], first_row)
        now[axis] = dim
    return tf.reshape(values, dims)


def densify(values: tf.Tensor, splits: Sequence[tf.Tensor], dims: Sequence[Any]) -> tf.Tensor:
    if not splits:
        return fit(values, dims)
    inner = dims[len(splits) + 1 :]
    if not values.shape[1:].is_fully_defined():
        values = fit(values, [count(values), *inner])
    dense = tf.raw_ops.RaggedTensorToTensor(
        shape=tf.stack(dims),
        values=values,
        default_value=tf.zeros([], values.dtype),
        row_partition_tensors=splits,
        row_partition_types=["ROW_SPLITS"] * len(splits),
    )
    return tf.reshape(dense, dims)


def stack_padded(
    item: Callable[[tf.Tensor], tf.Tensor], dims: Sequence[Any], dtype: Any
) -> tf.Tensor:
    """Stacks `item(0)`, `item(1)`, ... to the shape `dims`, each cut or zero-padded."""
    flat = tf.map_fn(
        lambda i: tf.reshape(fit(item(i), dims[1:]), [-1]),
        tf.range(dims[0]),
        fn_output_signature=tf.as_dtype(dtype),
    )
    return tf.reshape(flat, dims)


def decode_each(leaf: Any, values: Any) -> Any:
    if leaf.decoder:
        leaf.decoder.setup(feature=leaf.feature)
    element = tf.nest.map_structure(lambda part: tf.TensorSpec(part.shape[1:], part.dtype), values)
    decoder = leaf.decoder or leaf.feature
    decode = tf.function(lambda one: decoder.decode_example(one)).get_concrete_function(element)
    outputs = tf.nest.flatten(decode.structured_outputs)
    total = count(tf.nest.flatten(values)[0])

    def decode_all() -> list[tuple[tf.Tensor, tf.Tensor]]:
        def step(i: tf.Tensor, lists: list[Any]) -> tuple[tf.Tensor, list[Any]]:
            one = tf.nest.flatten(decode(tf.nest.map_structure(lambda x: tf.gather(x, i), values)))
            return i + 1, [
                (tensors.write(i, tensor), shapes.write(i, tf.shape(tensor)))
                for (tensors, shapes), tensor in zip(lists, one, strict=True)
            ]

        lists = [
            (tf.TensorArray(out.dtype, total, infer_shape=False), tf.TensorArray(tf.int32, total))
            for out in outputs
        ]
        _, lists = tf.while_loop(lambda i, _: i < total, step, (0, lists))
        return [_stack(a, b, out.shape, total) for (a, b), out in zip(lists, outputs, strict=True)]

    def nothing(out: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        dims = [dim or 0 for dim in out.shape] if out.shape else []
        return tf.zeros([0, *dims], out.dtype), tf.zeros([0, len(dims)], tf.int32)

    # With no element, a loop cannot tell the shape of its result. Unknown dimensions become 0.
    results = tf.cond(
        tf.greater(total, 0), decode_all, lambda: tf.nest.map_structure(nothing, outputs)
    )
    stacks = [
        Stack(
            tf.ensure_shape(tensors, tf.TensorShape([None]).concatenate(out.shape)),
            tf.ensure_shape(shapes, [None, out.shape.rank]),
            tuple(out.shape) if out.shape else (),
            np.dtype(out.dtype.as_numpy_dtype),
        )
        for (tensors, shapes), out in zip(results, outputs, strict=True)
    ]
    return tf.nest.pack_sequence_as(decode.structured_outputs, stacks)


def _stack(
    tensors: tf.TensorArray, shapes: tf.TensorArray, known: tf.TensorShape, total: Any
) -> tuple[tf.Tensor, tf.Tensor]:
    each = shapes.stack()
    if known.rank is None or known.is_fully_defined():
        return tensors.stack(), each
    dims = [total, *tf.unstack(tf.reduce_max(each, 0), known.rank)]
    return stack_padded(
        lambda i: tf.ensure_shape(tensors.read(i), known), dims, tensors.dtype
    ), each
