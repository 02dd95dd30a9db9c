"""The cameras of a LeRobot dataset: those in video files, and those inside its Parquet files."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from tfds_seqfeat.codecs import files, pixels, signatures, video, video_labels
from tfds_seqfeat.codecs.format import ImageSpec
from tfds_seqfeat.codecs.timed_frames import TimedFrames
from tfds_seqfeat.features.image import Image
from tfds_seqfeat.tools.folders.headers import FileHeader, read_header
from tfds_seqfeat.tools.importers.imported import Request
from tfds_seqfeat.tools.importers.lerobot import depth
from tfds_seqfeat.tools.importers.lerobot.meta import Episode, Metadata
from tfds_seqfeat.tools.importers.lerobot.rows import ColumnReader, Rows
from tfds_seqfeat.tools.writing.later import Later

if TYPE_CHECKING:
    import av

TOLERANCE_SECONDS = 1e-4
_IMAGES_AT_ONCE = 8
_per_thread = threading.local()


class Camera:
    """One key of pictures. `check` must pass for an episode before anything else is asked.

    Attributes:
        is_depth: Whether its values are measures, which nothing may blend or round.
    """

    def __init__(self, key: str, metadata: Metadata, request: Request) -> None:
        self._key, self._metadata, self._request = key, metadata, request
        self._sizes: set[tuple[int, int]] = set()
        self._channels, self._dtype = 1, np.dtype(np.uint8)
        self.is_depth = depth.is_depth(metadata.features[key])

    def check(self, episode: Episode, rows: Rows) -> None:
        """Raises a `ValueError` if headers show that an episode's pictures cannot be read."""
        raise NotImplementedError

    def frames(self, episode: Episode, rows: Rows, timestamps: np.ndarray) -> Iterator[Later]:
        raise NotImplementedError

    def connector(self) -> Image:
        """Has a height and a width if all pictures that were checked have the same."""
        (height, width), *others = self._sizes
        if scaling := self._request.storing.scaling:
            height, width = scaling.size_for(height, width)
        return Image(
            shape=self._spec.shape if others else (height, width, self._spec.channels),
            dtype=self._dtype,
            role="mask" if self.is_depth else "image",
        )

    @functools.cached_property
    def _spec(self) -> ImageSpec:
        asked = None if self.is_depth else self._request.channels
        return ImageSpec((None, None, asked or self._channels), self._dtype)

    @functools.cached_property
    def _weight(self) -> int:
        return max(map(math.prod, self._sizes)) * self._channels * self._dtype.itemsize

    def _make_room(self, size: tuple[int, int], channels: int, dtype: np.dtype) -> None:
        self._sizes.add(size)
        self._channels = max(self._channels, channels)
        self._dtype = np.result_type(self._dtype, dtype)


class VideoCamera(Camera):
    """Decodes on the caller's thread, and leaves the conversion of colours to the writer's."""

    def __init__(self, key: str, metadata: Metadata, request: Request) -> None:
        super().__init__(key, metadata, request)
        self._timed_frames, self._checked = TimedFrames(), set[str]()
        self._millimetres: np.ndarray | None = None

    def check(self, episode: Episode, rows: Rows) -> None:
        written = episode.clips[self._key].file
        if written in self._checked:
            return
        with files.opened(self._metadata.file(written)) as (stream, start):
            if signatures.format_of(start) not in signatures.VIDEOS:
                raise ValueError("the file is empty, or is no video. Download it again.")
            header = video.read_header(stream, start)
        channels, dtype = header.channels, np.dtype(np.uint16 if header.bits > 8 else np.uint8)
        if self.is_depth and header.bits == depth.CODE_BITS:
            with files.naming_errors(self._metadata.info_path):
                self._millimetres = depth.millimetres_by_code(self._metadata.features[self._key])
            channels, dtype = 1, self._millimetres.dtype
        self._make_room((header.height, header.width), channels, dtype)
        self._checked.add(written)

    def frames(self, episode: Episode, rows: Rows, timestamps: np.ndarray) -> Iterator[Later]:
        clip = episode.clips[self._key]
        times = clip.start + timestamps.astype(np.float64)
        # After half an hour, float32 itself rounds by more than the tolerance.
        rounding = (np.spacing(np.float32(clip.start)) + np.spacing(np.float32(timestamps))) / 2
        tolerances = np.minimum(TOLERANCE_SECONDS + abs(rounding), 0.5 / self._metadata.fps)
        path = self._metadata.file(clip.file)
        for frame in self._timed_frames.at(path, times.tolist(), tolerances.tolist()):
            yield Later(functools.partial(self._pixels, frame), self._weight)

    def _pixels(self, frame: av.VideoFrame) -> np.ndarray:
        from av.video.reformatter import VideoReformatter

        if self._millimetres is not None:
            if frame.format.components[0].bits != depth.CODE_BITS:
                raise ValueError("this video has not 12 bits, as others have. Encode all alike.")
            return self._millimetres[video_labels.plane(frame, 0)][..., None]
        if self.is_depth and self._channels == 1:
            return video_labels.plane(frame, 0)[..., None]
        reformatter = vars(_per_thread).setdefault("reformatter", VideoReformatter())
        colours = video.colours(frame, reformatter, sixteen_bits=self._dtype == np.uint16)
        return pixels.from_picture(colours, self._spec)


class ImageCamera(Camera):
    """Each row holds an image file, or else its path. The first stands for all in size and type."""

    def __init__(self, key: str, metadata: Metadata, request: Request) -> None:
        super().__init__(key, metadata, request)
        self._reader = ColumnReader([key], _IMAGES_AT_ONCE)
        self._is_in_metres = depth.camera_info(metadata.features[key]).get("depth_unit") == "m"

    def check(self, episode: Episode, rows: Rows) -> None:
        if self._sizes:
            return
        header = read_header(next(self._files(rows)), "") or FileHeader()
        if not header.channels or header.is_sequence:
            raise ValueError(
                f"{rows.path}, row {rows.start}: {self._key} is no image. Download the file again."
            )
        dtype = np.dtype(header.dtype)
        # LeRobot writes one channel of uint16 or float32 only for depth, flagged or not.
        self.is_depth |= header.channels == 1 and dtype != np.uint8
        if self._is_in_metres or dtype not in Image.DTYPES:
            dtype = np.dtype(np.float32)
        self._make_room(header.upright_size, header.channels, dtype)

    def frames(self, episode: Episode, rows: Rows, timestamps: np.ndarray) -> Iterator[Later]:
        for file in self._files(rows):
            yield Later(functools.partial(self._image, file), self._weight)

    def _image(self, file: bytes) -> bytes | np.ndarray:
        if not self._is_in_metres:
            return file
        with files.opened(file) as (stream, _):
            metres = np.asarray(files.open_image(stream), np.float32)
        return metres * depth.MILLIMETRES_A_METRE

    def _files(self, rows: Rows) -> Iterator[bytes]:
        cells = (cell for batch in self._reader.batches(rows) for cell in batch[0].to_pylist())
        for row, cell in enumerate(cells, rows.start):
            match cell:
                case {"bytes": bytes(file)} | bytes(file):
                    yield file
                case {"path": str(written)}:
                    yield self._metadata.file(written).read_bytes()
                case _:
                    raise ValueError(
                        f"{rows.path}, row {row}: {self._key} holds no image. Record it again."
                    )
