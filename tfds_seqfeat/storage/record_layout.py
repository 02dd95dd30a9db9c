"""Which lists of a `tf.train.Example` hold a leaf, and how they make its column."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tree

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend, Shape
from tfds_seqfeat.data.column import Column, lengths_of
from tfds_seqfeat.data.paths import join
from tfds_seqfeat.features.leaves import Leaf

TFDS_ID = ("tfds_id",)

# Some records' lists by key: an array if `Wanted.shape` is known, and otherwise values and splits.
type Parsed = Mapping[str, Array | tuple[Array, Array]]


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


class LeafLayout:
    """Where one leaf lies in a record. A reader works that out once, and not for each block.

    Attributes:
        leaf: The leaf.
        parts: The list of values of each array in which it is stored.
        shapes: The shape of an element in each of those.
        lengths: The lists of the lengths of its inner sequences, if it has any.
    """

    def __init__(self, leaf: Leaf) -> None:
        self.leaf, self.parts, self.shapes = leaf, list[Wanted](), list[Shape]()
        keys = keys_by_part(leaf)
        for (key, *_), info in zip(keys, tree.flatten(leaf.stored), strict=True):
            shape = tuple(info.shape)[leaf.own_axes :]
            part = Wanted(key, np.dtype(info.np_dtype), math.prod(dim or 1 for dim in shape))
            if not leaf.levels:
                part = part._replace(shape=tuple(info.shape), default=info.default_value)
            self.parts.append(part)
            self.shapes.append(shape)
        self.lengths = [Wanted(key, np.dtype(np.int32)) for key in keys[0][1:]]

    @property
    def lists(self) -> list[Wanted]:
        return [*self.parts, *self.lengths]

    def column(self, xp: Backend, parsed: Parsed) -> Column:
        """Gives the leaf's column of some parsed records."""
        arrays = []
        for part, shape in zip(self.parts, self.shapes, strict=True):
            if not self.leaf.levels:
                arrays.append(parsed[part.key])
                continue
            values, _ = parsed[part.key]
            arrays.append(xp.reshape(values, [-1, *shape]) if shape else values)
        return Column(tree.unflatten_as(self.leaf.stored, arrays), self.splits(xp, parsed))

    def splits(self, xp: Backend, parsed: Parsed) -> tuple[Array, ...]:
        """Gives the column's splits. Of the parsed values, it needs only those of `lengths`."""
        if self.lengths:
            inner = [parsed[wanted.key] for wanted in self.lengths]
            return inner[0][1], *(xp.splits_from(lengths) for lengths, _ in inner)
        if not self.leaf.levels:
            return ()
        first, (_, starts) = self.parts[0], parsed[self.parts[0].key]
        return _dense_splits(xp, self.leaf, starts // first.element if self.shapes[0] else starts)


def wanted(leaves: Sequence[Leaf]) -> list[Wanted]:
    return [entry for leaf in leaves for entry in LeafLayout(leaf).lists]


def keys_by_part(leaf: Leaf) -> list[list[str]]:
    """For each stored part, gives the key of its values and those of its sequences' lengths."""
    keys = [join((*leaf.keys, *inner)) for inner, _ in tree.flatten_with_path(leaf.stored)]
    if not _is_ragged(leaf):
        return [[key] for key in keys]
    lengths = [f"ragged_row_lengths_{i}" for i in range(len(leaf.levels) - 1)]
    return [[f"{key}/{name}" for name in ("ragged_flat_values", *lengths)] for key in keys]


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
    inner = [tuple(info.shape)[leaf.own_axes :] for info in tree.flatten(leaf.stored)]
    unclear = leaf.own_axes and (_is_ragged(leaf) or None in [n.length for n in leaf.levels[:-1]])
    if unclear or any(None in shape or (leaf.levels and 0 in shape) for shape in inner):
        raise ValueError(
            f"{leaf.path}: its records do not say where one element ends. Build it again inside "
            f"sf.Sequence, or leave it out with decoders=tfds.decode.PartialDecoding(...)."
        )


def _is_ragged(leaf: Leaf) -> bool:
    """The rule that TFDS's writer follows. Its parser's differs, for fixed lengths."""
    return len(leaf.levels) - leaf.own_axes > 1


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
