"""The `Sequence` connector."""

import functools
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import tensorflow_datasets as tfds
import tree
from google.protobuf import json_format

from tfds_seqfeat import limits
from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.data.checks import whole_number
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.features import stand_ins, tfds_private
from tfds_seqfeat.features.elements import elements
from tfds_seqfeat.features.hooks import LeafHooks, SequenceDecoder
from tfds_seqfeat.features.leaves import Leaf, walk
from tfds_seqfeat.features.tfds_private import Feature
from tfds_seqfeat.features.tfds_private import lazy_tf as tf

features = tfds.features


class Sequence(tfds_private.SequenceBase):
    """A sequence of any feature, nested or not, of any sizes, empty or not.

    Yield a list, array or generator of elements, or a dict of those. In TensorFlow you read a dense
    tensor for one level and a `tf.RaggedTensor` for more, with images zero-padded at the bottom
    and right. In NumPy you read lists of arrays, each at its own size.

    >>> objects = sf.Sequence({"mask": sf.Mask(), "label": np.int32})
    >>> masks = [np.ones((2, 3), bool), np.ones((4, 5), bool)]
    >>> record = objects.serialize_example({"mask": masks, "label": [7, 8]})
    >>> objects.deserialize_example(record)["mask"].shape.as_list()
    [2, 4, 5, 1]
    >>> [mask.shape for mask in objects.deserialize_example_np(record)["mask"]]
    [(2, 3, 1), (4, 5, 1)]

    Args:
        feature: The element: a connector, a dtype, or a dict of those.
        length: The number of elements, if it is always the same.
        padded: Every leaf below decodes to `sf.Padded`, which `tfds.load(batch_size=)` can batch.
        doc: The feature's description.
    """

    ALIASES: ClassVar[list[str]] = ["tfds_seqfeat.Sequence"]

    def __init__(
        self,
        feature: Tree,
        length: int | None = None,
        *,
        padded: bool = False,
        doc: str | tfds.features.Documentation | None = None,
    ) -> None:
        length = None if length is None else whole_number("Sequence length", length, 0)
        # In `Video`, the next class in line is the stock one, whose constructor imports TensorFlow.
        features.Sequence.__init__(self, feature, length, doc=doc)
        self.length, self.padded = length, bool(padded)
        self.stored = _as_stored(self.feature)
        depth = max((len(leaf.levels) for leaf in walk(self)), default=0)
        if depth > limits.MAX_SEQUENCE_DEPTH:
            raise ValueError(
                f"Sequences nest {depth} deep, over the limit of {limits.MAX_SEQUENCE_DEPTH}. "
                f"Flatten a level, and store its lengths as a field."
            )

    def get_tensor_info(self) -> Tree:
        return self._with_level(self.stored.get_tensor_info(), stored=False)

    def get_serialized_info(self) -> Tree:
        return self._with_level(self.stored.get_serialized_info(), stored=True)

    def get_tensor_spec(self) -> Tree:
        return self.nest([_tensor_spec(leaf) for leaf in walk(self)])

    def encode_example(self, example: Tree) -> Tree:
        if isinstance(self.stored, stand_ins.ExactTensor) and isinstance(
            example, list | np.ndarray
        ):
            whole = self.stored.encode_all(example)
            if whole is not None and self.length in (None, len(whole)):
                return whole
        encoded, size = [], 0
        for index, element in enumerate(elements(example, self.stored)):
            try:
                self._check_keys(element)
                encoded.append(self.stored.encode_example(element))
            except Exception as error:
                tfds_private.reraise(error, prefix=f"At index {index} of the sequence: ")
            size += _bytes_in(encoded[-1])
            if size > limits.MAX_RECORD_BYTES:
                raise ValueError(
                    f"At index {index} of the sequence: the example is over the limit of "
                    f"{limits.MAX_RECORD_BYTES:,} bytes for one record. Split it into shorter "
                    f"examples, or store its frames as JPEG."
                )
        if self.length not in (None, len(encoded)):
            raise ValueError(
                f"Input sequence length do not match the defined one. Got {len(encoded)} != "
                f"{self.length}. Leave `length` unset if it varies."
            )
        return transposed(encoded) if encoded else self._no_elements

    def flat_leaves(self) -> list[Feature]:
        return [LeafHooks(leaf).attach() for leaf in walk(self)]

    def adapt(self, flat_item: Tree) -> Tree:
        is_users = isinstance(flat_item, tfds.decode.Decoder)
        wrap = is_users and not isinstance(flat_item, SequenceDecoder)
        return SequenceDecoder(flat_item) if wrap else flat_item

    def repr_html(self, ex: Tree) -> str:
        (leaf,) = walk(self)
        show = (
            leaf.feature.repr_html_batch if len(leaf.levels) == 1 else leaf.feature.repr_html_ragged
        )
        return show(ex)

    def to_json_content(self) -> Tree:
        content = super().to_json_content()
        return {"padded": json_format.MessageToDict(content)} if self.padded else content

    @classmethod
    def from_json_content(cls, value: Tree) -> Sequence:
        if not isinstance(value, dict):
            return super().from_json_content(value)
        content = value["padded"]
        length = int(content.get("length", 0))
        feature = features.FeatureConnector.from_json(content["feature"])
        return cls(feature, None if length == -1 else length, padded=True)

    @functools.cached_property
    def _no_elements(self) -> Tree:
        return no_elements(self.stored)

    def _with_level(self, infos: Tree, stored: bool) -> Tree:
        def add(inner: tfds.features.TensorInfo) -> tfds.features.TensorInfo:
            info = features.TensorInfo.copy_from(inner)
            info.sequence_rank += 1
            info.shape = (self.length, *inner.shape)
            if stored:
                info.shape = _StoredShape.of(info.shape, info.sequence_rank)
            return info

        return tree.map_structure(add, infos)

    def _check_keys(self, element: Tree) -> None:
        if type(self.stored) is not features.FeaturesDict:
            return
        if not isinstance(element, Mapping) or element.keys() != self.stored.keys():
            given = sorted(element) if isinstance(element, Mapping) else type(element).__name__
            raise ValueError(
                f"expected a dict with the keys {sorted(self.stored)}, but got {given}."
            )


