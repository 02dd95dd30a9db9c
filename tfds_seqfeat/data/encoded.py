"""An image field that a user's function can pass on without decoding it."""

import copy
from typing import NoReturn

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.data.column import Column, lengths_of, take_items
from tfds_seqfeat.data.operators import refusing_operators
from tfds_seqfeat.data.padding import dense_geometry
from tfds_seqfeat.data.picking import Index, picked
from tfds_seqfeat.data.sizing import Sizing, extents_of
from tfds_seqfeat.data.spec import FieldSpec


@refusing_operators("sf.Encoded has lengths and sizes, but no pixels. For those, use sf.Map(fn).")
class Encoded:
    """The images of one field of one sample, as `Filter` and `Map(decode=False)` see them.

    A function may read its lengths and sizes. It may keep it, move it to another path or leave it
    out, and the images are decoded only if they reach the batch. `[]` picks from its outermost
    sequence by an integer, a slice, a vector of integers or a vector of bools. It may return
    one field for some samples and another for the rest, by `if` or by `tf.cond`.

    >>> long_enough = sf.Filter(lambda example: example["frames"].lengths[0] >= 4)
    >>> batches = sf.load_numpy(clips, split="train", batch_size=12, transform=[long_enough])
    >>> next(iter(batches))["frames"].lengths[0].tolist()
    [4, 5, 4, 5, 4, 5]
    """

    def __init__(self, xp: Backend, field: FieldSpec, column: Column) -> None:
        self._xp, self.field, self.column = xp, field, column

    @property
    def lengths(self) -> tuple[Array, ...]:
        """The lengths of each sequence level, as in `Padded`."""
        return tuple(map(self._xp.squeeze, self._geometry(None)[0]))

    @property
    def sizes(self) -> Array:
        """Each image's height and width after the steps so far, as in `Padded`."""
        sizes = self.field.content.open(self._xp, self.column).sizes
        return self._xp.squeeze(self._geometry(sizes)[1])

    def __getitem__(self, index: Index) -> Encoded:
        """Keeps some elements of the outermost sequence, as `Padded.take` does."""
        xp, path, levels = self._xp, self.field.path, self.field.levels
        if not levels or not levels[0].is_sequence:
            raise TypeError(f"{path}: only a sequence of images can be indexed.")
        items, is_single = picked(xp, path, index, self.column.splits[0][1])
        column = take_items(xp, self.column, 0, xp.int32([0, xp.count(items)]), items)
        kept = (levels[0]._replace(length=None), *levels[1:])
        if is_single:
            column, kept = Column(column.values, column.splits[1:]), levels[1:]
        field = self.field.with_levels(
            level._replace(depth=depth, aligned=False) for depth, level in enumerate(kept)
        )
        some = copy.copy(self)
        some.field, some.column = field, column
        return some

    def __iter__(self) -> NoReturn:
        """Python would otherwise count up indices, which never ends in a graph."""
        raise TypeError(f"{self.field.path}: sf.Encoded cannot be iterated. Index it.")

    def __len__(self) -> NoReturn:
        raise TypeError(f"{self.field.path}: the length of an sf.Encoded is x.lengths[0].")

    def __bool__(self) -> bool:
        return True

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        """NumPy would otherwise make an array of such objects, which no step decodes."""
        raise TypeError(
            f"{self.field.path}: sf.Encoded has no pixels for NumPy. Return each field at a path "
            f"of its own, pick one with `if`, or use sf.Map(fn), which decodes."
        )

    def _geometry(self, sizes: Array | None) -> tuple[tuple[Array, ...], Array]:
        xp, levels = self._xp, self.field.with_element((), self.field.dtype)
        extents = extents_of(xp, levels, list(map(lengths_of, self.column.splits)), None)
        dims = Sizing().dims(xp, levels, extents, 1)
        return dense_geometry(xp, self.field, self.column, sizes, dims)

    def __repr__(self) -> str:
        return f"Encoded({self.field.dtype}{list(self.field.dims)})"
