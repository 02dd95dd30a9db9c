"""Reads fields, labels and examples from the tree of each split and field."""

import dataclasses
import os
from collections.abc import Collection, Iterable, Iterator, Mapping

import tensorflow_datasets as tfds

from tfds_seqfeat.codecs.encode import Storing
from tfds_seqfeat.tools.folders.alignment import Slots, aligned, aligned_groups, each_slot
from tfds_seqfeat.tools.folders.fields import ImageField, image_field
from tfds_seqfeat.tools.folders.scan import File, Folder, Node, has_images, in_order
from tfds_seqfeat.tools.folders.trees import Trees, subfolders

# An example's file or folder in one tree, after its class if there are labels.
Entry = tuple[str | None, Node]


@dataclasses.dataclass(frozen=True)
class Example:
    """One example.

    Attributes:
        key: What tells it from the others of its split.
        name: Its `name` feature.
        label: Its class.
        nodes: Each field's file or folder, unless that field's tree lacks the example.
        slots: Each field's files, aligned with those of the other fields.
    """

    key: str
    name: str
    label: str | None
    nodes: dict[str, Node] = dataclasses.field(default_factory=dict, repr=False)
    slots: dict[str, Slots] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Layout:
    """What a folder becomes.

    Attributes:
        fields: The fields of images.
        groups: The fields' names. Those of one group are aligned.
        classes: The names of the labels.
        splits: The examples of each split.
        not_classes: The folders beside the classes that hold files, but no image.
        unpaired: What is wrong with each example that lacks a file, and so is left out.
    """

    fields: dict[str, ImageField]
    groups: list[list[str]]
    classes: list[str]
    splits: dict[str, list[Example]]
    not_classes: list[str]
    unpaired: list[str]

    def features(self) -> tfds.features.FeaturesDict:
        features = {name: field.feature() for name, field in self.fields.items()}
        if self.classes:
            features["label"] = tfds.features.ClassLabel(names=self.classes)
        return tfds.features.FeaturesDict({"name": tfds.features.Text(), **features})

    def examples(self) -> Iterator[Example]:
        return (example for split in self.splits.values() for example in split)

    def slots(self, field: str) -> Iterator[tuple[File | None, int]]:
        """Yields what `each_slot` does, for one field of all examples."""
        for example in self.examples():
            yield from each_slot(example.slots[field], self.fields[field].depth)

    def is_aligned(self, field: str) -> bool:
        return [field] not in self.groups


def read_layout(
    trees: Trees, masks: Collection[str], labels: bool, storing: Storing, channels: int | None
) -> Layout:
    """`masks` names fields as `trees` does, in any letter case."""
    parallel = all(field for _, field in trees)
    classes, not_classes = _classes(trees.values()) if labels else ({}, [])
    entries = {place: _entries(tree, classes if labels else None) for place, tree in trees.items()}
    fields, names = {}, {}
    for field in sorted({field for _, field in trees}):
        chosen = image_field(
            field or "The dataset",
            [node for (_, of), part in entries.items() if of == field for _, node in part],
            is_mask=field.casefold() in map(str.casefold, masks),
            parallel=parallel,
            storing=storing,
            channels=channels,
        )
        names[field] = field or ("images" if chosen.depth else "image")
        fields[names[field]] = chosen
    if taken := fields.keys() & {"name", *(["label"] if labels else [])}:
        raise ValueError(f"Every example has a {taken.pop()!r} already. Rename that field.")
    depths = {name: field.depth for name, field in fields.items()}
    splits, unpaired = {}, list[str]()
    for split in dict.fromkeys(split for split, _ in trees):
        by_field = {names[field]: part for (of, field), part in entries.items() if of == split}
        examples, lacking = _paired(_examples(by_field, depths, parallel), by_field, depths)
        unpaired += lacking
        if examples:
            splits[split] = examples
    everything = [example for split in splits.values() for example in split]
    groups = aligned_groups([example.nodes for example in everything], depths)
    for example in everything:
        for group in groups:
            example.slots.update(aligned({f: example.nodes.get(f) for f in group}, depths))
    return Layout(fields, groups, list(classes.values()), splits, not_classes, unpaired)


def _classes(trees: Iterable[Folder]) -> tuple[dict[str, str], list[str]]:
    """Gives the classes by their name in lower case, and the paths of the folders that are none.

    An empty folder is a class, so that labels do not shift when it gets its first image.
    """
    folders = [entry for tree in trees for entry in tree.entries if isinstance(entry, Folder)]
    kept = in_order(folder for folder in folders if has_images(folder) or not folder.has_others)
    classes = {_class_name(folder).casefold(): _class_name(folder) for folder in kept}
    return classes, [
        folder.path for folder in folders if _class_name(folder).casefold() not in classes
    ]


def _class_name(folder: Node) -> str:
    """TFDS keeps the names in a text file, a line each."""
    return " ".join(folder.name.split()) or "_"


def _entries(tree: Folder, classes: dict[str, str] | None) -> list[Entry]:
    if classes is None:
        return [(None, node) for node in tree.entries]
    folders = list(subfolders(tree, "a class").values())
    # A class may hold nothing but empty sequences, which are examples too.
    empty = (
        folder for folder in tree.entries if isinstance(folder, Folder) and not has_images(folder)
    )
    folders += [folder for folder in empty if _class_name(folder).casefold() in classes]
    return [
        (classes[_class_name(folder).casefold()], node)
        for folder in folders
        for node in folder.entries
    ]


def _examples(
    by_field: dict[str, list[Entry]], depths: Mapping[str, int], parallel: bool
) -> list[Example]:
    examples: dict[str, Example] = {}
    for field, entries in by_field.items():
        for label, node in entries:
            # A folder among single images holds none, or depths would differ.
            if isinstance(node, Folder) and not depths[field]:
                continue
            match = node.stem.casefold() if parallel else os.path.basename(node.path)
            key = ascii((label, match))
            example = examples.setdefault(key, Example(key, node.stem, label))
            if example.nodes.setdefault(field, node) is not node:
                raise ValueError(
                    f"{example.nodes[field].path} and {node.path} both match the name "
                    f"{node.stem!r}. Rename or remove one."
                )
    return list(examples.values())


def _paired(
    examples: list[Example], present: Collection[str], depths: Mapping[str, int]
) -> tuple[list[Example], list[str]]:
    """Sets apart the examples that lack a single image. A split may lack a whole field."""
    whole, faults = [], []
    for example in examples:
        if lacking := [f for f in present if not depths[f] and f not in example.nodes]:
            there = next(iter(example.nodes.values())).path
            faults.append(f"{there} has no file of the same name in {lacking[0]!r}.")
        else:
            whole.append(example)
    return whole, faults
