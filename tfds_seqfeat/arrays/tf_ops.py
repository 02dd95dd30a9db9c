"""The `Backend` for a TensorFlow graph. The protocol says what each operation does."""

import contextlib
import contextvars
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Final

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfds_seqfeat.arrays.backend import ArrayLike, Number, PadValue, Shape, Stack, Tree

NAME: Final = "tensorflow"
# tf.pad, tf.slice and tf.data's padded_batch all work up to this rank.
MAX_RANK = 5
# In the message of a check, this stands for the field that `about` names.
SUBJECT = "<the field>"
_subject: contextvars.ContextVar[tf.Tensor | None] = contextvars.ContextVar("subject", default=None)

# For each output of a decoder, the tensors that it has given so far and their shapes.
type _Collected = list[tuple[tf.TensorArray, tf.TensorArray]]

maximum, minimum, where = tf.maximum, tf.minimum, tf.where
floor, round, sqrt, exp, sin, cos = tf.floor, tf.round, tf.sqrt, tf.exp, tf.sin, tf.cos
stack, reshape, zeros, arange, take = tf.stack, tf.reshape, tf.zeros, tf.range, tf.gather


def graph[T](function: Callable[..., T]) -> Callable[..., T]:
    """Keeps AutoGraph away: our functions have nothing for it to convert, and it is slow."""
    return tf.autograph.experimental.do_not_convert(lambda *arguments: function(*arguments))


def concatenate(arrays: Sequence[ArrayLike], axis: int = 0) -> tf.Tensor:
    return tf.concat(arrays, axis)


def cast(values: ArrayLike, dtype: npt.DTypeLike) -> tf.Tensor:
    return (
        tf.cast(values, dtype) if tf.is_tensor(values) else tf.constant(np.asarray(values, dtype))
    )


def float64(values: ArrayLike) -> tf.Tensor:
    return cast(values, np.float64)


def as_array(value: object) -> tf.Tensor:
    return tf.convert_to_tensor(value)


def shape(values: tf.Tensor) -> list[Number]:
    known = values.shape.as_list()
    found = tf.unstack(tf.shape(values), len(known)) if None in known else known
    return [other if dim is None else dim for dim, other in zip(known, found, strict=True)]


def describe(values: tf.Tensor) -> tuple[Shape | None, np.dtype]:
    known = None if values.shape.rank is None else tuple(values.shape)
    return known, np.dtype(values.dtype.as_numpy_dtype)


def flatnonzero(flags: tf.Tensor) -> tf.Tensor:
    return int32(tf.reshape(tf.where(flags), [-1]))


def count(values: tf.Tensor) -> Number:
    known = values.shape[0]
    return tf.shape(values)[0] if known is None else known


def int32(values: ArrayLike) -> tf.Tensor:
    return tf.cast(values, tf.int32)


def int64(values: ArrayLike) -> tf.Tensor:
    return cast(values, np.int64)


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


def product(dims: Sequence[Number]) -> tf.Tensor:
    return tf.reduce_prod(tf.cast(tf.stack(dims), tf.float64))


def checked[T](value: T, holds: ArrayLike, problem: Sequence[object]) -> T:
    """Python numbers in `value` stay as they are, so that shapes stay static."""
    with tf.control_dependencies([assertion(holds, problem)]):
        return tf.nest.map_structure(lambda x: tf.identity(x) if tf.is_tensor(x) else x, value)


def assertion(holds: ArrayLike, problem: Sequence[object]) -> tf.Operation:
    subject, data = _subject.get(), list(problem)
    if subject is not None and isinstance(data[0], str) and data[0].startswith(SUBJECT):
        data[0] = subject + data[0].removeprefix(SUBJECT)
    return tf.raw_ops.Assert(condition=holds, data=data, summarize=16)


@contextlib.contextmanager
def about(path: tf.Tensor) -> Iterator[None]:
    """Lets the checks of a function that fields share name the one that it was called for."""
    token = _subject.set(path)
    try:
        yield
    finally:
        _subject.reset(token)


