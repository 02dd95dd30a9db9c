"""The samples of all sources as one stream, prepared ahead wherever batches depend on them."""

import bisect
import collections
import functools
import heapq
import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor
from typing import NamedTuple

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.batching.batch_plan import DROPPED
from tfds_seqfeat.data import draws
from tfds_seqfeat.data.block import bytes_in
from tfds_seqfeat.engines.grain.batch_maker import BatchMaker, Sample
from tfds_seqfeat.engines.grain.pools import pooled_samples
from tfds_seqfeat.pipeline.expansion.pool import Pool
from tfds_seqfeat.pipeline.labels import LabelsAhead
from tfds_seqfeat.pipeline.order import Order
from tfds_seqfeat.pipeline.plan import Grouping
from tfds_seqfeat.pipeline.planned_source import PlannedSource

# A task that calls a function prepares about this many bytes, and at most this many samples.
_TASK_BYTES, _TASK_SAMPLES = 8 << 20, 32
_NAMED_AT_ONCE = 256


class Cursor(NamedTuple):
    """How far a source has been read: the next position of an epoch, and the samples given."""

    epoch: int
    position: int = 0
    given: int = 0


class Execution(NamedTuple):
    """Who does the work of one iterator.

    Attributes:
        executor: The threads that prepare samples, or None to use the caller's.
        threads: How many those are.
        share: This process's index among those that split the samples, and their count.
        builds_all: Whether it builds every batch. If not, it reads other batches' records only
            where nothing else tells which batch they belong to.
        stop: Is set when nobody waits for the stream any more.
    """

    executor: Executor | None
    threads: int
    share: tuple[int, int]
    builds_all: bool
    stop: threading.Event


def stream(
    maker: BatchMaker, execution: Execution, seed: int, cursors: list[Cursor]
) -> Iterator[Sample]:
    """Yields the rest of a pass, and moves `cursors` past each sample that it yields.

    In a mixture, a source's sample number k is due at a random time between k and k + 1, divided
    by the weight. So the weights hold closely, and the cursors alone say what comes next.
    """
    sources = maker.plan.sources
    streams = [_of_source(maker, execution, seed, x, cursors[x.number]) for x in sources]
    samples = streams[0]
    if len(streams) > 1:
        timed = [
            zip(_times(maker, seed, source, cursors[source.number]), own, strict=False)
            for source, own in zip(sources, streams, strict=True)
        ]
        samples = (sample for _, sample in heapq.merge(*timed, key=lambda pair: pair[0]))
    for sample in samples:
        given = cursors[sample.source].given + 1
        cursors[sample.source] = Cursor(sample.epoch, sample.position + 1, given)
        yield sample


def _times(maker: BatchMaker, seed: int, source: PlannedSource, cursor: Cursor) -> Iterator[float]:
    epoch = 0 if maker.plan.epochs is None else cursor.epoch
    key = draws.derive(numpy_ops, seed, epoch, "mixture", source.number, maker.plan.shard)
    for start in itertools.count(cursor.given, _NAMED_AT_ONCE):
        numbers = start + numpy_ops.int64(range(_NAMED_AT_ONCE))
        jitter = draws.Draws(numpy_ops, key + numbers, "mixture").uniform(1)[:, 0]
        yield from ((numbers + jitter) / source.weight).tolist()


def _of_source(
    maker: BatchMaker, execution: Execution, seed: int, source: PlannedSource, cursor: Cursor
) -> Iterator[Sample]:
    named = _named(maker, execution, seed, source, cursor)
    if maker.plan.grouping is Grouping.IN_ORDER:
        return named
    ahead = maker.plan.route(source).labels_ahead
    if ahead and not execution.builds_all and ahead.load():
        return _labelled(ahead, seed, named)
    return _prepared(maker, execution, seed, source, named)


def _labelled(ahead: LabelsAhead, seed: int, named: Iterator[Sample]) -> Iterator[Sample]:
    while some := list(itertools.islice(named, _NAMED_AT_ONCE)):
        names = numpy_ops.int64([(x.epoch, x.example, x.nth) for x in some]).T
        for sample, label in zip(some, ahead.of(seed, *names).tolist(), strict=True):
            sample.label = label
        yield from (sample for sample in some if sample.label != DROPPED)


def _prepared(
    maker: BatchMaker,
    execution: Execution,
    seed: int,
    source: PlannedSource,
    named: Iterator[Sample],
) -> Iterator[Sample]:
    size = 1 if source.calls_function else _TASK_SAMPLES if source.expansion else source.split.block
    ahead: collections.deque[Callable[[], list[Sample]]] = collections.deque()
    while True:
        while len(ahead) <= execution.threads and (some := list(itertools.islice(named, size))):
            if execution.executor:
                ahead.append(execution.executor.submit(maker.prepare, seed, some).result)
            else:
                ahead.append(maker.prepare(seed, some).copy)
        if execution.stop.is_set():
            raise CancelledError
        if not ahead:
            return
        prepared = ahead.popleft()()
        if source.calls_function and prepared:
            largest = max(bytes_in(sample.block) for sample in prepared if sample.block)
            size = min(_TASK_BYTES // (largest + 1) + 1, 2 * size, _TASK_SAMPLES)
        yield from prepared


def _named(
    maker: BatchMaker, execution: Execution, seed: int, source: PlannedSource, cursor: Cursor
) -> Iterator[Sample]:
    """Yields this process's samples of a source, not yet read."""
    if source.expansion and not source.index:
        reader, samples = maker.readers[source.number], maker.plan.route(source).samples
        threads, stop = execution.executor, execution.stop
        pool = Pool(maker.plan, reader, seed, lambda _: samples, execution.share, threads, stop)
        if samples:
            yield from pooled_samples(pool, cursor.epoch, cursor.position)
        return
    order, (turn, sharers) = Order(maker.plan, source, seed), execution.share
    epoch, start = cursor.epoch, cursor.position
    while order.size:
        # The shares go round, so that no process is left without a sample for ever.
        mine = range((turn + epoch) % sharers, order.size, sharers)
        yield from _by_position(source, order, epoch, mine[bisect.bisect_left(mine, start) :])
        if execution.stop.is_set():
            raise CancelledError
        if maker.plan.epochs is not None:
            return
        epoch, start = epoch + 1, 0


def _by_position(
    source: PlannedSource, order: Order, epoch: int, positions: range
) -> Iterator[Sample]:
    for first in range(0, len(positions), _NAMED_AT_ONCE):
        some = positions[first : first + _NAMED_AT_ONCE]
        examples, nths = source.locate(numpy_ops.int64(order.numbers(epoch, some)))
        name = functools.partial(Sample, source.number, epoch)
        yield from map(name, some, examples.tolist(), nths.tolist())
