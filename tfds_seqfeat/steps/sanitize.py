"""`sf.SanitizeBoxes`."""

import dataclasses
import math
import numbers
from collections.abc import Sequence

from tfds_seqfeat.arrays.backend import Backend
from tfds_seqfeat.data import own_axis, paths
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.checks import checked_fields
from tfds_seqfeat.data.column import Column, same_splits, take_items
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.data.spec import FieldSpec, Schema
from tfds_seqfeat.roles.boxes import Box
from tfds_seqfeat.steps import parallel_fields, targets
from tfds_seqfeat.steps.step import Context, Fields, Stage, Step, set_options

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
            for each box. It may be left out if there is one box leaf, and every other sequence is
            seen to differ from it in length.
    """

    min_size: float = 1
    _: dataclasses.KW_ONLY
    fields: Fields = None

    def __post_init__(self) -> None:
        if not isinstance(self.min_size, numbers.Real) or not 0 <= self.min_size < math.inf:
            raise ValueError(f"SanitizeBoxes min_size must be 0 or more, but is {self.min_size!r}.")
        set_options(self, fields=checked_fields("SanitizeBoxes fields", self.fields))

    def bind(self, context: Context) -> Stage:
        schema = context.schema
        index = self._box_index(schema)
        box = schema.fields[index]
        assert isinstance(box.role, Box)
        depth, fields = parallel_fields.depth_of(box), list(schema.fields)
        members = parallel_fields.members(context, index, self.fields, "SanitizeBoxes")
        for i in members:
            if depth == len(fields[i].levels):
                fields[i] = own_axis.of_any_length(fields[i])
            else:
                levels = list(fields[i].levels)
                levels[depth] = levels[depth]._replace(length=None)
                fields[i] = fields[i].with_levels(levels)
        return _SanitizeStage(
            float(self.min_size),
            schema.fields,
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
        if not (len(box.shape) == 2 or (box.sequences and len(box.shape) == 1)):
            raise ValueError(
                f"SanitizeBoxes removes elements of a sequence of single boxes, and {box.path} is "
                f"none. To drop whole examples, use sf.Filter."
            )
        return found[0]


@dataclasses.dataclass(frozen=True)
class _SanitizeStage(Stage):
    min_size: float
    before: tuple[FieldSpec, ...]
    box: int
    images: tuple[int, ...]
    members: tuple[int, ...]

    def apply(self, xp: Backend, block: Block, draws: Draws) -> Block:
        return self._keeping(xp, block, self.min_size * (1 - _ROUNDING))

    def worst_case(self, xp: Backend, block: Block, draws: Draws) -> Block:
        if not self.random_sizes:
            return self.apply(xp, block, draws)
        return self._keeping(xp, block, None)

    def _keeping(self, xp: Backend, block: Block, least: float | None) -> Block:
        """Keeps the objects whose boxes have sides of at least this size, or all of them."""
        depth = parallel_fields.depth_of(self.before[self.box])
        fields, columns, unfolded = list(self.before), list(block.columns), {}
        for i in self.members:
            if depth == len(fields[i].levels):
                unfolded[i] = own_axis.unfold(xp, fields[i], columns[i])
                fields[i], columns[i], _ = unfolded[i]
        if least is not None:
            columns = self._large_enough(xp, fields, block.with_columns(columns), least)
        for i in unfolded:
            columns[i] = own_axis.fold(xp, unfolded[i], columns[i])
        return block.with_columns(columns)

    def _large_enough(
        self, xp: Backend, fields: Sequence[FieldSpec], block: Block, least: float
    ) -> list[Column]:
        columns, box = list(block.columns), fields[self.box]
        assert isinstance(box.role, Box)
        boxes = box.role.items(xp, box, columns[self.box])
        image_sizes = targets.element_image_sizes(xp, fields, block, self.images, self.box)
        low, high = box.role.checked_corners(xp, boxes, image_sizes)
        stays = xp.every((high - low)[:, 0] >= least)
        splits = xp.take(xp.splits_from(xp.int32(stays)), boxes.splits[-1])
        items = xp.flatnonzero(stays)
        for i in self.members:
            checked = items
            if i != self.box and not (
                box.levels[-1].aligned and box.levels[-1] in fields[i].levels
            ):
                problem = (
                    f"SanitizeBoxes: {fields[i].path} does not have one element for each box of "
                    f"{box.path} in every example. Leave it out of fields=.",
                )
                agree = same_splits(xp, boxes.splits, columns[i].splits)
                checked = xp.checked(items, agree, problem)
            columns[i] = take_items(xp, columns[i], len(box.levels) - 1, splits, checked)
        return columns
