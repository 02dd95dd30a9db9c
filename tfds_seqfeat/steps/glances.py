"""What geometric steps learn at the call from a few real samples, where the schema cannot tell.

Like the signs in a schema, it only ever leads to a refusal.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays.backend import Backend
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.roles.boxes import Box
from tfds_seqfeat.steps.step import Context

# Real data has the odd box that is inside out. More than this share of them is a wrong format.
_MOST_INSIDE_OUT = 0.25


def refuse_sizes_as_corners(context: Context, annotations: Sequence[int], step: str) -> None:
    """Refuses boxes in pixels whose far corner often lies before the near one."""
    for index in annotations:
        field = context.schema.fields[index]
        if field.role not in (Box("XYXY"), Box("YXYX")) or field.lies_in:
            continue
        seen = context.glance(functools.partial(_real_boxes, field, index))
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


def _real_boxes(field: FieldSpec, index: int, xp: Backend, block: Block) -> np.ndarray:
    """Leaves out padding, and boxes such as `[-1, -1, -1, -1]` that stand for none."""
    assert isinstance(field.role, Box)
    boxes = field.role.items(xp, field, block.columns[index]).numbers.reshape(-1, 4)
    return boxes[(boxes[:, 2:] > 0).all(1)]
