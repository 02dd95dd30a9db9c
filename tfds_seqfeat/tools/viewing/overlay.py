"""Paints a batch's masks and boxes over the photos that they belong to."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import PIL.Image
import PIL.ImageDraw

from tfds_seqfeat.data import picture
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.roles.boxes import Box
from tfds_seqfeat.roles.rasters import IMAGE, MASK

_OPACITY = 0.5


def overlaid(fields: Sequence[FieldSpec], batch: Mapping[str, Padded]) -> dict[str, Padded]:
    """Gives each image field that has masks or boxes of its size, with those painted on it."""
    photos = [f for f in fields if f.role == IMAGE and f.pixel_axes]
    outermost = min((len(photo.levels) for photo in photos), default=0)
    found = {}
    for photo in (photo for photo in photos if len(photo.levels) == outermost):
        layers = [field for field in fields if _can_lie_on(field, photo)]
        padded, used = batch[photo.path], set()
        tones = picture.Tones.of_batch(padded)
        values = np.zeros(
            (*padded.sizes.shape[:-1], *padded.values.shape[outermost + 1 :][:2], 3), np.uint8
        )
        for index in map(tuple, np.argwhere(padded.sizes[..., :2].all(-1)) if layers else ()):
            height, width = padded.sizes[index][:2]
            pixels = values[index][:height, :width]
            pixels[...] = tones.rgb(np.atleast_3d(padded.values[index][:height, :width]))
            for layer in layers:
                if isinstance(layer.role, Box):
                    painted = _paint_boxes(pixels, layer.role, batch[layer.path], index)
                else:
                    painted = _paint_masks(pixels, batch[layer.path], index)
                if painted:
                    used.add(layer.path)
        if used:
            found[f"{photo.path} with {', '.join(sorted(used))}"] = padded._replace(values=values)
    return found


def _can_lie_on(field: FieldSpec, photo: FieldSpec) -> bool:
    """Floats, such as depth, have no labels to colour."""
    is_box = isinstance(field.role, Box) and field.shape[-1:] == (4,)
    is_mask = field.role == MASK and bool(field.pixel_axes) and field.dtype.kind != "f"
    moved_with = not field.lies_in or photo.path in field.lies_in
    return (is_box or is_mask) and moved_with and len(field.levels) >= len(photo.levels)


def _elements(padded: Padded, index: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Yields the indices of the real elements at or below the index of a photo."""
    real = padded.mask() if padded.lengths else np.ones(len(padded.values), bool)
    if all(i < size for i, size in zip(index, real.shape, strict=False)):
        yield from ((*index, *inner) for inner in np.argwhere(real[index]).tolist())


def _paint_masks(pixels: np.ndarray, masks: Padded, index: tuple[int, ...]) -> bool:
    """An instance mask takes the colour of its place in the list, and a label map its labels'."""
    height, width = pixels.shape[:2]
    painted = False
    for number, element in enumerate(_elements(masks, index), 1):
        if masks.sizes[element][:2].tolist() == [height, width]:
            labels = np.atleast_3d(masks.values[element][:height, :width])[..., 0]
            colours = picture.label_colours(labels if element == index else (labels != 0) * number)
            inside = labels != 0
            pixels[inside] = pixels[inside] * (1 - _OPACITY) + colours[inside] * _OPACITY
            painted = True
    return painted


def _paint_boxes(pixels: np.ndarray, role: Box, found: Padded, index: tuple[int, ...]) -> bool:
    image, frame = PIL.Image.fromarray(pixels), np.array(pixels.shape[:2], float)
    pen, elements = PIL.ImageDraw.Draw(image), list(_elements(found, index))
    for number, element in enumerate(elements, 1):
        colour = tuple(picture.label_colours(np.array(number)).tolist())
        lows, highs = role.corners(found.values[element].reshape(-1, 4).astype(float), frame)
        for low, high in zip(lows, highs, strict=True):
            if (high > low).all():
                pen.rectangle(
                    [*low[::-1], *high[::-1]], outline=colour, width=max(image.size) // 200 + 1
                )
    pixels[...] = np.asarray(image)
    return bool(elements)
