"""Turns `clip=`, `resize=` and `transform=` into one list of steps."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.spec import Schema, sequence_at
from tfds_seqfeat.pipeline.source import Transform
from tfds_seqfeat.roles.annotation import Annotation
from tfds_seqfeat.steps.clip import Clip
from tfds_seqfeat.steps.functions import Map
from tfds_seqfeat.steps.resize import Resize
from tfds_seqfeat.steps.step import Step

Edit = TypeVar("Edit", Clip, Resize)


class Placed(NamedTuple):
    """A step, and the place that its draws follow from. Steps in one place share their draws."""

    step: Step
    place: str


def transform_steps(transform: Transform, owner: str = "transform") -> list[Placed]:
    entries = transform if isinstance(transform, list | tuple) else [transform]
    placed = []
    for number, entry in enumerate([] if transform is None else entries):
        if isinstance(entry, type) and issubclass(entry, Step):
            raise TypeError(f"transform holds the class {entry.__name__}. Call it to make a step.")
        if not isinstance(entry, Step) and not callable(entry):
            raise TypeError(f"transform takes steps and functions, but holds {entry!r}.")
        placed.append(Placed(entry if isinstance(entry, Step) else Map(entry), f"{owner} {number}"))
    return placed


def clip_steps(option: Tree, schema: Schema) -> list[Placed]:
    chosen: dict[tuple[str, int], tuple[str, Clip]] = {}
    for path, clip in _entries(option, "clip", Clip, schema):
        level = sequence_at(schema.fields, path, "clip")
        _, first = chosen.setdefault(level.name, (path, clip))
        if first != clip:
            raise ValueError(
                f"clip: {first} and {clip} both cut the sequence {level.path!r}, all of whose "
                f"leaves are cut alike. Give one."
            )
    return [
        Placed(dataclasses.replace(clip, fields=path), "clip") for path, clip in chosen.values()
    ]


def resize_steps(option: Tree, schema: Schema) -> list[Placed]:
    """Where paths overlap, an image follows the innermost one."""
    entries = list(_entries(option, "resize", Resize, schema))
    owners = {
        schema.paths[i]: number
        for number, (path, _) in enumerate(entries)
        for i in paths.select(schema.paths, path, "resize")
    }
    all_images = [field.path for field in schema.fields if field.role.is_raster]
    if all_images and set(all_images) <= set(owners):
        _refuse_pixel_boxes(schema)
    placed = []
    for number, (path, resize) in enumerate(entries):
        images = [image for image in all_images if paths.covers(path, image, schema.paths)]
        own = [image for image in images if owners[image] == number]
        if own or not images:  # With no image, the step itself says what is wrong.
            placed.append(Placed(dataclasses.replace(resize, fields=own or path), "resize"))
    return placed


def _refuse_pixel_boxes(schema: Schema) -> None:
    """`resize=` does not say which image a box lies in, so it cannot move one."""
    for field in schema.fields:
        if isinstance(field.role, Annotation) and field.role.in_pixels:
            raise ValueError(
                f"resize: the boxes of {field.path} are in pixels, and would no longer fit their "
                f"image. Give transform=[sf.Resize(...)] instead, which moves them too. To leave "
                f"them as they are, give roles={{{field.path!r}: 'data'}}."
            )


def _entries(
    option: Tree, name: str, kind: type[Edit], schema: Schema
) -> Iterator[tuple[str, Edit]]:
    for path, edit in paths.by_path(option, schema.paths):
        if not path or not isinstance(edit, kind) or edit.fields:
            raise TypeError(
                f"{name} must map field paths to sf.{kind.__name__}, without fields=, but is "
                f"{option!r}. A step that names its own fields belongs in transform."
            )
        yield path, edit
