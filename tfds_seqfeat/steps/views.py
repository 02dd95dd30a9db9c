"""`sf.Views` and its stage, which runs each view's steps on the sample's images and stacks them."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend, Tree
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.block import Block, Cut
from tfds_seqfeat.data.checks import checked_fields
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.data.draws import Draws, salt, scramble
from tfds_seqfeat.data.spec import FieldSpec, Schema
from tfds_seqfeat.steps import targets
from tfds_seqfeat.steps.image_step import ImageStep
from tfds_seqfeat.steps.sample_checks import suspects_in_samples
from tfds_seqfeat.steps.selection import Selection
from tfds_seqfeat.steps.stacking import Stacking, stacking_of
from tfds_seqfeat.steps.step import Context, Fields, Stage, Step, run, run_worst_case, set_options

# `run` or `run_worst_case`.
type _Run = Callable[[Backend, Sequence[Stage], Block], Block]


@dataclasses.dataclass(frozen=True)
class Views(Step):
    """Makes several versions of a sample's images, each by its own steps and with its own draws.

    For each name, `sample[name]` holds the images and masks under their paths, with a new first
    axis that has an entry for each view. The originals go, and other fields stay in place. Later
    steps act on every view. A stored image is decoded once, however many views use it.

    >>> large, small = [sf.RandomResizedCrop(8), sf.RandomFlip()], [sf.RandomResizedCrop(4)]
    >>> views = sf.Views({"large": [large] * 2, "small": [small] * 6}, fields="photo")
    >>> batch = next(iter(sf.load_numpy(scenes, split="train", batch_size=1, transform=views)))
    >>> batch["large"]["photo"].values.shape, batch["small"]["photo"].values.shape
    ((1, 2, 8, 8, 3), (1, 6, 4, 4, 3))

    Args:
        views: For each name, a list of views. A view is a list of steps, which may hold `Clip`,
            `Spread`, geometry, colour, choices and `Pixels`. One step needs no list of its own,
            but a flat list of different steps is refused.
        fields: The images and masks to take. By default these are all of them. Boxes and points
            cannot be among them.
    """

    views: Mapping[str, Sequence[Step | Sequence[Step]]]
    _: dataclasses.KW_ONLY
    fields: Fields = None

    def __post_init__(self) -> None:
        if not isinstance(self.views, Mapping) or not self.views:
            raise ValueError(
                f"Views takes a dict such as {{'crops': [steps, steps]}}, but got {self.views!r}."
            )
        views = {name: _checked(name, each) for name, each in self.views.items()}
        set_options(self, views=views, fields=checked_fields("Views fields", self.fields))

    def identity(self) -> str:
        described = {
            name: [f"[{', '.join(step.identity() for step in steps)}]" for steps in each]
            for name, each in self._lists.items()
        }
        listed = ", ".join(f"{name}: {_counted(each)}" for name, each in described.items())
        return f"Views({listed}, fields={self.fields!r})"

    def bind(self, context: Context) -> Stage:
        return _bind_views(context, self._lists, self.fields)

    @property
    def _lists(self) -> dict[str, tuple[tuple[Step, ...], ...]]:
        return {name: tuple(map(_as_steps, each)) for name, each in self.views.items()}


def _checked(name: object, views: object) -> tuple[tuple[Step, ...], ...]:
    if not isinstance(name, str) or not name or "/" in name:
        raise ValueError(f"Views: each name must be a key with no slash, but one is {name!r}.")
    if not isinstance(views, list | tuple) or not views:
        raise ValueError(
            f"Views: {name!r} must have a list of views, such as [steps] * 2, but has {views!r}."
        )
    lists = tuple(map(_as_steps, views))
    for step in (step for steps in lists for step in steps):
        if not isinstance(step, ImageStep | Selection):
            raise ValueError(
                f"Views: a view of {name!r} may hold Clip, Spread, geometry, colour, choices and "
                f"Pixels, but holds {step!r}. For a function of an image, use sf.Pixels. Put any "
                f"other step before Views or after it."
            )
    if all(isinstance(view, Step) for view in views) and views.count(views[0]) < len(views):
        names = [f"{type(step).__name__}(...)" for step in views]
        raise ValueError(
            f"Views: {name!r} has a flat list of different steps. For one view that passes them "
            f"all, give [[{', '.join(names)}]]. For a view of each, give [[{'], ['.join(names)}]]."
        )
    return lists


def _as_steps(view: Step | Sequence[Step]) -> tuple[Step, ...]:
    return tuple(view) if isinstance(view, Sequence) else (view,)


def _counted(views: Sequence[str]) -> str:
    runs = ((view, len(list(run))) for view, run in itertools.groupby(views))
    return " + ".join(f"{count} x {view}" for view, count in runs)


def _bind_views(
    context: Context, views: Mapping[str, Sequence[Sequence[Step]]], fields: Fields
) -> Stage:
    before = context.schema
    seen = () if fields else suspects_in_samples(context)
    images, annotations = targets.choose(before, fields, "Views", seen)
    taken = [before.paths[i] for i in images]
    if annotations:
        raise ValueError(
            f"Views takes images and masks, but {[before.paths[i] for i in annotations]} would "
            f"have to follow each view. Give fields={taken}, which leaves those as they are."
        )
    rest = _without(before.structure, "", taken)
    if not isinstance(rest, dict) or rest.keys() & views.keys():
        raise ValueError(
            f"Views adds {list(views)}, so samples must be dicts without those keys. Choose other "
            f"names, or make such a dict in an earlier Map."
        )
    originals = _Originals(before.fields, images)
    names = tuple(_bind_name(_InView(context, originals), *pair) for pair in views.items())
    added = [stacking.field for name in names for stacking in name.stackings]
    kept = [field for field in before.fields if field.path not in taken]
    structure = {**rest, **{name: paths.structure_for(taken) for name in views}}
    inner = [stage for name in names for group in name.groups for stage in group.stages]
    random = any(stage.random for stage in inner)
    return _ViewsStage(
        originals,
        names,
        schema=Schema((*kept, *added), structure),
        random=random,
        random_sizes=(random or context.is_random) and any(f.unknown_axes for f in added),
    )


def _without(node: object, above: str, leaves: Sequence[str]) -> Tree:
    """Gives a structure without these leaves, nor the dicts that held nothing else."""
    if not isinstance(node, dict):
        if inside := [path for path in paths.flatten(node) if above + path in leaves]:
            raise ValueError(
                f"Views cannot take {above + inside[0]!r}, which is not in a dict. Put it into "
                f"one in an earlier Map."
            )
        return node
    kept = {
        key: _without(child, f"{above}{key}/", leaves)
        for key, child in node.items()
        if f"{above}{key}" not in leaves
    }
    return {key: child for key, child in kept.items() if child != {} or node[key] == {}}


@dataclasses.dataclass(frozen=True)
class _Originals:
    """The images that views are made of, each with its header and its geometry so far."""

    before: tuple[FieldSpec, ...]
    indices: tuple[int, ...]

    @property
    def schema(self) -> Schema:
        fields = []
        for field in (targets.as_images(self.before[i]) for i in self.indices):
            assert isinstance(field.content, Images)
            content = dataclasses.replace(
                field.content, has_viewports=True, needs_numpy_for="Views"
            )
            fields.append(dataclasses.replace(field, content=content, role_is_declared=True))
        return Schema(tuple(fields), paths.structure_for([field.path for field in fields]))

    def of(self, xp: Backend, block: Block) -> Block:
        columns = []
        for i in self.indices:
            image_parts, viewport = targets.open_images(xp, self.before[i], block.columns[i])
            columns.append(
                Column({**image_parts, "viewports": viewport.numbers(xp)}, block.columns[i].splits)
            )
        return block.with_columns(columns)


@dataclasses.dataclass(frozen=True)
class _InView:
    """The `Context` of a step in a view, after the `stages` of that view."""

    outer: Context
    originals: _Originals
    stages: tuple[Stage, ...] = ()
    padded_shapes: object = None

    @property
    def schema(self) -> Schema:
        return self.stages[-1].schema if self.stages else self.originals.schema

    @property
    def is_random(self) -> bool:
        return self.outer.is_random or any(stage.random for stage in self.stages)

    def peek[T](self, call: Callable[[Backend, Block], T], runs_functions: bool = False) -> list[T]:
        return self.outer.peek(functools.partial(self._after_stages, call), runs_functions)

    def trial[T](self, call: Callable[[Backend, Block], T]) -> list[T]:
        return self.outer.trial(functools.partial(self._after_stages, call))

    def then(self, added: Step) -> _InView:
        stage = dataclasses.replace(added.bind(self), place=f"view {len(self.stages)}")
        return dataclasses.replace(self, stages=(*self.stages, stage))

    def _after_stages[T](self, call: Callable[[Backend, Block], T], xp: Backend, block: Block) -> T:
        return call(xp, run(xp, self.stages, self.originals.of(xp, block)))


@dataclasses.dataclass(frozen=True)
class _Group:
    """The views of one name that have equal steps. Those run once, on a row for each view."""

    views: tuple[int, ...]
    stages: tuple[Stage, ...]

    def rows(self, xp: Backend, originals: Block, purpose: str) -> Block:
        """Repeats each sample for each view, with a key of its own."""
        each = len(self.views)
        salts = np.array([salt(purpose, view) for view in self.views], np.int64)
        keys = xp.reshape(scramble(originals.keys[:, None] + salts), [-1])
        if each > 1:
            originals = originals.take(xp, xp.arange(originals.count(xp) * each) // each)
        return dataclasses.replace(originals, keys=keys)


@dataclasses.dataclass(frozen=True)
class _NamedViews:
    """The views under one name, and how each field of theirs is stacked."""

    name: str
    groups: tuple[_Group, ...]
    stackings: tuple[Stacking, ...]

    def cuts(self, blocks: Sequence[Block]) -> list[Cut]:
        """In the worst case, a sequence is as long as any group's cuts can leave it."""

        def longest(level: tuple[str, int], xp: Backend, lengths: Array) -> Array:
            each = []
            for block in blocks:
                each.append(lengths)
                for cut in (cut for target, cut in block.cuts if target == level):
                    each[-1] = cut(xp, each[-1])
            return functools.reduce(xp.maximum, each)

        levels = dict.fromkeys(level for block in blocks for level, _ in block.cuts)
        return [
            ((f"{self.name}/{path}", depth + 1), functools.partial(longest, (path, depth)))
            for path, depth in levels
        ]


