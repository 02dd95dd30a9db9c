"""Makes the `Plan` for some `Options`, and refuses at the call whatever cannot work.

That has two parts, since a process may learn its shard only when its job starts. `draft` binds the
steps and chooses the buckets, and `Draft.plan` settles the rest for one shard.
"""

import dataclasses
import hashlib
from collections.abc import Sequence

from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.options import Batching, Packing
from tfds_seqfeat.batching.packing import PackPlan
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data.contents import Plain
from tfds_seqfeat.data.spec import FieldSpec, Schema
from tfds_seqfeat.features.leaves import Leaf
from tfds_seqfeat.pipeline import emptiness, jobs, routing, shorthand
from tfds_seqfeat.pipeline.batch_planning import batch_plan, pack_plan
from tfds_seqfeat.pipeline.jobs import Shard
from tfds_seqfeat.pipeline.labels import LabelsAhead
from tfds_seqfeat.pipeline.lengths import Counting, pass_length
from tfds_seqfeat.pipeline.options import Options
from tfds_seqfeat.pipeline.plan import Decoding, Engine, Grouping, Plan, Sharing, WorkerSharing
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.pipeline.step_chain import StepChain, open_sources
from tfds_seqfeat.pipeline.step_list import Placed, split_steps
from tfds_seqfeat.pipeline.trials import FunctionRunner, NumpyFunctionRunner
from tfds_seqfeat.steps.functions import Map


def make_plan(options: Options) -> Plan:
    """Plans for NumPy, in the job that this process is in now."""
    shard = jobs.current().shard() if options.shard == "auto" else options.shard
    return draft(options, NumpyFunctionRunner()).plan(Engine.NUMPY, shard)


def draft(options: Options, runner: FunctionRunner) -> Draft:
    """Plans all that is the same for every shard. `runner` tries users' functions meanwhile."""
    chain = open_sources(options, runner)
    last_function = _bind_shared_steps(chain, options)
    sources, schema, steps = chain.sources, chain.schema, chain.steps_identity
    if any(source.expansion and not source.pools_in_graph for source in sources):
        schema = schema.with_fields(map(_resampled_in_numpy, schema.fields))
    # Packed images have little padding, so reused memory would gain them nothing.
    if not (options.wants_pure_graph or isinstance(options.batching, Packing)):
        schema = schema.with_fields(map(_with_either_painter, schema.fields))
    batching: BatchPlan | PackPlan | None = None
    if isinstance(options.batching, Batching):
        batching = batch_plan(options.batch_size, options.batching, sources, schema, runner, steps)
    elif isinstance(options.batching, Packing):
        batching = pack_plan(options.batching, sources, schema, runner, steps)
    if options.epochs is not None:
        emptiness.check_something_stays(sources, batching, runner)
    return Draft(options, runner, tuple(sources), schema, steps, last_function, batching)


def _bind_shared_steps(chain: StepChain, options: Options) -> tuple[Map, str] | None:
    """Adds the reader's own steps to the chain, except for `Plan.last_function`, which it gives."""
    steps = shorthand.shared_steps(options, chain)
    steps, on_batches = split_steps(steps, options.batching)
    last_function = None
    if options.batching is None and steps and isinstance(steps[-1].step, Map):
        last_function = (steps[-1].step, steps.pop().place)
    # `padded_shapes` declares what the last function returns. An earlier one's arrays must reach
    # the next function as they were returned.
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
    return last_function


