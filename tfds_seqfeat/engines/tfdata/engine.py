"""The tf.data engine: read, shuffle, prepare, mix, group, and only then decode and pad."""

import dataclasses
import random
from collections.abc import Callable

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.arrays.tf_ops import graph
from tfds_seqfeat.batching import counts
from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.packing import PackPlan
from tfds_seqfeat.data import draws
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column, lengths_of
from tfds_seqfeat.engines.tfdata import grouping, iterations, record_reading, rows, shared_padding
from tfds_seqfeat.engines.tfdata.dataset_ops import (
    Dataset,
    quick_flat_map,
    quick_map,
    quick_scan,
    with_cardinality,
)
from tfds_seqfeat.engines.tfdata.exiting import keep_iterators_at_exit
from tfds_seqfeat.engines.tfdata.iterations import Pass
from tfds_seqfeat.engines.tfdata.planning import in_cluster
from tfds_seqfeat.engines.tfdata.sources import SourceDatasets
from tfds_seqfeat.pipeline import assembly
from tfds_seqfeat.pipeline.plan import Decoding, Engine, Grouping, Plan, Sharing, WorkerSharing
from tfds_seqfeat.steps import step

# A batch of at least this many records is parsed in one call. Smaller ones are cut from larger
# parsed blocks, since each call costs time.
_LEAST_PARSED_AS_BATCH = 32
# What tf.data may add to its buffers as it tunes them.
_TUNING_BYTES = 2 << 30


@graph
def load(plan: Plan) -> Dataset:
    """Builds the dataset that `sf.load` returns."""
    config, batching, length = plan.read_config, plan.batching, plan.length
    # A process that runs a pure graph may get any part of the data, so no count holds for it.
    asserts_count = plan.engine is not Engine.PURE_GRAPH and (
        not config or config.assert_cardinality
    )
    threads = config.num_parallel_calls_for_decode if config else tf.data.AUTOTUNE
    if plan.engine is not Engine.PURE_GRAPH:
        keep_iterators_at_exit()
    encoded_batches, decode = _batches_and_decoder(plan, threads)

    def decoded(encoded: Dataset) -> Dataset:
        if plan.last_function or Decoding.BY_CONNECTOR in plan.decoding:
            return encoded.map(graph(decode), threads)
        return quick_map(encoded, decode, threads)

    def one_pass(current: Pass) -> Dataset:
        if not (isinstance(batching, BatchPlan) and length.multiple):
            return encoded_batches(current)
        # A strategy may share an unsharded dataset out, so its total does not hold for a worker.
        own = length if plan.sharing is Sharing.SHARD else dataclasses.replace(length, batches=None)
        batches = decoded(encoded_batches(current))
        return grouping.complete(
            batches, own, batching.drops, lambda: assembly.of_leaves(plan, *counts.filler(batching))
        )

    def all_passes(start: Pass) -> Dataset:
        if plan.epochs in (None, 1):  # An endless stream repeats each source by itself.
            return one_pass(start)
        if not plan.is_random:
            return one_pass(start).repeat(plan.epochs)
        epochs = Dataset.range(start.epoch, start.epoch + plan.epochs)
        return quick_flat_map(epochs, lambda epoch: one_pass(start._replace(epoch=epoch)))

    if plan.sharing is Sharing.SERVICE:
        seed = random.getrandbits(62) if plan.seed is None else plan.seed
        dataset = one_pass(Pass(seed, plan.first_epoch))
    else:
        dataset = quick_flat_map(iterations.first_pass(plan), all_passes)
    if plan.epochs is None:
        dataset = with_cardinality(dataset, tf.data.INFINITE_CARDINALITY if asserts_count else None)
    elif asserts_count and plan.batches is not None and not _may_be_split(config):
        dataset = with_cardinality(dataset, plan.batches)
    if not length.multiple:
        dataset = decoded(dataset)
    if not (config and config.skip_prefetch):
        # Batches of plain numbers are small and come fast, so only a deeper buffer evens them out.
        is_light = set(plan.decoding) == {Decoding.NONE}
        is_light &= not (plan.last_function or any(x.calls_function for x in plan.sources))
        dataset = dataset.prefetch(tf.data.AUTOTUNE if is_light else 2)
    dataset = dataset.with_options(_tf_options(plan))
    return dataset.with_options(config.options) if config else dataset


def _batches_and_decoder(
    plan: Plan, threads: int
) -> tuple[Callable[[Pass], Dataset], Callable[..., Tree]]:
    """Gives two functions: one makes a pass's batches, still encoded, and one decodes a batch.

    They are apart so that decoding, which is slow to set up, need not start anew in each epoch.
    """
    batching, first = plan.batching, plan.sources[0]
    size = int(batching.capacities[0]) if isinstance(batching, BatchPlan) else 1
    endless, even = plan.epochs is None, _shares_whole_batches(plan, size)
    all_full = (
        endless or even or not batching or (isinstance(batching, BatchPlan) and batching.drops)
    )
    sources = [
        SourceDatasets(plan, source, size if even else 1, threads)
        for source in plan.sources
        if plan.route(source).samples or (source is first and not endless)
    ]
    if isinstance(batching, PackPlan):
        return (
            lambda current: _packed_rows(plan, batching, _mix(sources, current), current),
            lambda *row: assembly.packed(
                tf_ops, plan, rows.from_rows(first.schema, row, 1).columns
            ),
        )
    if _can_batch_records(plan, size):
        return (
            lambda current: sources[0].records(current).batch(size, all_full),
            lambda records: _decode(
                plan, step.run(tf_ops, first.stages, record_reading.parse(first, records)), 0
            ),
        )
    return (
        lambda current: _group(plan, _mix(sources, current), size, all_full, current),
        lambda buckets, row: _decode(plan, rows.from_rows(first.schema, row), buckets[0]),
    )


