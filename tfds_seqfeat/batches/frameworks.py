"""The few array operations that NumPy, TensorFlow, PyTorch and JAX spell differently."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np


def _library(array: Any) -> str:
    return type(array).__module__.partition(".")[0]


def below(array: Any, axis: int, limits: Any) -> Any:
    """Whether each position along one axis of `array` is below each limit, as a new last axis."""
    if _library(array) == "tensorflow":
        tf = sys.modules["tensorflow"]
        # Keras averages a distributed batch, into floats, to build its model.
        positions = tf.cast(tf.range(array.shape[axis] or tf.shape(array)[axis]), limits.dtype)
    elif _library(array) == "torch":
        positions = sys.modules["torch"].arange(array.shape[axis], device=limits.device)
    else:
        positions = array.__array_namespace__().arange(array.shape[axis])
    return positions < add_axis(limits)


def add_axis(array: Any, axis: int = -1) -> Any:
    if _library(array) == "tensorflow":
        return sys.modules["tensorflow"].expand_dims(array, axis)  # Indexing stops at rank 8.
    return array[..., None] if axis == -1 else array[(slice(None),) * axis + (None,)]


def unstack_last(array: Any) -> list[Any]:
    if _library(array) == "tensorflow":
        return sys.modules["tensorflow"].unstack(array, axis=-1)
    return [array[..., i] for i in range(array.shape[-1])]


def trues(array: Any) -> Any:
    """All True, in the shape of `array` without its last axis."""
    if _library(array) == "tensorflow":
        return sys.modules["tensorflow"].reduce_all(array >= 0, -1)
    return (array >= 0).all(-1)


def to_numpy(array: Any) -> np.ndarray:
    return np.asarray(array.detach().cpu() if _library(array) == "torch" else array)


def describe(array: Any) -> str:
    """`uint8[2,3]` for arrays, tensors and specs; the repr of anything else that a tree holds."""
    if not hasattr(array, "dtype") or not isinstance(getattr(array, "shape", None), Iterable):
        return repr(array)
    dtype = str(getattr(array.dtype, "name", array.dtype)).removeprefix("torch.")
    return f"{dtype}[{','.join(map(str, array.shape))}]"
