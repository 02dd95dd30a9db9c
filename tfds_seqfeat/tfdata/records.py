"""Reads, shards, shuffles and mixes serialised records."""

from __future__ import annotations

import tensorflow as tf
import tensorflow_datasets as tfds

from tfds_seqfeat import tfds_private
from tfds_seqfeat.plan.request import Request
from tfds_seqfeat.sources.source import Source
from tfds_seqfeat.tfdata.stages import graph

_BUFFER_BYTES, _FEWEST, _MOST, _CLIPPED = 512 << 20, 16, 10_000, 1000


def read_records(request: Request, seed: int, shuffle_records: bool) -> tf.data.Dataset:
    """One pass: records, or (id, record) under `add_tfds_id`."""
    datasets = []
    for number, source in enumerate(request.sources):
        records = _read(request, source, seed + number)
        if shuffle_records:
            records = shuffled(records, request, source, seed + number, clipped=False)
        datasets.append(records.repeat() if request.endless_mixture else records)
    if len(datasets) == 1:
        return datasets[0]
    return tf.data.Dataset.sample_from_datasets(
        datasets, list(request.weights), seed, rerandomize_each_iteration=request.reshuffle
    )


def shuffled(
    examples: tf.data.Dataset, request: Request, source: Source, seed: int, clipped: bool
) -> tf.data.Dataset:
    size = request.shuffle
    if size is True:
        size = min(
            max(_BUFFER_BYTES // source.record_bytes, _CLIPPED if clipped else _FEWEST), _MOST
        )
    return examples.shuffle(min(size, max(source.size, 1)), seed, request.reshuffle)


def _read(request: Request, source: Source, seed: int) -> tf.data.Dataset:
    if source.file_format == "array_record":
        raise ValueError(
            f"{source.name} is stored as array_record, which tf.data cannot read. Use "
            f"sf.load_numpy, or build it with file_format='tfrecord'."
        )
    files = source.shard(*request.shard).files
    if not files:
        nothing = tf.zeros([0], tf.string)
        return tf.data.Dataset.from_tensor_slices(
            (nothing, nothing) if request.with_ids else nothing
        )
    config = request.read_config or tfds.ReadConfig()
    cycle = config.interleave_cycle_length
    config = config.replace(
        shuffle_seed=seed,
        interleave_cycle_length=(16 if request.shuffle else 1) if isinstance(cycle, str) else cycle,
        input_context=None,
        repeat_filenames=False,
        experimental_interleave_sort_fn=None,
    )
    records = tfds_private.read_records(files, config, bool(request.shuffle), source.file_format)
    return records.map(graph(tuple)) if request.with_ids else records
