"""An `sf.Encoded` that can leave a `tf.cond`.

TensorFlow traces each branch by itself, wants the same tensors from all, and rebuilds the result as
the first branch's. So a branch gives its images in a form that holds any field of their family. It
adds a mark for each of those fields, an empty tensor whose static shape says whether the images may
be that field's. TensorFlow merges static shapes, so the result's marks name every branch's field.

It is a composite tensor, since `tf.nest.map_structure` must go on treating it as one leaf.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tfds_seqfeat.arrays import tf_ops, tf_private
from tfds_seqfeat.codecs.alternatives import any_of, kind_of
from tfds_seqfeat.codecs.covering import conflict, covering, held_as
from tfds_seqfeat.codecs.images import Images, images_in
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.data.encoded import Encoded
from tfds_seqfeat.data.spec import FieldSpec, Level


@dataclasses.dataclass(frozen=True, eq=False)
class Family:
    """Those of a sample's fields that one column can hold, and the content that holds them all."""

    fields: tuple[FieldSpec, ...]
    content: Images

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(field.path for field in self.fields)


def family_of(fields: Sequence[FieldSpec], field: FieldSpec) -> Family:
    """Interpolations have no say in a column's form, so only the picked ones are compared."""
    kin = [x for x in fields if isinstance(x.content, Images) and kind_of(x) == kind_of(field)]
    families: list[Family] = []
    for member in kin:
        content = dataclasses.replace(images_in(member), interpolation=None)
        for i, family in enumerate(families):
            if not conflict(family.content, content):
                families[i] = Family((*family.fields, member), covering(family.content, content))
                break
        else:
            families.append(Family((member,), content))
    return next(family for family in families if field.path in family.paths)


class GraphEncoded(Encoded, tf_private.Composite):
    """`origins` has the paths of the fields that the images may be of."""

    def __init__(
        self, family: Family, field: FieldSpec, column: Column, origins: Sequence[str] = ()
    ) -> None:
        super().__init__(tf_ops, field, column)
        self.family, self.origins = family, tuple(origins) or (field.path,)
        self.made_of: _Components | None = None

    def type_spec(self) -> _Spec:
        return _Spec(self.family, self.field.levels, self.origins)


class _Components(NamedTuple):
    column: Column
    marks: tuple[tf.Tensor, ...]


class _Spec(tf_private.CompositeSpec[GraphEncoded, _Components]):
    value_type = GraphEncoded

    def __init__(self, family: Family, levels: Sequence[Level], origins: tuple[str, ...]) -> None:
        self.family, self.levels, self.origins = family, levels, origins

    def most_specific_common_supertype(self, others: Sequence[object]) -> _Spec | None:
        """TensorFlow calls this to compare the branches."""
        specs = [other for other in others if isinstance(other, _Spec)]
        if len(specs) < len(others) or any(other._form != self._form for other in specs):
            return None
        origins = {path for spec in (self, *specs) for path in spec.origins}
        return _Spec(self.family, self.levels, tuple(sorted(origins)))

    def is_subtype_of(self, other: object) -> bool:
        return self == other

    @property
    def _form(self) -> tuple[object, ...]:
        return self.family.paths, tuple((x.length, x.is_sequence) for x in self.levels)

    def key(self) -> tuple[object, ...]:
        return (*self._form, self.origins)

    def component_specs(self) -> _Components:
        values = tf.nest.map_structure(
            lambda part: tf.TensorSpec([None, *part.shape], part.dtype),
            self.family.content.layout(),
        )
        splits = tuple(tf.TensorSpec([None], tf.int32) for _ in self.levels)
        return _Components(Column(values, splits), tuple(map(tf.TensorSpec, self._mark_shapes)))

    @property
    def _mark_shapes(self) -> list[list[int]]:
        return [[0, int(path in self.origins)] for path in self.family.paths]

    def to_components(self, value: GraphEncoded) -> _Components:
        # TensorFlow takes a branch's result apart again after that branch's graph is closed.
        if value.made_of and value.made_of.column is value.column:
            return value.made_of
        values = held_as(tf_ops, images_in(value.field), self.family.content, value.column.values)
        marks = tuple(tf.zeros(shape) for shape in self._mark_shapes)
        return _Components(Column(values, value.column.splits), marks)

    def from_components(self, components: _Components) -> GraphEncoded:
        column, marks = components
        fields = [
            x for x, mark in zip(self.family.fields, marks, strict=True) if mark.shape[1] != 0
        ]
        origins = [field.path for field in fields]
        may_be_empty = any(level.may_be_empty for field in fields for level in field.levels)
        levels = [x._replace(aligned=False, may_be_empty=may_be_empty) for x in self.levels]
        field = any_of(" or ".join(origins), [x.with_levels(levels) for x in fields])
        content = _in_form_of(self.family.content, images_in(field))
        field = dataclasses.replace(field, content=content)
        value = GraphEncoded(self.family, field, column, origins)
        value.made_of = _Components(column, marks)
        return value

    def __repr__(self) -> str:
        """TensorFlow shows this where branches do not match."""
        return (
            f"sf.Encoded({' or '.join(self.origins)} in axes of {[x.length for x in self.levels]}; "
            f"the other branch must give one of {list(self.family.paths)} in the same axes, or "
            f"else return them at two paths)"
        )


def _in_form_of(wide: Images, own: Images) -> Images:
    """Gives a content with the arrays of `wide`, and all else that is known of `own`."""
    spec = dataclasses.replace(own.spec, raw=wide.spec.raw)
    return dataclasses.replace(wide, spec=spec, known=own.known, interpolation=own.interpolation)
