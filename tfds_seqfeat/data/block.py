"""Some samples, as a column for each field."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend, Number
from tfds_seqfeat.data.column import Column, joined, parts, take_rows

# The name of a level, and a function from its lengths to those that a step leaves of them.
Cut = tuple[tuple[str, int], Callable[[Backend, Array], Array]]


@dataclasses.dataclass(frozen=True)
class Block:
    """Some samples, which steps act on and which become a batch.

    Attributes:
        columns: One for each field of the schema.
        keys: Each sample's int64 key, from which all of its draws follow.
        cuts: Used only by `Stage.worst_case`. A random clip cannot be applied there, since any
            element might be picked. So the block keeps them all, and notes here how much shorter
            the sequence will be.
    """

    columns: tuple[Column, ...]
    keys: Array
    cuts: tuple[Cut, ...] = ()

    def count(self, xp: Backend) -> Number:
        return xp.count(self.keys)

    def with_columns(self, columns: Iterable[Column]) -> Block:
        return Block(tuple(columns), self.keys, self.cuts)

    def take(self, xp: Backend, rows: Array) -> Block:
        """Gives the samples with these indices."""
        columns = tuple(take_rows(xp, column, rows) for column in self.columns)
        return Block(columns, xp.take(self.keys, rows), self.cuts)


def concatenate(blocks: Sequence[Block]) -> Block:
    """Joins NumPy blocks of one schema. A graph joins its samples with `Dataset.batch`."""
    if len(blocks) == 1:
        return blocks[0]
    by_field = zip(*(block.columns for block in blocks), strict=True)
    columns = tuple(joined(numpy_ops, each) for each in by_field)
    return Block(columns, np.concatenate([block.keys for block in blocks]))


def bytes_in(block: Block) -> int:
    """Estimates the memory that a NumPy block holds."""
    total = 0
    for part in (part for column in block.columns for part in parts(column.values)):
        total += part.nbytes
        if part.dtype.kind == "O":
            total += sum(
                len(x) if isinstance(x, bytes) else np.asarray(x).nbytes for x in part.flat
            )
    return total
