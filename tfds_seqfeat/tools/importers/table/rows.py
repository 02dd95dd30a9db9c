"""Reads the rows of a CSV, TSV or JSON Lines file, each with its line."""

import collections
import csv
import functools
import itertools
import json
import pathlib
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from tfds_seqfeat.tools.importers.lines import at_line

JSON_SUFFIXES = (".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", *JSON_SUFFIXES)
SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 50
_SPACE_OR_PUNCTUATION = re.compile(r"[\s!-/:-@\[-^`{-~]+")
_CORNER = re.compile(r"([xy])_(min|max)")
_OBJECT_A_LINE = "Write one whole object a line, with no array around them."


class Cell(str):
    """The text of a CSV cell, which may stand for a number. A string of JSON never does."""

    __slots__ = ()


class Row(NamedTuple):
    """One row.

    Attributes:
        table: Its file.
        line: The line that it starts on, counted from 1, or 0 for a row that is only implied.
        file: What its file column holds.
        cells: Its other values by `column_name`. An empty cell is None.
        fault: Why it cannot be used, if it cannot.
    """

    table: pathlib.Path
    line: int
    file: object
    cells: dict[str, object]
    fault: str | None = None

    @property
    def where(self) -> str:
        return f"{self.table}, line {self.line}" if self.line else str(self.table)


@functools.lru_cache(4096)
def column_name(written: str) -> str:
    """Gives `File Name` as `file_name`, `size/cm` as `size_cm` and `X Min` as `xmin`."""
    words = _SPACE_OR_PUNCTUATION.split(unicodedata.normalize("NFC", written).lower())
    name = "_".join(filter(None, words))
    return name.replace("_", "") if _CORNER.fullmatch(name) else name


def first_files(table: pathlib.Path, file_columns: Collection[str]) -> list[str]:
    """Gives what the first rows name, if a file starts as a table with one of these columns."""
    try:
        cells = [row.file for row in itertools.islice(rows(table, file_columns), 10) if row.file]
    except ValueError, OSError:
        return []
    return [str(cell[0] if isinstance(cell, list) else cell) for cell in cells]


def has_no_rows(table: pathlib.Path, file_columns: Collection[str]) -> bool:
    """Says whether a file is empty, or has only a header with one of these columns."""
    try:
        return not table.stat().st_size or next(rows(table, file_columns), None) is None
    except ValueError:
        return False


def rows(table: pathlib.Path, file_columns: Collection[str]) -> Iterator[Row]:
    """Yields all rows but empty ones. The first of `file_columns` that there is names the files."""
    read = _json_rows if table.suffix.lower() in (*JSON_SUFFIXES, ".json") else _csv_rows
    try:
        with table.open(encoding="utf-8-sig") as lines:
            yield from read(table, lines, file_columns)
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{table} is not text in UTF-8. Save it so; Excel calls that 'CSV UTF-8'."
        ) from error


def _json_rows(
    table: pathlib.Path, lines: Iterator[str], file_columns: Collection[str]
) -> Iterator[Row]:
    def named(pairs: list[tuple[str, object]]) -> dict[str, object]:
        names = _column_names([key for key, _ in pairs])
        return {name: value for name, (_, value) in zip(names, pairs, strict=True)}

    decoder = json.JSONDecoder(object_pairs_hook=named)
    for line, text in enumerate(lines, 1):
        if not text.strip():
            continue
        try:
            cells = decoder.decode(text)
        except json.JSONDecodeError as error:
            fault = f"it is not JSON at column {error.pos + 1}. {_OBJECT_A_LINE}"
        except (ValueError, RecursionError) as error:
            fault = str(error)
        else:
            if not isinstance(cells, dict):
                fault = f"it is not a JSON object. {_OBJECT_A_LINE}"
            elif column := _first_among(file_columns, cells):
                yield Row(table, line, cells.pop(column), cells)
                continue
            else:
                fault = f"it has {_no_file_column(file_columns, cells)}"
        yield Row(table, line, None, {}, fault)


def _csv_rows(
    table: pathlib.Path, lines: Iterator[str], file_columns: Collection[str]
) -> Iterator[Row]:
    start = list(itertools.islice(lines, _MOST_TITLE_LINES + 1))
    header_line, separator, header = _header(table, start, file_columns)
    with at_line(table, header_line):
        names = _column_names(header)
    column = _first_among(file_columns, names)
    least = max(at for at, written in enumerate(header, 1) if written)
    below = itertools.chain(start[header_line:], lines)
    reader = csv.reader(below, delimiter=separator, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for texts in reader:
            values = [Cell(text.strip()) or None for text in texts]
            if any(values):
                triples = zip(names, header, values, strict=False)
                cells: dict[str, object] = {
                    name: value for name, written, value in triples if written or value
                }
                fault = None
                if len(values) < least or any(values[len(names) :]):
                    fault = (
                        f"it has {len(values)} cells, and the header {len(names)}. Give it one "
                        f"for each column, with quotes around any that holds {separator!r}."
                    )
                yield Row(table, line, cells.pop(column, None), cells, fault)
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{table}, line {line}: {error}. A cell that opens with a quote must end with one, "
            f"double those inside it, and have at most {csv.field_size_limit():,} characters."
        ) from error


def _header(
    table: pathlib.Path, start: Sequence[str], file_columns: Collection[str]
) -> tuple[int, str, list[str]]:
    """Finds the line and the separator that give the most columns, the file column among them."""
    readings = [
        (line, separator, [cell.strip() for cell in _cells(text, separator)])
        for line, text in enumerate(start, 1)
        for separator in SEPARATORS
    ]
    readings.sort(key=lambda reading: -sum(map(bool, reading[2])))
    for reading in readings:
        if _first_among(file_columns, list(map(column_name, reading[2]))):
            return reading
    if not readings or not any(readings[0][2]):
        raise ValueError(f"{table} is empty. Export it again.")
    raise ValueError(f"{table} has {_no_file_column(file_columns, readings[0][2])}")


def _cells(line: str, separator: str) -> list[str]:
    short = line[: csv.field_size_limit()]
    return next(csv.reader([short], delimiter=separator, skipinitialspace=True), [])


def _column_names(header: Sequence[str]) -> list[str]:
    names = [column_name(written) or f"column_{at}" for at, written in enumerate(header, 1)]
    if len(set(names)) < len(names):
        ((name, _),) = collections.Counter(names).most_common(1)
        alike = [written for written, other in zip(header, names, strict=True) if other == name]
        raise ValueError(f"the columns {alike} would all be named {name!r}. Rename all but one.")
    return names


def _first_among(wanted: Iterable[str], names: Collection[str]) -> str:
    return next((name for name in wanted if name in names), "")


def _no_file_column(file_columns: Collection[str], found: Iterable[str]) -> str:
    return (
        f"no column {' or '.join(map(repr, file_columns))}, only {list(found)[:20]}. Name the one "
        f"with the files by --file-column (file_column=), or give --format files "
        f"(format='files') to leave the table out."
    )
