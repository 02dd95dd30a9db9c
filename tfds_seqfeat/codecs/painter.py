"""Paints images through their views, in NumPy: each is decoded and resampled once, in its place."""

from collections.abc import Callable

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.codecs import regions, resample, warp, windows
from tfds_seqfeat.codecs.colours import Colours
from tfds_seqfeat.codecs.format import Header, ImageSpec
from tfds_seqfeat.codecs.regions import Region
from tfds_seqfeat.codecs.tones import Tones
from tfds_seqfeat.codecs.views import BOUNDLESS, Interpolation, View
from tfds_seqfeat.codecs.windows import Outline
from tfds_seqfeat.data.affine import Affine

# Gives a region of the image with this index as it is stored or, with no region, all of it upright.
Decode = Callable[[int, Region | None], np.ndarray]


def paint_views(
    canvas: np.ndarray,
    tops: np.ndarray,
    decode: Decode,
    headers: np.ndarray,
    view: View,
    interpolation: Interpolation,
    spec: ImageSpec,
    tones: Tones,
) -> None:
    """Paints each result from its top row down, onto a part of the canvas that holds zeros."""
    kind = _Nearest if interpolation == "nearest" else _Blended
    if not view.windows and tones.maps is None and tones.normalization is None:
        paint = kind(decode, headers, view, interpolation)
        sizes = view.sizes(numpy_ops).tolist()
        for i, (first, (height, width)) in enumerate(zip(tops.tolist(), sizes, strict=True)):
            if height and width:
                paint(i, canvas[first : first + height, :width])
        return
    outlines = windows.outlines(view) if view.windows else []
    corners, shown = windows.shown(view, outlines) if outlines else (view.size * 0, view)
    paint = kind(decode, headers, shown, interpolation)
    colours = None if tones.maps is None else Colours(tones.maps, outlines, view.size, spec)
    normalization = tones.normalization
    each = np.hstack([tops[:, None], view.size, corners, shown.size]).astype(int).tolist()
    for i, (first, height, width, top, left, rows, columns) in enumerate(each):
        place = canvas[first : first + height, :width]
        if not place.size:
            continue
        pixels = np.zeros(place.shape, spec.dtype) if normalization else place
        part = (slice(top, top + rows), slice(left, left + columns))
        if rows and columns:
            paint(i, pixels[part])
        around = [Outline(*(member[i] for member in outline)) for outline in outlines]
        if colours:
            around = colours.apply(i, pixels, part, around)
        if normalization:
            windows.fill(pixels, around[: normalization.windows], is_blank=True)
            normalization.write(place, pixels)
            windows.fill(place, around[normalization.windows :], is_blank=False)
        elif around:
            windows.fill(place, around, is_blank=True)


class _Nearest:
    """Gives each pixel the value under its centre."""

    def __init__(
        self, decode: Decode, headers: np.ndarray, view: View, interpolation: Interpolation
    ) -> None:
        self._decode, self._is_turned = decode, windows.is_turned(view.back).tolist()
        self._back, self._allowed = view.back, []
        if view.windows:
            start, stop = regions.whole_pixels(numpy_ops, *_allowed(view, headers))
            self._allowed = np.hstack([start, stop]).astype(int).tolist()
            self._back = view.back._replace(shift=view.back.shift - start)
        self._upright = View(self._back, view.size).numbers(numpy_ops).tolist()

    def __call__(self, i: int, place: np.ndarray) -> None:
        image = self._decode(i, None)
        if self._allowed:
            top, left, bottom, right = self._allowed[i]
            image = image[top:bottom, left:right]
        if self._is_turned[i]:
            warp.nearest(place, image, _row(self._back, i))
        else:
            resample.nearest(place, image, tuple(self._upright[i]))


class _Blended:
    """Decodes only the region that each result shows, and interpolates."""

    def __init__(
        self, decode: Decode, headers: np.ndarray, view: View, interpolation: Interpolation
    ) -> None:
        self._decode, self._interpolation = decode, interpolation
        self._orientations = headers[:, Header._fields.index("orientation")].tolist()
        self._is_upside_down = (view.back.scale[:, 0] < 0).tolist()
        turned = windows.is_turned(view.back)
        allowed = _allowed(view, headers) if view.windows else None
        planned = regions.regions(
            numpy_ops, headers, _upright_around(view, turned), interpolation, allowed
        )
        self._regions = list(map(Region, *(member.tolist() for member in planned)))
        self._is_turned = turned.tolist()
        if turned.any():
            self._to_region = regions.into_region(headers, planned).after(view.back)

    def __call__(self, i: int, place: np.ndarray) -> None:
        region = self._regions[i]
        pixels = self._decode(i, region)
        if self._is_turned[i]:
            warp.smooth(place, pixels, region, _row(self._to_region, i), self._interpolation)
            return
        resample.smooth(place, pixels, region, self._orientations[i], self._interpolation)
        if self._is_upside_down[i]:
            place[...] = place[::-1]


def _allowed(view: View, headers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives the corners of what crops had left of each image, before any step uncovered more."""
    low, high = view.size * 0, headers[:, :2]
    for frame, _ in reversed(view.windows):
        corners = frame.back.of_box(numpy_ops, frame.size * 0, frame.size)
        low, high = np.where(frame.size < BOUNDLESS, corners, (low, high))
    return low, high


def _upright_around(view: View, turned: np.ndarray) -> View:
    """In place of each turned view, gives an upright one that covers it as finely."""
    scale, shift, cross = view.back
    if cross is None:
        return view
    low, high = view.back.of_box(numpy_ops, view.size * 0, view.size)
    step = np.where(turned[:, None], np.hypot(scale, cross), 1)
    pairs = ((step, scale), (low, shift), ((high - low) / step, view.size))
    scale, shift, size = (np.where(turned[:, None], *pair) for pair in pairs)
    return View(Affine(scale, shift), size)


def _row(matrix: Affine, i: int) -> Affine:
    scale, shift, cross = matrix
    return Affine(scale[i], shift[i], None if cross is None else cross[i])
