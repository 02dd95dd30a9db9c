"""Finds the schema of what a user's function returns, and turns its results into columns.

A graph tells which axes vary. In NumPy, that is learnt from the results for the first examples.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfds_seqfeat.arrays.backend import Backend, Shape, Tree
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data import decoded, paths
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.data.contents import Arrays
from tfds_seqfeat.data.encoded import Encoded
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.data.padding import measure
from tfds_seqfeat.data.spec import FieldSpec, Role, Schema, bare_field, is_channels

# In NumPy, a function is tried on this many examples.
TRIAL_EXAMPLES = 64


class _Seen(NamedTuple):
    """One decoded leaf of one result.

    Attributes:
        dims: Its shape. For lists with no element, only their lengths.
        dtype: The type of its values, or None for lists with no element.
        depth: Its sequence levels, unless it is a plain array.
        sized: The axes that its `sizes` gives, if it is `Padded`.
        windows: How many of those levels are the axes of windows, if it is `Padded`.
        follows: The axes that are as long as the unknown axes of the input that they came from.
    """

    dims: Shape
    dtype: np.dtype | None
    depth: int | None = None
    sized: int | None = None
    windows: int = 0
    follows: frozenset[int] = frozenset()


class Observed(NamedTuple):
    """One result: its structure, and for each path what was seen or the spec of an `Encoded`."""

    structure: Tree
    leaves: dict[str, _Seen | FieldSpec]


def observe(xp: Backend, before: Schema, block: Block, result: Tree) -> Observed:
    inputs: dict[str, dict[int, int]] = {}
    if xp.NAME == "numpy":
        extents = iter(measure(xp, before.fields, block)[0].tolist())
        inputs = {f.path: {axis: next(extents) for axis in f.unknown_axes} for f in before.fields}
    leaves: dict[str, _Seen | FieldSpec] = {}
    for path, leaf in paths.flatten(result).items():
        if isinstance(leaf, Encoded):
            leaves[path] = leaf.field
            continue
        seen, extents_before = _see(xp, path, leaf), inputs.get(path)
        if extents_before is None:  # A new leaf can follow the length of the sequence it is in.
            around = [
                inputs.get(field.path, {})
                for field in before.fields
                if field.levels and paths.is_within(path, field.levels[0].path)
            ]
            extents_before = {0: around[0].get(0, -1)} if around else {}
        follows = {a for a, dim in enumerate(seen.dims) if extents_before.get(a, -1) == dim}
        leaves[path] = seen._replace(follows=frozenset(follows))
    return Observed(paths.skeleton(result), leaves)


def schema_of(before: Schema, observed: Sequence[Observed]) -> Schema:
    if not observed:
        raise ValueError(
            "No example reaches the transform, so the fields that it gives are unknown."
        )
    first = observed[0]
    if not first.leaves:
        raise ValueError(
            "transform: the function returned no field. To drop an example, use sf.Filter."
        )
    fields = []
    for other in observed:
        _check_paths(list(first.leaves), list(other.leaves))
    for path, leaf in first.leaves.items():
        each = [one.leaves[path] for one in observed]
        seen = [one for one in each if isinstance(one, _Seen)]
        if seen and len(seen) == len(each):
            field = _decoded_field(before, path, seen)
        elif isinstance(leaf, FieldSpec) and not seen:
            field = (
                leaf
                if leaf.path == path
                else _in_place(before, dataclasses.replace(leaf, path=path))
            )
        else:
            raise _changed_kind(path)
        fields.append(field)
    if any(old.role is Role.BOX and old.path not in first.leaves for old in before.fields):
        # Boxes that a function has renamed must not be left behind by a later step.
        fields = [
            dataclasses.replace(field, role=Role.UNKNOWN)
            if field.shape[-1:] == (4,)
            and field.role is Role.DATA
            and field.path not in before.paths
            else field
            for field in fields
        ]
    return Schema(tuple(fields), first.structure)


def columns_of(xp: Backend, schema: Schema, result: Tree) -> list[Column]:
    leaves = paths.flatten(result)
    _check_paths(schema.paths, list(leaves))
    return [_column(xp, field, leaves[field.path]) for field in schema.fields]


def _see(xp: Backend, path: str, leaf: Tree) -> _Seen:
    if isinstance(leaf, list) and xp.NAME == "numpy":
        return _see_lists(xp, path, leaf)
    if hasattr(leaf, "nested_row_splits"):
        return _Seen(tuple(leaf.shape), xp.describe(leaf.flat_values)[1], leaf.ragged_rank + 1)
    dims, dtype = xp.describe(xp.as_array(leaf.values if isinstance(leaf, Padded) else leaf))
    if dims is None:
        raise ValueError(f"{path}: the transform gave no known rank. Set it with tf.ensure_shape.")
    if isinstance(leaf, Padded):
        return _Seen(
            dims, dtype, len(leaf.sizes.shape) - 1, leaf.sizes.shape[-1], decoded.window_axes(leaf)
        )
    return _Seen(dims, dtype)


def _see_lists(xp: Backend, path: str, lists: list[Tree]) -> _Seen:
    items: list[Tree] = [lists]
    lengths: list[int | None] = []
    while items and all(isinstance(item, list) for item in items):
        lengths.append(_common(list(map(len, items))))
        items = [inner for item in items for inner in item]
    if not items:
        return _Seen(tuple(lengths), None, len(lengths))
    if any(isinstance(item, dict | list | Padded | Encoded) for item in items):
        raise ValueError(
            f"{path}: a list that a transform returns must hold arrays or numbers, all equally "
            f"deep. Return a dict of lists, not a list of dicts."
        )
    elements = _merged(path, [_see(xp, path, item) for item in items])
    return _Seen((*lengths, *elements.dims), elements.dtype, len(lengths))


def _common(dims: Sequence[int | None]) -> int | None:
    return dims[0] if len(set(dims)) == 1 else None


def _merged(path: str, seen: Sequence[_Seen]) -> _Seen:
    """An axis is unknown if it was seen to vary. Lists with no element tell only their lengths."""
    whole = [one for one in seen if one.dtype is not None]
    if len({(len(one.dims), one.depth, one.sized) for one in whole}) > 1:
        raise _changed_kind(path)
    follows = frozenset.intersection(*(one.follows for one in whole))
    dims = [
        None
        if axis in follows
        else _common([one.dims[axis] for one in seen if axis < len(one.dims)])
        for axis in range(len(whole[0].dims))
    ]
    dtype = np.result_type(*{one.dtype for one in whole if one.dtype is not None})
    return whole[0]._replace(dims=tuple(dims), dtype=dtype)


def _decoded_field(before: Schema, path: str, each: Sequence[_Seen]) -> FieldSpec:
    like = next((field for field in before.fields if field.path == path), None)
    if any(one.dtype is not None for one in each):
        dims, dtype, depth, sized, *_ = _merged(path, each)
    elif like:
        dims, dtype, depth, sized = (
            (*[None] * len(like.levels), *like.shape),
            like.dtype,
            len(like.levels),
            None,
        )
    else:
        raise ValueError(
            f"{path}: the transform gave only empty lists for the first examples. Return an "
            f"sf.Padded or an array, which says what an element is."
        )
    windows = each[0].windows
    if sized is None and like and like.levels != like.sequences and dims[:1] != (None,):
        windows = 1
    if depth is not None:
        dims = (
            dims[:windows]
            + _unknown_unless_declared(
                dims, depth + (sized or 0), like, is_padded=sized is not None
            )[windows:]
        )
    is_image = _is_image(dims, np.dtype(dtype), depth, sized, like)
    if is_image:
        depth = len(dims) - 3
    elif depth is None and like and len(like.dims) - len(dims) in (0, len(like.pixel_axes) // 2):
        depth = len(like.levels)  # It may have lost its channels, but not a sequence.
    field = bare_field(path, dims, np.dtype(dtype), depth, sized)
    levels = (level._replace(is_sequence=level.depth >= windows) for level in field.levels)
    field = _in_place(before, field.with_levels(levels))
    if is_image:
        content = Images.raw(path, field.shape, field.dtype)
        field = dataclasses.replace(field, content=content, sized=2, pixel_axes=(0, 1))
    return _with_role(field, like, is_image)


def _with_role(field: FieldSpec, like: FieldSpec | None, is_image: bool) -> FieldSpec:
    """A leaf keeps the role of the input at its path, if it still has the shape for it."""
    if like and like.role is Role.BOX and field.shape[-1:] == (4,):
        return dataclasses.replace(
            field, role=Role.BOX, box_format=like.box_format, lies_in=like.lies_in
        )
    if like and like.role in (Role.IMAGE, Role.MASK):
        lost_channels = len(field.shape) == 2 and len(field.levels) == len(like.levels)
        if is_image or (lost_channels and field.dtype.kind in "biuf"):
            return dataclasses.replace(field, role=like.role)
    if like and like.role is Role.UNKNOWN:
        return dataclasses.replace(field, role=Role.UNKNOWN)
    if like and like.role is Role.DATA and len(like.dims) == len(field.dims):
        return dataclasses.replace(field, pixel_axes=like.pixel_axes)
    return dataclasses.replace(field, role=Role.UNKNOWN if field.pixel_axes else Role.DATA)


def _unknown_unless_declared(
    dims: Shape, padded_axes: int, like: FieldSpec | None, is_padded: bool
) -> Shape:
    """An axis that lengths or sizes describe can vary, unless the input had that very length."""
    declared = like.dims if like and len(like.dims) == len(dims) else None
    if declared is None and not is_padded:
        return dims
    return tuple(
        dim if axis >= padded_axes or (declared and declared[axis] == dim) else None
        for axis, dim in enumerate(dims)
    )


def _is_image(
    dims: Shape, dtype: np.dtype, depth: int | None, sized: int | None, like: FieldSpec | None
) -> bool:
    """Says whether a leaf's elements are `[height, width, channels]`."""
    if len(dims) < 3 or dtype.kind not in "biuf" or not dims[-1]:
        return False
    if depth not in (None, len(dims) - 3) or sized not in (None, 2):
        return False
    if sized == 2:
        return True
    if like is None or like.role not in (Role.IMAGE, Role.MASK):
        return (
            dims[-3:-1] == (None, None) and dims[-1] in (1, 3, 4) and (depth or 0) == len(dims) - 3
        )
    channels = like.shape[-1:]
    lost_channels = channels == (1,) and len(dims) < len(like.dims)
    return dims[-1:] == channels or (is_channels(dims[-1]) and dims[-1] <= 4 and not lost_channels)


