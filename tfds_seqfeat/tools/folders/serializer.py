"""Makes the record of a folder's example, whose leaves are encoded images, texts and a label.

TFDS's serializer gives the same lists, but it imports TensorFlow for nested sequences, copies every
image several times, and orders the keys differently in each process.
"""

import tensorflow_datasets as tfds

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.features.leaves import walk
from tfds_seqfeat.features.tfds_private import Example, Feature
from tfds_seqfeat.storage import record_layout


class Serializer:
    def __init__(self, features: Feature) -> None:
        self._leaves = [
            (leaf, [wanted.key for wanted in record_layout.wanted([leaf])])
            for leaf in walk(features)
        ]

    def __call__(self, example: dict[str, Tree]) -> bytes:
        record = Example()
        lists = record.features.feature
        for leaf, (values_key, *length_keys) in self._leaves:
            field, *member = leaf.keys
            elements = example[field] if leaf.levels else [example[field]]
            for key in length_keys:
                lists[key].int64_list.value.extend(map(len, elements))
                elements = [inner for outer in elements for inner in outer]
            values = [element[member[0]] for element in elements] if member else elements
            if isinstance(leaf.feature, tfds.features.ClassLabel):
                lists[values_key].int64_list.value.extend(map(leaf.feature.str2int, values))
            else:
                texts = (value.encode() if isinstance(value, str) else value for value in values)
                lists[values_key].bytes_list.value.extend(texts)
        return record.SerializeToString(deterministic=True)
