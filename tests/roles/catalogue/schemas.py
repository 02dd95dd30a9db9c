"""The catalogue's schemas, with small images. No builder is made, since some go online."""

import dataclasses
import functools
import json
import re

import helpers
import numpy as np
import tensorflow_datasets as tfds

from catalogue import meanings

_FILE = helpers.REAL_DATA / "tfds_schemas.json"
_STORED = json.loads(_FILE.read_text()) if _FILE.exists() else {}


@dataclasses.dataclass(frozen=True)
class Leaf:
    """`lengths` has an entry for each sequence around it, which is None if the length varies."""

    path: str
    connector: tfds.features.FeatureConnector
    lengths: tuple
    meaning: str

    @property
    def shape(self):
        return tuple(self.connector.shape)

    @property
    def dtype(self):
        return np.dtype(self.connector.np_dtype)


@dataclasses.dataclass(frozen=True)
class Schema:
    name: str
    features: tfds.features.FeatureConnector
    leaves: dict

    def meaning(self, *meanings):
        return [leaf for leaf in self.leaves.values() if leaf.meaning in meanings]

    @property
    def kinds(self):
        """Describes its leaves without their names. Plain numbers and texts are all alike."""

        def kind(leaf):
            follows_a_leaf = leaf.path.rpartition("/")[0] in self.leaves
            varies = [dim is None for dim in (*leaf.lengths, *leaf.shape)]
            if leaf.meaning == meanings.DATA:
                return repr((varies if any(varies) else None, follows_a_leaf))
            return repr((leaf.meaning, varies, leaf.shape[2:], leaf.dtype))

        return frozenset(map(kind, self.leaves.values())) - {repr((None, False))}


def names():
    """Gives the name of each schema that is not the same as an earlier one."""
    first = {}
    for name, stored in _STORED.items():
        first.setdefault(
            re.sub(r'"numClasses": "\d+"', "", json.dumps(stored, sort_keys=True)), name
        )
    return list(first.values())


@functools.cache
def unlike_names():
    """Gives the first name for each set of kinds of leaves."""
    first = {}
    for name in names():
        first.setdefault(schema(name).kinds, name)
    return list(first.values())


@functools.cache
def schema(name):
    sizes = set(_image_sizes(_STORED[name]))
    features = tfds.features.FeatureConnector.from_json(_shrunk(_STORED[name], sizes))
    return Schema(name, features, {leaf.path: leaf for leaf in _leaves(name, features, (), ())})


def _leaves(name, feature, keys, lengths):
    if isinstance(feature, tfds.features.FeaturesDict):
        for key, child in feature.items():
            yield from _leaves(name, child, (*keys, key), lengths)
    elif isinstance(feature, tfds.features.Sequence):
        yield from _leaves(name, feature.feature, keys, (*lengths, feature._length))
    else:
        path = "/".join(keys)
        yield Leaf(path, feature, lengths, meanings.meaning(name, path, feature))


def _image_sizes(node):
    for key, child in node.items():
        if key in ("image", "video") and "shape" in child:
            yield tuple(child["shape"]["dimensions"][-3:-1])
        elif isinstance(child, dict):
            yield from _image_sizes(child)


def _shrunk(node, sizes):
    """Makes the images of these sizes small, and any tensor of their size with them."""
    if isinstance(node, dict):
        return {key: _shrunk(child, sizes) for key, child in node.items()}
    for at in range(len(node) if isinstance(node, list) else 0):
        if tuple(node[at : at + 2]) in sizes:
            small = [
                side if int(side) <= 64 else str(40 + int(side) % 23) for side in node[at : at + 2]
            ]
            return [*node[:at], *small, *node[at + 2 :]]
    return node
