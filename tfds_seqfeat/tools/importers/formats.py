"""The formats that `build` knows, and which of them a folder has."""

import contextlib
import pathlib
import re
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from tfds_seqfeat.tools.folders.headers import MEDIA_SUFFIXES
from tfds_seqfeat.tools.importers.coco import importer as coco
from tfds_seqfeat.tools.importers.imported import Imported, Request
from tfds_seqfeat.tools.importers.lerobot import importer as lerobot
from tfds_seqfeat.tools.importers.places import Places
from tfds_seqfeat.tools.importers.table import importer as table
from tfds_seqfeat.tools.importers.unread import refuse_unread
from tfds_seqfeat.tools.importers.voc import corners as voc_corners
from tfds_seqfeat.tools.importers.voc import importer as voc
from tfds_seqfeat.tools.importers.yolo import importer as yolo


class Importer(Protocol):
    def sign(self, root: pathlib.Path) -> pathlib.Path | None: ...

    def read(self, request: Request) -> Imported: ...


IMPORTERS: dict[str, Importer] = {
    "coco": coco,
    "yolo": yolo,
    "voc": voc,
    "table": table,
    "lerobot": lerobot,
}
FILES = "files"
NAMES = (*IMPORTERS, FILES)
CORNERS = tuple(voc_corners.ADDED)
# The paths of the images that come with a format, but that nobody expects in the dataset.
_SPARE = {
    "coco": r"(^|/)(annotations|(train|val|test|unlabeled)20\d\d|(panoptic|stuff)_\w+)/",
    "yolo": r"(^|/)runs/|\.npy$",
    "voc": r"(^|/)segmentation(class|object)",
    "lerobot": r".",  # Its examples are episodes, and a loose picture is none.
}


class Choice(NamedTuple):
    """A format, and the file that showed it, if the user did not name it."""

    name: str
    sign: pathlib.Path | None = None

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Adds to a refusal why the folder was read in this format."""
        try:
            yield
        except ValueError as error:
            if self.sign is None:
                raise
            raise ValueError(
                f"{error}\nThe folder was read as {self.name} because of {self.sign}. If that is "
                f"wrong, name another --format (format=): --format files takes it as plain files."
            ) from None


def chosen(request: Request, named: str | None, has_options_for_files: bool) -> Choice:
    """Gives the format that the user names or implies, or else the one that the layout shows."""
    if named not in (None, *NAMES):
        raise ValueError(f"format must be one of {NAMES}, but is {named!r}.")
    if request.corners not in (None, *CORNERS):
        raise ValueError(f"corners must be one of {CORNERS}, but is {request.corners!r}.")
    reasons = {named: f"--format {named}"} if named else {}
    if has_options_for_files:
        reasons.setdefault(FILES, "--labels, --fields or --mask")
    if request.table or request.file_column:
        reasons.setdefault("table", "--table or --file-column")
    if request.corners:
        reasons.setdefault("voc", "--corners")
    if len(reasons) > 1:
        given = " and ".join(f"{reason} (for {name})" for name, reason in reasons.items())
        raise ValueError(f"{given} do not go together. Leave one out.")
    if reasons:
        return Choice(next(iter(reasons)))
    signs = {name: sign for name in IMPORTERS if (sign := IMPORTERS[name].sign(request.root))}
    if len(signs) > 1:
        found = ", ".join(f"{name} ({sign})" for name, sign in signs.items())
        raise ValueError(
            f"{request.root} has annotations in several formats: {found}. Choose with --format, "
            f"or give --format files to take it as plain files."
        )
    if not signs:
        refuse_unread(request.root)
    return Choice(*next(iter(signs.items()), (FILES, None)))


def read(choice: Choice, request: Request, skip_bad: bool) -> Imported:
    imported = IMPORTERS[choice.name].read(request)
    # Faults that stop the build come first, since they may be why images are left out.
    if choice.sign and (skip_bad or not imported.faults):
        _refuse_leaving_out(choice.name, request.root, imported)
    return imported


def _refuse_leaving_out(name: str, root: pathlib.Path, imported: Imported) -> None:
    """A format that nobody named must not cost the folder an image."""
    media = [path for path in Places(root).files(root) if MEDIA_SUFFIXES.fullmatch(path.suffix)]
    unused = set(media).difference(imported.files)
    spare = {
        path
        for path in unused
        if name in _SPARE and re.search(_SPARE[name], path.relative_to(root).as_posix().lower())
    }
    left_out, total = unused - spare, len(media) - len(spare)
    # A fault may stand for an image, and is reported anyway.
    if len(left_out) > len(imported.faults):
        raise ValueError(
            f"{len(left_out):,} of the {total:,} images and videos in {root} would be left out, "
            f"such as {min(left_out)}. If you want that, give --format {name} (format={name!r})."
        )
