"""Turns a source's records into prepared samples, and runs stages while a pipeline is compiled."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import tensorflow as tf

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.arrays.backend import Backend
from tfds_seqfeat.data import draws
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.spec import Schema
from tfds_seqfeat.engines.tfdata import records, rows
from tfds_seqfeat.engines.tfdata.parse import parse
from tfds_seqfeat.engines.tfdata.stages import Dataset, graph
from tfds_seqfeat.pipeline.pipeline import Input
from tfds_seqfeat.pipeline.reader import Measure
from tfds_seqfeat.pipeline.stored_schema import schema_of
from tfds_seqfeat.steps import step
from tfds_seqfeat.steps.step import Stage

T = TypeVar("T")

# The blocks of records that are being parsed at one time take at most this many bytes, or two.
_PARSING_BYTES = 256 << 20


def prepare(
    one: Input,
    stored: Dataset,
    label: Callable[[Block, Block], tf.Tensor] | None = None,
    threads: int = tf.data.AUTOTUNE,
    shuffle: Callable[[Dataset], Dataset] = lambda samples: samples,
) -> Dataset:
    """Parses records and runs the stages. Gives each sample's int64 label and its row.

    Args:
        one: The source.
        stored: Its records.
        label: Gives the labels, from a block before and after the stages.
        threads: How many calls may run at once.
        shuffle: Is applied after the stages that come before any function.
    """
    starts = [0, *(n for n, stage in enumerate(one.stages) if stage.calls_function)]
    leading, *others = (one.stages[a:b] for a, b in itertools.pairwise([*starts, len(one.stages)]))

    def run(stages: Sequence[Stage], is_last: bool, before: Block) -> tuple[tf.Tensor, rows.Rows]:
        block = step.run(tf_ops, stages, before)
        labels = label(before, block) if label and is_last else tf.zeros_like(block.keys)
        return tf_ops.int64(labels), rows.to_rows(block)

    def run_on_one(
        schema: Schema, stages: Sequence[Stage], _: tf.Tensor, row: rows.Rows
    ) -> tuple[tf.Tensor, rows.Rows]:
        # A filter may leave no sample, so the stages after a function must take any number.
        return run(stages, stages is others[-1], rows.from_row(schema, row))

    fitting = max(_PARSING_BYTES // (one.split.block * one.split.record_bytes), 2)
    parsers = (
        fitting if threads == tf.data.AUTOTUNE and fitting < (os.cpu_count() or 1) else threads
    )
    blocks = stored.batch(one.split.block)
    samples = blocks.map(graph(lambda x: run(leading, not others, parse(one, x))), parsers)
    samples, schema = (
        shuffle(samples.unbatch()),
        leading[-1].schema if leading else schema_of(one.leaves),
    )
    for stages in others:
        samples = samples.map(
            graph(functools.partial(run_on_one, schema, stages)), threads
        ).unbatch()
        schema = stages[-1].schema
    return samples


class GraphRunner:
    """The `Runner` for functions that take tensors."""

    def trial(
        self, inputs: Sequence[Input], schema: Schema, call: Callable[[Backend, Block], T]
    ) -> list[T]:
        results: list[T] = []
        trace = graph(lambda row: results.append(call(tf_ops, rows.from_row(schema, row))))
        tf.function(trace, autograph=False).get_concrete_function(rows.row_spec(schema))
        return results[-1:]

    def numbers(
        self, one: Input, wanted: range, measure: Measure, limit: int | None
    ) -> Iterator[np.ndarray]:
        schema = one.stages[-1].schema
        with tf.init_scope():  # The survey runs now, also inside a tf.function.
            key = draws.first_key(tf_ops, 0, 0, one.number)[0]
            stored = records.read_files(
                one, records.list_files(one, wanted.start, wanted.stop), key
            )
            found = prepare(one, stored).map(
                graph(lambda _, row: measure(tf_ops, rows.from_row(schema, row)))
            )
            iterator = found.unbatch().take(limit or -1).batch(1024).as_numpy_iterator()
        while True:
            with tf.init_scope():
                block = next(iterator, None)
            if block is None:
                return
            yield block
