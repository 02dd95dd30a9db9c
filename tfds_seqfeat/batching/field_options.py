"""Resolves the options that may be given by field path."""

from collections.abc import Callable, Sequence

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import PadValue
from tfds_seqfeat.batching.options import Batching
from tfds_seqfeat.data.checks import whole_number
from tfds_seqfeat.data.paths import by_path, select
from tfds_seqfeat.data.sizing import Sizing, axis_entries
from tfds_seqfeat.data.spec import FieldSpec


def sizings(fields: Sequence[FieldSpec], options: Batching) -> list[Sizing]:
    paths = [field.path for field in fields]

    def by_field[T](name: str, read: Callable[[FieldSpec, object, bool], T]) -> dict[int, T]:
        """`read` gets a field, its value, and whether the path named that field and no group."""
        return {
            i: read(fields[i], value, paths[i] == path)
            for path, value in by_path(getattr(options, name), paths)
            for i in select(paths, path, name)
        }

    multiples = by_field("pad_to_multiple", _multiples)
    fixed = by_field("padded_shapes", _fixed)
    fills = by_field("padding_values", _padding_value)
    for i in fixed.keys() & multiples.keys():
        for axis, size in fixed[i].items():
            if size % multiples[i].get(axis, 1):
                raise ValueError(
                    f"{paths[i]}: padded_shapes gives axis {axis} the size {size}, but "
                    f"pad_to_multiple wants a multiple of {multiples[i][axis]}. Change one."
                )
    ragged = {i for path in options.ragged or () for i in select(paths, path, "ragged")}
    for i in ragged:
        _check_ragged(fields[i], fixed.get(i, {}))
    return [
        Sizing(fixed.get(i, {}), multiples.get(i, {}), fills.get(i), ragged=i in ragged)
        for i in range(len(paths))
    ]


def _check_ragged(field: FieldSpec, fixed: dict[int, int]) -> None:
    if not (field.padded and field.levels and field.levels[0].is_sequence):
        raise ValueError(
            f"ragged: the first axis of {field.path or 'the field'}, {list(field.dims)}, is no "
            f"sequence that varies. Name only fields that lie in one."
        )
    if 0 in fixed:
        raise ValueError(
            f"{field.path or 'The field'}: ragged leaves its first axis unpadded, but "
            f"padded_shapes gives it the size {fixed[0]}. Give None for that axis."
        )


def _per_axis(name: str, field: FieldSpec, value: object, named_alone: bool) -> dict[int, int]:
    """For a group of fields, the entries apply to the first axes of each that varies."""
    entries = axis_entries(value)
    if named_alone and len(entries) != len(field.dims):
        raise ValueError(
            f"{field.path or 'The field'}: {name} has {len(entries)} axes, {tuple(entries)}, but "
            f"one example has {len(field.dims)}, {field.dims}. Give None for an axis to leave."
        )
    if not named_alone and not field.unknown_axes:
        return {}
    return {
        axis: whole_number(f"{field.path}: each entry of {name}", entry, 0)
        for axis, entry in enumerate(entries[: len(field.dims)])
        if entry is not None and entry != -1
    }


def _multiples(field: FieldSpec, value: object, named_alone: bool) -> dict[int, int]:
    if not isinstance(value, tuple | list):
        return dict.fromkeys(field.unknown_axes, whole_number("pad_to_multiple", value))
    multiples = _per_axis("pad_to_multiple", field, value, named_alone)
    for axis, multiple in multiples.items():
        if (field.dims[axis] or 0) % multiple:
            raise ValueError(
                f"{field.path}: pad_to_multiple wants axis {axis} a multiple of {multiple}, but it "
                f"is always {field.dims[axis]}. Give None for that axis."
            )
    return multiples


def _fixed(field: FieldSpec, value: object, named_alone: bool) -> dict[int, int]:
    sizes = _per_axis("padded_shapes", field, value, named_alone)
    for axis, size in sizes.items():
        dim = field.dims[axis]
        if dim is not None and (size < dim or (size > dim and not named_alone)):
            remedy = "Nothing is cut" if size < dim else "To pad it, name this field by itself"
            raise ValueError(
                f"{field.path or 'The field'}: padded_shapes gives axis {axis} the size {size}, "
                f"but its shape is {field.dims}. {remedy}. To leave that axis, give None."
            )
    return {axis: size for axis, size in sizes.items() if field.dims[axis] != size}


def _padding_value(field: FieldSpec, value: object, named_alone: bool) -> PadValue:
    """One value for a group skips the fields of the other kind: text for numbers, and back."""
    given = numpy_ops.as_array(value)
    is_text = field.dtype.kind == "O"
    if not named_alone and (given.dtype.kind == "O") != is_text:
        return None
    fits = not given.shape and (given.dtype.kind == "O") == is_text
    if fits and not is_text:
        with np.errstate(all="ignore"):
            fits = field.dtype.kind in "fcV" or bool(given.astype(field.dtype) == given)
    if not fits:
        raise ValueError(
            f"{field.path or 'The field'}: padding_values gives {value!r}, which is not a scalar "
            f"that {'a string' if is_text else field.dtype} holds. Give values by field path."
        )
    return given.astype(field.dtype).flat[0] or None
