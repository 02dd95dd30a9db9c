"""The geometry of one field: its sequence levels and its element's shape."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int | None, ...]


class Level(NamedTuple):
    """One sequence axis. Fields of the same sequence have equal levels."""

    path: str
    depth: int
    length: int | None


@dataclasses.dataclass(frozen=True)
class Field:
    """A leaf of an example.

    Attributes:
        path: its keys, joined by "/".
        levels: the sequences around it, outermost first.
        shape: one element's shape.
        sized: how many of the element's first axes `Padded.sizes` gives.
        padded: whether it is yielded as `Padded`.
        pixel_axes: how many of `dims`, from the first, `max_pixels` counts; 0 if it is no image.
    """

    path: str
    levels: tuple[Level, ...]
    shape: Shape
    dtype: np.dtype
    sized: int
    padded: bool
    pixel_axes: int

    @property
    def dims(self) -> Shape:
        """The shape of the field in one example."""
        return (*(level.length for level in self.levels), *self.shape)

    @property
    def unknown_axes(self) -> list[int]:
        return [axis for axis, dim in enumerate(self.dims) if dim is None]


def sized_axes(shape: Shape) -> int:
    """`sizes` runs up to the last unknown axis, so that it says by itself which axes it gives."""
    return max((axis + 1 for axis, dim in enumerate(shape) if dim is None), default=0)


def bare_field(
    path: str, dims: Shape, dtype: Any, levels: int | None = None, sized: int | None = None
) -> Field:
    """The field of a tensor with no schema. `levels` and `sized` are given if it is `Padded`."""
    padded = None in dims or sized is not None
    if levels is None:
        levels = int(dims[:1] == (None,))
    shape, dtype = dims[levels:], np.dtype(dtype)
    pixel_axes = 0
    if sized == 2:
        pixel_axes = levels + 2
    elif dtype.kind != "O" and sized is None and (len(dims) > 2 or dims == (None, None)):
        pixel_axes = max(len(dims) - 1, 2)
    return Field(
        path,
        tuple(Level(path, depth, dims[depth]) for depth in range(levels)),
        shape,
        dtype,
        sized_axes(shape) if sized is None else sized,
        padded,
        pixel_axes,
    )


def join(keys: Iterable[Any]) -> str:
    return "/".join(map(str, keys))


def is_within(path: str, group: str) -> bool:
    return not group or path == group or path.startswith(group + "/")


def select(paths: Sequence[str], group: str, option: str) -> list[int]:
    """The indices of the fields at or below a path that the user wrote."""
    found = [i for i, path in enumerate(paths) if is_within(path, group)]
    if not found:
        groups = {join(p.split("/")[: n + 1]) for p in paths for n in range(p.count("/") + 1)}
        endings = [path for path in sorted(groups) if path.endswith(f"/{group}")]
        nearest = endings or difflib.get_close_matches(group, sorted(groups), 1, 0)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise ValueError(f"{option}: there is no field {group!r}.{hint} The fields are {paths}.")
    return found


def sequence_at(fields: Sequence[Any], group: str, option: str) -> Level:
    """The outermost sequence declared at a path or, failing that, the nearest one around it.

    `fields` need only a `path` and `levels`.
    """
    inside = [fields[i] for i in select([field.path for field in fields], group, option)]
    around = [level for level in inside[0].levels if is_within(group, level.path)]
    if not around:
        below = sorted({field.levels[0].path for field in inside if field.levels})
        hint = f" Name one of {below}." if below else ""
        raise ValueError(f"{option}: {group!r} is not a sequence, nor inside one.{hint}")
    return next((level for level in around if level.path == group), around[-1])
