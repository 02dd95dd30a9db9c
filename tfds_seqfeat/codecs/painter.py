"""Paints images through their viewports, in NumPy. Each is decoded and resampled only once."""

from collections.abc import Callable

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.codecs import borders, regions, resample
from tfds_seqfeat.codecs.borders import PlacedBorder
from tfds_seqfeat.codecs.colours import Colours
from tfds_seqfeat.codecs.format import Header, ImageSpec
from tfds_seqfeat.codecs.regions import Region
from tfds_seqfeat.codecs.tones import Tones
from tfds_seqfeat.codecs.viewport import BOUNDLESS, Interpolation, Viewport
from tfds_seqfeat.data.affine import Affine

# Gives a region of the image with this index as it is stored or, with no region, all of it upright.
Decode = Callable[[int, Region | None], np.ndarray]


def paint_viewports(
    canvas: np.ndarray,
    tops: np.ndarray,
    decode: Decode,
    headers: np.ndarray,
    viewport: Viewport,
    interpolation: Interpolation,
    spec: ImageSpec,
    tones: Tones,
) -> None:
    """Paints each result from its top row down, onto a part of the canvas that holds zeros."""
    kind = _Nearest if interpolation == "nearest" else _Blended
    if not viewport.borders and tones.maps is None and tones.normalization is None:
        paint = kind(decode, headers, viewport, interpolation)
        sizes = viewport.sizes(numpy_ops).tolist()
        for i, (first, (height, width)) in enumerate(zip(tops.tolist(), sizes, strict=True)):
            if height and width:
                paint(i, canvas[first : first + height, :width])
        return
    placed = borders.place_borders(viewport) if viewport.borders else []
    corners, shown = borders.shown(viewport, placed) if placed else (viewport.size * 0, viewport)
    paint = kind(decode, headers, shown, interpolation)
    colours = None if tones.maps is None else Colours(tones.maps, placed, viewport.size, spec)
    normalization = tones.normalization
    each = np.hstack([tops[:, None], viewport.size, corners, shown.size]).astype(int).tolist()
    for i, (first, height, width, top, left, rows, columns) in enumerate(each):
        place = canvas[first : first + height, :width]
        if not place.size:
            continue
        pixels = np.zeros(place.shape, spec.dtype) if normalization else place
        part = (slice(top, top + rows), slice(left, left + columns))
        if rows and columns:
            paint(i, pixels[part])
        around = [PlacedBorder(*(member[i] for member in border)) for border in placed]
        if colours:
            around = colours.apply(i, pixels, part, around)
        if normalization:
            borders.fill(pixels, around[: normalization.border_count], is_blank=True)
            normalization.write(place, pixels)
            borders.fill(place, around[normalization.border_count :], is_blank=False)
        elif around:
            borders.fill(place, around, is_blank=True)


class _Nearest:
    """Gives each pixel the value under its centre."""

    def __init__(
        self, decode: Decode, headers: np.ndarray, viewport: Viewport, interpolation: Interpolation
    ) -> None:
        self._decode, self._is_turned = decode, borders.is_turned(viewport.back).tolist()
        self._back, self._allowed = viewport.back, []
        if viewport.borders:
            start, stop = regions.whole_pixels(numpy_ops, *_allowed(viewport, headers))
            self._allowed = np.hstack([start, stop]).astype(int).tolist()
            self._back = viewport.back._replace(shift=viewport.back.shift - start)
        self._upright = Viewport(self._back, viewport.size).numbers(numpy_ops).tolist()

    def __call__(self, i: int, place: np.ndarray) -> None:
        image = self._decode(i, None)
        if self._allowed:
            top, left, bottom, right = self._allowed[i]
            image = image[top:bottom, left:right]
        if self._is_turned[i]:
            resample.nearest_turned(place, image, _row(self._back, i))
        else:
            resample.nearest(place, image, tuple(self._upright[i]))


class _Blended:
    """Decodes only the region that each result shows, and interpolates."""

    def __init__(
        self, decode: Decode, headers: np.ndarray, viewport: Viewport, interpolation: Interpolation
    ) -> None:
        self._decode, self._interpolation = decode, interpolation
        self._orientations = headers[:, Header._fields.index("orientation")].tolist()
        self._is_upside_down = (viewport.back.scale[:, 0] < 0).tolist()
        turned = borders.is_turned(viewport.back)
        allowed = _allowed(viewport, headers) if viewport.borders else None
        planned = regions.regions(
            numpy_ops, headers, _upright_around(viewport, turned), interpolation, allowed
        )
        self._regions = list(map(Region, *(member.tolist() for member in planned)))
        self._is_turned = turned.tolist()
        if turned.any():
            self._to_region = regions.into_region(headers, planned).after(viewport.back)

    def __call__(self, i: int, place: np.ndarray) -> None:
        region = self._regions[i]
        pixels = self._decode(i, region)
        if self._is_turned[i]:
            resample.smooth_turned(
                place, pixels, region, _row(self._to_region, i), self._interpolation
            )
            return
        resample.smooth(place, pixels, region, self._orientations[i], self._interpolation)
        if self._is_upside_down[i]:
            place[...] = place[::-1]


def _allowed(viewport: Viewport, headers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives the corners of what crops had left of each image, before any step uncovered more."""
    low, high = viewport.size * 0, headers[:, :2]
    for inside, _ in reversed(viewport.borders):
        corners = inside.back.of_box(numpy_ops, inside.size * 0, inside.size)
        low, high = np.where(inside.size < BOUNDLESS, corners, (low, high))
    return low, high


def _upright_around(viewport: Viewport, turned: np.ndarray) -> Viewport:
    """In place of each turned viewport, gives an upright one that covers it as finely."""
    scale, shift, cross = viewport.back
    if cross is None:
        return viewport
    low, high = viewport.back.of_box(numpy_ops, viewport.size * 0, viewport.size)
    step = np.where(turned[:, None], np.hypot(scale, cross), 1)
    pairs = ((step, scale), (low, shift), ((high - low) / step, viewport.size))
    scale, shift, size = (np.where(turned[:, None], *pair) for pair in pairs)
    return Viewport(Affine(scale, shift), size)


def _row(matrix: Affine, i: int) -> Affine:
    scale, shift, cross = matrix
    return Affine(scale[i], shift[i], None if cross is None else cross[i])
