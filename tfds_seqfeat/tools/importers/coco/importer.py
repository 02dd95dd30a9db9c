"""Imports COCO's JSON: boxes, masks, keypoints and captions."""

import functools
import math
import pathlib
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow_datasets as tfds

from tfds_seqfeat.features import sequence
from tfds_seqfeat.features.image import Mask
from tfds_seqfeat.features.tensor import Tensor
from tfds_seqfeat.roles.points import Points
from tfds_seqfeat.tools.importers.coco import layout as coco_layout
from tfds_seqfeat.tools.importers.coco.categories import Classes, Skeleton
from tfds_seqfeat.tools.importers.coco.json_file import Id
from tfds_seqfeat.tools.importers.coco.masks import Size, mask_of
from tfds_seqfeat.tools.importers.coco.scenes import Instance, Scene, Split
from tfds_seqfeat.tools.importers.imported import Entry, Imported, Request
from tfds_seqfeat.tools.importers.objects import (
    box_notes,
    check_box,
    counted,
    flag_feature,
    objects_feature,
    refuse_relative,
)
from tfds_seqfeat.tools.importers.photos import Photo, Photos, is_photo
from tfds_seqfeat.tools.importers.places import Places
from tfds_seqfeat.tools.writing.later import Later

# Some folders have a JSON file beside each photo. Only this many are opened to recognise a folder.
_FILES_TO_TRY = 16


def sign(root: pathlib.Path) -> pathlib.Path | None:
    try:
        folders = coco_layout.json_files(Places(root))
        few = (path for paths in folders for path in paths[:_FILES_TO_TRY])
        return next(filter(coco_layout.is_coco, few), None)
    except OSError:
        return None


def read(request: Request) -> Imported:
    places, photos = Places(request.root, request.allow_outside), Photos(request)
    sources, unread = coco_layout.sources_by_split(places)
    opened: dict[str, list[tuple[Scene, Photo]]] = {}
    categories, files, faults = [], [], []
    for name, its_sources in sources.items():
        split = Split(places)
        for source in its_sources:
            split.add(source)
        scenes = split.scenes()
        categories += split.categories
        faults += split.faults
        files += [source.path for source in its_sources] + [scene.path for scene in scenes]
        bar = request.with_progress(scenes, f"Reading headers of {name}")
        opened[name] = _open_photos(bar, photos, places, faults)

    scenes = [scene for pairs in opened.values() for scene, _ in pairs]
    refuse_relative((x.place.file.path, x.box) for scene in scenes for x in scene.objects)
    schema = _Schema(scenes, Classes(categories))
    splits = {
        name: [
            Entry(_key(scene, request.root), functools.partial(schema.example, scene, photo))
            for scene, photo in pairs
        ]
        for name, pairs in opened.items()
        if pairs
    }
    notes = schema.notes + counted("Files of other tasks or formats that were not read", unread)
    if not faults:
        unlisted = _unlisted([scene.path for scene in scenes], places)
        notes += counted("Photos that no JSON file lists, which are left out", unlisted)
    notes += box_notes((scene.path.name, _boxes(scene.objects)) for scene in scenes)
    notes += [
        f"The split {name!r} has no objects: its files only list or describe its photos"
        for name in splits
        if schema.classes.names and not any(scene.objects for scene, _ in opened[name])
    ]
    return Imported(schema.features(photos), splits, list(dict.fromkeys(files)), faults, notes)


class _Field(NamedTuple):
    """A field of `objects`: its connector, and its value for an object on a photo of some size."""

    connector: object
    value: Callable[[Instance, Size], object]


