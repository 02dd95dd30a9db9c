"""Chooses the connectors of a converted dataset, and what becomes of each image field."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np
import tensorflow_datasets as tfds

from tfds_seqfeat.codecs.encode import Storing
from tfds_seqfeat.codecs.format import ImageSpec
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.role import DATA, Role
from tfds_seqfeat.features import stand_ins, tfds_private
from tfds_seqfeat.features.image import Image, Mask, file_holds
from tfds_seqfeat.features.leaves import Leaf, walk
from tfds_seqfeat.features.sequence import Sequence
from tfds_seqfeat.features.tensor import Tensor
from tfds_seqfeat.features.tfds_private import Feature
from tfds_seqfeat.features.video import Video
from tfds_seqfeat.pipeline.roles import role_at
from tfds_seqfeat.roles.rasters import MASK

stock = tfds.features


@dataclasses.dataclass(frozen=True)
class ImageChange:
    """What is done to the images of one field.

    Attributes:
        spec: How they are decoded.
        storing: How they are scaled and encoded.
        as_tensor: The stock connector that takes them instead, if no plain file can.
        may_keep_jpeg: Whether a JPEG may stay as it is, if `asked` allows that.
        asked: What the user asked for, which `storing` may have had to depart from.
    """

    spec: ImageSpec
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
        images: By path, the change of each image field.
        notes: Where the result departs from what was asked.
    """

    def __init__(self, features: Feature, storing: Storing, roles: Mapping[str, Role]) -> None:
        self._storing, self._roles = storing, roles
        self._leaves = [leaf.path for leaf in walk(features)]
        self._to_stock = storing.encoding_format in ("png", "jpeg")
        self.images: dict[str, ImageChange] = {}
        self.notes: list[str] = []
        self.features = self._rewritten(features, (), depth=0)

    def role_of(self, path: str) -> Role | None:
        return role_at(self._roles, path, self._leaves)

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
            self._leave(feature, paths.join(keys))
        is_ours = isinstance(feature, Tensor | stand_ins.ExactTensor | stand_ins.PackedTensor)
        return _stock_tensor(feature, paths.join(keys)) if is_ours and self._to_stock else feature

    def _sequence(self, old: Feature, keys: tuple[str, ...], depth: int) -> Feature:
        length, is_ours = tfds_private.sequence_length(old), isinstance(old, Sequence)
        element = old.stored if is_ours and self._to_stock else old.feature
        inner = self._rewritten(element, keys, depth + 1)
        if isinstance(old, stock.Dataset):  # Programs for RLDS expect their nested dataset.
            return stock.Dataset(inner, length, doc=old.doc)
        if isinstance(old, stock.Video) and isinstance(inner, stock.Image):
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
        spec, role = _spec_of(old, path), self.role_of(path)
        if role == DATA:
            return old
        if spec is None:
            return self._leave(old, path)
        asked, dtype, channels = self._storing, spec.dtype, spec.channels
        is_mask = role == MASK or (role is None and old.use_colormap)
        if role is None and not is_mask:
            self._check_is_photo(old, path)
        shape = _scaled_shape(spec, asked)
        scaling = asked.scaling
        if is_mask and scaling:
            scaling = dataclasses.replace(scaling, interpolation="nearest")

        def change(encoding: str | None, as_tensor: Feature | None = None) -> None:
            quality = asked.quality if encoding == "jpeg" else None
            storing = Storing(encoding, quality=quality, scaling=scaling)
            may_keep_jpeg = not is_mask and as_tensor is None
            self.images[path] = ImageChange(spec, storing, as_tensor, may_keep_jpeg, asked)

        if type(old) not in (Image, Mask, stock.Image):  # A subclass keeps what it has added.
            if not scaling or shape != spec.shape:
                return self._leave(old, path)
            change(old.encoding_format if isinstance(old, Image) else "png")
            return old
        if not self._to_stock:
            encoding = "zstd" if is_mask else asked.encoding_format
            change(encoding)
            if is_mask and channels == 1:
                return Mask(shape=shape, dtype=dtype, doc=old.doc)
            return Image(shape=shape, dtype=dtype, encoding_format=encoding, doc=old.doc)
        fits_jpeg = not is_mask and file_holds("jpeg", dtype, channels)
        encoding = "jpeg" if asked.encoding_format == "jpeg" and fits_jpeg else "png"
        if not file_holds("png", dtype, channels or 1):
            tensor = stock.Tensor(shape=shape, dtype=dtype.type, encoding="zlib", doc=old.doc)
            self.notes.append(f"{path} is stored as a tensor, since no PNG holds it")
            change(None, tensor)
            return tensor
        if encoding != asked.encoding_format:
            self.notes.append(f"{path} is stored as PNG, which keeps it exact")
        change(encoding)
        has_labels = is_mask and channels == 1 and dtype.kind == "u"
        return stock.Image(
            shape=shape,
            dtype=dtype.type,
            encoding_format=encoding,
            use_colormap=has_labels,
            doc=old.doc,
        )

    def _check_is_photo(self, old: Feature, path: str) -> None:
        """Stock TFDS has no connector for masks, so one channel may well be labels or depths."""
        blends = self._storing.scaling or self._storing.encoding_format == "jpeg"
        is_grey = type(old) is stock.Image and old.shape[2] == 1
        if blends and is_grey and old.encoding_format != "jpeg":
            raise ValueError(
                f"{path} has one channel, and resizing or JPEG would blend its values. If they are "
                f"labels or depths, give --role {path}=mask (roles=); if it is a grey photo, "
                f"--role {path}=image."
            )

    def _leave(self, feature: Feature, path: str) -> Feature:
        """Keeps a connector that only its own class can rewrite."""
        if not _has_images(feature):
            return feature
        if self._storing.scaling:
            raise ValueError(
                f"{path} is a {type(feature).__name__}, which cannot be resized with the other "
                f"images. Leave out --min-side and --max-side."
            )
        self.notes.append(f"{path} is a {type(feature).__name__}, and stays as it is")
        return feature


def _spec_of(image: Feature, path: str) -> ImageSpec | None:
    if type(image) is stock.Image and len(image.shape) == 3:
        return ImageSpec(tuple(image.shape), np.dtype(image.np_dtype), headers=False, name=path)
    if type(image) in (Image, Mask):
        return dataclasses.replace(image.spec, name=path)
    return Leaf((path,), image).image


def _scaled_shape(spec: ImageSpec, storing: Storing) -> tuple[int | None, ...]:
    height, width, channels = spec.shape
    if storing.scaling is None:
        return spec.shape
    if height is None or width is None:
        return None, None, channels
    return *storing.scaling.size_for(height, width), channels


def _stock_tensor(tensor: Feature, path: str) -> Feature:
    """As bytes, the stock connector keeps any number exactly."""
    stored = getattr(tensor, "stand_in", tensor)
    is_list = not isinstance(stored, stand_ins.BitsTensor | stand_ins.PackedTensor)
    if not is_list and np.dtype(tensor.np_dtype).kind == "O":
        raise ValueError(
            f"{path} holds texts of a varying shape, for which stock TFDS has no connector. "
            f"Convert without --encoding png or jpeg."
        )
    encoding = "none" if is_list else "zlib" if getattr(stored, "compress", False) else "bytes"
    return stock.Tensor(
        shape=tensor.shape, dtype=tensor.np_dtype, encoding=encoding, doc=tensor.doc
    )


def _has_images(feature: Feature) -> bool:
    return any(isinstance(leaf.feature, stock.Image) for leaf in walk(feature))


def _stored(feature: Feature) -> list[str]:
    return [repr(leaf.stored) for leaf in walk(feature)]
