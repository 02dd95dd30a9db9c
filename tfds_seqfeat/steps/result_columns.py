"""Turns the result of a user's function into columns, after checking it against its schema."""

import numpy as np

from tfds_seqfeat.arrays.backend import Backend, Shape
from tfds_seqfeat.codecs import alternatives
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data import paths, unpadding
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.data.contents import Arrays
from tfds_seqfeat.data.encoded import Encoded
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.data.spec import FieldSpec, Schema
from tfds_seqfeat.steps.calls import is_numbers
from tfds_seqfeat.steps.results import TRIAL_EXAMPLES, changed_kind, check_paths, see_lists


def columns_of(xp: Backend, schema: Schema, result: object) -> list[Column]:
    leaves = paths.flatten(result)
    check_paths(schema.paths, list(leaves))
    return [_column(xp, field, leaves[field.path]) for field in schema.fields]


def _column(xp: Backend, field: FieldSpec, leaf: object) -> Column:
    if isinstance(leaf, Encoded):
        if not isinstance(field.content, Images):
            raise changed_kind(field.path)
        return alternatives.column_as(xp, field, leaf)
    depth = len(field.levels)
    if xp.NAME == "numpy" and depth == 1 and is_numbers(leaf) and leaf:
        leaf = np.array(leaf)  # Such as tokens, which would otherwise be looked at one by one.
    if isinstance(leaf, list) and xp.NAME == "numpy":
        seen = see_lists(xp, field.path, leaf)
        _check_fits(field, seen.dims if seen.dtype else field.dims, seen.dtype or field.dtype)
        empty = xp.zeros([0, *(dim or 0 for dim in field.shape)], field.dtype)
        found = unpadding.from_lists(leaf, depth, empty)
    elif hasattr(leaf, "nested_row_splits"):
        found = unpadding.from_ragged(xp, leaf)
    else:
        values = xp.as_array(leaf.values if isinstance(leaf, Padded) else leaf)
        _check_fits(field, *xp.describe(values))
        if not isinstance(leaf, Padded):
            found = unpadding.from_array(xp, values, depth)
        elif len(leaf.sizes.shape) - 1 == depth:
            found = unpadding.from_padded(xp, leaf)
        else:
            raise changed_kind(field.path)
    values = xp.cast(found.values, field.dtype)
    if isinstance(field.content, Arrays) or (
        isinstance(field.content, Images) and field.content.spec.raw
    ):
        return Column(field.content.hold(xp, values, found.shapes), found.splits)
    if isinstance(field.content, Images):
        raise changed_kind(field.path)
    return Column(values, found.splits)


def _check_fits(field: FieldSpec, dims: Shape | None, dtype: np.dtype) -> None:
    if dtype != field.dtype and not np.can_cast(dtype, field.dtype):
        raise ValueError(
            f"{paths.naming(field.path)}the transform gave {dtype}, after {TRIAL_EXAMPLES} "
            f"examples of {field.dtype}. Cast it to one dtype."
        )
    pairs = zip(field.dims, dims or (), strict=False)
    if len(dims or ()) != len(field.dims) or any(known not in (None, dim) for known, dim in pairs):
        raise ValueError(
            f"{paths.naming(field.path)}the transform gave the shape {dims}, after "
            f"{TRIAL_EXAMPLES} examples of {field.dims}. Return an sf.Padded or a list where the "
            f"shape varies, or give its largest shape in Batching(padded_shapes=...)."
        )
