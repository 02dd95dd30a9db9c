"""Refuses to take a folder for plain files if it has annotations that no importer reads."""

import collections
import contextlib
import csv
import itertools
import json
import pathlib
import re
from collections.abc import Collection, Iterable, Iterator

from tfds_seqfeat.tools.folders.headers import MEDIA_SUFFIXES
from tfds_seqfeat.tools.importers.coco.json_file import starts_like_coco
from tfds_seqfeat.tools.importers.places import Places, folded
from tfds_seqfeat.tools.importers.table import rows as table_rows

_SUFFIXES = (*table_rows.SUFFIXES, ".json", ".xml")
# Only the start of a few files is read, so that no folder makes this slow.
_FILES_A_FOLDER, _MOST_FILES, _START_BYTES = 20, 100, 128 << 10
# Settings and credits may name a few images. Labels name this many, or most.
_MANY_IMAGES = 10
_TOOLS = {
    "LabelMe's JSON": re.compile(r'"shapes"\s*:\s*\[\s*\{[^\]]*"points"'),
    "CVAT's own XML": re.compile(r"<annotations>\s*<version>"),
}
_QUOTED_OR_TAGGED = re.compile(r'"([^"<>]*)"|>([^"<>]*)<')
_KEY_AND_VALUE = re.compile(r'"([^"]*)"\s*:\s*(?:"([^"]*)"|(\d+))')
_COLUMN_OF_FILES = re.compile(r"(image|img|photo|video|file)_?(id|name)?")
_AS_PLAIN_FILES = "To take it as plain files, give --format files (format='files')."

# A text that may name an image, and the column of a table that holds it, or else "".
type _Cell = tuple[str, str]


def refuse_unread(root: pathlib.Path) -> None:
    """Goes by the marks of known tools, and else by whether files name the folder's images."""
    files = list(Places(root).files(root))
    if not (candidates := _candidates(files)):
        return
    media = (path for path in files if MEDIA_SUFFIXES.fullmatch(path.suffix))
    stems = {folded(path.name): folded(path.stem) for path in media}
    every_stem = set(stems.values())
    named: set[str] = set()
    naming: list[tuple[int, pathlib.Path, str]] = []
    for path in candidates:
        text = _start(path)
        _refuse_known(path, text)
        cells = list(_cells(path, text))
        if found := list(_naming_cells(cells, stems, every_stem)):
            named.update(stem for stem, _ in found)
            column = collections.Counter(column for _, column in found).most_common(1)[0][0]
            naming.append((len(found), path, column))
    if len(named) >= _MANY_IMAGES or 2 * len(named) > len(every_stem):
        _, path, column = max(naming, key=lambda each: each[0])
        raise ValueError(
            f"{path} names images of {root}, so it seems to hold their labels, which a build "
            f"would lose. {_remedy(path, column)} {_AS_PLAIN_FILES}"
        )


def _candidates(files: Iterable[pathlib.Path]) -> list[pathlib.Path]:
    """Gives some files of each folder that may hold annotations, the uppermost first."""
    by_kind = collections.defaultdict(list)
    for path in files:
        if (suffix := path.suffix.casefold()) in _SUFFIXES:
            by_kind[path.parent, suffix].append(path)
    some = (path for paths in by_kind.values() for path in paths[:_FILES_A_FOLDER])
    uppermost = sorted(some, key=lambda path: len(path.parts))[:_MOST_FILES]
    return [path for path in uppermost if path.is_file()]


def _start(path: pathlib.Path) -> str:
    with contextlib.suppress(OSError), path.open("rb") as file:
        start = file.read(_START_BYTES)
        return start.decode(json.detect_encoding(start), "replace")
    return ""


def _refuse_known(path: pathlib.Path, text: str) -> None:
    for tool, mark in _TOOLS.items():
        if mark.search(text):
            raise ValueError(
                f"{path} is {tool}, which is not imported, so a build would lose its labels. "
                f"Export them as COCO, YOLO or Pascal VOC. {_AS_PLAIN_FILES}"
            )
    if path.suffix.casefold() == ".json" and '"image_id"' in text and starts_like_coco(path):
        raise ValueError(
            f"{path} looks like COCO's JSON, but lies where none is looked for, so a build would "
            f"lose its labels. Move it to the top, to annotations/ or to a split's folder. "
            f"{_AS_PLAIN_FILES}"
        )


def _cells(path: pathlib.Path, text: str) -> Iterator[_Cell]:
    suffix = path.suffix.casefold()
    if suffix not in table_rows.SUFFIXES:
        return ((quoted or tagged, "") for quoted, tagged in _QUOTED_OR_TAGGED.findall(text))
    if suffix in table_rows.JSON_SUFFIXES:
        return ((value or number, key) for key, value, number in _KEY_AND_VALUE.findall(text))
    return _csv_cells(text)


def _csv_cells(text: str) -> Iterator[_Cell]:
    """The header is the first row that is as wide as most are, and so no title."""
    separator = max(table_rows.SEPARATORS, key=text.count)
    with contextlib.suppress(csv.Error):
        rows = list(filter(any, csv.reader(text.splitlines(), delimiter=separator)))
        widths = collections.Counter(map(len, rows))
        usual = max(widths, key=widths.__getitem__, default=0)
        header, *body = list(itertools.dropwhile(lambda row: len(row) != usual, rows)) or [[]]
        for row in body:
            yield from zip(row, header, strict=False)


def _naming_cells(
    cells: Collection[_Cell], stems: dict[str, str], every_stem: Collection[str]
) -> Iterator[_Cell]:
    """Yields the stem of each image that is named. Only a table may leave out the suffix.

    Any log counts 1, 2, 3, so a bare number names an image only in a column that says so.
    """
    columns = {column: table_rows.column_name(column) for _, column in cells}
    has_labels = "label" in columns.values()
    for text, column in cells:
        name = folded(text.strip().replace("\\", "/").rpartition("/")[2])
        if name in stems:
            yield stems[name], column
        elif column and name in every_stem:
            is_id = has_labels and columns[column] == "id"
            if is_id or not name.isdecimal() or _COLUMN_OF_FILES.fullmatch(columns[column]):
                yield name, column


def _remedy(path: pathlib.Path, column: str) -> str:
    if path.suffix.casefold() not in table_rows.SUFFIXES:
        return "Its format is not imported: export the labels as COCO, YOLO, Pascal VOC or a table."
    if not column.strip() or MEDIA_SUFFIXES.fullmatch(pathlib.PurePath(column).suffix):
        return "No header names its column of files. Add one that calls it file_name."
    return (
        f"To import it, name it with --table (table=), and its column "
        f"{table_rows.column_name(column)!r} with --file-column (file_column=)."
    )
