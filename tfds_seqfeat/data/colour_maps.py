"""Colour maps: affine functions of a pixel's colour and of its image's mean colour.

A map is a 7x7 matrix. It acts on a column of the pixel's red, green and blue, the same three of the
mean, and 1. So `second @ first` is the map of both, even if each goes by the mean that reaches it.
Values run from 0 to 1, whatever the image's dtype.
"""

import itertools

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend

SIDE = 7
IDENTITY = np.eye(SIDE)
# The share of red, green and blue in a pixel's grey, from ITU-R BT.601.
LUMA = np.array([0.299, 0.587, 0.114])
_NOTHING, _ALL_LUMA = np.zeros((3, 3)), np.tile(LUMA, (3, 1))


def from_rows(xp: Backend, rows: Array) -> Array:
    """Completes maps of which `[n, 3, 7]` gives the rows for the pixel."""
    of_pixel, of_mean, offset = rows[..., :3], rows[..., 3:6], rows[..., 6:]
    for_mean = xp.concatenate([of_pixel * 0, of_pixel + of_mean, offset], 2)
    return xp.concatenate([rows, for_mean, rows[:, :1] * 0 + IDENTITY[-1]], 1)


def _linear(of_pixel: np.ndarray, of_mean: np.ndarray = _NOTHING) -> np.ndarray:
    return from_rows(numpy_ops, np.hstack([of_pixel, of_mean, np.zeros((3, 1))])[None])[0]


BLACK, GREY, MEAN_GREY = _linear(_NOTHING), _linear(_ALL_LUMA), _linear(_NOTHING, _ALL_LUMA)
PERMUTATIONS = np.stack([_linear(np.array(rows)) for rows in itertools.permutations(np.eye(3))])
_ONTO_GREY_AXIS = _linear(np.full((3, 3), 1 / 3))
_QUARTER_TURN = _linear(np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / 3**0.5) - BLACK


def away_from(target: np.ndarray, factors: Array) -> Array:
    """Gives the maps that multiply each colour's distance from what `target` makes of it."""
    return (factors[:, None, None] - 1) * (IDENTITY - target) + IDENTITY


def hue_turned(xp: Backend, turns: Array) -> Array:
    """Gives rotations about the grey axis. A third of a turn takes red to green."""
    angles = turns * (2 * np.pi)
    sideways = xp.sin(angles)[:, None, None] * _QUARTER_TURN
    return away_from(_ONTO_GREY_AXIS, xp.cos(angles)) + sideways
