"""Gives the samples of all sources as one stream, in the order in which they join batches.

A sample starts as a name: its source, epoch, example and so on. If batches go by order alone, that
is all that the stream gives. If they go by sizes or a filter, the stream also finds each sample's
label, which may mean reading it and running its steps.
"""

import bisect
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
from tfds_seqfeat.data.read_ahead import read_ahead
from tfds_seqfeat.engines.grain.batch_maker import BatchMaker, Sample
from tfds_seqfeat.pipeline.expansion.pool import Pool, PoolPosition
from tfds_seqfeat.pipeline.labels import LabelsAhead
from tfds_seqfeat.pipeline.order import Order
from tfds_seqfeat.pipeline.plan import Grouping, Plan
from tfds_seqfeat.pipeline.planned_source import PlannedSource

# A task that calls a function prepares about this many bytes, and at most this many samples.
_TASK_BYTES, _TASK_SAMPLES = 8 << 20, 32
_NAMED_AT_ONCE = 256
# A cursor's position is one integer. For a pool, its digits in this base are the start, the stop
# and the rank of a `PoolPosition`.
_BASE = 2**63


class Cursor(NamedTuple):
    """How far a source has been read: the next position of an epoch, and the samples given."""

    epoch: int
    position: int = 0
    given: int = 0


class Execution(NamedTuple):
    """How the work of one iterator is spread over threads and processes.

    Attributes:
        executor: The threads that prepare samples, or None to use the caller's.
        threads: How many those are.
        share: This process's index among those that split the samples, and their count.
        makes_every_batch: If False, this process reads the records of others' batches only where
            nothing else tells which batch they belong to.
        stop: Is set when nobody waits for the stream any more.
    """

    executor: Executor | None
    threads: int
    share: tuple[int, int]
    makes_every_batch: bool
    stop: threading.Event


def stream(
    maker: BatchMaker, execution: Execution, seed: int, cursors: list[Cursor]
) -> Iterator[Sample]:
    """Yields the rest of a pass, and moves `cursors` past each sample that it yields."""
    plan, streams = maker.plan, list[Iterator[Sample]]()
    for source, cursor in zip(plan.sources, cursors, strict=True):
        name = _named_by_pool if source.pool else _named_by_order
        samples = name(maker, execution, seed, source, cursor)
        if plan.grouping is not Grouping.IN_ORDER:
            ahead = plan.route(source).labels_ahead
            if ahead and not execution.makes_every_batch and ahead.load():
                samples = _labelled_unread(ahead, seed, samples)
            else:
                samples = _prepared(maker, execution, seed, source, samples)
        streams.append(samples)
    for sample in _mixed(plan, seed, cursors, streams) if streams[1:] else streams[0]:
        given = cursors[sample.source].given + 1
        cursors[sample.source] = Cursor(sample.epoch, sample.position + 1, given)
        yield sample


def _named_by_order(
    maker: BatchMaker, execution: Execution, seed: int, source: PlannedSource, cursor: Cursor
) -> Iterator[Sample]:
    """Yields this process's samples of a source, not yet read."""
    order, (turn, sharers) = Order(maker.plan, source, seed), execution.share
    epoch, start = cursor.epoch, cursor.position
    while order.size:
        # The shares go round, so that no process is left without a sample for ever.
        own = range((turn + epoch) % sharers, order.size, sharers)
        name = functools.partial(Sample, source.number, epoch)
        for first in range(bisect.bisect_left(own, start), len(own), _NAMED_AT_ONCE):
            positions = own[first : first + _NAMED_AT_ONCE]
            examples, nths = source.locate(numpy_ops.int64(order.numbers(epoch, positions)))
            yield from map(name, positions, examples.tolist(), nths.tolist())
        if execution.stop.is_set():
            raise CancelledError
        if maker.plan.epochs is not None:
            return
        epoch, start = epoch + 1, 0


def _named_by_pool(
    maker: BatchMaker, execution: Execution, seed: int, source: PlannedSource, cursor: Cursor
) -> Iterator[Sample]:
    """Does the same where a pool holds the examples. Each sample knows how to be cut from it."""
    if not (numbers := maker.plan.route(source).samples):
        return
    reader, share, threads = maker.readers[source.number], execution.share, execution.executor
    pool = Pool(maker.plan, reader, seed, lambda _: numbers, share, threads, execution.stop)
    start_and_stop, rank = divmod(cursor.position, _BASE)
    resumed = PoolPosition(cursor.epoch, *divmod(start_and_stop, _BASE), rank)
    for generation, ranks, rows, nths in pool.turns(resumed):
        first = (generation.start * _BASE + generation.stop) * _BASE
        epoch, select = generation.supply.epoch, generation.select
        names = (ranks.tolist(), generation.examples[rows].tolist(), nths.tolist(), rows.tolist())
        for rank, example, nth, row in zip(*names, strict=True):
            yield Sample(source.number, epoch, first + rank, example, nth, select, row)


def _labelled_unread(ahead: LabelsAhead, seed: int, named: Iterator[Sample]) -> Iterator[Sample]:
    """Labels samples without their records, and leaves out those that would be dropped."""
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
    """Labels samples by reading them and running their stages, a task on each thread.

    Only its results tell how large a function makes a sample, so such tasks start small and grow.
    """
    size = 1 if source.calls_function else _TASK_SAMPLES if source.expansion else source.split.block

    def started() -> Iterator[Callable[[], list[Sample]]]:
        while some := list(itertools.islice(named, size)):
            if execution.executor:
                yield execution.executor.submit(maker.prepare, seed, some).result
            else:
                yield functools.partial(maker.prepare, seed, some)

    for result in read_ahead(started(), lambda tasks: len(tasks) > execution.threads):
        if execution.stop.is_set():
            raise CancelledError
        prepared = result()
        if source.calls_function and prepared:
            largest = max(bytes_in(sample.block) for sample in prepared if sample.block)
            size = min(_TASK_BYTES // (largest + 1) + 1, 2 * size, _TASK_SAMPLES)
        yield from prepared


def _mixed(
    plan: Plan, seed: int, cursors: list[Cursor], streams: list[Iterator[Sample]]
) -> Iterator[Sample]:
    """Merges the sources' streams by the times at which their samples are due.

    A source's sample number k is due at a random time between k and k + 1, divided by its weight.
    So the weights hold closely, and the cursors alone say what comes next.
    """

    def times(source: PlannedSource, cursor: Cursor) -> Iterator[float]:
        epoch = 0 if plan.epochs is None else cursor.epoch
        key = draws.derive(numpy_ops, seed, epoch, "mixture", source.number, plan.shard)
        for start in itertools.count(cursor.given, _NAMED_AT_ONCE):
            numbers = start + numpy_ops.int64(range(_NAMED_AT_ONCE))
            jitter = draws.Draws(numpy_ops, key + numbers, "mixture").uniform(1)[:, 0]
            yield from ((numbers + jitter) / source.weight).tolist()

    timed = map(zip, map(times, plan.sources, cursors), streams)
    return (sample for _, sample in heapq.merge(*timed, key=lambda pair: pair[0]))
