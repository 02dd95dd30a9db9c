"""The formats that `build` knows, and which of them a folder has."""

import pathlib
from typing import Protocol

from tfds_seqfeat.tools.importers.coco import importer as coco
from tfds_seqfeat.tools.importers.imported import Imported, Request
from tfds_seqfeat.tools.importers.lerobot import importer as lerobot
from tfds_seqfeat.tools.importers.table import importer as table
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


def chosen(request: Request, named: str | None, has_options_for_files: bool) -> str:
    """Gives the format that the user names or implies, or else the one that the layout shows."""
    if named not in (None, *NAMES):
        raise ValueError(f"format must be one of {NAMES}, but is {named!r}.")
    reasons = {named: f"--format {named}"} if named else {}
    if has_options_for_files:
        reasons.setdefault(FILES, "--labels, --fields or --mask")
    if request.table or request.file_column:
        reasons.setdefault("table", "--table or --file-column")
    if len(reasons) > 1:
        given = " and ".join(f"{reason} (for {name})" for name, reason in reasons.items())
        raise ValueError(f"{given} do not go together. Leave one out.")
    if reasons:
        return next(iter(reasons))
    signs = {name: sign for name in IMPORTERS if (sign := IMPORTERS[name].sign(request.root))}
    if len(signs) > 1:
        found = ", ".join(f"{name} ({sign})" for name, sign in signs.items())
        raise ValueError(
            f"{request.root} has annotations in several formats: {found}. Choose with --format, "
            f"or give --format files to take the images alone."
        )
    return next(iter(signs), FILES)


def read(name: str, request: Request) -> Imported:
    return IMPORTERS[name].read(request)
