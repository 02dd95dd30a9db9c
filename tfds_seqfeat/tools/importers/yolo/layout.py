"""Finds a YOLO dataset's photos, their splits and their label files."""

import collections
import os
import pathlib
import re
from collections.abc import Iterator

from tfds_seqfeat.tools.folders.split_names import is_split, split_names
from tfds_seqfeat.tools.importers.lines import at_line, at_place, collecting, numbered_lines
from tfds_seqfeat.tools.importers.membership import all_splits
from tfds_seqfeat.tools.importers.objects import counted
from tfds_seqfeat.tools.importers.photos import is_photo
from tfds_seqfeat.tools.importers.places import Places, folded
from tfds_seqfeat.tools.importers.yolo import config as yolo_config

_PHOTO_FOLDERS, _LABEL_FOLDER = ("images", "jpegimages"), "labels"
_PEEKED_BYTES = 4096
# In a `labels` folder, even a damaged row is a sign. Elsewhere any text may lie, so only a class
# with four shares is.
_NUMBERS = re.compile(rb"""\d([ \t,;"]+-?[\d.][\d.eE+-]*){2}""")
_SHARE = rb"([01]([.,]\d+)?|\.\d+|\d(\.\d+)?[eE]-\d+)"
_ROW_OF_SHARES = re.compile(rb"^\W{0,3}\d+([ \t,;]+%b\b){4}" % _SHARE, re.MULTILINE)
_NAMED_LIKE_LABELS = re.compile(r"label|annot|box|yolo|txt", re.IGNORECASE)
# Ultralytics writes its plots and its predictions here, the latter just like labels.
_RUNS = re.compile(r"/runs/(detect|segment|pose|obb|classify|[\w-]+/exp\d*)/")


def is_among_labels(path: pathlib.Path, root: pathlib.Path) -> bool:
    """Says whether a folder above it has a name such as `labels`, `val_labels` or `annotations`."""
    return bool(_NAMED_LIKE_LABELS.search(os.path.relpath(path.parent, root)))


def looks_like_labels(path: pathlib.Path, root: pathlib.Path) -> bool:
    if not _is_text(path) or yolo_config.is_names_file(path) or not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_PEEKED_BYTES).replace(b"\0", b"")  # UTF-16 has zeros between the digits.
    return bool((_NUMBERS if _is_in(path, root, _LABEL_FOLDER) else _ROW_OF_SHARES).search(start))


