"""Gives large arrays of one value from memory that earlier batches no longer use.

Fresh memory costs a page fault for each page, which on a virtual machine takes longer than decoding
the pixels that fill it. Clearing a block that is mapped already is several times faster.
"""

from __future__ import annotations

import collections
import math
import weakref
from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays.backend import Fill

# The allocator reuses smaller arrays by itself.
_LEAST_BYTES = 1 << 20
# Idle blocks hold at most this many bytes together, and are never more than this many.
_MOST_IDLE_BYTES, _MOST_IDLE_BLOCKS = 512 << 20, 4
# Batches vary in size, so a block has room to spare, and serves any that fill this share of it.
_SPARE, _LEAST_SHARE = 1.5, 1 / 8

# A deque's own methods are atomic, so this needs no lock, which a finalizer could not take safely.
_idle: collections.deque[np.ndarray] = collections.deque(maxlen=_MOST_IDLE_BLOCKS)


def full(shape: Sequence[int], dtype: np.dtype, fill: Fill = None) -> np.ndarray:
    """The memory is reused only once the array and every view of it are gone."""
    size = math.prod(map(int, shape)) * dtype.itemsize
    if not _LEAST_BYTES <= size <= _MOST_IDLE_BYTES // 2:
        return np.zeros(shape, dtype) if fill is None else np.full(shape, fill, dtype)
    block = _take(size)
    if block is None:
        block = np.zeros(int(size * _SPARE), np.uint8)
    elif fill is None:
        block[:size] = 0
    # Through a memoryview, this array and not the block becomes the base of all later views.
    owner = np.frombuffer(block.data[:size], dtype)
    if fill is not None:
        owner[...] = fill  # Unlike `ndarray.fill`, this frees the GIL.
    weakref.finalize(owner, _give_back, block).atexit = False
    return owner.reshape(shape)


def _take(size: int) -> np.ndarray | None:
    for _ in range(len(_idle)):
        try:
            block = _idle.popleft()
        except IndexError:  # Another thread was first.
            break
        if len(block) * _LEAST_SHARE <= size <= len(block):
            return block
        _idle.append(block)
    return None


def _give_back(block: np.ndarray) -> None:
    if len(block) + sum(map(len, _idle.copy())) <= _MOST_IDLE_BYTES:
        _idle.append(block)
