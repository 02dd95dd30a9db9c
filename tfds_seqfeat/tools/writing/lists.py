"""Reads and replaces the lists of a `tf.train.Example` that hold one leaf."""

import math
from collections.abc import MutableMapping, Sequence

import numpy as np
import tree

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.features.leaves import Leaf
from tfds_seqfeat.features.tfds_private import ExampleList
from tfds_seqfeat.storage import record_layout

Lists = MutableMapping[str, ExampleList]


def stored_elements(lists: Lists, leaf: Leaf) -> Sequence[Tree]:
    """Gives the elements as the leaf's connector takes them to decode."""
    parts = []
    for wanted, info in zip(record_layout.wanted([leaf]), tree.flatten(leaf.stored), strict=False):
        stored = getattr(lists[wanted.key], wanted.list_kind).value[:]
        values = np.array(stored, wanted.wire_dtype).astype(wanted.dtype)
        # An axis can vary only where the number of elements is known.
        count = math.prod(level.length or 0 for level in leaf.levels) if None in info.shape else -1
        parts.append(values.reshape(count, *(-1 if dim is None else dim for dim in info.shape)))
    return numpy_ops.each_element(tree.unflatten_as(leaf.stored, parts))


def replace(lists: Lists, old: Leaf, new: Leaf, elements: Sequence[Tree]) -> None:
    """Stores elements that the new connector has encoded. The sequences around them stay."""
    old_keys = record_layout.keys_by_part(old)
    lengths = [lists[key].int64_list.value[:] for key in old_keys[0][1:]]
    for key in tree.flatten(old_keys):
        lists.pop(key, None)
    # A stock tensor of several unknown axes has two parts, its bytes and its shape.
    parts = zip(record_layout.wanted([new]), record_layout.keys_by_part(new), strict=False)
    for number, (wanted, (_, *length_keys)) in enumerate(parts):
        stored = getattr(lists[wanted.key], wanted.list_kind)
        stored.SetInParent()
        for element in elements:
            value = element[sorted(element)[number]] if isinstance(element, dict) else element
            stored.value.extend(np.ravel(np.asarray(value, wanted.wire_dtype)).tolist())
        for key, numbers in zip(length_keys, lengths, strict=True):
            lists[key].int64_list.SetInParent()
            lists[key].int64_list.value.extend(numbers)
