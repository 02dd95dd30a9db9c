"""Finds the fields that a geometric step acts on, and opens their images."""

from __future__ import annotations

import dataclasses

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.codecs.views import View
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.data.contents import Plain
from tfds_seqfeat.data.padding import decode_elements
from tfds_seqfeat.data.spec import BOX_FORMATS, FieldSpec, Role, Schema
from tfds_seqfeat.steps.step import Fields


def choose(schema: Schema, fields: Fields, step: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Gives the indices of the images and masks, and those of the boxes."""
    chosen: set[int] = set()
    usable = [field.path for field in schema.fields if field.role is not Role.DATA]
    for path in fields or [""]:
        found = [i for i in paths.select(schema.paths, path, step) if schema.paths[i] in usable]
        if not found:
            hint = f"Name some of {usable} in fields=" if usable else "Leave the step out"
            raise ValueError(
                f"{step}: {repr(path) if path else 'the example'} holds no image, mask or box. "
                f"{hint}, or say what a field is with roles=."
            )
        chosen.update(found)
    for i in chosen:
        check_usable(schema.fields[i], step)
    boxes = tuple(i for i in sorted(chosen) if schema.fields[i].role is Role.BOX)
    images = tuple(sorted(chosen - set(boxes)))
    if not images:
        raise ValueError(
            f"{step} moves boxes with the image that they lie in, but got only "
            f"{[schema.paths[i] for i in boxes]}. Add that image to fields=."
        )
    return images, boxes


def as_images(field: FieldSpec) -> FieldSpec:
    """A tensor that `roles=` calls an image or a mask is held as raw images from here on."""
    if isinstance(field.content, Images):
        return field
    return dataclasses.replace(field, content=Images.raw(field.path, field.shape, field.dtype))


def open_images(xp: Backend, field: FieldSpec, column: Column) -> tuple[dict[str, Array], View]:
    """Gives a column's images with their headers, and their views so far."""
    content, values = as_images(field).content, column.values
    assert isinstance(content, Images)
    if content is not field.content:
        values = content.hold(xp, *decode_elements(xp, field, values))
    probed = content.probed(xp, values)
    return probed, content.view(xp, probed)


def check_usable(field: FieldSpec, step: str) -> None:
    """Refuses a field that would otherwise slip against the rest."""
    path, shape = field.path, field.shape
    if field.role is Role.UNKNOWN:
        raise ValueError(
            f"{step}: a function made {path}, which looks like an image, a mask or a box. Say "
            f"which with roles={{{path!r}: ROLE}}: 'image', 'mask', 'data' or a box format such "
            f"as 'XYXY'. Or leave it out of fields=."
        )
    if field.role is Role.BOX:
        if field.box_format is None:
            raise ValueError(
                f"{step}: the boxes of {path} have no bbox_format. Give it with roles={{{path!r}: "
                f"FORMAT}}, one of {list(BOX_FORMATS)}, or leave them out of fields=."
            )
        if not isinstance(field.content, Plain) or shape[-1:] != (4,):
            raise ValueError(
                f"{step}: a box is four numbers, but an element of {path} is {field.dtype}"
                f"{list(shape)}. Declare a sequence of boxes, or leave it out of fields=."
            )
    elif (
        field.opaque
        or field.dtype.kind not in "biuf"
        or len(shape) not in (2, 3)
        or None in shape[2:]
    ):
        raise ValueError(
            f"{step}: {path} holds no image of [height, width] or [height, width, channels] with "
            f"known channels and the default decoder. Leave it out of fields=, or give it "
            f"roles={{{path!r}: 'data'}}."
        )
