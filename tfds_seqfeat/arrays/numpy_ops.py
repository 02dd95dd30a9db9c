"""The `Backend` for NumPy. The protocol says what each operation does."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Final

import numpy as np
import numpy.typing as npt
import tree

from tfds_seqfeat.arrays.backend import Array, Number, PadValue, Shape, Stack, Tree

if TYPE_CHECKING:
    import tensorflow_datasets as tfds

NAME: Final = "numpy"

count = len
maximum, minimum, where = np.maximum, np.minimum, np.where
floor, round, sqrt, exp, sin, cos = np.floor, np.rint, np.sqrt, np.exp, np.sin, np.cos
stack, concatenate, shape = np.stack, np.concatenate, np.shape


def reshape(values: np.ndarray, dims: Sequence[int]) -> np.ndarray:
    return values.reshape(dims)


def cast(values: npt.ArrayLike, dtype: npt.DTypeLike) -> np.ndarray:
    return np.asarray(values, dtype)


def float64(values: npt.ArrayLike) -> np.ndarray:
    return np.asarray(values, np.float64)


def describe(values: np.ndarray) -> tuple[Shape, np.dtype]:
    return values.shape, values.dtype


def flatnonzero(flags: np.ndarray) -> np.ndarray:
    return int32(np.flatnonzero(flags))


def int32(values: npt.ArrayLike) -> np.ndarray:
    return np.asarray(values, np.int32)


def int64(values: npt.ArrayLike) -> np.ndarray:
    return np.asarray(values, np.int64)


def arange(stop: int) -> np.ndarray:
    return np.arange(stop, dtype=np.int32)


def zeros(dims: Sequence[int], dtype: npt.DTypeLike) -> np.ndarray:
    return np.full(dims, b"", object) if np.dtype(dtype).kind == "O" else np.zeros(dims, dtype)


def take(values: Array, indices: Array) -> np.ndarray:
    return (np.asarray(values) if isinstance(values, tuple) else values).take(indices, 0)


def searchsorted(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    return int32(ordered.searchsorted(values, "right"))


def splits_from(lengths: np.ndarray) -> np.ndarray:
    splits = np.zeros(len(lengths) + 1, np.int32)
    np.add.accumulate(lengths, out=splits[1:])
    return splits


def order(keys: np.ndarray) -> np.ndarray:
    return int32(np.argsort(keys, kind="stable"))


def largest(values: np.ndarray) -> int:
    return int(np.maximum.reduce(values, None, initial=0))


def largest_sizes(sizes: np.ndarray) -> list[int]:
    return sizes.reshape(-1, sizes.shape[-1]).max(0, initial=0).tolist()


def segment_max(values: np.ndarray, splits: np.ndarray) -> np.ndarray:
    result = np.zeros((len(splits) - 1, *values.shape[1:]), values.dtype)
    filled = splits[1:] > splits[:-1]
    result[filled] = np.maximum.reduceat(values, splits[:-1][filled])
    return result


def first_true(flags: np.ndarray) -> np.ndarray:
    return int32(flags.argmax(-1))


def every(flags: np.ndarray) -> Array:
    return flags.all(-1)


def product(dims: Sequence[int]) -> int:
    return math.prod(map(int, dims))


def checked[T](value: T, holds: npt.ArrayLike, problem: Sequence[object]) -> T:
    if not holds:
        raise ValueError(" ".join(map(str, problem)))
    return value


def scan(
    step: Callable[[Array, Number], tuple[Array, Array]], state: np.ndarray, items: np.ndarray
) -> np.ndarray:
    results = np.empty(len(items), np.int32)
    for i, item in enumerate(items):
        state, results[i] = step(state, item)
    return results


def view(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return values if values.dtype == dtype else values.view(dtype)


def squeeze(batch: np.ndarray) -> np.ndarray:
    return batch[0]


def fill_outside(values: np.ndarray, real: np.ndarray, fill: PadValue) -> np.ndarray:
    values[~real] = fill
    return values


def _full(dims: Sequence[int], dtype: np.dtype, fill: PadValue) -> np.ndarray:
    if fill is None:
        return zeros(dims, dtype)
    result = np.empty(dims, dtype)
    result[...] = fill
    return result


def fit(values: np.ndarray, dims: Sequence[int], *, fill: PadValue = None) -> np.ndarray:
    if values.shape == tuple(dims):
        return values
    result = _full(dims, values.dtype, fill)
    shared = tuple(map(slice, map(min, values.shape, dims)))
    result[shared] = values[shared]
    return result


def densify(
    values: np.ndarray, splits: Sequence[np.ndarray], dims: Sequence[int], fill: PadValue = None
) -> np.ndarray:
    if not splits:
        return fit(values, dims, fill=fill)
    outer = dims[: len(splits) + 1]
    lengths = densify(np.diff(splits[-1]), splits[:-1], outer[:-1])
    result = _full(dims, values.dtype, fill)
    elements = fit(values, (len(values), *dims[len(outer) :]), fill=fill)
    result[arange(outer[-1]) < lengths[..., None]] = elements
    return result


def stack_padded(
    arrays: Sequence[np.ndarray], dims: Sequence[int], dtype: npt.DTypeLike
) -> np.ndarray:
    """Stacks arrays as the first rows of `dims`, each cut or zero-padded."""
    result = zeros(dims, dtype)
    for row, array in enumerate(arrays):
        shared = tuple(map(slice, map(min, array.shape, dims[1:])))
        result[row, ...][shared] = array[shared]
    return result


def as_array(value: object) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "SU":
        return array
    encode = np.frompyfunc(lambda text: text.encode() if isinstance(text, str) else text, 1, 1)
    return np.asarray(encode(np.asarray(value, object)), object)


def separate(values: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    items = np.empty(len(values), object)
    for i, sizes in enumerate(shapes.tolist()):
        items[i] = values[i][tuple(map(slice, sizes))]
    return items


def densify_separate(
    items: np.ndarray,
    splits: Sequence[np.ndarray],
    dims: Sequence[int],
    dtype: np.dtype,
    fill: PadValue = None,
) -> np.ndarray:
    outer, result = dims[: len(splits) + 1], _full(dims, dtype, fill)
    places = np.argwhere(densify(np.ones(len(items), bool), splits, outer))
    for place, item in zip(places.tolist(), items, strict=True):
        result[tuple(place)][tuple(map(slice, item.shape))] = item
    return result


def call[R, T](function: Callable[[], R], finish: Callable[[R], T]) -> T:
    try:
        result = function()
    except StopIteration as error:  # It would look like the end of the data.
        raise RuntimeError("A function in transform raised StopIteration.") from error
    return finish(result)


def randomness(words: np.ndarray) -> np.random.Generator:
    return np.random.default_rng(words.view(np.uint64))


def each_element(values: Tree) -> Sequence[Tree]:
    """Gives the elements of an array, or of a dict of arrays of equal length."""
    if not isinstance(values, dict):
        return values
    return [tree.unflatten_as(values, row) for row in zip(*tree.flatten(values), strict=True)]


def decode_each(decode: Callable[[Tree], Tree], values: Tree, declared: Tree) -> Tree:
    def stacked(elements: Sequence[object], info: tfds.features.TensorInfo) -> Stack:
        arrays = list(map(as_array, elements))
        dtype = (
            np.result_type(*{array.dtype for array in arrays})
            if arrays
            else np.dtype(info.np_dtype)
        )
        rank = arrays[0].ndim if arrays else len(info.shape)
        shapes = int32([array.shape for array in arrays]).reshape(len(arrays), rank)
        # An axis counts as unknown if the connector declares it so, or if it is seen to vary.
        hint = getattr(info, "shape", ())
        hint = hint if len(hint) == rank else (0,) * rank
        dims = shapes.max(0).tolist() if arrays else [dim or 0 for dim in hint]
        varies = (shapes != dims).any(0)
        shape: Shape = tuple(None if hint[i] is None or varies[i] else dims[i] for i in range(rank))
        return Stack(stack_padded(arrays, [len(arrays), *dims], dtype), shapes, shape, dtype)

    decoded = list(map(decode, each_element(values)))
    if not decoded:
        return tree.map_structure(lambda info: stacked([], info), declared)
    if not isinstance(decoded[0], dict | tuple):
        return stacked(decoded, declared)
    infos = tree.flatten(declared)
    parts = list(zip(*map(tree.flatten, decoded), strict=True))
    infos = infos if len(infos) == len(parts) else [None] * len(parts)
    return tree.unflatten_as(decoded[0], list(map(stacked, parts, infos)))
