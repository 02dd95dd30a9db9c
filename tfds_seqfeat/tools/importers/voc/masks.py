"""Reads Pascal VOC's masks of classes and of objects, and the label map that names their values."""

import pathlib
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfds_seqfeat.codecs import files
from tfds_seqfeat.tools.folders.headers import read_header
from tfds_seqfeat.tools.importers.lines import numbered_lines
from tfds_seqfeat.tools.importers.objects import class_name

VOID = 255
_COLOUR = re.compile(r"\s*(\d{1,3})\s*,\s*(\d{1,3})\s*,\s*(\d{1,3})\s*")

type Colour = tuple[int, ...]
type Values = Mapping[Colour, int]


def _palette_colour(value: int) -> Colour:
    """The bits of a value are dealt out to red, green and blue in turn, from their top bit down."""
    return tuple(
        sum((value >> 3 * turn + band & 1) << 7 - turn for turn in range(3)) for band in range(3)
    )


PALETTE = {_palette_colour(value): value for value in range(256)}


class LabelMap(NamedTuple):
    """The classes in order, and the value that each colour of a class mask stands for."""

    names: list[str]
    values: Values


def read_label_map(path: pathlib.Path) -> LabelMap:
    """Reads lines of `name:red,green,blue:parts:actions`, of which only the name is needed."""
    names: list[str] = []
    values: dict[Colour, int] = {}
    lines = [(number, line) for number, line in numbered_lines(path) if not line.startswith("#")]
    has_columns = any(":" in line for _, line in lines)
    for number, line in lines:
        name, colon, rest = line.partition(":")
        written = rest.partition(":")[0]
        if found := _COLOUR.fullmatch(written):
            colour = tuple(map(int, found.groups()))
            # A colour that two classes share stands for neither.
            values[colour] = -1 if colour in values else len(names)
        elif written or (has_columns and not colon):
            raise ValueError(
                f"{path}, line {number}: this is no class like `dog:64,0,128::`. Mend the line or, "
                f"if it is a title, remove it."
            )
        names.append(class_name(name))
    return LabelMap(names, {_palette_colour(VOID): VOID, **values} if values else PALETTE)


def check_size(path: pathlib.Path, size: tuple[int, int]) -> None:
    header = read_header(str(path), path.suffix)
    if header is None or not header.channels or header.format == "JPEG":
        raise ValueError(f"{path} cannot be read as a mask. Replace it with a PNG file.")
    if header.size != size:
        raise ValueError(
            f"{path} is {header.size[1]} wide and {header.size[0]} high, but its photo is "
            f"{size[1]} wide and {size[0]} high. Give a mask of the photo's size."
        )


def read_mask(path: pathlib.Path, values: Values = PALETTE) -> np.ndarray:
    """Gives `[height, width]` of uint8. A file in colour, with no palette, goes by `values`."""
    with files.opened(path) as (stream, start):
        image = files.open_image(stream)
        if len(image.getbands()) == 1:
            stretch = files.samples(image, start).stretch
            mask = np.asarray(image) // int(stretch)
        else:
            mask = _values_of_colours(np.asarray(image.convert("RGB")), values)
        if mask.max() > VOID:
            raise ValueError(f"it has the value {mask.max()}. Number classes and objects to 254.")
        return mask.astype(np.uint8)


def _values_of_colours(pixels: np.ndarray, values: Values) -> np.ndarray:
    codes = pixels @ np.array([1 << 16, 1 << 8, 1], np.int32)
    present = np.unique(codes)
    colours = [tuple(int(code).to_bytes(3)) for code in present]
    for colour in colours:
        if values.get(colour, -1) < 0:
            raise ValueError(
                f"the colour {colour} stands for no single class or object. Give each class its "
                f"colour in labelmap.txt, or save the mask with one channel."
            )
    return np.array([values[colour] for colour in colours])[np.searchsorted(present, codes)]


def masked_objects(instances: np.ndarray, boxes: Sequence[np.ndarray]) -> list[bool] | None:
    """Says which objects have pixels, where the value n is the nth object's.

    Gives None if the values are numbered otherwise: one has no box, or lies mostly outside it.
    """
    areas = np.bincount(instances.ravel(), minlength=max(len(boxes), VOID) + 1)
    areas[VOID] = 0
    if areas[len(boxes) + 1 :].any():
        return None
    for value, box in enumerate(boxes, 1):
        left, top, right, bottom = map(int, box.clip(0))
        around = instances[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1]
        if 2 * np.count_nonzero(around == value) < areas[value]:
            return None
    return (areas[1 : len(boxes) + 1] > 0).tolist()
