"""Runs a pass in the worker processes of a `DataLoader`, which nobody else gets to see."""

import dataclasses
import multiprocessing
import sys
from collections.abc import Collection, Iterator, Mapping

import torch
import tree

from tfds_seqfeat.arrays import recycling
from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.data import draws
from tfds_seqfeat.engines.grain.schedule import SavedState
from tfds_seqfeat.engines.grain.torch_memory import Receiver, Sender, as_tensor
from tfds_seqfeat.engines.grain.torch_passes import Passes, Position

OPTIONS = (
    "persistent_workers",
    "prefetch_factor",
    "timeout",
    "worker_init_fn",
    "multiprocessing_context",
)


@dataclasses.dataclass
class Delivery:
    """A batch, the turn of the worker that made it, and that worker's state after it."""

    batch: Tree
    turn: int
    state: SavedState | None

    def pin_memory(self) -> Delivery:
        """`DataLoader` calls this."""
        pinned = tree.map_structure(
            lambda x: x.pin_memory() if torch.is_tensor(x) else x, self.batch
        )
        return dataclasses.replace(self, batch=pinned)


class TorchWorkers:
    """A `DataLoader` over some passes. With no workers, it runs them in this process."""

    def __init__(
        self, passes: Passes, count: int, pin_memory: bool, options: Mapping[str, object]
    ) -> None:
        self._passes, self._count, self._pin_memory = passes, count, pin_memory
        self._options = dict(options)
        formats = {source.split.file_format for plan in passes.plans for source in plan.sources}
        if count:
            self._options.setdefault("multiprocessing_context", _start_method(formats))
        self._loader: torch.utils.data.DataLoader | None = None

    def deliveries(self, position: Position) -> Iterator[Delivery]:
        if self._count or position.batches:
            self._passes.look_ahead()
        # Persistent workers can be told numbers, but only new ones get states.
        if self._loader is None or position.states:
            self._loader = torch.utils.data.DataLoader(
                _Work(self._passes, self._count, position),
                batch_size=None,
                num_workers=self._count,
                collate_fn=_unchanged,
                pin_memory=self._pin_memory,
                generator=torch.Generator(),
                **self._options,
            )
        receiver, passes = Receiver(), self._passes
        self._loader.dataset.tell(position, receiver)
        # This seeds the workers' global generators, and leaves the trainer's own alone.
        purpose = (passes.origins, passes.plans[0].shard, position.number, position.batches)
        self._loader.generator.manual_seed(draws.salt(repr(purpose)) % 2**62)
        yield from self._loader


class _Work(torch.utils.data.IterableDataset):
    """What each worker iterates over. It reads its orders from shared memory as a pass starts."""

    def __init__(self, passes: Passes, workers: int, position: Position) -> None:
        self._passes, self._workers, self._states = passes, workers, position.states
        self._orders = torch.zeros(5, dtype=torch.int64)
        if workers:
            self._orders.share_memory_()

    def tell(self, position: Position, receiver: Receiver) -> None:
        orders = [position.number, position.batches, position.turn, bool(position.states)]
        self._orders[:] = torch.tensor([*orders, receiver.number])

    def __iter__(self) -> Iterator[Delivery]:
        number, batches, first_turn, has_states, receiver = self._orders.tolist()
        position = Position(number, batches, self._states if has_states else ())
        if not self._workers:
            each = self._passes.iterate(position, (0, 1))
            return (Delivery(tree.map_structure(as_tensor, x), 0, state) for x, state in each)
        # A `DataLoader` starts every pass with its worker 0, which so takes the turn that is next.
        turn = (first_turn + torch.utils.data.get_worker_info().id) % self._workers
        sender = Sender(receiver)
        recycling.use(sender)
        each = self._passes.iterate(position, (turn, self._workers))
        return (Delivery(sender.pack(batch), turn, state) for batch, state in each)


def _start_method(formats: Collection[str]) -> str:
    """Python's default on Linux, forkserver, would import the user's script again in each worker.

    That takes seconds in every epoch, and fails for a script that has no main guard.
    """
    wants_spawn = multiprocessing.get_start_method(allow_none=True) == "spawn"
    crashes_in_fork = "array_record" in formats
    return "spawn" if wants_spawn or crashes_in_fork or sys.platform != "linux" else "fork"


def _unchanged(delivery: Delivery) -> Delivery:
    return delivery
