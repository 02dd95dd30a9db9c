"""The ways in which a column holds values that need no decoding."""

import dataclasses
from collections.abc import Callable

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend, Shape
from tfds_seqfeat.data.column import Column, Content, Elements, Part, Parts


@dataclasses.dataclass(frozen=True)
class Plain:
    """Elements of one shape, as the rows of one array.

    Attributes:
        dtype: The type that users get.
        shape: The shape of an element.
        held_as: The type of the array, which has the same bits as `dtype`.
    """

    dtype: np.dtype
    shape: Shape
    held_as: np.dtype

    def layout(self) -> Parts:
        return Part(self.held_as, self.shape)

    def open(self, xp: Backend, column: Column) -> Elements:
        return Elements(
            None,
            lambda dims, fill: xp.densify(
                xp.view(column.values, self.dtype), column.splits, dims, fill
            ),
            self.shape,
            self.dtype,
        )


@dataclasses.dataclass(frozen=True)
class Arrays:
    """Elements of differing shapes, each an item of its own, beside their shapes."""

    dtype: np.dtype
    shape: Shape

    def layout(self) -> Parts:
        return {
            "items": Part(np.dtype(object)),
            "shapes": Part(np.dtype(np.int32), (len(self.shape),)),
        }

    def hold(self, xp: Backend, values: Array, shapes: Array) -> Parts:
        """Gives a column's values from elements that are padded to one shape."""
        return {"items": xp.separate(values, shapes), "shapes": shapes}

    def open(self, xp: Backend, column: Column) -> Elements:
        items = column.values["items"]
        return Elements(
            column.values["shapes"],
            lambda dims, fill: xp.densify_separate(items, column.splits, dims, self.dtype, fill),
            self.shape,
            self.dtype,
        )


@dataclasses.dataclass(frozen=True)
class Finished:
    """Values whose form between steps differs from the one that users get.

    `held` holds them meanwhile, and `finish` converts them when they are padded. Points use this to
    remember which of them have left the image.
    """

    held: Plain | Arrays
    finish: Callable[[Backend, Array], Array]

    def layout(self) -> Parts:
        return self.held.layout()

    def open(self, xp: Backend, column: Column) -> Elements:
        elements = self.held.open(xp, column)
        return dataclasses.replace(
            elements, dense=lambda dims, fill: self.finish(xp, elements.dense(dims, fill))
        )


def unfinished(content: Content) -> Content:
    """Gives the content that opens to the values as they pass between steps."""
    return content.held if isinstance(content, Finished) else content
