"""The few array operations that NumPy, TensorFlow, PyTorch and JAX spell differently."""

import functools
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

# An array of any of the four frameworks, none of which this module may import.
type Tensor = Any


def _library(array: Tensor) -> str:
    return type(array).__module__.partition(".")[0]


def below(array: Tensor, axis: int, limits: Tensor) -> Tensor:
    """Makes a mask from lengths: True for the positions on `axis` of `array` below each limit.

    The result has the shape of `limits`, and then that axis.
    """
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


def repeat_indices(counts: Tensor) -> Tensor:
    """Gives each index of a vector as often as its count says."""
    if _library(counts) == "torch":
        return sys.modules["torch"].repeat_interleave(counts.long())
    if _library(counts) == "tensorflow":
        tf = sys.modules["tensorflow"]
        return tf.repeat(tf.range(tf.size(counts)), counts)
    library = counts.__array_namespace__()
    return library.repeat(library.arange(len(counts)), counts)


def to_numpy(array: Tensor) -> np.ndarray:
    return np.asarray(array.detach().cpu() if _library(array) == "torch" else array)


def sliceable(array: Tensor) -> Tensor:
    """Keeps a PyTorch tensor, with its device and gradient, and makes NumPy of anything else."""
    return array if _library(array) == "torch" else np.asarray(array)


def to_torch(array: Tensor) -> Tensor:
    """Gives a PyTorch tensor, which shares an array's memory where it can. Text stays as it is."""
    import torch

    if isinstance(array, torch.Tensor):
        return array
    found = np.asarray(array)
    if found.dtype.kind in "OSU":
        return array
    shareable = found.flags.writeable and min(found.strides, default=0) >= 0
    return torch.from_numpy(found if shareable else found.copy())


def beside(array: np.ndarray, other: Tensor) -> Tensor:
    """Gives `array` as a tensor on the device of `other`, if that is a PyTorch tensor."""
    return to_torch(array).to(other.device) if _library(other) == "torch" else array


def of_one_kind(items: Sequence[Tensor]) -> list[Tensor]:
    """Makes PyTorch tensors of all the items if any is one, and otherwise NumPy arrays."""
    if any(_library(item) == "torch" for item in items):
        return list(map(to_torch, items))
    # NumPy's own type for text would drop trailing zero bytes.
    arrays = (np.asarray(x, object if isinstance(x, str | bytes) else None) for x in items)
    return [array.astype(object) if array.dtype.kind in "SU" else array for array in arrays]


def padding_for(arrays: Sequence[Tensor], shape: Sequence[int]) -> Tensor:
    """Gives zeros, or empty text, in the arrays' framework and a dtype that holds them all."""
    dtypes = {array.dtype for array in arrays}
    if _library(arrays[0]) == "torch":
        dtype = functools.reduce(sys.modules["torch"].promote_types, dtypes)
        return arrays[0].new_zeros(shape, dtype=dtype)
    dtype = np.result_type(*dtypes)
    return np.full(shape, b"", object) if dtype.kind == "O" else np.zeros(shape, dtype)


def describe(array: Tensor) -> str:
    """`uint8[2,3]` for arrays, tensors and specs; the repr of anything else that a tree holds."""
    if not hasattr(array, "dtype") or not isinstance(getattr(array, "shape", None), Iterable):
        return repr(array)
    dtype = str(getattr(array.dtype, "name", array.dtype)).removeprefix("torch.")
    return f"{dtype}[{','.join(map(str, array.shape))}]"


def to_device(
    members: Sequence[Tensor], arguments: Sequence[object], options: Mapping[str, object]
) -> list[Tensor]:
    """Gives the members as tensors, after `to(*arguments, **options)`.

    The first member is the values. The others count and index, so they take only the device.
    """
    import torch

    placement = {name: options[name] for name in ("non_blocking", "copy") if name in options}
    target = {name: options[name] for name in options if name != "memory_format"}

    def placed(member: Tensor) -> Tensor:
        if isinstance(member, tuple | list):  # A DataLoader makes a list of the lengths.
            return tuple(map(placed, member))
        tensor = to_torch(member)
        return tensor.to(tensor.new_empty(0).to(*arguments, **target).device, **placement)

    values = to_torch(members[0])
    if isinstance(values, torch.Tensor):
        values = values.to(*arguments, **options)
    return [values, *map(placed, members[1:])]
