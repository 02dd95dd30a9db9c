"""Finds the tree of each split and field, where the names of folders say which they are."""

from collections.abc import Collection, Sequence

from tfds_seqfeat.tools.folders.scan import File, Folder, has_images
from tfds_seqfeat.tools.folders.split_names import SURE_SPLITS, is_split, split_names

# Trees by their split and field. A dataset of one tree has the field "".
Trees = dict[tuple[str, str], Folder]


def single_tree(root: Folder) -> Trees:
    return {(split, ""): tree for split, tree in (_splits(root) or {"train": root}).items()}


def parallel_trees(root: Folder, take_all: bool, named: Sequence[str]) -> Trees:
    """Splits may lie above the fields or below them. Each of `named` must be there."""
    trees, splits = {}, _splits(root)
    wanted = None if take_all else {name.casefold() for name in named}
    for split, folder in (splits or {"": root}).items():
        for field, tree in subfolders(folder, "a field", wanted).items():
            parts = {split: tree} if split else _splits(tree) or {"train": tree}
            trees.update({(name, field): part for name, part in parts.items()})
    for name in named:
        if name.casefold() not in {field for _, field in trees}:
            top = next(iter(splits.values()), root)
            there = [entry.name for entry in top.entries]
            raise ValueError(f"{top.path} has no folder of images named {name!r}. It has {there}.")
    return trees


def subfolders(
    folder: Folder, role: str, wanted: Collection[str] | None = None
) -> dict[str, Folder]:
    """Gives the folders with images, by their name in lower case."""
    found: dict[str, Folder] = {}
    for entry in folder.entries:
        key = entry.name.casefold()
        if not has_images(entry) or (wanted is not None and key not in wanted):
            continue
        if isinstance(entry, File):
            raise ValueError(
                f"{entry.path} is a file where each entry is {role}. Move it into one, or say "
                f"which files to take with --fields NAME=PATTERN."
            )
        if found.setdefault(key, entry) is not entry:
            raise ValueError(
                f"{found[key].path} and {entry.path} differ only in letter case. Merge them."
            )
    return found


def _splits(folder: Folder) -> dict[str, Folder]:
    names = {entry.name.casefold() for entry in folder.entries if is_split(entry.name)}
    splits = subfolders(folder, "a split", names)
    other = next(
        (e for e in folder.entries if e.name.casefold() not in splits and has_images(e)), None
    )
    if other is None:
        return {name: splits[key] for key, name in split_names(splits).items()}
    if len(splits) > 1 or splits.keys() & SURE_SPLITS:
        raise ValueError(
            f"{next(iter(splits.values())).path} is a split, but {other.path} beside it is not. "
            f"Move it into a split or rename one of the two, or say which files to take with "
            f"patterns, such as --fields image='{{split}}/{{name}}.jpg' "
            f"mask='{{split}}_masks/{{name}}.png'."
        )
    return {}
