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
from tfds_seqfeat.pipeline.block_reader import FunctionRunner, NumpyFunctionRunner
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
from tfds_seqfeat.pipeline.planned_source import PlannedSource, leading
from tfds_seqfeat.pipeline.step_chain import nothing_stays, open_sources
from tfds_seqfeat.pipeline.step_list import Placed
from tfds_seqfeat.pipeline.surveys import survey_of
from tfds_seqfeat.steps.functions import Map
from tfds_seqfeat.storage.index import index_of
from tfds_seqfeat.storage.splits import FILES_AT_ONCE

_PAGE_BYTES, _MOST_BYTES_TO_SEARCH = 4 << 10, 1 << 30


def make_plan(options: Options) -> Plan:
    """Plans for NumPy, in the job that this process is in now."""
    shard = jobs.current().shard() if options.shard == "auto" else options.shard
    return draft(options, NumpyFunctionRunner()).plan(Engine.NUMPY, shard)


def draft(options: Options, runner: FunctionRunner) -> Draft:
    """`runner` runs users' functions."""
    chain = open_sources(options, runner)
    steps = step_list.shared_steps(options.clip, options.resize, options.transform, chain.schema)
    steps, on_batches = batch_steps.split_steps(steps, options.batching)
    last_function = None
    if options.batching is None and steps and isinstance(steps[-1].step, Map):
        last_function = (steps[-1].step, steps.pop().place)
    # An earlier function's arrays must reach the next function as they were returned.
    last_map = next((x for x in reversed(steps) if isinstance(x.step, Map)), None)
    padded_shapes = getattr(options.batching, "padded_shapes", None)
    for placed in steps:
        chain.add(placed, padded_shapes if placed is last_map else None)
    if options.batching is not None and any(field.opaque for field in chain.schema.fields):
        # Only running a custom decoder shows what it gives.
        chain.add(Placed(Map(_unchanged, decode=False, concurrent=True), "decoders"))
    for placed in on_batches:
        chain.add(placed)
    if last_function is None:
        chain.check_roles(chain.roles)
    sources, schema, steps_identity = chain.sources, chain.schema, chain.steps
    if any(source.expansion and not source.pools_in_graph for source in sources):
        schema = schema.with_fields(map(_resampled_in_numpy, schema.fields))
    batching: BatchPlan | PackPlan | None = None
    if isinstance(options.batching, Batching):
        batching = batch_plan(
            options.batch_size, options.batching, sources, schema, runner, steps_identity
        )
    elif isinstance(options.batching, Packing):
        batching = pack_plan(options.batching, sources, schema, runner, steps_identity)
    made = Draft(options, runner, tuple(sources), schema, steps_identity, last_function, batching)
    if options.epochs is not None:
        made.check_something_stays(sources, (0, 1))
    return made


