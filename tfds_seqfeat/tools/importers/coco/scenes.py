"""Joins what the COCO files of one split say of each photo."""

import collections
import dataclasses
import math
import pathlib

import numpy as np

from tfds_seqfeat.tools.importers.coco import masks as coco_masks
from tfds_seqfeat.tools.importers.coco.categories import Category, read_categories
from tfds_seqfeat.tools.importers.coco.json_file import (
    Fields,
    Id,
    JsonFile,
    Place,
    identifier,
    refusal,
)
from tfds_seqfeat.tools.importers.coco.layout import Source
from tfds_seqfeat.tools.importers.places import Places

# Two files may give the corners of one box this many pixels apart.
_ROUNDING = 2
# LVIS says of each photo which categories it lacks, and which are labelled only in part.
_CATEGORY_LISTS = ("neg_category_ids", "not_exhaustive_category_ids")


@dataclasses.dataclass(slots=True)
class Instance:
    """One object. Its box is XYXY, and what the files do not give is None."""

    place: Place
    category: Category
    box: tuple[float, float, float, float]
    segmentation: coco_masks.Segmentation | None
    keypoints: np.ndarray | None
    area: float | None
    is_crowd: bool | None

    def complete_with(self, other: Instance) -> None:
        """Takes what it lacks from the same object in another file."""
        if math.dist(self.box, other.box) > _ROUNDING:
            raise ValueError(
                f"it has the id and category of {self.place}, but another box. Correct one, or "
                f"give each its own id."
            )
        if self.keypoints is None and other.keypoints is not None:
            self.keypoints, self.category = other.keypoints, other.category
        for name in ("segmentation", "area", "is_crowd"):
            if getattr(self, name) is None:
                setattr(self, name, getattr(other, name))


@dataclasses.dataclass(slots=True)
class Scene:
    """A photo with its annotations. `size` is the height and width that are stated, if any."""

    place: Place
    id: Id
    file_name: str
    path: pathlib.Path
    size: tuple[int, int] | None
    category_lists: dict[str, list[int]]
    objects: list[Instance] = dataclasses.field(default_factory=list)
    captions: list[str] = dataclasses.field(default_factory=list)
    listed_by: dict[str, pathlib.Path] = dataclasses.field(default_factory=dict)


class Split:
    """The scenes of the files that have been added.

    Attributes:
        categories: Those of each file.
        faults: What is wrong with entries of those files.
    """

    def __init__(self, places: Places) -> None:
        self._places = places
        # A file may list one photo several times, so the key says which time it is.
        self._scenes: dict[tuple[pathlib.Path, int], Scene] = {}
        self._refused: set[str] = set()
        self.categories: list[list[Category]] = []
        self.faults: list[str] = []

    def scenes(self) -> list[Scene]:
        """Leaves out those of which any file has a fault."""
        return [scene for scene in self._scenes.values() if scene.file_name not in self._refused]

    def add(self, source: Source) -> None:
        file = JsonFile(source.path)
        sections = file.read()
        annotations = sections["annotations"]
        if annotations and "segments_info" in annotations[0]:
            raise ValueError(
                f"{file.path} is in COCO's panoptic format, which is not imported. Move it away, "
                f"and give a file of instances."
            )
        categories = read_categories(file, sections["categories"])
        self.categories.append(list(categories.values()))
        scenes = self._add_images(source, file, sections["images"])
        annotations.reverse()
        for position in range(len(annotations)):
            fields, scene = annotations.pop(), None  # Each gives its memory to its `Instance`.
            place = Place(file, "annotations", position, fields.get("id"))
            try:
                image_id = identifier(fields, "image_id")
                if str(image_id) not in scenes:
                    raise ValueError(f"no image has the id {image_id!r}. Add it to 'images'.")
                if scene := scenes[str(image_id)]:
                    _annotate(scene, fields, place, categories)
            except ValueError as error:
                self._refuse(scene, place, error)
        for scene in scenes.values():
            if scene and scene.place.file is not file:
                self._join_objects(scene, file)

    def _refuse(self, scene: Scene | None, place: Place, error: ValueError) -> None:
        self.faults.append(f"{place}: {error}")
        if scene:
            self._refused.add(scene.file_name)

    def _join_objects(self, scene: Scene, latest: JsonFile) -> None:
        """Makes one object of those that have one id and category in different files."""
        earlier: dict[tuple[str, str], list[Instance]] = collections.defaultdict(list)
        objects, scene.objects = scene.objects, []
        for instance in objects:
            alike = earlier[str(instance.place.id), instance.category.name]
            if instance.place.file is not latest:
                alike.append(instance)
            elif alike:
                try:
                    alike.pop(0).complete_with(instance)
                except ValueError as error:
                    self._refuse(scene, instance.place, error)
                continue
            scene.objects.append(instance)

    def _add_images(
        self, source: Source, file: JsonFile, images: list[Fields]
    ) -> dict[str, Scene | None]:
        """Gives the scene of each id, or None where the entry has a fault."""
        folders = source.photo_folders(self._places)
        scenes: dict[str, Scene | None] = {}
        listings: collections.Counter[pathlib.Path] = collections.Counter()
        faults: list[tuple[Place, str]] = []
        for position, fields in enumerate(images):
            place = Place(file, "images", position, fields.get("id"))
            try:
                key = str(identifier(fields, "id"))
                is_repeated, earlier = key in scenes, scenes.setdefault(key, None)
                found = self._scene(fields, place, folders)
                if is_repeated:
                    if earlier is None or earlier.path != found.path:
                        raise ValueError("another image has this id too. Give each its own.")
                    continue
            except ValueError as error:
                if (name := str(_file_name(fields))) not in self._refused:
                    faults.append((place, str(error)))
                    self._refused.add(name)
                if namesake := scenes.get(str(fields.get("id"))):
                    self._refused.add(namesake.file_name)
                continue
            listings[found.path] += 1
            scene = scenes[key] = self._scenes.setdefault((found.path, listings[found.path]), found)
            if (other := scene.listed_by.setdefault(source.kind, file.path)) != file.path:
                raise ValueError(
                    f"{other} and {file.path} both label {scene.path} for one split. Move the one "
                    f"that you do not want away."
                )
        if len(images) > 1 and faults and not any(scenes.values()):
            place, cause = faults[0]
            whole = (
                f"None of its {len(images):,} images can be used. If you do not have this split's "
                f"photos, move its JSON files away."
            )
            faults = [(place, f"{cause} {whole}")]
        self.faults += [f"{place}: {cause}" for place, cause in faults]
        return scenes

    def _scene(self, fields: Fields, place: Place, folders: list[pathlib.Path]) -> Scene:
        name = _file_name(fields)
        if not isinstance(name, str) or not name:
            raise refusal(fields, "file_name", "the photo's path")
        path = self._places.locate(name, folders)
        if path is None:
            raise ValueError(
                f"the photo {name!r} is missing from {' and '.join(map(str, folders))}. Add it, or "
                f"remove its entry."
            )
        height, width = (round(_number(fields, side) or 0) for side in ("height", "width"))
        size = (height, width) if height and width else None
        lists = {key: _whole_numbers(fields, key) for key in _CATEGORY_LISTS if key in fields}
        return Scene(place, identifier(fields, "id"), name, path, size, lists)


