"""Bucket arithmetic.

A bucket is described by its ceiling: for each unknown axis, the largest extent that a sample in it
may have. Ceilings come as `[buckets, axes]`, cheapest first, and a sample goes to the first one
that it fits under.
"""

from collections.abc import Callable

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend

Cost = Callable[[np.ndarray], np.ndarray]


def first_ceiling(xp: Backend, extents: Array, ceilings: np.ndarray) -> Array:
    """The first ceiling that holds each example."""
    return xp.first_true(xp.every(extents[:, None, :] <= ceilings))


def length_bucket(xp: Backend, lengths: Array, width: int) -> Array:
    return xp.maximum((lengths - 1) // width, 0)


def rows_within(
    fitting: np.ndarray, cap: int | None, multiple: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each bucket's real examples and rows, given how many rows its budget has room for.

    A bucket with room for too few gets one real example at a time.
    """
    rows = np.minimum(fitting, cap or np.inf).astype(np.int64) // multiple * multiple
    return np.maximum(rows, 1), np.maximum(rows, multiple)


def choose_ceilings(extents: np.ndarray, count: int, cost: Cost) -> np.ndarray:
    """Gives at most `count` ceilings, cheapest first, that hold all samples with little padding.

    It starts with one bucket. Each round splits the bucket whose split saves most, and then moves
    every sample to the cheapest bucket that holds it.
    """
    shapes, weights = np.unique(extents, axis=0, return_counts=True)
    ceilings = shapes.max(0, keepdims=True)
    cells = [np.arange(len(shapes))]
    splits: dict[bytes, tuple[float, np.ndarray]] = {}
    for _ in range(2 * count):  # Moving examples can empty a ceiling, which frees it again.
        if len(ceilings) >= count:
            break
        for cell in cells:
            if cell.tobytes() not in splits:
                splits[cell.tobytes()] = _best_split(shapes[cell], weights[cell], cost)
        best = max(range(len(cells)), key=lambda n: splits[cells[n].tobytes()][0])
        saving, halves = splits[cells[best].tobytes()]
        if saving <= 0:
            break
        ceilings, cells = _settle(shapes, np.vstack([np.delete(ceilings, best, 0), halves]), cost)
    return ceilings


def _best_split(shapes: np.ndarray, weights: np.ndarray, cost: Cost) -> tuple[float, np.ndarray]:
    """The saving and the two ceilings of the best cut along one axis, or by cost."""
    best = (0.0, shapes[:1])
    whole = float(cost(shapes.max(0, keepdims=True))[0] * weights.sum())
    for key in (cost(shapes), *np.unique(shapes, axis=1).T) if len(shapes) > 1 else ():
        order = np.argsort(key, kind="stable")
        low = np.maximum.accumulate(shapes[order])[:-1]
        high = np.maximum.accumulate(shapes[order[::-1]])[::-1][1:]
        below = np.cumsum(weights[order])[:-1]
        savings = whole - cost(low) * below - cost(high) * (weights.sum() - below)
        cut = savings.argmax()
        if savings[cut] > best[0]:
            best = (savings[cut], np.stack([low[cut], high[cut]]))
    return best


def _settle(
    shapes: np.ndarray, ceilings: np.ndarray, cost: Cost
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Puts each shape under its cheapest ceiling and lowers those to fit, until none moves."""
    while True:
        ceilings = ceilings[np.argsort(cost(ceilings), kind="stable")]
        owners = first_ceiling(numpy_ops, shapes, ceilings)
        cells = [np.flatnonzero(owners == n) for n in np.unique(owners)]
        shrunk = np.stack([shapes[cell].max(0) for cell in cells])
        if np.array_equal(shrunk, ceilings):
            return ceilings, cells
        ceilings = shrunk
