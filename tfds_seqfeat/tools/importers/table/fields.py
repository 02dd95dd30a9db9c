"""Sorts the cells of a file's rows into fields: its own, its `objects` and their boxes."""

import collections
import math
import pathlib
import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from tfds_seqfeat.tools.importers.table.columns import ORIGINS
from tfds_seqfeat.tools.importers.table.rows import Cell, Row

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_SIZE = ("height", "width")
_LARGEST_COORDINATE = float(np.finfo(np.float32).max)
_MAY_BE_THOUSANDS = re.compile(r"[1-9][0-9]?\.[0-9]{3}")


class Arrangement:
    """Where each column goes, which is the same for all files.

    Attributes:
        has_boxes: Whether there are columns for the corners of a box.
        states_size: Whether `width` and `height` are the photo's.
        notes: What the table's owner may not expect.
    """

    def __init__(self, files: Collection[Sequence[Row]], are_photos: bool) -> None:
        """`files` has the rows of each file."""
        rows = [row for rows in files for row in rows if not row.fault]
        columns = {name for row in rows for name in row.cells}
        self.has_boxes = columns.issuperset(_CORNERS)
        if not self.has_boxes and (corners := columns.intersection(_CORNERS)):
            table = next(row.table for row in rows if corners & row.cells.keys())
            raise ValueError(
                f"{table} has the columns {sorted(corners)}, but a box needs all of "
                f"{list(_CORNERS)}. Add the others, or rename these."
            )
        # Beside `x` and `y`, they are the size of a box.
        are_a_box = not self.has_boxes and not columns.isdisjoint(ORIGINS)
        self.states_size = are_photos and columns.issuperset(_SIZE) and not are_a_box
        columns -= set(_SIZE if self.states_size else ())
        self.notes: list[str] = []
        self._of_objects: set[str] = set()
        if self.has_boxes:
            self._of_objects = columns - self._of_photos(columns, files)
        elif columns and (several := next((rows for rows in files if len(rows) > 1), None)):
            self._of_objects = columns
            self.notes.append(
                f"Put the columns in the sequence objects, since a file has several rows: "
                f"{several[1].where} names that of line {several[0].line}"
            )
        self._of_file = columns - self._of_objects
        taken = {"name", "image" if are_photos else "images"}
        if self._of_objects:
            taken.add("objects")
        self._names = self._renamed(self._of_file, taken)

    def stated_size(self, row: Row) -> tuple[int, int] | None:
        """Gives the height and width that a row says its photo has."""
        if not self.states_size or all(row.cells.get(name) is None for name in _SIZE):
            return None
        height, width = (_measure(name, row.cells.get(name)) for name in _SIZE)
        if not (height.is_integer() and width.is_integer()):
            raise ValueError(
                "width and height are not whole numbers. If they are not the photo's size in "
                "pixels, rename them."
            )
        return int(height), int(width)

    def file_fields(self, row: Row) -> dict[str, object]:
        """Gives what a row says of its file as a whole. JSON may list `objects` there."""
        fields = _with_label({self._names[name]: row.cells.get(name) for name in self._of_file})
        if (listed := _listed_objects(fields.get("objects"))) is not None:
            fields["objects"] = [found for cells in listed if (found := _object(cells))]
        return {**fields, "objects": []} if self._of_objects else fields

    def row_object(self, row: Row) -> dict[str, object] | None:
        """Gives the element of `objects` that a row is, if it is one."""
        return _object({name: row.cells.get(name) for name in self._of_objects}) or None

    def _of_photos(self, columns: set[str], files: Collection[Sequence[Row]]) -> set[str]:
        """A row with no box has only its photo to describe, so what it fills is the photo's."""
        boxless = [
            row for rows in files for row in rows if not row.fault and _is_boxless(row.cells)
        ]
        filled = {
            name: row
            for row in reversed(boxless)
            for name in columns.difference(_CORNERS)
            if not _is_empty(row.cells.get(name))
        }
        own = {
            name
            for name in filled.keys() - {"label", "class"}
            if all(
                row.cells.get(name) == rows[0].cells.get(name) for rows in files for row in rows[1:]
            )
        }
        self.notes += [
            f"Left out the {name} of rows with no box, which are no objects: {filled[name].where}"
            for name in sorted(filled.keys() - own)
        ]
        return own

    def _renamed(self, columns: set[str], taken: set[str]) -> dict[str, str]:
        names = {name: name for name in columns}
        for name in sorted(columns & taken):
            names[name] = _free_name(name, columns)
            self.notes.append(f"The column {name} is the field {names[name]}, as its name is taken")
        return names


