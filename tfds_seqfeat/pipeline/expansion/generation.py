"""One generation of a pool: a run of an epoch's examples, whose samples are shuffled together."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import NamedTuple

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.pipeline.block_reader import BlockReader
from tfds_seqfeat.pipeline.expansion.pool_file import InMemory, Lookup, OnDisk
from tfds_seqfeat.pipeline.expansion.pool_size import PoolSize
from tfds_seqfeat.pipeline.plan import Plan

# A sample's rank lies below this. It follows from the sample alone, so resuming is right even if a
# function now gives an example more samples.
RANKS = 2**62
_READ_BYTES = 4 << 20
# The sources of one reader together hold the ranks of about this many samples in memory.
_SORTED_AT_ONCE = 1 << 20
_RANKED_AT_ONCE = 1 << 15


class Supply(NamedTuple):
    """The examples that a pool is given in one epoch.

    Attributes:
        seed: The seed.
        epoch: The epoch.
        samples: The numbers of the samples that are wanted of them.
        size: How many examples there are.
        numbers: Gives the numbers of those at some positions.
    """

    seed: int
    epoch: int
    samples: range
    size: int
    numbers: Callable[[range], Sequence[int]]


class Generation:
    """Some examples, which it reads and holds, and then gives the samples of in shuffled order.

    One thread at a time fills it. Where it ends depends on the examples alone, not on timing.

    Args:
        plan: The plan.
        reader: The source's reader.
        supply: The epoch's examples.
        start: The position of its first example.
        most: How many examples to read at most, with those that a filter drops.
        size: What else may end it, or None if it must read all of those.

    Attributes:
        stop: The first position that it has not read.
        examples: Once it is finished, the number of the example in each row.
    """

    def __init__(
        self,
        plan: Plan,
        reader: BlockReader,
        supply: Supply,
        start: int,
        most: int,
        size: PoolSize | None,
    ) -> None:
        assert reader.source.expansion
        self._plan, self._reader, self._expansion = plan, reader, reader.source.expansion
        self.supply, self.start, self.stop = supply, start, start
        self._most, self._size = most, size
        self._holder: InMemory | OnDisk | None = None
        self._lookup: Lookup | None = None
        self.examples = np.zeros(0, np.int64)
        self._numbers: list[int] = []
        self._counts: list[int] = []
        self._samples = 0

    def fill(self, share: float, cancelled: threading.Event, seconds: float = math.inf) -> None:
        """Reads examples until it has this share of those that it will have, or the time is up."""
        deadline = time.monotonic() + seconds
        supply, at_once = self.supply, self._reader.source.split.records_in(_READ_BYTES)
        while self.lacks(share) and time.monotonic() < deadline:
            if cancelled.is_set():
                raise CancelledError
            # The first reads are short, since only examples tell how many will fit.
            first, done = self.stop, self.stop - self.start
            count = min(at_once, max(done, 1), self._target - done)
            numbers = numpy_ops.int64(supply.numbers(range(first, first + count)))
            found = self._reader.whole_examples(numbers.tolist(), supply.seed, [supply.epoch])
            for places, block in found:
                self._add(numbers[places], block)
                self.stop = first + int(places[-1]) + 1
                if not self.lacks(1):
                    return
            self.stop = first + count

    def lacks(self, share: float) -> bool:
        return self.stop - self.start < share * self._target

    def finish(self) -> None:
        self.examples = numpy_ops.int64(self._numbers)
        self._lookup = self._holder.finish() if self._holder else None

    def ranked(self, least: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yields the samples in their order, from a rank on: their ranks, rows and `nths`.

        Many samples are sorted in parts, each of which has a stretch of the ranks.
        """
        if not self._plan.shuffle:
            for ranks, rows, nths in self._every_sample():
                yield ranks[ranks >= least], rows[ranks >= least], nths[ranks >= least]
            return
        count = math.ceil(self._samples / (_SORTED_AT_ONCE * self._reader.source.weight))
        for part in range(least * count // RANKS, count):
            low, high = max(RANKS * part // count, least), RANKS * (part + 1) // count
            found = [np.zeros((3, 0), np.int64)]
            for some in self._every_sample():
                inside = np.flatnonzero((some[0] >= low) & (some[0] < high))
                found.append(np.stack([each[inside] for each in some]))
            ranks, rows, nths = np.concatenate(found, 1)
            del found
            order = ranks.argsort()
            for at in range(0, len(order), _RANKED_AT_ONCE):
                chosen = order[at : at + _RANKED_AT_ONCE]
                yield ranks[chosen], rows[chosen], nths[chosen]

    def select(self, rows: np.ndarray, nths: np.ndarray) -> Block:
        """Gathers samples, whose values may be deferred. Threads may call it at once."""
        assert self._lookup
        examples, places = self._lookup(numpy_ops.int32(rows))
        return self._expansion.stage.select(numpy_ops, examples, places, numpy_ops.int32(nths))

    @property
    def _target(self) -> int:
        """How many examples it will have read when it is full, going by those so far."""
        if not (self._size and self._holder):
            return self._most
        size, left = self._size, self.supply.size - self.start
        fullness = max(
            self._holder.size / size.bytes,
            self._samples / size.samples,
            len(self._numbers) / size.examples,
        )
        room = max(int((self.stop - self.start) / fullness), 1)
        # The rest of the epoch is divided evenly, so that its end shuffles as well as its middle.
        return min(math.ceil(left / math.ceil(left / room)), self._most)

    def _add(self, numbers: np.ndarray, block: Block) -> None:
        if self._holder is None:
            before, stored = self._expansion.before, self._reader.source.stored
            schema = before[-1].schema if before else stored
            self._holder = OnDisk(schema) if self._plan.shuffle else InMemory()
        counts = self._expansion.stage.counts(numpy_ops, block).tolist()
        self._holder.add(block)
        self._numbers += numbers.tolist()
        self._counts += counts
        self._samples += sum(counts)

    def _every_sample(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yields the ranks, rows and `nths` of the wanted samples, example after example."""
        supply, source, examples = self.supply, self._reader.source, self.examples
        lows, highs = np.zeros_like(examples), numpy_ops.int64(self._counts)
        if not self._expansion.by_chance:  # A shard may then start and end inside an example.
            ends, firsts = (supply.samples.start, supply.samples.stop), self._expansion.starts
            lows, highs = (np.clip(end - firsts[examples], 0, highs) for end in ends)
        splits = np.append(0, np.cumsum(highs - lows))
        for at in range(0, splits[-1], _RANKED_AT_ONCE):
            places = np.arange(at, min(at + _RANKED_AT_ONCE, splits[-1]))
            rows = splits.searchsorted(places, "right") - 1
            nths = places - (splits[:-1] - lows)[rows]
            if self._plan.shuffle:
                named = (supply.seed, supply.epoch, examples[rows], nths)
                yield self._plan.ranks(numpy_ops, source, *named), rows, nths
            else:
                yield examples[rows] << 31 | nths, rows, nths