def _bind_name(start: _InView, name: str, views: Sequence[Sequence[Step]]) -> _NamedViews:
    firsts = [views.index(steps) for steps in views]
    members = {
        first: tuple(n for n, other in enumerate(firsts) if other == first) for first in firsts
    }
    ends = [functools.reduce(_InView.then, views[first], start) for first in members]
    groups = (_Group(each, end.stages) for each, end in zip(members.values(), ends, strict=True))
    by_field = zip(*(end.schema.fields for end in ends), strict=True)
    stackings = (stacking_of(name, fields, tuple(members.values())) for fields in by_field)
    return _NamedViews(name, tuple(groups), tuple(stackings))


@dataclasses.dataclass(frozen=True)
class _ViewsStage(Stage):
    originals: _Originals
    names: tuple[_NamedViews, ...]

    def apply(self, xp: Backend, block: Block, draws: Draws) -> Block:
        return self._with_views(xp, block, draws, run)

    def worst_case(self, xp: Backend, block: Block, draws: Draws) -> Block:
        return self._with_views(xp, block, draws, run_worst_case)

    def _with_views(self, xp: Backend, block: Block, draws: Draws, run_stages: _Run) -> Block:
        originals, cuts = self.originals.of(xp, block), list(block.cuts)
        columns = [x for i, x in enumerate(block.columns) if i not in self.originals.indices]
        for name in self.names:
            purpose = f"{draws.place} {name.name}"
            done = [run_stages(xp, x.stages, x.rows(xp, originals, purpose)) for x in name.groups]
            for n, stacking in enumerate(name.stackings):
                columns.append(stacking.stack(xp, [x.columns[n] for x in done], block.count(xp)))
            cuts += name.cuts(done)
        return Block(tuple(columns), block.keys, tuple(cuts))
