"""Settles buckets or packing for some sources, from surveys of their samples."""

import functools
from collections.abc import Sequence

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.options import Batching, Packing
from tfds_seqfeat.batching.packing import PackPlan
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.padding import measure
from tfds_seqfeat.data.spec import FieldSpec, Schema
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.pipeline.surveys import survey_of
from tfds_seqfeat.pipeline.trials import FunctionRunner
from tfds_seqfeat.steps.step import Stage


def batch_plan(
    batch_size: int | None,
    options: Batching,
    sources: Sequence[PlannedSource],
    schema: Schema,
    runner: FunctionRunner,
    steps_identity: str,
) -> BatchPlan:
    """Chooses buckets and shapes. Surveys are cached under `steps_identity`."""
    width = sum(len(field.unknown_axes) for field in schema.fields)
    extents = functools.partial(_extents, schema.fields)
    if on_batches := sources[0].batch_stages:  # Only `padded_shapes` can then limit an axis.
        extents = functools.partial(_no_extents, width)
    cache_key = repr((steps_identity, [field.dims for field in schema.fields]))
    surveys = [survey_of(source, runner, extents, width, cache_key) for source in sources]
    batching = BatchPlan(schema.fields, batch_size, options, surveys)
    if options.static_shapes:
        check_largest("static_shapes", on_batches, batching)
    return batching


def pack_plan(
    options: Packing,
    sources: Sequence[PlannedSource],
    schema: Schema,
    runner: FunctionRunner,
    steps_identity: str,
) -> PackPlan:
    """Does the same for packed rows."""
    packing = PackPlan(schema.fields, options)
    patches = functools.partial(_patches, packing)
    cache_key = repr((steps_identity, options.field, options.patch_size))
    packing.fit([survey_of(source, runner, patches, 1, cache_key) for source in sources])
    return packing


def check_largest(wanted_by: str, stages: Sequence[Stage], batching: BatchPlan) -> None:
    """No survey of single samples tells how large one is after these stages of batches."""
    axes = batching.axes
    if stages and axes.free:
        varying = sorted({axes.fields[axes.pairs[n][0]].path for n in axes.free})
        raise ValueError(
            f"{wanted_by} cannot find the largest shapes after {stages[0].name}. Give those of "
            f"{varying} in padded_shapes."
        )


def _extents(fields: Sequence[FieldSpec], xp: Backend, block: Block) -> Array:
    return measure(xp, fields, block)


def _no_extents(width: int, xp: Backend, block: Block) -> Array:
    return xp.zeros([block.count(xp), width], "int32")


def _patches(packing: PackPlan, xp: Backend, block: Block) -> Array:
    return packing.patches(xp, block.columns)[:, None]
