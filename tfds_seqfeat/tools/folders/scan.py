"""Lists a folder's images in natural order, reading only their headers."""

from __future__ import annotations

import dataclasses
import re
import unicodedata
from collections.abc import Iterator

import tqdm
from etils import epath

from tfds_seqfeat import limits
from tfds_seqfeat.codecs import files

_SYSTEM_NAMES = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"}
# A file with such a name that is no readable image is a bad file, not a stray one.
_IMAGE_SUFFIXES = re.compile(
    r"\.(jpe?g|jfif|mpo|a?png|webp|gif|bmp|tiff?|p[bgpn]m|avif"
    r"|hei[cf]|jp2|j2k|jxl|tga|exr|dng|dcm|psd)",
    re.I,
)
# Above the sequences there may be a split, a field, a label and the example.
_MOST_FOLDERS = limits.MAX_SEQUENCE_DEPTH + 4


@dataclasses.dataclass(frozen=True)
class File:
    """An image file. `channels` is 0 if its header cannot be read."""

    path: str
    name: str
    channels: int = 0
    dtype: str = "uint8"

    @property
    def stem(self) -> str:
        stem, dot, suffix = self.name.rpartition(".")
        return stem if _IMAGE_SUFFIXES.fullmatch(dot + suffix) else self.name

    def files(self, depth: int = 0) -> Iterator[tuple[int, File]]:
        yield depth, self


@dataclasses.dataclass(frozen=True)
class Folder:
    path: str
    name: str
    entries: tuple[File | Folder, ...]

    @property
    def stem(self) -> str:
        return self.name

    def files(self, depth: int = 0) -> Iterator[tuple[int, File]]:
        """Every image below, with how many folders deep it lies."""
        for entry in self.entries:
            yield from entry.files(depth + 1)


Node = File | Folder


def has_images(node: Node) -> bool:
    return any(node.files())


def scan(root: epath.Path, output: epath.Path, progress: bool) -> tuple[Folder, list[str]]:
    """The tree, without the `output` directory, and the paths of the files that are no images."""
    others: list[str] = []

    def folder(path: epath.Path, depth: int) -> Folder:
        if depth > _MOST_FOLDERS:
            raise ValueError(
                f"{path} lies over {_MOST_FOLDERS} folders deep, and sequences nest at most "
                f"{limits.MAX_SEQUENCE_DEPTH} deep. Flatten the folders, or remove a link loop."
            )
        entries: list[Node] = []
        for child in path.iterdir():
            if child.name.startswith(".") or child.name.casefold() in _SYSTEM_NAMES:
                continue
            if not child.is_dir():
                if not child.exists():
                    raise FileNotFoundError(f"{child} is a link to nothing. Mend or remove it.")
                bar.update()
                file = _file(child)
                entries.append(file) if file else others.append(str(child))
            elif child.resolve() != output:
                entries.append(folder(child, depth + 1))
        return Folder(str(path), _name(path), tuple(sorted(entries, key=natural)))

    with tqdm.tqdm(
        desc="Reading headers", unit=" files", disable=None if progress else True, leave=False
    ) as bar:
        return folder(root, 0), sorted(others)


def natural(node: Node) -> tuple[list[tuple[str, float]], str]:
    """`2.png` comes before `10.png`, whatever the letter case, and `0.25.png` before `0.5.png`."""
    if re.fullmatch(r"\d+\.\d+", node.stem):
        return [("", float(node.stem))], node.name
    parts = re.findall(r"(\D*)(\d*)", node.stem.casefold())
    return [(text, int(digits or -1)) for text, digits in parts], node.name


def _name(path: epath.Path) -> str:
    """macOS stores accents apart from their letters; bytes that are not UTF-8 become escapes."""
    name = path.name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", name)


def _file(path: epath.Path) -> File | None:
    try:
        with path.open("rb") as stream:
            start = stream.read(32)
            stream.seek(0)
            found = files.samples(files.open_image(stream), start)
            return File(str(path), _name(path), found.channels, found.dtype)
    except Exception:  # Whatever the cause, the build meets it again and reports it.
        return File(str(path), _name(path)) if _IMAGE_SUFFIXES.fullmatch(path.suffix) else None