def subject() -> tf.Tensor:
    """Gives the name that `about` has set, or `SUBJECT` outside it."""
    path = _subject.get()
    return tf.constant(SUBJECT) if path is None else path


def scan(
    step: Callable[[tf.Tensor, tf.Tensor], tuple[tf.Tensor, tf.Tensor]],
    state: tf.Tensor,
    items: tf.Tensor,
) -> tf.Tensor:
    return tf.scan(lambda last, item: step(last[0], item), items, (state, 0))[1]


def view(values: tf.Tensor, dtype: np.dtype) -> tf.Tensor:
    return values if values.dtype == tf.as_dtype(dtype) else tf.bitcast(values, dtype)


def squeeze(batch: tf.Tensor) -> tf.Tensor:
    return tf.squeeze(batch, 0)


def padding_value(fill: PadValue, dtype: npt.DTypeLike) -> tf.Tensor:
    return tf.zeros([], dtype) if fill is None else tf.constant(fill, dtype)


def fill_outside(values: tf.Tensor, real: tf.Tensor, fill: PadValue) -> tf.Tensor:
    dims = tf.shape(values)
    flat = tf.reshape(values, [tf.size(real), tf.reduce_prod(dims[real.shape.rank :])])
    filled = tf.where(tf.reshape(real, [-1, 1]), flat, padding_value(fill, values.dtype))
    return tf.ensure_shape(tf.reshape(filled, dims), values.shape)


def fit(
    values: tf.Tensor, dims: Sequence[Number], first_row: Number = 0, *, fill: PadValue = None
) -> tf.Tensor:
    static = [dim if isinstance(dim, int) else None for dim in dims]
    if None not in static and values.shape.as_list() == static:
        return values
    if len(dims) > 2 and static[-1] is not None and static[-1] == values.shape[-1]:
        # Copies are fast only along the last axis, so channels join the width.
        *outer, width, channels = tf.unstack(tf.shape(values))
        merged = tf.reshape(values, [*outer, width * channels])
        return tf.reshape(
            fit(merged, [*dims[:-2], dims[-2] * channels], first_row, fill=fill), dims
        )
    if len(dims) <= MAX_RANK:
        target = tf.stack(dims)
        shared = tf.minimum(tf.shape(values), target)
        cut = tf.slice(values, [first_row, *[0] * (len(dims) - 1)], shared)
        padding = tf.stack([np.zeros(len(dims), np.int32), target - shared], 1)
        padded = tf.pad(cut, padding, constant_values=padding_value(fill, values.dtype))
        return tf.ensure_shape(padded, static)
    now = tf.unstack(tf.shape(values))
    for axis, dim in enumerate(dims):
        before, after = math.prod(now[:axis]), math.prod(now[axis + 1 :])
        if axis:
            values = fit(
                tf.reshape(values, [before, now[axis], after]), [before, dim, after], fill=fill
            )
        else:
            values = fit(tf.reshape(values, [now[0], after]), [dim, after], first_row, fill=fill)
        now[axis] = dim
    return tf.reshape(values, dims)


def densify(
    values: tf.Tensor, splits: Sequence[tf.Tensor], dims: Sequence[Number], fill: PadValue = None
) -> tf.Tensor:
    if not splits:
        return fit(values, dims, fill=fill)
    inner = dims[len(splits) + 1 :]
    if not values.shape[1:].is_fully_defined():
        values = fit(values, [count(values), *inner], fill=fill)
    dense = tf.raw_ops.RaggedTensorToTensor(
        shape=tf.stack(dims),
        values=values,
        default_value=padding_value(fill, values.dtype),
        row_partition_tensors=splits,
        row_partition_types=["ROW_SPLITS"] * len(splits),
    )
    return tf.reshape(dense, dims)


