"""Moves boxes as their image is cropped, resized and flipped, each in its own format."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.views import Change
from tfds_seqfeat.data.column import Column, for_each_item
from tfds_seqfeat.data.contents import Plain
from tfds_seqfeat.data.spec import FieldSpec

# A relative box may stick out of its image, but not by this much.
MOST_RELATIVE = 4


def is_relative(field: FieldSpec) -> bool:
    return str(field.box_format).startswith("REL_")


def after_geometry(field: FieldSpec, images: Sequence[str]) -> FieldSpec:
    """Boxes of integers become floats, since a resized box has no whole coordinates."""
    dtype = _dtype_after(field)
    content = Plain(dtype, field.shape, dtype)
    return dataclasses.replace(field, dtype=dtype, content=content, lies_in=tuple(images))


def corners(
    xp: Backend, field: FieldSpec, values: Array, frames: Array | None
) -> tuple[Array, Array]:
    """Gives the top left and bottom right corners in pixels, as float64 `[n, boxes, 2]` of y and x.

    `frames` is `[n, 1, 2]`: the size of the image that each element's boxes lie in. Only
    relative boxes need it.
    """
    per_element = int(np.prod([dim or 0 for dim in field.shape[:-1]]))
    numbers = xp.reshape(xp.float64(xp.view(values, field.dtype)), [-1, per_element, 4])
    low, high = numbers[:, :, :2], numbers[:, :, 2:]
    if is_relative(field):
        problem = (
            f"{field.path}: its format is {field.box_format}, but its numbers are far above 1. If "
            f"they are pixels, say so with roles={{{field.path!r}: FORMAT}}.",
        )
        far = xp.flatnonzero(xp.reshape(numbers, [-1]) > MOST_RELATIVE)
        low = xp.checked(low, xp.count(far) < 1, problem)
    if field.box_format == "XYWH":
        high = low + high
    if _x_first(field):
        low, high = low[:, :, ::-1], high[:, :, ::-1]
    return (
        (low * frames, high * frames) if frames is not None and is_relative(field) else (low, high)
    )


def follow(xp: Backend, field: FieldSpec, column: Column, frames: Array, change: Change) -> Column:
    """Applies each sample's change to its boxes, and clips them to the new image.

    Boxes stay as they are in a sample whose images have no pixel.
    """
    each = for_each_item(xp, xp.stack([frames, *change[:3]], 1), column.splits)
    frame, offset, extent, size = (each[:, n : n + 1] for n in range(4))
    low, high = (
        xp.minimum(xp.maximum((corner - offset) / xp.maximum(extent, 1.0), 0.0), 1.0)
        for corner in corners(xp, field, column.values, frame)
    )
    if change.mirrored is not None:
        across = for_each_item(xp, change.mirrored, column.splits)[:, None, None] & [False, True]
        low, high = xp.where(across, 1 - high, low), xp.where(across, 1 - low, high)
    if not is_relative(field):
        low, high = low * size, high * size
    if _x_first(field):
        low, high = low[:, :, ::-1], high[:, :, ::-1]
    moved = xp.concatenate([low, high - low if field.box_format == "XYWH" else high], 2)
    old = xp.reshape(xp.float64(xp.view(column.values, field.dtype)), xp.shape(moved))
    values = xp.cast(xp.where(frame[:, :, :1] > 0, moved, old), _dtype_after(field))
    return Column(xp.reshape(values, xp.shape(column.values)), column.splits)


def _x_first(field: FieldSpec) -> bool:
    return str(field.box_format).removeprefix("REL_").startswith("X")


def _dtype_after(field: FieldSpec) -> np.dtype:
    return field.dtype if field.dtype.kind == "f" else np.dtype(np.float32)
