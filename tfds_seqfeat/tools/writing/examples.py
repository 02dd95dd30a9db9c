"""Turns examples into work for the writer: a job for each image, and the rest encoded at once."""

import contextlib
import copy
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence

import numpy as np
import PIL.Image
import PIL.ImageSequence
import tensorflow_datasets as tfds

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.codecs.frames import holds_frames
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.role import DATA
from tfds_seqfeat.features import sequence, tfds_private
from tfds_seqfeat.features.elements import elements
from tfds_seqfeat.features.image import Image
from tfds_seqfeat.features.leaves import Leaf, walk
from tfds_seqfeat.features.stand_ins import ExactTensor, exactly
from tfds_seqfeat.features.tensor import Tensor
from tfds_seqfeat.features.tfds_private import Feature
from tfds_seqfeat.features.turned_photos import annotation_among
from tfds_seqfeat.features.video import Video
from tfds_seqfeat.roles.annotation import Annotation
from tfds_seqfeat.tools.writing import doubts
from tfds_seqfeat.tools.writing.images import ImageJobs, ImageOptions, held
from tfds_seqfeat.tools.writing.later import Later
from tfds_seqfeat.tools.writing.resizing import Resized, rewrite_tensor
from tfds_seqfeat.tools.writing.serializer import Serializer
from tfds_seqfeat.tools.writing.unfinished import Rows, Slot, WholeSequence, filled
from tfds_seqfeat.tools.writing.writer import Job, Outcome, Result, Work

stock = tfds.features
type Keys = tuple[str, ...]
# Yields the jobs of a part of an example, and returns that part encoded, with a `Slot` for each.
type Encoding = Generator[Job, None, Tree]

# The connectors that do nothing to a sequence but encode its elements.
_SEQUENCES = (sequence.Sequence, Video, stock.Sequence, stock.Dataset)
_STOCK_TENSORS = (stock.Tensor, stock.Scalar)


def exact_features(declared: object, keys: Keys = ()) -> Feature:
    """Makes connectors of dicts and dtypes. `sf.Tensor` takes the float64 that stock ones round."""
    if isinstance(declared, Mapping):
        children = {key: exact_features(child, (*keys, key)) for key, child in declared.items()}
        return stock.FeaturesDict(children)
    try:
        feature = tfds_private.to_feature(declared)
    except ValueError:
        raise ValueError(
            f"The feature {paths.join(keys)!r} is {declared!r}. Give a connector such as "
            f"sf.Image() or sf.Sequence(...), a NumPy dtype such as np.int64, or a dict of those."
        ) from None
    if type(feature) in (stock.FeaturesDict, stock.Sequence, stock.Dataset):
        return tfds_private.map_children(feature, exact_features)
    is_list = type(feature) in _STOCK_TENSORS and tfds_private.tensor_encoding(feature) == "none"
    if is_list and feature.np_dtype == np.float64:
        return Tensor(shape=feature.shape, dtype=np.float64, doc=feature.doc)
    return feature


class ExampleEncoder:
    """Encodes examples as their connectors would, but for the options, and on many threads."""

    def __init__(self, features: Feature, options: ImageOptions) -> None:
        self._features, self._serializer = features, Serializer(features)
        self._scaling, leaves = options.storing.scaling, list(walk(features))
        doubts.refuse_doubts([leaf.field for leaf in leaves], options.storing, doubts.declare_roles)
        has_annotations = annotation_among(leaves) is not None
        by_keys = {leaf.keys: leaf for leaf in leaves}
        self._images = {
            keys: ImageJobs(by_keys[keys], video, options, has_annotations)
            for keys, video in _our_images(features, (), None)
        }
        moved = [
            leaf
            for leaf in leaves
            if self._scaling and leaf.field.role != DATA and leaf.keys not in self._images
        ]
        for leaf in moved:
            _check_resizable(leaf)
        self._moved = sorted(moved, key=lambda leaf: isinstance(leaf.field.role, Annotation))

    def work(self, title: str, given: object) -> Work:
        """`given` is the example, or a `Later` that makes it when the writer comes to it."""
        example = _Example(self._images)

        def finish(outcomes: Sequence[Outcome]) -> Result:
            record = self._serializer(filled(example.encoded, outcomes))
            if not self._moved:
                return Result(record)
            message = tfds_private.Example.FromString(record)
            for leaf in self._moved:
                lists = message.features.feature
                rewrite_tensor(lists, leaf, leaf, leaf.field, self._scaling, example.resized)
            return Result(message.SerializeToString(deterministic=True))

        return Work(title, example.jobs(self._features, given), finish)


