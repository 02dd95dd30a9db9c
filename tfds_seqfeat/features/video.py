"""The `Video` connector."""

import dataclasses
from collections import abc
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np
import numpy.typing as npt
import tensorflow_datasets as tfds

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.codecs.encode import Stored, Storing, encode
from tfds_seqfeat.codecs.frames import frames, holds_frames
from tfds_seqfeat.codecs.scaling import Scaling
from tfds_seqfeat.data.checks import frame_rate, image_size
from tfds_seqfeat.features.elements import elements
from tfds_seqfeat.features.image import Image
from tfds_seqfeat.features.sequence import Sequence


@runtime_checkable
class _Resize(Protocol):
    def for_storing(self) -> Scaling: ...


class Video(Sequence, tfds.features.Video):
    """A video, which is stored frame by frame and reads as `Sequence(Image)` does.

    Yield an mp4, mov, mkv, webm or avi file as a path, bytes or a file object, or whatever
    `Sequence(Image)` takes. Files are decoded with PyAV, from the `video` extra, one frame at a
    time. Frames come upright and in the order of display. A truncated file is a `ValueError`.

    >>> video = sf.Video(resize=sf.Resize(min_side=4))
    >>> stored = video.encode_example(np.ones((2, 8, 12, 3), np.uint8))
    >>> [frame.shape for frame in video.decode_example_np(stored)]
    [(4, 6, 3), (4, 6, 3)]

    Args:
        shape: `(frames, height, width, channels)` as stored, with None for what varies. The
            default is `(None, None, None, 3)`.
        encoding_format: As in `Image`. The default loses nothing, and `"jpeg"` is far smaller.
        ffmpeg_extra_args: It must be empty. `fps` and `resize` take its place.
        use_colormap: As in `Image`.
        dtype: As in `Image`. With `np.uint16`, a video's colours fill the range up to 65,535.
        doc: The feature's description.
        fps: Stores the frame of a video file that is on show at each of this many ticks a second,
            counted from its first frame. By default every frame is stored once.
        resize: Stores the frames at this `(height, width)`, or as this `sf.Resize` makes them.
        quality: As in `Image`.
    """

    ALIASES: ClassVar[list[str]] = ["tfds_seqfeat.Video"]

    def __init__(
        self,
        shape: abc.Sequence[int | None] | None = None,
        encoding_format: str | None = None,
        ffmpeg_extra_args: abc.Sequence[str] = (),
        use_colormap: bool = False,
        dtype: npt.DTypeLike = np.uint8,
        doc: str | tfds.features.Documentation | None = None,
        *,
        fps: float | None = None,
        resize: tuple[int, int] | _Resize | None = None,
        quality: int | None = None,
    ) -> None:
        if ffmpeg_extra_args:
            raise ValueError(
                "sf.Video runs no ffmpeg command, so it takes no ffmpeg_extra_args. Give fps= for "
                "the frame rate, resize= for the size and encoding_format= for the compression."
            )
        if shape and len(shape) != 4:
            raise ValueError(f"Video shape should be of rank 4: (frames, h, w, c). Got: {shape}")
        frame = Image(
            shape=shape[1:] if shape else None,
            dtype=dtype,
            encoding_format=encoding_format,
            use_colormap=use_colormap,
            quality=quality,
        )
        super().__init__(frame, shape[0] if shape else None, doc=doc)
        self.fps = None if fps is None else frame_rate("Video fps", fps)
        self.scaling: Scaling | None = None
        if isinstance(resize, _Resize):
            self.scaling = resize.for_storing()
        elif isinstance(resize, tuple | list):
            self.scaling = Scaling(image_size("Video resize", resize))
        elif resize is not None:
            raise ValueError(
                f"Video resize must be (height, width) or an sf.Resize, such as "
                f"sf.Resize(min_side=256), but is {resize!r}."
            )

    @property
    def storing(self) -> Storing:
        return dataclasses.replace(self.feature.storing, scaling=self.scaling)

    def encode_example(self, example: Tree) -> Tree:
        spec, storing, if_turned = self.feature.spec, self.storing, self.feature.if_turned
        if holds_frames(example):
            unscaled = storing.before_scaling(spec)
            each = frames(example, unscaled, storing.apply_exif, self.fps, if_turned)
        else:
            each = elements(example)
        if self.scaling:
            each = (Stored(encode(frame, spec, storing, if_turned)) for frame in each)
        return super().encode_example(each)

    def to_json_content(self) -> dict[str, object]:
        frame = self.feature
        return {
            "shape": (self.length, *frame.shape),
            "dtype": frame.spec.dtype.name,
            "encoding_format": frame.encoding_format,
            "use_colormap": frame.use_colormap,
            "fps": self.fps,
            "resize": self.scaling and dataclasses.asdict(self.scaling),
            **({"quality": frame.quality} if frame.quality else {}),
        }

    @classmethod
    def from_json_content(cls, value: dict[str, Any]) -> Video:
        video = cls(**{**value, "dtype": np.dtype(value["dtype"]), "resize": None})
        video.scaling = value["resize"] and Scaling(**value["resize"])
        return video
