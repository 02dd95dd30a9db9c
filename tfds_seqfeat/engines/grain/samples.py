"""Reads and prepares the samples that the schedule names, and builds batches of them."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.batching import counts
from tfds_seqfeat.batching.batch_plan import DROPPED, BatchPlan
from tfds_seqfeat.batching.packing import PackPlan
from tfds_seqfeat.data.block import Block, concatenate
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.engines.grain.order import parquet_groups_at_once
from tfds_seqfeat.pipeline.pipeline import Pipeline
from tfds_seqfeat.pipeline.reader import Reader
from tfds_seqfeat.storage.records import Records


@dataclasses.dataclass(slots=True)
class Sample:
    """The first four members name a sample, and the rest can be made again from them.

    Attributes:
        source: The position of its source in the mixture.
        epoch: Its epoch.
        position: Its position in that source's order for the epoch.
        example: The number of its example.
        block: Once it is prepared, the block that holds it. It stays None if it is dropped.
        row: Its row in that block.
        label: Its bucket or, under packing, the patches that it needs.
    """

    source: int
    epoch: int
    position: int
    example: int
    block: Block | None = None
    row: int = 0
    label: int = 0

    def saved(self) -> list[int]:
        return [self.source, self.epoch, self.position, int(self.example)]


# The samples of one row of a batch: one, or several under packing.
Row = list[Sample]


class Loader:
    """Threads may share it, but a forked process needs one of its own."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self.readers = pipeline, []
        for one in pipeline.inputs:
            kept = 2 + (parquet_groups_at_once(pipeline, one) if pipeline.shuffle else 2)
            self.readers.append(Reader(one, Records(one.split, kept)))

    def prepare(self, seed: int, samples: Sequence[Sample]) -> list[Sample]:
        """Runs the stages on some samples, and gives those that stay. Records are let go."""
        pipeline, by_source = self.pipeline, collections.defaultdict(list)
        for sample in samples:
            by_source[sample.source].append(sample)
        for source, members in by_source.items():
            reader, done = self.readers[source], 0
            for stored in reader.stored(
                [x.example for x in members], seed, [x.epoch for x in members]
            ):
                for rows, block in reader.prepared(stored):
                    labels = pipeline.labels(numpy_ops, reader.input, stored, block)
                    self._attach([members[done + row] for row in rows.tolist()], block, labels)
                done += len(stored.keys)
        return [sample for sample in samples if sample.block is not None]

    def build(self, seed: int, bucket: int, rows: Sequence[Row]) -> Tree:
        """Gives what the user gets for these rows. For no rows, that is a filler batch."""
        pipeline, plan = self.pipeline, self.pipeline.plan
        if isinstance(plan, BatchPlan) and not rows:
            return pipeline.assembled(*counts.filler(plan))
        samples = [sample for row in rows for sample in row]
        block = _gather(samples if pipeline.sorts else self.prepare(seed, samples))
        for sample in samples:  # A saved state may still refer to them.
            sample.block = None
        if isinstance(plan, PackPlan):
            splits = numpy_ops.splits_from(numpy_ops.int32(list(map(len, rows))))
            columns = [Column(values, (splits, *inner)) for values, inner in block.columns]
            return pipeline.packed(numpy_ops, columns)
        return (
            pipeline.batch(numpy_ops, block, bucket) if plan else pipeline.example(numpy_ops, block)
        )

    def _attach(self, samples: Sequence[Sample], block: Block, labels: np.ndarray) -> None:
        """Gives each bucket its own block, so that a waiting sample keeps no others alive."""
        plan, each = self.pipeline.plan, labels.tolist()
        if isinstance(plan, BatchPlan) and len(set(each)) > 1:
            for bucket in set(each) - {DROPPED}:
                rows = numpy_ops.flatnonzero(labels == bucket)
                self._attach(
                    [samples[row] for row in rows], block.take(numpy_ops, rows), labels[rows]
                )
            return
        for row, (sample, label) in enumerate(zip(samples, each, strict=True)):
            if label != DROPPED:
                sample.block, sample.row, sample.label = block, row, label


def _gather(samples: Sequence[Sample]) -> Block:
    """Joins prepared samples into one block, in their order."""
    by_block: dict[int, tuple[Block, list[int], list[int]]] = {}
    for place, sample in enumerate(samples):
        assert sample.block is not None
        _, rows, places = by_block.setdefault(id(sample.block), (sample.block, [], []))
        rows.append(sample.row)
        places.append(place)
    pieces, order = [], []
    for block, rows, places in by_block.values():
        is_whole = rows == list(range(len(block.keys)))
        pieces.append(block if is_whole else block.take(numpy_ops, numpy_ops.int32(rows)))
        order += places
    joined = concatenate(pieces)
    return (
        joined
        if order == sorted(order)
        else joined.take(numpy_ops, numpy_ops.order(np.array(order)))
    )