def _shares_whole_batches(plan: Plan, size: int) -> bool:
    """Workers get whole batches where that keeps every batch full, and so its shape static."""
    if plan.epochs is None or plan.sharing is Sharing.SERVICE:
        return False
    return (
        plan.length.all_full
        and plan.grouping is Grouping.IN_ORDER
        and not any(len(plan.route(source).samples) % size for source in plan.sources)
        and not any(source.expansion and source.expansion.by_chance for source in plan.sources)
    )


def _can_batch_records(plan: Plan, size: int) -> bool:
    """Says whether records can be grouped before they are parsed, as is cheapest."""
    first, *others = plan.sources
    if others or plan.grouping is not Grouping.IN_ORDER or first.calls_function or first.expansion:
        return False
    shortens = any(stage.shortens for stage in first.stages)
    return not shortens and size >= min(first.split.block, _LEAST_PARSED_AS_BATCH)


def _group(plan: Plan, samples: Dataset, size: int, all_full: bool, current: Pass) -> Dataset:
    """Groups samples into batches: as they come, or by bucket."""
    if not (isinstance(plan.batching, BatchPlan) and plan.batching.keyed):
        return samples.batch(size, all_full)
    batches = grouping.group(samples, plan.batching, Dataset.batch, all_full)
    steady = plan.length.steadying
    return grouping.split_batches(batches, steady, current) if steady else batches


def _decode(plan: Plan, block: Block, bucket: tf.Tensor | int) -> Tree:
    if not plan.batching:
        return assembly.example(tf_ops, plan, block)
    return assembly.batch(tf_ops, plan, block, bucket, shared_padding.pad_fields)


def _mix(sources: list[SourceDatasets], current: Pass) -> Dataset:
    """Draws each next sample's source by weight, among those that have samples left."""
    streams = [datasets.samples(current) for datasets in sources]
    if len(streams) == 1:
        return streams[0]
    first_key = draws.derive(tf_ops, current.seed, current.epoch, "mixture")
    weights = [datasets.source.weight for datasets in sources]
    bounds = np.cumsum(weights)[:-1] / sum(weights)

    def choices(numbers: tf.Tensor) -> tf.Tensor:
        uniform = draws.Draws(tf_ops, first_key + numbers, "mixture").uniform(1)
        return tf.reduce_sum(tf_ops.int64(uniform >= bounds), 1)

    chosen = quick_map(Dataset.range(2**60).batch(1024), choices).unbatch()
    return Dataset.choose_from_datasets(streams, chosen, stop_on_empty_dataset=False)


def _packed_rows(plan: Plan, packing: PackPlan, labelled: Dataset, current: Pass) -> Dataset:
    """Packs each block of samples into rows, and batches those. A label counts patches."""
    steady = plan.length.steadying

    def pack(done: tf.Tensor | None, samples: rows.Labelled) -> tuple[tf.Tensor, rows.Rows]:
        patches, members = samples
        order, splits = packing.arrange(tf_ops, tf_ops.int32(patches))
        if steady:
            done, splits = steady.split(tf_ops, done, lengths_of(splits))
        block = rows.from_rows(plan.schema, members).take(tf_ops, order)
        columns = tuple(Column(values, (splits, *inner)) for values, inner in block.columns)
        return done, rows.to_rows(Block(columns, tf.gather(block.keys, splits[:-1])))

    blocks = labelled.batch(packing.block)
    if steady:
        packed = quick_scan(blocks, grouping.steady_start(steady, current), pack)
    else:
        packed = quick_map(blocks, lambda *samples: pack(None, samples)[1])
    return packed.prefetch(1).unbatch().batch(plan.batch_size, plan.epochs is None)


def _may_be_split(config: tfds.ReadConfig | None) -> bool:
    """Says whether a strategy of several workers may yet split each batch into several steps.

    The number of batches is then not the number of steps. Keras would end each epoch at it all the
    same, and so lose examples. A dataset that is made for an input context is never split.
    """
    return in_cluster() and not (config and config.input_context)


def _tf_options(plan: Plan) -> tf.data.Options:
    """Sets how a multi-worker strategy shards the dataset, and bounds what tuning may buffer.

    If a user's later transformations defeat sharding at the source, the default policy falls back
    on keeping every n-th batch. That is right only where all workers make the same batches.
    """
    options, policy = tf.data.Options(), tf.data.experimental.AutoShardPolicy
    is_unseeded = plan.is_random and plan.seed is None
    batches_may_differ = is_unseeded or plan.worker_sharing is WorkerSharing.SPLIT_SAMPLES
    if plan.sharing is Sharing.SHARD:
        options.experimental_distribute.auto_shard_policy = policy.OFF
    elif plan.sharing is Sharing.SERVICE or batches_may_differ:
        options.experimental_distribute.auto_shard_policy = policy.FILE
    # The samples of an expansion can be made again from a position, so a symbolic checkpoint is
    # enough. That holds no buffers, so it cannot save buckets, packing or a pool in the graph.
    is_keyed = plan.batching is not None and plan.batching.keyed
    all_expand = all(source.expansion for source in plan.sources)
    if all_expand and not (is_keyed or any(source.pools_in_graph for source in plan.sources)):
        options.experimental_symbolic_checkpoint = True
    options.autotune.ram_budget = _TUNING_BYTES
    return options
