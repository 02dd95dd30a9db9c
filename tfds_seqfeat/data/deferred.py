"""Elements that have not been read yet, among which steps can already pick."""

import dataclasses
from collections.abc import Callable

import numpy as np

from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column, Parts


@dataclasses.dataclass(frozen=True)
class Deferred:
    """Stands in for the values of a NumPy column.

    Attributes:
        count: How many elements there were at first.
        load: Gives the values of the elements with these indices.
        chosen: The indices of those that steps have picked, or None for all.
    """

    count: int
    load: Callable[[np.ndarray], Parts]
    chosen: np.ndarray | None = None

    def __len__(self) -> int:
        return self.count if self.chosen is None else len(self.chosen)

    def take(self, indices: np.ndarray, axis: int = 0) -> Deferred:
        return Deferred(
            self.count, self.load, indices if self.chosen is None else self.chosen[indices]
        )

    def then(self, change: Callable[[Parts], Parts]) -> Deferred:
        """Has a function of each element's values applied once they are read."""
        return Deferred(self.count, lambda indices: change(self.load(indices)), self.chosen)

    def read(self) -> Parts:
        return self.load(np.arange(self.count) if self.chosen is None else self.chosen)


def is_deferred(block: Block) -> bool:
    return any(isinstance(column.values, Deferred) for column in block.columns)


def read(block: Block) -> Block:
    """Reads all that is still deferred in a block."""
    if not is_deferred(block):
        return block
    return block.with_columns(
        Column(values.read() if isinstance(values, Deferred) else values, splits)
        for values, splits in block.columns
    )
