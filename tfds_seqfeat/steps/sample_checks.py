"""Checks that geometric steps make on a few real samples, for mistakes that no schema shows.

What they find is a guess, so it only ever leads to a refusal.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfds_seqfeat.arrays.backend import Backend
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.padding import decode_elements
from tfds_seqfeat.data.role import DATA
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.roles.boxes import Box
from tfds_seqfeat.roles.points import Points
from tfds_seqfeat.roles.rasters import IMAGE, MASK
from tfds_seqfeat.roles.signs import (
    HAS_PHOTOS_SIZE,
    Suspect,
    goes_with_one_photo,
    may_be_coordinates,
    suspects,
)
from tfds_seqfeat.steps import targets
from tfds_seqfeat.steps.step import Context

# Real data has the odd box that is inside out. More than this share of them is a wrong format.
_MOST_INSIDE_OUT = 0.25
# Real boxes and points may stick out of their photo by this share of its side.
_MARGIN = 0.05
# This share of the boxes or points tried must lie in their photo.
_LEAST_INSIDE = 0.9
# Coordinates in pixels reach this share of the photo's side. Counts and small measures do not.
_LEAST_REACH = 0.25
# Any numbers may lie within 0 to 1. It takes this many different boxes or points to mean something.
_LEAST_RELATIVE = 8


class _Seen(NamedTuple):
    """What one sample shows. Tensors are named by their indices.

    Attributes:
        photo_sizes: The heights and widths of its photos.
        sizes: The same for each tensor that could be a grid of pixels.
        rows: For each tensor that could hold boxes or points, the rows along its last axis.
    """

    photo_sizes: set[tuple[float, ...]]
    sizes: dict[int, set[tuple[float, ...]]]
    rows: dict[int, np.ndarray]


def suspects_in_samples(context: Context) -> list[Suspect]:
    """Finds the tensors with no role that have a photo's size, or whose numbers lie in a photo."""
    fields = context.schema.fields
    photos = [i for i, field in enumerate(fields) if _is_unscaled_photo(field)]
    known = {suspect.path for suspect in suspects(fields)}
    unsettled = [i for i, field in enumerate(fields) if photos and field.path not in known]
    grids = [i for i in unsettled if any(_may_agree(fields[i], fields[n]) for n in photos)]
    lists = [i for i in unsettled if _may_lie_in(fields[i], [fields[n] for n in photos])]
    if not grids and not lists:
        return []

    def sizes(xp: Backend, block: Block, index: int) -> set[tuple[float, ...]]:
        _, viewport = targets.open_images(xp, fields[index], block.columns[index])
        return {tuple(size) for size in viewport.size.tolist() if all(size)}

    def rows(xp: Backend, block: Block, index: int) -> np.ndarray:
        values, _ = decode_elements(xp, fields[index], block.columns[index].values)
        return np.reshape(values, (-1, np.shape(values)[-1])).astype(np.float64)

    def look(xp: Backend, block: Block) -> _Seen:
        return _Seen(
            {size for i in photos for size in sizes(xp, block, i)},
            {i: sizes(xp, block, i) for i in grids},
            {i: rows(xp, block, i) for i in lists},
        )

    samples = [seen for seen in context.peek(look, runs_functions=True) if seen.photo_sizes]
    found = {i: _as_coordinates(fields[i], i, samples) for i in lists if samples}
    for i in grids:
        agree = [bool(seen.sizes[i] & seen.photo_sizes) for seen in samples if seen.sizes[i]]
        if 2 * sum(agree) > len(agree):
            found[i] = Suspect(fields[i].path, HAS_PHOTOS_SIZE, MASK)
    return [suspect for suspect in found.values() if suspect]


def refuse_sizes_as_corners(context: Context, annotations: Sequence[int], step: str) -> None:
    """Refuses boxes in pixels whose far corner often lies before the near one."""
    for index in annotations:
        field = context.schema.fields[index]
        if field.role not in (Box("XYXY"), Box("YXYX")) or field.lies_in:
            continue
        seen = context.peek(functools.partial(_real_boxes, field, index))
        boxes = np.concatenate([np.empty((0, 4)), *seen])
        inside_out = boxes[(boxes[:, 2:] < boxes[:, :2]).any(1)]
        if len(inside_out) > max(_MOST_INSIDE_OUT * len(boxes), 1):
            raise ValueError(
                f"{step}: the format of {field.path} is {field.role!r}, but in {len(inside_out)} "
                f"of {len(boxes)} boxes tried the far corner lies before the near one, as in "
                f"{inside_out[0].round(2).tolist()}. If they end in a width and a height, as "
                f"COCO's do, give roles={{{field.path!r}: 'XYWH'}}, or 'CXCYWH' if they start with "
                f"the centre. If the format is right, drop them first with sf.SanitizeBoxes()."
            )


