"""read -> parse -> clip -> sizes from headers -> shuffle -> bucket -> batch -> decode -> pad"""

from __future__ import annotations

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
from tfds_seqfeat.tfdata import decoded, parse, records, stages
from tfds_seqfeat.tfdata.stages import Dataset, graph

# A batch of this many records is parsed as it is. Smaller ones are cut from parsed blocks.
_OWN_BLOCK = 32


def load(request: Request) -> Dataset:
    reader = _Reader(request)
    if request.batching is None:
        dataset = reader.examples(request.epochs)
        if request.supervised_keys:
            dataset = dataset.map(graph(request.deliver))
    elif isinstance(request.batching, Packing):
        dataset = reader.packed()
    else:
        dataset = reader.batches()
    if getattr(request.read_config, "skip_prefetch", False):
        return dataset
    return dataset.prefetch(tf.data.AUTOTUNE)


def largest_batch(request: Request) -> Any:
    plan, structure = _Reader(request).plan()
    return stages.to_tensors(request.blank(plan, structure, *counts.largest(plan, request.shard)))


class _Reader:
    def __init__(self, request: Request) -> None:
        self.request, self.leaves = request, request.leaves
        self.seed = random.getrandbits(31) if request.seed is None else request.seed
        self.asserts = getattr(request.read_config, "assert_cardinality", True)
        self.threads = getattr(
            request.read_config, "num_parallel_calls_for_decode", tf.data.AUTOTUNE
        )
        clips = any(leaf.clips for leaf in self.leaves)
        # Clipped examples make a smaller buffer than records do.
        self.shuffles_late = bool(request.shuffle) and clips and len(request.sources) == 1

    def examples(self, epochs: int | None) -> Dataset:
        request = self.request
        count = None if request.endless_mixture else request.examples_in(request.shard[0])
        groups, columns_of = self._groups(1, False)
        dataset = self._decode(
            self._counted(groups, count),
            epochs,
            lambda *group: request.example(ops_tf, columns_of(*group)),
        )
        return dataset.map(request.transform, self.threads) if request.transform else dataset

    def plan(self) -> tuple[BatchPlan, Any]:
        """The plan, and the structure of an example if it is decoded first."""
        request = self.request
        if not request.decodes_first:
            return request.batch_plan(), None

        def stream(shard: tuple[int, int]) -> Dataset:
            return decoded.without_ragged(_Reader(request.single_pass(shard)).examples(1))

        spec = stream((0, 1)).element_spec
        fields = decoded.fields_of(spec, schema.fields_of(self.leaves))
        return request.batch_plan(fields, decoded.survey(stream, fields)), examples.skeleton(spec)

    def batches(self) -> Dataset:
        request = self.request
        plan, structure = self.plan()
        length = request.pass_length(plan)
        if not self.asserts and not length.multiple:  # The tf.data service gives a worker a part.
            length = counts.PassLength(None)
        whole = plan.drops or (length.all_full and not plan.keyed)
        if request.decodes_first:
            stream = decoded.without_ragged(self.examples(1))
            batches = decoded.batch(stream, plan, whole, request.deliver)
        else:
            groups, decode = self._bucketed(plan) if plan.keyed else self._in_order(plan, whole)
            if not length.multiple:
                return self._decode(self._counted(groups, length.batches), request.epochs, decode)
            batches = self._decode(groups, 1, decode)
        if length.multiple:
            batches = stages.complete(
                batches,
                length,
                plan.drops,
                lambda: request.blank(plan, structure, *counts.filler(plan)),
            )
        return _repeated(self._counted(batches, length.batches), request.epochs)

    def packed(self) -> Dataset:
        request = self.request
        plan, block = request.pack_plan()
        blocks, columns_of = self._groups(block, False)

        def pack(*group: Any) -> tuple[tf.Tensor, ...]:
            columns = columns_of(*group)
            order, splits = plan.arrange(ops_tf, plan.patches(ops_tf, columns))
            ordered = [take_rows(ops_tf, column, order) for column in columns]
            return parse.to_rows([Column(values, (splits, *inner)) for values, inner in ordered])

        def decode(*rows: tf.Tensor) -> Any:
            columns = parse.from_rows(self.leaves, rows, extra_levels=1)
            return request.deliver(schema.nest(self.leaves, plan.assemble(ops_tf, columns)))

        rows = blocks.map(graph(pack)).prefetch(1).unbatch()
        return self._decode(rows.batch(request.batch_size), request.epochs, decode)

    def _in_order(self, plan: BatchPlan, whole: bool) -> tuple[Dataset, Callable[..., Any]]:
        size = int(plan.windows[0])
        groups, columns_of = self._groups(size, whole)

        def decode(*group: Any) -> Any:
            columns = columns_of(*group)
            return self.request.batch(ops_tf, plan, columns, 0, size if whole else None)

        return groups, decode

    def _bucketed(self, plan: BatchPlan) -> tuple[Dataset, Callable[..., Any]]:
        def decode(buckets: tf.Tensor, rows: tuple[tf.Tensor, ...]) -> Any:
            return self.request.batch(ops_tf, plan, parse.from_rows(self.leaves, rows), buckets[0])

        groups = stages.group(
            self._rows(plan), plan, lambda rows, size, drop: rows.batch(size, drop)
        )
        return groups, decode

    def _groups(self, size: int, drop: bool) -> tuple[Dataset, Callable[..., list[Column]]]:
        """Groups of `size` examples, and the function that gives a group's clipped columns."""
        if size >= min(self.request.block, _OWN_BLOCK) and not self.shuffles_late:
            return self._blocks(size, drop), lambda *block: self._parse(*block)[0]
        return self._rows(None).batch(size, drop), lambda _, rows: parse.from_rows(
            self.leaves, rows
        )

    def _blocks(self, size: int, drop: bool) -> Dataset:
        """Records, and a seed for random clips."""
        request = self.request
        early = bool(request.shuffle) and not self.shuffles_late
        blocks = records.read_records(request, self.seed, early).batch(size, drop)
        if not request.has_random_clip:
            return Dataset.zip((blocks,))
        return Dataset.zip(blocks, Dataset.random(self.seed + 1, rerandomize_each_iteration=True))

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

    def _rows(self, plan: BatchPlan | None) -> Dataset:
        """(bucket, encoded example), parsed in large blocks."""
        request = self.request

        def rows(*block: Any) -> tuple[tf.Tensor, tuple[tf.Tensor, ...]]:
            columns, buckets = self._parse(*block, plan=plan)
            return buckets, parse.to_rows(columns)

        dataset = self._blocks(request.block, False).map(graph(rows), self.threads).unbatch()
        if self.shuffles_late:
            dataset = records.shuffled(
                dataset, request, request.sources[0], self.seed, clipped=True
            )
        return dataset

    def _counted(self, dataset: Dataset, count: int | None) -> Dataset:
        return stages.with_cardinality(dataset, count if self.asserts else None)

    def _decode(self, groups: Dataset, epochs: int | None, decode: Callable[..., Any]) -> Dataset:
        return _repeated(groups, epochs).map(graph(decode), self.threads)


def _repeated(dataset: Dataset, epochs: int | None) -> Dataset:
    return dataset if epochs == 1 else dataset.repeat(epochs)
