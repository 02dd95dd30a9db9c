"""Finds one schema for the sources of a mixture."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays.backend import Shape, Tree
from tfds_seqfeat.codecs.covering import conflict, covering, covering_field, covering_shape
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data.column import Content
from tfds_seqfeat.data.contents import Arrays, Finished, Plain
from tfds_seqfeat.data.role import DATA
from tfds_seqfeat.data.spec import FieldSpec, Level, Schema
from tfds_seqfeat.features.leaves import Leaf
from tfds_seqfeat.steps.targets import images_of

FIELD_MASK = "field_mask"


def merged(names: Sequence[str], schemas: Sequence[Schema], fills: bool) -> Schema:
    """Gives the schema of a mixture.

    Lengths, image sizes and encodings may differ between the sources. If it `fills`, so may the
    fields themselves and the lengths of their axes.
    """
    by_path: dict[str, list[tuple[str, FieldSpec]]] = {}
    for name, schema in zip(names, schemas, strict=True):
        for field in schema.fields:
            by_path.setdefault(field.path, []).append((name, field))
    partial = sorted(path for path, each in by_path.items() if len(each) < len(schemas))
    if partial and not fills:
        few = "one has" if len(names) == 2 else "some have"
        raise ValueError(
            f"{' and '.join(names)} cannot be mixed: only {few} {partial}. Give missing='empty', "
            f"or choose the fields that they share with decoders=tfds.decode.PartialDecoding(...)."
        )
    fields = []
    for path, ((first, field), *others) in by_path.items():
        for name, other in others:
            field = _merged_field(f"{first} and {name} cannot be mixed", field, other, fills)
        fields.append(_optional(field, schemas) if path in partial else field)
    structure = functools.reduce(_merged_structure, (schema.structure for schema in schemas))
    if not partial:
        return Schema(tuple(fields), structure)
    if not isinstance(structure, dict) or FIELD_MASK in structure:
        raise ValueError(
            f"missing='empty' adds {FIELD_MASK!r}, so examples must be dicts without it."
        )
    flag = Plain(np.dtype(bool), (), np.dtype(bool))
    fields += [FieldSpec(f"{FIELD_MASK}/{path}", (), (), flag.dtype, flag) for path in partial]
    return Schema(tuple(fields), {**structure, FIELD_MASK: dict.fromkeys(partial)})


def _merged_field(problem: str, field: FieldSpec, other: FieldSpec, fills: bool) -> FieldSpec:
    are_images = isinstance(field.content, Images) and isinstance(other.content, Images)
    shape = covering_shape(field.shape, other.shape)
    clash = any(
        None not in pair and pair[0] != pair[1]
        for pair in zip(field.shape, other.shape, strict=False)
    )
    windows = [
        [level.length for level in f.levels if not level.is_sequence] for f in (field, other)
    ]
    if (
        _kind(field) != _kind(other)
        or windows[0] != windows[1]
        or (are_images and None in shape[2:])
        or (clash and not (are_images or fills))
    ):
        padding = (
            ", or give missing='empty' to pad an axis"
            if _kind(field) == _kind(other) and not fills
            else ""
        )
        raise ValueError(
            f"{problem}: {field.path!r} is {_described(field)} in one, and {_described(other)} in "
            f"the other. Declare them alike, or make them so in the transform of an "
            f"sf.Source{padding}."
        )
    if (images := _as_images(field, other)) and (reason := conflict(*images)):
        raise ValueError(f"{problem}: their own steps {reason}")
    return covering_field(field, other, _merged_content(field, other, shape))


def _kind(field: FieldSpec) -> tuple[object, ...]:
    """Gives what must be equal in the fields of all sources."""
    stored = repr(field.content.stored) if field.opaque and isinstance(field.content, Leaf) else ""
    return len(field.levels), len(field.shape), field.dtype, field.role, stored


def _described(field: FieldSpec) -> str:
    role = f" ({field.role!r})" if field.role != DATA else ""
    return f"{field.dtype}{list(field.dims)}{role}"


def _as_images(field: FieldSpec, other: FieldSpec) -> tuple[Images, Images] | None:
    """If either field holds images, gives the contents of both as images."""
    if isinstance(field.content, Images) or isinstance(other.content, Images):
        return images_of(field), images_of(other)
    return None


def _merged_content(field: FieldSpec, other: FieldSpec, shape: Shape) -> Content:
    ours, theirs = field.content, other.content
    if images := _as_images(field, other):
        return covering(*images)
    if field.opaque or (ours.decodes_like(theirs) if isinstance(ours, Leaf) else ours == theirs):
        return ours
    return _decoded_content(field.dtype, shape, bool(field.sized or other.sized))


def _decoded_content(dtype: np.dtype, shape: Shape, sized: bool) -> Content:
    return Arrays(dtype, shape) if sized or None in shape else Plain(dtype, shape, dtype)


def _optional(field: FieldSpec, schemas: Sequence[Schema]) -> FieldSpec:
    """Widens a field so that it also holds the zeros of the sources that lack it."""
    if field.opaque:
        raise ValueError(
            f"{field.path}: some sources lack it, and only its custom decoder knows what zeros "
            f"would stand for it. Decode it in the transform of an sf.Source, or leave it out."
        )
    levels = []
    for level in field.levels:
        siblings = [(schema, sibling_in(schema, level)) for schema in schemas]
        lengths = {
            None if i is None else schema.fields[i].levels[level.depth].length
            for schema, i in siblings
        }
        same = lengths == {level.length} or not level.is_sequence
        levels.append(level if same else level._replace(length=None))
    field, content = field.with_levels(levels), field.content
    if isinstance(content, Images):
        spec = dataclasses.replace(
            content.spec, shape=(None, None, content.spec.channels), raw=True
        )
        content = dataclasses.replace(
            content, spec=spec, known=content.known if content.has_viewports else None
        )
        field = dataclasses.replace(field, content=content, padded=True)
        return field if content.has_viewports else field.reshaped((None, None, *field.shape[2:]), 2)
    if isinstance(content, Leaf | Finished):
        return dataclasses.replace(
            field, content=_decoded_content(field.dtype, field.shape, bool(field.sized))
        )
    return field


def sibling_in(schema: Schema, level: Level) -> int | None:
    """Finds a field of a source that lies in this sequence."""
    inside = (
        i
        for i, field in enumerate(schema.fields)
        if any(n.name == level.name and n.is_sequence for n in field.levels)
    )
    return next(inside, None) if level.is_sequence else None


def _merged_structure(first: Tree, second: Tree) -> Tree:
    if isinstance(first, dict) and isinstance(second, dict):
        shared = {
            key: _merged_structure(first[key], second[key]) for key in first.keys() & second.keys()
        }
        return {**first, **second, **shared}
    if first != second:
        raise ValueError(
            f"The sources cannot be mixed: one has the structure {first} where another has "
            f"{second}. Make them alike in the transform of an sf.Source."
        )
    return first
