"""Chooses how each source is read: what is fetched, in which order, and how it is shuffled."""

import dataclasses

from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.packing import PackPlan
from tfds_seqfeat.batching.survey import Sizes
from tfds_seqfeat.pipeline.jobs import Shard
from tfds_seqfeat.pipeline.labels import LabelsAhead
from tfds_seqfeat.pipeline.options import Options
from tfds_seqfeat.pipeline.plan import Engine, Fetching, Route, Shuffling, Visiting
from tfds_seqfeat.pipeline.planned_source import PlannedSource, leading
from tfds_seqfeat.storage.index import index_of
from tfds_seqfeat.storage.splits import FILES_AT_ONCE

_PAGE_BYTES, _MOST_BYTES_TO_SEARCH = 4 << 10, 1 << 30


def with_index(
    source: PlannedSource, options: Options, batching: BatchPlan | PackPlan | None, shard: Shard
) -> PlannedSource:
    """Gives a source an index, if its first stages pick a few elements of large records."""
    has_buckets = isinstance(batching, BatchPlan) and batching.keyed
    if has_buckets and source.sizes is Sizes.CLIPPED:
        return source  # Its bucket depends on all its elements.
    if not (source.picking_stages and options.indexes_clips(source.split.record_bytes)):
        return source
    index = index_of(source.split, source.shard(*shard), source.leaves)
    return dataclasses.replace(source, index=index)


def route_of(
    source: PlannedSource,
    options: Options,
    engine: Engine,
    shard: Shard,
    labels_ahead: LabelsAhead | None,
) -> Route:
    shuffling = shuffling_of(source, options, engine, shard)
    return Route(
        samples=source.shard(*shard),
        fetching=Fetching.ELEMENTS if source.index else Fetching.RECORDS,
        shuffling=shuffling,
        visiting=_visiting(source, shuffling),
        labels_ahead=labels_ahead,
    )


def shuffling_of(
    source: PlannedSource, options: Options, engine: Engine, shard: Shard
) -> Shuffling:
    if not options.shuffle:
        return Shuffling.NONE
    if source.pool:
        return Shuffling.POOL
    if source.index:
        return Shuffling.UNIFORM
    if engine is Engine.NUMPY:
        return Shuffling.UNIFORM if _jumps_cheaply(source, shard) else Shuffling.ROUNDS
    is_clipped = any(stage.shortens for stage in leading(source.stages))
    return Shuffling.BUFFER_OF_CLIPS if is_clipped else Shuffling.BUFFER


def _visiting(source: PlannedSource, shuffling: Shuffling) -> Visiting:
    if shuffling is Shuffling.NONE:
        return Visiting.AS_STORED
    split = source.split
    # A pool shuffles what it is given, so it takes runs whole where a jump costs a whole run.
    if shuffling is Shuffling.POOL and (split.remote_files or split.file_format == "parquet"):
        return Visiting.WHOLE_RUNS
    if shuffling is Shuffling.UNIFORM or split.file_format == "array_record":
        return Visiting.ANYWHERE
    return Visiting.ROUNDS


def _jumps_cheaply(source: PlannedSource, shard: Shard) -> bool:
    """Says whether whole records can be read in any order, at about the cost of file order."""
    split = source.split
    if split.file_format != "tfrecord":
        return split.file_format == "array_record"
    if split.remote_files:  # So many are fetched side by side in any case.
        return len(split.files) <= FILES_AT_ONCE
    # To find records that are smaller than a page, a disk has to read them all.
    shard_bytes = len(source.shard(*shard)) * split.record_bytes
    return split.record_bytes >= _PAGE_BYTES or shard_bytes <= _MOST_BYTES_TO_SEARCH
