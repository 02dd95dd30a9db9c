"""Reads one worker's share of a source's records for one epoch."""

import os

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.arrays.backend import Number
from tfds_seqfeat.engines.tfdata.own_stages import own_flat_map
from tfds_seqfeat.engines.tfdata.raw_stages import tfrecord_file
from tfds_seqfeat.engines.tfdata.stages import Dataset, graph, with_cardinality
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.storage.records import Records
from tfds_seqfeat.storage.splits import FILES_AT_ONCE

# Files are read in parallel only if all that they read ahead fits in this many bytes.
_READ_AHEAD_BYTES = 128 << 20
# What TFDS reads of a file at a time.
_BUFFER_BYTES = 8 << 20


def list_files(one: PlannedSource, start: Number, stop: Number) -> Dataset:
    """Gives each file that holds some of these examples: its number, its first and their count."""
    cuts = tf.clip_by_value(tf_ops.int64(one.split.starts), tf_ops.int64(start), tf_ops.int64(stop))
    files = tf_ops.flatnonzero(cuts[1:] > cuts[:-1])
    return Dataset.from_tensor_slices(
        (files, tf.gather(cuts, files), tf.gather(cuts[1:] - cuts[:-1], files))
    )


def read_files(
    one: PlannedSource,
    files: Dataset,
    first_key: tf.Tensor | None,
    config: tfds.ReadConfig | None = None,
    at_once: int = 1,
    visible: bool = False,
) -> Dataset:
    """Gives each example's record or, if more is needed, a dict of its "record", "key" and "id".

    Args:
        one: The source.
        files: What `list_files` gives, in any order.
        first_key: The key of the dataset's example 0.
        config: The user's `ReadConfig`.
        at_once: How many files to interleave, unless the `ReadConfig` says.
        visible: Whether a strategy that shards by file should find the files.
    """
    split, settings = one.split, config or tfds.ReadConfig()
    paths = [os.fspath(file.filename) for file in split.files]
    # An example's number plus its file's offset is its row in that file.
    offsets = np.array([file.skip for file in split.files], np.int64) - split.starts[:-1]
    lengths = np.array([file.examples_in_shard for file in split.files], np.int64)
    parquet = Records(split, 2 * FILES_AT_ONCE) if split.file_format == "parquet" else None

    def read_file(file: tf.Tensor, first: tf.Tensor, count: tf.Tensor) -> Dataset:
        row = first + tf.gather(offsets, file)

        def tfrecords() -> Dataset:
            path = tf.gather(tf.constant(paths, tf.string), file)
            return tfrecord_file(path, settings.override_buffer_size or _BUFFER_BYTES)

        def part() -> Dataset:
            return tfrecords().skip(row).take(count)

        if parquet:
            records = _read_by_number(parquet, first, count)
        elif visible:
            records = part()
        else:  # A strategy does not look into a condition.
            records = tf.cond(tf.equal(count, tf.gather(lengths, file)), tfrecords, part)
        members = {
            "record": with_cardinality(records, count if settings.assert_cardinality else None)
        }
        if first_key is not None:
            key = first_key + first + tf.gather(np.array(split.shifts, np.int64), file)
            members["key"] = Dataset.range(key, key + count)
        if one.with_ids:
            prefixes = tf.constant(
                [f"{split.id_prefixes[f.filename]}__" for f in split.files], tf.string
            )
            prefix, rows = tf.gather(prefixes, file), Dataset.range(row, row + count)
            members["id"] = rows.map(graph(lambda n: prefix + tf.strings.as_string(n)))
        return Dataset.zip(members) if len(members) > 1 else members["record"]

    cycle, run = settings.interleave_cycle_length, settings.interleave_block_length or 1
    if isinstance(cycle, str):  # TFDS's mark for "not set".
        cycle, run = at_once, min(run, split.block)
    if cycle == 1 or len(paths) <= 1:
        return own_flat_map(files, read_file)
    ahead = 2 * run * (cycle or FILES_AT_ONCE) * split.record_bytes
    threads = settings.num_parallel_calls_for_interleave_files
    return files.interleave(
        graph(read_file), cycle, run, threads if ahead < _READ_AHEAD_BYTES else None
    )


def _read_by_number(records: Records, first: tf.Tensor, count: tf.Tensor) -> Dataset:
    """Unlike TFDS's generator, a function of the examples' numbers can be checkpointed."""

    def read(numbers: tf.Tensor) -> tf.Tensor:
        found = tf.numpy_function(
            lambda numbers: np.array(records.read(numbers), object), [numbers], tf.string, False
        )
        return tf.ensure_shape(found, [None])

    return Dataset.range(first, first + count).batch(records.split.block).map(graph(read)).unbatch()
