"""Orders windowed samples where there is no index: one generation of whole examples at a time.

Each generation reads twice the examples of the one before, until it reaches the pool's size. The
next is filled in step with the samples that this one gives, so a short job reads little ahead.
"""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from typing import NamedTuple

import numpy as np

from tfds_seqfeat.pipeline.block_reader import SAMPLES_AT_ONCE, BlockReader
from tfds_seqfeat.pipeline.expansion.generation import RANKS, Generation, Supply
from tfds_seqfeat.pipeline.expansion.pool_file import check_room
from tfds_seqfeat.pipeline.expansion.pool_size import FIRST_BYTES
from tfds_seqfeat.pipeline.order import Order
from tfds_seqfeat.pipeline.plan import Plan

_MOST_AT_FIRST = 2048
# An endless stream from a store starts with at most this share of its examples.
_REMOTE_SHARE_AT_FIRST = 1 / 8
# If the data fills no more generations than this, its later epochs start with a full one.
_FEW_GENERATIONS = 4
# The next generation is full when this share of the samples before it has been given.
_FULL_AFTER = 0.8
# Filling ahead pauses this often, since a process that exits waits for its threads.
_SECONDS_AT_ONCE = 1


class PoolPosition(NamedTuple):
    """A point in a pool's stream.

    Attributes:
        epoch: The epoch.
        start: The position in that epoch's examples at which the generation starts.
        stop: The position at which it ends, or 0 if nothing of the epoch has been read.
        rank: The least rank of the generation's samples that are still to come.
    """

    epoch: int
    start: int = 0
    stop: int = 0
    rank: int = 0


class Turn(NamedTuple):
    """The next few samples that a pool gives.

    Attributes:
        generation: What holds their examples.
        ranks: The numbers by which they were sorted.
        rows: The row of each one's example in the generation.
        nths: The number of each among the samples of its example.
    """

    generation: Generation
    ranks: np.ndarray
    rows: np.ndarray
    nths: np.ndarray

    @property
    def after(self) -> PoolPosition:
        held = self.generation
        return PoolPosition(held.supply.epoch, held.start, held.stop, int(self.ranks[-1]) + 1)


@dataclasses.dataclass
class Pool:
    """The pool of one source in one process.

    Attributes:
        plan: The plan.
        reader: The source's reader.
        seed: The seed.
        samples_of: Gives the numbers of the samples that are wanted in an epoch.
        share: This process's index among those that deal the examples out, and their count.
        threads: If given, one of these fills the next generation.
        cancelled: Is set when nobody waits for the samples any more.
        follows_a_pass: Whether an earlier pass has ended, though the epoch's number is 0.
    """

    plan: Plan
    reader: BlockReader
    seed: int
    samples_of: Callable[[int], range]
    share: tuple[int, int] = (0, 1)
    threads: Executor | None = None
    cancelled: threading.Event = dataclasses.field(default_factory=threading.Event)
    follows_a_pass: bool = False

    def __post_init__(self) -> None:
        assert self.reader.source.pool
        size = self.reader.source.pool
        self._size = dataclasses.replace(size, bytes=max(size.bytes // self.share[1], 1))
        self._filling: Future[None] | None = None

    def turns(self, place: PoolPosition) -> Iterator[Turn]:
        """Yields the rest of an epoch, or of an endless stream."""
        supply, source = self._supply(place.epoch), self.reader.source
        if self.plan.shuffle is True:  # The other sources and processes need room as well.
            needed = 2 * min(self._size.bytes, supply.size * source.split.record_bytes)
            check_room(int(needed * self.share[1] / source.weight))
        current: Generation | None = (
            Generation(self.plan, self.reader, supply, place.start, place.stop - place.start, None)
            if place.stop
            else self._first(supply)
        )
        least = place.rank
        while current:
            self._complete(current)
            following = self._after(current)
            for ranks, rows, nths in current.ranked(least):
                for at in range(0, len(ranks), SAMPLES_AT_ONCE):
                    some = slice(at, at + SAMPLES_AT_ONCE)
                    yield Turn(current, ranks[some], rows[some], nths[some])
                    if following:
                        given = int(ranks[some][-1]) / RANKS if self.plan.shuffle else 1
                        self._fill_ahead(following, min(given / _FULL_AFTER, 1))
            current, least = following, 0

    def _supply(self, epoch: int) -> Supply:
        samples, (turn, sharers) = self.samples_of(epoch), self.share
        order = Order(self.plan, self.reader.source, self.seed, samples)
        # The shares go round, so that no process is left without a sample for ever.
        mine = range((turn + epoch) % sharers, order.size, sharers)
        return Supply(
            self.seed,
            epoch,
            samples,
            len(mine),
            lambda some: order.numbers(epoch, mine[some.start : some.stop]),
        )

    def _first(self, supply: Supply) -> Generation:
        """Gives an epoch's first generation: a small one, if somebody waits for a job to start."""
        plan, source, size = self.plan, self.reader.source, self._size
        is_later = plan.epochs is not None and (supply.epoch or self.follows_a_pass)
        is_small = supply.size * source.split.record_bytes <= _FEW_GENERATIONS * size.bytes
        if is_later and is_small and plan.reshuffle:
            return self._generation(supply, 0, supply.size)
        first_bytes = int(FIRST_BYTES * source.weight)
        most = min(first_bytes // source.split.record_bytes, _MOST_AT_FIRST)
        if source.starts_at_once:
            most = min(most, int(supply.size * _REMOTE_SHARE_AT_FIRST))
        # A function may make examples far larger than their records.
        return self._generation(supply, 0, most, 2 * first_bytes + 1)

    def _after(self, last: Generation) -> Generation | None:
        """Gives the next generation, not yet filled, or None at the end."""
        most = 2 * (last.stop - last.start)
        if last.stop < last.supply.size:
            return self._generation(last.supply, last.stop, most)
        if self.plan.epochs is not None:
            return None
        supply = self._supply(last.supply.epoch + 1)
        return self._generation(supply, 0, most) if self.plan.reshuffle else self._first(supply)

    def _generation(self, supply: Supply, start: int, most: int, most_bytes: int = 0) -> Generation:
        """Gives a generation of `most` examples, or of all that are left if few would remain."""
        size, left, most = self._size, supply.size - start, max(most, 1)
        size = dataclasses.replace(size, bytes=min(size.bytes, most_bytes or size.bytes))
        most = left if left < 2 * most else most
        return Generation(self.plan, self.reader, supply, start, most, size)

    def _fill_ahead(self, following: Generation, share: float) -> None:
        """Goes on filling the next generation up to this share, unless that is under way."""
        if self._filling and not (self._filling.done() and self._filling.exception() is None):
            return
        if not following.lacks(share):
            return
        fill = functools.partial(following.fill, share, self.cancelled, _SECONDS_AT_ONCE)
        if self.threads:
            self._filling = self.threads.submit(fill)
            return
        try:
            fill()
        except Exception as error:  # As with threads, the samples at hand come first.
            self._filling = Future()
            self._filling.set_exception(error)

    def _complete(self, generation: Generation) -> None:
        """Waits until a generation is full, and raises any error that filling it has met."""
        filling, self._filling = self._filling, None
        if filling:
            with contextlib.suppress(ConnectionError):  # The store may be back by now.
                filling.result()
        if self.cancelled.is_set():  # A filter may drop every example of an endless stream.
            raise CancelledError
        generation.fill(1, self.cancelled)
        generation.finish()
