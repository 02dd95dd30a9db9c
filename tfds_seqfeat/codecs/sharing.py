"""Decodes a stored image once for all the views of it that a sample has, in whichever fields."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.codecs import canvas
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs.codec import LazyImage
from tfds_seqfeat.codecs.images import Images, images_in
from tfds_seqfeat.codecs.regions import Region
from tfds_seqfeat.data.column import Column, Parts, for_each_item, map_parts
from tfds_seqfeat.data.spec import FieldSpec

# Decodes and pads the field with this index, given a spec and a column in place of its own.
type Pad[T] = Callable[[int, FieldSpec, Column], T]

# A graph hands each view its own copy of the bytes. So many of the last tell nearly all apart.
_TELLING_BYTES = 64
_METHOD = fmt.Header._fields.index("method")


def pad_views[T](
    xp: Backend, fields: Sequence[FieldSpec], columns: Sequence[Column], pad: Pad[T]
) -> dict[int, T]:
    """Gives `pad` of each field that holds views, by its index."""
    views = {i: (field, columns[i]) for i, field in enumerate(fields) if field.holds_views}
    if not views:
        return {}
    if xp.NAME != "numpy":
        from tfds_seqfeat.codecs.graph.sharing import pad_together

        return pad_together(views, pad)
    each = [(images_in(field), x.values, samples_of(xp, x)) for field, x in views.values()]
    return {
        i: pad(i, field, column._replace(values=values))
        for (i, (field, column)), values in zip(views.items(), shared(each), strict=True)
    }


def samples_of(xp: Backend, column: Column) -> Array:
    """Gives the row of each element's sample."""
    return for_each_item(xp, xp.arange(column.rows(xp)), column.splits)


def shared(columns: Sequence[tuple[Images, Parts, np.ndarray]]) -> list[Parts]:
    """Gives the values of NumPy columns, in which an image that a sample repeats is one object.

    Each column comes as its content, its values and `samples_of` it.
    """
    results = [map_parts(np.copy, values) for _, values, _ in columns]
    alike: dict[object, list[_Shared]] = {}
    uses: list[tuple[_Shared, Parts, int]] = []
    for (content, _, samples), values in zip(columns, results, strict=True):
        for row, (sample, data) in enumerate(zip(samples.tolist(), values["data"], strict=True)):
            if isinstance(data, bytes):
                known = alike.setdefault((sample, content.spec.name, data[-_TELLING_BYTES:]), [])
                image = next((other for other in known if other.data == data), None)
                if image is None:
                    known.append(image := _Shared(data, content.spec))
                image.uses += 1
                uses.append((image, values, row))
    for image, values, row in uses:
        if image.uses > 1:  # Of any other, only the region that its viewport shows is decoded.
            values["data"][row] = image
            values["headers"][row, _METHOD:] = fmt.RAW, 1, 0
    return results


@dataclasses.dataclass(eq=False)
class _Shared(LazyImage):
    """Holds its pixels from their first use to their last."""

    data: bytes
    spec: fmt.ImageSpec
    uses: int = 0
    decoded: np.ndarray | None = None

    def pixels(self, region: Region | None) -> np.ndarray:
        image = self.decoded
        if image is None:
            image = canvas.decode(self.data, self.spec)
        self.uses -= 1
        self.decoded = image if self.uses > 0 else None
        return image if region is None else region.cut(image)
