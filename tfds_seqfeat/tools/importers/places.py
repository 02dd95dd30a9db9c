"""Finds the files that annotations name."""

import os
import pathlib
import unicodedata
from collections.abc import Iterable

from tfds_seqfeat.tools.folders.scan import is_system_file


class Places:
    """Looks paths up as Windows and macOS would: with either slash, and in any letter case.

    Links are followed, since the folder's owner made them. A path that an annotation gives may
    not lead out of the folder, unless `allow_outside` is set.
    """

    def __init__(self, root: pathlib.Path, allow_outside: bool = False) -> None:
        self.root, self._allow_outside = root, allow_outside
        self._listings: dict[str, dict[str, list[str]]] = {}

    def find(self, written: str, folders: Iterable[pathlib.Path]) -> pathlib.Path | None:
        """Gives the file or folder of this path from the first of `folders` that has it."""
        for folder in folders:
            path = os.path.normpath(os.path.join(folder, written.replace("\\", "/")))
            is_inside = (path + os.sep).startswith(os.path.join(self.root, ""))
            if not (is_inside or self._allow_outside):
                raise ValueError(
                    f"{written!r} lies outside {self.root}. If you trust these annotations, give "
                    f"--allow-outside (allow_outside=True)."
                )
            if found := self._existing(path):
                return pathlib.Path(found)
        return None

    def entries(self, folder: pathlib.Path) -> list[pathlib.Path]:
        """Lists a folder in order, without hidden and system files. A file has no entries."""
        names = (name for alike in self._listing(str(folder)).values() for name in alike)
        return [folder / name for name in sorted(names) if not is_system_file(name)]

    def _existing(self, path: str) -> str | None:
        if os.path.exists(path):
            return path
        above, name = os.path.split(path)
        if above == path or (folder := self._existing(above)) is None:
            return None
        alike = self._listing(folder).get(_folded(name), [])
        if name not in alike and len(alike) > 1:
            raise ValueError(f"{path} may mean any of {sorted(alike)}. Rename all but one.")
        return os.path.join(folder, name if name in alike else alike[0]) if alike else None

    def _listing(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for name in os.listdir(folder) if os.path.isdir(folder) else ():
                listing.setdefault(_folded(name), []).append(name)
        return self._listings[folder]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
