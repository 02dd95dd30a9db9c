"""Compiles `Options` into a `Pipeline`, and refuses at the call whatever cannot work."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import tensorflow_datasets as tfds
import tree

from tfds_seqfeat.arrays.backend import Array, Backend, Tree
from tfds_seqfeat.batching import counts
from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.options import Batching, Packing
from tfds_seqfeat.batching.packing import PackPlan
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.padding import measure
from tfds_seqfeat.data.paths import select
from tfds_seqfeat.data.spec import FieldSpec, Schema
from tfds_seqfeat.features.leaves import Leaf
from tfds_seqfeat.pipeline import mixing, step_list, stored_schema
from tfds_seqfeat.pipeline.options import Options
from tfds_seqfeat.pipeline.pipeline import Input, Pipeline
from tfds_seqfeat.pipeline.reader import NumpyRunner, Runner
from tfds_seqfeat.pipeline.roles import checked_roles, with_roles
from tfds_seqfeat.pipeline.step_list import Placed
from tfds_seqfeat.pipeline.surveys import survey_of
from tfds_seqfeat.steps.functions import Map
from tfds_seqfeat.storage.record_layout import TFDS_ID
from tfds_seqfeat.storage.records import Records
from tfds_seqfeat.storage.splits import StoredSplit, open_split

T = TypeVar("T")


def compile_pipeline(options: Options, runner: Runner | None = None) -> Pipeline:
    """`runner` runs users' functions. The default runs them in NumPy."""
    runner, shard, config = runner or NumpyRunner(), options.shard or (0, 1), options.read_config
    inputs = [_open(options, n, *entry) for n, entry in enumerate(options.weights().items())]
    roles = checked_roles(options.roles)
    schemas = [with_roles(stored_schema.schema_of(one.leaves), roles) for one in inputs]
    binder = _Binder(
        inputs, mixing.merged([one.split.name for one in inputs], schemas), runner, roles
    )
    steps = [
        *step_list.clip_steps(options.clip, binder.schema),
        *step_list.resize_steps(options.resize, binder.schema),
        *step_list.transform_steps(options.transform),
    ]
    steps_identity = repr([roles, *((step.identity(), place) for step, place in steps)])
    last_function = None
    if options.batching is None and steps and isinstance(steps[-1].step, Map):
        last_function = (steps[-1].step, steps.pop().place)
    for placed in steps:
        binder.add(placed)
    if options.batching is not None and any(field.opaque for field in binder.schema.fields):
        # Only running a custom decoder shows what it gives.
        binder.add(Placed(Map(_unchanged, decode=False), "decoders"))
    if last_function is None:
        binder.check_roles()
    inputs, schema = binder.inputs, binder.schema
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
    batching = (options.batch_size, options.batching, options.epochs is None)
    return Pipeline(
        inputs=tuple(inputs),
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


@dataclasses.dataclass
class _Binder:
    """Binds steps one after another. It is the `Context` of each."""

    inputs: list[Input]
    schema: Schema
    runner: Runner
    roles: Mapping[str, str]

    @property
    def is_random(self) -> bool:
        return any(one.random for one in self.inputs)

    def check_roles(self) -> None:
        """Refuses a path that no schema on the way has had."""
        known = [leaf.path for one in self.inputs for leaf in one.leaves]
        known += [
            path for one in self.inputs for stage in one.stages for path in stage.schema.paths
        ]
        for path in self.roles:
            select(sorted(set(known)), path, "roles")

    def trial(self, call: Callable[[Backend, Block], T]) -> list[T]:
        results = self.runner.trial(self.inputs, self.schema, call)
        if not results and self.inputs[0].drops:
            raise _nothing_stays(self.inputs[0].drops, self.inputs)
        return results

    def add(self, placed: Placed) -> None:
        stage = placed.step.bind(self)
        schema = with_roles(stage.schema, self.roles)
        stage = dataclasses.replace(stage, place=placed.place, schema=schema)
        self.inputs = [dataclasses.replace(one, stages=(*one.stages, stage)) for one in self.inputs]
        self.schema = stage.schema


def _open(options: Options, number: int, source: Tree, weight: float) -> Input:
    config = options.read_config
    split = open_split(source, options.split, options.data_dir, config)
    if split.file_format == "parquet":
        Records(split).check_counts()
    if config and config.enable_ordering_guard and split.ordered:
        cycle = config.interleave_cycle_length  # TFDS marks it as unset with a string.
        if options.shuffle or not (isinstance(cycle, str) or cycle == 1):
            raise ValueError(
                f"{split.name} is an ordered dataset (disable_shuffling=True), which shuffle or "
                f"interleave_cycle_length would read out of order. If you mean that, give the "
                f"ReadConfig enable_ordering_guard=False."
            )
    leaves = stored_schema.leaves_of(split, options.decoders)
    if options.as_supervised:
        leaves = _supervised(options, split, leaves)
    with_ids = bool(config and config.add_tfds_id)
    ids = [Leaf(TFDS_ID, tfds.features.Text())] if with_ids else []
    return Input(number, split, weight, (*leaves, *ids), with_ids)


def _supervised(options: Options, split: StoredSplit, leaves: list[Leaf]) -> list[Leaf]:
    """Leaves out what is not delivered, unless a step or the packing may need it."""
    if not split.supervised_keys:
        raise ValueError(f"as_supervised=True, but {split.name} declares no supervised_keys.")
    needed = set(tree.flatten(split.supervised_keys))
    if missing := needed - {leaf.keys[0] for leaf in leaves}:
        raise ValueError(f"as_supervised=True needs {sorted(missing)}, which decoders leaves out.")
    if options.transform is not None or options.roles:
        return leaves
    named = [*(options.clip or ()), *(options.resize or ()), getattr(options.batching, "field", "")]
    needed |= {path.partition("/")[0] for path in named}
    known = {leaf.keys[0] for leaf in leaves}
    return [leaf for leaf in leaves if leaf.keys[0] in needed] if needed - {""} <= known else leaves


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
        if any(one.drops for one in inputs):
            return None
        return sum(len(one.split.shard_range(index, shard[1])) for one in inputs)

    if options.epochs is None:
        if not any(one.split.shard_range(*shard) for one in inputs):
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
    inputs = [one for one in inputs if one.split.shard_range(*shard)]

    def keeps_any(one: Input) -> bool:
        if not one.drops and not limited:
            return True
        own = runner if one.calls_function else NumpyRunner()
        return any(map(len, own.numbers(one, one.split.shard_range(*shard), staying, 1)))

    for group in [[one] for one in inputs] if options.epochs is None else [inputs]:
        if group and not any(map(keeps_any, group)):
            lengths = [f"max_length={limited.options.max_length}"] if limited else []
            raise _nothing_stays([*group[0].drops, *lengths], group)


def _nothing_stays(causes: Sequence[str], inputs: Sequence[Input]) -> ValueError:
    names = ", ".join(one.split.name for one in inputs)
    return ValueError(
        f"{' or '.join(causes)} drops every example that would be read of {names}. Loosen it, or "
        f"leave that source out."
    )


def _extents(fields: Sequence[FieldSpec], xp: Backend, block: Block) -> Array:
    return measure(xp, fields, block)


def _unchanged(example: Tree) -> Tree:
    return example
