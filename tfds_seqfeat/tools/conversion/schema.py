"""Chooses the connectors of a converted dataset, and what becomes of each image field."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import tensorflow_datasets as tfds

from tfds_seqfeat.arrays.backend import Shape
from tfds_seqfeat.codecs.encode import Storing
from tfds_seqfeat.codecs.format import ImageSpec
from tfds_seqfeat.codecs.scaling import Scaling
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.role import DATA, Role
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.features import tfds_private
from tfds_seqfeat.features.image import Image, Mask, file_holds
from tfds_seqfeat.features.leaves import Leaf, walk
from tfds_seqfeat.features.sequence import Sequence
from tfds_seqfeat.features.tfds_private import Feature
from tfds_seqfeat.features.video import Video
from tfds_seqfeat.pipeline.roles import with_roles
from tfds_seqfeat.pipeline.stored_schema import schema_of
from tfds_seqfeat.roles.annotation import Annotation
from tfds_seqfeat.roles.rasters import IMAGE, MASK, Raster
from tfds_seqfeat.roles.signs import Suspect, may_be_coordinates, suspects
from tfds_seqfeat.tools.conversion import tensors
from tfds_seqfeat.tools.writing import doubts

stock = tfds.features

_PLAIN_IMAGES = (Image, Mask, stock.Image)


@dataclasses.dataclass(frozen=True)
class ImageChange:
    """What is done to the images of one field.

    Attributes:
        spec: How they are decoded.
        role: How they are resampled.
        storing: How they are scaled and encoded.
        as_tensor: The stock connector that takes them instead, if no plain file can.
        may_keep_jpeg: Whether a JPEG may stay as it is, if `asked` allows that.
        asked: What the user asked for, which `storing` may have had to depart from.
    """

    spec: ImageSpec
    role: Raster
    storing: Storing
    as_tensor: Feature | None
    may_keep_jpeg: bool
    asked: Storing


class SchemaChange:
    """Rewrites a tree of connectors.

    Under the encodings `"png"` and `"jpeg"`, ours give way to stock ones, so that the result needs
    nothing of this package. Otherwise stock images, videos and their sequences become ours.

    Attributes:
        features: The new top-level connector.
        fields: By path, each old field with the role that it has or is given.
        scaling: How images are resized, if they are.
        images: By path, the change of each image field.
        tensors: The paths of the other fields whose values are written anew.
        notes: Where the result departs from what was asked.
    """

    def __init__(
        self, features: Feature, storing: Storing, roles: Mapping[str, Role], seen: list[Suspect]
    ) -> None:
        """`seen` has the fields that samples show to need a role."""
        self._storing, self.scaling = storing, storing.scaling
        self._to_stock = storing.encoding_format in ("png", "jpeg")
        leaves = list(walk(features))
        self._stored = {leaf.path: leaf.field for leaf in leaves}
        self.fields = {field.path: field for field in with_roles(schema_of(leaves), roles).fields}
        doubts.refuse_doubts(list(self.fields.values()), storing, doubts.give_roles, seen)
        self._suspects = {suspect.path for suspect in suspects(list(self._stored.values()))}
        self.images: dict[str, ImageChange] = {}
        self.tensors: set[str] = set()
        self.notes: list[str] = []
        self.features = self._rewritten(features, (), depth=0)
        self._note_lost_roles()

    def _rewritten(self, feature: Feature, keys: tuple[str, ...], depth: int) -> Feature:
        if isinstance(feature, stock.Image):
            return self._image(feature, paths.join(keys))
        if isinstance(feature, stock.Text) and feature.shape:
            # Its encoder has made integers of it. TFDS opens no directory with such a connector.
            self.notes.append(f"{paths.join(keys)} keeps its integers, but not its text encoder")
            return stock.Tensor(shape=feature.shape, dtype=feature.np_dtype, doc=feature.doc)
        if type(feature) is stock.FeaturesDict:
            children = {k: self._rewritten(v, (*keys, k), depth) for k, v in feature.items()}
            return stock.FeaturesDict(children, doc=feature.doc)
        if type(feature) in (Sequence, Video, stock.Sequence, stock.Video, stock.Dataset):
            return self._sequence(feature, keys, depth)
        if isinstance(feature, stock.FeaturesDict | stock.Sequence):
            return self._leave(feature, paths.join(keys))
        return self._tensor(feature, paths.join(keys), depth)

    def _tensor(self, old: Feature, path: str, depth: int) -> Feature:
        field = self.fields[path]
        role, shape, dtype = field.role, field.shape, field.dtype
        moves, has_new_role = bool(self.scaling) and role != DATA, self._has_new_role(path)
        if moves or has_new_role:
            _check_fits(field)
        if type(old) not in tensors.PLAIN:
            if moves:
                raise _cannot_resize(old, path)
            return old
        if moves and isinstance(role, Annotation):
            dtype = role.rewritten(field).dtype if role.in_pixels else dtype
        elif moves:
            shape = _scaled_shape(shape, self.scaling)
        is_ours, is_same = (
            isinstance(old, tensors.OURS),
            (shape, dtype) == (field.shape, field.dtype),
        )
        box = tensors.stock_box(role, shape, dtype, old)
        if is_same and not has_new_role and not (is_ours and self._to_stock):
            new = old
        elif self._to_stock:
            stays = is_same and not is_ours and type(old) is not stock.BBoxFeature
            new = box or (old if stays else tensors.stock_tensor(old, shape, dtype, path))
        elif box and type(old) is stock.BBoxFeature:
            new = box
        else:
            new = tensors.our_tensor(old, shape, dtype, role, depth)
        if moves or new is not old:
            self.tensors.add(path)
        return new

    def _has_new_role(self, path: str) -> bool:
        """That a tensor is data is worth storing only if it could be taken for something else."""
        field, stored = self.fields[path], self._stored[path]
        is_assumed = getattr(stored.role, "is_assumed", False) and field.role is not stored.role
        is_grid = stored.role == DATA and not MASK.needs(stored.shape, stored.dtype)
        may_mislead = path in self._suspects or is_grid or may_be_coordinates(stored)
        is_settled = field.role_is_declared and not stored.role_is_declared and may_mislead
        return field.role != stored.role or is_settled or is_assumed

    def _note_lost_roles(self) -> None:
        after = [leaf.field for leaf in walk(self.features)]
        doubted = {suspect.path for suspect in suspects(after)}
        lost = {
            field.path: wanted.role
            for field, wanted in zip(after, self.fields.values(), strict=True)
            if wanted.role_is_declared and (field.role != wanted.role or field.path in doubted)
        }
        if lost:
            self.notes.append(f"The new connectors cannot store roles={lost}. Give them on reading")

    def _sequence(self, old: Feature, keys: tuple[str, ...], depth: int) -> Feature:
        length, is_ours = tfds_private.sequence_length(old), isinstance(old, Sequence)
        element = old.stored if is_ours and self._to_stock else old.feature
        inner = self._rewritten(element, keys, depth + 1)
        if isinstance(old, stock.Dataset):  # Programs for RLDS expect their nested dataset.
            return stock.Dataset(inner, length, doc=old.doc)
        has_role = getattr(inner, "role", None) is not None  # No video connector stores one.
        if isinstance(old, stock.Video) and isinstance(inner, stock.Image) and not has_role:
            video = stock.Video if self._to_stock else Video
            return video(
                (length, *inner.shape),
                inner.encoding_format,
                use_colormap=inner.use_colormap,
                dtype=inner.np_dtype,
                doc=old.doc,
            )
        if self._to_stock:
            # Stock TFDS cannot parse nested sequences of which one has a fixed length.
            is_nested = depth or any(leaf.levels for leaf in walk(inner))
            return stock.Sequence(inner, None if is_nested else length, doc=old.doc)
        ours = Sequence(inner, length, padded=is_ours and old.padded, doc=old.doc)
        # Our sequence stores some tensors differently, and then the stock one has to stay.
        if is_ours or (_has_images(old) and _stored(ours) == _stored(old)):
            return ours
        return stock.Sequence(inner, length, doc=old.doc)

    def _image(self, old: Feature, path: str) -> Feature:
        spec, field, asked = _spec_of(old, path), self.fields[path], self._storing
        role, is_ours = field.role, isinstance(old, Image)
        if role != DATA and not isinstance(role, Raster):
            raise ValueError(f"{path} is an image, so its role cannot be {role!r}. Give another.")
        if role != self._stored[path].role:
            _check_fits(field)
        if role == DATA and (type(old) not in _PLAIN_IMAGES or (self._to_stock and not is_ours)):
            return old
        if spec is None:
            return self._leave(old, path)
        dtype, channels = spec.dtype, spec.channels
        if role == DATA:
            asked = Storing("png" if self._to_stock else None)
        scaling, is_exact = asked.scaling, role not in (IMAGE, DATA)
        shape = _scaled_shape(spec.shape, scaling)

        def change(encoding: str | None, as_tensor: Feature | None = None) -> None:
            quality = asked.quality if encoding == "jpeg" else None
            storing = Storing(encoding, quality=quality, scaling=scaling)
            may_keep_jpeg = not is_exact and as_tensor is None
            resized_as = role if isinstance(role, Raster) else IMAGE
            self.images[path] = ImageChange(
                spec, resized_as, storing, as_tensor, may_keep_jpeg, asked
            )

        if type(old) not in _PLAIN_IMAGES:  # A subclass keeps what it has added.
            if not scaling or shape != spec.shape:
                return self._leave(old, path)
            change(old.encoding_format if is_ours else "png")
            return old
        if not self._to_stock:
            encoding = "zstd" if is_exact else asked.encoding_format
            change(encoding)
            if role == MASK and channels == 1:
                return Mask(shape=shape, dtype=dtype, doc=old.doc)
            declared = role if field.role_is_declared else None
            return Image(
                shape=shape, dtype=dtype, encoding_format=encoding, doc=old.doc, role=declared
            )
        fits_jpeg = not is_exact and file_holds("jpeg", dtype, channels)
        encoding = "jpeg" if asked.encoding_format == "jpeg" and fits_jpeg else "png"
        if not file_holds("png", dtype, channels or 1):
            tensor = stock.Tensor(shape=shape, dtype=dtype.type, encoding="zlib", doc=old.doc)
            self.notes.append(f"{path} is stored as a tensor, since no PNG holds it")
            change(None, tensor)
            return tensor
        if encoding != asked.encoding_format:
            self.notes.append(f"{path} is stored as PNG, which keeps it exact")
        change(encoding)
        has_labels = role == MASK and channels == 1 and dtype.kind == "u"
        return stock.Image(
            shape=shape,
            dtype=dtype.type,
            encoding_format=encoding,
            use_colormap=has_labels,
            doc=old.doc,
        )

    def _leave(self, feature: Feature, path: str) -> Feature:
        """Keeps a connector that only its own class can rewrite."""
        inside = [leaf.field for leaf in walk(feature, Leaf(tuple(filter(None, [path])), None))]
        if self.scaling and any(self.fields[field.path].role != DATA for field in inside):
            raise _cannot_resize(feature, path)
        if _has_images(feature):
            self.notes.append(f"{path} is a {type(feature).__name__}, and stays as it is")
        return feature


def _check_fits(field: FieldSpec) -> None:
    if needed := field.role.needs(field.shape, field.dtype):
        raise ValueError(
            f"{field.path} is {field.dtype}{list(field.shape)}, and holds no {needed}, as its role "
            f"{field.role!r} says. Give it another role."
        )


def _cannot_resize(feature: Feature, path: str) -> ValueError:
    return ValueError(
        f"{path} is a {type(feature).__name__}, which cannot be resized with the other images. "
        f"Leave out --min-side and --max-side."
    )


def _spec_of(image: Feature, path: str) -> ImageSpec | None:
    if type(image) is stock.Image and len(image.shape) == 3:
        return ImageSpec(tuple(image.shape), np.dtype(image.np_dtype), headers=False, name=path)
    if type(image) in (Image, Mask):
        return dataclasses.replace(image.spec, name=path)
    return Leaf((path,), image).image


def _scaled_shape(shape: Shape, scaling: Scaling | None) -> Shape:
    height, width, *channels = shape
    if scaling is None:
        return shape
    if height is None or width is None:
        return None, None, *channels
    return *scaling.size_for(height, width), *channels


def _has_images(feature: Feature) -> bool:
    return any(isinstance(leaf.feature, stock.Image) for leaf in walk(feature))


def _stored(feature: Feature) -> list[str]:
    return [repr(leaf.stored) for leaf in walk(feature)]
