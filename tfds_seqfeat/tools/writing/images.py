"""Makes the jobs that encode the images of one field of `sf.write`'s examples."""

import copy
import dataclasses
import functools
import math
import os
from collections.abc import Iterable, Iterator

import numpy as np
import PIL.Image

from tfds_seqfeat.codecs import canvas, files, pixels
from tfds_seqfeat.codecs.encode import Storing, encode
from tfds_seqfeat.codecs.format import ImageSpec
from tfds_seqfeat.codecs.frames import frames, holds_frames
from tfds_seqfeat.features.image import Image, file_holds
from tfds_seqfeat.features.leaves import Leaf
from tfds_seqfeat.features.turned_photos import EXIF_REMEDY
from tfds_seqfeat.features.video import Video
from tfds_seqfeat.roles.rasters import IMAGE, Raster
from tfds_seqfeat.tools.folders.headers import read_header
from tfds_seqfeat.tools.writing.later import Later
from tfds_seqfeat.tools.writing.resizing import Resized, resampled
from tfds_seqfeat.tools.writing.writer import Job

# Decoded, an image file is about this many times as large, and a video more.
_IMAGE_RATIO, _VIDEO_RATIO = 10, 50


@dataclasses.dataclass(frozen=True)
class ImageOptions:
    """What is asked of all images.

    Attributes:
        storing: The encoding and the size. Its `apply_exif` is not used.
        apply_exif: Whether to set files upright, or None to leave that to the connectors.
        fps: How many frames a second of each video file are stored.
    """

    storing: Storing
    apply_exif: bool | None = None
    fps: float | None = None


class ImageJobs:
    """For a field of `sf.Image`. `video` is the connector around it, if that is an `sf.Video`."""

    def __init__(
        self, leaf: Leaf, video: Video | None, options: ImageOptions, has_annotations: bool
    ) -> None:
        connector: Image = leaf.feature
        self._spec, self._path, role = connector.spec, leaf.path, leaf.field.role
        self._fps = (video and video.fps) or options.fps
        self._role = role if isinstance(role, Raster) else None
        self._scaling = options.storing.scaling if self._role else None
        self._storing = (video or connector).storing
        if role == IMAGE and self._storing.encoding_format is None:
            self._storing = self._asked_storing(options.storing)
        if options.apply_exif is not None:
            self._storing = dataclasses.replace(self._storing, apply_exif=options.apply_exif)
        self._doubts_exif = has_annotations and options.apply_exif is None and connector.doubts_exif
        if self._scaling and self._storing.scaling:
            raise ValueError(f"{self._path} has a resize= of its own. Give that or the option.")

    def for_image(self, value: object, resized: set[Resized]) -> Job:
        """The job adds the image's size to `resized`, for the annotations to follow."""
        later = value if isinstance(value, Later) else held(value, _IMAGE_RATIO)
        name = _file_name(value)

        def run() -> list[bytes]:
            with files.naming_errors(name):
                image = later.make()
                return [self._encoded(image, self._storing_of(later, image), resized)]

        return Job(run, later.weight)

    def for_frames(self, value: object, resized: set[Resized]) -> Job:
        """Takes a file, or a `Later`, that stands for a whole sequence."""
        later = value if isinstance(value, Later) else held(value, _VIDEO_RATIO)
        name, storing = _file_name(value), self._storing

        def run() -> Iterator[bytes]:
            with files.naming_errors(name):
                spec = self._any_size if self._scaling or storing.scaling else self._spec
                each = later.make()
                if holds_frames(each):
                    each = frames(each, spec, storing.apply_exif, self._fps)
                assert isinstance(each, Iterable)
                for frame in each:
                    yield self._encoded(frame, storing, resized)

        return Job(run, later.weight)

    @functools.cached_property
    def _any_size(self) -> ImageSpec:
        shape = (None, None, self._spec.channels)
        return dataclasses.replace(self._spec, shape=shape, headers=True)

    def _asked_storing(self, asked: Storing) -> Storing:
        encoding, dtype, channels = asked.encoding_format, self._spec.dtype, self._spec.channels
        if encoding in ("png", "jpeg") and not file_holds(encoding, dtype, channels):
            raise ValueError(
                f"{self._path} has {channels or 'any number of'} channels of {dtype}, which "
                f"{encoding} cannot hold. Leave out the encoding, declare 1 or 3 channels of "
                f"uint8, or give a field of labels or depths the role 'mask'."
            )
        return dataclasses.replace(self._storing, encoding_format=encoding, quality=asked.quality)

    def _storing_of(self, later: Later, image: object) -> Storing:
        if later.apply_exif is not None:
            return dataclasses.replace(self._storing, apply_exif=later.apply_exif)
        if self._doubts_exif and (orientation := _orientation(image)) != 1:
            raise ValueError(
                f"the photo has the EXIF orientation {orientation}, so it is unclear which pixels "
                f"its annotations lie on. {EXIF_REMEDY}"
            )
        return self._storing

    def _encoded(self, image: object, storing: Storing, resized: set[Resized]) -> bytes:
        if not (self._scaling and self._role):
            return encode(image, self._spec, storing)
        if isinstance(image, np.ndarray):
            whole = pixels.from_array(image, self._any_size)
        else:
            stored = encode(image, self._any_size, Storing(apply_exif=storing.apply_exif))
            whole = canvas.decode(stored, self._any_size)
        small = resampled(whole, self._role, self._scaling)
        if whole.size:
            resized.add(Resized(whole.shape[:2], small.shape[:2]))
        # A JPEG that keeps its size may keep its bytes.
        return encode(image if small.shape == whole.shape else small, self._spec, storing)


def held(value: object, ratio: int = _IMAGE_RATIO) -> Later:
    """Copies an image, since a generator may refill its array, or close or rewrite its file.

    A file's pixels are taken to be `ratio` times its size.
    """
    kept: object
    if isinstance(value, PIL.Image.Image):
        weight = math.prod(value.size) * len(value.getbands())
        with files.naming_errors(None):
            kept = files.unread_file(value) or _copy_of(value)
    elif files.is_file(value):
        with files.opened(value) as (stream, _):
            kept = stream.read()
        weight = len(kept) * ratio
    elif hasattr(value, "__array__"):
        kept = np.asarray(value).copy()
        weight = kept.nbytes
    else:
        kept, weight = copy.deepcopy(value), 0
    return Later(lambda: kept, weight)


def _copy_of(image: PIL.Image.Image) -> PIL.Image.Image:
    if files.is_animation(image):
        raise ValueError(f"this is an animation, not one image. {files.MANY_FRAMES_REMEDY}")
    return image.copy()


def _file_name(value: object) -> object:
    return value if isinstance(value, str | os.PathLike) else None


def _orientation(image: object) -> int:
    if isinstance(image, PIL.Image.Image):
        return files.orientation(image)
    header = read_header(image, "") if isinstance(image, bytes) else None
    return header.orientation if header else 1
