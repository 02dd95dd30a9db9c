"""Images cut into square patches and packed into rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tfds_seqfeat.batches import frameworks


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
        example_ids: the same for examples.
        lengths: as in `Padded`, with the row's examples as the first level.
        sizes: int32 `[B,E,...,2]`: each image's height and width.
    """

    values: Any
    positions: Any
    image_ids: Any
    example_ids: Any
    lengths: tuple[Any, ...]
    sizes: Any

    def unpack(self) -> list[Any]:
        """The images again, exactly: a list of rows, each a list of that row's examples."""
        values, sizes = frameworks.to_numpy(self.values), frameworks.to_numpy(self.sizes)
        lengths = [frameworks.to_numpy(level) for level in self.lengths]
        _, _, side, _, channels = values.shape

        def rebuild(row: int, index: tuple[int, ...], slot: int) -> tuple[Any, int]:
            if len(index) <= len(lengths):
                items = []
                for i in range(lengths[len(index) - 1][index]):
                    item, slot = rebuild(row, (*index, i), slot)
                    items.append(item)
                return items, slot
            height, width = sizes[index]
            down, across = -(-height // side), -(-width // side)
            grid = values[row, slot : slot + down * across]
            grid = np.swapaxes(grid.reshape(down, across, side, side, channels), 1, 2)
            image = grid.reshape(down * side, across * side, channels)
            return image[:height, :width], slot + down * across

        return [rebuild(row, (row,), 0)[0] for row in range(len(values))]

    def __repr__(self) -> str:
        values, sizes = frameworks.describe(self.values), frameworks.describe(self.sizes)
        return f"Patches(values={values}, sizes={sizes})"
