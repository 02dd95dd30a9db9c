"""Walks a tree of connectors, and says how each leaf is stored and decoded."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from tfds_seqfeat import tfds_private
from tfds_seqfeat.codecs.format import ImageSpec
from tfds_seqfeat.columns import ops_np
from tfds_seqfeat.columns.edits import Clip, Resize
from tfds_seqfeat.columns.fields import Field, Level, Shape, join, sized_axes

features = tfds.features


@dataclasses.dataclass(frozen=True)
class Leaf:
    """A connector that holds no other, with what a reader was asked to do to it.

    Attributes:
        levels: the sequences around it, as stored.
        always_padded: it lies in a `Sequence(padded=True)`.
        own_axes: how many of its levels are really its own first axes; see `with_own_levels`.
        clips: (depth, clip) pairs.
        mixed_image: in a mixture, the spec that covers every source's images.
    """

    keys: tuple[str, ...]
    feature: Any
    levels: tuple[Level, ...] = ()
    always_padded: bool = False
    own_axes: int = 0
    decoder: Any = None
    clips: tuple[tuple[int, Clip], ...] = ()
    resize: Resize | None = None
    mixed_image: ImageSpec | None = None

    @property
    def path(self) -> str:
        return join(self.keys)

    @functools.cached_property
    def stored(self) -> Any:
        """The `TensorInfo` of one stored element, or a dict of them."""
        return self.feature.get_serialized_info()

    @functools.cached_property
    def image(self) -> ImageSpec | None:
        """Set if our codecs decode it."""
        spec = None if self.decoder else self.mixed_image or image_spec(self.feature)
        return spec and dataclasses.replace(spec, name=self.path or spec.name)

    @functools.cached_property
    def is_plain(self) -> bool:
        """Whether its stored values, or their bits, are the result."""
        if not isinstance(self.stored, features.TensorInfo):
            return False
        if self.decoder:
            return isinstance(self.decoder, tfds.decode.SkipDecoding)
        info = self.feature.get_tensor_info()
        if isinstance(self.feature, features.Tensor) and info.shape == self.stored.shape:
            is_stock = type(self.feature).__module__.startswith("tensorflow_datasets.")
            untouched = type(self.feature).decode_example is features.Tensor.decode_example
            same_dtype = np.dtype(info.np_dtype) == np.dtype(self.stored.np_dtype)
            return getattr(self.feature, "STORES_BITS", same_dtype and (is_stock or untouched))
        return False

    @functools.cached_property
    def field(self) -> Field | None:
        """What it decodes to, after clips and resizing; None if only its decoder knows."""
        info = self.stored if self.decoder else self.feature.get_tensor_info()
        if not isinstance(info, features.TensorInfo) or (self.decoder and not self.is_plain):
            return None
        shape = self.image.shape if self.image else tuple(info.shape)[self.own_axes :]
        return self.field_of(shape, np.dtype(info.np_dtype))

    def field_of(self, shape: Shape, dtype: np.dtype) -> Field:
        """Its field, given what one element decodes to."""
        is_image = isinstance(self.feature, features.Image) and len(shape) == 3
        declared = (*(level.length for level in self.levels), *shape)
        levels = list(self.levels)
        for depth, clip in self.clips:
            if (length := levels[depth].length) is not None:
                levels[depth] = levels[depth]._replace(length=int(clip.kept(ops_np, length)))
        if self.resize and self.resize.size:
            shape = (*self.resize.size, *shape[2:])
        elif self.resize and None not in shape[:2]:
            shape = (*self.resize.apply(ops_np, np.array([shape[:2]]))[0].tolist(), *shape[2:])
        elif self.resize:
            shape = (None, None, *shape[2:])
        return Field(
            self.path,
            tuple(levels),
            shape,
            dtype,
            sized=max(sized_axes(shape), 2 * is_image),
            padded=self.always_padded or None in declared,
            pixel_axes=len(levels) + 2 if is_image else 0,
        )

    def with_own_levels(self) -> Leaf:
        """A plain tensor with one unknown axis, such as tokens, is a sequence up to that axis."""
        shape = tuple(self.stored.shape) if self.is_plain else ()
        count = sized_axes(shape)
        own = [Level(self.path, len(self.levels) + i, shape[i]) for i in range(count)]
        return dataclasses.replace(self, levels=(*self.levels, *own), own_axes=count)


def image_spec(feature: Any) -> ImageSpec | None:
    """The spec of one of our images or a stock one, if its channels are known."""
    if not isinstance(feature, features.Image) or len(feature.shape) != 3 or not feature.shape[2]:
        return None
    owner = next(cls for cls in type(feature).__mro__ if "decode_example" in vars(cls))
    if owner is features.Image:
        dtype = np.dtype(feature.np_dtype)
        return ImageSpec(tuple(feature.shape), dtype, labels=feature.use_colormap, headers=False)
    return feature.spec if owner.__module__.startswith("tfds_seqfeat.") else None


def walk(feature: Any, above: Leaf | None = None) -> Iterator[Leaf]:
    """The leaves, in the order that TFDS flattens them. A `Dataset` counts as a sequence."""
    above = above or Leaf((), None)
    if isinstance(feature, features.FeaturesDict):
        for key, child in sorted(feature.items()):
            yield from walk(child, dataclasses.replace(above, keys=(*above.keys, key)))
    elif isinstance(feature, features.Sequence):
        level = Level(above.path, len(above.levels), tfds_private.sequence_length(feature))
        ours = isinstance(feature, tfds_private.SequenceBase)
        padded = above.always_padded or (ours and feature.padded)
        inside = dataclasses.replace(above, levels=(*above.levels, level), always_padded=padded)
        yield from walk(feature.stored if ours else feature.feature, inside)
    else:
        yield dataclasses.replace(above, feature=feature)
