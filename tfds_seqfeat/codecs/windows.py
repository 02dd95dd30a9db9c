"""Finds the part of each result that shows its image, and fills the rest, in NumPy."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.codecs.views import TIE, Change, View
from tfds_seqfeat.data.affine import Affine

# Turns that undo each other leave no more than this of their cross terms.
_NO_TURN = 1e-12
_UNIT_SQUARE = (np.zeros(2), np.ones(2))


class Outline(NamedTuple):
    """Where one window lies in each result. Members have a row for each, or are those of one.

    Attributes:
        start: The first row and column that it reaches.
        stop: Those after the last.
        is_turned: Whether it is no upright rectangle, and so covers only a part of those.
        to_unit: The six numbers of the `Affine` that takes it to the square from 0 to 1.
        fill: The value of each channel outside it.
        is_implied: Whether the window before it lies inside it and has the same fill.
    """

    start: np.ndarray
    stop: np.ndarray
    is_turned: np.ndarray
    to_unit: np.ndarray
    fill: np.ndarray
    is_implied: np.ndarray


def outlines(view: View) -> list[Outline]:
    found: list[Outline] = []
    forward, earlier = view.back.inverse(numpy_ops), None
    for frame, values in view.windows:
        from_unit = forward.after(frame.back).after(Affine(frame.size, frame.size * 0))
        to_unit, is_implied = from_unit.inverse(numpy_ops), np.zeros(len(values), bool)
        start, stop = (
            np.clip(np.ceil(edge - 0.5 - TIE), 0, view.size).astype(int)
            for edge in from_unit.of_box(numpy_ops, *_UNIT_SQUARE)
        )
        if earlier:
            low, high = to_unit.after(earlier).of_box(numpy_ops, *_UNIT_SQUARE)
            is_implied |= np.hstack([low > -TIE, high < 1 + TIE, values == found[-1].fill]).all(1)
        numbers, earlier = numpy_ops.concatenate([*to_unit], 1), from_unit
        found.append(Outline(start, stop, is_turned(from_unit), numbers, values, is_implied))
    return found


def shown(view: View, around: list[Outline]) -> tuple[np.ndarray, View]:
    """Gives the corner and the view of the rectangle in each result that every window reaches."""
    start = np.max([outline.start for outline in around], 0)
    size = np.maximum(np.min([outline.stop for outline in around], 0) - start, 0)
    return start, view.changed(Change.cut(start.astype(float), size.astype(float)))


def is_turned(matrix: Affine) -> np.ndarray:
    if matrix.cross is None:
        return np.zeros(len(matrix.scale), bool)
    return np.abs(matrix.cross).max(1) > _NO_TURN * np.abs(matrix.scale).max(1)


def fill(place: np.ndarray, around: list[Outline]) -> None:
    """Fills outside each window of one result, which so far has zeros outside the `shown` part."""
    is_blank_outside = True
    for outline in around:
        is_blank_outside = is_blank_outside and not (outline.is_turned or outline.fill.any())
        if not (is_blank_outside or outline.is_implied):
            _fill_outside(place, outline)


def _fill_outside(place: np.ndarray, outline: Outline) -> None:
    """Gives one window's fill to the pixels of one result whose centres lie outside it."""
    height, width, channels = place.shape
    # NumPy copies from a whole row many times as fast as from one pixel.
    row = np.tile(outline.fill.astype(place.dtype), (width, 1))
    if outline.is_turned:
        pixel = np.dtype((np.void, channels * place.itemsize))
        outside = _outside(tuple(outline.to_unit.tolist()), height, width)
        np.copyto(place.view(pixel)[..., 0], row.view(pixel)[:, 0], where=outside)
        return
    (top, left), (bottom, right) = outline.start, outline.stop
    place[:top] = place[bottom:] = row
    place[top:bottom, :left] = row[:left]
    place[top:bottom, right:] = row[right:]


@functools.lru_cache(4)
def _outside(to_unit: tuple[float, ...], height: int, width: int) -> np.ndarray:
    """A window covers one run of each row. A clip's frames, or a photo's masks, share these."""
    scale, shift, cross = np.reshape(to_unit, (3, 2))
    per_row, per_column = np.array([[scale[0], cross[1]], [cross[0], scale[1]]])
    per_column[per_column == 0] = _NO_TURN**2
    at_edge = per_row[:, None] * (np.arange(height) + 0.5) + shift[:, None]
    ends = (np.array([0, 1])[:, None, None] - at_edge) / per_column[:, None]
    index = np.min_scalar_type(width)
    start, stop = (
        np.clip(np.ceil(edge - 0.5 - TIE), 0, width).astype(index)[:, None]
        for edge in (ends.min(0).max(0), ends.max(0).min(0))
    )
    # Columns before the start wrap round, so one comparison checks both ends.
    return np.arange(width, dtype=index) - start >= np.maximum(stop, start) - start
