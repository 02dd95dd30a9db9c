"""One field of many samples, held flat and without padding."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend, Number, PadValue, Shape, Tree

# An array with a row for each element, or a dict of those for an element that has several parts.
type Parts = Tree


class Column(NamedTuple):
    """A field's elements, laid out as in a ragged tensor.

    Attributes:
        values: Every element, in the form that the field's `Content` describes.
        splits: For each sequence level, the int32 offsets of its rows into the next level.
    """

    values: Parts
    splits: tuple[Array, ...]

    def elements(self, xp: Backend) -> Number:
        return xp.count(parts(self.values)[0])

    def rows(self, xp: Backend) -> Number:
        """Gives the number of outermost rows, which in a block are its samples."""
        return xp.count(self.splits[0]) - 1 if self.splits else self.elements(xp)


@dataclasses.dataclass(frozen=True)
class Part:
    """The dtype and shape of one element's row in one array of a column."""

    dtype: np.dtype
    shape: Shape = ()


@dataclasses.dataclass
class Elements:
    """A column's elements, ready to be measured or padded.

    Attributes:
        sizes: Each element's extent on its first axes, up to the last unknown one or further, as
            int32 `[n, k]`. It is None if all elements have one shape.
        dense: Decodes the elements into one array of the given shape, padded with a value.
        shape: What is known of an element's shape.
        dtype: The type of the decoded values.
    """

    sizes: Array | None
    dense: Callable[[Sequence[Number], PadValue], Array]
    shape: Shape
    dtype: np.dtype


class Content(Protocol):
    """How a column holds its elements: as numbers, as encoded images, and so on."""

    def layout(self) -> Parts:
        """Gives a `Part` for each array of `Column.values`, in the same structure."""

    def open(self, xp: Backend, column: Column) -> Tree:
        """Gives the column's `Elements`, or a dict of them if a custom decoder gives a dict."""


def parts(values: Parts) -> list[Array]:
    """Lists the arrays of a column's values, in the order of their keys."""
    if isinstance(values, dict):
        return [part for key in sorted(values) for part in parts(values[key])]
    return [values]


def map_parts(function: Callable[..., object], first: Parts, *others: Parts) -> Parts:
    """Applies a function to the matching arrays of some values, in the order of `parts`."""
    if not isinstance(first, dict):
        return function(first, *others)
    return {
        key: map_parts(function, first[key], *(other[key] for other in others))
        for key in sorted(first)
    }


def lengths_of(splits: Array) -> Array:
    return splits[1:] - splits[:-1]


def same_splits(xp: Backend, ours: Sequence[Array], theirs: Sequence[Array]) -> Array:
    """Says whether two columns have equal lengths on the levels that both have."""
    agree = xp.cast(True, bool)
    for own, other in zip(ours, theirs, strict=False):
        shared = xp.minimum(xp.count(own), xp.count(other))
        agree = agree & xp.every(own[:shared] == other[:shared])
    return agree


def locate(xp: Backend, splits: Array) -> tuple[Array, Array]:
    """For each item that `splits` divides, gives its row and its position in that row.

    The splits `[0, 1, 3]` give the rows `[0, 1, 1]` and the positions `[0, 0, 1]`.
    """
    items = xp.arange(splits[-1])
    rows = xp.searchsorted(splits, items) - 1
    return rows, items - xp.take(splits, rows)


def offsets(xp: Backend, splits: Sequence[Array]) -> Array:
    """Says where each outermost row starts among the items that the last of `splits` divides."""
    starts = splits[0]
    for inner in splits[1:]:
        starts = xp.take(inner, starts)
    return starts


def slots(xp: Backend, rows: Number, splits: Sequence[Array], dims: Sequence[Number]) -> Array:
    """Gives each element's position in the padded array, counted as if its levels were one axis.

    With rows of lengths 1 and 2 that are padded to `dims=[3]`, the positions are 0, 3 and 4.
    """
    found = xp.arange(rows)
    for level, dim in zip(splits, dims, strict=True):
        owners, positions = locate(xp, level)
        found = xp.take(found, owners) * dim + positions
    return found


def most_in_each_row(xp: Backend, numbers: Array, splits: Sequence[Array]) -> Array:
    """Given numbers for the items that `splits` divides, gives the most in each outermost row."""
    return xp.segment_max(numbers, offsets(xp, splits)) if splits else numbers


def for_each_item(xp: Backend, numbers: Array, splits: Sequence[Array]) -> Array:
    """Given numbers for the outermost rows, repeats each for every item in its row."""
    return xp.take(numbers, locate(xp, offsets(xp, splits))[0]) if splits else numbers


def take_rows(xp: Backend, column: Column, rows: Array) -> Column:
    """Gives these outermost rows, with all that is in them."""
    new_splits = []
    for splits in column.splits:
        starts = xp.take(splits, rows)
        new_splits.append(xp.splits_from(xp.take(splits, rows + 1) - starts))
        row, position = locate(xp, new_splits[-1])
        rows = xp.take(starts, row) + position
    return Column(map_parts(lambda part: xp.take(part, rows), column.values), tuple(new_splits))


def one_row(column: Column, row: int) -> Column:
    """Gives a copy of one outermost row of a NumPy column, sooner than `take_rows` does."""
    start, stop, new_splits = row, row + 1, []
    for splits in column.splits:
        own = splits[start : stop + 1]
        start, stop = own[0], own[-1]
        new_splits.append(own - start)
    return Column(map_parts(lambda part: part[start:stop].copy(), column.values), tuple(new_splits))


def take_items(xp: Backend, column: Column, depth: int, splits: Array, items: Array) -> Column:
    """Replaces the items of one level by those with the given indices, divided by `splits`."""
    inner = take_rows(xp, Column(column.values, column.splits[depth + 1 :]), items)
    return Column(inner.values, (*column.splits[:depth], splits, *inner.splits))


def joined(xp: Backend, columns: Sequence[Column]) -> Column:
    """Gives the rows of some columns of one field, one after another."""
    values = map_parts(lambda *arrays: xp.concatenate(arrays), *(c.values for c in columns))
    levels = zip(*(column.splits for column in columns), strict=True)
    lengths = (xp.concatenate(list(map(lengths_of, level))) for level in levels)
    return Column(values, tuple(map(xp.splits_from, lengths)))
