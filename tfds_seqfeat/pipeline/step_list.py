"""Turns a `transform=` into a list of steps, each with the place that its draws follow from."""

from typing import NamedTuple

from tfds_seqfeat.pipeline.source import Transform
from tfds_seqfeat.steps.functions import Map
from tfds_seqfeat.steps.step import Step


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
