"""read -> parse -> clip -> sizes from headers -> shuffle -> bucket -> batch -> decode -> pad"""

from __future__ import annotations

import dataclasses
import random
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfds_seqfeat.columns import ops_tf
from tfds_seqfeat.columns.column import Column, take_rows
from tfds_seqfeat.columns.edits import DRAW_LIMIT
from tfds_seqfeat.plan import counts, examples, schema
from tfds_seqfeat.plan.batch_plan import BatchPlan
from tfds_seqfeat.plan.options import Packing
from tfds_seqfeat.plan.request import Request
from tfds_seqfeat.tfdata import decoded, parse, passes, records, stages
from tfds_seqfeat.tfdata.passes import OnePass
from tfds_seqfeat.tfdata.stages import Dataset, graph

# A batch of this many records is parsed as it is. Smaller ones are cut from parsed blocks.
_OWN_BLOCK = 32


def load(request: Request) -> Dataset:
    if request.seed is None:
        request = dataclasses.replace(request, seed=random.getrandbits(31))
    reader, config = _Reader(request), request.read_config
    if request.batching is None:
        dataset = reader.examples()
    elif isinstance(request.batching, Packing):
        dataset = reader.packed()
    else:
        dataset = reader.batches()
    if not getattr(config, "skip_prefetch", False):
        dataset = dataset.prefetch(tf.data.AUTOTUNE)
    return dataset.with_options(config.options) if config else dataset


def largest_batch(request: Request) -> Any:
    plan, structure = _Reader(request).plan()
    return stages.to_tensors(request.blank(plan, structure, *counts.largest(plan, request.shard)))


