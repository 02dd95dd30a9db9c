"""The `Content` of mosaics: each is a ground, with the images of some samples of its batch on it.

Those are painted first, each once. To later steps, a mosaic is an image like any decoded one.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend, Fill, Number
from tfds_seqfeat.codecs import canvas
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.codecs.pending import Pending
from tfds_seqfeat.codecs.regions import Region
from tfds_seqfeat.codecs.views import View
from tfds_seqfeat.data.column import Part, Parts

TILES = 4
# The row of a tile that is left out.
NO_TILE = -1
# The parts that hold a sample's own image start with this.
_OWN = "own "


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tiled(Images):
    """Each element holds its sample's own image, and a row, a top and a left for each tile.

    The rows count the elements of the column, so no step may take or reorder those.

    Attributes:
        own: The content of the samples' own images.
        ground: The value of each channel where there is no tile.
    """

    own: Images
    ground: tuple[float, ...]

    @property
    def since_barrier(self) -> Images:
        """By the first barrier, the tiles have been put together."""
        content = super().since_barrier
        return Images(**{x.name: getattr(content, x.name) for x in dataclasses.fields(Images)})

    def layout(self) -> Parts:
        own = dataclasses.replace(self.own, viewed=True).layout()
        parts = {_OWN + key: own[key] for key in ("data", "headers", *self.own.pending_widths)}
        return {**super().layout(), **parts, "tiles": Part(np.dtype(np.int32), (TILES, 3))}

    def values(self, xp: Backend, own: dict[str, Array], tiles: Array, sizes: Array) -> Parts:
        """Gives a column's values, for grounds of these int32 heights and widths."""
        count = xp.count(sizes)
        rest = xp.zeros([count, 4], "int32") + xp.int32([self.channels, fmt.RAW, 1, 0])
        return {
            **{_OWN + key: part for key, part in own.items()},
            "data": xp.zeros([count], object),
            "headers": xp.concatenate([sizes, rest], 1),
            "tiles": tiles,
        }

    def from_graph(self, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        own = self.own.from_graph(_own_parts(values))
        return {**values, **{_OWN + key: part for key, part in own.items()}}

    def paint(
        self,
        xp: Backend,
        probed: dict[str, Array],
        tops: Array,
        size: tuple[Number, Number],
        fill: Fill = None,
    ) -> Array:
        if xp.NAME == "numpy":
            probed = {**probed, "data": np.array(self._collages(probed), object)}
        return super().paint(xp, probed, tops, size, fill)

    def _collages(self, values: dict[str, np.ndarray]) -> list[_Collage]:
        images = _painted(self.own, _own_parts(values))
        ground = np.array(self.ground).astype(self.spec.dtype)
        each = zip(values["headers"][:, :2].tolist(), values["tiles"].tolist(), strict=True)
        return [
            _Collage(size, ground, [(images[row], *at) for row, *at in tiles if row != NO_TILE])
            for size, tiles in each
        ]


def _painted(content: Images, values: dict[str, np.ndarray]) -> list[np.ndarray]:
    """Paints each image. One that steps have left as it is stored is only decoded."""
    images = [np.empty(0)] * len(values["data"])
    is_edited = np.ones(len(images), bool)
    has_more = content.windows or content.colour_slots or content.barriers or content.normalization
    if not (has_more or content.spec.raw):
        whole = View.whole(numpy_ops, values["headers"][:, :2]).numbers(numpy_ops)
        is_edited = (values.get("views", whole) != whole).any(1)
    for row in np.flatnonzero(~is_edited).tolist():
        images[row] = canvas.decode(values["data"][row], content.spec)
    if rows := np.flatnonzero(is_edited).tolist():
        edited = {key: part[rows] for key, part in values.items()}
        heights, widths = content.sizes(numpy_ops, edited).T
        tops = numpy_ops.splits_from(heights)
        painted = content.paint(numpy_ops, edited, tops[:-1], (tops[-1], widths.max()))
        for row, top, height, width in zip(rows, tops, heights, widths, strict=False):
            images[row] = painted[top : top + height, :width]
    return images


def _own_parts(values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {key.removeprefix(_OWN): part for key, part in values.items() if key.startswith(_OWN)}


@dataclasses.dataclass(frozen=True)
class _Collage(Pending):
    """Only the region that later steps leave of it is ever put together."""

    size: Sequence[int]
    ground: np.ndarray
    tiles: Sequence[tuple[np.ndarray, int, int]]

    def pixels(self, region: Region | None) -> np.ndarray:
        (first_row, first_column), (height, width) = (
            ((0, 0), self.size) if region is None else (region.start, region.extent)
        )
        result = np.empty((height, width, len(self.ground)), self.ground.dtype)
        if (self.ground == self.ground[0]).all():
            result[...] = self.ground[0]
        else:  # NumPy copies from a whole row many times as fast as from one pixel.
            result[...] = self.ground[None].repeat(width, 0)
        for tile, top, left in self.tiles:
            down, across = top - first_row, left - first_column
            place = result[max(down, 0) :, max(across, 0) :]
            shown = tile[max(-down, 0) :, max(-across, 0) :][: len(place), : place.shape[1]]
            place[: len(shown), : shown.shape[1]] = shown
        return result
