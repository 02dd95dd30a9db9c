"""Finds the files that annotations name."""

import collections
import contextlib
import itertools
import os
import pathlib
import unicodedata
from collections.abc import Iterable, Iterator

from tfds_seqfeat.tools.folders.scan import is_system_file

_GLANCED_FOLDERS, _GLANCED_ENTRIES = 100, 500


class Places:
    """Looks paths up as Windows and macOS would: with either slash, and in any letter case.

    Links are followed, since the folder's owner made them. A path that an annotation gives may
    not lead out of the folder, unless `allow_outside` is set.
    """

    def __init__(self, root: pathlib.Path, allow_outside: bool = False) -> None:
        self.root, self._allow_outside = root, allow_outside
        self._inside = os.path.join(os.path.abspath(root), "")
        self._listings: dict[str, dict[str, list[str]]] = {}

    def find(self, written: str, folders: Iterable[pathlib.Path]) -> pathlib.Path | None:
        """Gives the file or folder of this path from the first of `folders` that has it."""
        leads_outside = False
        for folder in folders:
            path = os.path.join(folder, written.replace("\\", "/"))
            if not (self._allow_outside or self._is_inside(path)):
                leads_outside = True
            elif found := self.existing(path):
                return found
        if leads_outside:
            raise ValueError(
                f"{written!r} lies outside {self.root}. If you trust these annotations, give "
                f"--allow-outside (allow_outside=True)."
            )
        return None

    def existing(self, path: str | pathlib.Path) -> pathlib.Path | None:
        """Gives a path that no annotation wrote as `entries` spells it, if anything lies there."""
        path = os.path.abspath(path)
        if not self._is_inside(path):
            return pathlib.Path(path) if os.path.exists(path) else None
        found = str(self.root)
        for name in filter(None, path[len(self._inside) :].split(os.sep)):
            if not (alike := self._listing(found).get(folded(name))):
                return None
            if name not in alike and len(alike) > 1:
                raise ValueError(f"{path} may mean any of {sorted(alike)}. Rename all but one.")
            found = os.path.join(found, name if name in alike else alike[0])
        return pathlib.Path(found)

    def entries(self, folder: pathlib.Path) -> list[pathlib.Path]:
        """Lists a folder in order, without hidden and system files. A file has no entries."""
        names = (name for alike in self._listing(str(folder)).values() for name in alike)
        return [folder / name for name in sorted(names) if not is_system_file(name)]

    def files(self, folder: pathlib.Path, _above: tuple[str, ...] = ()) -> Iterator[pathlib.Path]:
        """Yields the files at any depth below a folder. A link back up is not followed."""
        if (real := os.path.realpath(folder)) in _above:
            return
        for entry in self.entries(folder):
            if entry.is_dir():
                yield from self.files(entry, (*_above, real))
            else:
                yield entry

    def _is_inside(self, path: str) -> bool:
        return (os.path.abspath(path) + os.sep).startswith(self._inside)

    def _listing(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for name in os.listdir(folder) if os.path.isdir(folder) else ():
                listing.setdefault(folded(name), []).append(name)
        return self._listings[folder]


def glance(root: pathlib.Path) -> Iterator[list[pathlib.Path]]:
    """Yields some files of each of the uppermost folders, in a time that no dataset makes long."""
    waiting = collections.deque([root])
    for _ in range(_GLANCED_FOLDERS):
        if not waiting:
            return
        with contextlib.suppress(OSError), os.scandir(waiting.popleft()) as listing:
            some = itertools.islice(listing, _GLANCED_ENTRIES)
            paths = sorted(pathlib.Path(entry) for entry in some if not is_system_file(entry.name))
            waiting.extend(filter(os.path.isdir, paths))
            yield list(filter(os.path.isfile, paths))


def folded(name: str) -> str:
    """Is the same for all names that Windows or macOS takes for the same."""
    return unicodedata.normalize("NFC", name).casefold()
