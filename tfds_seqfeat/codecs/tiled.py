"""The `Content` of mosaics: a plain ground, with the images of four samples of a batch on it.

Each sample's own image is painted once, and then pasted into every mosaic that uses it. Later steps
treat a mosaic like any decoded image. A mask is the exception: it is resampled straight from each
tile, so that it agrees to the pixel with the masks of the tiles' objects.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend, Number, PadValue
from tfds_seqfeat.codecs import canvas
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs.codec import LazyImage
from tfds_seqfeat.codecs.images import ImageParts, Images
from tfds_seqfeat.codecs.regions import Region
from tfds_seqfeat.codecs.tones import Normalization
from tfds_seqfeat.codecs.viewport import Change, Viewport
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
        blends: False for a mask.
    """

    own: Images
    ground: tuple[float, ...]
    blends: bool

    @property
    def normalized_by(self) -> Normalization | None:
        return super().normalized_by or self.own.normalized_by

    @property
    def since_barrier(self) -> Images:
        """By the first barrier, the tiles have been put together."""
        content = super().since_barrier
        return Images(**{x.name: getattr(content, x.name) for x in dataclasses.fields(Images)})

    def layout(self) -> Parts:
        own = dataclasses.replace(self.own, has_viewports=True).layout()
        parts = {_OWN + key: own[key] for key in ("data", "headers", *self.own.pending_widths)}
        return {**super().layout(), **parts, "tiles": Part(np.dtype(np.int32), (TILES, 3))}

    def values(self, xp: Backend, own: ImageParts, tiles: Array, sizes: Array) -> Parts:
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
        image_parts: ImageParts,
        tops: Array,
        size: tuple[Number, Number],
        fill: PadValue = None,
    ) -> Array:
        if xp.NAME != "numpy":
            return super().paint(xp, image_parts, tops, size, fill)
        sizes, ground = (
            image_parts["headers"][:, :2].tolist(),
            np.array(self.ground, self.spec.dtype),
        )
        tiles = self._pasted(image_parts) if self.blends else [[]] * len(sizes)
        collages = [_Collage(sides, ground, own) for sides, own in zip(sizes, tiles, strict=True)]
        painted = super().paint(
            xp, {**image_parts, "data": np.array(collages, object)}, tops, size, fill
        )
        if not self.blends:
            self._add_masks(painted, image_parts, tops)
        return painted

    def _pasted(self, values: dict[str, np.ndarray]) -> list[list[tuple[np.ndarray, int, int]]]:
        images = _painted(self.own, _own_parts(values))
        return [
            [(images[row], top, left) for row, top, left in tiles if row != NO_TILE]
            for tiles in values["tiles"].tolist()
        ]

    def _add_masks(self, painted: np.ndarray, values: ImageParts, tops: np.ndarray) -> None:
        """Paints each tile as if it lay alone on its ground, and keeps where it shows."""
        own, later = _own_parts(values), self.viewport(numpy_ops, values).numbers(numpy_ops)
        viewports = self.own.viewport(numpy_ops, own)
        has_pixels, numbers = viewports.size.all(1), viewports.numbers(numpy_ops)
        data, headers = own["data"].copy(), own["headers"].copy()
        for row in (row for row, stored in enumerate(data) if isinstance(stored, bytes)):
            data[row] = canvas.decode(data[row], self.own.spec)
            height, width, channels = data[row].shape
            headers[row] = fmt.Header(height, width, channels, fmt.RAW)
        for i, (top, tiles) in enumerate(zip(tops.tolist(), values["tiles"], strict=True)):
            tiles = tiles[(tiles[:, 0] != NO_TILE) & has_pixels[tiles[:, 0]]]
            rows, same = tiles[:, 0], [i] * len(tiles)
            if not len(rows):
                continue
            placing = Change.cut(-tiles[:, 1:].astype(float), values["headers"][same, :2] * 1.0)
            viewport = Viewport.of(numbers[rows], self.channels).with_border(numpy_ops, self.ground)
            viewport = viewport.changed(placing).then(Viewport.of(later[same], self.channels))
            alone = dataclasses.replace(self.own, has_viewports=True, interpolation="nearest")
            alone = dataclasses.replace(alone, adjust=self.own.adjust or self.adjust)
            parts = {
                "data": data[rows],
                "headers": headers[rows],
                "viewports": viewport.numbers(numpy_ops),
            }
            height, width = viewport.sizes(numpy_ops)[0].tolist()
            starts = np.arange(len(rows)) * height
            each = alone.paint(numpy_ops, parts, starts, (len(rows) * height, width))
            _overlay(painted[top : top + height, :width], np.split(each, len(rows)))


def _overlay(place: np.ndarray, tiles: Sequence[np.ndarray]) -> None:
    """Copies all that differs from the ground, which `place` holds at first and may be NaN."""
    ground = place.copy()
    for tile in tiles:
        np.copyto(place, tile, where=(tile != ground) & ((tile == tile) | (ground == ground)))


def _painted(content: Images, values: dict[str, np.ndarray]) -> list[np.ndarray]:
    """Paints each image. One that steps have left as it is stored is only decoded."""
    images = [np.empty(0)] * len(values["data"])
    is_edited = np.ones(len(images), bool)
    has_more = (
        content.border_count or content.colour_slots or content.barriers or content.normalization
    )
    if not (has_more or content.spec.raw):
        whole = Viewport.whole(numpy_ops, values["headers"][:, :2]).numbers(numpy_ops)
        is_edited = (values.get("viewports", whole) != whole).any(1)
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
class _Collage(LazyImage):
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