def refuse_thousands_points(rows: Sequence[Row]) -> None:
    """Refuses a table whose corners look like whole numbers, with 1100 written as `1.100`."""
    by_table: dict[pathlib.Path, list[tuple[Row, Cell]]] = collections.defaultdict(list)
    for row in rows:
        cells = (row.cells.get(name) for name in _CORNERS)
        by_table[row.table] += [(row, cell) for cell in cells if isinstance(cell, Cell)]
    for corners in by_table.values():
        pointed = [(row, cell) for row, cell in corners if "." in cell]
        if not pointed or not all(_MAY_BE_THOUSANDS.fullmatch(cell) for _, cell in pointed):
            continue
        # A program that writes three decimals gives them to every corner, and some reach 10.
        if len(pointed) < len(corners) or all(float(cell) < 10 for _, cell in pointed):
            row, cell = pointed[0]
            raise ValueError(
                f"{row.where}: the corner {cell} may mean {cell.replace('.', '')}, since no corner "
                f"has a point anywhere but before three digits. Export the table with no "
                f"thousands separator. If it is a fraction, write it as {cell}0."
            )


def boxes_in(fields: Mapping[str, object]) -> np.ndarray:
    """Gives the `[N, 4]` boxes among the fields of a file."""
    objects = fields.get("objects")
    each = (
        (x.get("box") for x in objects if isinstance(x, dict)) if isinstance(objects, list) else ()
    )
    return np.reshape([box for box in each if isinstance(box, np.ndarray)], (-1, 4))


def _listed_objects(value: object) -> list[dict[str, object]] | None:
    """Takes a list of dicts, or a dict of equally long lists as Hugging Face writes it."""
    if isinstance(value, list):
        return value if all(isinstance(element, dict) for element in value) else None
    if not isinstance(value, dict) or not all(isinstance(x, list) for x in value.values()):
        return None
    if len(set(map(len, value.values()))) > 1:
        lengths = {key: len(items) for key, items in value.items()}
        raise ValueError(f"the lists of objects have the lengths {lengths}. Make them equal.")
    return [dict(zip(value, items, strict=True)) for items in zip(*value.values(), strict=True)]


def _object(cells: dict[str, object]) -> dict[str, object] | None:
    if not cells.keys() >= set(_CORNERS):
        return _with_label(cells)
    if _is_boxless(cells):
        return None
    others = {name: value for name, value in cells.items() if name not in _CORNERS}
    if "box" in others:
        others[_free_name("box", others)] = others["box"]
    box = np.array([_measure(name, cells[name]) for name in _CORNERS], np.float32)
    return _with_label({**others, "box": box})


def _with_label(fields: dict[str, object]) -> dict[str, object]:
    if "label" in fields:
        return fields
    return {"label" if name == "class" else name: value for name, value in fields.items()}


def _free_name(name: str, taken: Collection[str]) -> str:
    return _free_name(f"table_{name}", taken) if name in taken else name


def _is_boxless(cells: Mapping[str, object]) -> bool:
    return all(_is_empty(cells.get(name)) for name in _CORNERS)


def _is_empty(value: object) -> bool:
    return value is None or str(value).lower() in ("", "nan")


def _measure(name: str, value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not abs(number) <= _LARGEST_COORDINATE:
        written = "empty" if value is None else repr(value)
        raise ValueError(f"{name} is {written}. Write a number of pixels, such as 12 or 12.5.")
    return number
