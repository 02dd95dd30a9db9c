"""Checks that geometric steps make on a few real samples, for mistakes that no schema shows.

What they find is a guess, so it only ever leads to a refusal.
"""

import functools
from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays.backend import Backend
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.role import DATA
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.roles.boxes import Box
from tfds_seqfeat.roles.rasters import IMAGE, MASK
from tfds_seqfeat.roles.signs import HAS_PHOTOS_SIZE, Suspect, suspects
from tfds_seqfeat.steps import targets
from tfds_seqfeat.steps.step import Context

# Real data has the odd box that is inside out. More than this share of them is a wrong format.
_MOST_INSIDE_OUT = 0.25
# No samples are read for a tensor with a shorter side, such as a pose or a chunk of actions.
_LEAST_SIDE = 16


def tensors_like_photos(context: Context) -> list[Suspect]:
    """Finds the tensors with no role that have a photo's size in most samples."""
    fields = context.schema.fields
    photos = [i for i, field in enumerate(fields) if _is_untouched_photo(field)]
    grids = [
        i
        for i, field in enumerate(fields)
        if _is_grid_without_role(field) and any(_may_agree(field, fields[n]) for n in photos)
    ]
    known = {suspect.path for suspect in suspects(fields)} if grids else set()
    grids = [i for i in grids if fields[i].path not in known]
    if not grids:
        return []

    def sizes(xp: Backend, block: Block, index: int) -> set[tuple[float, ...]]:
        _, viewport = targets.open_images(xp, fields[index], block.columns[index])
        return {tuple(size) for size in viewport.size.tolist() if all(size)}

    def votes(xp: Backend, block: Block) -> list[int]:
        """For each grid: 1 if it has a photo's size, -1 if another, and 0 if either is missing."""
        theirs = {size for i in photos for size in sizes(xp, block, i)}
        each = (sizes(xp, block, i) for i in grids)
        return [(1 if own & theirs else -1) if own and theirs else 0 for own in each]

    totals = np.reshape(context.peek(votes), (-1, len(grids))).sum(0)
    alike = [i for i, total in zip(grids, totals, strict=True) if total > 0]
    return [Suspect(fields[i].path, HAS_PHOTOS_SIZE, MASK) for i in alike]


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


def _is_untouched_photo(field: FieldSpec) -> bool:
    """Only the first geometric step needs to look."""
    is_moved = isinstance(field.content, Images) and field.content.has_viewports
    return field.role == IMAGE and _is_grid(field) and not is_moved


def _is_grid_without_role(field: FieldSpec) -> bool:
    is_large = all(side is None or side >= _LEAST_SIDE for side in field.shape[:2])
    return field.role == DATA and not field.role_is_declared and _is_grid(field) and is_large


def _is_grid(field: FieldSpec) -> bool:
    return not field.opaque and MASK.needs(field.shape, field.dtype) is None


def _may_agree(grid: FieldSpec, photo: FieldSpec) -> bool:
    pairs = zip(grid.shape[:2], photo.shape[:2], strict=True)
    return all(ours is None or theirs is None or ours == theirs for ours, theirs in pairs)


def _real_boxes(field: FieldSpec, index: int, xp: Backend, block: Block) -> np.ndarray:
    """Leaves out padding, and boxes such as `[-1, -1, -1, -1]` that stand for none."""
    assert isinstance(field.role, Box)
    boxes = field.role.items(xp, field, block.columns[index]).numbers.reshape(-1, 4)
    return boxes[(boxes[:, 2:] > 0).all(1)]
