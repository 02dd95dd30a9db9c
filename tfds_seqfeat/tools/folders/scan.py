"""Lists a folder's images and videos in order, reading only their headers."""

import dataclasses
import os
import pathlib
import unicodedata
from collections.abc import Callable, Iterable, Iterator

import tqdm

from tfds_seqfeat import limits
from tfds_seqfeat.tools.folders import order
from tfds_seqfeat.tools.folders.headers import MEDIA_SUFFIXES, FileHeader, read_header

_SYSTEM_NAMES = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r", "__pycache__"}
# Above the sequences there may be a split, a field, a label and the example.
_MOST_FOLDERS = limits.MAX_SEQUENCE_DEPTH + 4


@dataclasses.dataclass(frozen=True, slots=True)
class File:
    """An image or a video.

    Attributes:
        path: Where it lies.
        name: The last part of its path, as text that can be stored.
        stem: What orders it and matches it with others: by default, its name without the suffix.
        header: What its header says.
        state: Its size and times, which change whenever it does.
    """

    path: str
    name: str
    stem: str
    header: FileHeader
    state: tuple[int, int, int]

    def files(self, depth: int = 0) -> Iterator[tuple[int, File]]:
        yield depth, self


@dataclasses.dataclass(frozen=True, slots=True)
class Folder:
    """`has_others` says that files which are no images lie in it, or somewhere below."""

    path: str
    name: str
    entries: tuple[File | Folder, ...]
    has_others: bool = False

    @property
    def stem(self) -> str:
        return self.name

    def files(self, depth: int = 0) -> Iterator[tuple[int, File]]:
        """Yields every image below, with how many folders deep it lies."""
        for entry in self.entries:
            yield from entry.files(depth + 1)


Node = File | Folder


@dataclasses.dataclass(frozen=True)
class Scan:
    """A folder's tree, and the paths of the files that are no images or were not wanted."""

    tree: Folder
    others: list[str]
    unwanted: list[str]


def is_system_file(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _SYSTEM_NAMES


def has_images(node: Node) -> bool:
    return any(node.files())


def in_order(nodes: Iterable[Node]) -> tuple[Node, ...]:
    nodes = list(nodes)
    key = order.sort_key([node.stem for node in nodes])
    return tuple(sorted(nodes, key=lambda node: (key(node.stem), node.name)))


def with_paths(folder: Folder, above: str = "") -> Iterator[tuple[str, File]]:
    """Yields each file with its path from the folder, joined by slashes."""
    for entry in folder.entries:
        if isinstance(entry, File):
            yield above + entry.name, entry
        else:
            yield from with_paths(entry, f"{above}{entry.name}/")


def scan(
    root: pathlib.Path, output: pathlib.Path, wanted: Callable[[str], bool], progress: bool
) -> Scan:
    """Leaves out the `output` directory. `wanted` is given each file's path from the root."""
    others: list[str] = []
    unwanted: list[str] = []

    def folder(path: str, name: str, above: str) -> Folder:
        if above.count("/") > _MOST_FOLDERS:
            raise ValueError(
                f"{path} lies over {_MOST_FOLDERS} folders deep, and sequences nest at most "
                f"{limits.MAX_SEQUENCE_DEPTH} deep. Flatten the folders, or remove a link loop."
            )
        entries: list[Node] = []
        others_before = len(others)
        for child in list(os.scandir(path)):
            if is_system_file(child.name):
                continue
            text = as_text(child.name)
            if child.is_dir():
                if os.path.realpath(child) != str(output):
                    entries.append(folder(child.path, text, f"{above}{text}/"))
                continue
            bar.update()
            if not wanted(above + text):
                unwanted.append(child.path)
            elif file := _file(child, text):
                entries.append(file)
            else:
                others.append(child.path)
        return Folder(path, name, in_order(entries), has_others=len(others) > others_before)

    with tqdm.tqdm(
        desc="Reading headers", unit=" files", disable=None if progress else True, leave=False
    ) as bar:
        return Scan(folder(str(root), as_text(root.name), ""), sorted(others), sorted(unwanted))


def as_text(name: str) -> str:
    """macOS stores accents apart from their letters; bytes that are not UTF-8 become escapes."""
    text = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", text)


def _file(entry: os.DirEntry[str], name: str) -> File | None:
    if not entry.is_file():  # Opening a named pipe or a device could wait for ever.
        if not os.path.exists(entry):
            raise FileNotFoundError(f"{entry.path} is a link to nothing. Mend or remove it.")
        return None
    stem, suffix = os.path.splitext(name)
    if (header := read_header(entry.path, suffix)) is None:
        return None
    status = entry.stat()
    state = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return File(entry.path, name, stem if MEDIA_SUFFIXES.fullmatch(suffix) else name, header, state)
