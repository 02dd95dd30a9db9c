"""Imports images or videos that a CSV, TSV or JSON Lines table names."""

import collections
import contextlib
import functools
import os
import pathlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

import tensorflow_datasets as tfds

from tfds_seqfeat.data import paths
from tfds_seqfeat.features import sequence
from tfds_seqfeat.roles.signs import words
from tfds_seqfeat.tools.folders.headers import MEDIA_SUFFIXES, read_header
from tfds_seqfeat.tools.importers.imported import Entry, Imported, Request
from tfds_seqfeat.tools.importers.lines import at_place
from tfds_seqfeat.tools.importers.objects import (
    box_feature,
    box_notes,
    check_box,
    counted,
    refuse_relative,
)
from tfds_seqfeat.tools.importers.photos import Photo, Photos
from tfds_seqfeat.tools.importers.places import Places
from tfds_seqfeat.tools.importers.table import columns as table_columns
from tfds_seqfeat.tools.importers.table import layout as table_layout
from tfds_seqfeat.tools.importers.table import rows as table_rows
from tfds_seqfeat.tools.importers.table.fields import Arrangement, boxes_in, refuse_thousands_points
from tfds_seqfeat.tools.importers.table.layout import FILE_COLUMNS, Subject
from tfds_seqfeat.tools.importers.table.rows import Row

# How many files are opened to tell a table of photos from one of videos.
_SAMPLE = 100
# A column with one of these words in its name does not lie on the photo.
_OFF_THE_PHOTO = frozenset(["world", "data"])


class _Example(NamedTuple):
    """`pixels` is the value of `image` or `images`, and `row` the first that names the file."""

    subject: Subject
    row: Row
    pixels: object
    fields: dict[str, object]


def sign(root: pathlib.Path) -> pathlib.Path | None:
    with contextlib.suppress(OSError):
        places = Places(root)
        for table in table_layout.tables_in(places, FILE_COLUMNS):
            if table_layout.names_media(table, places) or table_rows.has_no_rows(
                table, FILE_COLUMNS
            ):
                return table
    return None


def read(request: Request) -> Imported:
    places = Places(request.root, request.allow_outside)
    chosen = request.file_column
    file_columns = [table_rows.column_name(chosen)] if chosen else FILE_COLUMNS
    tables = _tables(request, places, file_columns)
    rows = [row for table in tables for row in table_rows.rows(table, file_columns)]
    refuse_thousands_points(rows)
    faults: list[str] = []
    subjects = table_layout.rows_by_subject(rows, places, faults)
    are_photos = _are_photos(subjects)
    arrangement = Arrangement(subjects.values(), are_photos)
    photos, examples = Photos(request), []
    for subject, own in request.with_progress(subjects.items(), "Reading headers"):
        try:
            with at_place(own[0].where):
                for file in subject.files:
                    places.refuse_rivals(file)
            examples.append(_example(subject, own, arrangement, photos, are_photos))
        except ValueError as error:
            faults.append(str(error))
    if not examples:
        raise ValueError(faults[0] if faults else f"{tables[0]} has no rows. Export it again.")

    boxes = [(example.row, boxes_in(example.fields)) for example in examples]
    refuse_relative((row.table, box) for row, own in boxes for box in own.tolist())
    notes = [*arrangement.notes, *box_notes((row.where, own) for row, own in boxes)]
    columns = table_columns.group("", [example.fields for example in examples], notes)
    features = {"name": tfds.features.Text(), **cast(dict[str, object], columns.feature)}
    pixels_key = "image" if are_photos else "images"
    image = photos.connector()
    features[pixels_key] = image if are_photos else sequence.Sequence(image)
    if arrangement.has_boxes and not any(example.fields["objects"] for example in examples):
        features["objects"] = sequence.Sequence({"box": box_feature()})

    def make(name: str, example: _Example) -> Mapping[str, object]:
        fields = cast(dict[str, object], columns.convert(example.fields))
        return {**fields, "name": name, pixels_key: example.pixels}

    splits = collections.defaultdict(list)
    for key, name, example in _named(examples):
        splits[example.subject.split].append(Entry(key, functools.partial(make, name, example)))
    files = {file for subject in subjects for file in subject.files}
    notes += _coordinate_notes(examples) + _unnamed_notes(places, files)
    return Imported(features, dict(splits), [*tables, *sorted(files)], faults, notes)


def _tables(request: Request, places: Places, file_columns: Sequence[str]) -> list[pathlib.Path]:
    if request.table:
        return [request.table]
    tables = table_layout.tables_in(places, file_columns)
    if not tables:
        raise ValueError(
            f"{request.root} has no metadata.csv, and no other table in UTF-8 with the column "
            f"{file_columns[0]!r}. Name one with --table (table=)."
        )
    if not table_layout.go_together(tables, request.root):
        raise ValueError(
            f"{request.root} has several tables, and not one for each split: "
            f"{', '.join(map(str, tables))}. Name one with --table (table=)."
        )
    return tables


