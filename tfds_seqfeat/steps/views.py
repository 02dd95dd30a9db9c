"""`sf.Views`."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

from tfds_seqfeat.data.checks import checked_fields
from tfds_seqfeat.steps.image_step import ImageStep
from tfds_seqfeat.steps.selection import Selection
from tfds_seqfeat.steps.step import Context, Fields, Stage, Step, settle
from tfds_seqfeat.steps.views_stage import bind_views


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
        settle(self, views=views, fields=checked_fields("Views fields", self.fields))

    def identity(self) -> str:
        described = {
            name: [f"[{', '.join(step.identity() for step in steps)}]" for steps in each]
            for name, each in self._lists.items()
        }
        listed = ", ".join(f"{name}: {_counted(each)}" for name, each in described.items())
        return f"Views({listed}, fields={self.fields!r})"

    def bind(self, context: Context) -> Stage:
        return bind_views(context, self._lists, self.fields)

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
