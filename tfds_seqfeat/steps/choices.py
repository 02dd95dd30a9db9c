"""`sf.RandomApply` and `sf.RandomChoice`, and their stage.

The stage runs every branch on every sample, and then keeps for each sample the numbers of the
branch that it drew. That is cheap, since no branch touches a pixel until the batch is painted.
"""

import abc
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.covering import conflict, covering, widened
from tfds_seqfeat.codecs.images import ImageParts, Images
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.checks import is_finite, share
from tfds_seqfeat.data.column import Column, for_each_item
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.data.spec import FieldSpec, Schema
from tfds_seqfeat.roles.annotation import Annotation
from tfds_seqfeat.steps import targets
from tfds_seqfeat.steps.image_step import ImageStep
from tfds_seqfeat.steps.normalize import Normalize
from tfds_seqfeat.steps.pixel_function import Pixels
from tfds_seqfeat.steps.step import Context, Stage, Step, run, set_options

Branch = tuple[ImageStep, ...]


@dataclasses.dataclass(frozen=True)
class _Choice(ImageStep):
    @abc.abstractmethod
    def branches(self) -> list[tuple[Branch, float]]:
        """Gives each list of steps that a sample may pass, and its weight."""

    @property
    def keeps_size(self) -> bool:
        return all(step.keeps_size for step in self._held())

    def bind(self, context: Context) -> Stage:
        # All branches must hand on one dtype. So if some have a barrier, which would finish a
        # pending `Normalize`, a barrier in front of the choice finishes it for all of them.
        normalized = [
            field.path
            for field in context.schema.fields
            if isinstance(field.content, Images) and field.content.normalization
        ]
        has_barrier = any(isinstance(step, Pixels) for step in self._held())
        first = (
            [Pixels(_unchanged, concurrent=True, fields=normalized)]
            if normalized and has_barrier
            else []
        )
        branches = [([*first, *map(self._narrowed, steps)], p) for steps, p in self.branches()]
        return _bind_choice(type(self).__name__, branches, context, self.keeps_size)

    def _narrowed(self, step: ImageStep) -> ImageStep:
        if self.fields and not step.fields:
            return dataclasses.replace(step, fields=self.fields)
        return step

    def _held(self) -> Iterator[ImageStep]:
        """Gives the steps at any depth."""
        for step in (step for steps, _ in self.branches() for step in steps):
            yield from step._held() if isinstance(step, _Choice) else [step]

    def _checked_branch(self, entry: object) -> Branch:
        name = type(self).__name__
        steps = tuple(entry) if isinstance(entry, list | tuple) else (entry,)
        for step in steps:
            if isinstance(step, ImageStep) and not isinstance(step, Normalize):
                continue
            if isinstance(step, Step) and hasattr(step, "p"):
                found, remedy = f"sf.{type(step).__name__}", "Give that step's own p= instead"
            elif isinstance(step, Step):
                found, remedy = f"sf.{type(step).__name__}", f"Put it before or after the {name}"
            elif step is None:
                found, remedy = "None", "For a branch that does nothing, give []"
            elif isinstance(step, type):
                found, remedy = f"the class {step.__name__}", "Call it to make a step"
            else:
                found, remedy = repr(step), "For a function of an image, use sf.Pixels"
            raise ValueError(
                f"{name} takes geometric, colour and Pixels steps, and choices of those, but holds "
                f"{found}. {remedy}."
            )
        return steps


@dataclasses.dataclass(frozen=True)
class RandomApply(_Choice):
    """Gives a sample all of some steps, or none of them. Its images are still resampled once.

    >>> steps = [sf.Resize((8, 8)), sf.RandomApply([sf.CenterCrop(4), sf.ColorJitter(0.4)], p=0.5)]
    >>> batches = sf.load_numpy(clips, split="train[1:]", batch_size=11, transform=steps, seed=0)
    >>> np.unique(next(iter(batches))["frames"].sizes[:, 0]).tolist()
    [4, 8]

    Args:
        steps: Geometric, colour and `Pixels` steps, and choices of those.
        p: The chance that a sample gets them.
        fields: The paths for those of the steps that name none of their own.
    """

    steps: ImageStep | Sequence[ImageStep]
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        set_options(self, steps=self._checked_branch(self.steps), p=share("RandomApply p", self.p))
        if not self.steps:
            raise ValueError("RandomApply got no steps. Give it some, or leave it out.")

    def branches(self) -> list[tuple[Branch, float]]:
        return [(self._checked_branch(self.steps), self.p), ((), 1 - self.p)]


