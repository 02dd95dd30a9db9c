"""Reads splits, fields, labels and examples from a tree of folders."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from tfds_seqfeat.features import sequence
from tfds_seqfeat.features.image import Image, Mask
from tfds_seqfeat.tools.folders.scan import File, Folder, Node, has_images, natural

_SPLITS = ("train", "test", "val", "validation")

# An example's file or folder in one tree, after its class if there are labels.
Entry = tuple[str | None, Node]


@dataclasses.dataclass(frozen=True)
class Example:
    """`nodes` holds each field's file or folder, unless that field's tree lacks the example."""

    key: str
    name: str
    label: str | None
    nodes: dict[str, Node]


@dataclasses.dataclass(frozen=True)
class ImageField:
    """`named` says that each element keeps its file's name."""

    connector: Image
    depth: int
    named: bool

    def feature(self) -> Any:
        feature: Any = self.connector
        if self.named:
            feature = {"image": feature, "name": tfds.features.Text()}
        for _ in range(self.depth):
            feature = sequence.Sequence(feature)
        return feature


@dataclasses.dataclass(frozen=True)
class Layout:
    fields: dict[str, ImageField]
    classes: list[str]
    splits: dict[str, list[Example]]

    def features(self) -> tfds.features.FeaturesDict:
        features = {name: field.feature() for name, field in self.fields.items()}
        if self.classes:
            features["label"] = tfds.features.ClassLabel(names=self.classes)
        return tfds.features.FeaturesDict({"name": tfds.features.Text(), **features})


def read_layout(
    root: Folder, fields: bool | Sequence[str], masks: Collection[str], labels: bool
) -> Layout:
    if not has_images(root):
        raise ValueError(f"{root.path} holds no image file.")
    parallel = bool(fields or masks)
    trees = (
        _trees(root, fields, masks)
        if parallel
        else {(s, ""): t for s, t in (_splits(root) or {"train": root}).items()}
    )
    classes = _classes(trees.values()) if labels else {}
    entries = {place: _entries(tree, classes if labels else None) for place, tree in trees.items()}
    found, names = {}, {}
    for field in sorted({field for _, field in trees}):
        nodes = [node for (_, of), part in entries.items() if of == field for _, node in part]
        image_field = _field(nodes, field in map(str.casefold, masks), parallel)
        names[field] = field or ("images" if image_field.depth else "image")
        found[names[field]] = image_field
    if taken := found.keys() & {"name", *(["label"] if labels else [])}:
        raise ValueError(f"Every example has a {taken.pop()!r} already. Rename that folder.")
    splits = {}
    for split in dict.fromkeys(split for split, _ in trees):
        by_field = {names[field]: part for (of, field), part in entries.items() if of == split}
        if examples := _examples(by_field, found, parallel):
            splits[split] = examples
    return Layout(found, list(classes.values()), splits)


def _trees(
    root: Folder, fields: bool | Sequence[str], masks: Collection[str]
) -> dict[tuple[str, str], Folder]:
    """Parallel trees by split and field. Splits may lie above the fields or below them."""
    trees = {}
    for split, folder in (_splits(root) or {"": root}).items():
        wanted = (
            None if isinstance(fields, bool) else {name.casefold() for name in (*fields, *masks)}
        )
        for field, tree in _subfolders(folder, "a field", wanted).items():
            parts = {split: tree} if split else _splits(tree) or {"train": tree}
            trees.update({(name, field): part for name, part in parts.items()})
    present = sorted({field for _, field in trees})
    for name in (*masks, *(() if isinstance(fields, bool) else fields)):
        if name.casefold() not in present:
            top = next(iter(_splits(root).values()), root)
            there = [entry.name for entry in top.entries]
            raise ValueError(f"{top.path} has no folder of images named {name!r}. It has {there}.")
    return trees


def _subfolders(
    folder: Folder, role: str, wanted: Collection[str] | None = None
) -> dict[str, Folder]:
    """The folders with images, by their name in lower case."""
    found: dict[str, Folder] = {}
    for entry in folder.entries:
        key = entry.name.casefold()
        if not has_images(entry) or (wanted is not None and key not in wanted):
            continue
        if isinstance(entry, File):
            raise ValueError(
                f"{entry.path} is a file where each entry is {role}. Move it into one."
            )
        if found.setdefault(key, entry) is not entry:
            raise ValueError(
                f"{found[key].path} and {entry.path} differ only in letter case. Merge them."
            )
    return found


def _splits(folder: Folder) -> dict[str, Folder]:
    splits = _subfolders(folder, "a split", _SPLITS)
    other = next(
        (e for e in folder.entries if e.name.casefold() not in splits and has_images(e)), None
    )
    if splits and other:
        raise ValueError(
            f"{next(iter(splits.values())).path} is a split, but {other.path} beside it is not one "
            f"of {_SPLITS}. Move it into a split, or rename one of the two."
        )
    return splits


def _classes(trees: Iterable[Folder]) -> dict[str, str]:
    """Class names by their lower case, in natural order. An empty folder is a class too."""
    folders = [entry for tree in trees for entry in tree.entries if isinstance(entry, Folder)]
    return {
        _class_name(folder).casefold(): _class_name(folder)
        for folder in sorted(folders, key=natural)
    }


def _class_name(folder: Folder) -> str:
    """TFDS keeps the names in a text file, a line each."""
    return " ".join(folder.name.split()) or "_"


def _entries(tree: Folder, classes: dict[str, str] | None) -> list[Entry]:
    if classes is None:
        return [(None, node) for node in tree.entries]
    folders = _subfolders(tree, "a class").values()
    return [(classes[_class_name(one).casefold()], node) for one in folders for node in one.entries]


def _field(nodes: Sequence[Node], is_mask: bool, parallel: bool) -> ImageField:
    found = [pair for node in nodes for pair in node.files()]
    depth, first = found[0]
    if odd := next((file for at, file in found if at != depth), None):
        raise ValueError(
            f"{first.path} and {odd.path} lie at different depths, but each level of folders is "
            f"one level of sequence. Move one, or make parallel trees fields (--fields)."
        )
    channels = {file.channels for _, file in found}
    dtype = np.result_type(*{file.dtype for _, file in found})
    if is_mask:
        connector: Image = Mask(dtype=dtype if dtype.kind in "ui" else np.int64)
    else:
        count = (3 if channels & {3, 4} else 1) + bool(channels & {2, 4})
        dtype = dtype if dtype in Image.DTYPES else np.dtype(np.float32)
        connector = Image(shape=(None, None, max(count, *channels)), dtype=dtype)
    return ImageField(connector, depth, named=parallel and depth > 0)


def _examples(
    by_field: dict[str, list[Entry]], fields: dict[str, ImageField], parallel: bool
) -> list[Example]:
    examples: dict[str, Example] = {}
    for field, entries in by_field.items():
        for label, node in entries:
            if isinstance(node, Folder) and not fields[field].depth:
                continue  # It holds no image, or depths would differ.
            match = node.stem.casefold() if parallel else node.path.rpartition("/")[2]
            key = ascii((label, match))
            example = examples.setdefault(key, Example(key, node.stem, label, {}))
            if example.nodes.setdefault(field, node) is not node:
                raise ValueError(
                    f"{example.nodes[field].path} and {node.path} both match the name "
                    f"{node.stem!r}. Rename or remove one."
                )
    for example in examples.values():
        for field in fields.keys() - example.nodes.keys():
            if not fields[field].depth:
                there = next(iter(example.nodes.values())).path
                raise ValueError(
                    f"{there} has no file of the same name in {field!r}. Add one, or remove it."
                )
    return list(examples.values())
