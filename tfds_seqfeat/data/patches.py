"""Images cut into square patches and packed into rows."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfds_seqfeat.arrays import frameworks
from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.arrays.frameworks import Tensor
from tfds_seqfeat.data.operators import computing_on_values


@computing_on_values
class Patches(NamedTuple):
    """The packed field of a batch read with `sf.Packing`.

    >>> packing = sf.Packing("frames", patch_size=4, tokens=256)
    >>> batch = next(iter(sf.load(clips, split="train", batch_size=1, batching=packing)))
    >>> batch["frames"].values.shape.as_list()
    [1, 256, 4, 4, 3]
    >>> len(batch["frames"].unpack()[0]) == len(batch["label"].unpad()[0])
    True

    Attributes:
        values: `[B,T,p,p,C]`; zero past an image's edge and in unused slots.
        positions: int32 `[B,T,2]`: the patch's row and column in its image.
        image_ids: int32 `[B,T]`, counted from 1 in each row; 0 in unused slots.
        example_ids: The same for examples.
        lengths: int32 `[B]`, each row's examples; then for each sequence level `[B,T]`, the
            lengths of the row's sequences, in order.
        sizes: int32 `[B,T,2]`: the height and width of the row's images, in order.
    """

    values: Tensor
    positions: Tensor
    image_ids: Tensor
    example_ids: Tensor
    lengths: tuple[Tensor, ...]
    sizes: Tensor

    def unpack(self) -> list[Tree]:
        """The images again, exactly: a list of rows, each a list of that row's examples."""
        values, sizes = frameworks.to_numpy(self.values), frameworks.to_numpy(self.sizes)
        lengths = [frameworks.to_numpy(level) for level in self.lengths]
        _, _, side, _, channels = values.shape

        def images(row: int) -> Iterator[np.ndarray]:
            slot = 0
            for height, width in sizes[row]:
                down, across = -(-height // side), -(-width // side)
                grid = values[row, slot : slot + down * across]
                grid = grid.reshape(down, across, side, side, channels)
                yield grid.swapaxes(1, 2).reshape(down * side, across * side, channels)[
                    :height, :width
                ]
                slot += down * across

        def grouped(items: Iterator[object], counts: np.ndarray) -> Iterator[object]:
            return (list(itertools.islice(items, count)) for count in counts)

        rows = []
        for row, examples in enumerate(lengths[0]):
            items: Iterator[object] = images(row)
            for level in reversed(lengths[1:]):
                items = grouped(items, level[row])
            rows.append(list(itertools.islice(items, examples)))
        return rows

    def to(self, *arguments: object, **options: object) -> Patches:
        """Gives all members as PyTorch tensors on a device, as `Padded.to` does."""
        return Patches(*frameworks.to_device(self, arguments, options))

    def __repr__(self) -> str:
        return f"Patches(values={frameworks.describe(self.values)}, ...)"
