"""The NumPy engine: `schedule` names the samples of each batch, and a `BatchMaker` makes it.

With threads, one runs the schedule, some prepare the samples that it must know more of than their
names, and some make batches. Each kind waits for the one before, so each has its own executor.
"""

import itertools
import os
import sys
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import tree

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.data.read_ahead import read_ahead
from tfds_seqfeat.engines.grain.batch_maker import BatchMaker
from tfds_seqfeat.engines.grain.schedule import Group, State, leap, schedule
from tfds_seqfeat.engines.grain.stream import Execution
from tfds_seqfeat.pipeline.plan import WorkerSharing

# Batches are made ahead up to this many bytes, but always two.
_AHEAD_BYTES = 1 << 30


def batches(
    maker: BatchMaker,
    state: State,
    threads: int = 0,
    share: tuple[int, int] = (0, 1),
    skip: int = 0,
) -> Generator[tuple[Tree, State]]:
    """Yields the rest of an iteration: each batch, with the state after it.

    Args:
        maker: Reads the plan's samples, and makes batches of them.
        state: Where to start.
        threads: How many threads work ahead. With 0, the caller's does everything.
        share: This process's index among those that share the iteration, and their count.
        skip: How many of the iteration's first batches to leave out, where processes take turns.
    """
    splits_samples = maker.plan.worker_sharing is WorkerSharing.SPLIT_SAMPLES
    turn, turns = (0, 1) if splits_samples else share
    execution = Execution(
        executor=ThreadPoolExecutor(threads) if threads else None,
        threads=threads,
        share=share if splits_samples else (0, 1),
        makes_every_batch=turns == 1 and skip <= state.batches,
        stop=threading.Event(),
    )
    groups = (
        (group, after)
        for group, after in schedule(maker, execution, leap(maker.plan, state, skip))
        if after.batches > skip and (after.batches - 1) % turns == turn
    )
    if threads:
        yield from _made_ahead(maker, execution, groups)
    else:
        for group, after in groups:
            yield maker.make(after.seed, *group), after


def _made_ahead(
    maker: BatchMaker, execution: Execution, groups: Iterator[tuple[Group, State]]
) -> Iterator[tuple[Tree, State]]:
    """Makes a batch of each group on other threads. They end when this generator is closed."""
    scheduler, makers = ThreadPoolExecutor(1), ThreadPoolExecutor(execution.threads)

    def make(scheduled: Future[tuple[Group, State] | None]) -> tuple[Tree, State] | None:
        if (found := scheduled.result()) is None:
            return None
        group, after = found
        return maker.make(after.seed, *group), after

    tasks = (makers.submit(make, scheduler.submit(next, groups, None)) for _ in itertools.count())
    depth, largest = 2, 1

    def is_enough(started: Sequence[object]) -> bool:
        return len(started) >= depth

    # An iterator may be closed as Python exits, when the executors' threads and modules are gone.
    is_exiting, process_id, started_in = sys.is_finalizing, os.getpid, os.getpid()
    try:
        for task in read_ahead(tasks, is_enough):
            if (result := task.result()) is None:
                return
            size = sum(getattr(leaf, "nbytes", 0) for leaf in tree.flatten(result[0]))
            largest = max(largest, size)
            depth = min(max(_AHEAD_BYTES // largest, 2), execution.threads + 2)
            yield result
    finally:
        if process_id() == started_in:  # A forked child has the locks, but not their threads.
            execution.stop.set()
            for executor in filter(None, (scheduler, execution.executor, makers)):
                executor.shutdown(wait=False, cancel_futures=not is_exiting())
