"""Chooses the tiles of each mosaic of a batch, and says where they lie on its canvas."""

import dataclasses
from typing import ClassVar, NamedTuple

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.tiled import TILES
from tfds_seqfeat.codecs.viewport import Change, unless_empty
from tfds_seqfeat.data.draws import Draws, below
from tfds_seqfeat.data.known_size import KnownSize
from tfds_seqfeat.steps.geometry import Fill, GeometricStep

# For each tile, the shares of its height and width that lie before the meeting point.
_BEFORE = np.array([[1, 1], [1, 0], [0, 1], [0, 0]], np.float64)
_IS_OWN = np.arange(TILES) == 0


@dataclasses.dataclass(frozen=True)
class Mosaic(GeometricStep):
    """The geometric step that puts one tile on the canvas.

    It has the name of the public step because errors name a step by its class. In place of draws it
    takes `Tiles.places`.
    """

    canvas: tuple[int, int]
    fill: Fill
    mask_fill: Fill

    draw_count: ClassVar[int] = 4
    resamples = False

    def change(self, xp: Backend, sizes: Array, uniform: Array) -> Change:
        canvas = xp.float64(self.canvas)
        corner = xp.floor(uniform[:, :2] * canvas) - xp.floor(uniform[:, 2:] * sizes)
        return Change.cut(-corner, unless_empty(xp, sizes, canvas))

    def known_size(self, known: KnownSize) -> KnownSize:
        return KnownSize.of(self.canvas)


class Tiles(NamedTuple):
    """Members have a row for each tile, sample by sample. A sample's first tile is itself.

    Attributes:
        rows: The tile's sample in the batch.
        is_used: False for all but the first, in a sample that is no mosaic.
        places: A point as shares of the canvas, and the shares of the tile that lie before it.
    """

    rows: Array
    is_used: Array
    places: Array


def choose_tiles(xp: Backend, draws: Draws, p: float) -> Tiles:
    count, uniform = xp.count(draws.keys), draws.uniform(6)
    distances = xp.stack([xp.zeros([count], "int32"), *_three_others(xp, uniform, count - 1)], 1)
    is_mosaic = uniform[:, 3:4] < p
    point = uniform[:, None, 4:] / 2 + 0.25 + _BEFORE * 0
    places = xp.concatenate([point, point * 0 + _BEFORE], 2)
    return Tiles(
        xp.reshape((xp.arange(count)[:, None] + distances) % count, [-1]),
        xp.reshape(is_mosaic | _IS_OWN, [-1]),
        xp.reshape(xp.where(is_mosaic[..., None], places, np.float64(0.5)), [-1, 4]),
    )


def _three_others(xp: Backend, uniform: Array, others: Array) -> list[Array]:
    """Draws three numbers from 1 to `others`, which differ as far as there are enough."""
    first, second, third = (below(xp, uniform[:, n], xp.maximum(others - n, 1)) for n in range(3))
    second = second + xp.int32(second >= first)
    third = third + xp.int32(third >= xp.minimum(first, second))
    third = third + xp.int32(third >= xp.maximum(first, second))
    return [xp.int32(drawn % xp.maximum(others, 1) + 1) for drawn in (first, second, third)]


@dataclasses.dataclass(frozen=True)
class GivenDraws(Draws):
    """Hands a stage numbers that have been decided already."""

    numbers: Array

    def uniform(self, count: int) -> Array:
        return self.numbers
