"""Imports YOLO's text files: boxes, polygons and keypoints."""

import contextlib
import functools
import itertools
import math
import pathlib
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import tensorflow_datasets as tfds

from tfds_seqfeat.features.image import Mask
from tfds_seqfeat.features.tensor import Tensor
from tfds_seqfeat.roles.points import Points
from tfds_seqfeat.tools.folders.scan import as_text
from tfds_seqfeat.tools.importers import objects
from tfds_seqfeat.tools.importers.coco.masks import Polygons, mask_of
from tfds_seqfeat.tools.importers.imported import Imported, Request
from tfds_seqfeat.tools.importers.lines import collecting
from tfds_seqfeat.tools.importers.membership import entries_by_split
from tfds_seqfeat.tools.importers.photos import Photo, Photos, is_photo
from tfds_seqfeat.tools.importers.places import Places, glance
from tfds_seqfeat.tools.importers.yolo.config import Config, is_config
from tfds_seqfeat.tools.importers.yolo.layout import Layout, is_among_labels, looks_like_labels
from tfds_seqfeat.tools.importers.yolo.rows import Row, look_like_keypoints, read_rows
from tfds_seqfeat.tools.writing.later import Later

_GLANCED_TEXTS = 10


class _Scene(NamedTuple):
    """A photo with its rows, and their polygons in pixels."""

    photo: Photo
    rows: list[Row]
    polygons: list[Polygons | None]

    @property
    def boxes(self) -> np.ndarray:
        """In pixels, and not yet clipped."""
        return np.reshape([row.box for row in self.rows], (-1, 4)) * (self.photo.size[::-1] * 2)


def sign(root: pathlib.Path) -> pathlib.Path | None:
    with contextlib.suppress(OSError):
        for files in glance(root):
            texts = [path for path in files if path.suffix.casefold() == ".txt"]
            if texts and (is_among_labels(texts[0], root) or any(map(is_photo, files))):
                filled = (path for path in texts if path.stat().st_size)
                for path in itertools.islice(filled, _GLANCED_TEXTS):
                    if looks_like_labels(path, root):
                        return path
            for path in filter(is_config, files):
                if all(key in path.read_bytes() for key in (b"names:", b"train:")):
                    return path
    return None


def read(request: Request) -> Imported:
    layout = Layout(Places(request.root, request.allow_outside))
    config, faults, photos = layout.config, layout.faults, Photos(request)
    if not any(layout.labels.values()):
        raise ValueError(
            faults[0]
            if faults
            else f"{request.root} has no photo with a YOLO label file, as images/a.jpg has with "
            f'labels/a.txt. To take the folder as it is, give --format files (format="files").'
        )
    scenes: dict[pathlib.Path, _Scene] = {}
    for path, labels in request.with_progress(layout.labels.items(), "Reading labels"):
        with collecting(faults):
            rows = read_rows(labels, config) if labels else []
            # YOLO's trainers set photos upright, so that is how their labels lie.
            photo = photos.open(path, is_upright=True)
            scenes[path] = _Scene(photo, rows, [_in_pixels(row, photo.size) for row in rows])
    rows = [row for scene in scenes.values() for row in scene.rows]
    if look_like_keypoints(rows):
        raise ValueError(
            f"The rows in {request.root} look like a box and keypoints, and would be read as "
            f"polygons. State `kpt_shape: [POINTS, 2]` beside `names` in data.yaml. If they are "
            f"polygons, repeat the last corner of one."
        )
    fields = _object_fields(rows, config)
    makers = {path: functools.partial(_example, scene, fields) for path, scene in scenes.items()}
    names = _class_names(rows, config)
    return Imported(
        features={
            "name": tfds.features.Text(),
            "image": photos.connector(),
            "objects": objects.objects_feature(names, fields),
        },
        splits=entries_by_split(request.root, layout.splits, makers),
        files=[*config.files, *layout.lists, *scenes, *filter(None, layout.labels.values())],
        faults=faults,
        notes=[
            *layout.notes,
            *objects.class_notes("objects/label", names),
            *_notes(scenes.values(), layout),
        ],
    )


def _in_pixels(row: Row, size: tuple[int, int]) -> Polygons | None:
    if row.polygon is None:
        return None
    polygons = Polygons([(row.polygon * size[::-1]).ravel()])
    polygons.check(size)
    return polygons


def _class_names(rows: list[Row], config: Config) -> list[str]:
    names = config.names or {}
    last = max(names or [row.label for row in rows], default=0)
    return [names.get(number, str(number)) for number in range(last + 1)]


def _object_fields(rows: list[Row], config: Config) -> dict[str, object]:
    """Gives the connectors of what objects have besides a label and a box."""
    if config.keypoint_shape:
        role = Points("XY", mirror=config.mirror)
        shape = (config.keypoint_shape[0], 3)
        return {"keypoints": Tensor(shape=shape, dtype=np.float32, role=role)}
    has_polygon = {row.polygon is not None for row in rows}
    if has_polygon == {True, False}:
        return {"mask": Mask(), "has_mask": objects.flag_feature()}
    return {"mask": Mask()} if True in has_polygon else {}


def _example(scene: _Scene, fields: Collection[str]) -> dict[str, object]:
    photo, rows, polygons = scene
    height, width = size = photo.size
    columns: dict[str, object] = {
        "label": [row.label for row in rows],
        "box": objects.clipped(scene.boxes, size),
    }
    if "keypoints" in fields:
        columns["keypoints"] = [
            np.float32(row.keypoints * np.array([width, height, 1])) for row in rows
        ]
    if "mask" in fields:
        makers = (functools.partial(mask_of, polygon, size) for polygon in polygons)
        columns["mask"] = [Later(make, math.prod(size)) for make in makers]
    if "has_mask" in fields:
        columns["has_mask"] = [polygon is not None for polygon in polygons]
    return {"name": as_text(photo.path.stem), "image": photo.value(), "objects": columns}


def _notes(scenes: Collection[_Scene], layout: Layout) -> list[str]:
    config = layout.config
    unlabelled = [path for path, labels in layout.labels.items() if labels is None]
    turned = [scene.photo.path for scene in scenes if scene.rows and scene.photo.apply_exif]
    rows = [(scene.photo.path, row) for scene in scenes for row in scene.rows]
    corners = {len(row.polygon) for _, row in rows if row.polygon is not None}
    notes = [
        *objects.counted("Photos with no label file, and so with no objects", unlabelled),
        *objects.counted("Labelled photos that were set upright by their EXIF orientation", turned),
        *objects.clipping_notes([(scene.photo, scene.boxes) for scene in scenes]),
    ]
    if config.names is None:
        notes.append("No data.yaml or classes.txt names the classes, so their numbers do")
    if config.keypoint_shape and config.keypoint_shape[0] > 1 and config.mirror is None:
        notes.append(f"{config.files[0]} has no `flip_idx`, so a flip will ask which points swap")
    if corners:
        bare = [path for path, row in rows if row.polygon is None]
        notes += objects.counted("Boxes with no polygon, whose `has_mask` is False", bare)
    if corners == {4}:
        notes.append(
            "Every polygon has four corners, as oriented boxes do. Each is stored as a mask and "
            "the upright box around it, with no angle"
        )
    return notes
