"""Makes the `Plan` for some `Options`, and refuses at the call whatever cannot work.

That has two parts, since a process may learn its shard only when its job starts. `draft` binds the
steps and chooses the buckets, and `Draft.plan` settles the rest for one shard.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Sequence

from tfds_seqfeat.arrays.backend import Array, Backend, Tree
from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.options import Batching, Packing
from tfds_seqfeat.batching.packing import PackPlan
from tfds_seqfeat.batching.survey import Sizes
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.contents import Plain
from tfds_seqfeat.data.padding import measure
from tfds_seqfeat.data.spec import FieldSpec, Schema
from tfds_seqfeat.features.leaves import Leaf
from tfds_seqfeat.pipeline import batch_steps, jobs, step_list
from tfds_seqfeat.pipeline.binding import bind_sources, nothing_stays
from tfds_seqfeat.pipeline.inputs import Input, leading
from tfds_seqfeat.pipeline.jobs import Shard
from tfds_seqfeat.pipeline.labels import LabelsAhead
from tfds_seqfeat.pipeline.lengths import Counting, pass_length
from tfds_seqfeat.pipeline.options import Options
from tfds_seqfeat.pipeline.plan import (
    Decoding,
    Engine,
    Fetching,
    Grouping,
    Plan,
    Route,
    Sharing,
    Shuffling,
    WorkerSharing,
)
from tfds_seqfeat.pipeline.reader import NumpyRunner, Runner
from tfds_seqfeat.pipeline.step_list import Placed
from tfds_seqfeat.pipeline.surveys import survey_of
from tfds_seqfeat.steps.functions import Map
from tfds_seqfeat.storage.index import index_of
from tfds_seqfeat.storage.splits import FILES_AT_ONCE

_PAGE_BYTES, _MOST_BYTES_TO_SEARCH = 4 << 10, 1 << 30


def make_plan(options: Options) -> Plan:
    """Plans for NumPy, in the job that this process is in now."""
    shard = jobs.current().shard() if options.shard == "auto" else options.shard
    return draft(options, NumpyRunner()).plan(Engine.NUMPY, shard)


def draft(options: Options, runner: Runner) -> Draft:
    """`runner` runs users' functions."""
    binder = bind_sources(options, runner)
    steps = step_list.shared_steps(options.clip, options.resize, options.transform, binder.schema)
    steps, on_batches = batch_steps.split_steps(steps, options.batching)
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
        binder.add(Placed(Map(_unchanged, decode=False, concurrent=True), "decoders"))
    for placed in on_batches:
        binder.add(placed)
    if last_function is None:
        binder.check_roles(binder.roles)
    inputs, schema, steps_identity = binder.inputs, binder.schema, binder.steps
    if any(source.windows and not source.pools_in_graph for source in inputs):
        schema = schema.with_fields(map(_resampled_in_numpy, schema.fields))
    batching: BatchPlan | PackPlan | None = None
    if isinstance(options.batching, Batching):
        batching = batch_plan(
            options.batch_size, options.batching, inputs, schema, runner, steps_identity
        )
    elif isinstance(options.batching, Packing):
        batching = pack_plan(options.batching, inputs, schema, runner, steps_identity)
    made = Draft(options, runner, tuple(inputs), schema, steps_identity, last_function, batching)
    if options.epochs is not None:
        made.check_something_stays(inputs, (0, 1))
    return made