def _are_photos(subjects: Mapping[Subject, Sequence[Row]]) -> bool:
    """Most files decide, so that one animation among photos is a fault and no other schema."""
    if any(isinstance(rows[0].file, list) for rows in subjects.values()):
        return False
    sample = list(subjects)[:: len(subjects) // _SAMPLE + 1]
    headers = (read_header(str(file), file.suffix) for _, (file,) in sample)
    return 2 * sum(bool(header and header.is_sequence) for header in headers) < len(sample)


def _example(
    subject: Subject,
    rows: Sequence[Row],
    arrangement: Arrangement,
    photos: Photos,
    are_photos: bool,
) -> _Example:
    """Raises a `ValueError` that names the row at fault."""
    objects: list[tuple[Row, dict[str, object]]] = []
    stated = None
    for row in rows:
        with at_place(row.where):
            if row.fault:
                raise ValueError(row.fault)
            size = arrangement.stated_size(row)
            if size and stated and size != stated:
                raise ValueError("an earlier row gives this file another size. Mend one.")
            stated = size or stated
            if found := arrangement.row_object(row):
                objects.append((row, found))
    with at_place(rows[0].where):
        fields = arrangement.file_fields(rows[0])
        boxes = [(rows[0], boxes_in(fields))]
        if objects:
            fields["objects"] = [found for _, found in objects]
            boxes = [(row, boxes_in({"objects": [found]})) for row, found in objects]
        is_upright = not any(map(table_columns.names_coordinates, _filled_paths(fields)))
        is_video = not (are_photos or isinstance(rows[0].file, list))
        stills: list[Photo] = []
        if not (is_video and photos.open_sequence(subject.files[0])):
            try:
                stills = [photos.open(x, stated, is_upright=is_upright) for x in subject.files]
            except ValueError as error:
                advice = " If width and height are not its size, rename them." if stated else ""
                raise ValueError(f"{error}{advice}") from error
    for row, own in boxes:
        with at_place(row.where):
            for box in own.tolist():
                check_box(box, stills[0] if stills else None)
    frames = [still.value() for still in stills]
    pixels = frames[0] if are_photos else frames or subject.files[0]
    return _Example(subject, rows[0], pixels, fields)


def _filled_paths(value: object, keys: tuple[str, ...] = ()) -> set[str]:
    """Gives the paths of the leaves that hold something."""
    if isinstance(value, dict):
        return {path for key in value for path in _filled_paths(value[key], (*keys, key))}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return {path for element in value for path in _filled_paths(element, keys)}
    is_empty = value is None or (isinstance(value, list) and not value)
    return set() if is_empty else {paths.join(keys)}


def _named(examples: Sequence[_Example]) -> Iterator[tuple[str, str, _Example]]:
    """Gives each a key and a name: its path from the folder that all its split's files share."""
    folders = collections.defaultdict(set)
    for example in examples:
        folders[example.subject.split].add(example.subject.files[0].parent)
    shared = {split: os.path.commonpath(parents) for split, parents in folders.items()}
    for example in examples:
        split, (file, *others) = example.subject
        path = file.relative_to(shared[split])
        key = f"{path.as_posix()} (line {example.row.line})" if others else path.as_posix()
        yield key, path.with_suffix("").as_posix(), example


def _coordinate_notes(examples: Sequence[_Example]) -> list[str]:
    filled = {path for example in examples for path in _filled_paths(example.fields)}
    _refuse_loose_coordinates(examples[0].row.table, filled)
    if any(len(boxes_in(example.fields)) for example in examples):
        filled.discard("objects/box")
    if not (unknown := sorted(filter(table_columns.names_coordinates, filled))):
        return []
    return [
        f"Gave no role to {', '.join(unknown)}: only xmin, ymin, xmax and ymax say what they mean. "
        f"If these lie on the photos, geometric steps cannot move them without one"
    ]


def _refuse_loose_coordinates(table: pathlib.Path, filled: set[str]) -> None:
    """Refuses pairs such as `x1` and `y1`, which no geometric step could move."""
    for path in sorted(filled):
        twins = {f"{path[:at]}y{path[at + 1 :]}" for at, letter in enumerate(path) if letter == "x"}
        twins = (twins | {path.replace("left", "top")}) & (filled - {path})
        name = path.rpartition("/")[2]
        if not twins or _OFF_THE_PHOTO & {*words(name)}:
            continue
        twin = min(twins).rpartition("/")[2]
        raise ValueError(
            f"{table}: {name} and {twin} seem to lie on the photos, where a flip, a crop or a "
            f"resize would leave them behind. Give a box as xmin, ymin, xmax and ymax, in pixels. "
            f"If they are to stay as they are, put `world` or `data` in their names, as in "
            f"data_{name} and data_{twin}."
        )


def _unnamed_notes(places: Places, named: Collection[pathlib.Path]) -> list[str]:
    media = (file for file in places.files(places.root) if MEDIA_SUFFIXES.fullmatch(file.suffix))
    return counted("Left out files that no row names", [x for x in media if x not in named])
