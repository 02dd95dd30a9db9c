"""Reads one worker's share of a source's records for one epoch, and parses them into blocks."""

import os
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

from tfds_seqfeat.arrays import tf_ops, tf_private
from tfds_seqfeat.arrays.backend import Number
from tfds_seqfeat.arrays.tf_ops import graph
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.engines.tfdata.dataset_ops import (
    Dataset,
    quick_flat_map,
    with_cardinality,
)
from tfds_seqfeat.features.leaves import Leaf
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.storage.record_layout import LeafLayout
from tfds_seqfeat.storage.records import Records
from tfds_seqfeat.storage.splits import FILES_AT_ONCE

# Files are read in parallel only if all that they read ahead fits in this many bytes.
_READ_AHEAD_BYTES = 128 << 20
# What TFDS reads of a file at a time.
_BUFFER_BYTES = 8 << 20


def list_files(source: PlannedSource, start: Number, stop: Number) -> Dataset:
    """Lists the files that hold the examples from `start` up to `stop`.

    Each element is a file's number, the first wanted example in it, and how many are wanted.
    """
    cuts = tf.clip_by_value(
        tf_ops.int64(source.split.starts), tf_ops.int64(start), tf_ops.int64(stop)
    )
    files = tf_ops.flatnonzero(cuts[1:] > cuts[:-1])
    return Dataset.from_tensor_slices(
        (files, tf.gather(cuts, files), tf.gather(cuts[1:] - cuts[:-1], files))
    )


def read_files(
    source: PlannedSource,
    files: Dataset,
    first_key: tf.Tensor | None,
    config: tfds.ReadConfig | None = None,
    at_once: int = 1,
    visible: bool = False,
) -> Dataset:
    """Gives each example's record or, if more is needed, a dict of its "record", "key" and "id".

    Args:
        source: The source.
        files: What `list_files` gives, in any order.
        first_key: The key of the dataset's example 0, or None if no step needs keys.
        config: The user's `ReadConfig`.
        at_once: How many files to interleave, unless the `ReadConfig` says.
        visible: Whether a strategy should share the files out. Otherwise they are hidden from it,
            and `files` is already this worker's share.
    """
    split, settings = source.split, config or tfds.ReadConfig()
    paths = [os.fspath(file.filename) for file in split.files]
    # An example's number plus its file's offset is its row in that file.
    offsets = np.array([file.skip for file in split.files], np.int64) - split.starts[:-1]
    lengths = np.array([file.examples_in_shard for file in split.files], np.int64)
    parquet = Records(split, 2 * FILES_AT_ONCE) if split.file_format == "parquet" else None
    buffer_bytes = settings.override_buffer_size or _BUFFER_BYTES

    def read_file(file: tf.Tensor, first: tf.Tensor, count: tf.Tensor) -> Dataset:
        row = first + tf.gather(offsets, file)

        def tfrecords() -> Dataset:
            path = tf.gather(tf.constant(paths, tf.string), file)
            return _read_tfrecords(path, buffer_bytes)

        def part() -> Dataset:
            return tfrecords().skip(row).take(count)

        if parquet:
            records = _read_by_number(parquet, first, count)
        elif visible:
            records = part()
        else:
            is_whole = tf.equal(count, tf.gather(lengths, file))
            records = tf_private.hidden_readers(is_whole, tfrecords, part)
        members = {
            "record": with_cardinality(records, count if settings.assert_cardinality else None)
        }
        if first_key is not None:
            key = first_key + first + tf.gather(np.array(split.shifts, np.int64), file)
            members["key"] = Dataset.range(key, key + count)
        if source.with_ids:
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
        return quick_flat_map(files, read_file)
    ahead = 2 * run * (cycle or FILES_AT_ONCE) * split.record_bytes
    threads = settings.num_parallel_calls_for_interleave_files
    return files.interleave(
        graph(read_file), cycle, run, threads if ahead < _READ_AHEAD_BYTES else None
    )


def _read_tfrecords(path: tf.Tensor, buffer_bytes: int) -> Dataset:
    """`TFRecordDataset` without its `flat_map` over file names, which is slow to start."""
    variant = tf.raw_ops.TFRecordDataset(
        filenames=path, compression_type="", buffer_size=buffer_bytes
    )
    return tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string))


def _read_by_number(records: Records, first: tf.Tensor, count: tf.Tensor) -> Dataset:
    """Reads Parquet through Python. TFDS does so with a generator, which no checkpoint can save."""

    def read(numbers: tf.Tensor) -> tf.Tensor:
        found = tf.numpy_function(
            lambda numbers: np.array(records.read(numbers), object), [numbers], tf.string, False
        )
        return tf.ensure_shape(found, [None])

    return Dataset.range(first, first + count).batch(records.split.block).map(graph(read)).unbatch()


def parse(source: PlannedSource, stored: tf.Tensor | Mapping[str, tf.Tensor]) -> Block:
    """Parses a batch of what `read_files` gives."""
    stored = stored if isinstance(stored, Mapping) else {"record": stored}
    columns = _columns(source.leaves[:-1] if source.with_ids else source.leaves, stored["record"])
    ids = [Column(stored["id"], ())] if source.with_ids else []
    keys = (
        stored["key"] if "key" in stored else tf.zeros([tf_ops.count(stored["record"])], tf.int64)
    )
    return Block((*columns, *ids), keys)


def _columns(leaves: Sequence[Leaf], records: tf.Tensor) -> list[Column]:
    layouts = list(map(LeafLayout, leaves))
    wanted = [entry for layout in layouts for entry in layout.lists]
    dense = [entry for entry in wanted if entry.shape is not None]
    ragged = [entry for entry in wanted if entry.shape is None]
    found = tf.raw_ops.ParseExampleV2(
        serialized=records,
        names=[],
        sparse_keys=[],
        dense_keys=[entry.key for entry in dense],
        ragged_keys=[entry.key for entry in ragged],
        dense_defaults=[
            tf.constant(
                np.asarray([] if entry.default is None else entry.default, entry.wire_dtype),
                entry.wire_dtype,
            )
            for entry in dense
        ],
        num_sparse=0,
        sparse_types=[],
        ragged_value_types=[tf.as_dtype(entry.wire_dtype) for entry in ragged],
        ragged_split_types=[tf.int32] * len(ragged),
        dense_shapes=[entry.shape for entry in dense],
    )
    parsed: dict[str, tf.Tensor | tuple[tf.Tensor, tf.Tensor]] = {}
    for entry, values in zip(dense, found.dense_values, strict=True):
        parsed[entry.key] = tf.cast(values, entry.dtype)
    for entry, values, splits in zip(
        ragged, found.ragged_values, found.ragged_row_splits, strict=True
    ):
        parsed[entry.key] = (tf.cast(values, entry.dtype), splits)
    return [layout.column(tf_ops, parsed) for layout in layouts]
