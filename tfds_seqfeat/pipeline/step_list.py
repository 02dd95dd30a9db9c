"""Turns a `transform=` into a list of steps, and refuses an order of them that cannot work."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tfds_seqfeat.batching.options import Batching, Packing
from tfds_seqfeat.steps.functions import Filter, Map
from tfds_seqfeat.steps.step import Step
from tfds_seqfeat.steps.views import Views

type _Entry = Step | Callable[..., object]
type Transform = _Entry | Sequence[_Entry] | None

_BY_SIZE = ("max_pixels", "max_tokens", "buckets", "bucket_width", "max_length")


class Placed(NamedTuple):
    """A step, and the place that its draws follow from. Steps in one place share their draws."""

    step: Step
    place: str


def transform_steps(transform: Transform, owner: str, first: int = 0) -> list[Placed]:
    """Checks the entries, and places them as "`owner` `first`", and so on."""
    entries = transform if isinstance(transform, list | tuple) else [transform]
    placed = []
    for number, entry in enumerate([] if transform is None else entries, first):
        if isinstance(entry, type) and issubclass(entry, Step):
            raise TypeError(f"transform holds the class {entry.__name__}. Call it to make a step.")
        if not isinstance(entry, Step) and not callable(entry):
            raise TypeError(f"transform takes steps and functions, but holds {entry!r}.")
        placed.append(Placed(entry if isinstance(entry, Step) else Map(entry), f"{owner} {number}"))
    return placed


def source_steps(transform: Transform) -> list[Placed]:
    """Gives the steps of an `sf.Source`, none of which may need a whole batch."""
    steps = transform_steps(transform, "source")
    for step in (placed.step for placed in steps if placed.step.joins_samples):
        raise ValueError(
            f"{type(step).__name__} acts on batches, and so cannot be in the transform of an "
            f"sf.Source. Put it in the reader's transform."
        )
    return steps


def split_steps(
    steps: Sequence[Placed], batching: Batching | Packing | None
) -> tuple[list[Placed], list[Placed]]:
    """Gives the steps that see samples, and those that see batches.

    A step that joins samples, as `sf.Mosaic` does, and all later ones run once the batch is formed.
    So none of them has a say in forming it.
    """
    first = next((n for n, placed in enumerate(steps) if placed.step.joins_samples), len(steps))
    if first < len(steps):
        name = type(steps[first].step).__name__
        _check_batching(name, batching)
        for step in (placed.step for placed in steps[first + 1 :]):
            if step.joins_samples:
                raise ValueError(
                    f"{type(step).__name__} cannot follow {name}: a transform joins the samples of "
                    f"a batch only once. Keep one of the two, and use its p= for a chance."
                )
            if step.expands or isinstance(step, Map | Filter | Views):
                is_function = isinstance(step, Map | Filter)
                raise ValueError(
                    f"{type(step).__name__} cannot follow {name}, which acts on batches that are "
                    f"formed already. Put it earlier, or leave it out."
                    + " For a function of the pixels, use sf.Pixels."
                    * is_function
                )
    return list(steps[:first]), list(steps[first:])


def _check_batching(name: str, batching: Batching | Packing | None) -> None:
    if batching is None:
        raise ValueError(f"{name} takes its tiles from the sample's own batch. Give batch_size.")
    is_packed = isinstance(batching, Packing)
    given = (
        ["sf.Packing"] if is_packed else [x for x in _BY_SIZE if getattr(batching, x) is not None]
    )
    if given:
        raise ValueError(
            f"{name} changes samples once their batch is formed, so {' and '.join(given)} cannot "
            f"go by their sizes. Leave that out, and give batch_size."
        )
