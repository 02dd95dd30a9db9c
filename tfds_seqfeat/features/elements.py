"""The elements of whatever a builder yields for a sequence, one at a time."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Set, Sized
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from tfds_seqfeat.codecs.format import ImageSpec
from tfds_seqfeat.codecs.frames import frames, holds_frames
from tfds_seqfeat.data.paths import join

_END = object()


def elements(value: Any, element: Any = None) -> Iterator[Any]:
    """Takes a list, array or generator, a dict of those, or a file of frames for image elements."""
    if isinstance(value, Mapping):
        return _transposed(value, element)
    is_file = holds_frames(value)
    if is_file and isinstance(element, tfds.features.Image):
        spec = ImageSpec(tuple(element.shape), np.dtype(element.np_dtype), element.use_colormap)
        if_turned = getattr(element, "if_turned", None)  # A stock Image has neither.
        return frames(value, spec, getattr(element, "apply_exif", True), if_turned=if_turned)
    if not is_file and not isinstance(value, Set) and getattr(value, "ndim", None) != 0:
        try:
            return iter(value)
        except TypeError:
            pass
    raise ValueError(
        f"Input elements of a sequence should be a list, tuple, array or generator, or a dict of "
        f"those. Got {type(value).__name__}."
    )


def _transposed(value: Mapping[str, Any], element: Any) -> Iterator[Any]:
    """Turns a dict of lists into dicts."""
    found = dict(columns_of(value))
    lists = {keys: items for keys, items in found.items() if not holds_frames(items)}
    iterators = [elements(items, _connector_at(element, keys)) for keys, items in found.items()]
    check_lengths({keys: len(items) for keys, items in lists.items() if isinstance(items, Sized)})
    for done, row in enumerate(itertools.zip_longest(*iterators, fillvalue=_END)):
        if any(item is _END for item in row):
            rests = (
                sum(1 for _ in rest) + (x is not _END)
                for x, rest in zip(row, iterators, strict=True)
            )
            check_lengths({keys: done + rest for keys, rest in zip(found, rests, strict=True)})
        made: dict[str, Any] = {}
        for (*groups, key), item in zip(found, row, strict=True):
            node = made
            for group in groups:
                node = node.setdefault(group, {})
            node[key] = item
        yield made


def _connector_at(feature: Any, keys: tuple[str, ...]) -> Any:
    """Gives None for keys that the connector lacks, which its sequence then refuses."""
    for key in keys:
        is_there = isinstance(feature, tfds.features.FeaturesDict) and key in feature
        feature = feature[key] if is_there else None
    return feature


def columns_of(value: Mapping[str, Any], above: tuple[str, ...] = ()) -> Iterable[tuple[Any, Any]]:
    """Yields the keys and the value of each leaf of nested dicts."""
    for key, child in value.items():
        if isinstance(child, Mapping):
            yield from columns_of(child, (*above, key))
        else:
            yield (*above, key), child


def check_lengths(lengths: Mapping[tuple[str, ...], int]) -> None:
    for (keys, length), (other, other_length) in itertools.pairwise(lengths.items()):
        if length != other_length:
            raise ValueError(
                f"The length of all elements of one sequence should be the same, but "
                f"{join(keys)!r} has {length} and {join(other)!r} has {other_length}. Make them "
                f"equal, or declare a Sequence for each."
            )
