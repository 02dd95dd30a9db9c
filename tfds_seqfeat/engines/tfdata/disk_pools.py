"""Gives a graph the samples of the pool that the NumPy reader uses, through a Python function.

The graph holds only a `PoolPosition`, and so that is all that a checkpoint saves of the pool.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfds_seqfeat.arrays import numpy_ops, tf_ops
from tfds_seqfeat.arrays.tf_ops import graph
from tfds_seqfeat.data.locks import Lock
from tfds_seqfeat.engines.tfdata import numpy_bridge
from tfds_seqfeat.engines.tfdata.dataset_ops import (
    Dataset,
    quick_scan,
)
from tfds_seqfeat.engines.tfdata.iterations import Pass
from tfds_seqfeat.pipeline.block_reader import BlockReader
from tfds_seqfeat.pipeline.expansion.pool import Pool, PoolPosition, Turn
from tfds_seqfeat.pipeline.plan import Plan
from tfds_seqfeat.pipeline.planned_source import PlannedSource

# Python is not told when an iterator is dropped. So a pool is let go once so many others are newer,
# or once those have been called so often. If it is needed after all, it is filled again.
_MOST_POOLS, _MOST_IDLE_CALLS = 8, 1024


class _Waiting(NamedTuple):
    """A pool between two calls: the number of the last, where it stands, and its coming turns."""

    last_call: int
    first: Pass
    position: PoolPosition
    turns: Iterator[Turn]


class DiskPools:
    """The pools of all iterators over one source.

    Args:
        plan: The plan.
        source: The source.
        samples_of: Gives the numbers of the samples that a worker reads in an epoch.
    """

    def __init__(
        self, plan: Plan, source: PlannedSource, samples_of: Callable[[Pass], range]
    ) -> None:
        self._plan, self._reader, self._samples_of = plan, BlockReader(source), samples_of
        self._schema = source.schema_after(())
        self._specs = numpy_bridge.specs_of(self._schema)
        self._threads, self._lock = ThreadPoolExecutor(1), Lock()
        self._waiting: list[_Waiting] = []
        self._calls, self._has_ended = 0, False

    def blocks(self, first: Pass) -> Dataset:
        """Gives the arrays of a few samples at a time, for one pass or without end."""
        numbers = tf.stack(list(map(tf_ops.int64, first)))

        def advance(
            position: tf.Tensor, call: tf.Tensor
        ) -> tuple[tf.Tensor, tuple[tf.Tensor, ...]]:
            dtypes = [tf.int64, *(spec.dtype for spec in self._specs)]
            after, *arrays = tf.numpy_function(
                self._next, [numbers, position], dtypes, stateful=False
            )
            shaped = map(tf.ensure_shape, arrays, (spec.shape for spec in self._specs))
            return tf.ensure_shape(after, position.shape), tuple(shaped)

        start = tf.stack(list(map(tf_ops.int64, PoolPosition(first.epoch))))
        blocks = quick_scan(Dataset.range(2**62), start, advance)
        return blocks.take_while(graph(lambda keys, *_: tf.size(keys) > 0))

    def _next(self, numbers: np.ndarray, position: np.ndarray) -> list[np.ndarray]:
        """Gives the position after the next samples, and their arrays, empty at the end."""
        first = Pass(*numbers.tolist())
        turns = self._take(first, PoolPosition(*position.tolist()))
        if (turn := next(turns, None)) is None:
            self._has_ended = True
            shapes = ([dim or 0 for dim in spec.shape] for spec in self._specs)
            return [
                position,
                *map(np.zeros, shapes, (x.dtype.as_numpy_dtype for x in self._specs)),
            ]
        with self._lock:
            self._calls += 1
            recent = [x for x in self._waiting if x.last_call > self._calls - _MOST_IDLE_CALLS]
            recent.append(_Waiting(self._calls, first, turn.after, turns))
            self._waiting = recent[-_MOST_POOLS:]
        block = turn.generation.select(turn.rows, turn.nths)
        return [numpy_ops.int64(turn.after), *numpy_bridge.arrays_for_graph(self._schema, block)]

    def _take(self, first: Pass, position: PoolPosition) -> Iterator[Turn]:
        """Finds the pool that stands at this position, or else starts one there."""
        with self._lock:
            for n, waiting in enumerate(self._waiting):
                if (waiting.first, waiting.position) == (first, position):
                    return self._waiting.pop(n).turns
        samples_of = self._samples_of
        pool = Pool(
            self._plan,
            self._reader,
            int(first.seed),
            lambda epoch: samples_of(first._replace(epoch=epoch)),
            threads=self._threads,
            # With no seed, each iteration has a new one, and the same epoch.
            follows_a_pass=self._has_ended and self._plan.seed is None,
        )
        return pool.turns(position)
