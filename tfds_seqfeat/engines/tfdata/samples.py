"""Runs a source's stages in a graph, which turns its records into labelled samples."""

import functools
import itertools
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.arrays.tf_ops import graph
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.spec import Schema
from tfds_seqfeat.engines.tfdata import fetch, graph_pools, record_reading, rows
from tfds_seqfeat.engines.tfdata.dataset_ops import Dataset, quick_map
from tfds_seqfeat.engines.tfdata.numpy_bridge import block_of
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.steps import step
from tfds_seqfeat.steps.step import Stage

# Gives the labels of samples, from their block before and after some stages.
type Label = Callable[[Block, Block], tf.Tensor]

# The blocks of records that are being parsed at one time take at most this many bytes, or two.
_PARSING_BYTES = 256 << 20


class _Threads(NamedTuple):
    """How many calls may run at once on whole blocks, and on single samples."""

    blocks: int
    samples: int


def prepare(
    source: PlannedSource,
    stored: Dataset,
    label: Label | None = None,
    threads: int = tf.data.AUTOTUNE,
    shuffle: Callable[[Dataset], Dataset] = lambda samples: samples,
    pooled: Callable[[Dataset], Dataset] | None = None,
) -> Dataset:
    """Parses records and runs the stages. Gives each sample's int64 label and its row.

    Args:
        source: The source.
        stored: Its records or, if it has an index, what `fetch.sample_numbers` gives.
        label: Gives the labels. Without it they are 0.
        threads: How many calls may run at once.
        shuffle: Is applied after the stages that come before any function or expansion.
        pooled: For a source with an expansion, `graph_pools.pooled` as a function of the examples.
    """
    if source.index:
        fetcher = fetch.Fetcher(source)
        schema, stages = fetcher.schema, fetcher.stages
        return _run(stored, fetcher.fetch, schema, stages, label, _Threads(1, threads))
    fitting = max(_PARSING_BYTES // (source.split.block * source.split.record_bytes), 2)
    is_bounded = threads == tf.data.AUTOTUNE and fitting < (os.cpu_count() or 1)
    parsers = fitting if is_bounded else threads
    blocks = stored.batch(source.split.block)
    parse, schema = functools.partial(record_reading.parse, source), source.stored
    if not source.expansion:
        return _run(
            blocks, parse, schema, source.stages, label, _Threads(parsers, threads), shuffle
        )
    assert pooled
    before = source.expansion.before
    examples = _run(blocks, parse, schema, before, None, _Threads(parsers, parsers), shuffle)
    select, schema = functools.partial(graph_pools.select, source), source.expansion.stage.schema
    return _run(pooled(examples), select, schema, source.stages, label, _Threads(threads, threads))


def prepare_pooled(source: PlannedSource, blocks: Dataset, label: Label, threads: int) -> Dataset:
    """Does what `prepare` does, for what `DiskPools.blocks` gives."""
    schema = source.schema_after(())

    def to_block(*arrays: tf.Tensor) -> Block:
        return block_of(schema, arrays)

    return _run(blocks, to_block, schema, source.stages, label, _Threads(1, threads))


def _run(
    elements: Dataset,
    to_block: Callable[..., Block],
    schema: Schema,
    stages: tuple[Stage, ...],
    label: Label | None,
    threads: _Threads,
    shuffle: Callable[[Dataset], Dataset] = lambda samples: samples,
) -> Dataset:
    """Runs stages on the blocks of `schema` that `to_block` makes of a dataset's elements.

    A user's function takes one sample at a time. So the stages are cut into segments before each
    function: the first segment runs on whole blocks, and the others on single samples.
    """
    starts = [0, *(n for n, stage in enumerate(stages) if stage.calls_function), len(stages)]
    leading, *others = (stages[a:b] for a, b in itertools.pairwise(starts))

    def run(segment: Sequence[Stage], is_last: bool, before: Block) -> rows.Labelled:
        block = step.run(tf_ops, segment, before)
        labels = label(before, block) if label and is_last else tf.zeros_like(block.keys)
        return tf_ops.int64(labels), rows.to_rows(block)

    def run_on_sample(
        schema: Schema, segment: Sequence[Stage], is_last: bool, _: tf.Tensor, row: rows.Rows
    ) -> rows.Labelled:
        return run(segment, is_last, rows.from_row(schema, row))

    def keeps(stage: Stage, _: tf.Tensor, row: rows.Rows) -> tf.Tensor:
        return stage.keeps(tf_ops, rows.from_row(stage.schema, row))

    blocks = quick_map(elements, lambda *x: run(leading, not others, to_block(*x)), threads.blocks)
    samples, schema = shuffle(blocks.unbatch()), leading[-1].schema if leading else schema
    for number, segment in enumerate(others, 1):
        is_last, after = number == len(others), segment[-1].schema
        if segment[0].drops:  # A checkpoint could not restore a block that is left with no sample.
            samples = samples.filter(graph(functools.partial(keeps, segment[0])))
            segment = segment[1:]
        if segment or (label and is_last):
            function = functools.partial(run_on_sample, schema, segment, is_last)
            samples = samples.map(graph(function), threads.samples).unbatch()
        schema = after
    return samples
