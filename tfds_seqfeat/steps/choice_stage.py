"""The stage of a choice. It runs every branch, and gives each sample the numbers of its own.

That is cheap, since the steps of a branch touch no pixel until the batch is painted.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend, Tree
from tfds_seqfeat.codecs.covering import conflict, covering, widened
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column, for_each_item
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.data.spec import FieldSpec, Schema
from tfds_seqfeat.roles.annotation import Annotation
from tfds_seqfeat.steps import targets
from tfds_seqfeat.steps.image_step import ImageStep
from tfds_seqfeat.steps.step import Context, Stage, run


class _Branch(NamedTuple):
    """`start` is the least draw that picks it, and `fields` are those after its stages."""

    start: float
    stages: tuple[Stage, ...]
    fields: tuple[FieldSpec, ...]


@dataclasses.dataclass(frozen=True)
class _InBranch:
    """The context of a step in a branch, after the `stages` of that branch."""

    outer: Context
    stages: tuple[Stage, ...]
    is_random: bool = True
    padded_shapes: Tree = None

    @property
    def schema(self) -> Schema:
        return self.stages[-1].schema

    def glance[T](self, call: Callable[[Backend, Block], T]) -> list[T]:
        return self.outer.glance(lambda xp, block: call(xp, run(xp, self.stages, block)))

    def trial[T](self, call: Callable[[Backend, Block], T]) -> list[T]:
        return self.outer.trial(lambda xp, block: call(xp, run(xp, self.stages, block)))


def bind_choice(
    name: str,
    entries: Sequence[tuple[Sequence[ImageStep], float]],
    context: Context,
    keeps_size: bool,
) -> Stage:
    """`entries` has the steps of each branch, and its weight."""
    schema = context.schema
    branches, start, total = [], 0.0, sum(weight for _, weight in entries)
    for number, (steps, weight) in enumerate(entries):
        stages: list[Stage] = []
        after = schema
        for position, step in enumerate(steps):
            stage = step.bind(_InBranch(context, tuple(stages)) if position else context)
            stages.append(dataclasses.replace(stage, place=f"/{number}/{position}"))
            after = stages[-1].schema
        if weight:
            branches.append(_Branch(start / total, tuple(stages), after.fields))
        start += weight
    fields, changed = list(schema.fields), []
    for i, before in enumerate(schema.fields):
        outcomes = [branch.fields[i] for branch in branches]
        if moved := [field for field in outcomes if field is not before]:
            changed.append(i)
            draws_size = len(branches) > 1 and not keeps_size
            fields[i] = _covering(name, outcomes, draws_size) if before.role.is_raster else moved[0]
    is_random = len(branches) > 1 or any(stage.random for stage in branches[0].stages)
    return _Chosen(
        tuple(branches), tuple(changed), schema=schema.with_fields(fields), random=is_random
    )


def _covering(name: str, outcomes: Sequence[FieldSpec], draws_size: bool) -> FieldSpec:
    """Gives the spec that holds a field of images after any branch."""
    content, *others = map(targets.images_of, outcomes)
    for other in others:
        if problem := conflict(content, other):
            raise ValueError(f"{name}: the steps that a sample may pass {problem}")
        content = covering(content, other)
    first, size = outcomes[0], content.known_size.shape
    field = dataclasses.replace(
        first,
        content=content,
        drawn_size=None in size and (draws_size or any(x.drawn_size for x in outcomes)),
        drawn_ratio=None in size and (draws_size or any(x.drawn_ratio for x in outcomes)),
    )
    return field.with_element((*size, *first.shape[2:]), first.dtype)


@dataclasses.dataclass(frozen=True)
class _Chosen(Stage):
    """`changed` has the indices of the fields that any branch acts on."""

    branches: tuple[_Branch, ...]
    changed: tuple[int, ...]

    def apply(self, xp: Backend, block: Block, draws: Draws) -> Block:
        blocks = [_run(xp, branch, block, draws, bound=False) for branch in self.branches]
        columns, uniform = list(block.columns), draws.uniform(1)
        for i in self.changed:
            own = for_each_item(xp, uniform, columns[i].splits)
            each = [after.columns[i] for after in blocks]
            if self.schema.fields[i].role.is_raster:
                images = self._images(xp, i, each)
                pending = {
                    part: self._picked(xp, own, [values[part] for values in images])
                    for part in targets.images_of(self.schema.fields[i]).pending_widths
                }
                columns[i] = Column({**images[0], **pending}, columns[i].splits)
            else:
                columns[i] = self._annotations(xp, i, each, own)
        return block.with_columns(columns)

    def bound(self, xp: Backend, block: Block, draws: Draws) -> Block:
        """After a draw, no later bound goes by annotations. So only the images' sizes matter."""
        blocks = [_run(xp, branch, block, draws, bound=True) for branch in self.branches]
        columns, uniform = list(block.columns), draws.uniform(1) * 0
        for i in self.changed:
            field, each = self.schema.fields[i], [after.columns[i] for after in blocks]
            if field.role.is_raster:
                images = self._images(xp, i, each)
                views = [targets.images_of(field).view(xp, values) for values in images]
                size = functools.reduce(xp.maximum, (view.size for view in views))
                largest = views[0]._replace(size=size).numbers(xp)
                columns[i] = Column({**images[0], "views": largest}, columns[i].splits)
            else:
                own = for_each_item(xp, uniform, columns[i].splits)
                columns[i] = self._annotations(xp, i, each, own)
        return block.with_columns(columns)

    def _images(self, xp: Backend, index: int, each: Sequence[Column]) -> list[dict[str, Array]]:
        """Gives each branch's values of a field of images, in the form that holds them all."""
        wide, found = targets.images_of(self.schema.fields[index]), []
        for branch, column in zip(self.branches, each, strict=True):
            probed, _ = targets.open_images(xp, branch.fields[index], column)
            found.append(widened(xp, targets.images_of(branch.fields[index]), wide, probed))
        return found

    def _annotations(
        self, xp: Backend, index: int, each: Sequence[Column], uniform: Array
    ) -> Column:
        field = self.schema.fields[index]
        assert isinstance(field.role, Annotation)
        items = [
            field.role.items(xp, branch.fields[index], column)
            for branch, column in zip(self.branches, each, strict=True)
        ]
        numbers = self._picked(xp, uniform[:, :, None], [found.numbers for found in items])
        return items[0].column(xp, field, numbers)

    def _picked(self, xp: Backend, uniform: Array, each: Sequence[Array]) -> Array:
        picked = each[0]
        for branch, numbers in zip(self.branches[1:], each[1:], strict=True):
            picked = xp.where(uniform >= np.float64(branch.start), numbers, picked)
        return picked


def _run(xp: Backend, branch: _Branch, block: Block, draws: Draws, bound: bool) -> Block:
    for stage in branch.stages:
        own = dataclasses.replace(draws, place=draws.place + stage.place)
        block = (stage.bound if bound else stage.apply)(xp, block, own)
    return block
