"""Reads, shards, shuffles and mixes serialised records."""

from __future__ import annotations

import functools
import os
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

from tfds_seqfeat import tfds_private
from tfds_seqfeat.plan.request import Request
from tfds_seqfeat.sources.source import FILES_AT_ONCE, Source
from tfds_seqfeat.tfdata import passes
from tfds_seqfeat.tfdata.stages import Dataset, graph, with_cardinality

_BUFFER_BYTES, _FEWEST, _MOST, _CLIPPED = 512 << 20, 16, 10_000, 1000


def read_records(request: Request, seed: Any, shuffle_records: bool) -> Dataset:
    """One pass: records, or (id, record) under `add_tfds_id`."""

    def read(source: Source, seed: Any) -> Dataset:
        records = _read(request, source, seed)
        return shuffled(records, request, source, seed, False) if shuffle_records else records

    if len(request.sources) == 1:
        return read(request.sources[0], seed)
    datasets = []
    for number, source in enumerate(request.sources, 2):
        if request.endless_mixture and source.shard_range(*request.shard):
            first = seed + number if request.shuffle else None
            datasets.append(passes.repeated(functools.partial(read, source), None, first))
        else:
            datasets.append(read(source, seed + number))
    with passes.seeded(seed) as anew:
        weights = list(request.weights)
        return Dataset.sample_from_datasets(
            datasets, weights, seed, rerandomize_each_iteration=anew
        )


def shuffled(
    examples: Dataset, request: Request, source: Source, seed: Any, clipped: bool
) -> Dataset:
    size = request.shuffle
    if size is True:
        fewest = _CLIPPED if clipped else _FEWEST
        size = min(max(_BUFFER_BYTES // source.record_bytes, fewest), _MOST)
    return _shuffle(examples, min(size, max(source.size, 1)), request, seed)


def _shuffle(dataset: Dataset, size: int, request: Request, seed: Any) -> Dataset:
    return passes.shuffle(dataset, size, seed, None if request.reshuffle else request.seed)


def _read(request: Request, source: Source, seed: Any) -> Dataset:
    if source.file_format == "array_record":
        raise ValueError(
            f"{source.name} is stored as array_record, which tf.data cannot read. Use "
            f"sf.load_numpy, or build it with file_format='tfrecord'."
        )
    files = source.shard(*request.shard).files
    if not files:
        nothing = tf.zeros([0], tf.string)
        return Dataset.from_tensor_slices((nothing, nothing) if request.with_ids else nothing)
    config = request.read_config or tfds.ReadConfig()

    def read_file(path: tf.Tensor, prefix: tf.Tensor, skip: tf.Tensor, take: tf.Tensor) -> Dataset:
        records = tfds_private.read_file(source.file_format, path, config.override_buffer_size)
        if any(file.take != file.examples_in_shard for file in files):
            records = records.skip(skip).take(take)
        if not request.with_ids:
            return records
        return records.enumerate(skip).map(
            graph(
                lambda n, record: (tf.strings.join([prefix, tf.strings.as_string(n)], "__"), record)
            )
        )

    listed = Dataset.from_tensor_slices(
        (
            [os.fspath(file.filename) for file in files],
            [source.id_prefixes[file.filename] for file in files],
            np.array([file.skip for file in files], np.int64),
            np.array([file.take for file in files], np.int64),
        )
    )
    if request.shuffle:
        listed = _shuffle(listed, len(files), request, seed)
    cycle = config.interleave_cycle_length
    if isinstance(cycle, str):  # TFDS's mark for "not set".
        cycle = FILES_AT_ONCE if request.shuffle else 1
    if cycle == 1 or len(files) == 1:
        records = listed.flat_map(graph(read_file))
    else:
        threads = config.num_parallel_calls_for_interleave_files
        records = listed.interleave(
            graph(read_file), cycle, config.interleave_block_length, threads
        )
    count = sum(file.take for file in files) if config.assert_cardinality else None
    return with_cardinality(records, count)
