"""What is known of each field before any example is read."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tfds_seqfeat.arrays.backend import Shape, Tree
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.column import Content
from tfds_seqfeat.data.contents import Arrays, Plain
from tfds_seqfeat.data.role import DATA, Role

# The last axis of a plain array is taken for channels only up to this length.
_MOST_CHANNELS = 32


class Level(NamedTuple):
    """One sequence axis.

    Attributes:
        path: The path at which the sequence is declared.
        depth: How many sequences lie around it.
        length: The length of the axis, or None if it varies.
        aligned: Whether its leaves are certain to have equal lengths. After a user's function
            they are not.
        may_be_empty: Whether a sequence can have no element although its axis has a length.
        is_sequence: False for the axis of a window's offsets, which `Padded` gives no lengths.
    """

    path: str
    depth: int
    length: int | None
    aligned: bool = True
    may_be_empty: bool = False
    is_sequence: bool = True

    @property
    def name(self) -> tuple[str, int]:
        """What the leaves of one sequence have in common."""
        return self.path, self.depth


@dataclasses.dataclass(frozen=True)
class FieldSpec:
    """One leaf of a sample.

    Attributes:
        path: Its keys, joined by "/".
        levels: The sequences around it, outermost first.
        shape: The shape of one element.
        dtype: The type of its decoded values.
        content: How a column holds its elements.
        sized: How many of an element's first axes `Padded.sizes` gives.
        padded: Whether users get it as `Padded`.
        pixel_axes: The axes of an element that `max_pixels` counts. Only images have any.
        role: How geometric steps treat it.
        role_is_declared: Whether its connector or `roles=` said so, and it is no mere default.
        stored_in_colour: Whether it was stored as 8-bit colour, whatever steps have made of it.
        opaque: Whether only running a custom decoder reveals its shape, dtype and structure.
        drawn_size: Whether a step's draw decides the size of its images.
        drawn_ratio: Whether a draw also decides their width over their height.
        lies_in: For an annotation, the paths of the images that it last moved with.
        holds_views: Whether `Views` made it, so that a sample may hold one stored image many times.
    """

    path: str
    levels: tuple[Level, ...]
    shape: Shape
    dtype: np.dtype
    content: Content
    sized: int = 0
    padded: bool = False
    pixel_axes: tuple[int, ...] = ()
    role: Role = DATA
    role_is_declared: bool = False
    stored_in_colour: bool = False
    opaque: bool = False
    drawn_size: bool = False
    drawn_ratio: bool = False
    lies_in: tuple[str, ...] = ()
    holds_views: bool = False

    @functools.cached_property
    def dims(self) -> Shape:
        """The shape of the whole field in one sample."""
        return (*(level.length for level in self.levels), *self.shape)

    @functools.cached_property
    def unknown_axes(self) -> list[int]:
        return [axis for axis, dim in enumerate(self.dims) if dim is None]

    @functools.cached_property
    def sequences(self) -> tuple[Level, ...]:
        """Its levels without the axis of a window."""
        return tuple(level for level in self.levels if level.is_sequence)

    def with_element(self, shape: Shape, dtype: np.dtype) -> FieldSpec:
        """Gives the spec of the same field with elements of this shape and dtype."""
        is_image = self.role.is_raster and len(shape) in (2, 3)
        return dataclasses.replace(
            self,
            shape=shape,
            dtype=dtype,
            sized=max(sized_axes(shape), 2 * is_image),
            padded=self.padded or None in shape,
            pixel_axes=(0, 1) if is_image else (),
            opaque=False,
        )

    def reshaped(self, shape: Shape, sized: int) -> FieldSpec:
        """Gives the spec with elements of this shape, and `sizes` for at least so many axes."""
        changed = self.with_element(shape, self.dtype)
        return dataclasses.replace(
            changed, sized=max(changed.sized, sized), pixel_axes=self.pixel_axes
        )

    def of_elements(self) -> FieldSpec:
        """Gives the spec of a field whose samples are the items of this one's outermost level."""
        inner = tuple(level._replace(depth=level.depth - 1) for level in self.levels[1:])
        return dataclasses.replace(self, levels=inner, padded=True)

    def with_levels(self, levels: Iterable[Level]) -> FieldSpec:
        """Gives the spec of the same elements in other sequences."""
        levels = tuple(levels)
        varies = any(level.length is None for level in levels)
        return dataclasses.replace(self, levels=levels, padded=self.padded or varies)


@dataclasses.dataclass(frozen=True)
class Schema:
    """The fields of a sample, and the dicts and tuples in which users get them."""

    fields: tuple[FieldSpec, ...]
    structure: Tree

    @functools.cached_property
    def paths(self) -> list[str]:
        return [field.path for field in self.fields]

    def nest(self, leaves: Sequence[object]) -> Tree:
        """Puts a leaf for each field into the structure."""
        return paths.fill(self.structure, dict(zip(self.paths, leaves, strict=True)))

    def with_fields(self, fields: Iterable[FieldSpec]) -> Schema:
        """Gives the schema of the same paths with other specs."""
        return Schema(tuple(fields), self.structure)


def sized_axes(shape: Shape) -> int:
    """Says how many axes `Padded.sizes` covers: all up to the last unknown one."""
    return max((axis + 1 for axis, dim in enumerate(shape) if dim is None), default=0)


def is_channels(dim: int | None) -> bool:
    """Says whether an axis of this length can be an image's channels."""
    return dim is not None and 0 < dim <= _MOST_CHANNELS


def bare_field(
    path: str, dims: Shape, dtype: np.dtype, depth: int | None = None, sized: int | None = None
) -> FieldSpec:
    """Gives the spec of a decoded leaf of which only the shape is known.

    Args:
        path: The leaf's path.
        dims: Its shape in one sample.
        dtype: The type of its values.
        depth: How many of its first axes are sequences. By default, an unknown first axis is one.
        sized: How many axes its `sizes` gives, if it is `Padded`.
    """
    padded = None in dims or sized is not None
    depth = int(dims[:1] == (None,)) if depth is None else depth
    shape = dims[depth:]
    pixel_axes: tuple[int, ...] = (0, 1) if sized == 2 else ()
    if dtype.kind != "O" and sized is None and (len(dims) > 2 or dims == (None, None)):
        # Pixels are counted along every axis but the channels, which come last or third from last.
        candidates = [len(dims) - n for n in (1, 3) if len(dims) > 2 and is_channels(dims[-n])]
        channels = min(candidates, key=lambda axis: dims[axis] or 0, default=-1)
        pixel_axes = tuple(axis - depth for axis in range(depth, len(dims)) if axis != channels)
    sized = sized_axes(shape) if sized is None else sized
    return FieldSpec(
        path,
        tuple(Level(path, n, dims[n], aligned=False) for n in range(depth)),
        shape,
        dtype,
        Arrays(dtype, shape) if sized or None in shape else Plain(dtype, shape, dtype),
        sized,
        padded,
        pixel_axes,
    )


def sequence_at(fields: Sequence[FieldSpec], group: str, option: str) -> Level:
    """Finds the outermost sequence declared at a path or, failing that, the nearest around it."""
    inside = [fields[i] for i in paths.select([field.path for field in fields], group, option)]
    around = [level for level in inside[0].sequences if paths.is_within(group, level.path)]
    if not around:
        below = sorted({field.sequences[0].path for field in inside if field.sequences})
        hint = f" Name one of {below}." if below else ""
        raise ValueError(f"{option}: {group!r} is not a sequence, nor inside one.{hint}")
    return next((level for level in around if level.path == group), around[-1])