def stack_padded(
    item: Callable[[tf.Tensor], tf.Tensor],
    dims: Sequence[Number],
    dtype: npt.DTypeLike,
    fill: PadValue = None,
) -> tf.Tensor:
    """Stacks `item(0)`, `item(1)`, ... to the shape `dims`, each cut or padded."""
    flat = tf.map_fn(
        lambda i: tf.reshape(fit(item(i), dims[1:], fill=fill), [-1]),
        tf.range(dims[0]),
        fn_output_signature=tf.as_dtype(dtype),
    )
    return tf.reshape(flat, dims)


def separate(values: tf.Tensor, shapes: tf.Tensor) -> tf.Tensor:
    def item(i: tf.Tensor) -> tf.Tensor:
        return tf.io.serialize_tensor(tf.slice(values[i], tf.zeros_like(shapes[i]), shapes[i]))

    return tf.map_fn(item, tf.range(count(values)), fn_output_signature=tf.string)


def densify_separate(
    items: tf.Tensor,
    splits: Sequence[tf.Tensor],
    dims: Sequence[Number],
    dtype: np.dtype,
    fill: PadValue = None,
) -> tf.Tensor:
    inner = dims[len(splits) + 1 :]

    def item(i: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.io.parse_tensor(items[i], dtype), [None] * len(inner))

    stacked = [count(items), *inner]
    values = _unless_empty(
        stacked[0],
        lambda: stack_padded(item, stacked, dtype, fill),
        lambda: tf.zeros(stacked, dtype),
    )
    return densify(values, splits, dims, fill)


def call[R, T](function: Callable[[], R], finish: Callable[[R], T]) -> T:
    """The user's code may need AutoGraph. A nested `tf.function` would defeat checkpoints."""
    return finish(tf.autograph.to_graph(_call)(function))


def _call[R](function: Callable[[], R]) -> R:
    return function()


def randomness(words: tf.Tensor) -> tf.Tensor:
    return words


def _unless_empty[T](total: Number, some: Callable[[], T], none: Callable[[], T]) -> T:
    """Calls `none` where there is no element, since a loop over nothing gives no shape."""
    return tf.cond(tf.greater(total, 0), some, none)


def decode_each(decode: Callable[[Tree], Tree], values: Tree, declared: Tree) -> Tree:
    element = tf.nest.map_structure(lambda part: tf.TensorSpec(part.shape[1:], part.dtype), values)
    traced = tf.function(lambda item: decode(item)).get_concrete_function(element)
    outputs = tf.nest.flatten(traced.structured_outputs)
    total = count(tf.nest.flatten(values)[0])

    def decode_all() -> list[tuple[tf.Tensor, tf.Tensor]]:
        def step(i: tf.Tensor, lists: _Collected) -> tuple[tf.Tensor, _Collected]:
            decoded = tf.nest.flatten(
                traced(tf.nest.map_structure(lambda x: tf.gather(x, i), values))
            )
            return i + 1, [
                (tensors.write(i, tensor), shapes.write(i, tf.shape(tensor)))
                for (tensors, shapes), tensor in zip(lists, decoded, strict=True)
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

    # Where there is no element, unknown dimensions become 0.
    results = _unless_empty(total, decode_all, lambda: tf.nest.map_structure(nothing, outputs))
    stacks = [
        Stack(
            tf.ensure_shape(tensors, tf.TensorShape([None]).concatenate(out.shape)),
            tf.ensure_shape(shapes, [None, out.shape.rank]),
            tuple(out.shape) if out.shape else (),
            np.dtype(out.dtype.as_numpy_dtype),
        )
        for (tensors, shapes), out in zip(results, outputs, strict=True)
    ]
    return tf.nest.pack_sequence_as(traced.structured_outputs, stacks)


def _stack(
    tensors: tf.TensorArray, shapes: tf.TensorArray, known: tf.TensorShape, total: Number
) -> tuple[tf.Tensor, tf.Tensor]:
    each = shapes.stack()
    if known.rank is None or known.is_fully_defined():
        return tensors.stack(), each
    dims = [total, *tf.unstack(tf.reduce_max(each, 0), known.rank)]
    return stack_padded(
        lambda i: tf.ensure_shape(tensors.read(i), known), dims, tensors.dtype
    ), each