@dataclasses.dataclass(frozen=True)
class Draft:
    """The part of a plan that is the same for every shard.

    Attributes:
        runner: Runs users' functions.
        steps: Describes the steps, alike in every process.
    """

    options: Options
    runner: Runner
    inputs: tuple[Input, ...]
    schema: Schema
    steps: str
    last_function: tuple[Map, str] | None
    batching: BatchPlan | PackPlan | None

    def plan(
        self, engine: Engine, chosen: Shard | None, counting: Counting = Counting.WHERE_CHEAP
    ) -> Plan:
        """`chosen` is the shard, unless the caller gave none."""
        options, shard, config = self.options, chosen or (0, 1), self.options.read_config
        if options.epochs is None:
            self._check_endless(shard)
        own_labels = self._labels_ahead(shard)
        length = pass_length(
            options,
            self.inputs,
            self.batching,
            shard,
            counting,
            lambda i: own_labels if i == shard[0] else self._labels_ahead((i, shard[1])),
        )
        inputs, grouping = tuple(self._with_index(x, shard) for x in self.inputs), self._grouping()
        routes = []
        for one in inputs:
            fetching = Fetching.ELEMENTS if one.index else Fetching.RECORDS
            # Telling labels ahead takes a pass over the data. A pool is read whole in any case.
            is_worth_it = length.batches is not None or self._is_cheap_to_pass(one, counting)
            tells = grouping is Grouping.BY_HEADERS and is_worth_it and not one.why_uncounted
            labels = own_labels[one.number] if tells and (one.index or not one.windows) else None
            routes.append(
                Route(one.shard(*shard), fetching, self._shuffling(engine, one, shard), labels)
            )
        splits_samples = grouping is Grouping.BY_FUNCTION or any(
            (one.calls_function and one.why_uncounted) or (one.windows and one.windows.uncounted)
            for one in inputs
        )
        return Plan(
            engine=engine,
            inputs=inputs,
            routes=tuple(routes),
            schema=self.schema,
            decoding=tuple(_decoding(engine, field) for field in self.schema.fields),
            last_function=self.last_function,
            batch_size=options.batch_size,
            batching=self.batching,
            grouping=grouping,
            length=length,
            shard=shard,
            sharing=Sharing.SHARD if chosen else self._sharing_without_shard(engine),
            worker_sharing=(
                WorkerSharing.SPLIT_SAMPLES if splits_samples else WorkerSharing.TAKE_TURNS
            ),
            shuffle=options.shuffle,
            reshuffle=not config or config.shuffle_reshuffle_each_iteration is not False,
            seed=options.seed,
            epochs=options.epochs,
            first_epoch=options.first_epoch,
            supervised_keys=inputs[0].split.supervised_keys if options.as_supervised else None,
            read_config=config,
            identity=self._identity(engine, inputs, shard[1]),
            fingerprints=tuple(digest for one in inputs for digest in _fingerprints(one)),
        )

    def check_something_stays(self, inputs: Sequence[Input], shard: Shard) -> None:
        """Reads up to the first sample that stays of any of these sources."""
        limited = self.batching if isinstance(self.batching, BatchPlan) else None
        limited = limited if limited and limited.options.max_length is not None else None

        def staying(xp: Backend, block: Block) -> Array:
            if limited is None:
                return block.keys
            return xp.flatnonzero(limited.kept(xp, measure(xp, limited.fields, block)))

        def keeps_any(one: Input) -> bool:
            if not (one.why_uncounted or limited):
                return True
            runner = self.runner if one.calls_function else NumpyRunner()
            return any(map(len, runner.numbers(one, one.shard(*shard), staying, 1)))

        inputs = [one for one in inputs if one.shard(*shard)]
        if inputs and not any(map(keeps_any, inputs)):
            lengths = [f"max_length={limited.options.max_length}"] if limited else []
            raise nothing_stays(inputs, self.runner, *lengths, shard=shard)

    def _check_endless(self, shard: Shard) -> None:
        """An endless stream would wait for ever on a source of which nothing stays."""
        for one in self.inputs:
            self.check_something_stays([one], shard)
        if not any(one.shard(*shard) for one in self.inputs):
            raise ValueError(
                f"epochs=None would never give a batch: shard {shard[0]} of {shard[1]} holds no "
                f"example. Use fewer shards, or a larger split."
            )

    def _labels_ahead(self, shard: Shard) -> list[LabelsAhead]:
        if self.batching is None:
            return []
        return [LabelsAhead(one, self.batching, shard, self.steps) for one in self.inputs]

    def _is_cheap_to_pass(self, one: Input, counting: Counting) -> bool:
        """Small data has been read already. A trainer's loader will wait for local data."""
        is_small = self.batching is not None and self.batching.surveys[one.number].small
        return is_small or (counting > Counting.WHERE_CHEAP and not one.split.remote_files)

    def _with_index(self, one: Input, shard: Shard) -> Input:
        """Has a source whose first stages pick a few elements of large records fetch only those."""
        has_buckets = isinstance(self.batching, BatchPlan) and self.batching.keyed
        if has_buckets and one.sizes is Sizes.CLIPPED:
            return one  # Its bucket depends on all its elements.
        if not (one.picking_stages and self.options.indexes_clips(one.split.record_bytes)):
            return one
        return dataclasses.replace(one, index=index_of(one.split, one.shard(*shard), one.leaves))

    def _shuffling(self, engine: Engine, one: Input, shard: Shard) -> Shuffling:
        if not self.options.shuffle:
            return Shuffling.NONE
        if one.windows and not one.index:
            return Shuffling.POOL
        if engine is Engine.NUMPY:
            jumps_anywhere = one.index or _jumps_anywhere(one, shard)
            return Shuffling.UNIFORM if jumps_anywhere else Shuffling.ROUNDS
        if one.index:
            return Shuffling.UNIFORM
        is_clipped = any(stage.shortens for stage in leading(one.stages))
        return Shuffling.BUFFER_OF_CLIPS if is_clipped else Shuffling.BUFFER

    def _grouping(self) -> Grouping:
        filters = any(stage.drops for one in self.inputs for stage in one.stages)
        if not (filters or (self.batching and self.batching.keyed)):
            return Grouping.IN_ORDER
        by_function = any(one.calls_function for one in self.inputs)
        return Grouping.BY_FUNCTION if by_function else Grouping.BY_HEADERS

    def _sharing_without_shard(self, engine: Engine) -> Sharing:
        if engine is Engine.NUMPY:
            return Sharing.NOBODY
        # The service hands out the elements of a dataset's source, which must then be the files.
        first, *others = self.inputs
        is_one_plain_pass = self.options.epochs == 1 and not (others or first.windows)
        adds_batches = getattr(self.options.batching, "batch_count_multiple", None)
        by_files = is_one_plain_pass and not adds_batches and first.split.file_format == "tfrecord"
        return Sharing.SERVICE if engine is Engine.PURE_GRAPH and by_files else Sharing.STRATEGY

    def _identity(self, engine: Engine, inputs: Sequence[Input], shards: int) -> str:
        options = self.options
        sources = [
            (one.split.identity, one.weight, [leaf.path for leaf in one.leaves])
            for one in self.inputs
        ]
        # A copy of the data in another place may be read in another order.
        orders = [
            (
                self._shuffling(engine, one, (0, shards)).name,
                one.windows and (one.windows.pool, bool(one.split.remote_files)),
            )
            for one in inputs
        ]
        batching = (options.batch_size, options.batching, options.epochs is None)
        return repr((sources, self.steps, batching, orders, shards))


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
    if on_batches := inputs[0].batch_stages:  # Only `padded_shapes` can then bound an axis.
        extents = functools.partial(_no_extents, width)
    what = repr((steps, [field.dims for field in schema.fields]))
    surveys = [survey_of(one, runner, extents, width, what) for one in inputs]
    batching = BatchPlan(schema.fields, batch_size, options, surveys)
    if options.static_shapes:
        batch_steps.check_largest("static_shapes", on_batches, batching)
    return batching


