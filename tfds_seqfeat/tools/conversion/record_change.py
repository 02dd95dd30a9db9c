"""Rewrites the lists of one record that a conversion changes, and leaves the others as they are."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.codecs import canvas
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs.encode import encode
from tfds_seqfeat.features.leaves import walk
from tfds_seqfeat.features.tfds_private import Example, Feature
from tfds_seqfeat.roles.annotation import Annotation
from tfds_seqfeat.tools.conversion.schema import ImageChange, SchemaChange
from tfds_seqfeat.tools.writing import lists
from tfds_seqfeat.tools.writing.resizing import Resized, resampled, rewrite_tensor


@dataclasses.dataclass
class Converted:
    """A new record, and what was found on the way.

    Attributes:
        record: Its bytes.
        decoded_bytes: How many bytes of pixels were decoded.
        empty_images: How many images had no pixel, which no plain file can hold.
        sizes: The sizes of the images that were resized.
    """

    record: bytes = b""
    decoded_bytes: int = 0
    empty_images: int = 0
    sizes: set[Resized] = dataclasses.field(default_factory=set)


class RecordChange:
    def __init__(self, old: Feature, change: SchemaChange) -> None:
        self._change = change
        pairs = zip(walk(old), walk(change.features), strict=True)
        changed = [pair for pair in pairs if pair[0].path in (*change.images, *change.tensors)]
        # Annotations come last, since they follow the others.
        self._leaves = sorted(
            changed, key=lambda pair: isinstance(change.fields[pair[0].path].role, Annotation)
        )

    def __call__(self, record: bytes) -> Converted:
        example, result = Example.FromString(record), Converted()
        stored = example.features.feature
        for old, new in self._leaves:
            if change := self._change.images.get(old.path):
                images = _images(lists.stored_elements(stored, old), change, result)
                lists.replace(stored, old, new, images)
            else:
                field, scaling = self._change.fields[old.path], self._change.scaling
                rewrite_tensor(stored, old, new, field, scaling, result.sizes)
        result.record = example.SerializeToString(deterministic=True)
        return result


def _images(stored: Iterable[bytes], change: ImageChange, result: Converted) -> list[Tree]:
    headed = [(data, canvas.read_header(data, change.spec)) for data in stored]
    usual = next((header for _, header in headed if header.height and header.width), None)
    size = (int(usual.height), int(usual.width)) if usual else (1, 1)
    return [_image(data, header, size, change, result) for data, header in headed]


def _image(
    data: bytes, header: fmt.Header, usual: tuple[int, int], change: ImageChange, result: Converted
) -> Tree:
    """An image without a pixel, which no plain file can hold, becomes zeros of the `usual` size."""
    storing = change.storing
    size = (int(header.height), int(header.width))
    if all(size) and storing.scaling:
        result.sizes.add(Resized(size, storing.scaling.size_for(*size)))
    is_plain = storing.encoding_format in ("png", "jpeg")
    # A JPEG behind our header, which says how to turn it, is no plain file.
    is_jpeg = header.method in ((fmt.JPEG_FILE,) if is_plain else fmt.JPEG_METHODS)
    if is_jpeg and change.may_keep_jpeg and change.asked.keeps_jpeg(*size):
        return data
    image = canvas.decode(data, change.spec)
    result.decoded_bytes += image.nbytes
    if is_plain and not image.size:
        result.empty_images += 1
        image = np.zeros((*usual, image.shape[2]), image.dtype)
    if storing.scaling:
        image = resampled(image, change.role, storing.scaling)
    if change.as_tensor is not None:
        return change.as_tensor.encode_example(image)
    spec = fmt.ImageSpec(image.shape, image.dtype, labels=not change.may_keep_jpeg)
    try:
        return encode(image, spec, dataclasses.replace(storing, scaling=None))
    except ValueError as error:
        raise ValueError(f"{change.spec.name}: {error}") from None
