"""Finds the schema of what a user's function returns.

A graph tells which axes vary. In NumPy, that is learnt from the results for some samples.
"""

import dataclasses
from collections.abc import Collection, Sequence

import numpy as np

from tfds_seqfeat.arrays.backend import Shape
from tfds_seqfeat.codecs import alternatives
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.role import DATA, UNKNOWN
from tfds_seqfeat.data.sizing import axis_entries
from tfds_seqfeat.data.spec import FieldSpec, Schema, bare_field, is_channels
from tfds_seqfeat.roles.annotation import Annotation
from tfds_seqfeat.steps.results import SeenLeaf, SeenResult, changed_kind, check_paths, merged


def schema_of(
    before: Schema, observed: Sequence[SeenResult], padded_shapes: object = None
) -> Schema:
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
        seen = [leaf for leaf in each if isinstance(leaf, SeenLeaf)]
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
    before: Schema,
    leaves: Collection[str],
    path: str,
    each: Sequence[SeenLeaf],
    padded_shape: object,
) -> FieldSpec:
    """Gives the spec of the decoded leaf at `path`, from what was seen of it in each result.

    `original` is the function's input at the same path, if there is one. It settles what the
    results leave open, such as which axes are sequences.
    """
    original = next((field for field in before.fields if field.path == path), None)
    if any(leaf.dtype is not None for leaf in each):
        seen = merged(path, each)
    elif original:
        seen = SeenLeaf(
            (*[None] * len(original.levels), *original.shape), original.dtype, len(original.levels)
        )
    else:
        raise ValueError(
            f"{paths.naming(path)}the transform gave only empty lists for the samples tried. "
            f"Return an sf.Padded or an array, which says what an element is."
        )
    # Only a `Padded` tells which of its axes is a window's. Anything else keeps the original's.
    had_window = original is not None and original.levels != original.sequences
    if seen.sized is None and had_window and seen.dims[:1] != (None,):
        seen = seen._replace(windows=1)
    dims, dtype, depth = (
        _declared_dims(seen, original, padded_shape),
        np.dtype(seen.dtype),
        seen.depth,
    )
    is_image = _is_image(dims, dtype, depth, seen.sized, original)
    if is_image:
        depth = len(dims) - 3
    elif depth is None and original:
        # An image may have lost the axis of its channels, and is still in its sequences.
        ranks = (len(original.dims), len(original.dims) - bool(original.pixel_axes))
        depth = len(original.levels) if len(dims) in ranks else None
    elif depth is None and dims and _lies_in_a_sequence(before, leaves, path):
        depth = 1
    field = bare_field(path, dims, dtype, depth, seen.sized)
    levels = (level._replace(is_sequence=level.depth >= seen.windows) for level in field.levels)
    field = _in_place(before, leaves, field.with_levels(levels))
    if is_image:
        content = Images.raw(path, field.shape, field.dtype)
        field = dataclasses.replace(field, content=content, sized=2, pixel_axes=(0, 1))
    return _with_role(field, original, is_image)


def _lies_in_a_sequence(before: Schema, leaves: Collection[str], path: str) -> bool:
    outermost = (field.levels[0] for field in before.fields if field.levels)
    return any(level.is_sequence and paths.covers(level.path, path, leaves) for level in outermost)


def _with_role(field: FieldSpec, original: FieldSpec | None, is_image: bool) -> FieldSpec:
    """A leaf keeps the role of the input at its path, if it still has the shape for it."""
    if original and _keeps_role(field, original, is_image):
        return dataclasses.replace(
            field,
            role=original.role,
            role_is_declared=original.role_is_declared,
            stored_in_colour=original.stored_in_colour,
            lies_in=original.lies_in,
            pixel_axes=original.pixel_axes if original.role == DATA else field.pixel_axes,
        )
    was_annotation = original is not None and isinstance(original.role, Annotation) and field.dims
    return dataclasses.replace(field, role=UNKNOWN if field.pixel_axes or was_annotation else DATA)


def _keeps_role(field: FieldSpec, original: FieldSpec, is_image: bool) -> bool:
    if original.role == DATA:
        return len(original.dims) == len(field.dims)
    if original.role.is_raster:
        lost_channels = len(field.shape) == 2 and len(field.levels) == len(original.levels)
        return is_image or (lost_channels and field.dtype.kind in "biuf")
    return original.role.needs(field.shape, field.dtype) is None


def _declared_dims(seen: SeenLeaf, original: FieldSpec | None, padded_shape: object) -> Shape:
    """Gives None for each axis that is declared to vary, unless the input had that very length.

    Lists, the lengths and sizes of a `Padded`, and a larger size in `padded_shape` declare that.
    """
    old = original.dims if original and len(original.dims) == len(seen.dims) else None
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
    dims: Shape, dtype: np.dtype, depth: int | None, sized: int | None, original: FieldSpec | None
) -> bool:
    """Says whether a leaf's elements are `[height, width, channels]`."""
    if len(dims) < 3 or dtype.kind not in "biuf" or not dims[-1]:
        return False
    if depth not in (None, len(dims) - 3) or sized not in (None, 2):
        return False
    if sized == 2:
        return True
    if original is None or not original.role.is_raster:
        return (
            dims[-3:-1] == (None, None) and dims[-1] in (1, 3, 4) and (depth or 0) == len(dims) - 3
        )
    channels = original.shape[-1:]
    lost_channels = channels == (1,) and len(dims) < len(original.dims)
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
