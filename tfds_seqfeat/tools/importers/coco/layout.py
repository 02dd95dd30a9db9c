"""Finds a COCO folder's annotation files, and the split and the folders of photos of each."""

import dataclasses
import pathlib
import re
from collections.abc import Iterator

from tfds_seqfeat.tools.folders.split_names import is_split, split_names, split_words
from tfds_seqfeat.tools.importers.coco.json_file import starts_like_coco
from tfds_seqfeat.tools.importers.places import Places

# What the official names start with. Where files differ on an object, the earlier kind wins.
_KINDS = ("instances", "person_keypoints", "captions", "image_info")
_OFFICIAL_NAME = re.compile(rf"({'|'.join(_KINDS)})(?:[_-](.+))?", re.IGNORECASE)
# These label the same photos for another task, with classes and ids of their own.
_OTHER_TASK = re.compile(r"(stuff|panoptic|densepose|labels|lvis)_.+", re.IGNORECASE)
# CVAT's name for the photos of a task that has no subsets.
_UNNAMED = "default"


@dataclasses.dataclass(frozen=True)
class Source:
    """A file of annotations.

    Attributes:
        path: Where it lies.
        kind: One of `_KINDS`.
        subset: What its name or its folder calls its photos, such as `val2017`.
    """

    path: pathlib.Path
    kind: str
    subset: str

    def photo_folders(self, places: Places) -> list[pathlib.Path]:
        """Lists the folders that its file names may start from, the likeliest first."""
        root, beside = places.root, self.path.parent
        # The photos of test-dev2017 are among those of test2017.
        names = [self.subset, self.subset.replace("-dev", ""), *split_words(self.subset)]
        patterns = ("{}", "{}/images", f"{{}}/images/{_UNNAMED}", "images/{}")
        own = [pattern.format(name) for name in names for pattern in patterns]
        shared = ["images", "data", "JPEGImages"]
        found = [
            *(places.find(name, [root]) for name in own),
            beside,
            *(places.find(name, [folder]) for folder in (beside, root) for name in shared),
            root,
        ]
        return [folder for folder in dict.fromkeys(found) if folder and folder.is_dir()]


def json_files(places: Places) -> Iterator[list[pathlib.Path]]:
    """Lists the JSON files of each folder that may hold annotations."""
    splits = [path for path in places.entries(places.root) if is_split(path.name)]
    for folder in (places.root, *splits):
        entries = places.entries(folder)
        for paths in (*map(places.entries, filter(_holds_annotations, entries)), entries):
            yield [path for path in paths if path.suffix.casefold() == ".json"]


def is_coco(path: pathlib.Path) -> bool:
    """A name that only COCO files have counts too, so that a damaged file is not passed over."""
    is_official = _holds_annotations(path.parent) and _OFFICIAL_NAME.fullmatch(path.stem)
    return bool(is_official) or path.stem.casefold().endswith(".coco") or starts_like_coco(path)


def sources_by_split(places: Places) -> tuple[dict[str, list[Source]], list[pathlib.Path]]:
    """Gives the files of each split, and the files of annotations that are not read."""
    every = [path for paths in json_files(places) for path in paths]
    coco = list(filter(is_coco, every))
    if not coco:
        raise ValueError(
            f"{places.root} has no COCO file: JSON with 'images' that have a 'file_name'. Put it "
            f"in this folder, in annotations/, or in a split's folder such as train/."
        )
    read = [path for path in coco if not _OTHER_TASK.fullmatch(path.stem)] or coco
    sources = [_source(path, places.root) for path in read]
    names = split_names({source.subset for source in sources})
    if "train" not in names.values():
        names[_UNNAMED] = "train"
    splits: dict[str, list[Source]] = {}
    for source in sorted(sources, key=lambda source: _KINDS.index(source.kind)):
        splits.setdefault(names[source.subset], []).append(source)
    unread = [x for x in every if x not in read and (x in coco or _holds_annotations(x.parent))]
    return splits, unread


def _source(path: pathlib.Path, root: pathlib.Path) -> Source:
    official = _OFFICIAL_NAME.fullmatch(path.stem)
    kind, stated = (official[1].casefold(), official[2]) if official else (_KINDS[0], None)
    folders = filter(is_split, path.parent.relative_to(root).parts)
    subsets = [*folders, stated, *split_words(path.stem), _UNNAMED]
    return Source(path, kind, next(filter(None, subsets)))


def _holds_annotations(folder: pathlib.Path) -> bool:
    return folder.name.casefold() == "annotations"
