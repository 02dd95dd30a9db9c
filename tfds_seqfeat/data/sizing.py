"""How far each axis of a field is padded, and with what."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from tfds_seqfeat import limits
from tfds_seqfeat.arrays.backend import Array, Backend, Number, PadValue
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.data.ragged import Ragged
from tfds_seqfeat.data.spec import FieldSpec

# One field of a batch, as users get it.
type BatchLeaf = Padded | Ragged | Array


def round_up(number: Number, multiple: int) -> Number:
    return number if multiple == 1 else (number + (multiple - 1)) // multiple * multiple


def axis_entries(shape: object) -> list[object]:
    """Reads a shape that a user gave as a list, a `tf.TensorShape`, an array or one number."""
    sides = shape.as_list() if hasattr(shape, "as_list") else shape
    return list(sides) if isinstance(sides, tuple | list) else np.asarray(sides).ravel().tolist()


@dataclasses.dataclass(frozen=True)
class Sizing:
    """The default pads each unknown axis to the batch's largest extent, with zeros.

    Attributes:
        fixed: The size to pad to, by axis. That may be an axis of a known, smaller size.
        multiples: What the size must be a multiple of, by axis.
        fill: The padding value, if it is not zero.
        option: The option that asked for `fixed`, for error messages.
        ragged: Whether the outermost sequence is left unpadded.
    """

    fixed: Mapping[int, Number] = dataclasses.field(default_factory=dict)
    multiples: Mapping[int, int] = dataclasses.field(default_factory=dict)
    fill: PadValue = None
    option: str = "padded_shapes"
    ragged: bool = False

    def of_elements(self) -> Sizing:
        """Gives the sizing of a ragged field's elements, which lack its first axis."""
        fixed, multiples = (
            {axis - 1: size for axis, size in sizes.items() if axis}
            for sizes in (self.fixed, self.multiples)
        )
        return Sizing(fixed, multiples, self.fill, f"{self.option}, after the ragged axis,")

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

    def finish(self, xp: Backend, field: FieldSpec, padded: Padded, real_rows: Number) -> BatchLeaf:
        """Gives the leaf that users get, from a batch that is padded with zeros so far.

        It writes the padding value and applies `ragged`, and leaves the rest to `deliver`.
        """
        if self.fill is not None:
            real = (
                padded.pixel_mask()
                if field.padded
                else xp.arange(xp.count(padded.values)) < real_rows
            )
            padded = padded._replace(values=xp.fill_outside(padded.values, real, self.fill))
        leaf = self.deliver(xp, field, padded)
        if self.ragged and isinstance(leaf, Padded):
            return _without_outer_padding(xp, leaf)
        return leaf

    def deliver(self, xp: Backend, field: FieldSpec, padded: Padded) -> Padded | Array:
        """Gives the leaf that users get, from a batch that has its padding value already.

        It pads any axes of a fixed size that `padded_shapes` enlarges. A field that never varies
        loses its lengths and sizes.
        """
        if wider := self.widened_axes(field):
            dims = [wider.get(axis, dim) for axis, dim in enumerate(xp.shape(padded.values), -1)]
            values = xp.fit(padded.values, within_limit(xp, field, dims), fill=self.fill)
            padded = (
                self._around(xp, field, padded, values)
                if field.padded
                else padded._replace(values=values)
            )
        return padded if field.padded else padded.values

    def widened_axes(self, field: FieldSpec) -> dict[int, Number]:
        """Gives the sizes of the axes that are padded although they never vary."""
        return {axis: size for axis, size in self.fixed.items() if field.dims[axis] is not None}

    def delivered(self, field: FieldSpec) -> FieldSpec:
        """Gives the spec in a batch, where `sizes` runs up to an element's last padded axis."""
        last = max(self.widened_axes(field), default=-1) - len(field.levels)
        return dataclasses.replace(field, sized=max(field.sized, last + 1))

    def _around(self, xp: Backend, field: FieldSpec, padded: Padded, values: Array) -> Padded:
        """Gives the `Padded` of the widened `values`, in which the same entries are real."""
        dims, sized, sizes = xp.shape(values), self.delivered(field).sized, padded.sizes
        if sized > field.sized:
            more = xp.int32(padded.mask())[..., None] * xp.int32(field.shape[field.sized : sized])
            sizes = xp.concatenate([sizes, more], -1)
        lengths = tuple(xp.fit(level, dims[: len(level.shape)]) for level in padded.lengths)
        return Padded(values, lengths, xp.fit(sizes, [*dims[: len(field.levels) + 1], sized]))


def _without_outer_padding(xp: Backend, padded: Padded) -> Ragged:
    rows, slots, *_ = xp.shape(padded.values)
    real = xp.flatnonzero(xp.reshape(xp.arange(slots) < padded.lengths[0][:, None], [-1]))

    def elements(member: Array) -> Array:
        return xp.take(xp.reshape(member, [rows * slots, *xp.shape(member)[2:]]), real)

    inner = map(elements, padded.lengths[1:])
    return Ragged(elements(padded.values), (padded.lengths[0], *inner), elements(padded.sizes))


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
