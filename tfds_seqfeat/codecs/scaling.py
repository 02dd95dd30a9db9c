"""The size that a whole image is scaled to, and the scaling of images as they are stored."""

import dataclasses

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs import canvas, files
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs.viewport import Change, Interpolation, Viewport, unless_empty


def scaled_sizes(
    xp: Backend,
    sizes: Array,
    size: tuple[int | None, int | None] | None,
    min_sides: Array | None,
    max_side: int | None,
) -> Array:
    """Applies the arguments of `sf.Resize` to float64 `[n, 2]` sizes; `min_sides` is `[n, 1]`."""
    if size and None not in size:
        return unless_empty(xp, sizes, xp.float64(size))
    old = xp.int64(sizes)
    longer = xp.maximum(old[:, :1], old[:, 1:])
    # The scale is the fraction `new / of`, which keeps the rounding exact.
    if size:
        axis = int(size[0] is None)
        new, of = longer * 0 + size[axis], old[:, axis : axis + 1]
    elif min_sides is not None:
        new, of = min_sides, xp.minimum(old[:, :1], old[:, 1:])
    else:
        new = of = longer
    if max_side:
        too_long = longer * new > of * max_side
        new = xp.where(too_long, np.int64(max_side), new)
        of = xp.where(too_long, longer, of)
    rounded = (2 * old * new + of) // xp.maximum(2 * of, 1)
    scaled = xp.float64(xp.maximum(rounded, xp.minimum(old, 1)))
    return unless_empty(xp, sizes, scaled) if size or min_sides is not None else scaled


@dataclasses.dataclass(frozen=True)
class Scaling:
    """An `sf.Resize` that draws nothing, for images that are about to be stored."""

    size: tuple[int | None, int | None] | None = None
    min_side: int | None = None
    max_side: int | None = None
    interpolation: Interpolation = "bilinear"

    def size_for(self, height: int, width: int) -> tuple[int, int]:
        min_sides = None if self.min_side is None else np.array([[self.min_side]], np.int64)
        old = np.array([[height, width]], np.float64)
        ((height, width),) = scaled_sizes(numpy_ops, old, self.size, min_sides, self.max_side)
        return int(height), int(width)

    def apply(self, image: np.ndarray, labels: bool) -> np.ndarray:
        """Resamples as the NumPy reader does. Labels are never blended."""
        old, new = image.shape[:2], self.size_for(*image.shape[:2])
        if new == old:
            return image
        files.check_size(*new)
        sizes = np.array([old], np.float64)
        change = Change.resize(numpy_ops, sizes, np.array([new], np.float64))
        viewports = Viewport.whole(numpy_ops, sizes).changed(change).numbers(numpy_ops)
        headers = np.array([fmt.Header(old[0], old[1], image.shape[2], fmt.RAW)], np.int32)
        images, tops = np.empty(1, object), np.zeros(1, np.int32)
        images[0] = np.ascontiguousarray(image)
        spec = fmt.ImageSpec(image.shape, image.dtype, raw=True)
        interpolation = "nearest" if labels else self.interpolation
        return canvas.paint(images, headers, spec, tops, new, viewports, interpolation)
