"""Finds the part of each result that shows its image, and fills the rest, in NumPy."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.codecs.viewport import TIE, Change, Viewport
from tfds_seqfeat.data.affine import Affine

# Turns that undo each other leave no more than this of their cross terms.
_NO_TURN = 1e-12
_UNIT_SQUARE = (np.zeros(2), np.ones(2))


class PlacedBorder(NamedTuple):
    """Where one border lies in each result. Members have a row for each result, or are one row.

    Attributes:
        start: The first row and column that it reaches.
        stop: Those after the last.
        is_turned: Whether it is no upright rectangle, and so covers only a part of those.
        to_unit: The six numbers of the `Affine` that takes it to the square from 0 to 1.
        runs: If it is turned in any result: the start and the stop of what it covers in each row.
        fill: The value of each channel outside it.
        holds_earlier: Whether the border before it lies inside it.
    """

    start: np.ndarray
    stop: np.ndarray
    is_turned: np.ndarray
    to_unit: np.ndarray
    runs: np.ndarray
    fill: np.ndarray
    holds_earlier: np.ndarray


def place_borders(viewport: Viewport) -> list[PlacedBorder]:
    """Works out where each border of some viewports lies in their results."""
    found: list[PlacedBorder] = []
    forward, earlier = viewport.back.inverse(numpy_ops), None
    for inside, values in viewport.borders:
        from_unit = forward.after(inside.back).after(Affine(inside.size, inside.size * 0))
        to_unit = from_unit.inverse(numpy_ops)
        holds_earlier = np.zeros(len(values), bool)
        start, stop = (
            np.clip(np.ceil(edge - 0.5 - TIE), 0, viewport.size).astype(int)
            for edge in from_unit.of_box(numpy_ops, *_UNIT_SQUARE)
        )
        if earlier:
            low, high = to_unit.after(earlier).of_box(numpy_ops, *_UNIT_SQUARE)
            holds_earlier[:] = np.hstack([low > -TIE, high < 1 + TIE]).all(1)
        numbers, earlier = numpy_ops.concatenate([*to_unit], 1), from_unit
        turned = is_turned(from_unit)
        runs = _runs(numbers, viewport.size) if turned.any() else np.zeros((len(turned), 2, 0))
        found.append(PlacedBorder(start, stop, turned, numbers, runs, values, holds_earlier))
    return found


def shown(viewport: Viewport, around: list[PlacedBorder]) -> tuple[np.ndarray, Viewport]:
    """Finds the rectangle of each result that lies inside all borders, and so needs pixels.

    Gives its top left corner, and the viewport that paints just that rectangle.
    """
    start = np.max([border.start for border in around], 0)
    size = np.maximum(np.min([border.stop for border in around], 0) - start, 0)
    return start, viewport.changed(Change.cut(start.astype(float), size.astype(float)))


def is_turned(matrix: Affine) -> np.ndarray:
    if matrix.cross is None:
        return np.zeros(len(matrix.scale), bool)
    return np.abs(matrix.cross).max(1) > _NO_TURN * np.abs(matrix.scale).max(1)


def areas(around: Sequence[PlacedBorder], sizes: np.ndarray) -> np.ndarray:
    """Counts the pixels of each result that show its image, and then those that get each fill."""
    heights, widths = sizes.astype(int).T[..., None]
    rows = np.arange(heights.max(initial=0))
    start, stop = rows * 0, np.where(rows < heights, widths, 0)
    within = [stop.sum(1)]
    for border in reversed(around):
        runs = border.runs if border.runs.size else _runs(border.to_unit, sizes)
        start, stop = np.maximum(start, runs[:, 0]), np.minimum(stop, runs[:, 1])
        within.append(np.maximum(stop - start, 0).sum(1))
    return np.diff(np.stack(within[::-1], 1), prepend=0).astype(float)


def clear_corners(
    place: np.ndarray, shown: tuple[slice, slice], around: Sequence[PlacedBorder]
) -> int:
    """Zeroes what turned borders leave out of the shown rectangle, and counts its other pixels."""
    pixels = place[shown]
    masks = [
        _outside(border, place)[shown]
        for border in around
        if border.is_turned and not border.holds_earlier
    ]
    if not masks:
        return pixels.shape[0] * pixels.shape[1]
    outside = functools.reduce(np.logical_or, masks)
    _copy_row(pixels, np.zeros(pixels.shape[1:], pixels.dtype), outside)
    return outside.size - cv2.countNonZero(outside.view(np.uint8))


def fill(place: np.ndarray, around: Sequence[PlacedBorder], is_blank: bool) -> None:
    """Gives the pixels outside each border its fill, from the first border to the last.

    `is_blank` says that `place` still holds zeros outside the part that shows the image. A fill of
    zero can then be skipped.
    """
    for n, border in enumerate(around):
        is_blank = is_blank and not (border.is_turned or border.fill.any())
        is_implied = n and border.holds_earlier and (border.fill == around[n - 1].fill).all()
        if not (is_blank or is_implied):
            _fill_outside(place, border)


def _fill_outside(place: np.ndarray, border: PlacedBorder) -> None:
    """Gives one border's fill to the pixels of one result whose centres lie outside it."""
    # NumPy copies from a whole row many times as fast as from one pixel.
    row = border.fill.astype(place.dtype)[None].repeat(place.shape[1], 0)
    if border.is_turned:
        _copy_row(place, row, _outside(border, place))
        return
    (top, left), (bottom, right) = border.start, border.stop
    place[:top] = place[bottom:] = row
    place[top:bottom, :left] = row[:left]
    place[top:bottom, right:] = row[right:]


def _copy_row(place: np.ndarray, row: np.ndarray, where: np.ndarray) -> None:
    pixel = np.dtype((np.void, row[0].nbytes))
    np.copyto(place.view(pixel)[..., 0], row.view(pixel)[:, 0], where=where)


def _outside(border: PlacedBorder, place: np.ndarray) -> np.ndarray:
    return _outside_runs(border.runs[:, : len(place)].tobytes(), place.shape[1])


@functools.lru_cache(4)
def _outside_runs(runs: bytes, width: int) -> np.ndarray:
    """A clip's frames, or a photo's masks, share these."""
    # Row n of this table marks all but the last n columns. Copying rows beats comparing columns.
    table = np.ndarray((width + 1, width), bool, b"\1" * width + bytes(width), strides=(1, 1))
    before_start, before_stop = table[width - np.frombuffer(runs, np.int32).reshape(2, -1)]
    return before_start >= before_stop


def _runs(to_unit: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A border covers one run of each row. Gives their starts and stops: `[results, 2, rows]`."""
    numbers = to_unit.T[..., None]
    per_row, per_column, shift = numbers[[0, 5]], numbers[[4, 1]], numbers[2:4]
    per_column[per_column == 0] = _NO_TURN**2
    at_edge = per_row * (np.arange(sizes[:, 0].max(initial=0)) + 0.5) + shift
    at_zero, at_one = -at_edge / per_column, (1 - at_edge) / per_column
    edges = np.stack([np.minimum(at_zero, at_one).max(0), np.maximum(at_zero, at_one).min(0)], 1)
    return np.ceil(edges - 0.5 - TIE).clip(0, sizes[:, 1:, None]).astype(np.int32)
