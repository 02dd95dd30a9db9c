"""Gives every photo a split, so that none is lost."""

import collections
import os
import pathlib
from collections.abc import Callable, Iterable, Mapping, Sequence

from tfds_seqfeat.tools.folders.scan import as_text
from tfds_seqfeat.tools.folders.split_names import is_split, split_names
from tfds_seqfeat.tools.importers.imported import Entry
from tfds_seqfeat.tools.importers.objects import counted

UNASSIGNED = "unassigned"

type PhotosBySplit = dict[str, list[pathlib.Path]]


def all_splits(
    root: pathlib.Path,
    listed: Mapping[str, Sequence[pathlib.Path]],
    photos: Iterable[pathlib.Path],
) -> tuple[PhotosBySplit, list[str]]:
    """Adds the photos that no list has to the listed splits, and gives notes on the result.

    Such a photo goes by the name of a folder above it, unless that split has a list.
    """
    splits = {name: list(dict.fromkeys(paths)) for name, paths in listed.items() if paths}
    uses = collections.Counter(path for paths in splits.values() for path in paths)
    folders = {path: split_folder(root, path) for path in photos if path not in uses}
    names = split_names(set(filter(None, folders.values())))
    taken, fallback = set(splits), UNASSIGNED if splits or names else "train"
    for path, folder in folders.items():
        name = names[folder] if folder and names[folder] not in taken else fallback
        splits.setdefault(name, []).append(path)
    repeated = [path for path, count in uses.items() if count > 1]
    return splits, [
        *counted(f"Photos of no split, put in {UNASSIGNED!r}", splits.get(UNASSIGNED, [])),
        *counted("Photos that are listed for several splits, and stored in each", repeated),
    ]


def entries_by_split(
    root: pathlib.Path,
    splits: PhotosBySplit,
    makers: Mapping[pathlib.Path, Callable[[], Mapping[str, object]]],
) -> dict[str, list[Entry]]:
    """Leaves out the photos that have no maker, and the splits that are then empty."""
    entries = {
        name: [
            Entry(as_text(os.path.relpath(path, root)), makers[path])
            for path in paths
            if path in makers
        ]
        for name, paths in splits.items()
    }
    return {name: found for name, found in entries.items() if found}


def split_folder(root: pathlib.Path, photo: pathlib.Path) -> str | None:
    above = photo.parts[len(root.parts) : -1] if photo.is_relative_to(root) else ()
    return next(filter(is_split, above), None)
