"""The few array operations that NumPy, TensorFlow, PyTorch and JAX spell differently."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

# An array of any of the four frameworks, none of which this module may import.
Tensor: TypeAlias = Any


def _library(array: Tensor) -> str:
    return type(array).__module__.partition(".")[0]


def below(array: Tensor, axis: int, limits: Tensor) -> Tensor:
    """Whether each position along one axis of `array` is below each limit, as a new last axis."""
    # A DataLoader makes tensors of the limits, but leaves an array of text as it is.
    if _library(limits) == "torch":
        positions = sys.modules["torch"].arange(array.shape[axis], device=limits.device)
    elif _library(array) == "tensorflow":
        tf = sys.modules["tensorflow"]
        # Keras averages a distributed batch, into floats, to build its model.
        positions = tf.cast(tf.range(array.shape[axis] or tf.shape(array)[axis]), limits.dtype)
    else:
        positions = array.__array_namespace__().arange(array.shape[axis])
    return positions < add_axis(limits)


def add_axis(array: Tensor, axis: int = -1) -> Tensor:
    if _library(array) == "tensorflow":
        return sys.modules["tensorflow"].expand_dims(array, axis)  # Indexing stops at rank 8.
    return array[..., None] if axis == -1 else array[(slice(None),) * axis + (None,)]


def unstack_last(array: Tensor) -> list[Tensor]:
    if _library(array) == "tensorflow":
        return sys.modules["tensorflow"].unstack(array, axis=-1)
    return [array[..., i] for i in range(array.shape[-1])]


def trues(array: Tensor) -> Tensor:
    """All True, in the shape of `array` without its last axis."""
    if _library(array) == "tensorflow":
        return sys.modules["tensorflow"].reduce_all(array >= 0, -1)
    return (array >= 0).all(-1)


def to_numpy(array: Tensor) -> np.ndarray:
    return np.asarray(array.detach().cpu() if _library(array) == "torch" else array)


def describe(array: Tensor) -> str:
    """`uint8[2,3]` for arrays, tensors and specs; the repr of anything else that a tree holds."""
    if not hasattr(array, "dtype") or not isinstance(getattr(array, "shape", None), Iterable):
        return repr(array)
    dtype = str(getattr(array.dtype, "name", array.dtype)).removeprefix("torch.")
    return f"{dtype}[{','.join(map(str, array.shape))}]"
