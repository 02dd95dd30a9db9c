"""Imports Pascal VOC's XML files: boxes, and masks of classes and of objects."""

import contextlib
import functools
import math
import pathlib
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import tensorflow_datasets as tfds

from tfds_seqfeat.features.image import Mask
from tfds_seqfeat.tools.folders.scan import as_text
from tfds_seqfeat.tools.importers import objects
from tfds_seqfeat.tools.importers.imported import Imported, Request
from tfds_seqfeat.tools.importers.lines import at_line, collecting
from tfds_seqfeat.tools.importers.membership import entries_by_split
from tfds_seqfeat.tools.importers.photos import Photo, Photos
from tfds_seqfeat.tools.importers.places import Places, glance
from tfds_seqfeat.tools.importers.voc import corners as voc_corners
from tfds_seqfeat.tools.importers.voc import masks as voc_masks
from tfds_seqfeat.tools.importers.voc.layout import Layout, Parts, is_annotation
from tfds_seqfeat.tools.importers.voc.masks import VOID, LabelMap
from tfds_seqfeat.tools.importers.voc.xml_file import VocObject
from tfds_seqfeat.tools.writing.later import Later

_GLANCED_FILES = 10


class _Scene(NamedTuple):
    """A photo with all that lies on it.

    Attributes:
        boxes: Those of `objects` in XYXY, not yet clipped.
        has_mask: Which objects have a mask. None if the mask's values are not these objects.
    """

    photo: Photo
    parts: Parts
    objects: list[VocObject]
    boxes: np.ndarray
    has_mask: list[bool] | None


def sign(root: pathlib.Path) -> pathlib.Path | None:
    with contextlib.suppress(OSError):
        for files in glance(root):
            paths = [path for path in files if path.suffix.casefold() == ".xml"]
            if found := next(filter(is_annotation, paths[:_GLANCED_FILES]), None):
                return found
    return None


def read(request: Request) -> Imported:
    layout = Layout(Places(request.root, request.allow_outside))
    faults, photos = layout.faults, Photos(request)
    if all(parts == Parts() for parts in layout.parts.values()):
        raise ValueError(
            faults[0]
            if faults
            else f"{request.root} has no photo with a Pascal VOC file, as a.jpg has with a.xml. To "
            f'take the folder as it is, give --format files (format="files").'
        )
    label_map = _label_map(layout)
    numbers = {name: number for number, name in enumerate(label_map.names)}
    scenes: dict[pathlib.Path, _Scene] = {}
    for path, parts in request.with_progress(layout.parts.items(), "Reading headers"):
        with collecting(faults):
            scenes[path] = _scene(_open(photos, path, parts), parts, numbers, request.corners)
    annotations = [*filter(None, (scene.parts.annotation for scene in scenes.values()))]
    objects.refuse_relative((x.path.parent, item.box) for x in annotations for item in x.objects)
    if request.corners is None:
        voc_corners.refuse_doubt(annotations)
    examples = _Examples(scenes.values(), layout, label_map)
    makers = {path: functools.partial(examples.make, scene) for path, scene in scenes.items()}
    return Imported(
        features={"image": photos.connector(), **examples.features},
        splits=entries_by_split(request.root, layout.splits, makers),
        files=[
            *layout.lists,
            *layout.label_maps,
            *(path for scene in scenes.values() for path in _files(scene)),
        ],
        faults=faults,
        notes=[
            *layout.notes,
            *objects.class_notes("objects/label", label_map.names),
            *_notes(scenes.values(), layout),
        ],
    )


def _label_map(layout: Layout) -> LabelMap:
    if not layout.label_maps:
        annotations = filter(None, (parts.annotation for parts in layout.parts.values()))
        names = {item.name for annotation in annotations for item in annotation.objects}
        return LabelMap(sorted(names), voc_masks.PALETTE)
    first, *others = layout.label_maps
    label_map = voc_masks.read_label_map(first)
    for other in others:
        if voc_masks.read_label_map(other) != label_map:
            raise ValueError(f"{first} and {other} differ. Keep one, which has every class.")
    return label_map


def _open(photos: Photos, path: pathlib.Path, parts: Parts) -> Photo:
    annotation, has_masks = parts.annotation, parts.class_mask or parts.object_mask
    if annotation is None:
        return photos.open(path, is_upright=not has_masks)
    with at_line(annotation.path, annotation.size_line):
        return photos.open(path, annotation.size, is_upright=not (annotation.objects or has_masks))


