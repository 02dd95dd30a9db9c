"""Picks elements of one sample's outermost sequence, for `Encoded[...]` and `Padded.take`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend, Number

# A position, a slice, several positions, or a bool for each element.
type Index = int | slice | Sequence[int] | Sequence[bool] | Array


class Picked(NamedTuple):
    """The int32 positions that an index names, and whether it is one number, and no vector."""

    positions: Array
    is_single: bool


def backend_of(array: Array) -> Backend:
    library = type(array).__module__.partition(".")[0]
    if library == "tensorflow":
        from tfds_seqfeat.arrays import tf_ops

        return tf_ops
    if library != "numpy":
        raise ValueError(
            f"Padded.take works on NumPy and TensorFlow, but the values are of {library}. Index "
            f"the list that unpad() gives."
        )
    return numpy_ops


def picked(xp: Backend, subject: str, index: Index, length: Number) -> Picked:
    """Reads an index into a sequence of this length. Negative positions count from its end."""
    if isinstance(index, slice):
        return Picked(xp.arange(length)[index], False)
    is_empty_list = isinstance(index, list | tuple) and not index
    array = xp.arange(0) if is_empty_list else xp.as_array(index)
    shape, dtype = xp.describe(array)
    ranks = {"b": (1,), "i": (0, 1), "u": (0, 1)}.get(dtype.kind, ())
    if shape is None or len(shape) not in ranks:
        raise ValueError(
            f"{subject}: an index must be an integer, a slice, a vector of integers or a vector "
            f"of bools, but is {dtype} of shape {shape}. For an sf.Padded, give its .values."
        )
    if dtype == np.bool_:
        problem = (
            *(f"{subject}: the mask has", xp.count(array), "entries for", length),
            "elements. Make it from a leaf of the same sequence.",
        )
        return Picked(xp.checked(xp.flatnonzero(array), xp.count(array) == length, problem), False)
    given, end = xp.reshape(xp.int64(array), [-1]), xp.int64(length)
    outside = (
        *(f"{subject}: the index", given, "reaches beyond the", length),
        "elements that there are. Compare it with .lengths[0] first.",
    )
    given = xp.checked(given, xp.every((given >= -end) & (given < end)), outside)
    return Picked(xp.int32(xp.where(given < 0, given + end, given)), not shape)


def taken(
    values: Array, lengths: Sequence[Array], sizes: Array, index: Index
) -> tuple[Array, tuple[Array, ...], Array]:
    """Gives the members of a `Padded` with the picked elements, and no more padding than needed."""
    xp = backend_of(sizes)
    if not lengths or len(lengths[0].shape):
        raise ValueError(
            "Padded.take picks from the outermost sequence of one sample, but this has no "
            "sequence, or a batch's, a window's or a view's axis before it. Index unpad()."
        )
    positions, is_single = picked(xp, "Padded.take", index, lengths[0])
    values, sizes, *inner = (xp.take(x, positions) for x in (values, sizes, *lengths[1:]))
    extents = [*map(xp.largest, inner), *(xp.largest_sizes(sizes) if sizes.shape[-1] else [])]
    values = _trimmed(xp, values, extents)
    sizes = _trimmed(xp, sizes, extents[: len(inner)])
    inner = [_trimmed(xp, level, extents[:depth]) for depth, level in enumerate(inner)]
    if is_single:
        return xp.squeeze(values), tuple(map(xp.squeeze, inner)), xp.squeeze(sizes)
    return values, (xp.int32(xp.count(positions)), *inner), sizes


def _trimmed(xp: Backend, array: Array, extents: Sequence[Number]) -> Array:
    """Cuts the axes after the first. One of a fixed size stays, also where no element is left."""
    dims = list(xp.shape(array))
    for axis, extent in enumerate(extents, 1):
        if xp.NAME == "numpy":
            dims[axis] = extent if len(array) else dims[axis]
        elif not isinstance(dims[axis], int):
            dims[axis] = extent
    return xp.fit(array, dims) if extents else array
