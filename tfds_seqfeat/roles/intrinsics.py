"""The role of a camera's matrix."""

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend, Shape
from tfds_seqfeat.roles.annotation import Annotation, Items, Move


class Intrinsics(Annotation):
    """A 3x3 matrix that projects onto x and y in pixels. The step's matrix is multiplied by it."""

    NAMES = ("intrinsics",)
    item_axes = 2

    def needs(self, shape: Shape, dtype: np.dtype) -> str | None:
        return None if shape[-2:] == (3, 3) and dtype.kind in "iuf" else "matrices of [3, 3]"

    def follow(self, xp: Backend, items: Items, move: Move, partner: Items | None) -> Array:
        x, y, w = (items.numbers[..., start : start + 3] for start in (0, 3, 6))
        # Each column of the matrix is a point in homogeneous coordinates.
        columns = [
            move.forward.of_vectors(xp.stack([y[..., n], x[..., n]], -1))
            + move.forward.shift * w[..., n : n + 1]
            for n in range(3)
        ]
        moved = xp.stack(columns, -1)
        return xp.concatenate([moved[:, :, 1], moved[:, :, 0], w], -1)
