"""Orders a source's samples by a function of seed, epoch and position, which resumes anywhere."""

from __future__ import annotations

import bisect
import collections
import functools
import itertools
from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.data import draws
from tfds_seqfeat.pipeline.pipeline import Input, Pipeline
from tfds_seqfeat.storage.records import PARQUET_GROUP
from tfds_seqfeat.storage.splits import FILES_AT_ONCE, SHUFFLE_BYTES


def parquet_groups_at_once(pipeline: Pipeline, one: Input) -> int:
    """Says how many Parquet row groups a shuffle mixes at a time. Those stay in memory."""
    budget = SHUFFLE_BYTES // len(pipeline.inputs)
    return max(budget // (PARQUET_GROUP * one.split.record_bytes), 1)


class Order:
    """Maps the positions of an epoch to the numbers of the examples in one source's shard."""

    def __init__(self, pipeline: Pipeline, one: Input, seed: int) -> None:
        self._pipeline, self._input, self._seed = pipeline, one, seed
        self._examples = pipeline.examples_of(one)
        self.size = len(self._examples)
        self._pools = functools.lru_cache(2)(self._choose_pools)
        self._pool = functools.lru_cache(2)(self._shuffle_pool)

    def examples(self, epoch: int, positions: range) -> Sequence[int]:
        pipeline = self._pipeline
        if not pipeline.shuffle:
            return self._unshuffled[positions.start : positions.stop : positions.step]
        purpose = ("order", self._input.number, pipeline.shard)
        seed = int(draws.derive(numpy_ops, self._seed, epoch * pipeline.reshuffle, *purpose)[0])
        if self._input.split.file_format == "array_record":
            from grain.experimental import index_shuffle

            start, last = self._examples.start, self.size - 1
            return [start + index_shuffle(n, last, seed % 2**32, 4) for n in positions]
        starts, found = self._pools(seed)[1], []
        for pool, members in itertools.groupby(positions, lambda n: bisect.bisect(starts, n) - 1):
            found += self._pool(seed, pool)[np.fromiter(members, np.int64) - starts[pool]].tolist()
        return found

    def _choose_pools(self, seed: int) -> tuple[list[list[range]], list[int]]:
        """Deals runs of examples into pools. Also gives the position at which each pool starts.

        A run is a tfrecord file, which is indexed as it is read, or a Parquet row group.
        """
        split = self._input.split
        runs, at_once = split.file_ranges(self._examples), FILES_AT_ONCE
        if split.file_format == "parquet":
            runs = [group for run in runs for group in self._row_groups(run)]
            at_once = parquet_groups_at_once(self._pipeline, self._input)
        runs = [runs[i] for i in np.random.default_rng(seed).permutation(len(runs))]
        count = -(-len(runs) // at_once)
        pools = [runs[i::count] for i in range(count)]
        return pools, [0, *itertools.accumulate(sum(map(len, pool)) for pool in pools)]

    def _row_groups(self, run: range) -> list[range]:
        split = self._input.split
        file = bisect.bisect(split.starts, run.start) - 1
        row = run.start - int(split.starts[file]) + split.files[file].skip
        starts = range(run.start - row % PARQUET_GROUP, run.stop, PARQUET_GROUP)
        return [range(max(n, run.start), min(n + PARQUET_GROUP, run.stop)) for n in starts]

    def _shuffle_pool(self, seed: int, pool: int) -> np.ndarray:
        runs = self._pools(seed)[0][pool]
        examples = np.concatenate([np.arange(run.start, run.stop) for run in runs])
        return np.random.default_rng([seed, pool + 1]).permutation(examples)

    @functools.cached_property
    def _unshuffled(self) -> Sequence[int]:
        """File order or, if `read_config` asks for it, the order of tf.data's `interleave`."""
        config = self._pipeline.read_config
        cycle = config and config.interleave_cycle_length
        if not config or not isinstance(cycle, int) or cycle <= 1:
            return self._examples
        length = config.interleave_block_length or 1
        waiting = collections.deque(self._input.split.file_ranges(self._examples))
        slots: list[range | None] = [None] * cycle
        order: list[int] = []
        while waiting or any(slot is not None for slot in slots):
            for i, slot in enumerate(slots):
                rest = waiting.popleft() if slot is None and waiting else slot
                if rest is not None:
                    order += rest[:length]
                    slots[i] = rest[length:] if len(rest) >= length else None
        return order
