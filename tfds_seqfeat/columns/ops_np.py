"""Array operations for NumPy. `ops_tf` has the same names for the graph."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tree

from tfds_seqfeat.codecs import decode_np as codec
from tfds_seqfeat.columns.fields import Shape
from tfds_seqfeat.columns.stack import Stack

__all__ = ["codec"]

count = len
maximum, minimum, where, stack = np.maximum, np.minimum, np.where, np.stack
reshape, shape = np.reshape, np.shape


def int32(values: Any) -> np.ndarray:
    return np.asarray(values, np.int32)


def int64(values: Any) -> np.ndarray:
    return np.asarray(values, np.int64)


def arange(stop: Any) -> np.ndarray:
    return np.arange(stop, dtype=np.int32)


def zeros(dims: Sequence[Any], dtype: Any) -> np.ndarray:
    return np.full(dims, b"", object) if np.dtype(dtype).kind == "O" else np.zeros(dims, dtype)


def take(values: Any, indices: Any) -> np.ndarray:
    return np.take(values, indices, axis=0)


def searchsorted(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How many of `ordered` are at most each value."""
    return int32(np.searchsorted(ordered, values, side="right"))


def splits_from(lengths: np.ndarray) -> np.ndarray:
    splits = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=splits[1:])
    return splits


def order(keys: np.ndarray) -> np.ndarray:
    """The indices of a stable sort."""
    return int32(np.argsort(keys, kind="stable"))


def largest(values: np.ndarray) -> int:
    return int(np.max(values, initial=0))


def largest_sizes(sizes: np.ndarray) -> list[int]:
    return sizes.reshape(-1, sizes.shape[-1]).max(0, initial=0).tolist()


def segment_max(values: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """The most in each segment of the first axis; 0 for an empty one."""
    result = np.zeros((len(splits) - 1, *values.shape[1:]), values.dtype)
    filled = splits[1:] > splits[:-1]
    result[filled] = np.maximum.reduceat(values, splits[:-1][filled])
    return result


def first_true(flags: np.ndarray) -> np.ndarray:
    """Along the last axis; 0 if there is none."""
    return int32(flags.argmax(-1))


def every(flags: np.ndarray) -> Any:
    """Along the last axis."""
    return flags.all(-1)


def product(dims: Sequence[Any]) -> int:
    """Free of overflow."""
    return math.prod(map(int, dims))


def checked(value: Any, holds: Any, problem: Sequence[Any]) -> Any:
    """`value`, if the condition holds. `problem` is the error's words and numbers."""
    if not holds:
        raise ValueError(" ".join(map(str, problem)))
    return value


def scan(step: Callable[[Any, Any], tuple[Any, Any]], state: Any, items: np.ndarray) -> np.ndarray:
    """The int32 results of `state, result = step(state, item)` for each item."""
    results = np.empty(len(items), np.int32)
    for i, item in enumerate(items):
        state, results[i] = step(state, item)
    return results


def view(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return values if values.dtype == dtype else values.view(dtype)


def squeeze(batch: np.ndarray) -> Any:
    return batch[0]


def fill_outside(values: np.ndarray, real: np.ndarray, fill: Any) -> np.ndarray:
    """Sets what `real`, a mask of the first axes, leaves out."""
    values[~real] = fill
    return values


def fit(values: np.ndarray, dims: Sequence[Any]) -> np.ndarray:
    """Cuts or zero-pads each axis at its end."""
    if values.shape == tuple(dims):
        return values
    result = zeros(dims, values.dtype)
    shared = tuple(map(slice, map(min, values.shape, dims)))
    result[shared] = values[shared]
    return result


def densify(values: np.ndarray, splits: Sequence[np.ndarray], dims: Sequence[Any]) -> np.ndarray:
    """The ragged array, zero-padded to `dims`."""
    if not splits:
        return fit(values, dims)
    outer = dims[: len(splits) + 1]
    lengths = densify(np.diff(splits[-1]), splits[:-1], outer[:-1])
    result = zeros(dims, values.dtype)
    result[arange(outer[-1]) < lengths[..., None]] = fit(values, (len(values), *dims[len(outer) :]))
    return result


def stack_padded(arrays: Sequence[np.ndarray], dims: Sequence[int], dtype: Any) -> np.ndarray:
    """Stacks arrays as the first rows of `dims`, each cut or zero-padded."""
    result = zeros(dims, dtype)
    for row, array in enumerate(arrays):
        shared: Any = tuple(map(slice, map(min, array.shape, dims[1:])))
        result[(row, *shared, ...)] = array[(*shared, ...)]
    return result


def as_array(value: Any) -> np.ndarray:
    """Strings become `bytes` objects, as they are in TensorFlow."""
    array = np.asarray(value)
    if array.dtype.kind not in "SU":
        return array
    encode = np.frompyfunc(lambda text: text.encode() if isinstance(text, str) else text, 1, 1)
    return np.asarray(encode(np.asarray(value, object)), object)


def decode_elements(leaf: Any, values: Any) -> list[Any]:
    """What the leaf's own decoder gives for each element."""
    if leaf.decoder:
        leaf.decoder.setup(feature=leaf.feature)
    decode = (leaf.decoder or leaf.feature).decode_example_np
    if not isinstance(values, dict):
        return list(map(decode, values))
    parts = zip(*tree.flatten(values), strict=True)
    return [decode(tree.unflatten_as(values, element)) for element in parts]


def decode_each(leaf: Any, values: Any) -> Any:
    """A `Stack` for each tensor that the leaf's own decoder gives."""
    declared = leaf.feature.get_tensor_info()

    def stacked(elements: Sequence[Any], info: Any) -> Stack:
        arrays = list(map(as_array, elements))
        dtype = (
            np.result_type(*{array.dtype for array in arrays})
            if arrays
            else np.dtype(info.np_dtype)
        )
        rank = arrays[0].ndim if arrays else len(info.shape)
        shapes = int32([array.shape for array in arrays]).reshape(len(arrays), rank)
        # With no graph to ask, an axis is unknown if it is declared so or is seen to vary.
        hint = getattr(info, "shape", ())
        hint = hint if len(hint) == rank else (0,) * rank
        dims = shapes.max(0).tolist() if arrays else [dim or 0 for dim in hint]
        varies = (shapes != dims).any(0)
        shape: Shape = tuple(None if hint[i] is None or varies[i] else dims[i] for i in range(rank))
        return Stack(stack_padded(arrays, [len(arrays), *dims], dtype), shapes, shape, dtype)

    decoded = decode_elements(leaf, values)
    if not decoded:
        return tree.map_structure(lambda info: stacked([], info), declared)
    if not isinstance(decoded[0], dict | tuple):
        return stacked(decoded, declared)
    infos = tree.flatten(declared)
    parts = list(zip(*map(tree.flatten, decoded), strict=True))
    infos = infos if len(infos) == len(parts) else [None] * len(parts)
    return tree.unflatten_as(decoded[0], list(map(stacked, parts, infos)))
