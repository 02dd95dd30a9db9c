"""Which lists of a `tf.train.Example` hold a leaf, and how they make its column."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow_datasets as tfds
import tree

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend, Tree
from tfds_seqfeat.data.column import Column, lengths_of
from tfds_seqfeat.data.paths import join
from tfds_seqfeat.features.leaves import Leaf

TFDS_ID = ("tfds_id",)


class Wanted(NamedTuple):
    """A list to parse.

    Attributes:
        key: Its name in a record.
        dtype: The type that its values are cast to.
        element: How many values one element has.
        shape: Its shape, if that is the same in every record.
        default: What stands for it in a record that lacks it.
    """

    key: str
    dtype: np.dtype
    element: int = 1
    shape: tuple[int, ...] | None = None
    default: object = None

    @property
    def wire_dtype(self) -> np.dtype:
        """A record holds only int64, float32 and bytes."""
        kind = self.dtype.kind
        return np.dtype(object if kind == "O" else np.int64 if kind in "biu" else np.float32)

    @property
    def list_kind(self) -> str:
        """The member of a record's `Feature` that holds it."""
        return {"O": "bytes_list", "i": "int64_list", "f": "float_list"}[self.wire_dtype.kind]


def wanted(leaves: Sequence[Leaf]) -> list[Wanted]:
    lists = []
    for leaf in leaves:
        for key, info in _parts(leaf):
            dtype = np.dtype(info.np_dtype)
            element = math.prod(dim or 1 for dim in tuple(info.shape)[leaf.own_axes :])
            if not leaf.levels:
                lists.append(Wanted(key, dtype, element, tuple(info.shape), info.default_value))
            elif not _is_ragged(leaf):
                lists.append(Wanted(key, dtype, element))
            else:
                lists.append(Wanted(f"{key}/ragged_flat_values", dtype, element))
        lists.extend(Wanted(key, np.dtype(np.int32)) for key in _length_keys(leaf))
    return lists


def keys_by_part(leaf: Leaf) -> list[list[str]]:
    """For each stored part, gives the key of its values and those of its sequences' lengths."""
    if not _is_ragged(leaf):
        return [[key] for key, _ in _parts(leaf)]
    lengths = [f"ragged_row_lengths_{i}" for i in range(len(leaf.levels) - 1)]
    return [
        [f"{key}/{name}" for name in ("ragged_flat_values", *lengths)] for key, _ in _parts(leaf)
    ]


def to_column(xp: Backend, leaf: Leaf, parsed: Mapping[str, Tree]) -> Column:
    """`parsed` holds an array for a list of known shape, and otherwise (values, splits)."""
    parts = []
    for key, info in _parts(leaf):
        if not leaf.levels:
            parts.append(parsed[key])
            continue
        shape = tuple(info.shape)[leaf.own_axes :]
        values, _ = parsed[f"{key}/ragged_flat_values" if _is_ragged(leaf) else key]
        parts.append(xp.reshape(values, [-1, *shape]) if shape else values)
    return Column(tree.unflatten_as(leaf.stored, parts), splits_of(xp, leaf, parsed))


def splits_of(xp: Backend, leaf: Leaf, parsed: Mapping[str, Tree]) -> tuple[Array, ...]:
    """Gives a column's splits. Of the parsed values, it needs only those of lists of lengths."""
    if keys := _length_keys(leaf):
        return parsed[keys[0]][1], *(xp.splits_from(parsed[key][0]) for key in keys)
    if not leaf.levels:
        return ()
    key, info = next(_parts(leaf))
    shape, starts = tuple(info.shape)[leaf.own_axes :], parsed[key][1]
    return _dense_splits(xp, leaf, starts // math.prod(shape) if shape else starts)


def check_omissions(
    leaves: Sequence[Leaf], columns: Sequence[Column], omitted: Collection[str]
) -> None:
    """Some writers omit a list that is empty. Refuses one that was omitted and cannot be empty.

    `omitted` has the keys of the lists that some record lacks, which `columns` take to be empty.
    """
    if not omitted:
        return
    most: dict[tuple[str, int], int] = {}
    for leaf, column in zip(leaves, columns, strict=True):
        for level, splits in zip(leaf.levels, column.splits, strict=True):
            declared = (level.length or 0) * (len(splits) - 1)
            most[level.name] = max(most.get(level.name, 0), int(splits[-1]), declared)
    for leaf, column in zip(leaves, columns, strict=True):
        lacking = [own.key for own in wanted([leaf]) if own.key in omitted]
        items = [*(len(splits) - 1 for splits in column.splits[1:]), column.elements(numpy_ops)]
        if lacking and items != [most[level.name] for level in leaf.levels]:
            raise missing_list(lacking[0])


def missing_list(key: str) -> ValueError:
    return ValueError(
        f"{key}: a record lacks this field. If the builder has changed, raise its version and "
        f"build it again."
    )


def check_readable(leaf: Leaf) -> None:
    inner = [tuple(info.shape)[leaf.own_axes :] for _, info in _parts(leaf)]
    unclear = leaf.own_axes and (_is_ragged(leaf) or None in [n.length for n in leaf.levels[:-1]])
    if unclear or any(None in shape or (leaf.levels and 0 in shape) for shape in inner):
        raise ValueError(
            f"{leaf.path}: its records do not say where one element ends. Build it again inside "
            f"sf.Sequence, or leave it out with decoders=tfds.decode.PartialDecoding(...)."
        )


def _parts(leaf: Leaf) -> Iterator[tuple[str, tfds.features.TensorInfo]]:
    """Yields the key and the declaration of each array in which a leaf is stored."""
    for keys, info in tree.flatten_with_path(leaf.stored):
        yield join((*leaf.keys, *keys)), info


def _is_ragged(leaf: Leaf) -> bool:
    """The rule that TFDS's writer follows. Its parser's differs, for fixed lengths."""
    return len(leaf.levels) - leaf.own_axes > 1


def _length_keys(leaf: Leaf) -> list[str]:
    return keys_by_part(leaf)[0][1:]


def _dense_splits(xp: Backend, leaf: Leaf, starts: Array) -> tuple[Array, ...]:
    """Levels stored as one dense array, of which only the last can vary."""
    if len(leaf.levels) == 1:
        return (starts,)
    splits, rows, each = [], xp.count(starts) - 1, 1
    for level in leaf.levels[:-1]:
        splits.append(xp.arange(rows * each + 1) * level.length)
        each *= level.length or 0
    last = xp.take(lengths_of(starts) // each, xp.arange(rows * each) // each)
    return (*splits, xp.splits_from(last))
