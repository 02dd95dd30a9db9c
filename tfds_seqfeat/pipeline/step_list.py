"""Turns `clip=`, `resize=` and `transform=` into one list of steps."""

import dataclasses
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.spec import Schema, sequence_at
from tfds_seqfeat.pipeline.source import Transform
from tfds_seqfeat.roles.annotation import Annotation
from tfds_seqfeat.roles.boxes import Box
from tfds_seqfeat.roles.rasters import IMAGE
from tfds_seqfeat.roles.signs import refuse_suspects
from tfds_seqfeat.steps.clip import Clip
from tfds_seqfeat.steps.functions import Map
from tfds_seqfeat.steps.resize import Resize
from tfds_seqfeat.steps.step import Step


class Placed(NamedTuple):
    """A step, and the place that its draws follow from. Steps in one place share their draws."""

    step: Step
    place: str


def shared_steps(clip: Tree, resize: Tree, transform: Transform, schema: Schema) -> list[Placed]:
    """`clip=` and `resize=` each stand for one more entry in front of those of `transform=`."""
    shorthands = [steps for steps in (_clips(clip, schema), _resizes(resize, schema)) if steps]
    placed = [
        Placed(step, f"transform {n}") for n, steps in enumerate(shorthands) for step in steps
    ]
    return [*placed, *transform_steps(transform, "transform", len(shorthands))]


def transform_steps(transform: Transform, owner: str, first: int = 0) -> list[Placed]:
    entries = transform if isinstance(transform, list | tuple) else [transform]
    placed = []
    for number, entry in enumerate([] if transform is None else entries, first):
        if isinstance(entry, type) and issubclass(entry, Step):
            raise TypeError(f"transform holds the class {entry.__name__}. Call it to make a step.")
        if not isinstance(entry, Step) and not callable(entry):
            raise TypeError(f"transform takes steps and functions, but holds {entry!r}.")
        placed.append(Placed(entry if isinstance(entry, Step) else Map(entry), f"{owner} {number}"))
    return placed


def _clips(option: Tree, schema: Schema) -> list[Step]:
    chosen: dict[tuple[str, int], tuple[str, Clip]] = {}
    for path, clip in _entries(option, "clip", Clip, schema):
        level = sequence_at(schema.fields, path, "clip")
        _, first = chosen.setdefault(level.name, (path, clip))
        if first != clip:
            raise ValueError(
                f"clip: {first} and {clip} both cut the sequence {level.path!r}, all of whose "
                f"leaves are cut alike. Give one."
            )
    return [dataclasses.replace(clip, fields=path) for path, clip in chosen.values()]


def _resizes(option: Tree, schema: Schema) -> list[Step]:
    """Where paths overlap, an image follows the innermost one."""
    entries = list(_entries(option, "resize", Resize, schema))
    owners = {
        schema.paths[i]: number
        for number, (path, _) in enumerate(entries)
        for i in paths.select(schema.paths, path, "resize")
    }
    all_images = [field.path for field in schema.fields if field.role.is_raster]
    _refuse_what_stays_behind(schema, owners.keys())
    steps: list[Step] = []
    for number, (path, resize) in enumerate(entries):
        images = [image for image in all_images if paths.covers(path, image, schema.paths)]
        own = [image for image in images if owners[image] == number]
        if own or not images:  # With no image, the step itself says what is wrong.
            steps.append(dataclasses.replace(resize, fields=own or path))
    return steps


def _refuse_what_stays_behind(schema: Schema, resized: Collection[str]) -> None:
    """`resize=` moves no annotation. That is an error if it leaves no photo for one to lie in."""
    rasters = [field for field in schema.fields if field.role.is_raster]
    photos = [field for field in rasters if field.role == IMAGE] or rasters
    outermost = min((len(photo.levels) for photo in photos), default=0)
    if not photos or any(len(x.levels) == outermost and x.path not in resized for x in photos):
        return
    refuse_suspects("resize=", schema.fields, resized)
    for field in schema.fields:
        if isinstance(field.role, Annotation) and field.role.in_pixels:
            kind = "boxes" if isinstance(field.role, Box) else "numbers"
            problem = f"the {kind} of {field.path} are in pixels, and would no longer fit their"
        elif field.role.is_raster and field.role != IMAGE and field.path not in resized:
            problem = f"{field.path} would keep its size, and no longer fit its"
        else:
            continue
        raise ValueError(
            f"resize: {problem} image. Give transform=[sf.Resize(...)] instead, which moves all "
            f"that has a role. To leave this field as it is, give roles={{{field.path!r}: 'data'}}."
        )


def _entries[Edit: (Clip, Resize)](
    option: Tree, name: str, kind: type[Edit], schema: Schema
) -> Iterator[tuple[str, Edit]]:
    for path, edit in paths.by_path(option, schema.paths):
        if not path or not isinstance(edit, kind) or edit.fields:
            raise TypeError(
                f"{name} must map field paths to sf.{kind.__name__}, without fields=, but is "
                f"{option!r}. A step that names its own fields belongs in transform."
            )
        yield path, edit
