"""Recognises polygons and run lengths, which annotations hold in place of a mask's pixels."""

import numbers
from collections.abc import Mapping

import numpy as np

_LEAST_CORNERS = 3


def refuse_outlines(value: object) -> None:
    """Taken for rows of pixels, a polygon's numbers would make a mask without any error."""
    first = value[0] if isinstance(value, list | tuple) and value else value
    if isinstance(first, Mapping) and "counts" in first:
        raise ValueError(
            "a mask takes pixels, but these are COCO's run lengths. Decode them first, as "
            "pycocotools' COCO.annToMask(annotation) does."
        )
    if _holds_polygons(value):
        raise ValueError(
            "a mask takes pixels, but this list looks like the corners of polygons. Draw them "
            "first, with PIL.ImageDraw or pycocotools' COCO.annToMask(annotation). If these are "
            "rows of pixels, give them as a NumPy array."
        )


def _holds_polygons(value: object) -> bool:
    if not isinstance(value, list | tuple) or not value:
        return False
    return _is_polygon(value) or all(_is_polygon(part) or _holds_polygons(part) for part in value)


def _is_polygon(value: object) -> bool:
    """Takes `[x0, y0, x1, ...]` and `[[x0, y0], [x1, ...], ...]`."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if not isinstance(value, list | tuple):
        return False
    if all(isinstance(corner, list | tuple) and len(corner) == 2 for corner in value):
        value = [number for corner in value for number in corner]
    if len(value) % 2 or not all(isinstance(number, numbers.Real) for number in value):
        return False
    # A row of labels repeats a few values, while most corners of a polygon differ.
    corners = set(zip(value[::2], value[1::2], strict=True))
    return len(corners) >= max(_LEAST_CORNERS, len(value) / 4) and not set(value) <= {0, 1}
