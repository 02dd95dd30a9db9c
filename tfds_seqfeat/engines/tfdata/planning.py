"""Makes the plan of `sf.load`, for the job and the TensorFlow cluster that this process is in."""

import tensorflow as tf

from tfds_seqfeat.engines.tfdata.samples import GraphRunner
from tfds_seqfeat.engines.tfdata.stages import graph
from tfds_seqfeat.pipeline import jobs, step_list
from tfds_seqfeat.pipeline.jobs import Shard
from tfds_seqfeat.pipeline.options import Options
from tfds_seqfeat.pipeline.plan import Engine, Plan
from tfds_seqfeat.pipeline.planning import draft
from tfds_seqfeat.pipeline.source import Source
from tfds_seqfeat.storage.splits import check_tensorflow_reads


@graph
def plan_for_graph(options: Options) -> Plan:
    schemes = tf.io.gfile.get_registered_schemes()
    for source in options.sources():
        # Python reads a store's windows, unless the graph is pure.
        if not (options.expands_in_python and _has_windows(source, options)):
            check_tensorflow_reads(source.source, source.data_dir or options.data_dir, schemes)
    made = draft(options, GraphRunner(refuses_python=bool(options.pure_graph)))
    for split in (one.split for one in made.sources):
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


def _has_windows(source: Source, options: Options) -> bool:
    own = step_list.transform_steps(source.transform, "source")
    shared = step_list.transform_steps(options.transform, "transform")
    return any(placed.step.expands for placed in (*own, *shared))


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
    devices = (tf.DeviceSpec.from_string(one.name) for one in tf.config.list_logical_devices())
    return len({(device.job, device.task) for device in devices}) > 1


def _shard(options: Options) -> Shard | None:
    """A process that is in no other job leaves the sharing to a strategy, if there is one."""
    if options.shard != "auto":
        return options.shard
    job = jobs.current()
    return job.shard() if job.size > 1 else None
