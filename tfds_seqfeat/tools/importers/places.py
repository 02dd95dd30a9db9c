"""Finds the files that annotations name."""

import collections
import contextlib
import itertools
import os
import pathlib
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from tfds_seqfeat.tools.folders.headers import MEDIA_SUFFIXES
from tfds_seqfeat.tools.folders.scan import is_system_file
from tfds_seqfeat.tools.folders.split_names import is_split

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
        self._stems: dict[pathlib.Path, dict[str, list[pathlib.Path]]] = {}
        self._spellings: dict[pathlib.Path, set[str]] = collections.defaultdict(set)
        self._shortened: set[pathlib.Path] = set()

    def locate(self, written: str, folders: Sequence[pathlib.Path]) -> pathlib.Path | None:
        """Takes a path as written or, since datasets move, by its longest end that lies inside.

        The path of a photo or a video may lack its suffix.
        """
        path, outside = os.path.normpath(written.replace("\\", "/")), None
        try:
            found = self.find(written, folders[:1] if path.startswith("..") else folders)
        except ValueError as error:
            found, outside = None, error
        found = found or self._by_end(path, folders)
        meant = folders[0] / path
        if outside and os.path.exists(meant) and not (found and _may_be_a_copy(found, meant)):
            raise outside
        if found:
            self._spellings[found].add(folded(path))
        return found

    def refuse_rivals(self, found: pathlib.Path) -> None:
        """Raises if `locate` came to this file from several paths, by cutting one of them short."""
        if found in self._shortened and len(self._spellings[found]) > 1:
            raise ValueError(
                f"each of {sorted(self._spellings[found])[:3]} may mean {found}. Write the paths "
                f"from {self.root}, and add the files that are missing."
            )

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

    def _by_end(self, path: str, folders: Sequence[pathlib.Path]) -> pathlib.Path | None:
        parts = [part for part in path.split("/") if part not in ("", "..")]
        for start in range(len(parts)):
            if start and is_split(parts[start - 1]):  # `images` is not `test/images`.
                continue
            above = list(
                filter(None, (self.existing(x.joinpath(*parts[start:-1])) for x in folders))
            )
            for folder in above:
                if found := self.existing(folder / parts[-1]) or self._by_stem(folder, parts[-1]):
                    if "/".join(parts[start:]) != path:
                        self._shortened.add(found)
                    return found
            if above:  # Its folder is here, so a file of its name elsewhere is another.
                break
        return None

    def _by_stem(self, folder: pathlib.Path, stem: str) -> pathlib.Path | None:
        if folder not in self._stems:
            stems = self._stems[folder] = {}
            for entry in self.entries(folder):
                if MEDIA_SUFFIXES.fullmatch(entry.suffix):
                    stems.setdefault(folded(entry.stem), []).append(entry)
        found = self._stems[folder].get(folded(stem), [])
        if len(found) > 1:
            raise ValueError(f"{stem!r} fits both {found[0]} and {found[1]}. Add its suffix.")
        return found[0] if found else None

    def _is_inside(self, path: str) -> bool:
        return (os.path.abspath(path) + os.sep).startswith(self._inside)

    def _listing(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for name in os.listdir(folder) if os.path.isdir(folder) else ():
                listing.setdefault(folded(name), []).append(name)
        return self._listings[folder]


def _may_be_a_copy(inside: pathlib.Path, outside: pathlib.Path) -> bool:
    return inside.is_dir() or inside.stat().st_size == outside.stat().st_size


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
