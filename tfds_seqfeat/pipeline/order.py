"""Orders a source's samples by a function of seed, epoch and position, so it resumes anywhere."""

import bisect
import collections
import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.data import draws
from tfds_seqfeat.pipeline.plan import Plan, Visiting
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.storage.records import PARQUET_GROUP
from tfds_seqfeat.storage.splits import FILES_AT_ONCE, SHUFFLE_BYTES

# So few numbers are shuffled as a list. A longer order is computed a part at a time.
_MOST_LISTED, _COMPUTED_AT_ONCE = 1 << 18, 1 << 14
_FEISTEL_ROUNDS = 6


def parquet_groups_at_once(plan: Plan, source: PlannedSource) -> int:
    """Says how many Parquet row groups a shuffle mixes at a time. Those stay in memory."""
    budget = SHUFFLE_BYTES // len(plan.sources)
    return max(budget // (PARQUET_GROUP * source.split.record_bytes), 1)


class Order:
    """Maps the positions of an epoch to numbers in one source's shard.

    With an index those are the numbers of samples, and otherwise of examples. `samples` may name a
    part of the shard.
    """

    def __init__(
        self, plan: Plan, source: PlannedSource, seed: int, samples: range | None = None
    ) -> None:
        self._plan, self._source, self._seed = plan, source, seed
        samples = plan.route(source).samples if samples is None else samples
        self._numbers = samples if source.index else source.examples_of(samples)
        self._visiting = plan.route(source).visiting
        self.size = len(self._numbers)
        self._rounds = functools.lru_cache(2)(self._choose_rounds)
        self._round = functools.lru_cache(2)(self._shuffle_round)

    def numbers(self, epoch: int, positions: range) -> Sequence[int]:
        """Gives the numbers at some positions of an epoch."""
        plan = self._plan
        if self._visiting is Visiting.AS_STORED:
            return self._unshuffled[positions.start : positions.stop : positions.step]
        purpose = ("order", self._source.number, plan.shard)
        seed = int(draws.derive(numpy_ops, self._seed, epoch * plan.reshuffle, *purpose)[0])
        starts, found = self._rounds(seed)[1], []
        for number, members in itertools.groupby(positions, lambda n: bisect.bisect(starts, n) - 1):
            found += self._round(seed, number)[
                np.fromiter(members, np.int64) - starts[number]
            ].tolist()
        return found

    def _choose_rounds(self, seed: int) -> tuple[list[list[range]], list[int]]:
        """Gives the runs of each round of an epoch, and the position at which each round starts.

        A round is shuffled by itself. A permutation that is too long to list has no runs: its
        rounds are only the parts that are computed at one time.
        """
        if self._visiting is Visiting.ANYWHERE and self.size > _MOST_LISTED:
            return [], [*range(0, self.size, _COMPUTED_AT_ONCE), self.size]
        if self._visiting is Visiting.ANYWHERE:
            return [[self._numbers]], [0, self.size]
        split = self._source.split
        runs, at_once = split.file_ranges(self._numbers), FILES_AT_ONCE
        if split.file_format == "parquet":
            runs = [group for run in runs for group in self._row_groups(run)]
            at_once = parquet_groups_at_once(self._plan, self._source)
        runs = [runs[i] for i in np.random.default_rng(seed).permutation(len(runs))]
        count = len(runs) if self._visiting is Visiting.WHOLE_RUNS else -(-len(runs) // at_once)
        rounds = [runs[i::count] for i in range(count)]
        return rounds, [0, *itertools.accumulate(sum(map(len, runs)) for runs in rounds)]

    def _row_groups(self, run: range) -> list[range]:
        split = self._source.split
        file = bisect.bisect(split.starts, run.start) - 1
        row = run.start - int(split.starts[file]) + split.files[file].skip
        starts = range(run.start - row % PARQUET_GROUP, run.stop, PARQUET_GROUP)
        return [range(max(n, run.start), min(n + PARQUET_GROUP, run.stop)) for n in starts]

    def _shuffle_round(self, seed: int, number: int) -> np.ndarray:
        rounds, starts = self._rounds(seed)
        if not rounds:
            positions = np.arange(starts[number], starts[number + 1])
            return self._numbers.start + _permuted(positions, self.size, seed)
        runs = rounds[number]
        examples = np.concatenate([np.arange(run.start, run.stop) for run in runs])
        if self._visiting is Visiting.WHOLE_RUNS:
            return examples
        return np.random.default_rng([seed, number + 1]).permutation(examples)

    @functools.cached_property
    def _unshuffled(self) -> Sequence[int]:
        """File order or, if `read_config` asks for it, the order of tf.data's `interleave`."""
        config = self._plan.read_config
        cycle = config and config.interleave_cycle_length
        if not config or not isinstance(cycle, int) or cycle <= 1 or self._source.expansion:
            return self._numbers
        length = config.interleave_block_length or 1
        waiting = collections.deque(self._source.split.file_ranges(self._numbers))
        slots: list[range | None] = [None] * cycle
        order: list[int] = []
        while waiting or any(slot is not None for slot in slots):
            for i, slot in enumerate(slots):
                rest = waiting.popleft() if slot is None and waiting else slot
                if rest is not None:
                    order += rest[:length]
                    slots[i] = rest[length:] if len(rest) >= length else None
        return order


def _permuted(positions: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Gives some entries of a random permutation of `size` numbers, without making the rest.

    A Feistel network permutes the cells of a square. What lands beyond `size` goes through again.
    """
    side = math.isqrt(size - 1) + 1
    rows, columns = np.divmod(positions, side)
    for key in np.random.default_rng(seed).integers(2**62, size=_FEISTEL_ROUNDS):
        rows, columns = columns, (rows + draws.scramble(columns + key) % side) % side
    numbers = rows * side + columns
    if (is_beyond := numbers >= size).any():
        numbers[is_beyond] = _permuted(numbers[is_beyond], size, seed)
    return numbers
