"""Brings each source's samples to the schema of a mixture."""

import dataclasses
import functools

from tfds_seqfeat.arrays.backend import Array, Backend, Number
from tfds_seqfeat.codecs.covering import widened
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column, Parts
from tfds_seqfeat.data.contents import Arrays, Plain
from tfds_seqfeat.data.deferred import Deferred, is_deferred
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.data.padding import decode_elements
from tfds_seqfeat.data.spec import FieldSpec, Schema
from tfds_seqfeat.features.leaves import Leaf
from tfds_seqfeat.pipeline.mixing import FIELD_MASK, sibling_in
from tfds_seqfeat.steps.step import Stage


@dataclasses.dataclass(frozen=True)
class Conform(Stage):
    """Brings the samples of one source, whose schema is `own`, to that of the mixture."""

    own: Schema

    def apply(self, xp: Backend, block: Block, draws: Draws) -> Block:
        own = dict(
            zip(self.own.paths, zip(self.own.fields, block.columns, strict=True), strict=True)
        )
        columns = []
        for field in self.schema.fields:
            if field.path in own:
                old, (values, splits) = own[field.path]
                convert = functools.partial(_converted, xp, old, field)
                values = values.then(convert) if isinstance(values, Deferred) else convert(values)
                columns.append(Column(values, splits))
            elif field.path.startswith(f"{FIELD_MASK}/"):
                has = field.path.removeprefix(f"{FIELD_MASK}/") in own
                columns.append(Column(xp.zeros([block.count(xp)], bool) | has, ()))
            else:
                columns.append(self._blank(xp, field, block))
        return block.with_columns(columns)

    def _blank(self, xp: Backend, field: FieldSpec, block: Block) -> Column:
        """Gives zeros that follow each of the field's sequences that this source has."""
        splits: list[Array] = []
        count: Number = block.count(xp)
        for level in field.levels:
            sibling = sibling_in(self.own, level)
            each = 0 if level.is_sequence else level.length
            splits.append(
                xp.arange(count + 1) * each
                if sibling is None
                else block.columns[sibling].splits[level.depth]
            )
            count = splits[-1][-1]
        if is_deferred(block):
            return Column(
                Deferred(count, lambda chosen: _zeros(xp, field, len(chosen))), tuple(splits)
            )
        return Column(_zeros(xp, field, count), tuple(splits))


def _converted(xp: Backend, old: FieldSpec, new: FieldSpec, values: Parts) -> Parts:
    """Gives a source's values in the form that the mixture holds them in."""
    ours, theirs = old.content, new.content
    if isinstance(theirs, Leaf) or ours == theirs:
        return values
    if not isinstance(ours, Images):
        values = _held(xp, new, *decode_elements(xp, old, values))
        ours = Images.raw(old.path, old.shape, old.dtype)
    if not isinstance(theirs, Images) or not isinstance(theirs.layout(), dict):
        return values
    return widened(xp, ours, theirs, ours.with_headers(xp, values))


def _held(xp: Backend, field: FieldSpec, values: Array, shapes: Array) -> Parts:
    content = field.content
    return content.hold(xp, values, shapes) if isinstance(content, Arrays | Images) else values


def _zeros(xp: Backend, field: FieldSpec, count: Number) -> Parts:
    content = field.content
    if isinstance(content, Plain):
        return xp.zeros([count, *content.shape], content.held_as)
    sized = 2 if isinstance(content, Images) else 0
    shape = [0 if axis < sized else dim or 0 for axis, dim in enumerate(field.shape)]
    shapes = xp.zeros([count, len(shape)], "int32") + xp.int32(shape)
    if not isinstance(content, Images):
        return _held(xp, field, xp.zeros([count, *shape], field.dtype), shapes)
    values = content.hold(xp, xp.zeros([count, *shape], content.spec.dtype), shapes)
    pending = content.pending_widths.items()
    return values | {part: xp.zeros([count, width], "float64") for part, width in pending}
