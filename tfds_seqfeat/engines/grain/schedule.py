"""Says which samples make each batch, with the state that resumes after it."""

import collections
import dataclasses
import itertools
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.packing import PackPlan
from tfds_seqfeat.data.sizing import round_up
from tfds_seqfeat.engines.grain.batch_maker import BatchMaker, Row, Sample
from tfds_seqfeat.engines.grain.stream import Cursor, Execution, stream
from tfds_seqfeat.pipeline.plan import Grouping, Plan

# What an iterator or a loader gives to be saved: numbers and text, in lists and dicts.
type SavedState = dict[str, Any]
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
        start: The epoch with which the iteration began.
        cursors: How far each source has been read.
        pending: The rows that wait for their batch. To spare a copy for each batch, these are the
            schedule's own lists, which go on growing, each with the length that it had here.
        made: The batches of this pass so far.
        batches: The batches of the whole iteration so far.
        steadied: Where a few batches are split to keep their number the same in every epoch: how
            many groups have been formed so far, and how many samples those hold.
        formed: In that case, the sizes of the complete batches at the start of `pending`.
    """

    seed: int
    epoch: int
    start: int
    cursors: tuple[Cursor, ...]
    pending: tuple[tuple[Sequence[Row], int], ...] = ()
    made: int = 0
    batches: int = 0
    steadied: tuple[int, ...] = (0, 0)
    formed: tuple[int, ...] = ()

    @classmethod
    def first(cls, plan: Plan, seed: int, epoch: int) -> State:
        return cls(seed, epoch, epoch, (Cursor(epoch),) * len(plan.sources))

    def end(self, plan: Plan) -> int:
        """Gives the first epoch that the iteration does not reach."""
        return self.start + plan.epochs_an_iteration

    def to_json(self) -> SavedState:
        waiting = [[x.saved() for x in row] for rows, count in self.pending for row in rows[:count]]
        return {
            **{name: getattr(self, name) for name in ("seed", "epoch", "start", "made", "batches")},
            "cursors": list(map(list, self.cursors)),
            "waiting": waiting,
            "steadied": list(self.steadied),
            "formed": list(self.formed),
        }

    @classmethod
    def from_json(cls, saved: SavedState) -> State:
        rows = [[Sample(*sample) for sample in row] for row in saved["waiting"]]
        return cls(
            **{name: saved[name] for name in ("seed", "epoch", "start", "made", "batches")},
            cursors=tuple(Cursor(*cursor) for cursor in saved["cursors"]),
            pending=((rows, len(rows)),),
            steadied=tuple(saved["steadied"]),
            formed=tuple(saved["formed"]),
        )


def schedule(
    maker: BatchMaker, execution: Execution, state: State
) -> Iterator[tuple[Group, State]]:
    """Yields each batch's samples for the rest of an iteration, with the state after them."""
    while state.epoch < state.end(maker.plan):
        state = yield from _Grouper(maker, execution, state).groups()
        if maker.plan.epochs is None:
            return
        following = State.first(maker.plan, state.seed, state.epoch + 1)
        state = dataclasses.replace(following, start=state.start, batches=state.batches)


def leap(plan: Plan, state: State, batches: int) -> State:
    """Moves a new endless stream on by some batches, if arithmetic alone tells where they end.

    Scheduling them one by one gives the same, but takes minutes late in a long run.
    """
    source, *others = plan.sources
    is_regular = plan.grouping is Grouping.IN_ORDER and not source.pool
    if others or not is_regular or plan.epochs is not None or state.batches:
        return state
    size = int(plan.batching.capacities[0]) if isinstance(plan.batching, BatchPlan) else 1
    epochs, position = divmod(batches * size, len(plan.route(source).samples))
    cursor = Cursor(state.epoch + epochs, position, batches * size)
    return dataclasses.replace(state, cursors=(cursor,), made=batches, batches=batches)


