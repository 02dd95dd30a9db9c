"""Opens a reader's sources, and binds their own steps and then the shared ones to them."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

from tfds_seqfeat.arrays.backend import Backend
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.paths import select
from tfds_seqfeat.data.role import Role
from tfds_seqfeat.data.spec import Schema
from tfds_seqfeat.features.leaves import walk
from tfds_seqfeat.pipeline import mixing
from tfds_seqfeat.pipeline.conform import Conform
from tfds_seqfeat.pipeline.emptiness import nothing_stays
from tfds_seqfeat.pipeline.expansion import counting, example_steps
from tfds_seqfeat.pipeline.options import Options, Source
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.pipeline.roles import checked_roles, with_roles
from tfds_seqfeat.pipeline.step_list import Placed, source_steps
from tfds_seqfeat.pipeline.stored_schema import fields_to_read
from tfds_seqfeat.pipeline.trials import FunctionRunner, NeedsPythonError, NumpyFunctionRunner
from tfds_seqfeat.steps.step import Expansion, Stage, Step, run
from tfds_seqfeat.storage.index import index_of
from tfds_seqfeat.storage.records import Records
from tfds_seqfeat.storage.splits import StoredSplit, open_split


@dataclasses.dataclass
class StepChain:
    """Binds steps one after another to sources that share a schema. It is each step's `Context`.

    Attributes:
        sources: The sources, with the stages so far.
        options: The reader's options.
        runner: Tries users' functions.
        roles: What `roles=` says, by path.
        steps_identity: Describes all steps so far, alike in every process.
        padded_shapes: That option, for the one step whose results it can declare.
        tries_pixels: Whether the step that is being bound needs its trial samples' images.
    """

    sources: list[PlannedSource]
    options: Options
    runner: FunctionRunner
    roles: Mapping[str, Role]
    steps_identity: str
    padded_shapes: object = None
    tries_pixels: bool = True

    @property
    def schema(self) -> Schema:
        first = self.sources[0]
        return first.batch_stages[-1].schema if first.batch_stages else first.schema

    @property
    def is_random(self) -> bool:
        return any(source.random for source in self.sources)

    def peek[T](self, call: Callable[[Backend, Block], T], runs_functions: bool = False) -> list[T]:
        sources = [
            dataclasses.replace(
                source, stages=tuple(x for x in source.stages if not x.keeps_values)
            )
            for source in self.sources
        ]
        if any(source.calls_function for source in sources):
            if not runs_functions:
                return []
            sources = [self._for_numpy(source) for source in self.sources]
        return NumpyFunctionRunner().trial(sources, self.sources[0].schema, self._as_batch(call))

    def trial[T](self, call: Callable[[Backend, Block], T]) -> list[T]:
        needs_images = self.tries_pixels or bool(self.sources[0].batch_stages)
        sources = [
            dataclasses.replace(source, needs_images=needs_images) for source in self.sources
        ]
        results = self.runner.trial(sources, sources[0].schema, self._as_batch(call))
        if not results and self.sources[0].why_uncounted:
            raise nothing_stays(self.sources, self.runner)
        return results

    def add(self, placed: Placed, padded_shapes: object = None) -> None:
        """Binds a step, and appends its stage to every source."""
        context = dataclasses.replace(
            self, padded_shapes=padded_shapes, tries_pixels=placed.step.tries_pixels
        )
        try:
            stage = placed.step.bind(context)
        except NeedsPythonError:
            raise ValueError(
                f"pure_graph=True, but {placed.step.identity()} runs Python, which no other "
                f"process can. Write it with TensorFlow's ops, or leave pure_graph out."
            ) from None
        schema, name = with_roles(stage.schema, self.roles, self.schema), placed.step.identity()
        stage = dataclasses.replace(stage, name=name, place=placed.place, schema=schema)
        self.steps_identity += repr((name, placed.place))
        self.sources = [self._with_stage(source, stage, placed.step) for source in self.sources]
        if self.options.wants_pure_graph:
            self._refuse_numpy_painter()

    def _with_stage(self, source: PlannedSource, stage: Stage, step: Step) -> PlannedSource:
        if step.joins_samples or source.batch_stages:
            return dataclasses.replace(source, batch_stages=(*source.batch_stages, stage))
        if isinstance(stage, Expansion):
            return counting.with_expansion(
                source, stage, self.options, self.runner, self.steps_identity
            )
        return source.with_stage(stage)

    def _for_numpy(self, source: PlannedSource) -> PlannedSource:
        """Gives the source with stages that take NumPy blocks, whatever their functions take."""

        def adapted(stages: tuple[Stage, ...], first: Schema) -> tuple[Stage, ...]:
            return tuple(map(self.runner.for_numpy, stages, [first, *(x.schema for x in stages)]))

        if expansion := source.expansion:
            before = adapted(expansion.before, source.example_schema)
            expansion = dataclasses.replace(expansion, before=before)
        stages = adapted(source.stages, source.schema_after(()))
        return dataclasses.replace(source, expansion=expansion, stages=stages)

    def _as_batch[T](self, call: Callable[[Backend, Block], T]) -> Callable[[Backend, Block], T]:
        """Has a sample that is tried pass the stages of batches first, as a batch of one."""
        return lambda xp, sample: call(xp, run(xp, self.sources[0].batch_stages, sample))

    def _refuse_numpy_painter(self) -> None:
        asked = "pure_graph=True" if self.options.pure_graph else "assert_cardinality=False"
        for path, step in self.sources[0].needs_numpy_painter.items():
            raise ValueError(
                f"{asked} asks for a graph with no Python in it, but {step} has {path} painted in "
                f"NumPy. Leave that step out, or give pure_graph=False."
            )

    def check_roles(self, roles: Mapping[str, Role]) -> None:
        """Refuses a path that no schema on the way has had."""
        stages = [
            stage for source in self.sources for stage in (*source.stages_ahead, *source.all_stages)
        ]
        schemas = [*(source.stored for source in self.sources), *(stage.schema for stage in stages)]
        for path in roles:
            select(sorted({known for schema in schemas for known in schema.paths}), path, "roles")


def open_sources(options: Options, runner: FunctionRunner) -> StepChain:
    """Opens each source, binds its own steps, and brings all sources to one schema.

    The chain that it gives is ready for the steps that they share.
    """
    weights, roles = options.sources(), checked_roles(options.roles)
    splits = [_open(source, options) for source in weights]
    # A path in the reader's `decoders` may be one that only some sources have.
    all_paths = sorted({leaf.path for split in splits for leaf in walk(split.features)})
    chains = []
    for number, ((given, weight), split) in enumerate(zip(weights.items(), splits, strict=True)):
        own_roles = checked_roles(given.roles)
        all_roles = {**roles, **own_roles}
        leaves, schema = fields_to_read(split, given, options, all_paths)
        stored = with_roles(schema, all_roles)
        source = PlannedSource(number, split, weight, leaves, options.adds_ids, stored)
        own_steps = source_steps(given.transform)
        source = _ready_to_expand(source, options.steps_of(given), options)
        decoded = "".join(repr(leaf.path) for leaf in leaves if leaf.decoder and given.decoders)
        chain = StepChain([source], options, runner, all_roles, repr(all_roles) + decoded)
        for placed in own_steps:
            chain.add(placed)
        chain.check_roles(own_roles)
        chains.append(chain)
    sources = _with_one_schema([chain.sources[0] for chain in chains], options)
    return StepChain(
        sources, options, runner, roles, repr([chain.steps_identity for chain in chains])
    )


def _ready_to_expand(
    source: PlannedSource, steps: Sequence[Step], options: Options
) -> PlannedSource:
    """If one of the steps will make many samples of each example, the earlier ones must know."""
    if not any(step.expands for step in steps):
        return source
    split = source.split
    uses_index = options.expands_in_python and example_steps.may_use_index(steps)
    return dataclasses.replace(
        source,
        index=index_of(split, range(split.size), source.leaves) if uses_index else None,
        awaits_expansion=True,
        starts_at_once=options.epochs is None and bool(split.remote_files),
    )


def _with_one_schema(sources: list[PlannedSource], options: Options) -> list[PlannedSource]:
    """Gives each source of a mixture a last stage, after which all have the same fields."""
    if len(sources) == 1:
        return sources
    names = [source.split.name for source in sources]
    schema = mixing.merged(names, [source.schema for source in sources], options.missing == "empty")
    return [
        source.with_stage(Conform(source.schema, schema=schema, positional=True))
        for source in sources
    ]


def _open(source: Source, options: Options) -> StoredSplit:
    config = options.read_config
    name = options.split if source.split is None else source.split
    split = open_split(source.source, name, source.data_dir or options.data_dir, config)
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
    return split