def _is_unscaled_photo(field: FieldSpec) -> bool:
    """The step that scaled a photo has looked already."""
    is_scaled = isinstance(field.content, Images) and field.content.interpolation is not None
    return field.role == IMAGE and _is_grid(field) and not is_scaled


def _is_grid(field: FieldSpec) -> bool:
    return not field.opaque and MASK.needs(field.shape, field.dtype) is None


def _may_agree(field: FieldSpec, photo: FieldSpec) -> bool:
    """Says whether a tensor with no role could have a photo's height and width."""
    if field.role != DATA or field.role_is_declared or not _is_grid(field):
        return False
    pairs = zip(field.shape[:2], photo.shape[:2], strict=True)
    return all(ours is None or theirs is None or ours == theirs for ours, theirs in pairs)


def _may_lie_in(field: FieldSpec, photos: Sequence[FieldSpec]) -> bool:
    """A photo's one pair or triple could be anything, and a clip's list of them could be times."""
    if not may_be_coordinates(field):
        return False
    if field.shape[-1] in (4, 5) or (len(field.shape) > 1 and field.shape[-2]):
        return True
    beside = {level.name for photo in photos for level in photo.levels}
    is_list = len(field.shape) > 1 or any(x.name not in beside for x in field.sequences)
    return is_list and goes_with_one_photo(field, photos)


def _as_coordinates(field: FieldSpec, index: int, samples: Sequence[_Seen]) -> Suspect | None:
    """Tries a tensor's numbers as coordinates in pixels, and then as relative ones."""
    rows = np.concatenate([seen.rows[index] for seen in samples])
    longest = [max(map(max, seen.photo_sizes)) for seen in samples]
    sides = np.repeat(longest, [len(seen.rows[index]) for seen in samples])[:, None]
    # Zeros, NaN and -1 stand for a missing object.
    is_real = (rows > 0).any(1) & np.isfinite(rows).all(1)
    rows, sides, width = rows[is_real], sides[is_real], rows.shape[1]
    if not len(rows) or np.isin(rows, (0, 1)).all():
        return None
    if width == 3 and not ((rows[:, 2] >= 0) & (rows[:, 2] <= 2)).all():
        return None  # The third number is no visibility.
    # A fifth number is a class or a score, before or after the box.
    for numbers in [rows[:, :2]] if width < 4 else [rows[:, :4], rows[:, -4:]]:
        shares = numbers / sides
        in_pixels = numbers.max() > 2 and shares.max() >= _LEAST_REACH and _lie_inside(shares)
        is_relative = len(np.unique(numbers, axis=0)) >= _LEAST_RELATIVE and _lie_inside(numbers)
        # Chances also lie within 0 to 1, but they add up to 1.
        if in_pixels or (is_relative and not np.allclose(rows.sum(1), 1, atol=0.01)):
            points = Points("XY" if in_pixels else "REL_XY")
            role = {2: points, 3: points, 4: Box("XYXY"), 5: DATA}[width]
            kind = "points" if role == points else "boxes"
            return Suspect(field.path, f"has numbers that would be {kind} inside the photo", role)
    return None


def _lie_inside(shares: np.ndarray) -> bool:
    """Says whether nearly all rows are points of the unit square, or boxes in it in one format."""

    def within(numbers: np.ndarray) -> np.ndarray:
        return ((numbers >= -_MARGIN) & (numbers <= 1 + _MARGIN)).all(1)

    readings = [within(shares)]
    if shares.shape[1] == 4:
        first, last = shares[:, :2], shares[:, 2:]
        corners = [(first, last), (first, first + last), (first - last / 2, first + last / 2)]
        readings = [within(low) & within(high) & (high > low).all(1) for low, high in corners]
    return any(inside.mean() >= _LEAST_INSIDE for inside in readings)


def _real_boxes(field: FieldSpec, index: int, xp: Backend, block: Block) -> np.ndarray:
    """Leaves out padding, and boxes such as `[-1, -1, -1, -1]` that stand for none."""
    assert isinstance(field.role, Box)
    boxes = field.role.items(xp, field, block.columns[index]).numbers.reshape(-1, 4)
    return boxes[(boxes[:, 2:] > 0).all(1)]