class _Schema:
    """Has the fields that any annotation gives, and makes examples of them."""

    def __init__(self, scenes: Sequence[Scene], classes: Classes) -> None:
        self.classes, self.notes = classes, classes.notes()
        self._has_captions = any(scene.captions for scene in scenes)
        self._category_lists = sorted({key for scene in scenes for key in scene.category_lists})
        self._image_id, self._as_image_id = _id_type(scene.id for scene in scenes)
        connector, as_id = _id_type(category.id for category in classes.categories)
        self._fields = {"category_id": _Field(connector, lambda x, _: as_id(x.category.id))}
        objects = [instance for scene in scenes for instance in scene.objects]
        self._add_masks(objects)
        self._add_areas(objects)
        if any(instance.is_crowd is not None for instance in objects):
            self._fields["is_crowd"] = _Field(flag_feature(), lambda x, _: bool(x.is_crowd))
        if any(instance.keypoints is not None for instance in objects):
            self._add_keypoints(Skeleton(classes.categories))

    def features(self, photos: Photos) -> dict[str, object]:
        features = {"name": tfds.features.Text(), "image": photos.connector()}
        features["image_id"] = self._image_id
        if self.classes.names:
            others = {name: field.connector for name, field in self._fields.items()}
            features["objects"] = objects_feature(self.classes.names, others)
        if self._has_captions:
            features["captions"] = sequence.Sequence(tfds.features.Text())
        return features | {x: sequence.Sequence(_scalar(np.int64)) for x in self._category_lists}

    def example(self, scene: Scene, photo: Photo) -> dict[str, object]:
        example = {"name": scene.path.stem, "image": photo.value()}
        example["image_id"] = self._as_image_id(scene.id)
        if self.classes.names:
            objects = {
                name: [field.value(instance, photo.size) for instance in scene.objects]
                for name, field in self._fields.items()
            }
            labels = [self.classes.labels[instance.category] for instance in scene.objects]
            example["objects"] = {"label": labels, "box": _boxes(scene.objects), **objects}
        if self._has_captions:
            example["captions"] = scene.captions
        return example | {x: scene.category_lists.get(x, []) for x in self._category_lists}

    def _add_masks(self, objects: Sequence[Instance]) -> None:
        def mask(instance: Instance, size: Size) -> Later:
            return Later(functools.partial(mask_of, instance.segmentation, size), math.prod(size))

        lacking = [instance for instance in objects if instance.segmentation is None]
        if len(lacking) == len(objects):
            return
        self._fields["mask"] = _Field(Mask(), mask)
        if lacking:
            self._fields["has_mask"] = _Field(flag_feature(), lambda x, _: bool(x.segmentation))
            self._note_lack(lacking, "segmentation", "`mask` is empty and `has_mask` is False")

    def _add_areas(self, objects: Sequence[Instance]) -> None:
        lacking = [instance for instance in objects if instance.area is None]
        if len(lacking) == len(objects):
            return
        connector = _scalar(np.float32, "area")
        self._fields["area"] = _Field(connector, lambda x, _: np.nan if x.area is None else x.area)
        if lacking:
            self._note_lack(lacking, "area", "`area` is NaN")

    def _add_keypoints(self, skeleton: Skeleton) -> None:
        shape, mirror = (len(skeleton.names), 3), skeleton.mirror()

        def keypoints(instance: Instance, _: Size) -> np.ndarray:
            points = np.zeros(shape, np.float32)
            if instance.keypoints is not None:
                points[skeleton.rows[instance.category]] = instance.keypoints.reshape(-1, 3)
            return points

        role, doc = Points("XY", mirror=mirror), ", ".join(skeleton.names)
        connector = Tensor(shape=shape, dtype=np.float32, role=role, doc=doc)
        self._fields["keypoints"] = _Field(connector, keypoints)
        if mirror is None:
            self.notes.append(
                "The keypoints' names do not show which swap under a flip. Before you flip, give "
                "roles={'objects/keypoints': sf.Points('XY', mirror=...)}"
            )

    def _note_lack(self, lacking: Sequence[Instance], what: str, outcome: str) -> None:
        first = lacking[0].place
        self.notes.append(
            f"{len(lacking):,} objects have no {what}, such as annotations[{first.position}] of "
            f"{first.file.path.name}. For them, {outcome}"
        )


def _open_photos(
    scenes: Iterable[Scene], photos: Photos, places: Places, faults: list[str]
) -> list[tuple[Scene, Photo]]:
    """Gives the scenes whose boxes and masks fit their photos, and adds to `faults` for others."""
    opened = []
    for scene in scenes:
        place = scene.place
        try:
            places.refuse_rivals(scene.path)
            photo = photos.open(scene.path, scene.size, is_upright=not scene.objects)
            for instance in scene.objects:
                place = instance.place
                check_box(instance.box, photo)
                if instance.segmentation:
                    instance.segmentation.check(photo.size)
        except ValueError as error:
            faults.append(f"{place}: {error}")
        else:
            opened.append((scene, photo))
    return opened


def _key(scene: Scene, root: pathlib.Path) -> str:
    return f"{scene.path.relative_to(root, walk_up=True).as_posix()} (id {scene.id})"


def _boxes(objects: Sequence[Instance]) -> np.ndarray:
    return np.array([instance.box for instance in objects], np.float32).reshape(-1, 4)


def _scalar(dtype: type[np.generic], role: str = "data") -> Tensor:
    return Tensor(shape=(), dtype=dtype, role=role)


def _id_type(ids: Iterable[Id]) -> tuple[object, Callable[[Id], Id]]:
    """Gives a connector and what converts to it. Ids are text unless all are 64-bit integers."""
    if all(isinstance(each, int) and each.bit_length() < 64 for each in ids):
        return _scalar(np.int64), int
    return tfds.features.Text(), str


def _unlisted(listed: Sequence[pathlib.Path], places: Places) -> list[pathlib.Path]:
    """Gives the other photos of the folders that have any of these."""
    known = set(listed)
    beside = (path for folder in {x.parent for x in listed} for path in places.entries(folder))
    return sorted(path for path in beside if path not in known and is_photo(path))
