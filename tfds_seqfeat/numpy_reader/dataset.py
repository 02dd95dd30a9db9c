"""The Grain dataset, whose threads build batches ahead and give them in order."""

from __future__ import annotations

import collections
import itertools
import os
import random
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import grain

from tfds_seqfeat.numpy_reader.batches import Batches
from tfds_seqfeat.numpy_reader.schedule import State, first_state, schedule
from tfds_seqfeat.plan.request import Request


class NumpyDataset(grain.IterDataset):
    def __init__(self, request: Request, workers: int | None) -> None:
        super().__init__()
        self._request, self._workers = request, workers
        self._batches, self._process = Batches(request), os.getpid()
        if torch := sys.modules.get("torch"):
            torch.utils.data.IterableDataset.register(grain.IterDataset)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._request, self._workers)

    def __iter__(self) -> _Iterator:
        if self._process != os.getpid():  # Open files and locks do not survive a fork.
            self._batches, self._process = Batches(self._request), os.getpid()
        seed, share, workers = self._request.seed, (0, 1), min(os.cpu_count() or 1, 8)
        torch = sys.modules.get("torch")
        if worker := torch and torch.utils.data.get_worker_info():
            # A DataLoader takes from its processes in turn, so each builds every n-th batch.
            seed = worker.seed - worker.id if seed is None else seed
            share, workers = (worker.id, worker.num_workers), 0
        state = first_state(self._batches, random.getrandbits(31) if seed is None else seed)
        return _Iterator(
            self._batches, state, workers if self._workers is None else self._workers, share
        )

    def __str__(self) -> str:
        return f"load_numpy({', '.join(source.name for source in self._request.sources)})"


class _Iterator(grain.DatasetIterator):
    def __init__(
        self, batches: Batches, state: State, workers: int, share: tuple[int, int]
    ) -> None:
        super().__init__()
        self._batches, self._workers, self._share = batches, workers, share
        # Builders wait for the planner, which may wait for examples, so each has its own threads.
        self._planner, self._builders, self._decoders = (
            ThreadPoolExecutor(count) for count in (1, workers or 1, workers or 1)
        )
        self._ahead: collections.deque[Future[Any]] = collections.deque()
        self.set_state(state)

    def get_state(self) -> State:
        return dict(self._state)

    def set_state(self, state: State) -> None:
        self._cancel()
        self._state = state
        groups = schedule(self._batches, state, self._decoders.map if self._workers else map)
        self._groups = itertools.islice(groups, self._share[0], None, self._share[1])

    def __next__(self) -> Any:
        self._assert_not_closed()
        try:
            if self._workers:
                while len(self._ahead) <= self._workers:
                    planned = self._planner.submit(next, self._groups, None)
                    self._ahead.append(self._builders.submit(_build, self._batches, planned.result))
                result = self._ahead.popleft().result()
            else:
                result = _build(self._batches, lambda: next(self._groups, None))
        except BaseException:
            self.set_state(
                self._state
            )  # So that going on meets the error again, and skips nothing.
            raise
        if result is None:
            raise StopIteration
        batch, self._state = result
        return batch

    def close(self) -> None:
        self._cancel()
        super().close()

    def _cancel(self) -> None:
        while self._ahead:
            self._ahead.pop().cancel()

    def __str__(self) -> str:
        return "load_numpy"


def _build(batches: Batches, planned: Any) -> tuple[Any, State] | None:
    if (item := planned()) is None:
        return None
    group, state = item
    return batches.build(*group), state
