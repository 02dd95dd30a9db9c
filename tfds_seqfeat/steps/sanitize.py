"""`sf.SanitizeBoxes`."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Sequence

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column, take_items
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.data.spec import FieldSpec, Schema
from tfds_seqfeat.roles.boxes import Box
from tfds_seqfeat.steps import targets
from tfds_seqfeat.steps.step import Context, Fields, Stage, Step, checked_fields, settle

# Boxes are float32, so one of exactly `min_size` pixels may come out this much smaller.
_ROUNDING = 1e-3


@dataclasses.dataclass(frozen=True)
class SanitizeBoxes(Step):
    """Removes each object whose box is now too small, such as one that a crop left out.

    The object goes from every leaf of its sequence, so its mask is never decoded.

    >>> steps = [sf.CenterCrop((4, 4)), sf.SanitizeBoxes()]
    >>> example = next(iter(sf.load_numpy(scenes, split="train", transform=steps)))
    >>> example["objects"]["name"].unpad()
    [b'in the middle']

    Args:
        min_size: The least height and width of a box that stays, in pixels.
        fields: The path of the boxes, and those of any parallel sequences, which have an element
            for each box. It may be left out if there is one box leaf and no other sequence.
    """

    min_size: float = 1
    _: dataclasses.KW_ONLY
    fields: Fields = None

    def __post_init__(self) -> None:
        if not isinstance(self.min_size, numbers.Real) or not 0 <= self.min_size < math.inf:
            raise ValueError(f"SanitizeBoxes min_size must be 0 or more, but is {self.min_size!r}.")
        settle(self, fields=checked_fields("SanitizeBoxes fields", self.fields))

    def bind(self, context: Context) -> Stage:
        schema = context.schema
        index = self._box_index(schema)
        box = schema.fields[index]
        assert isinstance(box.role, Box)
        depth = len(box.levels) - 1
        names = self._sequences(schema, box)
        members = tuple(
            i for i, field in enumerate(schema.fields) if any(n.name in names for n in field.levels)
        )
        fields = list(schema.fields)
        for i in members:
            levels = list(fields[i].levels)
            levels[depth] = levels[depth]._replace(length=None)
            fields[i] = fields[i].with_levels(levels)
        return _Sanitized(
            float(self.min_size),
            index,
            () if box.role.in_pixels else targets.images_around(schema, box, "SanitizeBoxes"),
            members,
            schema=schema.with_fields(fields),
            random_sizes=context.is_random,
        )

    def _box_index(self, schema: Schema) -> int:
        every = [i for i, field in enumerate(schema.fields) if isinstance(field.role, Box)]
        named = {
            i
            for path in self.fields or ()
            for i in paths.select(schema.paths, path, "SanitizeBoxes")
        }
        found = [i for i in every if i in named] or every
        if len(found) != 1:
            raise ValueError(
                f"SanitizeBoxes goes by one box leaf, but there are "
                f"{[schema.paths[i] for i in found]}. Name one in fields=, or mark it with roles=."
            )
        box = schema.fields[found[0]]
        targets.check_usable(box, "SanitizeBoxes")
        if not box.sequences or box.shape != (4,):
            raise ValueError(
                f"SanitizeBoxes removes elements of a sequence of single boxes, and {box.path} is "
                f"none. To drop whole examples, use sf.Filter."
            )
        return found[0]

    def _sequences(self, schema: Schema, box: FieldSpec) -> set[tuple[str, int]]:
        """Gives the names of the boxes' level and of the parallel ones."""
        own = box.levels[-1]
        if self.fields is None:
            around = {level.name for level in box.levels}
            for field in schema.fields:
                names = [level.name for level in field.sequences]
                if own.name not in names and not around.issuperset(names):
                    raise ValueError(
                        f"SanitizeBoxes cannot tell whether {field.path} has an element for each "
                        f"box of {box.path}. Give fields=[{box.path!r}], with the paths of any "
                        f"parallel sequences added."
                    )
        found = {own.name}
        for path in self.fields or ():
            inside = [schema.fields[i] for i in paths.select(schema.paths, path, "SanitizeBoxes")]
            levels = {f.levels[own.depth].name for f in inside if len(f.levels) > own.depth}
            if not levels:
                raise ValueError(
                    f"SanitizeBoxes: {path!r} holds no sequence parallel to {box.path}. Leave it "
                    f"out of fields=."
                )
            found |= levels
        return found


@dataclasses.dataclass(frozen=True)
class _Sanitized(Stage):
    min_size: float
    box: int
    images: tuple[int, ...]
    members: tuple[int, ...]

    def apply(self, xp: Backend, block: Block, draws: Draws) -> Block:
        fields, columns = self.schema.fields, list(block.columns)
        column, box = columns[self.box], fields[self.box]
        assert isinstance(box.role, Box)
        frames = targets.frames_of_elements(xp, fields, block, self.images, self.box)
        low, high = box.role.checked_corners(xp, box.role.items(xp, box, column), frames)
        stays = xp.every((high - low)[:, 0] >= self.min_size * (1 - _ROUNDING))
        splits = xp.take(xp.splits_from(xp.int32(stays)), column.splits[-1])
        items = xp.flatnonzero(stays)
        for i in self.members:
            parallel = box.levels[-1].aligned and box.levels[-1] in fields[i].levels
            checked = items if parallel else self._check_lengths(xp, items, i, block.columns)
            columns[i] = take_items(xp, columns[i], len(box.levels) - 1, splits, checked)
        return block.with_columns(columns)

    def bound(self, xp: Backend, block: Block, draws: Draws) -> Block:
        return block if self.random_sizes else self.apply(xp, block, draws)

    def _check_lengths(
        self, xp: Backend, items: Array, index: int, columns: Sequence[Column]
    ) -> Array:
        problem = (
            f"SanitizeBoxes: {self.schema.paths[index]} does not have one element for each box of "
            f"{self.schema.paths[self.box]} in every example. Leave it out of fields=.",
        )
        for ours, theirs in zip(columns[self.box].splits, columns[index].splits, strict=False):
            shared = xp.minimum(xp.count(ours), xp.count(theirs))
            items = xp.checked(items, xp.every(ours[:shared] == theirs[:shared]), problem)
        return items
