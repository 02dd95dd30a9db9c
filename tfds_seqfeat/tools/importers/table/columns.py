"""Chooses the connector for all the values of a table's column, and converts them to it."""

import itertools
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np
import tensorflow_datasets as tfds

from tfds_seqfeat.data import paths
from tfds_seqfeat.features import sequence
from tfds_seqfeat.features.tensor import Tensor
from tfds_seqfeat.roles.boxes import Box
from tfds_seqfeat.roles.points import Points
from tfds_seqfeat.roles.signs import hints
from tfds_seqfeat.tools.importers.objects import box_feature, class_label, class_name, class_notes
from tfds_seqfeat.tools.importers.table.rows import Cell

_WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,18})")
_FRACTION = re.compile(
    r"-?(0|[1-9][0-9]*)(\.[0-9]+(e[-+]?[0-9]{1,3})?|e[-+]?[0-9]{1,3})|nan|-?inf(inity)?",
    re.IGNORECASE,
)
_LIKE_A_NUMBER = re.compile(r"[-+]?[\d.,\s]+")
_TRUTHS = {"true": True, "false": False}
_MOST_EXACT_IN_A_FLOAT = 2**53
_MOST_CLASSES = 100_000
# An object with more keys than this uses them as data, and not as the names of fields.
_MOST_KEYS = 1000
# The first coordinates of boxes and points, by names that `hints` does not know.
ORIGINS = frozenset(["x", "x0", "x1", "cx", "xc", "x_center", "center_x", "left", "xmin"])


# A value as a number, or None if it is none.
type _Number = int | float | None


class Column(NamedTuple):
    """A connector or a dict of those, and what turns a value of the table into one for it."""

    feature: object
    convert: Callable[[object], object]


def names_coordinates(name: str) -> bool:
    """Says whether a column or a path is named like boxes or points."""
    is_hinted = any(isinstance(role, Box | Points) for role in hints(name).values())
    return is_hinted or name.rpartition("/")[2] in ORIGINS


def column(path: str, values: Sequence[object], notes: list[str]) -> Column:
    """`values` has None for each empty cell. What the user should know is added to `notes`."""
    given = [value for value in values if value is not None]
    if given and all(isinstance(value, np.ndarray) for value in given):
        return Column(box_feature(), lambda box: box)
    if given and all(isinstance(value, list) for value in given):
        return _lists(path, [cast(list[object], value or []) for value in values], notes)
    if given and all(isinstance(value, dict) for value in given):
        records = [cast(dict[str, object], value or {}) for value in values]
        if 0 < len({key for record in records for key in record}) <= _MOST_KEYS:
            return group(path, records, notes)
    numbers = list(map(_number, given))
    dtype = _dtype(numbers, has_gaps=len(given) < len(values))
    if path in ("label", "objects/label") and (labels := _labels(path, given, numbers, notes)):
        return labels
    if dtype is None:
        notes.extend(_why_text(path, given, numbers))
        return Column(tfds.features.Text(), _text)
    return Column(
        _tensor(path, (), dtype), lambda value: math.nan if value is None else dtype(_number(value))
    )


def group(path: str, records: Sequence[Mapping[str, object]], notes: list[str]) -> Column:
    """Gives a dict with a field for each key that any of the records has."""
    keys = sorted({key for record in records for key in record})
    fields = {
        key: column(paths.join(filter(None, [path, key])), [x.get(key) for x in records], notes)
        for key in keys
    }

    def convert(value: object) -> dict[str, object]:
        record = cast(Mapping[str, object], value or {})
        return {key: field.convert(record.get(key)) for key, field in fields.items()}

    return Column({key: field.feature for key, field in fields.items()}, convert)


