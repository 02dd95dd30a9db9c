"""The stage of every geometric step: it changes the views of images, and decodes nothing."""

from __future__ import annotations

import abc
import dataclasses

from tfds_seqfeat.arrays.backend import Array, Backend, Shape
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.codecs.views import Interpolation, View
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.data.spec import Role
from tfds_seqfeat.steps.step import Context, Fields, Stage, Step


class Geometric(Step):
    fields: Fields

    @abc.abstractmethod
    def sizes(self, xp: Backend, sizes: Array) -> Array:
        """Gives the new heights and widths."""

    @abc.abstractmethod
    def known_size(self, size: Shape) -> Shape:
        """Gives what is known of the new size."""

    def bind(self, context: Context) -> Stage:
        fields, chosen = list(context.schema.fields), {}
        for path in self.fields or [""]:
            found = paths.select(context.schema.paths, path, "resize")
            images = {i: c for i in found if isinstance(c := fields[i].content, Images)}
            if not images:
                raise ValueError(f"resize: {path!r} holds no image with known channels.")
            chosen.update(images)
        for i, content in chosen.items():
            field = fields[i]
            kernel: Interpolation = "nearest" if field.role is Role.MASK else "bilinear"
            after = dataclasses.replace(field, content=Images(content.spec, True, kernel))
            fields[i] = after.with_element(
                (*self.known_size(field.shape[:2]), field.shape[2]), field.dtype
            )
        return _Views(self, chosen, schema=context.schema.with_fields(fields))


@dataclasses.dataclass(frozen=True)
class _Views(Stage):
    step: Geometric
    images: dict[int, Images]

    def apply(self, xp: Backend, block: Block, draws: Draws) -> Block:
        columns = list(block.columns)
        for i, content in self.images.items():
            probed = content.probed(xp, columns[i].values)
            view = content.view(xp, probed)
            size = xp.float64(self.step.sizes(xp, view.sizes(xp)))
            view = View(view.origin, view.step * view.size / xp.maximum(size, 1.0), size)
            columns[i] = Column({**probed, "views": view.numbers(xp)}, columns[i].splits)
        return block.with_columns(columns)
