"""Walks a tree of connectors, and says how each leaf is stored and what it decodes to."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tensorflow_datasets as tfds

from tfds_seqfeat.arrays.backend import Array, Backend, Number, PadValue, Stack, Tree
from tfds_seqfeat.codecs.format import ImageSpec
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.column import Column, Content, Elements, Part, Parts, map_parts
from tfds_seqfeat.data.contents import Plain
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.data.role import DATA, Role
from tfds_seqfeat.data.spec import FieldSpec, Level, sized_axes
from tfds_seqfeat.features import tfds_private
from tfds_seqfeat.features.tfds_private import Feature
from tfds_seqfeat.roles.boxes import Box
from tfds_seqfeat.roles.rasters import IMAGE, MASK

features = tfds.features

# These decoders change nothing in values that are stored in their declared shape and dtype.
_STOCK_TENSORS = (features.Tensor, features.Audio)


@dataclasses.dataclass(frozen=True)
class Leaf:
    """A connector that holds no other, in its place in an example.

    It is also the `Content` of a column whose elements only the connector or a user's decoder can
    decode, one by one.

    Attributes:
        keys: The keys that lead to it.
        feature: The connector.
        levels: The sequences around it, outermost first.
        always_padded: Whether it lies in a `Sequence(padded=True)`.
        own_axes: How many of its levels are really its own first axes; see `with_own_levels`.
        decoder: The user's decoder, if there is one.
    """

    keys: tuple[str, ...]
    feature: Feature
    levels: tuple[Level, ...] = ()
    always_padded: bool = False
    own_axes: int = 0
    decoder: tfds.decode.Decoder | None = None

    @property
    def path(self) -> str:
        return paths.join(self.keys)

    @functools.cached_property
    def stored(self) -> Tree:
        """The `TensorInfo` of one stored element, or a dict of them."""
        return self.feature.get_serialized_info()

    @functools.cached_property
    def image(self) -> ImageSpec | None:
        """The spec of its images, if our codecs decode them."""
        spec = None if self.decoder else _image_spec(self.feature)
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
            untouched = _decoding_class(self.feature) in _STOCK_TENSORS
            same_dtype = np.dtype(info.np_dtype) == np.dtype(self.stored.np_dtype)
            return getattr(self.feature, "STORES_BITS", same_dtype and untouched)
        return False

    @functools.cached_property
    def field(self) -> FieldSpec:
        """What it decodes to."""
        declared = self._declared_role
        is_image = isinstance(self.feature, features.Image) and not self.is_plain
        blank = FieldSpec(
            self.path,
            (),
            (),
            np.dtype(object),
            self,
            padded=self.always_padded,
            role=IMAGE if is_image else DATA,
            role_is_declared=declared is not None,
        ).with_levels(self.levels)
        info = self.stored if self.decoder else self.feature.get_tensor_info()
        if not isinstance(info, features.TensorInfo) or (self.decoder and not self.is_plain):
            return dataclasses.replace(blank, opaque=True, role=declared or blank.role)
        shape, dtype = tuple(info.shape)[self.own_axes :], np.dtype(info.np_dtype)
        content: Content = self
        if self.image:
            shape, content = self.image.shape, Images(self.image)
        elif self.is_plain:
            content = Plain(dtype, shape, np.dtype(self.stored.np_dtype))
        # The connector decides what `sizes` gives, so that a stored role acts as one in `roles=`.
        field = dataclasses.replace(blank, content=content).with_element(shape, dtype)
        in_colour = is_image and dtype == np.uint8 and shape[2:] in ((3,), (4,))
        return dataclasses.replace(field, role=declared or field.role, stored_in_colour=in_colour)

    def with_own_levels(self) -> Leaf:
        """Treats a plain tensor's first axes, up to the last unknown one, as sequence levels.

        A tensor of tokens then pads and clips as a sequence of single tokens does.
        """
        shape = tuple(self.stored.shape) if self.is_plain else ()
        count = sized_axes(shape)
        own = [Level(self.path, len(self.levels) + i, shape[i]) for i in range(count)]
        return dataclasses.replace(self, levels=(*self.levels, *own), own_axes=count)

    def decodes_like(self, other: object) -> bool:
        """Says whether another dataset's leaf is stored and decoded as this one is."""

        def facts(leaf: Leaf) -> tuple[object, ...]:
            encoding = (
                tfds_private.tensor_encoding(leaf.feature)
                if isinstance(leaf.feature, features.Tensor)
                else None
            )
            return (
                repr(leaf.feature),
                repr(leaf.stored),
                encoding,
                getattr(leaf.feature, "compress", None),
            )

        return isinstance(other, Leaf) and facts(self) == facts(other)

    def decoder_for(self, xp: Backend) -> Callable[[Tree], Tree]:
        """Gives the function that decodes one element."""
        if self.decoder:
            self.decoder.setup(feature=self.feature)
        owner = self.decoder or self.feature
        return owner.decode_example_np if xp.NAME == "numpy" else owner.decode_example

    def decode_each(self, xp: Backend, values: Parts) -> Tree:
        """Gives a `Stack` for each tensor that its decoder gives."""
        return xp.decode_each(self.decoder_for(xp), values, self.feature.get_tensor_info())

    def layout(self) -> Parts:
        return map_parts(lambda info: Part(np.dtype(info.np_dtype), tuple(info.shape)), self.stored)

    def open(self, xp: Backend, column: Column) -> Tree:
        def elements(path: str, stack: Stack) -> Elements:
            def dense(dims: Sequence[Number], fill: PadValue) -> Array:
                values = stack.values
                if fill is not None and None in stack.shape:
                    real = Padded(values, (), stack.shapes[:, : sized_axes(stack.shape)])
                    values = xp.fill_outside(values, real.pixel_mask(), fill)
                return xp.densify(values, column.splits, dims, fill)

            return Elements(stack.shapes, dense, stack.shape, stack.dtype)

        return paths.map_leaves(elements, self.decode_each(xp, column.values))

    @property
    def _declared_role(self) -> Role | None:
        feature = self.feature
        if isinstance(feature, features.Image) and self.is_plain:
            return DATA  # Under SkipDecoding, an image is only bytes.
        if isinstance(role := getattr(feature, "role", None), Role):
            return role
        if isinstance(feature, features.BBoxFeature):
            # Older releases of TFDS knew one format, and did not store its name.
            name = getattr(feature.bbox_format, "value", feature.bbox_format)
            return Box(name) if name else Box("REL_YXYX", is_assumed=True)
        if isinstance(feature, features.Image) and feature.use_colormap:
            return MASK
        return DATA if isinstance(feature, features.ClassLabel) else None


def walk(feature: Feature, above: Leaf | None = None) -> Iterator[Leaf]:
    """Yields the leaves in the order that TFDS flattens them. A `Dataset` counts as a sequence."""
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
        yield dataclasses.replace(above, feature=getattr(feature, "stand_in", feature))


def _decoding_class(feature: Feature) -> type:
    """Finds the class whose `decode_example` a connector uses."""
    return next(cls for cls in type(feature).__mro__ if "decode_example" in vars(cls))


def _image_spec(feature: Feature) -> ImageSpec | None:
    """Gives the spec of one of our images or a stock one, unless a subclass decodes otherwise."""
    if not isinstance(feature, features.Image) or len(feature.shape) != 3 or not feature.shape[2]:
        return None
    owner = _decoding_class(feature)
    if owner is features.Image:
        dtype = np.dtype(feature.np_dtype)
        return ImageSpec(tuple(feature.shape), dtype, labels=feature.use_colormap, headers=False)
    return feature.spec if vars(owner).get("DECODES_BY_SPEC") else None
