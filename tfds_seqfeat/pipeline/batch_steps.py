"""Refuses what cannot go with a step that joins the samples of a batch, as `sf.Mosaic` does.

That step and all later ones run once the batch is formed, so none has a say in forming it.
"""

from collections.abc import Sequence

from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.options import Batching, Packing
from tfds_seqfeat.pipeline.step_list import Placed
from tfds_seqfeat.steps.functions import Filter, Map
from tfds_seqfeat.steps.step import Stage
from tfds_seqfeat.steps.views import Views
from tfds_seqfeat.steps.windows import Windows

_BY_SIZE = ("max_pixels", "max_tokens", "buckets", "bucket_width", "max_length")


def split_steps(
    steps: Sequence[Placed], batching: Batching | Packing | None
) -> tuple[list[Placed], list[Placed]]:
    """Gives the steps that see samples, and those that see batches."""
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
            if isinstance(step, Map | Filter | Views | Windows):
                is_function = isinstance(step, Map | Filter)
                raise ValueError(
                    f"{type(step).__name__} cannot follow {name}, which acts on batches that are "
                    f"formed already. Put it earlier, or leave it out."
                    + " For a function of the pixels, use sf.Pixels."
                    * is_function
                )
    return list(steps[:first]), list(steps[first:])


def check_largest(wanted_by: str, stages: Sequence[Stage], batching: BatchPlan) -> None:
    """No survey of single samples tells how large one is after these stages of batches."""
    axes = batching.axes
    if stages and axes.free:
        varying = sorted({axes.fields[axes.pairs[n][0]].path for n in axes.free})
        raise ValueError(
            f"{wanted_by} cannot find the largest shapes after {stages[0].name}. Give those of "
            f"{varying} in padded_shapes."
        )


def refuse_in_source(steps: Sequence[Placed]) -> None:
    for step in (placed.step for placed in steps if placed.step.joins_samples):
        raise ValueError(
            f"{type(step).__name__} acts on batches, and so cannot be in the transform of an "
            f"sf.Source. Put it in the reader's transform."
        )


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