class Layout:
    """Where the parts of a dataset lie.

    Attributes:
        config: What its YAML file or its list of names says.
        splits: The photos of each split.
        labels: The label file of each photo, or None. A photo with a fault is not here.
        lists: The files that list photos.
        faults: As in `Imported`.
        notes: As in `Imported`.
    """

    def __init__(self, places: Places) -> None:
        self._places, self._root = places, places.root
        self.lists: list[pathlib.Path] = []
        self.faults: list[str] = []
        self.notes: list[str] = []
        files = list(places.files(self._root))
        runs = [path for path in files if _RUNS.search(path.as_posix(), len(str(self._root)))]
        self.notes += counted("Left out the files of training runs", runs)
        files = sorted(set(files).difference(runs))
        self.config = yolo_config.read_config(files)
        listed = self._listed_photos()
        named = [photo for photos in listed.values() for photo in photos]
        found = {photo: self._label_files(photo) for photo in {*named, *filter(is_photo, files)}}
        doubtful = self._pair_lone_labels(files, found)
        self.splits, notes = all_splits(self._root, listed, self._wanted(found, set(named)))
        self.notes += notes
        labels = self._unambiguous(found)
        self.labels = {photo: path for photo, path in labels.items() if photo not in doubtful}

    def _listed_photos(self) -> dict[str, list[pathlib.Path]]:
        if not self.config.splits:  # Darknet has `train.txt` and `valid.txt`, and no YAML file.
            texts = filter(_is_text, self._places.entries(self._root))
            lists = {
                path.stem: path
                for path in texts
                if is_split(path.stem) and not looks_like_labels(path, self._root)
            }
            names = split_names(lists)
            return {names[stem]: list(self._photos_at(path)) for stem, path in lists.items()}
        source = self.config.files[0]
        listed: dict[str, list[pathlib.Path]] = {}
        spellings: dict[pathlib.Path, str] = {}
        for split, entries in self.config.splits.items():
            for entry in entries:
                written = os.path.normpath(os.path.join(self.config.path, entry).replace("\\", "/"))
                with at_place(f"{source}, `{split}`"):
                    place = self._locate(written, source.parent)
                if place and spellings.setdefault(place, written) != written:
                    raise ValueError(
                        f"{source}: both {spellings[place]!r} and {written!r} may mean {place}. "
                        f"Write each path from the folder of this file, or give --allow-outside "
                        f"(allow_outside=True) for one that lies outside."
                    )
                if place:
                    listed.setdefault(split, []).extend(self._photos_at(place))
                else:  # Roboflow names all three splits, whichever it exports.
                    self.notes.append(f"{source} gives {entry!r} for {split}, which is not there")
        return listed

    def _photos_at(self, place: pathlib.Path) -> Iterator[pathlib.Path]:
        if place.is_dir():
            photos = list(filter(is_photo, self._places.files(place)))
            yield from [photo for photo in photos if self._is_in_images(photo)] or photos
            return
        self.lists.append(place)
        for number, line in numbered_lines(place):
            with collecting(self.faults), at_line(place, number):
                photo = self._locate(line, place.parent)
                if photo is None or not is_photo(photo):
                    raise ValueError(f"there is no photo {line!r}. Add it, or remove the line.")
                yield photo

    def _locate(self, written: str, folder: pathlib.Path) -> pathlib.Path | None:
        return self._places.locate(written, [folder, self._root, self._root / "images"])

    def _label_files(self, photo: pathlib.Path) -> list[pathlib.Path]:
        parts = photo.parent.parts
        start = len(self._root.parts) if photo.is_relative_to(self._root) else 0
        folders = [photo.parent, photo.parent / _LABEL_FOLDER]
        for at in reversed(range(start, len(parts))):
            if folded(parts[at]) in _PHOTO_FOLDERS:
                folders.insert(0, pathlib.Path(*parts[:at], _LABEL_FOLDER, *parts[at + 1 :]))
                break
        each = (self._places.existing(folder / f"{photo.stem}.txt") for folder in folders)
        return [path for path in each if path]

    def _wanted(
        self, found: dict[pathlib.Path, list[pathlib.Path]], named: set[pathlib.Path]
    ) -> list[pathlib.Path]:
        """Leaves out plots and the like, which lie apart from an `images` folder."""
        photos = sorted(found)
        if not any(map(self._is_in_images, photos)):
            return photos
        used = {photo.parent for photo in photos if found[photo] or photo in named}
        apart = [path for path in photos if not (path.parent in used or self._is_in_images(path))]
        self.notes += counted("Left out pictures with no labels, in no `images` folder", apart)
        return sorted(found.keys() - apart)

    def _unambiguous(
        self, found: dict[pathlib.Path, list[pathlib.Path]]
    ) -> dict[pathlib.Path, pathlib.Path | None]:
        owners = collections.defaultdict(list)
        photos = sorted({photo for photos in self.splits.values() for photo in photos})
        for photo in photos:
            for path in found[photo]:
                owners[path].append(photo.name)
        labels: dict[pathlib.Path, pathlib.Path | None] = {}
        for photo in photos:
            paths = found[photo]
            with collecting(self.faults):
                for path in paths:
                    if len(owners[path]) > 1:
                        raise ValueError(f"{path} fits each of {owners[path]}. Rename all but one.")
                    if path != paths[0] and numbered_lines(path) != numbered_lines(paths[0]):
                        raise ValueError(f"{paths[0]} and {path} both label {photo}. Remove one.")
                labels[photo] = paths[0] if paths else None
        return labels

    def _pair_lone_labels(
        self, files: list[pathlib.Path], found: dict[pathlib.Path, list[pathlib.Path]]
    ) -> set[pathlib.Path]:
        """Adds to `found` the label files that lie elsewhere, if their names leave no doubt.

        Any other is a fault. Gives the photos with no labels that those may be meant for.
        """
        used = {path for paths in found.values() for path in paths}
        paired, photo_folders = {path.parent for path in used}, {photo.parent for photo in found}
        bare = {photo for photo, paths in found.items() if not paths}
        namesakes = collections.defaultdict(list)
        for photo in sorted(found):
            for name in (photo.stem, photo.name):
                namesakes[folded(name)].append(photo)
        doubtful = set()
        for path in filter(_is_text, files):
            if path in used or path in self.lists or yolo_config.is_names_file(path):
                continue
            photos, is_expected = namesakes[folded(path.stem)], is_among_labels(path, self._root)
            meant = [photo for photo in photos if photo in bare]
            if is_expected and meant and len(photos) == 1 and path.parent not in paired:
                found[meant[0]].append(path)
            elif looks_like_labels(path, self._root) and (
                meant
                or path.parent in photo_folders
                or _is_in(path, self._root, _LABEL_FOLDER)
                or (is_expected and not photos)
            ):
                doubtful.update(meant)
                remedy = f"If it labels {meant[0]}, move it" if meant else "Add the photo"
                self.faults.append(
                    f"{path} has no photo of the same name, beside it or with `images` for "
                    f"`labels` in its path. {remedy}, or remove this file."
                )
        return doubtful

    def _is_in_images(self, photo: pathlib.Path) -> bool:
        return _is_in(photo, self._root, *_PHOTO_FOLDERS)


def _is_text(path: pathlib.Path) -> bool:
    return path.suffix.casefold() == ".txt"


def _is_in(path: pathlib.Path, root: pathlib.Path, *folder_names: str) -> bool:
    above = os.path.relpath(path.parent, root).split(os.sep)
    return any(folded(name) in folder_names for name in above)