def pack_plan(
    options: Packing, inputs: Sequence[Input], schema: Schema, runner: Runner, steps: str
) -> PackPlan:
    packing = PackPlan(schema.fields, options)
    patches = functools.partial(_patches, packing)
    what = repr((steps, options.field, options.patch_size))
    packing.fit([survey_of(one, runner, patches, 1, what) for one in inputs])
    return packing


def _jumps_anywhere(source: Input, shard: Shard) -> bool:
    """Says whether whole records can be read in any order, at about the cost of file order."""
    split = source.split
    if split.file_format != "tfrecord":
        return split.file_format == "array_record"
    if split.remote_files:  # So many are fetched side by side in any case.
        return len(split.files) <= FILES_AT_ONCE
    # To find records that are smaller than a page, a disk has to read them all.
    shard_bytes = len(source.shard(*shard)) * split.record_bytes
    return split.record_bytes >= _PAGE_BYTES or shard_bytes <= _MOST_BYTES_TO_SEARCH


def _fingerprints(source: Input) -> list[str | None]:
    stages = (*source.stages_ahead, *source.all_stages)
    digests = [stage.fingerprint for stage in stages if stage.calls_function]
    if source.results and source.windows:  # A position means another sample if any count differs.
        digests.append(hashlib.sha256(source.windows.starts.tobytes()).hexdigest()[:16])
    return digests


def _resampled_in_numpy(field: FieldSpec) -> FieldSpec:
    """Where a graph gets its samples from Python anyway, it may as well use the faster painter."""
    content = field.content
    if not (isinstance(content, Images) and content.interpolation) or content.needs_numpy_for:
        return field
    return dataclasses.replace(
        field, content=dataclasses.replace(content, needs_numpy_for="Windows")
    )


def _decoding(engine: Engine, field: FieldSpec) -> Decoding:
    content = field.content
    if isinstance(content, Leaf):
        return Decoding.BY_CONNECTOR
    if isinstance(content, Images) and content.needs_numpy_for and engine is not Engine.NUMPY:
        return Decoding.BY_PAINTER
    if isinstance(content, Images) and (content.spec.headers or content.spec.files):
        return Decoding.IN_BATCH
    if field.lies_in:
        return Decoding.MOVED
    return Decoding.NONE if isinstance(content, Plain) else Decoding.FOR_FUNCTION


def _extents(fields: Sequence[FieldSpec], xp: Backend, block: Block) -> Array:
    return measure(xp, fields, block)


def _no_extents(width: int, xp: Backend, block: Block) -> Array:
    return xp.zeros([block.count(xp), width], "int32")


def _patches(packing: PackPlan, xp: Backend, block: Block) -> Array:
    return packing.patches(xp, block.columns)[:, None]


def _unchanged(example: Tree) -> Tree:
    return example
