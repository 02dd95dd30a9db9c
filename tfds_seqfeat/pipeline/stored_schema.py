"""Chooses the leaves to read from a dataset, and gives them the user's decoders."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence

import tensorflow_datasets as tfds

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.spec import Schema
from tfds_seqfeat.features import tfds_private
from tfds_seqfeat.features.leaves import Leaf, walk
from tfds_seqfeat.features.tfds_private import Feature
from tfds_seqfeat.storage import record_layout
from tfds_seqfeat.storage.splits import StoredSplit

Keys = tuple[str, ...]


def leaves_of(split: StoredSplit, decoders: Tree, all_paths: Sequence[str]) -> list[Leaf]:
    """Gives the leaves to read, each with its decoder.

    `decoders` may name any of `all_paths`, which are those of all sources of a mixture.
    """
    leaves = list(walk(split.features))
    known = [leaf.path for leaf in leaves]
    keep = set(range(len(leaves)))

    def select(path: str, option: str) -> list[int]:
        paths.select(all_paths, path, option)
        # What is a leaf in one source may be a dict in another.
        is_dict = any(path in map(paths.join, _groups(leaf.keys)) for leaf in leaves)
        named = known if is_dict else all_paths
        return [i for i, own in enumerate(known) if paths.covers(path, own, named)]

    if isinstance(decoders, tfds.decode.PartialDecoding):
        chosen = _partial_paths(tfds_private.partial_spec(decoders), ())
        empty = set(map(paths.join, _empty_dicts(split.features, ())))
        keep = {i for path in chosen if path not in empty for i in select(path, "PartialDecoding")}
        decoders = decoders.decoders
    for path, decoder in paths.by_path(decoders, known):
        if not isinstance(decoder, tfds.decode.Decoder):
            raise TypeError(f"decoders: {path!r} has {decoder!r}, which is no tfds.decode.Decoder.")
        for i in select(path, "decoders"):
            leaves[i] = dataclasses.replace(leaves[i], decoder=decoder)
    if not keep:
        raise ValueError(f"There is no field to read. The dataset has {known}.")
    # Only `Sequence`'s own readers need a leaf of fixed shape to be Padded.
    kept = [
        dataclasses.replace(leaves[i], always_padded=False).with_own_levels() for i in sorted(keep)
    ]
    for leaf in kept:
        record_layout.check_readable(leaf)
    return kept


def schema_of(leaves: Sequence[Leaf], empty_dicts: Iterable[Keys] = ()) -> Schema:
    nodes: list[tuple[Keys, Tree]] = [(leaf.keys, None) for leaf in leaves]
    nodes += [(keys, {}) for keys in empty_dicts]
    return Schema(tuple(leaf.field for leaf in leaves), paths.nested(nodes))


def empty_dicts_of(split: StoredSplit, decoders: Tree) -> list[Keys]:
    """Gives the keys of the dicts that hold no leaf. As in TFDS, examples have them too."""
    found = list(_empty_dicts(split.features, ()))
    if not isinstance(decoders, tfds.decode.PartialDecoding):
        return found
    chosen = list(_partial_paths(tfds_private.partial_spec(decoders), ()))
    return [keys for keys in found if any(paths.is_within(paths.join(keys), x) for x in chosen)]


def _empty_dicts(feature: Feature, keys: Keys) -> Iterator[Keys]:
    if isinstance(feature, tfds.features.Sequence):
        yield from _empty_dicts(feature.feature, keys)
    elif isinstance(feature, tfds.features.FeaturesDict):
        if keys and not feature.keys():
            yield keys
        for key, child in feature.items():
            yield from _empty_dicts(child, (*keys, key))


def _groups(keys: Keys) -> list[Keys]:
    """Gives the keys of each dict around a leaf."""
    return [keys[:count] for count in range(1, len(keys))]


def _partial_paths(spec: object, keys: Keys) -> Iterator[str]:
    if isinstance(spec, tfds.features.FeatureConnector):
        yield from (paths.join((*keys, *leaf.keys)) for leaf in walk(spec))
    elif isinstance(spec, Mapping):
        for key, child in spec.items():
            yield from _partial_paths(child, (*keys, key))
    elif isinstance(spec, list | set | tuple):
        yield from (paths.join((*keys, key)) for key in spec)
    elif spec is not False:
        yield paths.join(keys)
