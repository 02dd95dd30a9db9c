"""Finds a folder's tables, and says which split and which files each row belongs to."""

import collections
import pathlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfds_seqfeat.tools.folders.headers import MEDIA_SUFFIXES
from tfds_seqfeat.tools.folders.split_names import is_split, split_names, split_words
from tfds_seqfeat.tools.importers.photos import is_photo
from tfds_seqfeat.tools.importers.places import Places
from tfds_seqfeat.tools.importers.table.rows import SUFFIXES, Row, first_files

FILE_COLUMNS = ("file_name", "filename", "file_names")
# A folder with more tables than this has one for each file, and none that lists them.
_MOST_TABLES = 20
_TABLE_FOLDERS = ("annotations", "data", "images")
# Roboflow's table of boxes, which has no rows for the photos with no objects.
_OMITS_EMPTY_PHOTOS = "_annotations.csv"


class Subject(NamedTuple):
    """What the rows of one example are about: a file, or the files of a list."""

    split: str
    files: tuple[pathlib.Path, ...]


def tables_in(places: Places, file_columns: Sequence[str]) -> list[pathlib.Path]:
    """Looks at the top and in the splits' folders or, failing that, in `_TABLE_FOLDERS`."""
    entries = places.entries(places.root)
    splits = [entry for entry in entries if is_split(entry.name)]
    others = [entry for entry in entries if entry.name.casefold() in _TABLE_FOLDERS]
    found = _tables_among([places.root, *splits], places, file_columns)
    return found or _tables_among(others, places, file_columns)


def _tables_among(
    folders: Sequence[pathlib.Path], places: Places, file_columns: Sequence[str]
) -> list[pathlib.Path]:
    """Gives the tables named `metadata` or, if there are none, those with a file column."""
    entries = (entry for folder in folders for entry in places.entries(folder))
    tables = [entry for entry in entries if entry.suffix.lower() in SUFFIXES and entry.is_file()]
    named = [table for table in tables if table.stem.lower() == "metadata"]
    if named or len(tables) > _MOST_TABLES:
        return named
    return [table for table in tables if first_files(table, file_columns)]


def names_media(table: pathlib.Path, places: Places) -> bool:
    """Says whether a table starts with images or videos, and so is no stray one."""
    for name in first_files(table, FILE_COLUMNS):
        try:
            file = places.locate(name, _file_folders(table, places)) or pathlib.PurePath(name)
        except ValueError:  # Reading the table names the cause.
            return True
        if MEDIA_SUFFIXES.fullmatch(file.suffix):
            return True
    return False


def go_together(tables: Sequence[pathlib.Path], root: pathlib.Path) -> bool:
    """Says whether there is one table, or one for each split."""
    splits = {_own_split(table, root) for table in tables}
    return len(tables) == 1 or (len(splits) == len(tables) and None not in splits)


def rows_by_subject(
    rows: Sequence[Row], places: Places, faults: list[str]
) -> dict[Subject, list[Row]]:
    """Adds to `faults` each row whose file or split is not known."""
    found: list[tuple[Row, tuple[pathlib.Path, ...]]] = []
    known: dict[tuple[pathlib.Path, str], tuple[pathlib.Path, ...] | None] = {}
    folders = {table: _file_folders(table, places) for table in {row.table for row in rows}}
    for row in rows:
        key = row.table, repr(row.file)
        if key not in known or not row.file:
            try:
                known[key] = _files(row, places, folders[row.table])
            except ValueError as error:
                known[key] = None
                faults.append(f"{row.where}: {row.fault or error}")
        if files := known[key]:
            found.append((row, files))
    splits = _splits(found, places.root)
    names = split_names(set(splits) - {""})
    subjects = collections.defaultdict(list)
    for (row, files), split in zip(found, splits, strict=True):
        if split:
            subjects[Subject(names[split], files)].append(row)
        else:
            faults.append(f"{row.where}: its split is empty. Fill it in.")
    return {**subjects, **_empty_photos(subjects, places)}


def _empty_photos(
    subjects: Mapping[Subject, Sequence[Row]], places: Places
) -> dict[Subject, list[Row]]:
    """Gives a row with no box to each photo that Roboflow's table beside it does not name."""
    named = {file for subject in subjects for file in subject.files}
    splits = {
        row.table: subject.split
        for subject, (row, *_) in subjects.items()
        if row.table.name.casefold() == _OMITS_EMPTY_PHOTOS and "xmin" in row.cells
    }
    return {
        Subject(split, (path,)): [Row(table, 0, path.name, {})]
        for table, split in splits.items()
        if table.is_relative_to(places.root)
        for path in places.entries(table.parent)
        if is_photo(path) and path not in named
    }


def _file_folders(table: pathlib.Path, places: Places) -> list[pathlib.Path]:
    """Lists the folders that a table's paths may start from, the likeliest first."""
    root = places.root
    beside = table.parent if table.is_relative_to(root) else root
    split = _own_split(table, root)
    own = [split, f"{split}/images", f"images/{split}", f"{split}_images"] if split else []
    names = [".", *own, "images", table.stem]
    found = (places.existing(base / name) for base in (beside, root) for name in names)
    return [beside, *(x for x in dict.fromkeys(found) if x and x != beside and x.is_dir())]


def _files(row: Row, places: Places, folders: Sequence[pathlib.Path]) -> tuple[pathlib.Path, ...]:
    written: list[object] = row.file if isinstance(row.file, list) else [row.file]
    if not written or not all(name and isinstance(name, str) for name in written):
        raise ValueError("it names no file. Give it a path, or remove it.")
    files = []
    for name in written:
        file = places.locate(str(name), folders)
        if file is None or not file.is_file():
            raise ValueError(
                f"there is no file {name!r} in {folders[0]}. Add it, or remove its rows."
            )
        files.append(file)
    return tuple(files)


def _splits(found: Sequence[tuple[Row, tuple[pathlib.Path, ...]]], root: pathlib.Path) -> list[str]:
    """Goes by the column `split`, which it takes out, or the table's place, or the files' place."""
    stated = [str(row.cells.get("split") or "") for row, _ in found]
    own = {table: _own_split(table, root) for table in {row.table for row, _ in found}}
    if any(map(is_split, set(stated))):
        for row, _ in found:
            row.cells.pop("split", None)
        return [
            split or own[row.table] or "" for split, (row, _) in zip(stated, found, strict=True)
        ]
    if None not in own.values():
        return [own[row.table] or "" for row, _ in found]
    above = {folder: _split_above(folder, root) for folder in {x[0].parent for _, x in found}}
    if all(above.values()):
        return [above[files[0].parent] for _, files in found]
    return ["train"] * len(found)


def _own_split(table: pathlib.Path, root: pathlib.Path) -> str | None:
    """A table is of one split if it lies in that split's folder or is named after it."""
    words = split_words(table.stem)
    return _split_above(table.parent, root) or (words[0] if len(words) == 1 else None)


def _split_above(folder: pathlib.Path, root: pathlib.Path) -> str:
    parts = folder.relative_to(root).parts if folder.is_relative_to(root) else ()
    return next(filter(is_split, parts), "")
