"""Finds the schema of what a user's function returns.

A graph tells which axes vary. In NumPy, that is learnt from the results for some samples.
"""

import dataclasses
from collections.abc import Collection, Sequence

import numpy as np

from tfds_seqfeat.arrays.backend import Shape, Tree
from tfds_seqfeat.codecs import alternatives
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.role import DATA, UNKNOWN
from tfds_seqfeat.data.sizing import axis_entries
from tfds_seqfeat.data.spec import FieldSpec, Schema, bare_field, is_channels
from tfds_seqfeat.roles.annotation import Annotation
from tfds_seqfeat.steps.results import Observed, Seen, changed_kind, check_paths, merged


def schema_of(before: Schema, observed: Sequence[Observed], padded_shapes: Tree = None) -> Schema:
    """An axis that `padded_shapes` would pad can vary, even if it was seen at one length."""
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
        check_paths(list(first.leaves), list(other.leaves))
    leaves = list(first.leaves)
    shapes = dict(paths.by_path(padded_shapes, leaves))
    for path in leaves:
        each = [result.leaves[path] for result in observed]
        seen = [leaf for leaf in each if isinstance(leaf, Seen)]
        if seen and len(seen) == len(each):
            field = _decoded_field(before, leaves, path, seen, shapes.get(path, ()))
        elif not seen:
            field = alternatives.any_of(path, [x for x in each if isinstance(x, FieldSpec)])
            if field.path != path:
                field = _in_place(before, leaves, dataclasses.replace(field, path=path))
        else:
            raise changed_kind(path)
        fields.append(field)
    # Boxes or points that a function has renamed must not be left behind by a later step.
    gone = [
        old.role
        for old in before.fields
        if isinstance(old.role, Annotation) and old.role.item_axes and old.path not in first.leaves
    ]
    fields = [
        dataclasses.replace(field, role=UNKNOWN)
        if field.role == DATA
        and field.path not in before.paths
        and any(role.needs(field.shape, field.dtype) is None for role in gone)
        else field
        for field in fields
    ]
    return Schema(tuple(fields), first.structure)


def _decoded_field(
    before: Schema, leaves: Collection[str], path: str, each: Sequence[Seen], padded_shape: Tree
) -> FieldSpec:
    """Gives the spec of one of a result's `leaves`. The input at its path, if any, is its model."""
    like = next((field for field in before.fields if field.path == path), None)
    if any(leaf.dtype is not None for leaf in each):
        seen = merged(path, each)
    elif like:
        seen = Seen((*[None] * len(like.levels), *like.shape), like.dtype, len(like.levels))
    else:
        raise ValueError(
            f"{paths.naming(path)}the transform gave only empty lists for the samples tried. "
            f"Return an sf.Padded or an array, which says what an element is."
        )
    # Only a `Padded` tells which of its axes is a window's. Anything else keeps its model's.
    had_window = like is not None and like.levels != like.sequences
    if seen.sized is None and had_window and seen.dims[:1] != (None,):
        seen = seen._replace(windows=1)
    dims, dtype, depth = _declared_dims(seen, like, padded_shape), np.dtype(seen.dtype), seen.depth
    is_image = _is_image(dims, dtype, depth, seen.sized, like)
    if is_image:
        depth = len(dims) - 3
    elif depth is None and like:
        # An image may have lost the axis of its channels, and is still in its sequences.
        ranks = (len(like.dims), len(like.dims) - bool(like.pixel_axes))
        depth = len(like.levels) if len(dims) in ranks else None
    elif depth is None and dims and _lies_in_a_sequence(before, leaves, path):
        depth = 1
    field = bare_field(path, dims, dtype, depth, seen.sized)
    levels = (level._replace(is_sequence=level.depth >= seen.windows) for level in field.levels)
    field = _in_place(before, leaves, field.with_levels(levels))
    if is_image:
        content = Images.raw(path, field.shape, field.dtype)
        field = dataclasses.replace(field, content=content, sized=2, pixel_axes=(0, 1))
    return _with_role(field, like, is_image)


def _lies_in_a_sequence(before: Schema, leaves: Collection[str], path: str) -> bool:
    outermost = (field.levels[0] for field in before.fields if field.levels)
    return any(level.is_sequence and paths.covers(level.path, path, leaves) for level in outermost)


def _with_role(field: FieldSpec, like: FieldSpec | None, is_image: bool) -> FieldSpec:
    """A leaf keeps the role of the input at its path, if it still has the shape for it."""
    if like and _keeps_role(field, like, is_image):
        return dataclasses.replace(
            field,
            role=like.role,
            role_is_declared=like.role_is_declared,
            is_stock_image=like.is_stock_image,
            lies_in=like.lies_in,
            pixel_axes=like.pixel_axes if like.role == DATA else field.pixel_axes,
        )
    was_annotation = like is not None and isinstance(like.role, Annotation) and field.dims
    return dataclasses.replace(field, role=UNKNOWN if field.pixel_axes or was_annotation else DATA)


def _keeps_role(field: FieldSpec, like: FieldSpec, is_image: bool) -> bool:
    if like.role == DATA:
        return len(like.dims) == len(field.dims)
    if like.role.is_raster:
        lost_channels = len(field.shape) == 2 and len(field.levels) == len(like.levels)
        return is_image or (lost_channels and field.dtype.kind in "biuf")
    return like.role.needs(field.shape, field.dtype) is None


def _declared_dims(seen: Seen, like: FieldSpec | None, padded_shape: Tree) -> Shape:
    """Gives None for each axis that is declared to vary, unless the input had that very length.

    Lists, the lengths and sizes of a `Padded`, and a larger size in `padded_shape` declare that.
    """
    old = like.dims if like and len(like.dims) == len(seen.dims) else None
    pairs = zip(seen.dims, axis_entries(padded_shape), strict=False)
    varying = {
        axis
        for axis, (dim, size) in enumerate(pairs)
        if dim is not None and isinstance(size, int | np.integer) and size > dim
    }
    if seen.depth is not None and (old is not None or seen.sized is not None or seen.is_list):
        varying.update(range(seen.windows, seen.depth + (seen.sized or 0)))
    return tuple(
        None if axis in varying and not (old and old[axis] == dim) else dim
        for axis, dim in enumerate(seen.dims)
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
    if like is None or not like.role.is_raster:
        return (
            dims[-3:-1] == (None, None) and dims[-1] in (1, 3, 4) and (depth or 0) == len(dims) - 3
        )
    channels = like.shape[-1:]
    lost_channels = channels == (1,) and len(dims) < len(like.dims)
    return dims[-1:] == channels or (is_channels(dims[-1]) and dims[-1] <= 4 and not lost_channels)


def _in_place(before: Schema, leaves: Collection[str], field: FieldSpec) -> FieldSpec:
    """Makes a field's levels those of the input's sequences that lie around its path."""
    known = {level for other in before.fields for level in other.levels}
    levels = []
    for depth, level in enumerate(field.levels):
        around = [
            n.path for n in known if n.depth == depth and paths.covers(n.path, field.path, leaves)
        ]
        levels.append(level._replace(path=max(around, key=len, default=field.path), aligned=False))
    return field.with_levels(levels)
