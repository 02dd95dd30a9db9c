"""Finds a Pascal VOC dataset's annotations, photos, masks and image sets."""

import collections
import dataclasses
import pathlib
import re
from collections.abc import Iterable, Mapping

from tfds_seqfeat.tools.folders.split_names import split_names
from tfds_seqfeat.tools.importers.lines import at_line, collecting, numbered_lines
from tfds_seqfeat.tools.importers.membership import PhotosBySplit, all_splits, split_folder
from tfds_seqfeat.tools.importers.objects import counted
from tfds_seqfeat.tools.importers.photos import is_photo
from tfds_seqfeat.tools.importers.places import Places, folded
from tfds_seqfeat.tools.importers.voc.xml_file import Annotation, read_annotation

# Folders that only say what kind of file they hold.
_KIND = re.compile(
    r"annotations?|labels?|xmls?|(jpeg|png)?images?|imgs?|segmentation(class|object)"
)
# The lists of one class, such as `dog_val.txt`, say after each name whether the photo has it.
_WITH_VERDICT = re.compile(r"(.+?)\s+(?:-1|0|1)")
_UNIONS = ("trainval", "all")

# A file's folders and stem, which are the same for a photo and for all that belongs to it.
type _Key = tuple[str, ...]


@dataclasses.dataclass
class Parts:
    """What belongs to a photo."""

    annotation: Annotation | None = None
    class_mask: pathlib.Path | None = None
    object_mask: pathlib.Path | None = None


