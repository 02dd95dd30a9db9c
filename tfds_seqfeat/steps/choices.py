"""`sf.RandomApply` and `sf.RandomChoice`."""

import abc
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data.checks import is_finite, share
from tfds_seqfeat.steps.choice_stage import bind_choice
from tfds_seqfeat.steps.image_step import ImageStep
from tfds_seqfeat.steps.normalize import Normalize
from tfds_seqfeat.steps.pixels import Pixels
from tfds_seqfeat.steps.step import Context, Stage, Step, settle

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
        return bind_choice(type(self).__name__, branches, context, self.keeps_size)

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
        settle(self, steps=self._checked_branch(self.steps), p=share("RandomApply p", self.p))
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
        settle(self, steps=entries, p=tuple(map(float, weights)))

    def branches(self) -> list[tuple[Branch, float]]:
        return list(zip(map(self._checked_branch, self.steps), self.p or (), strict=True))


def _unchanged(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return image
