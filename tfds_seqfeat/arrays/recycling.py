"""Gives large arrays of one value from memory that earlier batches no longer use.

Fresh memory costs a page fault for each page, which on a virtual machine takes longer than decoding
the pixels that fill it. Clearing a block that is mapped already is several times faster.
"""

import collections
import math
import weakref
from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays.backend import PadValue

# Batches vary in size, so a block has room to spare, and serves any that fill this share of it.
_SPARE, _LEAST_SHARE = 1.5, 1 / 8
# TensorFlow takes an array over without copying it only if it starts at a multiple of this.
_ALIGNMENT = 64


class Recycler:
    """Hands out blocks of bytes, and takes each back once its array and all views of it are gone.

    Attributes:
        LEAST_BYTES: The allocator reuses smaller arrays by itself.
        MOST_IDLE_BYTES: What idle blocks hold at most, together.
        MOST_IDLE_BLOCKS: How many they are at most. The samples that a function gets take blocks
            too, which must not push those of the batches out.
    """

    LEAST_BYTES, MOST_IDLE_BYTES, MOST_IDLE_BLOCKS = 1 << 20, 512 << 20, 16

    def __init__(self) -> None:
        # A deque's own methods are atomic, so it needs no lock, which no finalizer could take.
        self._idle: collections.deque[np.ndarray] = collections.deque(maxlen=self.MOST_IDLE_BLOCKS)

    def array(self, shape: Sequence[int], dtype: np.dtype, clear: bool) -> np.ndarray:
        """Gives an array in a block. Unless it is to be `clear`, it may hold anything."""
        size = math.prod(map(int, shape)) * dtype.itemsize
        block = self._take(size)
        if block is None:
            block = self.new_block(int(size * _SPARE))
        elif clear:
            block[:size] = 0
        # Through a memoryview, this array and not the block becomes the base of all later views.
        owner = np.frombuffer(block.data[:size], dtype)
        weakref.finalize(owner, self._give_back, block).atexit = False
        return owner.reshape(shape)

    def new_block(self, size: int) -> np.ndarray:
        """Gives zeros of uint8."""
        memory = np.zeros(size + _ALIGNMENT, np.uint8)
        return memory[-memory.ctypes.data % _ALIGNMENT :][:size]

    def is_free(self, block: np.ndarray) -> bool:
        """Says whether a block that this process has let go may be written again."""
        return True

    def _take(self, size: int) -> np.ndarray | None:
        for _ in range(len(self._idle)):
            try:
                block = self._idle.popleft()
            except IndexError:  # Another thread was first.
                break
            if len(block) * _LEAST_SHARE <= size <= len(block) and self.is_free(block):
                return block
            self._idle.append(block)
        return None

    def _give_back(self, block: np.ndarray) -> None:
        if len(block) + sum(map(len, self._idle.copy())) <= self.MOST_IDLE_BYTES:
            self._idle.append(block)


_recycler = Recycler()


def use(recycler: Recycler) -> None:
    """Has all of this process's batches come from this recycler."""
    global _recycler
    _recycler = recycler


def full(shape: Sequence[int], dtype: np.dtype, fill: PadValue = None) -> np.ndarray:
    """The memory is reused only once the array and every view of it are gone."""
    size = math.prod(map(int, shape)) * dtype.itemsize
    if not _recycler.LEAST_BYTES <= size <= _recycler.MOST_IDLE_BYTES // 2:
        return np.zeros(shape, dtype) if fill is None else np.full(shape, fill, dtype)
    array = _recycler.array(shape, dtype, clear=fill is None)
    if fill is not None:
        array[...] = fill  # Unlike `ndarray.fill`, this frees the GIL.
    return array
