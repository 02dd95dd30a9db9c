"""The role of an object's area."""

from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend, Shape
from tfds_seqfeat.data.affine import area, unless_zero
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.roles.annotation import Annotation, Items, Move
from tfds_seqfeat.roles.boxes import Box, what_is_left

_PLAIN_NAMES = ("box", "boxes", "bbox", "bboxes")


class Area(Annotation):
    """A number of pixels. It grows with the image, and shrinks as its object's box is cut."""

    NAMES = ("area",)
    item_axes = 0

    def needs(self, shape: Shape, dtype: np.dtype) -> str | None:
        return None if dtype.kind in "iuf" else "numbers"

    def partner(self, field: FieldSpec, others: Sequence[FieldSpec]) -> FieldSpec:
        box = box_beside(field, others)
        if box is None:
            raise ValueError(
                f"{field.path} is an area, which a crop shrinks by the share of its box that is "
                f"left. That needs one box for each area, beside it and moved by the same step. "
                f"Add the boxes to fields=, or give roles={{{field.path!r}: 'data'}}."
            )
        return box

    def follow(self, xp: Backend, items: Items, move: Move, partner: Items | None) -> Array:
        areas = items.numbers * abs(move.forward.determinant())
        if partner is None:
            return areas
        role = partner.field.role
        assert isinstance(role, Box)
        low, high = move.forward.of_box(xp, *role.corners(partner.numbers, move.old_size))
        left_low, left_high = what_is_left(xp, low, high, move)
        whole = area(high - low)
        lost = (whole - area(left_high - left_low)) / unless_zero(xp, whole)
        return areas * (1 - xp.reshape(lost, xp.shape(areas)))


def box_beside(field: FieldSpec, others: Sequence[FieldSpec]) -> FieldSpec | None:
    """Finds the boxes of some areas: the only ones in their group, or those named as just boxes."""
    group = field.path.rpartition("/")[0]
    boxes = [
        other
        for other in others
        if isinstance(other.role, Box)
        and other.path.rpartition("/")[0] == group
        and len(other.dims) == len(field.dims) + 1
    ]
    if len(boxes) > 1:
        boxes = [box for box in boxes if box.path.rpartition("/")[2] in _PLAIN_NAMES]
    return boxes[0] if len(boxes) == 1 else None
