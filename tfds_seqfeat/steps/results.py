"""Looks at what a user's function returns: its structure, and the shape and dtype of each leaf."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfds_seqfeat.arrays.backend import Backend, Shape, Tree
from tfds_seqfeat.codecs import alternatives
from tfds_seqfeat.data import paths, unpadding
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.encoded import Encoded
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.data.padding import measure
from tfds_seqfeat.data.spec import FieldSpec, Schema

# In NumPy, a function is tried on at most this many samples of each source.
TRIAL_EXAMPLES = 64


class SeenLeaf(NamedTuple):
    """One decoded leaf of one result.

    Attributes:
        dims: Its shape. For lists with no element, only their lengths.
        dtype: The type of its values, or None for lists with no element.
        depth: Its sequence levels, unless it is a plain array.
        sized: The axes that its `sizes` gives, if it is `Padded`.
        windows: How many of those levels are the axes of windows, if it is `Padded`.
        follows: The axes that are as long as the unknown axes of the input that they came from.
        is_list: Whether its sequence levels are lists.
    """

    dims: Shape
    dtype: np.dtype | None
    depth: int | None = None
    sized: int | None = None
    windows: int = 0
    follows: frozenset[int] = frozenset()
    is_list: bool = False


class SeenResult(NamedTuple):
    """One result: its structure, and for each path what was seen or the spec of an `Encoded`."""

    structure: Tree
    leaves: dict[str, SeenLeaf | FieldSpec]


def observe(xp: Backend, before: Schema, block: Block, result: object) -> SeenResult:
    inputs: dict[str, dict[int, int]] = {}
    if xp.NAME == "numpy":
        extents = iter(measure(xp, before.fields, block)[0].tolist())
        inputs = {f.path: {axis: next(extents) for axis in f.unknown_axes} for f in before.fields}
    leaves: dict[str, SeenLeaf | FieldSpec] = {}
    for path, leaf in paths.flatten(result).items():
        if isinstance(leaf, Encoded):
            # A graph shows every field that may be returned. Trials may miss one.
            others = before.fields if xp.NAME == "numpy" else ()
            leaves[path] = alternatives.open_to(leaf.field, others)
            continue
        seen, extents_before = _see(xp, path, leaf), inputs.get(path)
        if extents_before is None:
            # A new leaf can follow the length of any outermost sequence.
            lengths = {inputs.get(field.path, {}).get(0) for field in before.fields if field.levels}
            extents_before = dict(
                enumerate(dim for dim in seen.dims[:1] if dim is not None and dim in lengths)
            )
        follows = {a for a, dim in enumerate(seen.dims) if extents_before.get(a, -1) == dim}
        leaves[path] = seen._replace(follows=frozenset(follows))
    return SeenResult(paths.skeleton(result), leaves)


def _see(xp: Backend, path: str, leaf: Tree) -> SeenLeaf:
    if isinstance(leaf, list) and xp.NAME == "numpy":
        return see_lists(xp, path, leaf)
    if hasattr(leaf, "nested_row_splits"):
        return SeenLeaf(tuple(leaf.shape), xp.describe(leaf.flat_values)[1], leaf.ragged_rank + 1)
    values = leaf.values if isinstance(leaf, Padded) else leaf
    dims, dtype = unpadding.describe_result(xp, path, values)
    if isinstance(leaf, Padded):
        return SeenLeaf(
            dims,
            dtype,
            len(leaf.sizes.shape) - 1,
            leaf.sizes.shape[-1],
            unpadding.window_axes(leaf),
        )
    return SeenLeaf(dims, dtype)


def see_lists(xp: Backend, path: str, lists: list[Tree]) -> SeenLeaf:
    items: list[Tree] = [lists]
    lengths: list[int | None] = []
    while items and all(isinstance(item, list) for item in items):
        lengths.append(_common(list(map(len, items))))
        items = [inner for item in items for inner in item]
    if not items:
        return SeenLeaf(tuple(lengths), None, len(lengths), is_list=True)
    if any(isinstance(item, Encoded) for item in items):
        raise ValueError(
            f"{paths.naming(path)}a list cannot hold an sf.Encoded. Return each at a path of its "
            f"own, or pick elements of one with a list of positions: x[[0, 2]]."
        )
    if any(isinstance(item, dict | list | Padded) for item in items):
        raise ValueError(
            f"{paths.naming(path)}a list that a transform returns must hold arrays or numbers, "
            f"all equally deep. Return a dict of lists, not a list of dicts."
        )
    elements = merged(path, [_see(xp, path, item) for item in items])
    return SeenLeaf((*lengths, *elements.dims), elements.dtype, len(lengths), is_list=True)


def _common(dims: Sequence[int | None]) -> int | None:
    return dims[0] if len(set(dims)) == 1 else None


def merged(path: str, seen: Sequence[SeenLeaf]) -> SeenLeaf:
    """An axis is unknown if it was seen to vary. Lists with no element tell only their lengths."""
    whole = [leaf for leaf in seen if leaf.dtype is not None]
    if len({(len(leaf.dims), leaf.depth, leaf.sized) for leaf in whole}) > 1:
        raise changed_kind(path)
    follows = frozenset.intersection(*(leaf.follows for leaf in whole))
    dims = [
        None
        if axis in follows
        else _common([leaf.dims[axis] for leaf in seen if axis < len(leaf.dims)])
        for axis in range(len(whole[0].dims))
    ]
    dtype = np.result_type(*{leaf.dtype for leaf in whole if leaf.dtype is not None})
    return whole[0]._replace(dims=tuple(dims), dtype=dtype)


def check_paths(expected: list[str], found: list[str]) -> None:
    if found != expected and set(found) != set(expected):
        raise ValueError(
            f"The transform gave the fields {sorted(found)} for one example and {sorted(expected)} "
            f"for another. Return the same fields for each, and put a list inside a dict."
        )


def changed_kind(path: str) -> ValueError:
    return ValueError(
        f"{paths.naming(path)}the transform gave values of another rank or kind for one example "
        f"than for another. Return an array for all of them, or an sf.Padded, or an sf.Encoded."
    )
