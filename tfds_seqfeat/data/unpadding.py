"""Turns one sample's decoded leaf into a column again, which undoes `padding.pad_one`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend, Number, Shape, Tree
from tfds_seqfeat.arrays.frameworks import Tensor
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.column import slots
from tfds_seqfeat.data.padded import Padded


class Unpadded(NamedTuple):
    """The real elements of one sample's leaf.

    Attributes:
        values: The elements along the first axis, padded to one shape.
        shapes: Each element's own shape, as int32 `[n, rank]`.
        splits: The splits of a column of that one sample.
    """

    values: Array
    shapes: Array
    splits: tuple[Array, ...]


def from_array(xp: Backend, array: Array, depth: int) -> Unpadded:
    """Reads a plain array whose first `depth` axes are sequences. All of it is real."""
    values, splits = _flattened(xp, array, depth)
    return Unpadded(values, element_shapes(xp, values, None), splits)


def _even_splits(xp: Backend, lengths: Sequence[Number]) -> tuple[tuple[Array, ...], Number]:
    """Gives the splits of one sample whose levels have these lengths, and how many elements."""
    splits = []
    count: Number = 1
    for length in lengths:
        splits.append(xp.arange(count + 1) * length)
        count = count * length
    return tuple(splits), count


def _flattened(xp: Backend, array: Array, depth: int) -> tuple[Array, tuple[Array, ...]]:
    dims = xp.shape(array)
    splits, count = _even_splits(xp, dims[:depth])
    return xp.reshape(array, [count, *dims[depth:]]), splits


def from_padded(xp: Backend, padded: Padded) -> Unpadded:
    depth, dims = len(padded.sizes.shape) - 1, xp.shape(padded.values)
    splits = list(_even_splits(xp, dims[: window_axes(padded)])[0])
    for level in padded.lengths:
        lengths = xp.reshape(xp.int32(level), [-1])
        if splits:
            lengths = xp.take(lengths, slots(xp, 1, splits, dims[: len(splits)]))
        splits.append(xp.splits_from(lengths))
    values = _flattened(xp, padded.values, depth)[0]
    sizes = xp.reshape(xp.int32(padded.sizes), [xp.count(values), padded.sizes.shape[-1]])
    if depth == 1:  # The real elements come first, and a slice copies nothing.
        values, sizes = values[: splits[0][1]], sizes[: splits[0][1]]
    elif depth:
        real = slots(xp, 1, splits, dims[:depth])
        values, sizes = xp.take(values, real), xp.take(sizes, real)
    return Unpadded(values, element_shapes(xp, values, sizes), tuple(splits))


def window_axes(padded: Padded) -> int:
    """Says how many of one sample's first axes have no lengths, as a window's has not."""
    return len(padded.sizes.shape) - 1 - len(padded.lengths)


def from_ragged(xp: Backend, ragged: Tensor) -> Unpadded:
    """Reads a `tf.RaggedTensor`, whose elements all have one shape."""
    splits = (xp.stack([0, xp.int32(ragged.nrows())]), *map(xp.int32, ragged.nested_row_splits))
    return Unpadded(ragged.flat_values, element_shapes(xp, ragged.flat_values, None), splits)


def from_lists(lists: list[Tree], depth: int, empty: Array) -> Unpadded:
    """Reads NumPy elements in lists `depth` deep. `empty` stands in if there is no element."""
    items, splits = [lists], []
    for _ in range(depth):
        splits.append(numpy_ops.splits_from(numpy_ops.int32(list(map(len, items)))))
        items = [item for row in items for item in row]
    if not items:
        return Unpadded(empty, element_shapes(numpy_ops, empty, None), tuple(splits))
    stack = numpy_ops.decode_each(lambda item: item, items, None)
    return Unpadded(stack.values, stack.shapes, tuple(splits))


def describe_result(xp: Backend, path: str, result: object) -> tuple[Shape, np.dtype]:
    """Gives the shape and dtype of what a function returned, and refuses an unknown rank."""
    dims, dtype = xp.describe(xp.as_array(result))
    if dims is None:
        raise ValueError(
            f"{paths.naming(path)}the transform gave no known rank. Set it with tf.ensure_shape."
        )
    return dims, dtype


def check_members_agree(xp: Backend, path: str, padded: Padded) -> Padded:
    """Refuses a `Padded` whose values a function has reshaped, but not its lengths and sizes."""
    values = xp.as_array(padded.values)
    for member in (values, padded.sizes, *padded.lengths):
        describe_result(xp, path, member)
    shape = xp.shape(values)
    remedy = "Return the plain values, or an sf.Padded whose members all agree."
    described = len(padded.sizes.shape) - 1 + padded.sizes.shape[-1]
    start = f"{paths.naming(path)}after the transform"
    if len(shape) < described:
        raise ValueError(
            f"{start}, its values have {len(shape)} axes, but its lengths and "
            f"sizes describe {described}. {remedy}"
        )
    sizes = xp.largest_sizes(padded.sizes) if padded.sizes.shape[-1] else []
    for axis, extent in enumerate([*map(xp.largest, padded.lengths), *sizes], window_axes(padded)):
        problem = (
            *(f"{start}, axis {axis} of its values has", shape[axis]),
            *("entries, but its lengths and sizes describe", extent, f"of them. {remedy}"),
        )
        # An axis of a fixed size keeps that size where there is no element.
        values = xp.checked(values, (extent == 0) | (extent == shape[axis]), problem)
    return padded._replace(values=values)


def element_shapes(xp: Backend, values: Array, sizes: Array | None) -> Array:
    """Completes the sizes of the first axes with the lengths of the others."""
    count, *dims = xp.shape(values)
    rest: Sequence[Number] = dims if sizes is None else dims[sizes.shape[1] :]
    whole = xp.zeros([count, len(rest)], "int32") + xp.int32(rest)
    return whole if sizes is None else xp.concatenate([sizes, whole], 1)
