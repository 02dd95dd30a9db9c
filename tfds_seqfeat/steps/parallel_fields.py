"""Finds the fields that run parallel to some boxes, with one element for each box.

A step that removes or joins boxes must do the same to those, or labels would slip against boxes.
"""

from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays.backend import Backend
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import lengths_of
from tfds_seqfeat.data.own_axis import unfold
from tfds_seqfeat.data.spec import FieldSpec, Schema
from tfds_seqfeat.steps.step import Context


def depth_of(box: FieldSpec) -> int:
    """Gives the axis that counts the boxes: their innermost sequence, or their own first axis."""
    return len(box.dims) - 2


def members(
    context: Context, index: int, named: Sequence[str] | None, step: str
) -> tuple[int, ...]:
    """Gives the fields in the sequence of the boxes with this index, and in those `named`.

    With none named, it refuses any other sequence that may be parallel.
    """
    schema = context.schema
    box, depth = schema.fields[index], depth_of(schema.fields[index])
    axes = {i: axis for i, field in enumerate(schema.fields) if (axis := axis_of(field, depth))}
    chosen = {axes[index]}
    for path in named or ():
        inside = {axes[i] for i in paths.select(schema.paths, path, step) if i in axes}
        if not inside:
            raise ValueError(
                f"{step}: {path!r} holds no sequence parallel to {box.path}. Leave it out of "
                f"fields=."
            )
        chosen |= inside
    others = [i for i in axes if axes[i] not in chosen]
    if named is None and (unclear := may_be_parallel(context, index, others, depth)):
        listed = list(dict.fromkeys(axes[i][0] for i in unclear))
        raise ValueError(
            f"{step} cannot tell whether {', '.join(listed)} has an element for each box of "
            f"{box.path}. If so, give fields={[box.path, *listed]}, which keeps them aligned. "
            f"Leave out any that has not, down to fields={[box.path]}."
        )
    return tuple(i for i in axes if axes[i] in chosen)


def axis_of(field: FieldSpec, depth: int) -> tuple[str, int] | None:
    """Names a field's axis at this depth, if it is a sequence or a tensor's own first axis."""
    if depth < len(field.levels):
        return field.levels[depth].name
    is_tensor = not (field.role.is_raster or field.opaque or isinstance(field.content, Images))
    return (field.path, depth) if is_tensor and field.shape and depth == len(field.levels) else None


def _may_match(field: FieldSpec, box: FieldSpec, depth: int) -> bool:
    """A tensor of a fixed length, such as a position, is no sequence of any number of boxes."""
    if depth < len(field.levels):
        return field.levels[depth].is_sequence
    return field.dims[depth] in (None, box.dims[depth])


def may_be_parallel(context: Context, index: int, fields: Sequence[int], depth: int) -> list[int]:
    """Gives those of `fields` whose axis at this depth is not seen to differ from that of `index`.

    A parallel sequence may be empty where it is missing, so that alone is not enough.
    """
    schema = context.schema
    others = [i for i in fields if _may_match(schema.fields[i], schema.fields[index], depth)]

    def lengths(xp: Backend, block: Block) -> list[np.ndarray]:
        return [_lengths(xp, schema, block, i, depth) for i in (index, *others)]

    seen, unclear = context.peek(lengths) if others else [], []
    for number, i in enumerate(others, 1):
        pairs = [(sample[0], sample[number]) for sample in seen]
        filled = [(ours, theirs) for ours, theirs in pairs if ours.any() and theirs.any()]
        if all(np.array_equal(*pair) for pair in filled or pairs):
            unclear.append(i)
    return unclear


def _lengths(xp: Backend, schema: Schema, block: Block, index: int, depth: int) -> np.ndarray:
    field, column = schema.fields[index], block.columns[index]
    if depth == len(field.levels):
        column = unfold(xp, field, column).column
    return lengths_of(column.splits[depth])
