"""A reference stands in for a stored image until the steps have decided that it is needed.

It is a byte string, so that it can go wherever an image goes, also through a graph. It starts as an
image of the same size would, so steps can read its header, and it ends with the image's place.
"""

import dataclasses
import functools
import struct
from collections.abc import Callable

import numpy as np

from tfds_seqfeat.codecs import canvas
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.data.spec import FieldSpec, Schema

# Gives the bytes at some places, each a row of file, offset, length and checksum.
ReadPlaces = Callable[[np.ndarray], list[bytes]]

_MARK = b"\x93SF:ref\x93"
_PLACE = struct.Struct(f"<IqII{len(_MARK)}s")


def references_to(spec: fmt.ImageSpec, places: np.ndarray) -> np.ndarray:
    """`places` are as the index gives them: each image's place, and then its shape."""
    found = np.empty(len(places), object)
    found[:] = [
        _start_of_image(spec.files, spec.dtype, tuple(row[4:])) + _PLACE.pack(*row[:4], _MARK)
        for row in places.tolist()
    ]
    return found


def may_have_references(field: FieldSpec) -> bool:
    content = field.content
    return isinstance(content, Images) and (content.spec.headers or content.spec.files)


def resolved(read: ReadPlaces, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives the items with each reference replaced by its image, and the indices of those."""
    each = items.tolist()
    indices = [i for i, item in enumerate(each) if type(item) is bytes and item.endswith(_MARK)]
    if indices:
        places = [_PLACE.unpack(each[i][-_PLACE.size :])[:4] for i in indices]
        items = items.copy()
        items[indices] = np.array(read(np.array(places, np.int64)), object)
    return items, np.array(indices, np.int32)


def with_images(read: ReadPlaces, schema: Schema, block: Block) -> Block:
    """Reads all the images to which a NumPy block refers."""

    def column(field: FieldSpec, old: Column) -> Column:
        if not (isinstance(field.content, Images) and may_have_references(field)):
            return old
        if not isinstance(old.values, dict):
            return Column(resolved(read, old.values)[0], old.splits)
        (data, indices), headers = resolved(read, old.values["data"]), old.values["headers"].copy()
        # A function may have picked another field's image, so its own header says what is due.
        spec = field.content.spec
        any_size = dataclasses.replace(spec, shape=(None, None, spec.channels))
        headers[indices] = canvas.read_headers(data[indices], any_size)
        if not np.array_equal(headers[:, :2], old.values["headers"][:, :2]):
            raise ValueError(spec.damaged)
        return Column({**old.values, "data": data, "headers": headers}, old.splits)

    return block.with_columns(map(column, schema.fields, block.columns))


@functools.lru_cache(4096)
def _start_of_image(is_file: bool, dtype: np.dtype, shape: tuple[int, int, int]) -> bytes:
    """Gives as much of an image as the readers of headers look at."""
    height, width, channels = shape
    if height < 0:  # Its own header could not be read, so this one cannot be either.
        return b""
    if is_file:
        return fmt.PNG_MAGIC.ljust(16) + struct.pack(">II", width, height)
    size = height * width * channels * dtype.itemsize
    payload = (fmt.FRAME_START + struct.pack("<I", size)).ljust(size // fmt.BEST_RATIO)
    return fmt.pack(shape, dtype, fmt.PLAIN, payload)