@dataclasses.dataclass(frozen=True)
class RandomChoice(_Choice):
    """Gives each sample one of several steps, or lists of steps. Its images are resampled once.

    >>> steps = [sf.RandomChoice([sf.Resize((4, 4)), [sf.Resize((8, 8)), sf.RandomCrop(6)]])]
    >>> batches = sf.load_numpy(clips, split="train[1:]", batch_size=11, transform=steps, seed=0)
    >>> np.unique(next(iter(batches))["frames"].sizes[:, 0]).tolist()
    [4, 6]

    Args:
        steps: The entries, each a step or a list of steps as `RandomApply` takes them. An empty
            list changes nothing.
        p: A weight for each entry. By default they are equal.
        fields: As in `RandomApply`.
    """

    steps: Sequence[ImageStep | Sequence[ImageStep]]
    p: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.steps, list | tuple) or not self.steps:
            raise ValueError(
                f"RandomChoice takes a list of entries, each a step or a list of steps, but got "
                f"{self.steps!r}."
            )
        weights = np.array([1] * len(self.steps) if self.p is None else self.p, object)
        are_numbers = weights.shape == (len(self.steps),) and all(map(is_finite, weights))
        if not are_numbers or weights.min() < 0 or not weights.sum():
            raise ValueError(
                f"RandomChoice p must have a weight of 0 or more for each of its {len(self.steps)} "
                f"entries, and one above 0, but is {self.p!r}."
            )
        entries = tuple(map(self._checked_branch, self.steps))
        set_options(self, steps=entries, p=tuple(map(float, weights)))

    def branches(self) -> list[tuple[Branch, float]]:
        return list(zip(map(self._checked_branch, self.steps), self.p or (), strict=True))


def _unchanged(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return image


class _BoundBranch(NamedTuple):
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
    padded_shapes: object = None

    @property
    def schema(self) -> Schema:
        return self.stages[-1].schema

    def peek[T](self, call: Callable[[Backend, Block], T], runs_functions: bool = False) -> list[T]:
        return self.outer.peek(
            lambda xp, block: call(xp, run(xp, self.stages, block)), runs_functions
        )

    def trial[T](self, call: Callable[[Backend, Block], T]) -> list[T]:
        return self.outer.trial(lambda xp, block: call(xp, run(xp, self.stages, block)))


def _bind_choice(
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
            branches.append(_BoundBranch(start / total, tuple(stages), after.fields))
        start += weight
    fields, changed = list(schema.fields), []
    for i, before in enumerate(schema.fields):
        outcomes = [branch.fields[i] for branch in branches]
        if moved := [field for field in outcomes if field is not before]:
            changed.append(i)
            draws_size = len(branches) > 1 and not keeps_size
            fields[i] = _covering(name, outcomes, draws_size) if before.role.is_raster else moved[0]
    is_random = len(branches) > 1 or any(stage.random for stage in branches[0].stages)
    return _ChoiceStage(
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
class _ChoiceStage(Stage):
    """`changed` has the indices of the fields that any branch acts on."""

    branches: tuple[_BoundBranch, ...]
    changed: tuple[int, ...]

    def apply(self, xp: Backend, block: Block, draws: Draws) -> Block:
        blocks = [_run(xp, branch, block, draws, worst_case=False) for branch in self.branches]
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

    def worst_case(self, xp: Backend, block: Block, draws: Draws) -> Block:
        """After a draw, no later worst case depends on annotations. So only sizes matter."""
        blocks = [_run(xp, branch, block, draws, worst_case=True) for branch in self.branches]
        columns, uniform = list(block.columns), draws.uniform(1) * 0
        for i in self.changed:
            field, each = self.schema.fields[i], [after.columns[i] for after in blocks]
            if field.role.is_raster:
                images = self._images(xp, i, each)
                viewports = [targets.images_of(field).viewport(xp, values) for values in images]
                size = functools.reduce(xp.maximum, (viewport.size for viewport in viewports))
                largest = viewports[0]._replace(size=size).numbers(xp)
                columns[i] = Column({**images[0], "viewports": largest}, columns[i].splits)
            else:
                own = for_each_item(xp, uniform, columns[i].splits)
                columns[i] = self._annotations(xp, i, each, own)
        return block.with_columns(columns)

    def _images(self, xp: Backend, index: int, each: Sequence[Column]) -> list[ImageParts]:
        """Gives each branch's values of a field of images, in the form that holds them all."""
        wide, found = targets.images_of(self.schema.fields[index]), []
        for branch, column in zip(self.branches, each, strict=True):
            image_parts, _ = targets.open_images(xp, branch.fields[index], column)
            found.append(widened(xp, targets.images_of(branch.fields[index]), wide, image_parts))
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


def _run(xp: Backend, branch: _BoundBranch, block: Block, draws: Draws, worst_case: bool) -> Block:
    for stage in branch.stages:
        own = dataclasses.replace(draws, place=draws.place + stage.place)
        block = (stage.worst_case if worst_case else stage.apply)(xp, block, own)
    return block
