"""Compiles `Options` into a `Pipeline`, and refuses at the call whatever cannot work."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

from tfds_seqfeat.arrays.backend import Array, Backend, Tree
from tfds_seqfeat.batching import counts
from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.options import Batching, Packing
from tfds_seqfeat.batching.packing import PackPlan
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.padding import measure
from tfds_seqfeat.data.spec import FieldSpec, Schema
from tfds_seqfeat.pipeline import step_list
from tfds_seqfeat.pipeline.binding import bind_sources, nothing_stays
from tfds_seqfeat.pipeline.inputs import Input
from tfds_seqfeat.pipeline.options import Options
from tfds_seqfeat.pipeline.pipeline import Pipeline
from tfds_seqfeat.pipeline.reader import NumpyRunner, Runner
from tfds_seqfeat.pipeline.step_list import Placed
from tfds_seqfeat.pipeline.surveys import survey_of
from tfds_seqfeat.steps.functions import Map
from tfds_seqfeat.storage.index import index_of


def compile_pipeline(options: Options, runner: Runner | None = None) -> Pipeline:
    """`runner` runs users' functions. The default runs them in NumPy."""
    runner, shard, config = runner or NumpyRunner(), options.shard or (0, 1), options.read_config
    binder = bind_sources(options, runner)
    steps = step_list.shared_steps(options.clip, options.resize, options.transform, binder.schema)
    last_function = None
    if options.batching is None and steps and isinstance(steps[-1].step, Map):
        last_function = (steps[-1].step, steps.pop().place)
    # An earlier function's arrays must reach the next function as they were returned.
    last_map = next((x for x in reversed(steps) if isinstance(x.step, Map)), None)
    padded_shapes = getattr(options.batching, "padded_shapes", None)
    for placed in steps:
        binder.add(placed, padded_shapes if placed is last_map else None)
    if options.batching is not None and any(field.opaque for field in binder.schema.fields):
        # Only running a custom decoder shows what it gives.
        binder.add(Placed(Map(_unchanged, decode=False), "decoders"))
    if last_function is None:
        binder.check_roles(binder.roles)
    inputs, schema, steps_identity = binder.inputs, binder.schema, binder.steps
    plan: BatchPlan | PackPlan | None = None
    if isinstance(options.batching, Batching):
        plan = batch_plan(
            options.batch_size, options.batching, inputs, schema, runner, steps_identity
        )
    elif isinstance(options.batching, Packing):
        plan = pack_plan(options.batching, inputs, schema, runner, steps_identity)
    _check_something_stays(options, inputs, plan, runner)
    sources = [
        (one.split.identity, one.weight, [leaf.path for leaf in one.leaves]) for one in inputs
    ]
    pools = [one.windows and one.windows.pool for one in inputs]
    batching = (pools, options.batch_size, options.batching, options.epochs is None)
    return Pipeline(
        inputs=tuple(_with_index(one, options, plan) for one in inputs),
        schema=schema,
        last_function=last_function,
        batch_size=options.batch_size,
        plan=plan,
        length=_length(options, inputs, plan),
        shuffle=options.shuffle,
        reshuffle=not config or config.shuffle_reshuffle_each_iteration is not False,
        seed=options.seed,
        epochs=options.epochs,
        first_epoch=options.first_epoch,
        shard=shard,
        sharded=options.shard is not None,
        supervised_keys=inputs[0].split.supervised_keys if options.as_supervised else None,
        read_config=config,
        identity=repr((sources, steps_identity, batching, bool(options.shuffle), shard)),
    )


def _with_index(one: Input, options: Options, plan: BatchPlan | PackPlan | None) -> Input:
    """Has a source whose first stages pick a few elements of large records fetch only those."""
    if isinstance(plan, BatchPlan) and plan.keyed and one.sorted_by_bound:
        return dataclasses.replace(one, index=None)  # Its bucket depends on all its elements.
    picks = any(stage.shortens for stage in one.picking_stages)
    if one.windows or not (picks and options.indexes_clips(one.split.record_bytes)):
        return one
    examples = one.shard(*(options.shard or (0, 1)))
    return dataclasses.replace(one, index=index_of(one.split, examples, one.leaves))


def batch_plan(
    batch_size: int | None,
    options: Batching,
    inputs: Sequence[Input],
    schema: Schema,
    runner: Runner,
    steps: str,
) -> BatchPlan:
    """`steps` describes the steps, so that what the surveys learn can be kept."""
    width = sum(len(field.unknown_axes) for field in schema.fields)
    extents = functools.partial(_extents, schema.fields)
    what = repr((steps, [field.dims for field in schema.fields]))
    surveys = [survey_of(one, runner, extents, width, what) for one in inputs]
    return BatchPlan(schema.fields, batch_size, options, surveys)


def pack_plan(
    options: Packing, inputs: Sequence[Input], schema: Schema, runner: Runner, steps: str
) -> PackPlan:
    plan = PackPlan(schema.fields, options)

    def patches(xp: Backend, block: Block) -> Array:
        return plan.patches(xp, block.columns)[:, None]

    what = repr((steps, options.field, options.patch_size))
    plan.fit([survey_of(one, runner, patches, 1, what) for one in inputs])
    return plan


def _length(
    options: Options, inputs: Sequence[Input], plan: BatchPlan | PackPlan | None
) -> counts.PassLength:
    shard = options.shard or (0, 1)

    def samples(index: int) -> int | None:
        if not all(one.counted for one in inputs):
            return None
        return sum(len(one.shard(index, shard[1])) for one in inputs)

    if options.epochs is None:
        if not any(one.shard(*shard) for one in inputs):
            raise ValueError(
                f"epochs=None would never give a batch: shard {shard[0]} of {shard[1]} holds no "
                f"example. Use fewer shards, or a larger split."
            )
        return counts.PassLength(None, all_full=True)
    if isinstance(plan, BatchPlan):
        return counts.pass_length(plan, shard, samples)
    return counts.PassLength(None if plan else samples(shard[0]))


def _check_something_stays(
    options: Options, inputs: Sequence[Input], plan: BatchPlan | PackPlan | None, runner: Runner
) -> None:
    """Reads up to the first sample that stays. An endless stream needs one of every source."""
    limited = plan if isinstance(plan, BatchPlan) and plan.options.max_length is not None else None

    def staying(xp: Backend, block: Block) -> Array:
        if limited is None:
            return block.keys
        return xp.flatnonzero(limited.kept(xp, measure(xp, limited.fields, block)))

    shard = (options.shard or (0, 1)) if options.epochs is None else (0, 1)
    inputs = [one for one in inputs if one.shard(*shard)]

    def keeps_any(one: Input) -> bool:
        if one.counted and not limited:
            return True
        own = runner if one.calls_function else NumpyRunner()
        return any(map(len, own.numbers(one, one.shard(*shard), staying, 1)))

    for group in [[one] for one in inputs] if options.epochs is None else [inputs]:
        if group and not any(map(keeps_any, group)):
            lengths = [f"max_length={limited.options.max_length}"] if limited else []
            raise nothing_stays(group, runner, *lengths, shard=shard)


def _extents(fields: Sequence[FieldSpec], xp: Backend, block: Block) -> Array:
    return measure(xp, fields, block)


def _unchanged(example: Tree) -> Tree:
    return example