class _Example:
    """Walks one example beside its connectors. It keeps nothing that the caller may change."""

    def __init__(self, images: Mapping[Keys, ImageJobs]) -> None:
        self._images, self._job_count = images, 0
        self._indices: list[int] = []
        self.resized: set[Resized] = set()
        self.encoded: Tree = None

    def jobs(self, features: Feature, given: object) -> Iterator[Job]:
        example = given.make() if isinstance(given, Later) else given
        self.encoded = yield from self._value(features, (), example)

    def _value(self, feature: Feature, keys: Keys, value: object) -> Encoding:
        if type(feature) is stock.FeaturesDict:
            return (yield from self._children(self._value, feature, keys, value))
        if type(feature) in _SEQUENCES:
            is_ours = isinstance(feature, sequence.Sequence)
            element = feature.stored if is_ours else feature.feature
            columns = yield from self._columns(element, keys, value)
            return WholeSequence(columns, self._place(keys), tfds_private.sequence_length(feature))
        with self._naming(keys):
            if keys in self._images:
                job = self._images[keys].for_image(value, self.resized)
            elif type(feature) is stock.Image:
                image = held(value)
                job = Job(lambda: [_encode(feature, image.make())], image.weight)
            else:
                return copy.deepcopy(_encode(feature, value))
        yield job
        return self._slot(keys, is_sequence=False)

    def _columns(self, element: Feature, keys: Keys, value: object) -> Encoding:
        """Encodes a sequence of `element`, to a list for each of its leaves."""
        if type(element) is stock.FeaturesDict and isinstance(value, Mapping):
            return (yield from self._children(self._columns, element, keys, value))
        if isinstance(element, Image) and keys in self._images and _is_file_of_frames(value):
            with self._naming(keys):
                job = self._images[keys].for_frames(value, self.resized)
            yield job
            return self._slot(keys, is_sequence=True)
        are_numbers = isinstance(element, ExactTensor) and isinstance(value, list | np.ndarray)
        if are_numbers and (whole := element.encode_all(value)) is not None:
            return whole
        with self._naming(keys):
            each = elements(value, element)
        rows = []
        for index, row in enumerate(each):
            self._indices.append(index)
            rows.append((yield from self._value(element, keys, row)))
            self._indices.pop()
        return Rows(rows, element)

    def _children(
        self,
        encode: Callable[[Feature, Keys, object], Encoding],
        feature: Feature,
        keys: Keys,
        value: object,
    ) -> Encoding:
        if not isinstance(value, Mapping) or set(value) != set(feature):
            given = list(value) if isinstance(value, Mapping) else f"a {type(value).__name__}"
            raise ValueError(
                f"{self._place(keys) or 'it'} must be a dict with the keys {list(feature)}, but "
                f"is {given}."
            )
        encoded = {}
        for key, child in feature.items():
            encoded[key] = yield from encode(child, (*keys, key), value[key])
        return encoded

    def _slot(self, keys: Keys, is_sequence: bool) -> Slot:
        self._job_count += 1
        return Slot(self._job_count - 1, self._place(keys), is_sequence)

    def _place(self, keys: Keys) -> str:
        return paths.join(keys) + (str(self._indices) if self._indices else "")

    @contextlib.contextmanager
    def _naming(self, keys: Keys) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"{self._place(keys)}: {error}") from error


def _encode(connector: Feature, value: object) -> Tree:
    """Stock connectors cut and wrap numbers, and refuse other values with errors of many kinds."""
    is_label = isinstance(connector, stock.ClassLabel)
    try:
        if is_label or type(connector) in _STOCK_TENSORS:
            value = exactly(value, np.dtype(connector.np_dtype))
        return connector.encode_example(value)
    except (TypeError, KeyError, OverflowError, AssertionError) as error:
        classes = f". Its first names are {connector.names[:20]}" if is_label else ""
        raise ValueError(f"{connector} cannot take this value: {error}{classes}") from error


def _is_file_of_frames(value: object) -> bool:
    is_open = isinstance(value, PIL.Image.Image | PIL.ImageSequence.Iterator)
    return isinstance(value, Later) or (holds_frames(value) and not is_open)


def _our_images(
    feature: Feature, keys: Keys, video: Video | None
) -> Iterator[tuple[Keys, Video | None]]:
    """Yields the images that `_Example` comes to, and that no subclass encodes in its own way."""
    if type(feature) is stock.FeaturesDict:
        for key, child in feature.items():
            yield from _our_images(child, (*keys, key), None)
    elif type(feature) in _SEQUENCES:
        yield from _our_images(feature.feature, keys, feature if type(feature) is Video else None)
    elif type(feature).encode_example is Image.encode_example:
        yield keys, video


def _check_resizable(leaf: Leaf) -> None:
    field = leaf.field
    if isinstance(field.role, Annotation):
        needed = field.role.rewritten(field).dtype if field.role.in_pixels else field.dtype
        remedy = None if needed == field.dtype else f"Declare it as {needed}"
    elif isinstance(leaf.feature, stock.Tensor):
        remedy = None if field.shape[:2] == (None, None) else "Declare its sides as None"
    else:
        remedy = "Declare it as sf.Image"
    if remedy:
        raise ValueError(
            f"{field.path} cannot be resized with the images. {remedy}, or leave out --min-side "
            f"and --max-side."
        )
