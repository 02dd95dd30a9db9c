"""Chooses the leaves to read from a dataset, and gives them the user's decoders."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence

import tensorflow_datasets as tfds
import tree

from tfds_seqfeat.data import paths
from tfds_seqfeat.data.spec import Schema
from tfds_seqfeat.features import tfds_private
from tfds_seqfeat.features.leaves import Leaf, walk
from tfds_seqfeat.features.tfds_private import Feature
from tfds_seqfeat.pipeline.options import Decoders, Options, Source
from tfds_seqfeat.storage import record_layout
from tfds_seqfeat.storage.splits import StoredSplit

Keys = tuple[str, ...]


def fields_to_read(
    split: StoredSplit, source: Source, options: Options, all_paths: Sequence[str]
) -> tuple[tuple[Leaf, ...], Schema]:
    """Gives the leaves to read of one source, each with its decoder, and their schema.

    The reader's `decoders` may name any of `all_paths`, which are those of all its sources.
    """
    decoders = options.decoders
    if source.decoders is not None:
        decoders, all_paths = source.decoders, [leaf.path for leaf in walk(split.features)]
    leaves = _chosen_leaves(split, decoders, all_paths)
    if options.as_supervised:
        has_steps = options.transform is not None or source.transform is not None
        leaves = _supervised(
            options, split, leaves, has_steps or bool(options.roles or source.roles)
        )
    if options.adds_ids:
        leaves.append(Leaf(record_layout.TFDS_ID, tfds.features.Text()))
    return tuple(leaves), schema_of(leaves, _chosen_empty_dicts(split, decoders))


def schema_of(leaves: Sequence[Leaf], empty_dicts: Iterable[Keys] = ()) -> Schema:
    nodes: list[tuple[Keys, object]] = [(leaf.keys, None) for leaf in leaves]
    nodes += [(keys, {}) for keys in empty_dicts]
    return Schema(tuple(leaf.field for leaf in leaves), paths.nested(nodes))


def _chosen_leaves(split: StoredSplit, decoders: Decoders, all_paths: Sequence[str]) -> list[Leaf]:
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


def _supervised(
    options: Options, split: StoredSplit, leaves: list[Leaf], needs_all: bool
) -> list[Leaf]:
    """Leaves out what is not delivered, unless a step or the packing may need it."""
    if not split.supervised_keys:
        raise ValueError(f"as_supervised=True, but {split.name} declares no supervised_keys.")
    needed, known = set(tree.flatten(split.supervised_keys)), {leaf.keys[0] for leaf in leaves}
    if missing := needed - known:
        raise ValueError(f"as_supervised=True needs {sorted(missing)}, which decoders leaves out.")
    named = [*(options.clip or ()), *(options.resize or ()), getattr(options.batching, "field", "")]
    needed |= {path.partition("/")[0] for path in named if path} | known.intersection(named)
    return (
        leaves if needs_all or not needed <= known else [x for x in leaves if x.keys[0] in needed]
    )


def _chosen_empty_dicts(split: StoredSplit, decoders: Decoders) -> list[Keys]:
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
