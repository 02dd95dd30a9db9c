"""Finds one schema that holds the samples of every source of a mixture."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

from tfds_seqfeat.arrays.backend import Shape
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data.spec import FieldSpec, Schema
from tfds_seqfeat.features.leaves import Leaf


def merged(names: Sequence[str], schemas: Sequence[Schema]) -> Schema:
    """Lengths, image sizes and encodings may differ between the sources."""
    first = schemas[0]
    fields = list(first.fields)
    for name, schema in zip(names[1:], schemas[1:], strict=True):
        problem = f"{names[0]} and {name} cannot be mixed"
        if odd := set(first.paths) ^ set(schema.paths):
            raise ValueError(
                f"{problem}: only one has {sorted(odd)}. Choose the fields that they share with "
                f"decoders=tfds.decode.PartialDecoding(...)."
            )
        fields = list(map(functools.partial(_merged_field, problem), fields, schema.fields))
    return first.with_fields(fields)


def _merged_field(problem: str, one: FieldSpec, other: FieldSpec) -> FieldSpec:
    if _kind(one) != _kind(other):
        raise ValueError(
            f"{problem}: {one.path!r} is {one.dtype}{list(one.dims)} in one, and "
            f"{other.dtype}{list(other.dims)} or another kind of feature in the other. Declare "
            f"them alike."
        )
    pairs = zip(one.levels, other.levels, strict=True)
    field = one.with_levels(a if a == b else a._replace(length=None) for a, b in pairs)
    if not (isinstance(one.content, Images) and isinstance(other.content, Images)):
        return field
    ours, theirs = one.content.spec, other.content.spec
    image = dataclasses.replace(
        ours,
        shape=_covering(ours.shape, theirs.shape),
        headers=ours.headers or theirs.headers,
        files=ours.files or theirs.files,
    )
    return dataclasses.replace(field, content=Images(image)).with_element(image.shape, image.dtype)


def _kind(field: FieldSpec) -> tuple[object, ...]:
    """Gives what must be equal in the fields of all sources."""
    content = field.content
    if isinstance(content, Images):
        return len(field.levels), field.dtype, field.shape[2], field.role
    if isinstance(content, Leaf):
        return len(field.levels), repr(content.stored), repr(content.feature.get_tensor_info())
    return len(field.levels), content, field.role, field.box_format


def _covering(one: Shape, other: Shape) -> Shape:
    return tuple(a if a == b else None for a, b in zip(one, other, strict=True))
