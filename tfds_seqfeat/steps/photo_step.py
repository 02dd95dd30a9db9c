"""Finds the photos that a step changes the values of, and leaves that change pending on them."""

import abc
import dataclasses
from collections.abc import Callable

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs.images import ImageParts, Images
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column, for_each_item
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.data.role import UNKNOWN
from tfds_seqfeat.data.spec import FieldSpec, Schema
from tfds_seqfeat.roles.rasters import IMAGE
from tfds_seqfeat.roles.signs import refuse_suspects
from tfds_seqfeat.steps import targets
from tfds_seqfeat.steps.image_step import ImageStep
from tfds_seqfeat.steps.step import Context, Stage


@dataclasses.dataclass(frozen=True)
class PhotoStep(ImageStep):
    """A step that moves no pixel, and acts only on fields with the role `"image"`."""

    @abc.abstractmethod
    def content_after(self, content: Images) -> Images:
        """Gives a field's content with the step pending on it, or refuses the field."""

    @abc.abstractmethod
    def numbers(self, xp: Backend, draws: Draws) -> Array:
        """Gives a row for each sample, with all that `values_after` needs of the draws."""

    @abc.abstractmethod
    def values_after(
        self, xp: Backend, content: Images, image_parts: ImageParts, numbers: Array
    ) -> ImageParts:
        """Gives a column's values after the step. `numbers` has a row for each image."""

    @property
    def is_random(self) -> bool:
        return True

    def bind(self, context: Context) -> Stage:
        schema = context.schema
        fields, chosen = list(schema.fields), _choose(schema, self)
        for i in chosen:
            content = self.content_after(_with_viewports(fields[i]))
            reason = content.needs_numpy_for or type(self).__name__
            content = dataclasses.replace(content, needs_numpy_for=reason)
            changed = dataclasses.replace(fields[i], content=content)
            fields[i] = changed.with_element(changed.shape, content.dtype)
        after = schema.with_fields(fields)
        return _PhotoStage(self, schema.fields, chosen, schema=after, random=self.is_random)


@dataclasses.dataclass(frozen=True)
class _PhotoStage(Stage):
    step: PhotoStep
    before: tuple[FieldSpec, ...]
    photos: tuple[int, ...]

    def apply(self, xp: Backend, block: Block, draws: Draws) -> Block:
        columns, numbers = list(block.columns), self.step.numbers(xp, draws)
        for i in self.photos:
            image_parts, viewport = targets.open_images(xp, self.before[i], columns[i])
            if "viewports" not in image_parts:
                image_parts = {**image_parts, "viewports": viewport.numbers(xp)}
            own = for_each_item(xp, numbers, columns[i].splits)
            values = self.step.values_after(xp, _with_viewports(self.before[i]), image_parts, own)
            columns[i] = Column(values, columns[i].splits)
        return block.with_columns(columns)


def _with_viewports(field: FieldSpec) -> Images:
    content = targets.images_of(field)
    return content if content.has_viewports else dataclasses.replace(content, has_viewports=True)


def _choose(schema: Schema, step: PhotoStep) -> tuple[int, ...]:
    name = type(step).__name__

    def where(test: Callable[[FieldSpec], bool]) -> list[int]:
        return [i for i, field in enumerate(schema.fields) if test(field)]

    photos = where(lambda field: field.role == IMAGE)
    unknown = where(lambda x: x.role == UNKNOWN and not IMAGE.needs(x.shape, x.dtype))
    named = {i for path in step.fields or [""] for i in paths.select(schema.paths, path, name)}
    chosen = sorted(named.intersection(photos + unknown))
    if not chosen:
        others = [schema.paths[i] for i in photos]
        hint = f"Name some of {others} in fields=" if others else "Leave the step out"
        raise ValueError(
            f"{name} changes photos and never masks or data, but finds none in "
            f"{list(step.fields) if step.fields else 'the example'}. {hint}, or give a field the "
            f"role 'image' with roles=."
        )
    for i in chosen:
        targets.check_usable(schema.fields[i], name)
    if not step.fields:
        untouched = [path for i, path in enumerate(schema.paths) if i not in chosen]
        refuse_suspects(name, schema.fields, untouched)
    return tuple(chosen)
