"""Applies the colour steps that are pending on images, once they are resampled, in NumPy."""

from collections.abc import Sequence

import cv2
import numpy as np

from tfds_seqfeat.codecs import borders, resample
from tfds_seqfeat.codecs.borders import PlacedBorder
from tfds_seqfeat.codecs.format import ImageSpec
from tfds_seqfeat.codecs.tones import colour_channels, white
from tfds_seqfeat.data import colour_maps

# Resampling may take a float a little above 1, but not above this.
_MOST_FLOAT = 2.0


class Colours:
    """Turns each image's colour maps into one matrix, and recolours the fills of its borders.

    Contrast goes by the image's mean colour, which is known only once the image is painted. But the
    result is linear in that mean. So the constructor works out all else for the whole batch, and
    `apply` adds one small product for each image.

    Args:
        maps: `[images, slots, 7, 7]`. Slot n has the colour steps that come after n borders.
        placed: Where the borders lie.
        sizes: The height and width of each result.
        spec: What is declared of the images.
    """

    def __init__(
        self, maps: np.ndarray, placed: Sequence[PlacedBorder], sizes: np.ndarray, spec: ImageSpec
    ) -> None:
        count, slots = maps.shape[:2]
        channels, self._spec, self._white = spec.channels or 1, spec, white(spec.dtype)
        self._coloured = coloured = colour_channels(channels)
        changes = np.any(maps != colour_maps.IDENTITY, (2, 3))
        # How many of an image's fills come before its last colour step, or -1 if it has none.
        self._fills_reached = ((changes * np.arange(1, slots + 1)).max(1) - 1).tolist()
        needs_mean: np.ndarray = np.any(maps[:, :, :3, 3:6], (2, 3))
        self._needs_mean = np.any(needs_mean, 1).tolist()
        areas = np.ones((count, slots))
        if needs_mean[:, 1:].any():
            areas = borders.areas(placed, sizes)

        # Each of these is a function of `(own mean, 1)`, as a matrix: what is added to the image's
        # pixels, and then the colour of each fill.
        levels = np.zeros((count, slots, coloured, coloured + 1))
        gain = np.tile(np.eye(coloured), (count, 1, 1))
        for slot in range(slots):
            if slot:
                levels[:, slot, :, -1] = placed[slot - 1].fill[:, :coloured]
            of_pixel, of_mean, offset = _parts(maps[:, slot], coloured)
            present, weights = levels[:, : slot + 1], areas[:, : slot + 1, None, None]
            total = (present * weights).sum(1)
            total[..., :-1] += gain * weights[:, 0]
            added = of_mean @ (total / np.maximum(weights.sum(1), 1))
            added[..., -1] += offset * self._white
            present[...] = of_pixel[:, None] @ present + added[:, None]
            gain = of_pixel @ gain
        self._by_mean, self._fixed = levels[..., :-1].copy(), levels[..., -1].copy()
        self._matrices = np.tile(np.eye(channels, channels + 1), (count, 1, 1))
        self._matrices[:, :coloured, :coloured] = gain

    def apply(
        self, i: int, place: np.ndarray, shown: tuple[slice, slice], around: Sequence[PlacedBorder]
    ) -> list[PlacedBorder]:
        """Colours the part of a result that shows its image. Gives `around` with the new fills."""
        reached, pixels, coloured = self._fills_reached[i], place[shown], self._coloured
        if reached < 0:
            return list(around)
        levels = self._fixed[i]
        if pixels.size:
            self._check_range(pixels)
            if self._needs_mean[i]:
                count = borders.clear_corners(place, shown, around)
                mean = [total / max(count, 1) for total in _sums(pixels)[:coloured]]
                levels = levels + self._by_mean[i].dot(mean)
            self._matrices[i, :coloured, -1] = levels[0]
            self._transform(pixels, self._matrices[i])
        filled = list(around)
        for n in range(reached):
            colour = np.minimum(np.maximum(levels[n + 1], 0), self._white)
            colour = colour if pixels.dtype.kind == "f" else colour.round()
            filled[n] = around[n]._replace(fill=np.append(colour, around[n].fill[coloured:]))
        return filled

    def _transform(self, pixels: np.ndarray, matrix: np.ndarray) -> None:
        coloured = self._coloured
        if resample.suits_opencv(pixels):
            cv2.transform(pixels, matrix, pixels)
        else:
            pixels[...] = pixels @ matrix[:, :-1].T + matrix[:, -1]
        if pixels.dtype.kind == "f":
            pixels[..., :coloured].clip(0, 1, pixels[..., :coloured])

    def _check_range(self, pixels: np.ndarray) -> None:
        if pixels.dtype.kind == "f" and (most := pixels[..., : self._coloured].max()) > _MOST_FLOAT:
            name = self._spec.name
            raise ValueError(
                f"{name}: colour steps take floats from 0 to 1, but an image reaches {most:.4g}. "
                f"Divide it in an earlier sf.Map, or leave {name} out of their fields=."
            )


def _parts(maps: np.ndarray, coloured: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gives the factors of the pixel and of the mean, and the offset. Grey stays grey."""
    rows = maps[:, :3] if coloured == 3 else colour_maps.LUMA[None] @ maps[:, :3]
    factors = rows[..., :6].reshape(len(maps), coloured, 2, coloured, 3 // coloured).sum(-1)
    return factors[:, :, 0], factors[:, :, 1], rows[..., 6]


def _sums(pixels: np.ndarray) -> Sequence[float]:
    """OpenCV sums several times as fast as it averages, and ten times as fast as under a mask."""
    known = pixels if resample.suits_opencv(pixels) else pixels.astype(np.float32)
    return cv2.sumElems(known)
