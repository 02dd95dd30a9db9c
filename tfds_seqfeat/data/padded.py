"""A dense array that knows which of its entries are real."""

from typing import NamedTuple

import numpy as np

from tfds_seqfeat.arrays import frameworks
from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.arrays.frameworks import Tensor
from tfds_seqfeat.data import nested_lists, picking, picture
from tfds_seqfeat.data.operators import computing_on_values, no_tuple_in_functions


@computing_on_values
@no_tuple_in_functions
class Padded(NamedTuple):
    """A padded field of an example or batch, in TensorFlow, NumPy, PyTorch or JAX.

    >>> labels = sf.Padded(np.array([[7, 0], [8, 9]]), (np.array([1, 2]),), np.zeros((2, 2, 0)))
    >>> labels.mask().tolist()
    [[True, False], [True, True]]
    >>> [len(row) for row in labels.unpad()]
    [1, 2]
    >>> sf.Padded.from_list([[7], [8, 9]]).values.tolist()
    [[7, 0], [8, 9]]

    Attributes:
        values: The values, padded at the end of each axis.
        lengths: int32, one for each sequence level, outermost first: `[B]`, `[B,N]`, ...
        sizes: int32 `[B,N,...,k]`: each element's true extent on its first k axes (images:
            height and width; labels: k = 0), and 0 where there is no element.
    """

    values: Tensor
    lengths: tuple[Tensor, ...]
    sizes: Tensor

    def mask(self) -> Tensor:
        """Bool `[B,N,...]`, True where an element is real."""
        if self.lengths:
            return frameworks.below(self.values, len(self.sizes.shape) - 2, self.lengths[-1])
        extents = frameworks.unstack_last(self.sizes)
        return sum(extents) > 0 if extents else frameworks.trues(self.sizes)

    def pixel_mask(self) -> Tensor:
        """Bool `[B,N,...,H,W]`, True where a pixel is real."""
        extents = frameworks.unstack_last(self.sizes)
        if not extents:
            return self.mask()
        lead = len(self.sizes.shape) - 1
        mask = frameworks.below(self.values, lead, extents[0])
        for i, extent in enumerate(extents[1:], 1):
            inside = frameworks.below(self.values, lead + i, extent)
            for _ in range(i):
                inside = frameworks.add_axis(inside, lead)
            mask = frameworks.add_axis(mask) & inside
        return mask

    def unpad(self) -> Tree:
        """Gives nested lists of what was written, without the padding.

        PyTorch tensors give tensors, which are views of `values`. Anything else gives NumPy arrays
        and scalars, and `bytes` for strings.
        """
        lengths = [frameworks.to_numpy(level) for level in self.lengths]
        values = frameworks.sliceable(self.values)
        return nested_lists.cut(values[()], lengths, frameworks.to_numpy(self.sizes))

    def take(self, index: picking.Index) -> Padded | Tensor:
        """Picks from the outermost sequence of one sample, in NumPy or TensorFlow.

        `[]` cannot do that, since a `Padded` is a tuple of its three members.

        Args:
            index: A slice, a vector of integers or a vector of bools. One integer gives that
                element, which is a plain array unless it has lengths or sizes of its own.
        """
        values, lengths, sizes = picking.taken(*self, index)
        return Padded(values, lengths, sizes) if lengths or sizes.shape[-1] else values

    @classmethod
    def from_list(
        cls, lists: Tree, *, like: Padded | None = None, sized: int | None = None
    ) -> Padded:
        """Pads nested lists with zeros, which undoes `unpad`. PyTorch tensors give tensors.

        Args:
            lists: A list of rows, each an element or lists of elements. An element is an array, a
                tensor, a number or text.
            like: A `Padded` to take the layout from. Give it for what lists cannot tell: that
                there is no batch axis, that an axis is a window's, or what an element would be
                where all lists are empty.
            sized: How many of an element's first axes `sizes` gives. The default is that of
                `like`, or else runs up to the last axis on which the elements differ, and is at
                least 2 for elements of three axes, as for images.

        Returns:
            A `Padded` that is just large enough.
        """
        depth, blank = None, np.zeros([0] * (sized or 0), np.float32)
        if like is not None:
            depth, values = len(like.sizes.shape) - 1, frameworks.sliceable(like.values)
            sized = like.sizes.shape[-1] if sized is None else sized
            blank = frameworks.padding_for([values], [*[0] * sized, *values.shape[depth + sized :]])
        elements, lengths = nested_lists.descend(lists, depth)
        outer = nested_lists.outer_shape(lengths)
        values, sizes = nested_lists.paste(elements, outer, sized, blank)
        # The lengths of an axis have the shape of the axes before it, so their rank names it.
        kept = lengths[1:] if like is None else [lengths[len(x.shape)] for x in like.lengths]
        return cls(
            values,
            tuple(frameworks.beside(level, values) for level in kept),
            frameworks.beside(sizes, values),
        )

    def to(self, *arguments: object, **options: object) -> Padded:
        """Gives all members as PyTorch tensors on a device. It takes what `Tensor.to` takes.

        The members may be arrays or tensors. A dtype applies only to `values`, and values that are
        text stay as they are.
        """
        return Padded(*frameworks.to_device(self, arguments, options))

    def __repr__(self) -> str:
        nested = self.lengths if isinstance(self.lengths, tuple | list) else [self.lengths]
        return (
            f"Padded(values={frameworks.describe(self.values)}, "
            f"lengths=({', '.join(map(frameworks.describe, nested))}), "
            f"sizes={frameworks.describe(self.sizes)})"
        )

    def _repr_png_(self) -> bytes | None:
        return picture.notebook_png(self)