@dataclasses.dataclass(frozen=True)
class Draft:
    """The part of a plan that is the same for every shard.

    Attributes:
        runner: Runs users' functions.
        steps: Describes the steps, alike in every process.
    """

    options: Options
    runner: FunctionRunner
    sources: tuple[PlannedSource, ...]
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
            self.sources,
            self.batching,
            shard,
            counting,
            lambda i: own_labels if i == shard[0] else self._labels_ahead((i, shard[1])),
        )
        sources, grouping = (
            tuple(self._with_index(x, shard) for x in self.sources),
            self._grouping(),
        )
        routes = []
        for source in sources:
            fetching = Fetching.ELEMENTS if source.index else Fetching.RECORDS
            # Telling labels ahead takes a pass over the data. A pool is read whole in any case.
            is_worth_it = length.batches is not None or self._is_cheap_to_pass(source, counting)
            tells = grouping is Grouping.BY_HEADERS and is_worth_it and not source.why_uncounted
            labels = (
                own_labels[source.number]
                if tells and (source.index or not source.expansion)
                else None
            )
            routes.append(
                Route(
                    source.shard(*shard), fetching, self._shuffling(engine, source, shard), labels
                )
            )
        splits_samples = grouping is Grouping.BY_FUNCTION or any(
            (source.calls_function and source.why_uncounted)
            or (source.expansion and source.expansion.uncounted)
            for source in sources
        )
        return Plan(
            engine=engine,
            sources=sources,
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
            supervised_keys=sources[0].split.supervised_keys if options.as_supervised else None,
            read_config=config,
            identity=self._identity(engine, sources, shard[1]),
            fingerprints=tuple(digest for source in sources for digest in _fingerprints(source)),
        )

    def check_something_stays(self, sources: Sequence[PlannedSource], shard: Shard) -> None:
        """Reads up to the first sample that stays of any of these sources."""
        limited = self.batching if isinstance(self.batching, BatchPlan) else None
        limited = limited if limited and limited.options.max_length is not None else None

        def staying(xp: Backend, block: Block) -> Array:
            if limited is None:
                return block.keys
            return xp.flatnonzero(limited.kept(xp, measure(xp, limited.fields, block)))

        def keeps_any(source: PlannedSource) -> bool:
            if not (source.why_uncounted or limited):
                return True
            runner = self.runner if source.calls_function else NumpyFunctionRunner()
            return any(map(len, runner.numbers(source, source.shard(*shard), staying, 1)))

        sources = [source for source in sources if source.shard(*shard)]
        if sources and not any(map(keeps_any, sources)):
            lengths = [f"max_length={limited.options.max_length}"] if limited else []
            raise nothing_stays(sources, self.runner, *lengths, shard=shard)

    def _check_endless(self, shard: Shard) -> None:
        """An endless stream would wait for ever on a source of which nothing stays."""
        for source in self.sources:
            self.check_something_stays([source], shard)
        if not any(source.shard(*shard) for source in self.sources):
            raise ValueError(
                f"epochs=None would never give a batch: shard {shard[0]} of {shard[1]} holds no "
                f"example. Use fewer shards, or a larger split."
            )

    def _labels_ahead(self, shard: Shard) -> list[LabelsAhead]:
        if self.batching is None:
            return []
        return [LabelsAhead(source, self.batching, shard, self.steps) for source in self.sources]

    def _is_cheap_to_pass(self, source: PlannedSource, counting: Counting) -> bool:
        """Small data has been read already. A trainer's loader will wait for local data."""
        is_small = self.batching is not None and self.batching.surveys[source.number].small
        return is_small or (counting > Counting.WHERE_CHEAP and not source.split.remote_files)

    def _with_index(self, source: PlannedSource, shard: Shard) -> PlannedSource:
        """Has a source whose first stages pick a few elements of large records fetch only those."""
        has_buckets = isinstance(self.batching, BatchPlan) and self.batching.keyed
        if has_buckets and source.sizes is Sizes.CLIPPED:
            return source  # Its bucket depends on all its elements.
        if not (source.picking_stages and self.options.indexes_clips(source.split.record_bytes)):
            return source
        return dataclasses.replace(
            source, index=index_of(source.split, source.shard(*shard), source.leaves)
        )

    def _shuffling(self, engine: Engine, source: PlannedSource, shard: Shard) -> Shuffling:
        if not self.options.shuffle:
            return Shuffling.NONE
        if source.expansion and not source.index:
            return Shuffling.POOL
        if engine is Engine.NUMPY:
            jumps_anywhere = source.index or _jumps_anywhere(source, shard)
            return Shuffling.UNIFORM if jumps_anywhere else Shuffling.ROUNDS
        if source.index:
            return Shuffling.UNIFORM
        is_clipped = any(stage.shortens for stage in leading(source.stages))
        return Shuffling.BUFFER_OF_CLIPS if is_clipped else Shuffling.BUFFER

    def _grouping(self) -> Grouping:
        filters = any(stage.drops for source in self.sources for stage in source.stages)
        if not (filters or (self.batching and self.batching.keyed)):
            return Grouping.IN_ORDER
        by_function = any(source.calls_function for source in self.sources)
        return Grouping.BY_FUNCTION if by_function else Grouping.BY_HEADERS

    def _sharing_without_shard(self, engine: Engine) -> Sharing:
        if engine is Engine.NUMPY:
            return Sharing.NOBODY
        # The service hands out the elements of a dataset's source, which must then be the files.
        first, *others = self.sources
        is_one_plain_pass = self.options.epochs == 1 and not (others or first.expansion)
        adds_batches = getattr(self.options.batching, "batch_count_multiple", None)
        by_files = is_one_plain_pass and not adds_batches and first.split.file_format == "tfrecord"
        return Sharing.SERVICE if engine is Engine.PURE_GRAPH and by_files else Sharing.STRATEGY

    def _identity(self, engine: Engine, sources: Sequence[PlannedSource], shards: int) -> str:
        options = self.options
        data = [
            (source.split.identity, source.weight, [leaf.path for leaf in source.leaves])
            for source in self.sources
        ]
        # A copy of the data in another place may be read in another order.
        orders = [
            (
                self._shuffling(engine, source, (0, shards)).name,
                source.expansion and (source.expansion.pool, bool(source.split.remote_files)),
            )
            for source in sources
        ]
        batching = (options.batch_size, options.batching, options.epochs is None)
        return repr((data, self.steps, batching, orders, shards))


def batch_plan(
    batch_size: int | None,
    options: Batching,
    sources: Sequence[PlannedSource],
    schema: Schema,
    runner: FunctionRunner,
    steps: str,
) -> BatchPlan:
    """`steps` describes the steps, so that what the surveys learn can be kept."""
    width = sum(len(field.unknown_axes) for field in schema.fields)
    extents = functools.partial(_extents, schema.fields)
    if on_batches := sources[0].batch_stages:  # Only `padded_shapes` can then bound an axis.
        extents = functools.partial(_no_extents, width)
    what = repr((steps, [field.dims for field in schema.fields]))
    surveys = [survey_of(source, runner, extents, width, what) for source in sources]
    batching = BatchPlan(schema.fields, batch_size, options, surveys)
    if options.static_shapes:
        batch_steps.check_largest("static_shapes", on_batches, batching)
    return batching


def pack_plan(
    options: Packing,
    sources: Sequence[PlannedSource],
    schema: Schema,
    runner: FunctionRunner,
    steps: str,
) -> PackPlan:
    packing = PackPlan(schema.fields, options)
    patches = functools.partial(_patches, packing)
    what = repr((steps, options.field, options.patch_size))
    packing.fit([survey_of(source, runner, patches, 1, what) for source in sources])
    return packing


def _jumps_anywhere(source: PlannedSource, shard: Shard) -> bool:
    """Says whether whole records can be read in any order, at about the cost of file order."""
    split = source.split
    if split.file_format != "tfrecord":
        return split.file_format == "array_record"
    if split.remote_files:  # So many are fetched side by side in any case.
        return len(split.files) <= FILES_AT_ONCE
    # To find records that are smaller than a page, a disk has to read them all.
    shard_bytes = len(source.shard(*shard)) * split.record_bytes
    return split.record_bytes >= _PAGE_BYTES or shard_bytes <= _MOST_BYTES_TO_SEARCH


def _fingerprints(source: PlannedSource) -> list[str | None]:
    stages = (*source.stages_ahead, *source.all_stages)
    digests = [stage.fingerprint for stage in stages if stage.calls_function]
    if source.results and source.expansion:  # A position means another sample if any count differs.
        digests.append(hashlib.sha256(source.expansion.starts.tobytes()).hexdigest()[:16])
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
