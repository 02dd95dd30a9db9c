"""The stage of every geometric step: it changes the views of images, and moves boxes with them."""

from __future__ import annotations

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import ClassVar, get_args

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.codecs.views import Change, Interpolation, View, unless_empty
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column, for_each_item, most_in_each_row
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.data.spec import FieldSpec, Role
from tfds_seqfeat.steps import boxes, targets
from tfds_seqfeat.steps.step import Context, Fields, Stage, Step, checked_fields, settle

Size = tuple[int | None, int | None]
# The largest number that a draw can be, as nearly as matters.
_HIGHEST_DRAW = 1 - 2**-52


class Geometric(Step):
    """A step that crops, resizes or flips. Each image applies the sample's draw to its own size."""

    fields: Fields
    # How many uniform numbers it needs for each sample.
    draw_count: ClassVar[int] = 0
    crops: ClassVar[bool] = False

    @abc.abstractmethod
    def change(self, xp: Backend, sizes: Array, uniform: Array) -> Change:
        """Says what becomes of images of these float64 `[n, 2]` sizes, given a draw for each.

        A higher draw must never give a smaller image.
        """

    @abc.abstractmethod
    def known_size(self, size: Size, shortest: int) -> tuple[Size, int]:
        """Says what is known of the new size, and the least that its sides can be.

        The arguments say the same of the old size. Neither counts images without a pixel.
        """

    @property
    def is_random(self) -> bool:
        return bool(self.draw_count)

    @property
    def draws_size(self) -> bool:
        """Whether the new size depends on the draw."""
        return False

    def __post_init__(self) -> None:
        name = type(self).__name__
        settle(self, fields=checked_fields(f"{name} fields", self.fields))
        interpolation = getattr(self, "interpolation", "linear")
        if interpolation not in get_args(Interpolation):
            raise ValueError(
                f"{name} interpolation must be one of {get_args(Interpolation)}, not "
                f"{interpolation!r}."
            )

    def bind(self, context: Context) -> Stage:
        before = context.schema.fields
        images, box_fields = targets.choose(context.schema, self.fields, type(self).__name__)
        fields = list(before)
        for i in images:
            fields[i] = self._changed(targets.as_images(before[i]))
        for i in box_fields:
            fields[i] = boxes.after_geometry(before[i], [before[n].path for n in images])
        has_masks = any(before[i].role is Role.MASK for i in images)
        in_pixels = any(not boxes.is_relative(before[i]) for i in box_fields)
        must_agree = in_pixels or (self.crops and bool(has_masks or box_fields))
        schema = context.schema.with_fields(fields)
        return _Changes(
            self, before, images, box_fields, must_agree, schema=schema, random=self.is_random
        )

    def _changed(self, field: FieldSpec) -> FieldSpec:
        content = field.content
        assert isinstance(content, Images)
        size, shortest = self.known_size((field.shape[0], field.shape[1]), content.shortest)
        kernel = getattr(self, "interpolation", content.interpolation)
        content = dataclasses.replace(
            content,
            viewed=True,
            interpolation="nearest" if field.role is Role.MASK else kernel,
            shortest=shortest,
        )
        drawn = None in size and (self.draws_size or field.drawn_size)
        changed = dataclasses.replace(field, content=content, drawn_size=drawn)
        return changed.with_element((*size, *field.shape[2:]), field.dtype)


@dataclasses.dataclass(frozen=True)
class _Changes(Stage):
    step: Geometric
    before: tuple[FieldSpec, ...]
    images: tuple[int, ...]
    boxes: tuple[int, ...]
    must_agree: bool

    def apply(self, xp: Backend, block: Block, draws: Draws) -> Block:
        return self._changed(xp, block, draws.uniform(self.step.draw_count), self.must_agree)

    def bound(self, xp: Backend, block: Block, draws: Draws) -> Block:
        highest = draws.uniform(self.step.draw_count) * 0 + _HIGHEST_DRAW
        return self._changed(xp, block, highest, check=False)

    def _changed(self, xp: Backend, block: Block, uniform: Array, check: bool) -> Block:
        columns = list(block.columns)
        opened = {i: targets.open_images(xp, self.before[i], columns[i]) for i in self.images}
        views = {i: view for i, (_, view) in opened.items()}
        check = check and (len(views) > 1 or any(columns[i].splits for i in views))
        if check or self.boxes:
            each = (
                most_in_each_row(xp, _pixels(xp, views[i].size), columns[i].splits) for i in views
            )
            frame = functools.reduce(xp.maximum, each)
        for i, (probed, view) in opened.items():
            splits = columns[i].splits
            if check:
                view = self._agreeing(xp, i, view, for_each_item(xp, frame, splits))
            change = self.step.change(xp, view.size, for_each_item(xp, uniform, splits))
            columns[i] = Column({**probed, "views": view.changed(xp, change).numbers(xp)}, splits)
        if self.boxes:
            change = self.step.change(xp, frame, uniform)
            for i in self.boxes:
                columns[i] = boxes.follow(xp, self.before[i], columns[i], frame, change)
        return block.with_columns(columns)

    def _agreeing(self, xp: Backend, index: int, view: View, frame: Array) -> View:
        sizes = _pixels(xp, view.size)
        odd = xp.flatnonzero((sizes[:, 0] > 0) & ~xp.every(sizes == frame))[:1]
        problem: Sequence[object] = (
            f"{type(self.step).__name__} keeps images, masks and boxes aligned only if the images "
            f"and masks of an example have one size. But {self.before[index].path} has",
            *(xp.int32(xp.take(sizes, odd)), "where others reach", xp.int32(xp.take(frame, odd))),
            f"Of {[self.before[i].path for i in self.images]}, name those that belong together "
            f"with fields=, or first bring them to one size with sf.Resize.",
        )
        return view._replace(size=xp.checked(view.size, xp.count(odd) < 1, problem))


def _pixels(xp: Backend, sizes: Array) -> Array:
    return unless_empty(xp, sizes, sizes)
