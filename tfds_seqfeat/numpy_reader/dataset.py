"""The Grain dataset, whose threads build batches ahead and give them in order."""

from __future__ import annotations

import collections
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
    """The worker processes of PyTorch and Grain take turns, so each builds every n-th batch."""

    def __init__(self, request: Request, workers: int | None) -> None:
        super().__init__()
        self._request, self._workers = request, workers
        self._batches, self._process = Batches(request), os.getpid()
        self._share, self._iterations, self._entropy = (0, 1), 0, random.getrandbits(31)
        _tell_torch()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_batches": None, "_process": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        _tell_torch()

    def set_slice(self, part: slice, sequential_slice: bool = False) -> None:
        """For Grain's `mp_prefetch`."""
        self._share = (part.start or 0, part.step or 1)

    def __iter__(self) -> _Iterator:
        if self._process != os.getpid():  # Open files and locks do not survive a fork.
            self._batches, self._process = Batches(self._request), os.getpid()
        share, entropy = self._share, self._entropy
        torch = sys.modules.get("torch")
        worker = torch and torch.utils.data.get_worker_info()
        # Inside a dataset of the user's own, sharing the work is up to that dataset.
        if worker and self._is_source_of(worker.dataset):
            share, entropy = (worker.id, worker.num_workers), worker.seed - worker.id
        self._iterations += 1
        seed, workers = self._request.seed, self._workers
        if seed is None:
            seed = entropy + self._iterations
        if workers is None:
            workers = min(os.cpu_count() or 1, 8) if share == (0, 1) else 0
        return _Iterator(self._batches, first_state(self._batches, seed), workers, share)

    def _is_source_of(self, dataset: Any) -> bool:
        parents = dataset.parents if isinstance(dataset, grain.IterDataset) else ()
        return dataset is self or any(map(self._is_source_of, parents))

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
        self._pipeline = batches.request.signature()
        self.set_state({**state, "pipeline": self._pipeline, "batches": 0})

    def get_state(self) -> State:
        return dict(self._state)

    def set_state(self, state: State) -> None:
        if state.get("pipeline") != self._pipeline:
            raise ValueError(
                "This state is not of this pipeline. Give load_numpy the source, split, shard, "
                "shuffle and batching that the state was taken with."
            )
        self._cancel()
        self._state = state
        groups = schedule(self._batches, state, self._decoders.map if self._workers else map)
        (turn, sharers), pipeline = self._share, self._pipeline
        self._groups = (
            (group, {**after, "pipeline": pipeline, "batches": number + 1})
            for number, (group, after) in enumerate(groups, state["batches"])
            if number % sharers == turn
        )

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


def _tell_torch() -> None:
    """`DataLoader` would otherwise try to index the dataset."""
    if torch := sys.modules.get("torch"):
        torch.utils.data.IterableDataset.register(grain.IterDataset)


def _build(batches: Batches, planned: Any) -> tuple[Any, State] | None:
    if (item := planned()) is None:
        return None
    group, state = item
    return batches.build(*group), state
