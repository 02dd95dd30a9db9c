"""The NumPy engine: one thread plans batches, and others prepare and build them ahead."""

import collections
import functools
import os
import sys
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor

import tree

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.engines.grain.batch_maker import BatchMaker
from tfds_seqfeat.engines.grain.schedule import Group, State, leap, schedule
from tfds_seqfeat.engines.grain.stream import Execution
from tfds_seqfeat.pipeline.plan import WorkerSharing

# Batches are built ahead up to this many bytes, but always two.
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
        maker: Reads the plan's samples.
        state: Where to start.
        threads: How many threads work ahead. With 0, the caller's does everything.
        share: This process's index among those that share the iteration, and their count.
        skip: How many of the iteration's first batches to leave out, where processes take turns.
    """
    splits_samples = maker.plan.worker_sharing is WorkerSharing.SPLIT_SAMPLES
    turn, sharers = (0, 1) if splits_samples else share
    # Builders wait for the planner, which waits for preparers, so each has threads of its own.
    planner, preparers, builders = pools = [
        ThreadPoolExecutor(n) for n in (1, threads or 1, threads or 1)
    ]
    execution = Execution(
        preparers if threads else None,
        threads,
        share if splits_samples else (0, 1),
        sharers == 1 and skip <= state.batches,
        threading.Event(),
    )
    planned = (
        (group, after)
        for group, after in schedule(maker, execution, leap(maker.plan, state, skip))
        if after.batches > skip and (after.batches - 1) % sharers == turn
    )

    def build(next_group: Callable[[], tuple[Group, State] | None]) -> tuple[Tree, State] | None:
        item = next_group()
        return item and (maker.build(state.seed, *item[0]), item[1])

    if not threads:
        yield from iter(functools.partial(build, lambda: next(planned, None)), None)
        return
    ahead: collections.deque[Future[tuple[Tree, State] | None]] = collections.deque()
    depth, largest = 2, 1
    # An iterator may be closed as Python exits, when the pools' threads and modules are gone.
    is_exiting, process_id, started_in = sys.is_finalizing, os.getpid, os.getpid()
    try:
        while True:
            while len(ahead) < depth:
                ahead.append(builders.submit(build, planner.submit(next, planned, None).result))
            result = ahead.popleft().result()
            if result is None:
                return
            largest = max(
                largest, sum(getattr(leaf, "nbytes", 0) for leaf in tree.flatten(result[0]))
            )
            depth = min(max(_AHEAD_BYTES // largest, 2), threads + 2)
            yield result
    finally:
        if process_id() == started_in:  # A forked child has the locks, but not their threads.
            execution.stop.set()
            for pool in pools:
                pool.shutdown(wait=False, cancel_futures=not is_exiting())