class _StoredShape(tuple[int | None, ...]):
    """A stored shape whose sequence lengths are all unknown once there are several.

    TFDS writes nested sequences as ragged, but parses them so only if it counts two Nones. A stock
    `Sequence` or `Dataset` around ours adds its level by `(length,) + shape`, hence `__radd__`.
    """

    levels: int

    @classmethod
    def of(cls, dims: tuple[int | None, ...], levels: int) -> _StoredShape:
        shape = cls(dims if levels == 1 else (*[None] * levels, *dims[levels:]))
        shape.levels = levels
        return shape

    def __radd__(self, outer: tuple[int | None, ...]) -> _StoredShape:
        return self.of((*outer, *self), self.levels + len(outer))


def _as_stored(feature: Feature) -> Feature:
    if isinstance(feature, Sequence):
        return feature
    if type(feature) is features.Sequence or isinstance(feature, features.Dataset):
        return Sequence(feature.feature, tfds_private.sequence_length(feature))
    if isinstance(feature, features.FeaturesDict | features.Sequence):
        return tfds_private.map_children(feature, _as_stored)
    if type(feature) is features.Audio and None in feature.get_serialized_info().shape:
        return stand_ins.PackedTensor(
            feature.shape, feature.np_dtype, prepare=feature.encode_example
        )
    is_tensor = type(feature) in (features.Tensor, features.Scalar)
    return stand_ins.stand_in(feature) if is_tensor else getattr(feature, "stand_in", feature)


def _tensor_spec(leaf: Leaf) -> Tree:
    def spec(info: tfds.features.TensorInfo) -> Tree:
        field = leaf.field.with_element(tuple(info.shape), np.dtype(info.np_dtype))
        depth = len(field.levels)
        if leaf.always_padded:
            lengths = tuple(tf.TensorSpec(field.dims[:i], tf.int32) for i in range(depth))
            sizes = tf.TensorSpec((*field.dims[:depth], field.sized), tf.int32)
            return Padded(tf.TensorSpec(field.dims, info.tf_dtype), lengths, sizes)
        if depth == 1:
            return tf.TensorSpec(field.dims, info.tf_dtype)
        shape = (field.dims[0], *[None] * (depth - 1), *field.shape)
        return tf.RaggedTensorSpec(shape, info.tf_dtype, ragged_rank=depth - 1)

    return tree.map_structure(spec, leaf.feature.get_tensor_info())


def transposed(encoded: list[Tree]) -> Tree:
    """Turns encoded elements into a list for each of their leaves."""
    if not isinstance(encoded[0], dict):
        return encoded
    return {key: transposed([element[key] for element in encoded]) for key in encoded[0]}


def no_elements(element: Feature) -> Tree:
    """Gives the encoding of an empty sequence of this connector."""

    def empty(info: tfds.features.TensorInfo) -> np.ndarray:
        return np.empty([0, *(dim or 0 for dim in info.shape)], info.np_dtype)

    return tree.map_structure(empty, element.get_serialized_info())


def _bytes_in(encoded: Tree) -> int:
    """At least this much is written for an encoded value."""
    if isinstance(encoded, bytes):
        return len(encoded)
    if isinstance(encoded, dict | list):
        return sum(map(_bytes_in, encoded.values() if isinstance(encoded, dict) else encoded))
    if isinstance(encoded, np.ndarray):
        return encoded.size * (4 if encoded.dtype.kind == "f" else 1)
    return 1
