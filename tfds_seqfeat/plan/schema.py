"""The leaves that a reader yields, with their decoders, clips and resizing."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tensorflow_datasets as tfds

from tfds_seqfeat import tfds_private
from tfds_seqfeat.columns.assemble import element_sizes
from tfds_seqfeat.columns.column import Column, Ops, lengths_of, most_in_each_example
from tfds_seqfeat.columns.edits import Clip, Resize
from tfds_seqfeat.columns.fields import Field, join, select, sequence_at
from tfds_seqfeat.columns.leaves import Leaf, walk
from tfds_seqfeat.plan.field_options import by_path
from tfds_seqfeat.sources import record_layout
from tfds_seqfeat.sources.source import Source

features = tfds.features


def leaves_of(sources: Sequence[Source], decoders: Any, clip: Any, resize: Any) -> list[Leaf]:
    leaves, *others = (_decoded(list(walk(source.features)), decoders) for source in sources)
    for source, theirs in zip(sources[1:], others, strict=True):
        leaves = _mixed(leaves, theirs, f"{sources[0].name} and {source.name} cannot be mixed")
    for leaf in leaves:
        record_layout.check_readable(leaf)
    return _resized(_clipped(leaves, clip), resize)


def fields_of(leaves: Sequence[Leaf]) -> list[Field]:
    """Leaves with a custom decoder are left out: they have no field until they are decoded."""
    return [leaf.field for leaf in leaves if leaf.field]


def nest(leaves: Sequence[Leaf], values: Sequence[Any]) -> dict[str, Any]:
    example: dict[str, Any] = {}
    for leaf, value in zip(leaves, values, strict=True):
        node = example
        for key in leaf.keys[:-1]:
            node = node.setdefault(key, {})
        node[leaf.keys[-1]] = value
    return example


def clip_columns(
    xp: Ops, leaves: Sequence[Leaf], columns: Sequence[Column], draws: Any
) -> list[Column]:
    """Applies the clips with a random start, or with no `draws` those with a fixed one."""
    result = []
    for leaf, column in zip(leaves, columns, strict=True):
        for depth, clip in leaf.clips:
            if (clip.start == "random") == (draws is not None):
                column = clip.apply(xp, column, depth, draws)
        result.append(column)
    return result


def measure(xp: Ops, leaves: Sequence[Leaf], columns: Sequence[Column]) -> Any:
    """`[examples, axes]` extents, from headers.

    It comes before random clips and gives what holds for any start, so that an example has the
    same bucket in every epoch and batches can be counted ahead.
    """
    extents, known = [], {}
    for leaf, field, column in zip(leaves, fields_of(leaves), columns, strict=True):
        depth, splits = len(field.levels), column.splits
        for axis, level in enumerate(field.levels):
            if level.length is None and level not in known:
                known[level] = most_in_each_example(xp, lengths_of(splits[axis]), splits[:axis])
                for clip in (c for at, c in leaf.clips if at == axis and c.start == "random"):
                    known[level] = clip.kept(xp, known[level])
        if None in field.shape:
            sizes = most_in_each_example(xp, element_sizes(xp, leaf, column), splits)
        extents += [
            known[field.levels[a]] if a < depth else sizes[:, a - depth] for a in field.unknown_axes
        ]
    return xp.stack(extents, 1) if extents else xp.zeros([columns[0].examples(xp), 0], "int32")


def _decoded(leaves: list[Leaf], decoders: Any) -> list[Leaf]:
    paths = [leaf.path for leaf in leaves]
    keep = set(range(len(leaves)))
    if isinstance(decoders, tfds.decode.PartialDecoding):
        chosen = _partial_paths(tfds_private.partial_spec(decoders), ())
        keep = {i for path in chosen for i in select(paths, path, "PartialDecoding")}
        decoders = decoders.decoders
    for path, decoder in by_path(decoders, paths):
        if not isinstance(decoder, tfds.decode.Decoder):
            raise TypeError(f"decoders: {path!r} has {decoder!r}, which is no tfds.decode.Decoder.")
        for i in select(paths, path, "decoders"):
            leaves[i] = dataclasses.replace(leaves[i], decoder=decoder)
    if not keep:
        raise ValueError(f"There is no field to read. The dataset has {paths}.")
    # Only `Sequence`'s own readers need a leaf of fixed shape to be Padded.
    return [
        dataclasses.replace(leaves[i], always_padded=False).with_own_levels() for i in sorted(keep)
    ]


def _partial_paths(spec: Any, keys: tuple[str, ...]) -> Iterator[str]:
    if isinstance(spec, features.FeatureConnector):
        yield from (join((*keys, *leaf.keys)) for leaf in walk(spec))
    elif isinstance(spec, Mapping):
        for key, child in spec.items():
            yield from _partial_paths(child, (*keys, key))
    elif isinstance(spec, list | set | tuple):
        yield from (join((*keys, key)) for key in spec)
    elif spec is not False:
        yield join(keys)


def _mixed(ours: list[Leaf], theirs: list[Leaf], problem: str) -> list[Leaf]:
    """Leaves that read both. Lengths and image sizes may differ."""
    if odd := {leaf.path for leaf in ours} ^ {leaf.path for leaf in theirs}:
        raise ValueError(
            f"{problem}: only one has {sorted(odd)}. Choose the fields that they share with "
            f"decoders=tfds.decode.PartialDecoding(...)."
        )

    def layout(leaf: Leaf) -> Any:
        if leaf.image:
            return len(leaf.levels), leaf.image.dtype, leaf.image.channels, leaf.image.labels
        own = [level.length for level in leaf.levels if leaf.own_axes]
        return len(leaf.levels), own, repr(leaf.stored), repr(leaf.feature.get_tensor_info())

    mixed = []
    for one, other in zip(ours, theirs, strict=True):
        if layout(one) != layout(other):
            raise ValueError(
                f"{problem}: {one.path!r} is {one.feature} in {len(one.levels)} sequences in one, "
                f"and {other.feature} in {len(other.levels)} in the other. Declare them alike."
            )
        levels = tuple(
            a if a == b else a._replace(length=None)
            for a, b in zip(one.levels, other.levels, strict=True)
        )
        image = None
        if one.image and other.image:
            image = dataclasses.replace(
                one.image,
                shape=tuple(
                    a if a == b else None
                    for a, b in zip(one.image.shape, other.image.shape, strict=True)
                ),
                headers=one.image.headers or other.image.headers,
                files=one.image.files or other.image.files,
            )
        mixed.append(dataclasses.replace(one, levels=levels, mixed_image=image))
    return mixed


def _edits(option: Any, name: str, kind: type, leaves: Sequence[Leaf]) -> Iterator[tuple[str, Any]]:
    for path, edit in by_path(option, [leaf.path for leaf in leaves]):
        if not path or not isinstance(edit, kind):
            raise TypeError(
                f"{name} must map field paths to sf.{kind.__name__}, but is {option!r}."
            )
        yield path, edit


def _clipped(leaves: list[Leaf], option: Any) -> list[Leaf]:
    chosen: dict[Any, Clip] = {}
    for path, clip in _edits(option, "clip", Clip, leaves):
        level = sequence_at(leaves, path, "clip")
        if chosen.setdefault(level, clip) != clip:
            raise ValueError(
                f"clip: {chosen[level]} and {clip} both cut the sequence {level.path!r}, all of "
                f"whose leaves are cut alike. Give one."
            )
    return [
        dataclasses.replace(
            leaf, clips=tuple((n.depth, chosen[n]) for n in leaf.levels if n in chosen)
        )
        for leaf in leaves
    ]


def _resized(leaves: list[Leaf], option: Any) -> list[Leaf]:
    paths = [leaf.path for leaf in leaves]
    for path, resize in _edits(option, "resize", Resize, leaves):
        images = [i for i in select(paths, path, "resize") if leaves[i].image]
        if not images:
            raise ValueError(
                f"resize: {path!r} holds no image with known channels and the default decoder. "
                f"Those are {[leaf.path for leaf in leaves if leaf.image]}."
            )
        for i in images:
            leaves[i] = dataclasses.replace(leaves[i], resize=resize)
    return leaves