def _in_place(before: Schema, field: FieldSpec) -> FieldSpec:
    """Makes a field's levels those of the input's sequences that lie around its path."""
    known = {level for other in before.fields for level in other.levels}
    levels = []
    for depth, level in enumerate(field.levels):
        around = [n.path for n in known if n.depth == depth and paths.is_within(field.path, n.path)]
        levels.append(level._replace(path=max(around, key=len, default=field.path), aligned=False))
    return field.with_levels(levels)


def _column(xp: Backend, field: FieldSpec, leaf: Tree) -> Column:
    if isinstance(leaf, Encoded):
        if leaf.field.content != field.content or leaf.field.dims != field.dims:
            raise _changed_kind(field.path)
        return leaf.column
    depth = len(field.levels)
    if isinstance(leaf, list) and xp.NAME == "numpy":
        seen = _see_lists(xp, field.path, leaf)
        _check_fits(field, seen.dims if seen.dtype else field.dims, seen.dtype or field.dtype)
        empty = xp.zeros([0, *(dim or 0 for dim in field.shape)], field.dtype)
        found = decoded.from_lists(leaf, depth, empty)
    elif hasattr(leaf, "nested_row_splits"):
        found = decoded.from_ragged(xp, leaf)
    else:
        values = xp.as_array(leaf.values if isinstance(leaf, Padded) else leaf)
        _check_fits(field, *xp.describe(values))
        if isinstance(leaf, Padded) and len(leaf.sizes.shape) - 1 != depth:
            raise _changed_kind(field.path)
        is_padded = isinstance(leaf, Padded)
        found = (
            decoded.from_padded(xp, leaf) if is_padded else decoded.from_array(xp, values, depth)
        )
    values = xp.cast(found.values, field.dtype)
    if isinstance(field.content, Arrays) or (
        isinstance(field.content, Images) and field.content.spec.raw
    ):
        return Column(field.content.hold(xp, values, found.shapes), found.splits)
    if isinstance(field.content, Images):
        raise _changed_kind(field.path)
    return Column(values, found.splits)


