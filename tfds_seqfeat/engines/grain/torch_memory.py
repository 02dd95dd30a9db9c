"""Carries batches from a worker process to its parent, in the shared memory that they lie in.

A worker paints into blocks of shared memory, and sends only where in them each array lies. The
parent maps a block once. It counts, in the block's first bytes, the batches that it has let go, and
the worker paints into the block again once that count has caught up with its own.
"""

import dataclasses
import itertools
import os
import weakref
from collections.abc import Callable

import numpy as np
import torch
import tree

from tfds_seqfeat.arrays import frameworks, recycling
from tfds_seqfeat.arrays.backend import Tree

# A block starts with the parent's count, and its arrays start after this many bytes.
_HEAD_BYTES = 64


@dataclasses.dataclass(frozen=True)
class _Location:
    """Where an array lies. `offset` is counted from the end of its block's head."""

    block: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype


@dataclasses.dataclass
class _Block:
    """A worker's notes on a block: its whole memory, and how many batches it has sent in it."""

    number: int
    memory: torch.Tensor
    sent: int = 0


@dataclasses.dataclass(frozen=True)
class Parcel:
    """A batch on its way. Unpickling it in the parent gives the batch, as tensors.

    Attributes:
        receiver: The number of the `Receiver` that it is for.
        sender: Tells this worker's blocks from those of the others.
        batch: The batch, with a `_Location` for each large array.
        new_blocks: The blocks that the parent has not seen, by number.
        kept_blocks: The numbers of all that the worker may use again.
    """

    receiver: int
    sender: int
    batch: Tree
    new_blocks: dict[int, torch.Tensor]
    kept_blocks: frozenset[int]

    def __reduce__(self) -> tuple[Callable[..., Tree], tuple[object, ...]]:
        return _opened, tuple(vars(self).values())


class Sender(recycling.Recycler):
    """A worker's shared blocks. Those that wait in the loader's queues count as idle here."""

    LEAST_BYTES, MOST_IDLE_BYTES, MOST_IDLE_BLOCKS = 64 << 10, 4 << 30, 32

    def __init__(self, receiver: int) -> None:
        super().__init__()
        self._receiver, self._numbers = receiver, itertools.count()
        self._blocks: dict[int, _Block] = {}  # By the address of their first array.

    def new_block(self, size: int) -> np.ndarray:
        # This is how PyTorch's own collation gets shared memory without first filling other memory.
        storage = torch.UntypedStorage._new_shared(_HEAD_BYTES + size)
        memory = torch.empty(0, dtype=torch.uint8).set_(storage)
        block = memory.numpy()[_HEAD_BYTES:]
        self._blocks[block.ctypes.data] = _Block(next(self._numbers), memory)
        weakref.finalize(block, self._blocks.pop, block.ctypes.data).atexit = False
        return block

    def is_free(self, block: np.ndarray) -> bool:
        notes = self._blocks[block.ctypes.data]
        return bool(_let_go(notes.memory.numpy())[0] == notes.sent)

    def pack(self, batch: Tree) -> Parcel:
        used: dict[int, _Block] = {}
        copies = []  # Each must keep its block until that is marked as sent.

        def placed(leaf: object) -> object:
            if not isinstance(leaf, np.ndarray) or leaf.dtype.kind not in "biufc":
                return leaf
            if leaf.nbytes < self.LEAST_BYTES:
                return leaf
            if self._start_around(leaf) is None:
                copies.append(self.array(leaf.shape, leaf.dtype, clear=False))
                copies[-1][...], leaf = leaf, copies[-1]
            start = self._start_around(leaf)
            assert start is not None
            notes = used[start] = self._blocks[start]
            return _Location(
                notes.number, leaf.ctypes.data - start, leaf.shape, leaf.strides, leaf.dtype
            )

        packed = tree.map_structure(placed, batch)
        new = {notes.number: notes.memory for notes in used.values() if not notes.sent}
        for notes in used.values():
            notes.sent += 1
        kept = frozenset(notes.number for notes in list(self._blocks.values()))
        return Parcel(self._receiver, os.getpid(), packed, new, kept)

    def _start_around(self, array: np.ndarray) -> int | None:
        """Finds the block that an array lies in, if it does."""
        address = array.ctypes.data
        blocks = list(self._blocks.items())
        return next(
            (at for at, x in blocks if 0 <= address - at < len(x.memory) - _HEAD_BYTES), None
        )


class Receiver:
    """The parent's mappings of the blocks of one pass. Parcels that outlast it are dropped."""

    def __init__(self) -> None:
        self.number = next(_receiver_numbers)
        self._memories: dict[int, dict[int, np.ndarray]] = {}
        _receivers[self.number] = self

    def open(self, parcel: Parcel) -> Tree:
        known = self._memories.get(parcel.sender, {})
        known = {**known, **{n: memory.numpy() for n, memory in parcel.new_blocks.items()}}
        self._memories[parcel.sender] = {n: known[n] for n in known.keys() & parcel.kept_blocks}
        owners: dict[int, np.ndarray] = {}

        def found(leaf: object) -> object:
            if not isinstance(leaf, _Location):
                return leaf
            if leaf.block not in owners:
                # Through a memoryview, this array becomes the base of the batch's views.
                memory = known[leaf.block]
                owners[leaf.block] = np.frombuffer(memory.data[_HEAD_BYTES:], np.uint8)
                weakref.finalize(owners[leaf.block], _release, memory, os.getpid()).atexit = False
            return np.ndarray(leaf.shape, leaf.dtype, owners[leaf.block], leaf.offset, leaf.strides)

        return tree.map_structure(lambda leaf: as_tensor(found(leaf)), parcel.batch)


def as_tensor(leaf: object) -> object:
    """Makes a tensor of NumPy numbers, without a copy. Anything else stays as it is."""
    return frameworks.to_torch(leaf) if isinstance(leaf, np.ndarray | np.generic) else leaf


def _opened(receiver: int, *members: Tree) -> Tree:
    waiting = _receivers.get(receiver)
    return waiting and waiting.open(Parcel(receiver, *members))


def _let_go(memory: np.ndarray) -> np.ndarray:
    """Gives a view of the parent's count of the batches in a block that it has let go."""
    return memory[:8].view(np.int64)


def _release(memory: np.ndarray, process: int) -> None:
    if os.getpid() == process:  # A forked child lets go of only its own copy of the batch.
        _let_go(memory)[0] += 1


_receivers: weakref.WeakValueDictionary[int, Receiver] = weakref.WeakValueDictionary()
_receiver_numbers = itertools.count()