@dataclasses.dataclass(frozen=True)
class Draft:
    """The part of a plan that is the same for every shard. `Plan` documents most attributes.

    Attributes:
        runner: Tries users' functions.
        steps_identity: Describes the steps, alike in every process.
    """

    options: Options
    runner: FunctionRunner
    sources: tuple[PlannedSource, ...]
    schema: Schema
    steps_identity: str
    last_function: tuple[Map, str] | None
    batching: BatchPlan | PackPlan | None

    def plan(
        self, engine: Engine, chosen: Shard | None, counting: Counting = Counting.WHERE_CHEAP
    ) -> Plan:
        """Completes the plan for the `chosen` shard, which is None if the caller gave none."""
        options, shard, config = self.options, chosen or (0, 1), self.options.read_config
        if options.epochs is None:
            emptiness.check_endless(self.sources, self.batching, self.runner, shard)
        own_labels = self._labels_ahead(shard)
        length = pass_length(
            options,
            self.sources,
            self.batching,
            shard,
            counting,
            lambda i: own_labels if i == shard[0] else self._labels_ahead((i, shard[1])),
        )
        sources = tuple(routing.with_index(x, options, self.batching, shard) for x in self.sources)
        grouping, routes = self._grouping(), []
        for source in sources:
            can_tell = grouping is Grouping.BY_HEADERS and not (source.why_uncounted or source.pool)
            # Telling labels ahead takes a pass over the data, unless counting has made one.
            is_cheap = length.batches is not None or self._is_cheap_to_pass(source, counting)
            labels = own_labels[source.number] if can_tell and is_cheap else None
            routes.append(routing.route_of(source, options, engine, shard, labels))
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
            worker_sharing=self._worker_sharing(grouping),
            shuffle=options.shuffle,
            reshuffle=not config or config.shuffle_reshuffle_each_iteration is not False,
            seed=options.seed,
            epochs=options.epochs,
            first_epoch=options.first_epoch,
            supervised_keys=sources[0].split.supervised_keys if options.as_supervised else None,
            read_config=config,
            identity=self._identity(sources, engine, shard[1]),
            fingerprints=tuple(digest for source in sources for digest in _fingerprints(source)),
        )

    def _labels_ahead(self, shard: Shard) -> list[LabelsAhead]:
        if self.batching is None:
            return []
        return [
            LabelsAhead(source, self.batching, shard, self.steps_identity)
            for source in self.sources
        ]

    def _is_cheap_to_pass(self, source: PlannedSource, counting: Counting) -> bool:
        """Small data has been read already. A trainer's loader will wait for local data."""
        is_small = self.batching is not None and self.batching.surveys[source.number].small
        return is_small or (counting > Counting.WHERE_CHEAP and not source.split.remote_files)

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

    def _worker_sharing(self, grouping: Grouping) -> WorkerSharing:
        cannot_agree = grouping is Grouping.BY_FUNCTION or any(
            (source.calls_function and source.why_uncounted)
            or (source.expansion and source.expansion.uncounted)
            for source in self.sources
        )
        return WorkerSharing.SPLIT_SAMPLES if cannot_agree else WorkerSharing.TAKE_TURNS

    def _identity(self, sources: Sequence[PlannedSource], engine: Engine, shards: int) -> str:
        """Is alike in every process, so that a saved state is refused by any other pipeline."""
        options = self.options
        data = [
            (source.split.identity, source.weight, [leaf.path for leaf in source.leaves])
            for source in sources
        ]
        # A copy of the data in another place may be read in another order.
        orders = [
            (
                routing.shuffling_of(source, options, engine, (0, shards)).name,
                source.expansion and (source.pool, bool(source.split.remote_files)),
            )
            for source in sources
        ]
        batching = (options.batch_size, options.batching, options.epochs is None)
        return repr((data, self.steps_identity, batching, orders, shards))


def _fingerprints(source: PlannedSource) -> list[str | None]:
    stages = (*source.stages_ahead, *source.all_stages)
    digests = [stage.fingerprint for stage in stages if stage.calls_function]
    if source.results and source.expansion:
        # A position means another sample if any example's count differs.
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


def _with_either_painter(field: FieldSpec) -> FieldSpec:
    """Only blending differs between the painters. Without it, the faster may take each batch."""
    content = field.content
    if not isinstance(content, Images) or content.interpolation not in (None, "nearest"):
        return field
    return dataclasses.replace(field, content=dataclasses.replace(content, may_use_numpy=True))


def _decoding(engine: Engine, field: FieldSpec) -> Decoding:
    content = field.content
    if isinstance(content, Leaf):
        return Decoding.BY_CONNECTOR
    if isinstance(content, Images):
        if content.needs_numpy_for and engine is not Engine.NUMPY:
            return Decoding.BY_PAINTER
        has_choice = content.may_use_numpy and engine is Engine.GRAPH
        if content.spec.headers or content.spec.files:
            return Decoding.BY_EITHER if has_choice else Decoding.IN_BATCH
        return Decoding.FOR_FUNCTION_BY_EITHER if has_choice else Decoding.FOR_FUNCTION
    if field.lies_in:
        return Decoding.MOVED
    return Decoding.NONE if isinstance(content, Plain) else Decoding.FOR_FUNCTION


def _unchanged(example: object) -> object:
    return example
