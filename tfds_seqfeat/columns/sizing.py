"""How far each axis of a field is padded, and with what."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from tfds_seqfeat import limits
from tfds_seqfeat.batches.padded import Padded
from tfds_seqfeat.columns.column import Ops
from tfds_seqfeat.columns.fields import Field


def round_up(number: Any, multiple: int) -> Any:
    return number if multiple == 1 else (number + (multiple - 1)) // multiple * multiple


@dataclasses.dataclass(frozen=True)
class Sizing:
    """The default pads each unknown axis to the batch's largest extent, with zeros.

    Attributes:
        fixed: by axis, the size to pad to.
        multiples: by axis, what the size must be a multiple of.
        fill: the padding value, if it is not zero.
        option: the option that asked for `fixed`.
    """

    fixed: Mapping[int, Any] = dataclasses.field(default_factory=dict)
    multiples: Mapping[int, int] = dataclasses.field(default_factory=dict)
    fill: Any = None
    option: str = "padded_shapes"

    def dims(self, xp: Ops, field: Field, extents: Mapping[int, Any], rows: Any) -> list[Any]:
        """The batch's shape, rows first, given the largest extent of each unknown axis."""
        dims: list[Any] = list(field.dims)
        for axis, extent in extents.items():
            if axis in self.fixed:
                size = self.fixed[axis]
                problem = (
                    *(f"{field.path or 'The field'}: axis {axis} holds", extent),
                    *(f"entries, but {self.option} allows", size),
                    "and nothing is cut silently. Allow more, or use max_length, clip or resize.",
                )
                dims[axis] = xp.checked(size, extent <= size, problem)
            else:
                dims[axis] = round_up(extent, self.multiples.get(axis, 1))
        shape = [rows, *dims]
        return within_limit(xp, field, shape) if len(extents) > 1 or field.pixel_axes else shape

    def finish(self, xp: Ops, field: Field, padded: Padded, real_rows: Any) -> Any:
        """Turns zero padding into `fill`, and gives plain values if the field is not `Padded`."""
        if self.fill is not None:
            real = (
                padded.pixel_mask()
                if field.padded
                else xp.arange(xp.count(padded.values)) < real_rows
            )
            padded = padded._replace(values=xp.fill_outside(padded.values, real, self.fill))
        return padded if field.padded else padded.values


def within_limit(xp: Ops, field: Field, shape: list[Any]) -> list[Any]:
    """Refuses a shape that would exhaust memory, before anything is allocated."""
    limit = limits.max_batch_bytes()
    problem = (
        *(f"{field.path or 'The field'}: padding to the shape", xp.int32(xp.stack(shape))),
        f"would take over {limit:,} bytes. Use resize, clip, sf.Packing or "
        f"Batching(max_pixels=...), or raise {limits.BATCH_BYTES_VARIABLE}.",
    )
    return xp.checked(shape, xp.product(shape) <= limit / field.dtype.itemsize, problem)


def extents_of(xp: Ops, field: Field, padded: Padded, batched: bool) -> dict[int, Any]:
    """The largest extent on each unknown axis. Lengths and sizes may be flat or dense."""
    depth, extents = len(field.levels), {}
    sizes = xp.largest_sizes(padded.sizes) if None in field.shape[: field.sized] else []
    for axis in field.unknown_axes:
        if axis < depth:
            extents[axis] = xp.largest(padded.lengths[axis])
        elif axis < depth + field.sized:
            extents[axis] = sizes[axis - depth]
        else:  # A transform hid the size of an axis that never has padding, such as channels.
            extents[axis] = xp.shape(padded.values)[axis + batched]
    return extents
