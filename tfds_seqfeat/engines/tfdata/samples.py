"""Turns a source's records into prepared samples, and runs stages while a pipeline is compiled."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfds_seqfeat.arrays import tf_ops
from tfds_seqfeat.arrays.backend import Backend
from tfds_seqfeat.data import draws
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.spec import Schema
from tfds_seqfeat.engines.tfdata import fetch, pools, records, rows
from tfds_seqfeat.engines.tfdata.crossing import TracedStage, block_of
from tfds_seqfeat.engines.tfdata.own_stages import own_map
from tfds_seqfeat.engines.tfdata.parse import parse
from tfds_seqfeat.engines.tfdata.stages import Dataset, graph, op_types
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.pipeline.trials import Measure, NeedsPythonError, NumpyFunctionRunner
from tfds_seqfeat.steps import step
from tfds_seqfeat.steps.step import Stage

Label = Callable[[Block, Block], tf.Tensor]

# The blocks of records that are being parsed at one time take at most this many bytes, or two.
_PARSING_BYTES = 256 << 20


def prepare(
    one: PlannedSource,
    stored: Dataset,
    label: Label | None = None,
    threads: int = tf.data.AUTOTUNE,
    shuffle: Callable[[Dataset], Dataset] = lambda samples: samples,
    pooled: Callable[[Dataset], Dataset] | None = None,
) -> Dataset:
    """Parses records and runs the stages. Gives each sample's int64 label and its row.

    Args:
        one: The source.
        stored: Its records or, if it has an index, what `fetch.named` gives.
        label: Gives the labels, from a block before and after the stages.
        threads: How many calls may run at once.
        shuffle: Is applied after the stages that come before any function or window.
        pooled: For a source with windows, `pools.pooled` as a function of the examples.
    """
    if one.index:
        fetcher = fetch.Fetcher(one)
        schema, stages = fetcher.schema, fetcher.stages
        return _run(stored, fetcher.fetch, schema, stages, label, (1, threads), lambda x: x)
    fitting = max(_PARSING_BYTES // (one.split.block * one.split.record_bytes), 2)
    parsers = (
        fitting if threads == tf.data.AUTOTUNE and fitting < (os.cpu_count() or 1) else threads
    )
    blocks, parsed = stored.batch(one.split.block), functools.partial(parse, one)
    if not one.expansion:
        return _run(blocks, parsed, one.stored, one.stages, label, (parsers, threads), shuffle)
    assert pooled
    examples = _run(
        blocks, parsed, one.stored, one.expansion.before, None, (parsers, parsers), shuffle
    )
    selected, schema = functools.partial(pools.select, one), one.expansion.stage.schema
    return _run(
        pooled(examples), selected, schema, one.stages, label, (threads, threads), lambda x: x
    )


def prepare_pooled(one: PlannedSource, blocks: Dataset, label: Label, threads: int) -> Dataset:
    """Does the same for what `DiskPools.blocks` gives."""
    schema = one.schema_after(())

    def to_block(*arrays: tf.Tensor) -> Block:
        return block_of(schema, arrays)

    return _run(blocks, to_block, schema, one.stages, label, (1, threads), lambda x: x)


def _run(
    elements: Dataset,
    to_block: Callable[..., Block],
    schema: Schema,
    stages: tuple[Stage, ...],
    label: Label | None,
    threads: tuple[int, int],
    shuffle: Callable[[Dataset], Dataset],
) -> Dataset:
    """Runs the first stages on whole blocks, and from each function on, on single samples.

    `threads` has the parallel calls of the first, and those of the others.
    """
    starts = [0, *(n for n, stage in enumerate(stages) if stage.calls_function), len(stages)]
    leading, *others = (stages[a:b] for a, b in itertools.pairwise(starts))

    def run(part: Sequence[Stage], is_last: bool, before: Block) -> tuple[tf.Tensor, rows.Rows]:
        block = step.run(tf_ops, part, before)
        labels = label(before, block) if label and is_last else tf.zeros_like(block.keys)
        return tf_ops.int64(labels), rows.to_rows(block)

    def run_on_one(
        schema: Schema, part: Sequence[Stage], is_last: bool, _: tf.Tensor, row: rows.Rows
    ) -> tuple[tf.Tensor, rows.Rows]:
        return run(part, is_last, rows.from_row(schema, row))

    def keeps(stage: Stage, _: tf.Tensor, row: rows.Rows) -> tf.Tensor:
        return stage.keeps(tf_ops, rows.from_row(stage.schema, row))

    samples = own_map(elements, lambda *x: run(leading, not others, to_block(*x)), threads[0])
    samples, schema = shuffle(samples.unbatch()), leading[-1].schema if leading else schema
    for number, part in enumerate(others, 1):
        is_last, after = number == len(others), part[-1].schema
        if part[0].drops:  # A checkpoint could not restore a block that is left with no sample.
            samples, part = samples.filter(graph(functools.partial(keeps, part[0]))), part[1:]
        if part or (label and is_last):
            on_one = functools.partial(run_on_one, schema, part, is_last)
            samples = samples.map(graph(on_one), threads[1]).unbatch()
        schema = after
    return samples


@dataclasses.dataclass(frozen=True)
class GraphRunner:
    """The `FunctionRunner` for functions of tensors. For a pure graph it `refuses_python`."""

    refuses_python: bool

    def trial[T](
        self, inputs: Sequence[PlannedSource], schema: Schema, call: Callable[[Backend, Block], T]
    ) -> list[T]:
        results: list[T] = []
        trace = graph(lambda row: results.append(call(tf_ops, rows.from_row(schema, row))))
        traced = tf.function(trace, autograph=False).get_concrete_function(rows.row_spec(schema))
        if self.refuses_python and any("PyFunc" in op for op in op_types(traced)):
            raise NeedsPythonError
        return results[-1:]

    def numbers(
        self, one: PlannedSource, wanted: range, measure: Measure, limit: int | None
    ) -> Iterator[np.ndarray]:
        if one.expansion and one.split.remote_files and not one.pools_in_graph:
            # Python reads these for the pool too, and TensorFlow may not know their store.
            schemas = [one.schema_after(()), *(stage.schema for stage in one.stages)]
            one = dataclasses.replace(one, stages=tuple(map(self.for_numpy, one.stages, schemas)))
            yield from NumpyFunctionRunner().numbers(one, wanted, measure, limit)
            return
        examples = one.examples_of(wanted)

        def measured(_: tf.Tensor, row: rows.Rows) -> tf.Tensor:
            return measure(tf_ops, rows.from_row(one.schema, row))

        with tf.init_scope():  # The survey runs now, also inside a tf.function.
            key = draws.first_key(tf_ops, 0, 0, one.number)[0]
            if one.index:
                stored = fetch.named(one, wanted.start, wanted.stop, 0, 0, None)
            else:
                files = records.list_files(one, examples.start, examples.stop)
                stored = records.read_files(one, files, key)
            pooled = functools.partial(pools.pooled, one, key, (wanted.start, wanted.stop), None, 1)
            found = own_map(prepare(one, stored, pooled=pooled), measured)
            iterator = found.unbatch().take(limit or -1).batch(1024).as_numpy_iterator()
        while True:
            with tf.init_scope():
                block = next(iterator, None)
            if block is None:
                return
            yield block

    def for_numpy(self, stage: Stage, before: Schema) -> Stage:
        return TracedStage.of(stage, before) if stage.calls_function else stage
