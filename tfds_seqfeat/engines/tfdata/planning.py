"""Makes the plan of `sf.load`, for the job and the TensorFlow cluster that this process is in."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.arrays.backend import Backend
from tfds_seqfeat.arrays.tf_ops import graph
from tfds_seqfeat.data import draws
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.spec import Schema
from tfds_seqfeat.engines.tfdata import fetch, graph_pools, record_reading, rows
from tfds_seqfeat.engines.tfdata.dataset_ops import quick_map
from tfds_seqfeat.engines.tfdata.numpy_bridge import TracedStage, op_types
from tfds_seqfeat.engines.tfdata.samples import prepare
from tfds_seqfeat.pipeline import jobs
from tfds_seqfeat.pipeline.jobs import Shard
from tfds_seqfeat.pipeline.options import Options
from tfds_seqfeat.pipeline.plan import Engine, Plan
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.pipeline.planning import draft
from tfds_seqfeat.pipeline.trials import Measure, NeedsPythonError, NumpyFunctionRunner
from tfds_seqfeat.steps.step import Stage
from tfds_seqfeat.storage.splits import check_tensorflow_reads


@graph
def plan_for_graph(options: Options) -> Plan:
    schemes = tf.io.gfile.get_registered_schemes()
    for source in options.sources():
        # Python reads a store's examples for an expansion, unless the graph is pure.
        if not (options.expands_in_python and any(x.expands for x in options.steps_of(source))):
            check_tensorflow_reads(source.source, source.data_dir or options.data_dir, schemes)
    made = draft(options, GraphFunctionRunner(refuses_python=bool(options.pure_graph)))
    for split in (source.split for source in made.sources):
        if split.file_format == "array_record":
            raise ValueError(
                f"{split.name} is stored as array_record, which tf.data cannot read. Use "
                f"sf.load_numpy, or build it with file_format='tfrecord'."
            )
        if split.file_format == "parquet" and options.pure_graph:
            raise ValueError(
                f"pure_graph=True, but {split.name} is stored as parquet, which only Python can "
                f"read. Convert it to tfrecord, or leave pure_graph out."
            )
    is_pure = options.wants_pure_graph and all(
        x.split.file_format != "parquet" for x in made.sources
    )
    return made.plan(Engine.PURE_GRAPH if is_pure else Engine.GRAPH, _shard(options))


def check_job(options: Options) -> None:
    """Refuses a job whose processes would read the same data, or share it out twice."""
    jobs.check_keras_shards_nothing()
    if not in_cluster():
        jobs.check_sharded(options.shard, jobs.current())


def check_batches_stay_whole(options: Options) -> None:
    """A strategy cuts each array of a batch into equal parts, which tears an `sf.Ragged` apart."""
    config = options.read_config
    if not getattr(options.batching, "ragged", None) or (config and config.input_context):
        return
    accelerators = [x for x in tf.config.list_logical_devices() if x.device_type != "CPU"]
    if tf.distribute.get_strategy().num_replicas_in_sync > 1 or in_cluster() or accelerators[1:]:
        raise ValueError(
            "A tf.distribute strategy may split these batches, which would tear each sf.Ragged "
            "apart. Use strategy.distribute_datasets_from_function, and give its context as "
            "read_config=tfds.ReadConfig(input_context=context). With no strategy, give "
            "input_context=tf.distribute.InputContext()."
        )


def in_cluster() -> bool:
    """Says whether this process is one of several workers of a `tf.distribute` strategy."""
    devices = (tf.DeviceSpec.from_string(x.name) for x in tf.config.list_logical_devices())
    return len({(device.job, device.task) for device in devices}) > 1


def _shard(options: Options) -> Shard | None:
    """Gives this process's shard. Outside a job of several, None leaves that to any strategy."""
    if options.shard != "auto":
        return options.shard
    job = jobs.current()
    return job.shard() if job.size > 1 else None


@dataclasses.dataclass(frozen=True)
class GraphFunctionRunner:
    """Lets the planner try users' functions, which here take tensors. It is a `FunctionRunner`.

    Attributes:
        refuses_python: Whether a function must not call back into Python, as in a pure graph.
    """

    refuses_python: bool

    def trial[T](
        self, sources: Sequence[PlannedSource], schema: Schema, call: Callable[[Backend, Block], T]
    ) -> list[T]:
        results: list[T] = []
        trace = graph(lambda row: results.append(call(tf_ops, rows.from_row(schema, row))))
        traced = tf.function(trace, autograph=False).get_concrete_function(rows.row_spec(schema))
        if self.refuses_python and any("PyFunc" in op for op in op_types(traced)):
            raise NeedsPythonError
        return results[-1:]

    def numbers(
        self, source: PlannedSource, wanted: range, measure: Measure, limit: int | None
    ) -> Iterator[np.ndarray]:
        if source.expansion and source.split.remote_files and not source.pools_in_graph:
            # Python reads these for the pool too, and TensorFlow may not know their store.
            schemas = [source.schema_after(()), *(stage.schema for stage in source.stages)]
            stages = tuple(map(self.for_numpy, source.stages, schemas))
            source = dataclasses.replace(source, stages=stages)
            yield from NumpyFunctionRunner().numbers(source, wanted, measure, limit)
            return
        examples = source.examples_of(wanted)

        def measured(_: tf.Tensor, row: rows.Rows) -> tf.Tensor:
            return measure(tf_ops, rows.from_row(source.schema, row))

        with tf.init_scope():  # The survey runs now, also inside a tf.function.
            key = draws.first_key(tf_ops, 0, 0, source.number)[0]
            if source.index:
                stored = fetch.sample_numbers(source, wanted.start, wanted.stop, 0, 0, None)
            else:
                files = record_reading.list_files(source, examples.start, examples.stop)
                stored = record_reading.read_files(source, files, key)
            pooled = functools.partial(
                graph_pools.pooled, source, key, (wanted.start, wanted.stop), None, 1
            )
            found = quick_map(prepare(source, stored, pooled=pooled), measured)
            iterator = found.unbatch().take(limit or -1).batch(1024).as_numpy_iterator()
        while True:
            with tf.init_scope():
                block = next(iterator, None)
            if block is None:
                return
            yield block

    def for_numpy(self, stage: Stage, before: Schema) -> Stage:
        return TracedStage.of(stage, before) if stage.calls_function else stage
