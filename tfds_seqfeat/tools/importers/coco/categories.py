"""Gives the categories of all of a folder's COCO files one numbering, and one list of keypoints."""

import collections
import dataclasses
import re
from collections.abc import Sequence

from tfds_seqfeat.tools.importers.coco.json_file import (
    Fields,
    Id,
    JsonFile,
    Place,
    identifier,
    refusal,
)
from tfds_seqfeat.tools.importers.objects import class_name, class_notes

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W_]")
_SIDE = re.compile(r"\b(left|right|l\b|r\b)")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


@dataclasses.dataclass(eq=False)
class Category:
    """A category of one file.

    Attributes:
        id: Its id in that file.
        name: Its name.
        keypoints: The names of its keypoints.
        is_heading: Whether it is the parent of all others, which Roboflow lists first.
        is_used: Whether an object has it.
    """

    id: Id
    name: str
    keypoints: list[str]
    is_heading: bool = False
    is_used: bool = False


def read_categories(file: JsonFile, entries: Sequence[Fields]) -> dict[str, Category]:
    """Gives a file's categories by their ids as text, since some tools write 7 as "7"."""
    categories: dict[str, Category] = {}
    parents = {class_name(str(fields.get("supercategory"))) for fields in entries[1:]}
    for position, fields in enumerate(entries):
        try:
            category = _category(fields)
            if categories.setdefault(str(category.id), category).name != category.name:
                raise ValueError("another category has this id too. Give each its own.")
        except ValueError as error:
            place = Place(file, "categories", position, fields.get("id"))
            raise ValueError(f"{place}: {error}") from None
        category.is_heading = fields.get("supercategory") == "none" and parents == {category.name}
    return categories


class Classes:
    """The dense labels. A name is one class in all files, whatever id each gives it.

    Only where one file has several categories of a name do their ids tell them apart.
    """

    def __init__(self, files: Sequence[Sequence[Category]]) -> None:
        every = [category for categories in files for category in categories]
        needs_headings = any(category.is_heading and category.is_used for category in every)
        kept = [[x for x in file if needs_headings or not x.is_heading] for file in files]
        counts = (collections.Counter(category.name for category in file) for file in kept)
        repeated = {name for count in counts for name in count if count[name] > 1}
        self.categories = [category for categories in kept for category in categories]
        self.headings = {category.name for category in every if category.is_heading}
        if needs_headings:
            self.headings.clear()

        def identity(category: Category) -> tuple[str, str]:
            return category.name, str(category.id) if category.name in repeated else ""

        first_ids: dict[tuple[str, str], Id] = {}
        for category in self.categories:
            first_ids.setdefault(identity(category), category.id)
        order = list(first_ids)
        if all(str(first).isdecimal() for first in first_ids.values()):
            order.sort(key=lambda key: int(first_ids[key]))
        numbers = {key: number for number, key in enumerate(order)}
        self.names = [name for name, _ in order]
        self.labels = {category: numbers[identity(category)] for category in self.categories}

    def notes(self) -> list[str]:
        notes = [
            f"Left out the category {name!r}, which only heads the others and has no objects"
            for name in sorted(self.headings)
        ]
        notes += class_notes("objects/label", self.names)
        pairs = {(str(category.id), label) for category, label in self.labels.items()}
        if not len(pairs) == len(self.names) == len({its_id for its_id, _ in pairs}):
            notes.append(
                "The files number their categories differently. `label` goes by the name, and "
                "`category_id` is each file's own"
            )
        return notes


class Skeleton:
    """Has a row for each name of a keypoint, in whichever categories it occurs."""

    def __init__(self, categories: Sequence[Category]) -> None:
        self.names = list(dict.fromkeys(name for x in categories for name in x.keypoints))
        rows = {name: row for row, name in enumerate(self.names)}
        self.rows = {x: [rows[name] for name in x.keypoints] for x in categories}

    def mirror(self) -> list[tuple[int, int]] | None:
        """Pairs names that differ only in their side, or gives None if they do not settle it."""
        spelled = [" ".join(_WORD.findall(name)).casefold() for name in self.names]
        mirrored = [_SIDE.sub(lambda side: _OTHER_SIDE[side[0]], name) for name in spelled]
        rows = {name: row for row, name in enumerate(spelled)}
        if len(rows) < len(spelled) or not rows.keys() >= set(mirrored):
            return None
        pairs = [(row, rows[other]) for row, other in enumerate(mirrored) if row < rows[other]]
        return pairs if pairs or len(spelled) == 1 else None


def _category(fields: Fields) -> Category:
    its_id, points = identifier(fields, "id"), fields.get("keypoints") or []
    if not isinstance(points, list):
        raise refusal(fields, "keypoints", "a list of names")
    names: dict[str, None] = {}
    for row, name in enumerate(map(str, points)):
        names[f"{name} ({row})" if name in names else name] = None
    given = fields.get("name")
    name = "" if given is None else class_name(str(given))
    return Category(its_id, name or str(its_id), list(names))
