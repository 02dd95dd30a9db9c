"""Resizes what has pixels, and has annotations follow, each as its role says."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.codecs.scaling import Scaling
from tfds_seqfeat.data.affine import Affine
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.features.leaves import Leaf
from tfds_seqfeat.roles.annotation import Annotation, Items, Move
from tfds_seqfeat.roles.rasters import Raster
from tfds_seqfeat.tools.writing import lists


class Resized(NamedTuple):
    """The height and width of an image that has pixels, before and after."""

    old: tuple[int, int]
    new: tuple[int, int]

    @property
    def factors(self) -> tuple[float, float]:
        return self.new[0] / self.old[0], self.new[1] / self.old[1]

    @property
    def forward(self) -> Affine:
        return Affine(np.array([[self.factors]]), np.zeros((1, 1, 2)))


def resampled(pixels: np.ndarray, role: Raster, scaling: Scaling) -> np.ndarray:
    """Takes `[height, width]` or `[height, width, channels]`."""
    if not pixels.size:
        return pixels
    result = scaling.apply(np.atleast_3d(pixels), labels=not role.blends)
    if role.adjust and result.shape[:2] != pixels.shape[:2]:
        role.adjust(result, Resized(pixels.shape[:2], result.shape[:2]).forward)
    return result if pixels.ndim == 3 else result[..., 0]


def rewrite_tensor(
    stored: lists.Lists,
    old: Leaf,
    new: Leaf,
    field: FieldSpec,
    scaling: Scaling | None,
    images: set[Resized],
) -> None:
    """Stores a record's tensor anew, resized as the role of `field` says.

    Annotations follow `images`, to which a tensor of pixels adds itself, so they must come last.
    """
    decode = old.feature.decode_example_np
    values = [numpy_ops.as_array(decode(element)) for element in lists.stored_elements(stored, old)]
    if scaling and isinstance(field.role, Annotation):
        values = _followed(field, values, images)
    elif scaling and isinstance(field.role, Raster):
        sizes = [(len(value), value.shape[1]) for value in values if value.size]
        images.update(Resized(size, scaling.size_for(*size)) for size in sizes)
        values = [resampled(value, field.role, scaling) for value in values]
    # A tensor that has become a sequence gives an element for each of its rows.
    rank, dtype = len(new.feature.shape), new.feature.np_dtype
    rows = [row for value in values for row in (value if value.ndim > rank else [value])]
    encoded = [new.feature.encode_example(np.asarray(row, dtype)) for row in rows]
    lists.replace(stored, old, new, encoded)


def _followed(
    field: FieldSpec, elements: Sequence[np.ndarray], images: Collection[Resized]
) -> list[np.ndarray]:
    """Gives one example's annotations as they lie in its resized images."""
    role = field.role
    assert isinstance(role, Annotation)
    if not images or not any(element.size for element in elements):
        return list(elements)
    if role.in_pixels and len({image.factors for image in images}) > 1:
        raise ValueError(
            f"{field.path} is in pixels, but the images of the example differ in size, so it is "
            f"unclear which it follows. Resize with sf.Resize on reading instead."
        )
    image, shape = max(images), elements[0].shape
    width = int(np.prod(shape[len(shape) - role.item_axes :]))
    numbers = np.concatenate([np.ravel(element) for element in elements], dtype=np.float64)
    numbers = numbers.reshape(1, -1, width)
    old_size, new_size = (np.array([[size]], np.float64) for size in image)
    move = Move(image.forward, old_size, new_size, cuts=None, by_centre=None)
    # Following also checks that the numbers are in the units of their role.
    moved = role.follow(numpy_ops, Items(field, numbers, (), numbers.shape, None), move, None)
    ends = np.cumsum([element.size for element in elements])
    pieces = np.split(np.ravel(moved if role.in_pixels else numbers), ends[:-1])
    return [piece.reshape(old.shape) for piece, old in zip(pieces, elements, strict=True)]
