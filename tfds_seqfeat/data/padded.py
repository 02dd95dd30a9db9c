"""A dense array that knows which of its entries are real."""

from __future__ import annotations

from typing import NamedTuple, NoReturn

import numpy as np

from tfds_seqfeat.arrays import frameworks
from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.arrays.frameworks import Tensor
from tfds_seqfeat.data import picture


class Padded(NamedTuple):
    """A padded field of an example or batch, in TensorFlow, NumPy, PyTorch or JAX.

    >>> labels = sf.Padded(np.array([[7, 0], [8, 9]]), (np.array([1, 2]),), np.zeros((2, 2, 0)))
    >>> labels.mask().tolist()
    [[True, False], [True, True]]
    >>> [len(row) for row in labels.unpad()]
    [1, 2]

    Attributes:
        values: dense, padded at the end of each axis.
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
        """Nested lists of what was written: arrays, NumPy scalars, and `bytes` for strings."""
        values, sizes = frameworks.to_numpy(self.values), frameworks.to_numpy(self.sizes)
        lengths = [frameworks.to_numpy(level) for level in self.lengths]

        def cut(values: np.ndarray, lengths: list[np.ndarray], sizes: np.ndarray) -> Tree:
            if sizes.ndim == 1:
                return values[tuple(map(slice, sizes.tolist()))] if sizes.size else values
            count = len(values)  # A batch axis has no length of its own.
            if lengths and lengths[0].ndim == 0:
                count, lengths = int(lengths[0]), lengths[1:]
            if sizes.ndim == 2 and not sizes.size:
                return list(values[:count])
            return [cut(values[i], [n[i] for n in lengths], sizes[i]) for i in range(count)]

        return cut(values[()], lengths, sizes)

    def __mul__(self, other: object) -> NoReturn:
        """A tuple would repeat itself, or be joined to another, without a word."""
        raise TypeError(
            "sf.Padded holds values, lengths and sizes. Compute on its .values, as in "
            "padded._replace(values=padded.values / 255)."
        )

    def __rmul__(self, other: object) -> NoReturn:
        self.__mul__(other)

    def __add__(self, other: object) -> NoReturn:
        self.__mul__(other)

    def __truediv__(self, other: object) -> NoReturn:
        self.__mul__(other)

    def __repr__(self) -> str:
        nested = self.lengths if isinstance(self.lengths, tuple | list) else [self.lengths]
        return (
            f"Padded(values={frameworks.describe(self.values)}, "
            f"lengths=({', '.join(map(frameworks.describe, nested))}), "
            f"sizes={frameworks.describe(self.sizes)})"
        )

    def _repr_png_(self) -> bytes | None:
        return picture.notebook_png(self)