class Layout:
    """Where the parts of a dataset lie.

    Attributes:
        parts: What belongs to each photo. A photo with a fault is not here.
        splits: The photos of each split.
        segmentation_sets: Those of `ImageSets/Segmentation`, if they are not the splits.
        label_maps: The files named `labelmap.txt`.
        lists: The files that list photos.
        faults: As in `Imported`.
        notes: As in `Imported`.
    """

    def __init__(self, places: Places) -> None:
        self._root = places.root
        files = list(places.files(self._root))
        self.label_maps = [path for path in files if folded(path.name) == "labelmap.txt"]
        self.lists: list[pathlib.Path] = []
        self.faults: list[str] = []
        self.parts: dict[pathlib.Path, Parts] = {}
        self._faulty: set[pathlib.Path] = set()
        self._photos: dict[_Key, list[pathlib.Path]] = {}
        pictures = list(filter(is_photo, files))
        for path in pictures:
            if not self._mask_folder(path):
                self._photos.setdefault(self._key(path.parent, path.stem), []).append(path)
        self._add_annotations([path for path in files if path.suffix.casefold() == ".xml"])
        self._add_masks(pictures)
        main, segmentation = (self._sets(files, task) for task in ("main", "segmentation"))
        self.segmentation_sets = segmentation if main and main != segmentation else {}
        listed = main or segmentation
        apart = self._add_bare_photos(listed)
        self.splits, self.notes = all_splits(self._root, listed, sorted(self.parts))
        self.notes += counted("Left out pictures in folders with no annotated photo", apart)
        self.parts = {path: self.parts[path] for path in sorted(self.parts.keys() - self._faulty)}

    def _folders(self, folder: pathlib.Path) -> list[str]:
        return [folded(name) for name in folder.parts[len(self._root.parts) :]]

    def _mask_folder(self, path: pathlib.Path) -> str | None:
        kinds = ("segmentationclass", "segmentationobject")
        return next((name for name in self._folders(path.parent) if name.startswith(kinds)), None)

    def _key(self, folder: pathlib.Path, stem: str) -> _Key:
        names = [*self._folders(folder), *folded(stem).replace("\\", "/").split("/")]
        return (*(name for name in names[:-1] if not _KIND.fullmatch(name)), names[-1])

    def _add_annotations(self, paths: list[pathlib.Path]) -> None:
        """A photo goes by the XML file's own name first, since `<filename>` is often stale."""
        own = {path: self._photos.get(self._key(path.parent, path.stem), []) for path in paths}
        paired = {path.parent for path, photos in own.items() if photos}
        free: dict[str, list[pathlib.Path]] = collections.defaultdict(list)
        claimed = {photo for photos in own.values() for photo in photos}
        for key, photos in self._photos.items():
            free[key[-1]] += [photo for photo in photos if photo not in claimed]
        for path in sorted(paths, key=lambda path: not own[path]):
            is_expected = path.parent in paired or "annotations" in self._folders(path.parent)
            if not (own[path] or is_annotation(path) or (is_expected and _is_blank(path))):
                continue
            photos = own[path]
            try:
                annotation = read_annotation(path)
                named = pathlib.PureWindowsPath(annotation.filename)
                photos = photos or self._photos.get(self._key(path.parent, named.stem), [])
                if not photos and path.parent not in paired:
                    photos = free[folded(path.stem)]
                self._annotate(photos, annotation, named.suffix)
            except ValueError as error:
                self.faults.append(str(error))
                meant = photos or free[folded(path.stem)]
                self._faulty.update(photo for photo in meant if photo not in self.parts)

    def _annotate(self, photos: list[pathlib.Path], annotation: Annotation, suffix: str) -> None:
        path = annotation.path
        fitting = [photo for photo in photos if folded(photo.suffix) == folded(suffix)] or photos
        if not fitting:
            raise ValueError(
                f"{path} has no photo of its own name, or of its <filename> "
                f"{annotation.filename!r}. Add the photo, or remove this file."
            )
        if len(fitting) > 1:
            raise ValueError(f"{path} fits both {fitting[0]} and {fitting[1]}. Remove one.")
        if earlier := self.parts.setdefault(fitting[0], Parts()).annotation:
            raise ValueError(f"{path} and {earlier.path} both label {fitting[0]}. Remove one.")
        self.parts[fitting[0]].annotation = annotation

    def _add_masks(self, pictures: Iterable[pathlib.Path]) -> None:
        for path in pictures:
            folder = self._mask_folder(path)
            if folder not in ("segmentationclass", "segmentationobject"):
                continue
            with collecting(self.faults):
                photo = self._photo_of(self._key(path.parent, path.stem))
                if photo is None:
                    raise ValueError(f"{path} has no photo. Add the photo, or remove this mask.")
                parts = self.parts.setdefault(photo, Parts())
                field = "class_mask" if folder == "segmentationclass" else "object_mask"
                if earlier := getattr(parts, field):
                    raise ValueError(f"{path} and {earlier} are both masks of {photo}. Remove one.")
                setattr(parts, field, path)

    def _photo_of(self, key: _Key) -> pathlib.Path | None:
        photos = self._photos.get(key, [])
        photos = [photo for photo in photos if photo in self.parts] or photos
        if len(photos) > 1:
            raise ValueError(f"{photos[0]} and {photos[1]} have the same name. Remove one.")
        return photos[0] if photos else None

    def _sets(self, files: Iterable[pathlib.Path], task: str) -> PhotosBySplit:
        """Several years, such as VOC2007 and VOC2012, each have splits of their own."""
        by_year = collections.defaultdict(list)
        for path in files:
            if path.suffix.casefold() == ".txt":
                above = self._folders(path.parent)
                if above[-2:] == ["imagesets", task]:
                    by_year[path.parents[2]].append(path)
                elif above[-1:] == ["imagesets"] and task == "main":
                    by_year[path.parents[1]].append(path)
        several = len({folded(year.name) for year in by_year}) > 1
        sets: PhotosBySplit = {}
        for year, paths in by_year.items():
            for name, photos in _without_unions(self._read_sets(year, paths)).items():
                sets.setdefault(f"{year.name}_{name}" if several else name, []).extend(photos)
        names = {"default": "train"} if [*sets] == ["default"] else split_names(sets)
        return {names[name]: sorted(set(photos)) for name, photos in sets.items()}

    def _read_sets(self, year: pathlib.Path, paths: list[pathlib.Path]) -> PhotosBySplit:
        stems = {folded(path.stem) for path in paths}
        sets: PhotosBySplit = {}
        for path in paths:
            name, lines = folded(path.stem), numbered_lines(path)
            if "_" in name and all(_WITH_VERDICT.fullmatch(line) for _, line in lines):
                name = name.rpartition("_")[2]
                if name in stems:
                    continue
            self.lists.append(path)
            for number, line in lines:
                with collecting(self.faults), at_line(path, number):
                    sets.setdefault(name, []).append(self._listed_photo(year, line))
        return sets

    def _listed_photo(self, year: pathlib.Path, line: str) -> pathlib.Path:
        verdict = _WITH_VERDICT.fullmatch(line)
        stems = (line, verdict[1] if verdict else line.rpartition(".")[0])
        for stem in (*stems, pathlib.PureWindowsPath(line).stem):
            if photo := self._photo_of(self._key(year, stem)):
                return photo
        raise ValueError(f"there is no photo {line!r}. Add it, or remove the line.")

    def _add_bare_photos(self, listed: Mapping[str, list[pathlib.Path]]) -> list[pathlib.Path]:
        """Adds the photos that have no annotation. Gives those that are no part of the dataset."""
        for name, photos in listed.items():
            bare = [photo for photo in photos if photo not in self.parts]
            # A test set may have no annotations at all.
            if len(bare) < len(photos):
                for photo in sorted(set(bare) - self._faulty):
                    self._faulty.add(photo)
                    self.faults.append(
                        f"{photo} is listed for {name}, but has no XML file. Add one, with no "
                        f"<object> if it shows none, or remove the photo from ImageSets."
                    )
        named = [photo for photos in listed.values() for photo in photos]
        used = {photo.parent for photo in (*self.parts, *self._faulty, *named)}
        apart = []
        for photos in self._photos.values():
            for photo in photos:
                if photo.parent in used or split_folder(self._root, photo):
                    self.parts.setdefault(photo, Parts())
                else:
                    apart.append(photo)
        return apart


def is_annotation(path: pathlib.Path) -> bool:
    """Looks for `<annotation>` near the start, also in a file that is damaged or not UTF-8."""
    with path.open("rb") as file:
        return bool(re.search(rb"(?i)<annotation[\s>]", file.read(4096).replace(b"\0", b"")))


def _is_blank(path: pathlib.Path) -> bool:
    return not path.stat().st_size


def _without_unions(sets: PhotosBySplit) -> PhotosBySplit:
    """`trainval` repeats `train` and `val`, so it is a split only in their absence."""
    kept = {name: photos for name, photos in sets.items() if name not in _UNIONS}
    if "trainval" in sets and not kept.keys() & {"train", "val", "valid", "validation"}:
        kept["trainval"] = sets["trainval"]
    return kept
