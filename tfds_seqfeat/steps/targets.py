"""Finds the fields that a geometric step acts on, and opens their images."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.images import ImageParts, Images
from tfds_seqfeat.codecs.viewport import Viewport, unless_empty
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column, for_each_item, most_in_each_row
from tfds_seqfeat.data.padding import decode_elements
from tfds_seqfeat.data.role import DATA, UNKNOWN
from tfds_seqfeat.data.spec import FieldSpec, Schema
from tfds_seqfeat.roles.signs import Suspect, refuse_suspects
from tfds_seqfeat.steps.step import Fields


def choose(
    schema: Schema, fields: Fields, step: str, seen: Sequence[Suspect] = ()
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Gives the indices of the images and masks, and those of the annotations.

    `seen` has the fields that samples, and not the schema, show to need a role.
    """
    chosen: set[int] = set()
    usable = [field.path for field in schema.fields if field.role != DATA]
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
    if not fields:
        refuse_suspects(step, schema.fields, seen=seen)
    images = tuple(i for i in sorted(chosen) if schema.fields[i].role.is_raster)
    annotations = tuple(sorted(chosen - set(images)))
    stacked = [schema.paths[i] for i in images if schema.fields[i].holds_views]
    if stacked and annotations:
        raise ValueError(
            f"{step} would move {[schema.paths[i] for i in annotations]} with {stacked}, but those "
            f"have not followed the views. Give fields={stacked}, or give them the role 'data'."
        )
    if not images:
        raise ValueError(
            f"{step} moves boxes and points with the image that they lie in, but got only "
            f"{[schema.paths[i] for i in annotations]}. Add that image to fields=."
        )
    return images, annotations


def as_images(field: FieldSpec) -> FieldSpec:
    """A tensor that has the role of an image or a mask is held as raw images from here on."""
    if isinstance(field.content, Images):
        return field
    return dataclasses.replace(field, content=Images.raw(field.path, field.shape, field.dtype))


def images_of(field: FieldSpec) -> Images:
    content = as_images(field).content
    assert isinstance(content, Images)
    return content


def open_images(xp: Backend, field: FieldSpec, column: Column) -> tuple[ImageParts, Viewport]:
    """Gives a column's images with their headers, and their viewports so far."""
    content, values = images_of(field), column.values
    if content is not field.content:
        values = content.hold(xp, *decode_elements(xp, field, values))
    image_parts = content.with_headers(xp, values)
    return image_parts, content.viewport(xp, image_parts)


def sample_image_sizes(
    xp: Backend,
    fields: Sequence[FieldSpec],
    block: Block,
    viewports: Mapping[int, Viewport],
    checking: str | None = None,
) -> tuple[Array, dict[int, Viewport]]:
    """Gives the largest height and width among each sample's images that have pixels.

    `viewports` has those of some fields, by the field's index. If `checking` names a step, a sample
    whose images differ in size is refused in that step's name. The viewports are returned too,
    since a graph runs a check only if what follows depends on it.
    """
    sizes = {i: unless_empty(xp, viewport.size, viewport.size) for i, viewport in viewports.items()}
    each = (most_in_each_row(xp, sizes[i], block.columns[i].splits) for i in viewports)
    largest, checked = functools.reduce(xp.maximum, each), dict(viewports)
    for i in viewports if checking else ():
        expected = for_each_item(xp, largest, block.columns[i].splits)
        odd = xp.flatnonzero((sizes[i][:, 0] > 0) & ~xp.every(sizes[i] == expected))[:1]
        problem = (
            f"{checking} keeps images, masks and annotations aligned only if the images and masks "
            f"of an example have one size. But {fields[i].path} has",
            xp.int32(xp.take(sizes[i], odd)),
            "where others reach",
            xp.int32(xp.take(expected, odd)),
            f"in height and width. Of {[fields[n].path for n in viewports]}, name those that "
            f"belong together with fields=, or first bring them to one size with sf.Resize.",
        )
        size, largest = xp.checked((viewports[i].size, largest), xp.count(odd) < 1, problem)
        checked[i] = viewports[i]._replace(size=size)
    return largest, checked


def images_around(schema: Schema, box: FieldSpec, step: str) -> tuple[int, ...]:
    """Finds the images that boxes lie in: those that they last moved with, if any."""
    images = [i for i, f in enumerate(schema.fields) if f.role.is_raster and not f.opaque]
    if not images:
        raise ValueError(
            f"{step} needs an image, to tell how many pixels the boxes of {box.path} span when "
            f"they are relative. Keep one in the example until after this step."
        )
    moved = [i for i in images if schema.paths[i] in box.lies_in]
    own = {level.name for level in box.levels[-1:]}
    outside = [i for i in images if not own & {level.name for level in schema.fields[i].levels}]
    return tuple(moved or outside or images)


def element_image_sizes(
    xp: Backend,
    fields: Sequence[FieldSpec],
    block: Block,
    images: Sequence[int],
    index: int,
    checking: str | None = None,
) -> Array | None:
    """Gives `[elements, 1, 2]`: for each element of a column, the size of its sample's images."""
    if not images:
        return None
    viewports = {i: open_images(xp, fields[i], block.columns[i])[1] for i in images}
    largest, _ = sample_image_sizes(xp, fields, block, viewports, checking)
    return for_each_item(xp, largest, block.columns[index].splits)[:, None]


def check_usable(field: FieldSpec, step: str) -> None:
    """Refuses a field that would otherwise slip against the rest."""
    path = field.path
    if field.role == UNKNOWN:
        raise ValueError(
            f"{step}: a function made {path}, which looks like an image, a mask or an annotation. "
            f"Say which with roles={{{path!r}: ROLE}}: 'image', 'mask', 'data', an sf.Points or a "
            f"box format such as 'XYXY'. Or leave it out of fields=."
        )
    if needed := field.role.needs(field.shape, field.dtype):
        found = (
            "a custom decoder makes it" if field.opaque else f"it is {field.dtype}{[*field.shape]}"
        )
        raise ValueError(
            f"{step}: {path} holds no {needed}, as its role {field.role!r} says: {found}. Leave it "
            f"out of fields=, or give it roles={{{path!r}: 'data'}}."
        )
