"""How far each axis of a field is padded, and with what."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from tfds_seqfeat import limits
from tfds_seqfeat.arrays.backend import Array, Backend, Number, Tree
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.data.spec import FieldSpec


def round_up(number: Number, multiple: int) -> Number:
    return number if multiple == 1 else (number + (multiple - 1)) // multiple * multiple


@dataclasses.dataclass(frozen=True)
class Sizing:
    """The default pads each unknown axis to the batch's largest extent, with zeros.

    Attributes:
        fixed: The size to pad to, by axis.
        multiples: What the size must be a multiple of, by axis.
        fill: The padding value, if it is not zero.
        option: The option that asked for `fixed`, for error messages.
    """

    fixed: Mapping[int, Number] = dataclasses.field(default_factory=dict)
    multiples: Mapping[int, int] = dataclasses.field(default_factory=dict)
    fill: object = None
    option: str = "padded_shapes"

    def dims(
        self, xp: Backend, field: FieldSpec, extents: Mapping[int, Number], rows: Number
    ) -> list[Number]:
        """Gives the batch's shape, rows first, from the largest extent of each unknown axis."""
        dims: list[Number] = list(field.dims)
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

    def finish(self, xp: Backend, field: FieldSpec, padded: Padded, real_rows: Number) -> Tree:
        """Turns zero padding into `fill`, and gives plain values if the field is not `Padded`."""
        if self.fill is not None:
            real = (
                padded.pixel_mask()
                if field.padded
                else xp.arange(xp.count(padded.values)) < real_rows
            )
            padded = padded._replace(values=xp.fill_outside(padded.values, real, self.fill))
        return padded if field.padded else padded.values


def within_limit(xp: Backend, field: FieldSpec, shape: list[Number]) -> list[Number]:
    """Refuses a shape that would exhaust memory, before anything is allocated."""
    limit = limits.max_batch_bytes()
    problem = (
        *(f"{field.path or 'The field'}: padding to the shape", xp.int32(shape)),
        f"would take over {limit:,} bytes. Use resize, clip, sf.Packing or "
        f"Batching(max_pixels=...), or raise {limits.BATCH_BYTES_VARIABLE}.",
    )
    return xp.checked(shape, xp.product(shape) <= limit / field.dtype.itemsize, problem)


def extents_of(
    xp: Backend,
    field: FieldSpec,
    lengths: Sequence[Array],
    sizes: Array | None,
    shape: Sequence[Number] = (),
) -> dict[int, Number]:
    """Gives the largest extent on each unknown axis.

    Lengths and sizes may be flat or dense. An axis that they do not cover, such as an unknown
    number of channels, is read from `shape`, the shape of one sample's values.
    """
    known: list[Number] = [
        xp.largest(found) if level.length is None else level.length
        for level, found in zip(field.levels, lengths, strict=False)
    ]
    if sizes is not None and None in field.shape[: sizes.shape[-1]]:
        known += xp.largest_sizes(sizes)
    return {axis: known[axis] if axis < len(known) else shape[axis] for axis in field.unknown_axes}
