"""Stacks what the views of one name have made of a field, along a new first axis."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays.backend import Backend, Number
from tfds_seqfeat.codecs.covering import conflict, covering, widened
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data.column import Column, joined, take_rows
from tfds_seqfeat.data.spec import FieldSpec, Level
from tfds_seqfeat.steps.targets import images_of


@dataclasses.dataclass(frozen=True)
class Stacking:
    """Views come in groups. A group's column has a row for each of its views, sample by sample.

    Attributes:
        field: The spec of the stack.
        groups: The numbers of each group's views.
        contents: The content of each group's column.
    """

    field: FieldSpec
    groups: tuple[tuple[int, ...], ...]
    contents: tuple[Images, ...]

    def stack(self, xp: Backend, columns: Sequence[Column], samples: Number) -> Column:
        wide, count, column = images_of(self.field), sum(map(len, self.groups)), columns[0]
        if len(columns) > 1:
            columns = [
                Column(widened(xp, own, wide, values), splits)
                for own, (values, splits) in zip(self.contents, columns, strict=True)
            ]
            # For each view: the views of earlier groups, those of its own, and its place in that.
            table, earlier = np.zeros((3, count), np.int32), 0
            for group in self.groups:
                table[:, group] = np.broadcast_arrays(earlier, len(group), range(len(group)))
                earlier += len(group)
            rows = samples * xp.int32(table[0]) + xp.arange(samples)[:, None] * table[1] + table[2]
            column = take_rows(xp, joined(xp, columns), xp.reshape(rows, [-1]))
        return Column(column.values, (xp.arange(samples + 1) * count, *column.splits))


def stacking_of(
    name: str, fields: Sequence[FieldSpec], groups: tuple[tuple[int, ...], ...]
) -> Stacking:
    """`fields` has the field's spec after the steps of each group."""
    first, path = fields[0], f"{name}/{fields[0].path}"
    contents = tuple(map(images_of, fields))
    content = contents[0]
    for other in contents[1:]:
        if problem := conflict(content, other):
            raise ValueError(f"Views: the views of {name!r} share one array, but {problem}")
        content = covering(content, other)
    shape = (*content.known_size.shape, *first.shape[2:])
    axis = Level(name, 0, sum(map(len, groups)), is_sequence=False)
    levels = zip(*(field.levels for field in fields), strict=True)
    field = dataclasses.replace(
        first,
        path=path,
        content=content,
        holds_views=True,
        padded=any(field.padded for field in fields),
        drawn_size=any(field.drawn_size for field in fields),
        drawn_ratio=any(field.drawn_ratio for field in fields),
    )
    field = field.with_levels([axis, *(_covering(name, each) for each in levels)])
    return Stacking(field.with_element(shape, first.dtype), groups, contents)


def _covering(name: str, levels: Sequence[Level]) -> Level:
    """Gives the level in the stack that holds these, which each group has made of one."""
    first = levels[0]
    return first._replace(
        path=f"{name}/{first.path}",
        depth=first.depth + 1,
        length=first.length if all(level.length == first.length for level in levels) else None,
        may_be_empty=any(level.may_be_empty for level in levels),
    )
