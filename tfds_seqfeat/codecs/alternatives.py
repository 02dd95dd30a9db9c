"""Lets a user's function return one image field for some samples and another for the rest.

Picking one of a robot's cameras is an example. The result is one column, so its spec must suit
every field that may be returned. No image is decoded for that.
"""

import dataclasses
import operator
from collections.abc import Sequence

from tfds_seqfeat.arrays.backend import Backend
from tfds_seqfeat.codecs.covering import conflict, covering, covering_field, held_as
from tfds_seqfeat.codecs.images import Images, images_in
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.data.encoded import Encoded
from tfds_seqfeat.data.spec import FieldSpec

# Fields that agree in all this, as a robot's cameras mostly do, fill a column in the same way.
_form_of = operator.attrgetter(
    *("dims", "role", "content.known_size"),
    *(f"content.spec.{name}" for name in ("dtype", "labels", "headers", "files", "raw")),
    *(f"content.{x.name}" for x in dataclasses.fields(Images) if x.name not in ("spec", "known")),
)


def encoded(xp: Backend, fields: Sequence[FieldSpec], field: FieldSpec, column: Column) -> Encoded:
    """Gives what a function gets for one of a sample's `fields`."""
    if xp.NAME == "numpy":
        return Encoded(xp, field, column)
    from tfds_seqfeat.codecs.graph.composite import GraphEncoded, family_of

    return GraphEncoded(family_of(fields, field), field, column)


def kind_of(field: FieldSpec) -> tuple[object, ...]:
    """Gives what the images of one column must share."""
    return field.dtype, field.shape[2:], field.role, images_in(field).spec.labels


def any_of(path: str, fields: Sequence[FieldSpec]) -> FieldSpec:
    """Gives a spec that holds whichever of these fields a function returns at `path`."""
    found = fields[0]
    for other in fields[1:]:
        if other != found:
            _check_alike(path, found, other)
            found = covering_field(found, other, _covering(images_in(found), images_in(other)))
    names = sorted({images_in(field).spec.name for field in fields})
    return _with_spec(found, name=" or ".join(names)) if names[1:] else found


def open_to(field: FieldSpec, others: Sequence[FieldSpec]) -> FieldSpec:
    """Widens a field's spec to the stored formats of those `others` that are otherwise alike.

    In NumPy only trials show what a function returns, and they may miss a field that it seldom
    picks.
    """
    own = images_in(field).spec
    specs = [
        other.content.spec
        for other in others
        if isinstance(other.content, Images) and kind_of(other) == kind_of(field)
    ]
    headers = own.headers or any(spec.headers for spec in specs)
    files = own.files or any(spec.files for spec in specs)
    if own.raw or (headers, files) == (own.headers, own.files):
        return field
    return _with_spec(field, headers=headers, files=files)


def column_as(xp: Backend, field: FieldSpec, leaf: Encoded) -> Column:
    """Gives what a function returned as a column of `field`, the spec that its trials gave."""
    given = leaf.field
    if _form_of(given) == _form_of(field):
        return leaf.column
    _check_alike(field.path, field, given)
    own, wide = images_in(given), images_in(field)
    fits = all(known in (None, dim) for known, dim in zip(field.dims, given.dims, strict=True))
    if not (fits and _holds(wide, own)):
        raise ValueError(
            f"{field.path}: the transform gave {_described(given)}, but only {_described(field)} "
            f"for the samples that it was tried on. Give those fields the same steps before it, "
            f"with an sf.Resize to one size, and index them alike."
        )
    return Column(held_as(xp, own, wide, leaf.column.values), leaf.column.splits)


def _check_alike(path: str, first: FieldSpec, other: FieldSpec) -> None:
    axes = [[x.is_sequence or (x.length,) for x in field.levels] for field in (first, other)]
    if kind_of(first) != kind_of(other) or axes[0] != axes[1]:
        raise ValueError(
            f"{path}: the transform gives {_described(first)} for some samples, and "
            f"{_described(other)} for others. Pick among images of one dtype, role and number of "
            f"channels, in equally many sequences and equal windows, or return them at two paths."
        )
    if reason := conflict(images_in(first), images_in(other)):
        raise ValueError(f"{path}: the steps before the transform that picks it {reason}")


def _covering(ours: Images, theirs: Images) -> Images:
    return ours if ours == theirs else covering(ours, theirs)


def _holds(wide: Images, own: Images) -> bool:
    """Says whether a column of `wide` can take images of `own`."""
    both = covering(wide, own)
    same_formats = all(
        getattr(both.spec, name) == getattr(wide.spec, name) for name in ("headers", "files", "raw")
    )
    rest = dataclasses.replace(both, spec=wide.spec, known=wide.known)
    return same_formats and both.known == wide.known_size and rest == wide


def _with_spec(field: FieldSpec, **changes: object) -> FieldSpec:
    content = images_in(field)
    spec = dataclasses.replace(content.spec, **changes)  # type: ignore[arg-type]
    return dataclasses.replace(field, content=dataclasses.replace(content, spec=spec))


def _described(field: FieldSpec) -> str:
    return f"{images_in(field).spec.name!r} ({field.role!r}, {field.dtype}{list(field.dims)})"
