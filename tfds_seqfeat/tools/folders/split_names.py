"""Says which folder names stand for splits, and what those splits are called."""

import collections
import re
from collections.abc import Collection

# One of these is a split even beside folders that are not. The others may be classes or clips.
SURE_SPLITS = ("train", "test", "val", "validation")
_SPLIT = re.compile(r"(train|test)(?:ing)?|(val|valid|validation|eval|evaluation|dev)")
_YEAR = re.compile(r"[_-]?(19|20)\d\d$")


def is_split(name: str) -> bool:
    return _short_name(name) is not None


def split_words(name: str) -> list[str]:
    """Gives the words of a name that stand for splits, as `train` does in `train_labels`."""
    return list(filter(is_split, re.split(r"[\W_]+", name)))


def split_names(folders: Collection[str]) -> dict[str, str]:
    """Maps each folder's name to its split's: `training` and `train2017` are both `train`.

    Folders that would then share a name, such as `train2014` and `train2017`, keep their own.
    """

    def own(folder: str) -> str:
        return re.sub(r"[^a-z0-9]+", "_", folder.casefold())

    def short(folder: str) -> str:
        return _short_name(folder) or own(folder)

    uses = collections.Counter(map(short, {folder.casefold() for folder in folders}))
    names = {
        folder: short(folder) if uses[short(folder)] == 1 else own(folder) for folder in folders
    }
    if "all" in names.values():
        raise ValueError("TFDS keeps the split name 'all' for itself. Rename that folder.")
    return names


def _short_name(folder: str) -> str | None:
    found = _SPLIT.fullmatch(_YEAR.sub("", folder.casefold()))
    return (found[1] or found[2]) if found else None
