"""A batch's field whose outermost sequence is not padded."""

import itertools
from typing import NamedTuple

from tfds_seqfeat.arrays import frameworks
from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.arrays.frameworks import Tensor
from tfds_seqfeat.data.operators import computing_on_values
from tfds_seqfeat.data.padded import Padded


@computing_on_values
class Ragged(NamedTuple):
    """A field under `sf.Batching(ragged=...)`: the elements of all rows, one after another.

    >>> batching = sf.Batching(ragged="frames")
    >>> batch = next(iter(sf.load_numpy(clips, split="train", batch_size=3, batching=batching)))
    >>> frames = batch["frames"]
    >>> frames.values.shape, frames.lengths[0].tolist(), frames.row_ids().tolist()
    ((7, 8, 8, 3), [0, 3, 4], [1, 1, 1, 2, 2, 2, 2])

    Attributes:
        values: `[N,...]`, for all N elements of the batch. Their own axes are padded at the end.
        lengths: int32 `[B]`, the elements of each row; then `[N]`, ... for any sequences in them.
        sizes: int32 `[N,...,k]`, as in `Padded`.
    """

    values: Tensor
    lengths: tuple[Tensor, ...]
    sizes: Tensor

    def row_ids(self) -> Tensor:
        """Gives `[N]`: the row of the batch that each element belongs to."""
        return frameworks.repeat_indices(self.lengths[0])

    def pixel_mask(self) -> Tensor:
        """Bool `[N,...,H,W]`, True where a pixel is real."""
        return self._elements().pixel_mask()

    def unpad(self) -> Tree:
        """Gives a list for each row, as `Padded.unpad` does."""
        elements = iter(self._elements().unpad())
        counts = frameworks.to_numpy(self.lengths[0]).tolist()
        return [list(itertools.islice(elements, count)) for count in counts]

    def to(self, *arguments: object, **options: object) -> Ragged:
        """Gives all members as PyTorch tensors on a device, as `Padded.to` does."""
        return Ragged(*frameworks.to_device(self, arguments, options))

    def __repr__(self) -> str:
        return "Ragged" + repr(Padded(*self)).removeprefix("Padded")

    def _elements(self) -> Padded:
        return Padded(self.values, tuple(self.lengths[1:]), self.sizes)
