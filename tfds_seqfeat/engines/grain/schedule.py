"""Says which samples make each batch, with the state that resumes after it."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Generator, Iterator, Sequence

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.packing import PackPlan
from tfds_seqfeat.data.sizing import round_up
from tfds_seqfeat.engines.grain.samples import Loader, Row, Sample
from tfds_seqfeat.engines.grain.stream import Cursor, Workers, stream
from tfds_seqfeat.pipeline.pipeline import ENDLESS_EPOCHS, Pipeline

# A bucket, and the rows of one of its batches.
Group = tuple[int, list[Row]]


@dataclasses.dataclass(frozen=True)
class State:
    """A point between two batches.

    It names the samples that have been read but not delivered. On resuming, those are prepared
    and sorted again, so each still comes once if a function now gives it another size.

    Attributes:
        seed: The seed.
        epoch: The epoch of this pass.
        end: The first epoch that the iteration does not reach.
        cursors: How far each source has been read.
        pending: The rows that wait, as lists that may grow later, each with its length now.
        made: The batches of this pass so far.
        batches: The batches of the whole iteration so far.
    """

    seed: int
    epoch: int
    end: int
    cursors: tuple[Cursor, ...]
    pending: tuple[tuple[Sequence[Row], int], ...] = ()
    made: int = 0
    batches: int = 0

    @classmethod
    def first(cls, pipeline: Pipeline, seed: int, epoch: int) -> State:
        end = epoch + (pipeline.epochs or ENDLESS_EPOCHS)
        return cls(seed, epoch, end, (Cursor(epoch),) * len(pipeline.inputs))

    def to_json(self) -> dict[str, Tree]:
        waiting = [[x.saved() for x in row] for rows, count in self.pending for row in rows[:count]]
        numbers = {
            name: getattr(self, name) for name in ("seed", "epoch", "end", "made", "batches")
        }
        return {**numbers, "cursors": list(map(list, self.cursors)), "waiting": waiting}

    @classmethod
    def from_json(cls, saved: dict[str, Tree]) -> State:
        rows = [[Sample(*sample) for sample in row] for row in saved["waiting"]]
        cursors = tuple(Cursor(*cursor) for cursor in saved["cursors"])
        start = (saved["seed"], saved["epoch"], saved["end"])
        return cls(*start, cursors, ((rows, len(rows)),), saved["made"], saved["batches"])


def schedule(loader: Loader, workers: Workers, state: State) -> Iterator[tuple[Group, State]]:
    """Yields the rest of an iteration."""
    while state.epoch < state.end:
        state = yield from _Pass(loader, workers, state).groups()
        if loader.pipeline.epochs is None:
            return
        following = State.first(loader.pipeline, state.seed, state.epoch + 1)
        state = dataclasses.replace(following, end=state.end, batches=state.batches)


class _Pass:
    """One epoch, or the whole of an endless stream.

    A row moves from `backlog` to `waiting`, where its bucket fills, and then with its whole batch
    to `full`, from where batches leave as `batch_count_multiple` allows.
    """

    def __init__(self, loader: Loader, workers: Workers, state: State) -> None:
        self.loader = loader
        self.workers = workers
        self.state = state
        self.plan = loader.pipeline.plan
        self.cursors = list(state.cursors)
        self.backlog: collections.deque[Row] = collections.deque(self._restored())
        self.waiting: dict[int, list[Row]] = {}
        self.full: collections.deque[Group] = collections.deque()

    def groups(self) -> Generator[tuple[Group, State], None, State]:
        pipeline, plan, length = self.loader.pipeline, self.plan, self.loader.pipeline.length
        drops = isinstance(plan, BatchPlan) and plan.drops
        multiple = length.multiple or 1
        capacities = (
            plan.capacities.tolist() if isinstance(plan, BatchPlan) else [pipeline.batch_size or 1]
        )
        for row in self._rows():
            bucket = row[0].label if isinstance(plan, BatchPlan) else 0
            members = self.waiting.setdefault(bucket, [])
            members.append(row)
            if len(members) < capacities[min(bucket, len(capacities) - 1)]:
                continue
            if drops and length.multiple and self.state.made == length.batches:
                break  # The other shards have no more batches.
            self.full.append((bucket, self.waiting.pop(bucket)))
            if not drops or (self.state.made + len(self.full)) % multiple == 0:
                yield from self._release()
        if not drops:
            self.full.extend(sorted(self.waiting.items()))
            self.waiting.clear()
            real = self.state.made + len(self.full)
            total = (length.multiple and length.batches) or round_up(real, multiple)
            self.full.extend((0, []) for _ in range(total - real))
            yield from self._release()
        return self.state

    def _rows(self) -> Iterator[Row]:
        samples = stream(self.loader, self.workers, self.state.seed, self.cursors)
        while True:
            while self.backlog:
                yield self.backlog.popleft()
            if not isinstance(self.plan, PackPlan):
                yield from ([sample] for sample in samples)
                return
            self.backlog.extend(self._arranged(list(itertools.islice(samples, self.plan.block))))
            if not self.backlog:
                return

    def _arranged(self, samples: list[Sample]) -> list[Row]:
        if not isinstance(self.plan, PackPlan) or not samples:
            return [[sample] for sample in samples]
        order, splits = self.plan.arrange(numpy_ops, numpy_ops.int32([x.label for x in samples]))
        return [[samples[i] for i in order[a:b]] for a, b in itertools.pairwise(splits)]

    def _restored(self) -> list[Row]:
        saved = self.state.to_json()["waiting"]
        rows = [[Sample(*sample) for sample in row] for row in saved]
        if not self.loader.pipeline.sorts:
            return self._arranged(
                self.loader.find_examples(self.state.seed, [row[0] for row in rows])
            )
        self.loader.prepare(self.state.seed, [sample for row in rows for sample in row])
        return [new for row in rows for new in self._arranged([x for x in row if x.block])]

    def _release(self) -> Iterator[tuple[Group, State]]:
        while self.full:
            group, old = self.full.popleft(), self.state
            lists = [*(rows for _, rows in self.full), *self.waiting.values(), list(self.backlog)]
            pending = tuple((rows, len(rows)) for rows in lists)
            self.state = State(
                old.seed,
                old.epoch,
                old.end,
                tuple(self.cursors),
                pending,
                old.made + 1,
                old.batches + 1,
            )
            yield group, self.state