def _lists(path: str, lists: Sequence[list[object]], notes: list[str]) -> Column:
    """Lists of numbers that all have one length are a tensor, and any others a sequence."""
    element = column(path, list(itertools.chain.from_iterable(lists)), notes)

    def convert(value: object) -> list[object]:
        return list(map(element.convert, cast(list[object], value or [])))

    inner = element.feature
    if isinstance(inner, Tensor) and len(set(map(len, lists))) == 1:
        return Column(_tensor(path, (len(lists[0]), *inner.shape), inner.np_dtype), convert)
    return Column(sequence.Sequence(inner), convert)


def _tensor(path: str, shape: tuple[int, ...], dtype: type[np.generic]) -> Tensor:
    """What may lie on the photo gets no role, so that geometric steps ask for one."""
    is_data = hints(path) and not names_coordinates(path) and len(shape) < 2
    return Tensor(shape=shape, dtype=dtype, role="data" if is_data else None)


def _number(value: object) -> _Number:
    if not isinstance(value, Cell):
        return value if isinstance(value, int | float) else None
    if _WHOLE.fullmatch(value):
        return int(value)
    if not _FRACTION.fullmatch(value):
        return _TRUTHS.get(value.lower())
    overflows = math.isinf(float(value)) and value[-1].isdigit()
    return None if overflows else float(value)


def _dtype(numbers: Sequence[_Number], has_gaps: bool) -> type[np.generic] | None:
    """Gives the type that holds all the values exactly, or None if only text does."""
    if not numbers or None in numbers:
        return None
    kinds = set(map(type, numbers))
    whole = [number for number in numbers if isinstance(number, int)]
    if has_gaps or float in kinds:
        return np.float64 if all(abs(n) <= _MOST_EXACT_IN_A_FLOAT for n in whole) else None
    if kinds == {bool}:
        return np.bool_
    return np.int64 if all(-(2**63) <= n < 2**63 for n in whole) else None


def _text(value: object) -> str:
    if value is None or isinstance(value, str):
        return str(value or "")
    return json.dumps(value, ensure_ascii=False)


def _why_text(path: str, given: Sequence[object], numbers: Sequence[_Number]) -> list[str]:
    """Explains a column that became text although much of it looks like something else."""
    if not all(isinstance(value, str) for value in given):
        return [f"Kept {path} as text, with JSON for what is no string: no one type holds it all"]
    cells = [value for value in given if isinstance(value, Cell)]
    if 2 * sum(bool(_LIKE_A_NUMBER.fullmatch(cell)) for cell in cells) < max(len(cells), 1):
        return []
    others = (cell for cell, number in zip(given, numbers, strict=True) if number is None)
    culprit = next(others, max(cells, key=len))
    return [
        f"Kept {path} as text, because of {culprit!r}. Numbers are written as 12 or -0.5, with no "
        f"leading zero, comma or unit, and fit in 64 bits"
    ]


def _labels(
    path: str, given: Sequence[object], numbers: Sequence[_Number], notes: list[str]
) -> Column | None:
    """Whole numbers keep their values, and names are numbered in order. No label is -1."""
    if None not in numbers:
        whole = list(map(_class_number, numbers))
        if None in whole or not whole:
            return None
        return Column(
            tfds.features.ClassLabel(num_classes=max([0, *filter(None, whole)]) + 1),
            lambda value: -1 if value is None else _class_number(_number(value)),
        )
    if any(isinstance(value, list | dict) for value in given):
        return None
    names = sorted(set(map(_class_name, given)) - {""})
    notes += class_notes(path, names)
    index = {name: number for number, name in enumerate(names)}
    return Column(class_label(names), lambda value: index.get(_class_name(value), -1))


def _class_number(number: _Number) -> int | None:
    """Where a label is missing, pandas writes NaN for it, and the others as 2.0 and so on."""
    if number is None or isinstance(number, bool):
        return None
    if isinstance(number, float) and math.isnan(number):
        return -1
    return int(number) if -1 <= number < _MOST_CLASSES and number.is_integer() else None


def _class_name(value: object) -> str:
    return class_name(_text(value))