class _Reader:
    def __init__(self, request: Request) -> None:
        self.request, self.leaves, config = request, request.leaves, request.read_config
        self.asserts = getattr(config, "assert_cardinality", True)
        self.threads = getattr(config, "num_parallel_calls_for_decode", tf.data.AUTOTUNE)
        clips = any(leaf.clips for leaf in self.leaves)
        # Clipped examples make a smaller buffer than records do.
        self.shuffles_late = bool(request.shuffle) and clips and len(request.sources) == 1

    def examples(self) -> Dataset:
        request = self.request
        groups, columns_of = self._groups(1, False)
        encoded = self._passes(groups, request.examples_in(request.shard[0]))
        dataset = self._decoded_examples(encoded, columns_of)
        return dataset.map(graph(request.deliver)) if request.supervised_keys else dataset

    def plan(self) -> tuple[BatchPlan, Any]:
        """The plan, and the structure of an example if it is decoded first."""
        request = self.request
        if not request.decodes_first:
            return request.batch_plan(), None

        def stream(shard: tuple[int, int]) -> Dataset:
            return _Reader(request.single_pass(shard))._example_pass(0)

        spec = stream((0, 1)).element_spec
        fields = decoded.fields_of(spec, schema.fields_of(self.leaves))
        with tf.init_scope():  # The survey runs now, also inside a tf.function.
            return request.batch_plan(fields, decoded.survey(stream, fields)), examples.skeleton(
                spec
            )

    def batches(self) -> Dataset:
        request = self.request
        plan, structure = self.plan()
        length = request.pass_length(plan)
        if not self.asserts:  # The tf.data service gives each worker an unknown part of a pass.
            length = dataclasses.replace(length, all_full=False)
        whole = plan.drops or (length.all_full and not plan.keyed)
        if not request.decodes_first:
            groups, decode = self._bucketed(plan) if plan.keyed else self._in_order(plan, whole)
            if not length.multiple:
                return self._passes(groups, length.batches).map(graph(decode), self.threads)

        def filler() -> Any:
            return request.blank(plan, structure, *counts.filler(plan))

        def one_pass(seed: Any) -> Dataset:
            if request.decodes_first:
                batches = decoded.batch(self._example_pass(seed), plan, whole, request.deliver)
            else:
                batches = groups(seed).map(graph(decode), self.threads)
            return stages.complete(batches, length, plan.drops, filler)

        return self._passes(one_pass, length.batches)

    def packed(self) -> Dataset:
        request = self.request
        plan, block = request.pack_plan()
        blocks, columns_of = self._groups(block, False)

        def pack(*group: Any) -> tuple[tf.Tensor, ...]:
            columns = columns_of(*group)
            order, splits = plan.arrange(ops_tf, plan.patches(ops_tf, columns))
            ordered = [take_rows(ops_tf, column, order) for column in columns]
            return parse.to_rows([Column(values, (splits, *inner)) for values, inner in ordered])

        def groups(seed: Any) -> Dataset:
            return blocks(seed).map(graph(pack)).prefetch(1).unbatch().batch(request.batch_size)

        def decode(*rows: tf.Tensor) -> Any:
            columns = parse.from_rows(self.leaves, rows, extra_levels=1)
            return request.deliver(schema.nest(self.leaves, plan.assemble(ops_tf, columns)))

        count = None if request.examples_in(request.shard[0]) else 0
        return self._passes(groups, count).map(graph(decode), self.threads)

    def _passes(self, one_pass: OnePass, count: int | None) -> Dataset:
        """All epochs. `count` is the length of one, if it is known."""
        request = self.request
        if request.endless_mixture:
            return one_pass(request.seed)
        is_random = request.shuffle or request.has_random_clip or len(request.sources) > 1
        epochs = 1 if count == 0 else request.epochs
        dataset = passes.repeated(one_pass, epochs, request.seed if is_random else None)
        if epochs is not None:
            count = None if count is None else count * epochs
        elif count:
            count = tf.data.INFINITE_CARDINALITY
        return stages.with_cardinality(dataset, count if self.asserts else None)

    def _example_pass(self, seed: Any) -> Dataset:
        groups, columns_of = self._groups(1, False)
        return decoded.without_ragged(self._decoded_examples(groups(seed), columns_of))

    def _decoded_examples(self, groups: Dataset, columns_of: Callable[..., Any]) -> Dataset:
        request = self.request
        decode = graph(lambda *group: request.example(ops_tf, columns_of(*group)))
        dataset = groups.map(decode, self.threads)
        if not request.transform:
            return dataset
        transform = tf.function(request.transform)  # The user's code may need AutoGraph.
        return dataset.map(
            graph(lambda one: examples.checked_transform(ops_tf, transform(one))), self.threads
        )

    def _in_order(self, plan: BatchPlan, whole: bool) -> tuple[OnePass, Callable[..., Any]]:
        size = int(plan.windows[0])
        groups, columns_of = self._groups(size, whole)

        def decode(*group: Any) -> Any:
            return self.request.batch(ops_tf, plan, columns_of(*group), 0, size if whole else None)

        return groups, decode

    def _bucketed(self, plan: BatchPlan) -> tuple[OnePass, Callable[..., Any]]:
        def decode(buckets: tf.Tensor, rows: tuple[tf.Tensor, ...]) -> Any:
            return self.request.batch(ops_tf, plan, parse.from_rows(self.leaves, rows), buckets[0])

        return lambda seed: stages.group(self._rows(seed, plan), plan, Dataset.batch), decode

    def _groups(self, size: int, drop: bool) -> tuple[OnePass, Callable[..., list[Column]]]:
        """Groups of `size` examples, and the function that gives a group's clipped columns."""
        if size >= min(self.request.block, _OWN_BLOCK) and not self.shuffles_late:
            return lambda seed: self._blocks(seed, size, drop), lambda *block: self._parse(*block)[
                0
            ]
        return (
            lambda seed: self._rows(seed, None).batch(size, drop),
            lambda _, rows: parse.from_rows(self.leaves, rows),
        )

    def _blocks(self, seed: Any, size: int, drop: bool) -> Dataset:
        """Records, and a seed for random clips."""
        early = bool(self.request.shuffle) and not self.shuffles_late
        blocks = records.read_records(self.request, seed, early).batch(size, drop)
        if not self.request.has_random_clip:
            return Dataset.zip((blocks,))
        with passes.seeded(seed) as anew:
            return Dataset.zip(blocks, Dataset.random(seed + 1, rerandomize_each_iteration=anew))

    def _parse(
        self, block: Any, seed: Any = None, plan: BatchPlan | None = None
    ) -> tuple[list[Column], Any]:
        """Clipped columns, and each example's bucket."""
        columns = schema.clip_columns(ops_tf, self.leaves, parse.parse(self.leaves, block), None)
        count = columns[0].examples(ops_tf)
        if plan:
            buckets = plan.assign(ops_tf, schema.measure(ops_tf, self.leaves, columns))
        else:
            buckets = tf.zeros([count], tf.int32)
        if seed is not None:
            draws = tf.random.stateless_uniform([count], [seed, 0], 0, DRAW_LIMIT, tf.int32)
            columns = schema.clip_columns(ops_tf, self.leaves, columns, draws)
        return columns, buckets

    def _rows(self, seed: Any, plan: BatchPlan | None) -> Dataset:
        """(bucket, encoded example), parsed in large blocks."""
        request = self.request

        def rows(*block: Any) -> tuple[tf.Tensor, tuple[tf.Tensor, ...]]:
            columns, buckets = self._parse(*block, plan=plan)  # type: ignore[misc]
            return ops_tf.int64(buckets), parse.to_rows(columns)

        dataset = self._blocks(seed, request.block, False).map(graph(rows), self.threads).unbatch()
        if not self.shuffles_late:
            return dataset
        return records.shuffled(dataset, request, request.sources[0], seed, clipped=True)