class _Grouper:
    """Groups the samples of one epoch, or of a whole endless stream, into batches.

    A row is one sample or, under packing, several. It goes through three queues.

    Attributes:
        backlog: Rows that a saved state held, or that packing has made, and that have no bucket.
        waiting: For each bucket, the rows of its next batch.
        full: Batches that are complete. They leave as `batch_count_multiple` allows.
    """

    def __init__(self, maker: BatchMaker, execution: Execution, state: State) -> None:
        self.maker = maker
        self.execution = execution
        self.state = state
        self.batching = maker.plan.batching
        self.cursors = list(state.cursors)
        self.steadied = numpy_ops.int64(state.steadied)
        self.backlog: collections.deque[Row] = collections.deque(self._restored())
        self.waiting: dict[int, list[Row]] = {}
        self.full: collections.deque[Group] = collections.deque()
        for size in state.formed:
            rows = [self.backlog.popleft() for _ in range(size)]
            self.full.append((rows[0][0].label if rows else 0, rows))

    def groups(self) -> Generator[tuple[Group, State], None, State]:
        plan, batching, length = self.maker.plan, self.batching, self.maker.plan.length
        drops = isinstance(batching, BatchPlan) and batching.drops
        multiple = length.multiple or 1
        capacities = (
            batching.capacities.tolist()
            if isinstance(batching, BatchPlan)
            else [plan.batch_size or 1]
        )
        yield from self._release()
        for row in self._rows():
            bucket = row[0].label if isinstance(batching, BatchPlan) else 0
            members = self.waiting.setdefault(bucket, [])
            members.append(row)
            if len(members) < capacities[min(bucket, len(capacities) - 1)]:
                continue
            if drops and length.multiple and self.state.made == length.batches:
                break  # The other shards have no more batches.
            self._close(bucket)
            if not drops or (self.state.made + len(self.full)) % multiple == 0:
                yield from self._release()
        if not drops:
            for bucket in sorted(self.waiting):
                self._close(bucket)
            real = self.state.made + len(self.full)
            total = (length.multiple and length.batches) or round_up(real, multiple)
            self.full.extend((0, []) for _ in range(total - real))
            yield from self._release()
        return self.state

    def _rows(self) -> Iterator[Row]:
        """Yields the backlog, and then the rows of the stream."""
        samples = stream(self.maker, self.execution, self.state.seed, self.cursors)
        while True:
            while self.backlog:
                yield self.backlog.popleft()
            if not isinstance(self.batching, PackPlan):
                yield from ([sample] for sample in samples)
                return
            block = list(itertools.islice(samples, self.batching.block))
            self.backlog.extend(self._steadied(self._arranged(block)))
            if not self.backlog:
                return

    def _close(self, bucket: int) -> None:
        """Makes a batch of the rows that wait in a bucket."""
        batches = [self.waiting.pop(bucket)]
        if isinstance(self.batching, BatchPlan):
            batches = self._steadied(batches)
        self.full.extend((bucket, rows) for rows in batches)

    def _steadied[T](self, groups: list[list[T]]) -> list[list[T]]:
        """Splits as many of these batches or packed rows as a steady count asks for."""
        steadying = self.maker.plan.length.steadying
        if steadying is None or not groups:
            return groups
        sizes, members = numpy_ops.int32(list(map(len, groups))), list(itertools.chain(*groups))
        self.steadied, splits = steadying.split(numpy_ops, self.steadied, sizes)
        return [members[a:b] for a, b in itertools.pairwise(splits.tolist())]

    def _arranged(self, samples: list[Sample]) -> list[Row]:
        """Packs samples into rows or, without packing, gives each a row of its own."""
        if not isinstance(self.batching, PackPlan) or not samples:
            return [[sample] for sample in samples]
        order, splits = self.batching.arrange(
            numpy_ops, numpy_ops.int32([x.label for x in samples])
        )
        return [[samples[i] for i in order[a:b]] for a, b in itertools.pairwise(splits)]

    def _restored(self) -> list[Row]:
        """Gives new copies of the state's pending rows, with the labels that they have now."""
        saved = self.state.to_json()["waiting"]
        rows = [[Sample(*sample) for sample in row] for row in saved]
        if self.maker.plan.grouping is Grouping.IN_ORDER:
            return self._arranged(
                self.maker.find_examples(self.state.seed, [row[0] for row in rows])
            )
        self.maker.prepare(self.state.seed, [sample for row in rows for sample in row])
        return [new for row in rows for new in self._arranged([x for x in row if x.block])]

    def _release(self) -> Iterator[tuple[Group, State]]:
        """Yields the complete batches."""
        is_steadied = self.maker.plan.length.steadying is not None
        while self.full:
            group, old = self.full.popleft(), self.state
            lists = [*(rows for _, rows in self.full), *self.waiting.values(), list(self.backlog)]
            pending = tuple((rows, len(rows)) for rows in lists)
            self.state = State(
                old.seed,
                old.epoch,
                old.start,
                tuple(self.cursors),
                pending,
                old.made + 1,
                old.batches + 1,
                tuple(self.steadied.tolist()),
                tuple(len(rows) for _, rows in self.full) if is_steadied else (),
            )
            yield group, self.state
