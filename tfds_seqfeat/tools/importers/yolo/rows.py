"""Reads a YOLO label file, which has a row of numbers for each object."""

import math
import pathlib
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfds_seqfeat.tools.importers.lines import at_line, finite_number, numbered_lines
from tfds_seqfeat.tools.importers.yolo.config import MOST_CLASSES, Config

# How far a coordinate may lie outside 0 to 1, and still be taken as a share of the photo.
_MARGIN = 0.1
_BOX_NUMBERS, _LEAST_POLYGON_NUMBERS = 4, 6
# Fewer corners than this, over all rows, may look like keypoints by chance.
_LEAST_CORNERS_TO_JUDGE = 16
_WITH_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?")


class Row(NamedTuple):
    """An object, in shares of its photo's width and height.

    Attributes:
        label: The number of its class.
        box: XYXY, not yet clipped.
        polygon: `[corners, 2]` of x and y.
        keypoints: `[points, 3]` of x, y and visibility.
    """

    label: int
    box: list[float]
    polygon: np.ndarray | None = None
    keypoints: np.ndarray | None = None


def read_rows(path: pathlib.Path, config: Config) -> list[Row]:
    rows = []
    for number, line in numbered_lines(path):
        with at_line(path, number):
            if numbers := [_number(field) for field in _fields(line)]:
                rows.append(_row(_label(numbers[0], config), numbers[1:], config))
    return rows


def look_like_keypoints(rows: Sequence[Row]) -> bool:
    """Says whether what was read as polygons is rather a box and keypoints of two numbers each.

    Then all rows are equally long, and their first four numbers are a snug box around the rest.
    """
    polygons = [row.polygon for row in rows if row.polygon is not None]
    if len(polygons) < len(rows) or len({len(polygon) for polygon in polygons}) != 1:
        return False
    if len(polygons) * len(polygons[0]) < _LEAST_CORNERS_TO_JUDGE:
        return False

    def is_snug(numbers: np.ndarray) -> bool:
        centre, size, points = numbers[0], numbers[1], numbers[2:]
        points = points[(points > 0).any(axis=1)]
        are_inside = (abs(points - centre) <= size * (0.5 + _MARGIN)).all()
        return bool(are_inside and (len(points) < 2 or (np.ptp(points, axis=0) > size / 4).any()))

    return sum(map(is_snug, polygons)) > 0.8 * len(polygons)


def _fields(line: str) -> list[str]:
    fields = line.replace(";", " ").split()
    if "," not in line:
        return fields
    if len(fields) > _BOX_NUMBERS and all(map(_WITH_DECIMAL_COMMA.fullmatch, fields)):
        return [field.replace(",", ".") for field in fields]
    fields = " ".join(fields).replace(",", " ").split()
    if "." not in line and len(fields) > 1 + _BOX_NUMBERS:
        raise ValueError(
            "commas seem to stand both inside and between the numbers. Write decimal points."
        )
    return fields


def _number(field: str) -> float:
    if (number := finite_number(field)) is not None:
        return number
    raise ValueError(
        f"{field[:40]!r} is not a number. A row has only numbers, the first for its class. Mend "
        f"the line or, if it is a title, a header or a comment, remove it."
    )


def _label(number: float, config: Config) -> int:
    if not (number.is_integer() and 0 <= number <= MOST_CLASSES):
        raise ValueError(
            f"the row starts with {number:g}. Put the class first, as a whole number from 0 to "
            f"{MOST_CLASSES:,}."
        )
    if config.names is not None and number not in config.names:
        raise ValueError(
            f"the class {number:g} is unknown: {config.files[-1].name} names "
            f"{len(config.names):,}, but not this one. Classes count from 0. Add its name, or mend "
            f"the row."
        )
    return int(number)


def _row(label: int, numbers: list[float], config: Config) -> Row:
    count = len(numbers)
    if config.keypoint_shape:
        if count != (needed := _BOX_NUMBERS + math.prod(config.keypoint_shape)):
            raise ValueError(
                f"{count} numbers follow the class, but a box and `kpt_shape: "
                f"{list(config.keypoint_shape)}` make {needed}. Mend `kpt_shape`, or the row: a "
                f"confidence at its end must go."
            )
        points = np.reshape(numbers[_BOX_NUMBERS:], config.keypoint_shape)
        return Row(label, _box(numbers[:_BOX_NUMBERS]), keypoints=_keypoints(points))
    if count == _BOX_NUMBERS:
        return Row(label, _box(numbers))
    if count < _LEAST_POLYGON_NUMBERS or count % 2:
        raise ValueError(
            f"{count} numbers follow the class, but a box has 4, and a polygon 2 for each of its "
            f"corners. {_remedy_for_count(count)}"
        )
    _check_shares(numbers, " If the row has keypoints, state `kpt_shape` in data.yaml.")
    xs, ys = numbers[::2], numbers[1::2]
    return Row(label, [min(xs), min(ys), max(xs), max(ys)], np.reshape(numbers, (-1, 2)))


def _remedy_for_count(count: int) -> str:
    if count < _BOX_NUMBERS:
        return "Complete the row."
    return (
        "If the last is a confidence or a track's number, remove it. If it is an angle, write the "
        "box's four corners. If the row has keypoints, state `kpt_shape` in data.yaml."
    )


def _box(numbers: list[float]) -> list[float]:
    _check_shares(numbers)
    x, y, width, height = numbers
    if min(width, height) < 0:
        raise ValueError("the box's width or height is negative. Mend the row.")
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def _keypoints(points: np.ndarray) -> np.ndarray:
    places = points[:, :2]
    if points.shape[1] == 3:
        visibility = points[:, 2]
    else:  # A point that is not labelled is written as 0 0, or with negative numbers.
        visibility = places.any(axis=1) & (places >= -_MARGIN).all(axis=1)
    is_labelled = visibility > 0
    _check_shares(places[is_labelled].ravel().tolist())
    return np.where(is_labelled[:, None], np.column_stack([places.clip(0, 1), visibility]), 0)


def _check_shares(numbers: list[float], further_remedy: str = "") -> None:
    for number in numbers:
        if not -_MARGIN <= number <= 1 + _MARGIN:
            raise ValueError(
                f"the coordinate {number:g} lies far outside 0 to 1. If it is in pixels, divide "
                f"it by the photo's width or height.{further_remedy}"
            )
