"""A sample's extents, which are its lengths on the unknown axes, and what they cost in a batch."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend, Tree
from tfds_seqfeat.data.paths import by_path
from tfds_seqfeat.data.sizing import Sizing, round_up
from tfds_seqfeat.data.spec import FieldSpec, sequence_at

# No extent is larger.
UNBOUNDED = 2**31 - 1


class Axes:
    """Knows which axis of which field each extent belongs to.

    Its methods take extents as `[samples, axes]`. `bytes`, `pixels` and `tokens` give what one row
    of a batch costs, if it is padded to them.

    Attributes:
        pairs: For each extent, the index of its field and its axis in that field.
        outer: The indices of the extents that are lengths of outermost sequences.
        free: The indices of those that `padded_shapes` does not fix.
    """

    def __init__(self, fields: Sequence[FieldSpec], sizings: Sequence[Sizing]) -> None:
        self.fields, self.sizings = fields, sizings
        self.pairs = [(i, axis) for i, field in enumerate(fields) for axis in field.unknown_axes]
        self.outer = [
            n
            for n, (i, axis) in enumerate(self.pairs)
            if [axis] == [level.depth for level in fields[i].sequences[:1]]
        ]
        self.free = [n for n, (i, axis) in enumerate(self.pairs) if axis not in sizings[i].fixed]

    def padded(self, extents: np.ndarray) -> np.ndarray:
        """Extents after `padded_shapes` and `pad_to_multiple`."""
        result = extents.astype(np.int64)
        for n, (i, axis) in enumerate(self.pairs):
            sizing = self.sizings[i]
            rounded = round_up(result[:, n], sizing.multiples.get(axis, 1))
            result[:, n] = sizing.fixed.get(axis, rounded)
        return result

    def dims(self, extents: Array) -> list[list[Array]]:
        """Each field's shape in one example; `extents` is indexed by axis."""
        dims: list[list[Array]] = [list(field.dims) for field in self.fields]
        for n, (i, axis) in enumerate(self.pairs):
            dims[i][axis] = extents[n]
        return dims

    def bytes(self, extents: np.ndarray) -> np.ndarray:
        return self._total(extents, lambda field, dims: [*dims, field.dtype.itemsize])

    def pixels(self, extents: np.ndarray) -> np.ndarray:
        def factors(field: FieldSpec, dims: list[Array]) -> list[Array]:
            depth = len(field.levels)
            inside = [dims[depth + axis] for axis in field.pixel_axes]
            return [*dims[:depth], *inside] if inside else [0]

        return self._total(extents, factors)

    def tokens(self, extents: np.ndarray) -> np.ndarray:
        longest = np.zeros(len(extents))
        for field, dims in self._padded_dims(extents):
            longest = (
                np.maximum(longest, dims[field.sequences[0].depth]) if field.sequences else longest
            )
        return longest

    def longest(self, xp: Backend, extents: Array) -> Array:
        """The longest outer sequence of unknown length."""
        longest = extents[:, self.outer[0]]
        for n in self.outer[1:]:
            longest = xp.maximum(longest, extents[:, n])
        return longest

    def length_limits(self, max_length: Tree) -> np.ndarray:
        """The most that each extent may be in an example that is kept."""
        limits = np.full(len(self.pairs), UNBOUNDED, np.int32)
        for path, limit in by_path(max_length, [field.path for field in self.fields]):
            outermost = {field.sequences[0] for field in self.fields if field.sequences}
            levels = {sequence_at(self.fields, path, "max_length")} if path else outermost
            for level in levels:
                if (level.length or 0) > limit:
                    raise ValueError(
                        f"max_length={limit} would drop every example: {level.path!r} always has "
                        f"{level.length} elements. Use clip, or give max_length by field path."
                    )
            names = {level.name for level in levels}
            for n, (i, axis) in enumerate(self.pairs):
                if any(level.name in names for level in self.fields[i].levels[axis : axis + 1]):
                    limits[n] = min(limits[n], limit)
        return limits

    def _padded_dims(self, extents: np.ndarray) -> Iterator[tuple[FieldSpec, list[Array]]]:
        each = zip(self.fields, self.sizings, self.dims(self.padded(extents).T), strict=True)
        for field, sizing, dims in each:
            wider = sizing.widened_axes(field)
            yield field, [wider.get(axis, dim) for axis, dim in enumerate(dims)]

    def _total(
        self, extents: np.ndarray, factors: Callable[[FieldSpec, list[Array]], list[Array]]
    ) -> np.ndarray:
        total = np.zeros(len(extents))
        for field, dims in self._padded_dims(extents):
            product = np.ones(len(extents))
            for factor in factors(field, dims):
                product = product * factor
            total += product
        return total
