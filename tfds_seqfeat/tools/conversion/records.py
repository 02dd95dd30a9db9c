"""Rewrites the lists of one record that a conversion changes, and leaves the others as they are."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, MutableMapping

import numpy as np

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.codecs import canvas
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs.encode import encode
from tfds_seqfeat.data.role import Role
from tfds_seqfeat.features import stand_ins
from tfds_seqfeat.features.leaves import Leaf, walk
from tfds_seqfeat.features.tfds_private import Example, Feature
from tfds_seqfeat.roles.annotation import MOST_RELATIVE
from tfds_seqfeat.roles.boxes import Box
from tfds_seqfeat.storage import record_layout
from tfds_seqfeat.tools.conversion.schema import ImageChange, SchemaChange

# The lists of a `tf.train.Example`, by their keys.
Lists = MutableMapping[str, Tree]


@dataclasses.dataclass
class Converted:
    """A new record, and what was found on the way.

    Attributes:
        record: Its bytes.
        decoded_bytes: How many bytes of pixels were decoded.
        empty_images: How many images had no pixel, which no plain file can hold.
        scales: The factors, down and across, by which its images were resized.
    """

    record: bytes = b""
    decoded_bytes: int = 0
    empty_images: int = 0
    scales: set[tuple[float, float]] = dataclasses.field(default_factory=set)


class RecordChange:
    def __init__(self, old: Feature, change: SchemaChange, resizes: bool) -> None:
        self._images = change.images
        self._rewritten: list[tuple[Leaf, Feature, list[str]]] = []
        self._boxes: list[tuple[str, str, str]] = []
        for leaf, new in zip(walk(old), walk(change.features), strict=True):
            keys = [wanted.key for wanted in record_layout.wanted([leaf])]
            is_special = isinstance(leaf.feature, stand_ins.BitsTensor | stand_ins.PackedTensor)
            if leaf.path in change.images or (
                is_special and type(new.feature) is not type(leaf.feature)
            ):
                self._rewritten.append((leaf, new.feature, keys))
            elif resizes and (box_format := _box_format(leaf, change.role_of(leaf.path))):
                self._boxes.append((leaf.path, keys[0], box_format))

    def __call__(self, record: bytes) -> Converted:
        example, result = Example.FromString(record), Converted()
        lists = example.features.feature
        for leaf, new, keys in self._rewritten:
            if change := self._images.get(leaf.path):
                stored = lists[keys[0]].bytes_list.value
                elements = _images(stored, change, result)
            else:
                values = map(leaf.feature.decode_example_np, _tensors(leaf, lists[keys[0]]))
                elements = [new.encode_example(np.asarray(value)) for value in values]
            _replace(lists, leaf.path, keys, new, elements)
        for path, key, box_format in self._boxes:
            _scale_boxes(lists[key].float_list.value, path, box_format, result.scales)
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
    if all(size):
        new = storing.scaling.size_for(*size) if storing.scaling else size
        result.scales.add((new[0] / size[0], new[1] / size[1]))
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
        image = storing.scaling.apply(image, labels=False)
    if change.as_tensor is not None:
        return change.as_tensor.encode_example(image)
    spec = fmt.ImageSpec(image.shape, image.dtype, labels=not change.may_keep_jpeg)
    try:
        return encode(image, spec, dataclasses.replace(storing, scaling=None))
    except ValueError as error:
        raise ValueError(f"{change.spec.name}: {error}") from None


def _tensors(leaf: Leaf, stored: Tree) -> Iterable[Tree]:
    if isinstance(leaf.feature, stand_ins.PackedTensor):
        return stored.bytes_list.value
    return np.array(stored.int64_list.value, np.int64).reshape(-1, *leaf.feature.shape)


def _replace(lists: Lists, path: str, keys: list[str], new: Feature, elements: list[Tree]) -> None:
    """`keys` names a leaf's values, and then the lengths of its inner sequences."""
    if not isinstance(new.get_serialized_info(), dict):
        lists[keys[0]].Clear()
        lists[keys[0]].bytes_list.value.extend(elements)
        return
    # A stock tensor of several unknown axes is two leaves: its bytes and its shape.
    values, shapes = (keys[0].replace(path, f"{path}/{part}", 1) for part in ("value", "shape"))
    lists[values].bytes_list.value.extend(element["value"] for element in elements)
    lists[shapes].int64_list.value.extend(n for element in elements for n in element["shape"])
    for key in keys[1:]:
        for part in ("value", "shape"):
            lists[key.replace(path, f"{path}/{part}", 1)].CopyFrom(lists[key])
    for key in keys:
        del lists[key]


def _box_format(leaf: Leaf, role: Role | None) -> str | None:
    """Boxes with no format are taken to be relative, which each record then has to bear out."""
    role = role or leaf.field.role
    if not isinstance(role, Box):
        return None
    if not leaf.is_plain or leaf.field.dtype != np.float32 or leaf.field.shape[-1:] != (4,):
        raise ValueError(
            f"{leaf.path} can follow resized images only as four float32 numbers a box. Leave out "
            f"--min-side and --max-side, and resize with sf.Resize on reading."
        )
    return role.format


def _scale_boxes(
    numbers: Tree, path: str, box_format: str, scales: set[tuple[float, float]]
) -> None:
    boxes = np.array(numbers, np.float64).reshape(-1, 2)
    if box_format.startswith("REL_"):
        if (boxes > MOST_RELATIVE).any():
            raise ValueError(
                f"{path} seems to be in pixels, which must follow the resized images. Give its "
                f"format, as in --role {path}=XYXY (roles=)."
            )
    elif len(boxes) and scales:
        if len(scales) > 1:
            raise ValueError(
                f"{path} is in pixels, but the images of the example differ in size, so it is "
                f"unclear which it follows. Resize with sf.Resize on reading instead."
            )
        ((down, across),) = scales
        factors = (across, down) if box_format != "YXYX" else (down, across)
        numbers[:] = (boxes * factors).ravel().tolist()
