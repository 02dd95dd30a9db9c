"""Reads and prepares the samples that the schedule names, and makes batches of them."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.batching import counts
from tfds_seqfeat.batching.batch_plan import DROPPED, BatchPlan
from tfds_seqfeat.batching.packing import PackPlan
from tfds_seqfeat.data.block import Block, concatenate
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.pipeline import assembly
from tfds_seqfeat.pipeline.block_reader import SAMPLES_AT_ONCE, BlockReader
from tfds_seqfeat.pipeline.labels import labels_of
from tfds_seqfeat.pipeline.order import parquet_groups_at_once
from tfds_seqfeat.pipeline.plan import Plan
from tfds_seqfeat.storage.records import Records


@dataclasses.dataclass(slots=True)
class Sample:
    """A sample on its way into a batch.

    The first five members are its name, which is all that a saved state keeps. The others can be
    made again from them.

    Attributes:
        source: The position of its source in the mixture.
        epoch: Its epoch.
        position: Its position in that source's order for the epoch.
        example: The number of its example.
        nth: Its number among the samples of that example.
        select: If it is one of many samples of an example that has been read, what cuts it out:
            `select(example_rows, nths)` gives a block of such samples.
        example_row: Its example's row in the block that `select` cuts from.
        block: Once it is prepared, the block that holds it. It stays None if it is dropped.
        row: Its row in that block.
        label: Its bucket or, under packing, the patches that it needs.
    """

    source: int
    epoch: int
    position: int
    example: int
    nth: int = 0
    select: Callable[[np.ndarray, np.ndarray], Block] | None = None
    example_row: int = 0
    block: Block | None = None
    row: int = 0
    label: int = 0

    def saved(self) -> list[int]:
        return [self.source, self.epoch, self.position, int(self.example), self.nth]


# The samples of one row of a batch: one, or several under packing.
Row = list[Sample]


class BatchMaker:
    """Turns named samples into batches. Threads may share it, but a fork needs one of its own.

    Attributes:
        plan: The plan.
        readers: The reader of each of its sources.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan, self.readers = plan, []
        for source in plan.sources:
            # Parquet is read in row groups. Those that a shuffle mixes must all stay in memory.
            mixes_groups = plan.shuffle and not source.expansion
            kept_groups = 2 + (parquet_groups_at_once(plan, source) if mixes_groups else 2)
            self.readers.append(BlockReader(source, Records(source.split, kept_groups)))

    def make(self, seed: int, bucket: int, rows: Sequence[Row]) -> Tree:
        """Gives what the user gets for these rows. For no rows, that is a filler batch."""
        plan, batching = self.plan, self.plan.batching
        if isinstance(batching, BatchPlan) and not rows:
            return assembly.of_leaves(plan, *counts.filler(batching))
        block = self._block_of(seed, [sample for row in rows for sample in row])
        if isinstance(batching, PackPlan):
            splits = numpy_ops.splits_from(numpy_ops.int32(list(map(len, rows))))
            columns = [Column(values, (splits, *inner)) for values, inner in block.columns]
            return assembly.packed(numpy_ops, plan, columns)
        return (
            assembly.batch(numpy_ops, plan, block, bucket)
            if batching
            else assembly.example(numpy_ops, plan, block)
        )

    def prepare(self, seed: int, samples: Sequence[Sample]) -> list[Sample]:
        """Reads samples ahead of their batch, and gives those that nothing has dropped.

        Each then has its `label`, `block` and `row`. Images are still encoded.
        """
        batching = self.plan.batching
        for reader, members, unprepared in self._read(seed, samples):
            for rows, block in reader.prepared(unprepared):
                labels = labels_of(numpy_ops, batching, reader.source, unprepared, block)
                self._label([members[row] for row in rows.tolist()], block, labels)
        return [sample for sample in samples if sample.block is not None]

    def find_examples(self, seed: int, samples: Sequence[Sample]) -> list[Sample]:
        """Reads the examples that samples are to be cut from, and sets each one's `select`.

        A sample is left out if its example now gives too few, as it may after a random function.
        """
        for reader, members in self._by_source(samples):
            if not (expansion := reader.source.expansion):
                continue
            wanting = collections.defaultdict(list)
            for sample in (sample for sample in members if sample.select is None):
                wanting[sample.example, sample.epoch].append(sample)
            if not wanting:
                continue
            groups, (examples, epochs) = list(wanting.values()), zip(*wanting, strict=True)
            for places, block in reader.whole_examples(examples, seed, epochs):
                counts = expansion.stage.counts(numpy_ops, block).tolist()
                select = functools.partial(expansion.stage.select, numpy_ops, block)
                for row, place in enumerate(places.tolist()):
                    for sample in (x for x in groups[place] if x.nth < counts[row]):
                        sample.select, sample.example_row = select, row
        return [
            x
            for x in samples
            if x.select is not None or not self.readers[x.source].source.expansion
        ]

    def _block_of(self, seed: int, samples: list[Sample]) -> Block:
        """Gives a batch's samples after their stages, and reads those that `prepare` has not."""
        unread = [sample for sample in samples if sample.block is None]
        for reader, members, unprepared in self._read(seed, unread):
            for kept, block in reader.prepared(unprepared):
                for row, member in enumerate(kept.tolist()):
                    members[member].block, members[member].row = block, row
        block = _joined([sample for sample in samples if sample.block is not None])
        for sample in samples:  # A saved state may still refer to them.
            sample.block = None
        return block

    def _by_source(self, samples: Sequence[Sample]) -> list[tuple[BlockReader, list[Sample]]]:
        groups = collections.defaultdict(list)
        for sample in samples:
            groups[sample.source].append(sample)
        return [(self.readers[source], members) for source, members in groups.items()]

    def _read(
        self, seed: int, samples: Sequence[Sample]
    ) -> Iterator[tuple[BlockReader, list[Sample], Block]]:
        """Yields samples in groups of one source, each with its block before the stages."""
        for reader, members in self._by_source(samples):
            if reader.source.expansion:
                yield from ((reader, *group) for group in self._cut_from_examples(seed, members))
                continue
            examples, epochs, done = [x.example for x in members], [x.epoch for x in members], 0
            for block in reader.stored(examples, seed, epochs):
                yield reader, members[done : done + len(block.keys)], block
                done += len(block.keys)

    def _cut_from_examples(
        self, seed: int, samples: list[Sample]
    ) -> Iterator[tuple[list[Sample], Block]]:
        """Does the same for one source whose examples each give many samples."""
        by_block = collections.defaultdict(list)
        for sample in self.find_examples(seed, samples):
            by_block[sample.select].append(sample)
        for select, members in by_block.items():
            assert select is not None
            for start in range(0, len(members), SAMPLES_AT_ONCE):
                some = members[start : start + SAMPLES_AT_ONCE]
                rows, nths = numpy_ops.int32([(x.example_row, x.nth) for x in some]).T
                yield some, select(rows, nths)
            for sample in members:
                sample.select = None

    def _label(self, samples: Sequence[Sample], block: Block, labels: np.ndarray) -> None:
        """Gives each bucket its own block, so that a waiting sample keeps no others alive."""
        batching, each = self.plan.batching, labels.tolist()
        if isinstance(batching, BatchPlan) and len(set(each)) > 1:
            for bucket in set(each) - {DROPPED}:
                rows = numpy_ops.flatnonzero(labels == bucket)
                self._label(
                    [samples[row] for row in rows], block.take(numpy_ops, rows), labels[rows]
                )
            return
        for row, (sample, label) in enumerate(zip(samples, each, strict=True)):
            if label != DROPPED:
                sample.block, sample.row, sample.label = block, row, label


def _joined(samples: Sequence[Sample]) -> Block:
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