def _scene(photo: Photo, parts: Parts, classes: Collection[str], corners: str | None) -> _Scene:
    items, boxes = [], np.zeros((0, 4))
    if parts.annotation:
        items, boxes = parts.annotation.objects, voc_corners.boxes_of(parts.annotation, corners)
        for item, overhangs in zip(items, objects.overhanging(boxes, photo.size), strict=True):
            with at_line(parts.annotation.path, item.line):
                if item.name not in classes:
                    raise ValueError(f"the class {item.name!r} is unknown. Add it to labelmap.txt.")
                if overhangs and photo.header.size != photo.header.upright_size:
                    raise ValueError(
                        f"the box reaches out of {photo.path.name}, which has an EXIF orientation, "
                        f"so it may have been labelled the other way up. If so, swap <width> and "
                        f"<height>."
                    )
                objects.check_box(item.box, photo)
    for mask in filter(None, (parts.class_mask, parts.object_mask)):
        voc_masks.check_size(mask, photo.size)
    if parts.object_mask is None:
        return _Scene(photo, parts, items, boxes, [False] * len(items))
    has_mask = voc_masks.masked_objects(voc_masks.read_mask(parts.object_mask), list(boxes))
    return _Scene(photo, parts, items, boxes, has_mask)


class _Examples:
    """Has the connectors of all but the photo, and makes examples with just those fields."""

    def __init__(self, scenes: Collection[_Scene], layout: Layout, label_map: LabelMap) -> None:
        self._colours = label_map.values
        self._numbers = {name: number for number, name in enumerate(label_map.names)}
        self._sets: dict[pathlib.Path, list[str]] = {}
        for name, paths in layout.segmentation_sets.items():
            for path in paths:
                self._sets.setdefault(path, []).append(name)
        self._columns: dict[str, object] = {}
        if any(item.difficult is not None for scene in scenes for item in scene.objects):
            self._columns["difficult"] = objects.flag_feature()
        if any(any(scene.has_mask or ()) for scene in scenes):
            self._columns["mask"] = Mask()
            if not all(all(_masked(scene)) for scene in scenes):
                self._columns["has_mask"] = objects.flag_feature()
        self.features: dict[str, object] = {
            "name": tfds.features.Text(),
            "objects": objects.objects_feature(label_map.names or ["0"], self._columns),
        }
        if any(scene.parts.class_mask for scene in scenes):
            self.features["segmentation"] = Mask()
            if not all(scene.parts.class_mask for scene in scenes):
                self.features["has_segmentation"] = objects.flag_feature()
        if any(scene.has_mask is None for scene in scenes):
            self.features["instances"] = Mask()
        if self._sets:
            self.features["segmentation_set"] = tfds.features.Text()

    def make(self, scene: _Scene) -> dict[str, object]:
        photo, parts = scene.photo, scene.parts

        def later(make: Callable[..., np.ndarray], *arguments: object) -> Later:
            return Later(functools.partial(make, *arguments), math.prod(photo.size))

        def whole(path: pathlib.Path | None, colours: voc_masks.Values) -> Later:
            if path is None:
                return later(np.full, photo.size, VOID, np.uint8)
            return later(voc_masks.read_mask, path, colours)

        columns: dict[str, object] = {
            "label": [self._numbers[item.name] for item in scene.objects],
            "box": objects.clipped(scene.boxes, photo.size),
            "difficult": [bool(item.difficult) for item in scene.objects],
            "has_mask": _masked(scene),
        }
        if "mask" in self._columns:
            instances = functools.cache(whole(parts.object_mask, voc_masks.PALETTE).make)
            columns["mask"] = [
                later(lambda value: instances() == value, value)
                if has_mask
                else later(np.zeros, photo.size, np.uint8)
                for value, has_mask in enumerate(_masked(scene), 1)
            ]
        fields = {
            "name": as_text(photo.path.stem),
            "objects": {name: columns[name] for name in ("label", "box", *self._columns)},
            "segmentation": whole(parts.class_mask, self._colours),
            "has_segmentation": parts.class_mask is not None,
            "instances": whole(parts.object_mask, voc_masks.PALETTE),
            "segmentation_set": " ".join(self._sets.get(photo.path, ())),
        }
        return {"image": photo.value(), **{name: fields[name] for name in self.features}}


def _masked(scene: _Scene) -> list[bool]:
    return scene.has_mask or [False] * len(scene.objects)


def _files(scene: _Scene) -> list[pathlib.Path]:
    parts = scene.parts
    annotation = parts.annotation.path if parts.annotation else None
    return [*filter(None, (scene.photo.path, annotation, parts.class_mask, parts.object_mask))]


def _notes(scenes: Collection[_Scene], layout: Layout) -> list[str]:
    bare = [scene.photo.path for scene in scenes if not scene.parts.annotation]
    unmasked = [scene.photo.path for scene in scenes if not scene.parts.class_mask]
    unfit = [scene.parts.object_mask for scene in scenes if scene.has_mask is None]
    notes = [
        *objects.counted("Photos with no XML file, and so with no objects", bare),
        *objects.clipping_notes([(scene.photo, scene.boxes) for scene in scenes]),
        *objects.counted("Masks that do not fit the objects, kept whole as `instances`", unfit),
    ]
    if len(unmasked) < len(scenes):
        notes += objects.counted(f"Photos with no mask, whose `segmentation` is {VOID}", unmasked)
    if layout.segmentation_sets:
        notes.append("The splits are ImageSets/Main's. `segmentation_set` has Segmentation's")
    return notes