def _check_fits(field: FieldSpec, dims: Shape | None, dtype: np.dtype) -> None:
    if dtype != field.dtype and not np.can_cast(dtype, field.dtype):
        raise ValueError(
            f"{field.path}: the transform gave {dtype}, after {TRIAL_EXAMPLES} examples of "
            f"{field.dtype}. Cast it to one dtype."
        )
    pairs = zip(field.dims, dims or (), strict=False)
    if len(dims or ()) != len(field.dims) or any(known not in (None, dim) for known, dim in pairs):
        raise ValueError(
            f"{field.path}: the transform gave the shape {dims}, after {TRIAL_EXAMPLES} examples "
            f"of {field.dims}. Return an sf.Padded for an array whose shape varies, or "
            f"make it vary among the first examples."
        )


def _check_paths(expected: list[str], found: list[str]) -> None:
    if found != expected and set(found) != set(expected):
        raise ValueError(
            f"The transform gave the fields {sorted(found)} for one example and {sorted(expected)} "
            f"for another. Return the same fields for each, and put a list inside a dict."
        )


def _changed_kind(path: str) -> ValueError:
    return ValueError(
        f"{path}: the transform gave values of another rank or kind for one example than for "
        f"another. Return an array, an sf.Padded or the same sf.Encoded field for all of them."
    )
