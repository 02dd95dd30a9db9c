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
from tfds_seqfeat.engines.grain.pools import pooled_samples
from tfds_seqfeat.engines.grain.samples import Loader, Sample
from tfds_seqfeat.pipeline.inputs import Input
from tfds_seqfeat.pipeline.labels import LabelsAhead
from tfds_seqfeat.pipeline.order import Order
from tfds_seqfeat.pipeline.plan import Grouping
from tfds_seqfeat.pipeline.pool import Pool

# A task that calls a function prepares about this many bytes, and at most this many samples.
_TASK_BYTES, _TASK_SAMPLES = 8 << 20, 32
_NAMED_AT_ONCE = 256


class Cursor(NamedTuple):
    """How far a source has been read: the next position of an epoch, and the samples given."""

    epoch: int
    position: int = 0
    given: int = 0


class Workers(NamedTuple):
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


def stream(loader: Loader, workers: Workers, seed: int, cursors: list[Cursor]) -> Iterator[Sample]:
    """Yields the rest of a pass, and moves `cursors` past each sample that it yields.

    In a mixture, a source's sample number k is due at a random time between k and k + 1, divided
    by the weight. So the weights hold closely, and the cursors alone say what comes next.
    """
    sources = [
        _of_source(loader, workers, seed, one, cursors[one.number]) for one in loader.plan.inputs
    ]
    samples = sources[0]
    if len(sources) > 1:
        timed = [
            zip(_times(loader, seed, one, cursors[one.number]), source, strict=False)
            for one, source in zip(loader.plan.inputs, sources, strict=True)
        ]
        samples = (sample for _, sample in heapq.merge(*timed, key=lambda pair: pair[0]))
    for sample in samples:
        given = cursors[sample.source].given + 1
        cursors[sample.source] = Cursor(sample.epoch, sample.position + 1, given)
        yield sample


def _times(loader: Loader, seed: int, one: Input, cursor: Cursor) -> Iterator[float]:
    epoch = 0 if loader.plan.epochs is None else cursor.epoch
    key = draws.derive(numpy_ops, seed, epoch, "mixture", one.number, loader.plan.shard)
    for start in itertools.count(cursor.given, _NAMED_AT_ONCE):
        numbers = start + numpy_ops.int64(range(_NAMED_AT_ONCE))
        jitter = draws.Draws(numpy_ops, key + numbers, "mixture").uniform(1)[:, 0]
        yield from ((numbers + jitter) / one.weight).tolist()


def _of_source(
    loader: Loader, workers: Workers, seed: int, one: Input, cursor: Cursor
) -> Iterator[Sample]:
    named = _named(loader, workers, seed, one, cursor)
    if loader.plan.grouping is Grouping.IN_ORDER:
        return named
    ahead = loader.plan.route(one).labels_ahead
    if ahead and not workers.builds_all and ahead.load():
        return _labelled(ahead, seed, named)
    return _prepared(loader, workers, seed, one, named)


def _labelled(ahead: LabelsAhead, seed: int, named: Iterator[Sample]) -> Iterator[Sample]:
    while some := list(itertools.islice(named, _NAMED_AT_ONCE)):
        names = numpy_ops.int64([(x.epoch, x.example, x.nth) for x in some]).T
        for sample, label in zip(some, ahead.of(seed, *names).tolist(), strict=True):
            sample.label = label
        yield from (sample for sample in some if sample.label != DROPPED)


def _prepared(
    loader: Loader, workers: Workers, seed: int, one: Input, named: Iterator[Sample]
) -> Iterator[Sample]:
    size = 1 if one.calls_function else _TASK_SAMPLES if one.windows else one.split.block
    ahead: collections.deque[Callable[[], list[Sample]]] = collections.deque()
    while True:
        while len(ahead) <= workers.threads and (some := list(itertools.islice(named, size))):
            if workers.executor:
                ahead.append(workers.executor.submit(loader.prepare, seed, some).result)
            else:
                ahead.append(loader.prepare(seed, some).copy)
        if workers.stop.is_set():
            raise CancelledError
        if not ahead:
            return
        prepared = ahead.popleft()()
        if one.calls_function and prepared:
            largest = max(bytes_in(sample.block) for sample in prepared if sample.block)
            size = min(_TASK_BYTES // (largest + 1) + 1, 2 * size, _TASK_SAMPLES)
        yield from prepared


def _named(
    loader: Loader, workers: Workers, seed: int, one: Input, cursor: Cursor
) -> Iterator[Sample]:
    """Yields this process's samples of a source, not yet read."""
    if one.windows and not one.index:
        reader, samples = loader.readers[one.number], loader.plan.route(one).samples
        threads, stop = workers.executor, workers.stop
        pool = Pool(loader.plan, reader, seed, lambda _: samples, workers.share, threads, stop)
        if samples:
            yield from pooled_samples(pool, cursor.epoch, cursor.position)
        return
    order, (turn, sharers) = Order(loader.plan, one, seed), workers.share
    epoch, start = cursor.epoch, cursor.position
    while order.size:
        # The shares go round, so that no process is left without a sample for ever.
        mine = range((turn + epoch) % sharers, order.size, sharers)
        yield from _by_position(one, order, epoch, mine[bisect.bisect_left(mine, start) :])
        if workers.stop.is_set():
            raise CancelledError
        if loader.plan.epochs is not None:
            return
        epoch, start = epoch + 1, 0


def _by_position(one: Input, order: Order, epoch: int, positions: range) -> Iterator[Sample]:
    for first in range(0, len(positions), _NAMED_AT_ONCE):
        some = positions[first : first + _NAMED_AT_ONCE]
        examples, nths = one.locate(numpy_ops.int64(order.numbers(epoch, some)))
        name = functools.partial(Sample, one.number, epoch)
        yield from map(name, some, examples.tolist(), nths.tolist())
