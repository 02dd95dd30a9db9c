"""One field of many examples, unpadded and still encoded."""

from __future__ import annotations

from typing import Any, NamedTuple

import tree

# The module `ops_np` or `ops_tf`.
Ops = Any


class Column(NamedTuple):
    """The layout of a ragged tensor.

    Attributes:
        values: every element, along the first axis; a dict of those if stored in several parts.
        splits: for each sequence level, int32 offsets of its rows into the next level.
    """

    values: Any
    splits: tuple[Any, ...]

    def elements(self, xp: Ops) -> Any:
        return xp.count(tree.flatten(self.values)[0])

    def examples(self, xp: Ops) -> Any:
        return xp.count(self.splits[0]) - 1 if self.splits else self.elements(xp)


def lengths_of(splits: Any) -> Any:
    return splits[1:] - splits[:-1]


def locate(xp: Ops, splits: Any) -> tuple[Any, Any]:
    """For each item that `splits` divides, its row and its position in that row."""
    items = xp.arange(splits[-1])
    rows = xp.searchsorted(splits, items) - 1
    return rows, items - xp.take(splits, rows)


def offsets(xp: Ops, splits: tuple[Any, ...]) -> Any:
    """Where each outermost row starts among the items that the last of `splits` divides."""
    starts = splits[0]
    for inner in splits[1:]:
        starts = xp.take(inner, starts)
    return starts


def most_in_each_example(xp: Ops, numbers: Any, splits: tuple[Any, ...]) -> Any:
    return xp.segment_max(numbers, offsets(xp, splits)) if splits else numbers


def take_rows(xp: Ops, column: Column, rows: Any) -> Column:
    """The given outermost rows, with all that is in them."""
    new_splits = []
    for splits in column.splits:
        starts = xp.take(splits, rows)
        new_splits.append(xp.splits_from(xp.take(splits, rows + 1) - starts))
        row, position = locate(xp, new_splits[-1])
        rows = xp.take(starts, row) + position
    values = tree.map_structure(lambda part: xp.take(part, rows), column.values)
    return Column(values, tuple(new_splits))