def _file_name(fields: Fields) -> object:
    """LVIS gives only an address, which ends in a photo's folder and name in COCO's download."""
    if "file_name" not in fields and isinstance(url := fields.get("coco_url"), str):
        return "/".join(url.split("/")[-2:])
    return fields.get("file_name")


def _whole_numbers(fields: Fields, key: str) -> list[int]:
    numbers = fields[key] or []
    if not isinstance(numbers, list) or any(type(number) is not int for number in numbers):
        raise refusal(fields, key, "a list of whole numbers")
    return numbers


def _annotate(scene: Scene, fields: Fields, place: Place, categories: dict[str, Category]) -> None:
    if "caption" in fields:
        if not isinstance(fields["caption"], str):
            raise refusal(fields, "caption", "a text")
        scene.captions.append(fields["caption"])
        if not fields.get("bbox"):
            return
    scene.objects.append(_instance(fields, place, categories))


def _instance(fields: Fields, place: Place, categories: dict[str, Category]) -> Instance:
    category_id = identifier(fields, "category_id")
    category = categories.get(str(category_id))
    if category is None:
        raise ValueError(f"no category has the id {category_id!r}. Add it to 'categories'.")
    category.is_used = True
    crowd = _number(fields, "iscrowd")
    return Instance(
        place,
        category,
        _box(fields),
        coco_masks.segmentation_of(fields),
        _keypoints(fields, category),
        _number(fields, "area"),
        None if crowd is None else bool(crowd),
    )


def _box(fields: Fields) -> tuple[float, float, float, float]:
    try:
        match fields.get("bbox"):
            case list(numbers):
                x, y, width, height = map(float, numbers)
                if math.isfinite(x + y + width + height):
                    return x, y, x + width, y + height
    except TypeError, ValueError, OverflowError:
        pass
    raise refusal(fields, "bbox", "[x, y, width, height] in pixels")


def _keypoints(fields: Fields, category: Category) -> np.ndarray | None:
    points = fields.get("keypoints")
    is_flat = isinstance(points, np.ndarray) and points.ndim == 1
    if points is None or (is_flat and not len(points)):
        return None
    if is_flat and not category.keypoints:  # The category names none, so they go by number.
        category.keypoints = [str(row) for row in range(len(points) // 3)]
    if not is_flat or len(points) != 3 * len(category.keypoints) or not np.isfinite(points).all():
        expected = f"x, y and a visibility for each of {len(category.keypoints)} keypoints"
        raise refusal(fields, "keypoints", f"{expected} of {category.name!r}")
    return points


def _number(fields: Fields, key: str) -> float | None:
    if fields.get(key) is None:
        return None
    try:
        if math.isfinite(number := float(fields[key])):
            return number
    except TypeError, ValueError, OverflowError:
        pass
    raise refusal(fields, key, "a number")
