"""Bucket arithmetic. A bucket is a box: the most that each extent of its examples may be."""

from collections.abc import Callable

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend

Cost = Callable[[np.ndarray], np.ndarray]


def first_box(xp: Backend, extents: Array, boxes: np.ndarray) -> Array:
    """The first box that holds each example."""
    return xp.first_true(xp.every(extents[:, None, :] <= boxes))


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


def choose_boxes(extents: np.ndarray, count: int, cost: Cost) -> np.ndarray:
    """At most `count` boxes, cheapest first, that hold all examples at a low total cost.

    It makes the best single split of a box, moves each example to its cheapest box, and repeats.
    """
    shapes, weights = np.unique(extents, axis=0, return_counts=True)
    boxes = shapes.max(0, keepdims=True)
    cells = [np.arange(len(shapes))]
    splits: dict[bytes, tuple[float, np.ndarray]] = {}
    for _ in range(2 * count):  # Moving examples can empty a box, which frees it again.
        if len(boxes) >= count:
            break
        for cell in cells:
            if cell.tobytes() not in splits:
                splits[cell.tobytes()] = _best_split(shapes[cell], weights[cell], cost)
        best = max(range(len(cells)), key=lambda n: splits[cells[n].tobytes()][0])
        saving, halves = splits[cells[best].tobytes()]
        if saving <= 0:
            break
        boxes, cells = _settle(shapes, np.vstack([np.delete(boxes, best, 0), halves]), cost)
    return boxes


def _best_split(shapes: np.ndarray, weights: np.ndarray, cost: Cost) -> tuple[float, np.ndarray]:
    """The saving and the two boxes of the best cut along one axis, or by cost."""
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
    shapes: np.ndarray, boxes: np.ndarray, cost: Cost
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Gives each shape its cheapest box and shrinks the boxes to fit, until nothing moves."""
    while True:
        boxes = boxes[np.argsort(cost(boxes), kind="stable")]
        owners = first_box(numpy_ops, shapes, boxes)
        cells = [np.flatnonzero(owners == n) for n in np.unique(owners)]
        shrunk = np.stack([shapes[cell].max(0) for cell in cells])
        if np.array_equal(shrunk, boxes):
            return boxes, cells
        boxes = shrunk
