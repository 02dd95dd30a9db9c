"""Decodes a video file's frames with PyAV, one at a time, upright and in their true colours."""

from __future__ import annotations

import contextlib
import math
import struct
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np

from tfds_seqfeat.codecs import containers, files, signatures
from tfds_seqfeat.codecs.video_labels import LabelReader

if TYPE_CHECKING:
    import av
    from av.container import InputContainer
    from av.video.reformatter import VideoReformatter

# Naming the demuxer keeps FFmpeg from following a playlist that only poses as a video.
_DEMUXERS = {"MP4": "mov", "Matroska": "matroska", "AVI": "avi"}
# Matroska rounds times to milliseconds, so a frame this late still counts as on time.
_TIME_MARGIN = 0.001
# The coarsest clock that rounds the times of frames is QuickTime's. Coarser ones count frames.
_COARSEST_CLOCK = 1 / 600


class VideoHeader(NamedTuple):
    """What a container says. The size is the stored one, and the frame count may be estimated."""

    height: int
    width: int
    channels: int
    bits: int
    frame_count: int
    seconds: float


def read_header(stream: IO[bytes], start: bytes) -> VideoHeader:
    import_av()
    with opened(stream, start) as (container, video):
        seconds = (container.duration or 0) / 1e6
        count = video.frames or round(seconds * float(video.guessed_rate or 0))
        codec = video.codec_context
        assert codec.format
        channels, bits = _channels_and_bits(codec.format)
        return VideoHeader(codec.height, codec.width, channels, bits, max(count, 1), seconds)


def frames(
    stream: IO[bytes],
    start: bytes,
    fps: float | None,
    sixteen_bits: bool | None,
    palette_indices: bool = True,
) -> Iterator[np.ndarray]:
    """Yields grey or RGB frames as `[height, width, channels]`.

    Args:
        stream: The file.
        start: Its first bytes.
        fps: With a rate, it yields the frame that is on show at each tick. Otherwise it yields all.
        sixteen_bits: Whether to fill the range of uint16 or of uint8. None gives the values as
            they are stored, which labels and depths need.
        palette_indices: Whether the stored values of a frame with a palette are its indices.
    """
    import_av()
    from av.video.reformatter import VideoReformatter

    reformatter, turn = VideoReformatter(), None
    with opened(stream, start) as (container, video):
        each, labels = decoded(container, video), LabelReader(video, palette_indices)
        for frame in each if fps is None else _at_rate(each, video, fps):
            turn = turn or _turn(frame)
            pixels = labels.read(frame) if sixteen_bits is None else None
            if sixteen_bits is False:
                _check_fits_8_bits(frame.format)
            if pixels is None:
                pixels = colours(frame, reformatter, sixteen_bits)
            transpose, down, across = turn
            yield (pixels.swapaxes(0, 1) if transpose else pixels)[::down, ::across]
    if turn is None:
        raise ValueError("the video holds no frame. Replace it, or leave it out.")


def _check_fits_8_bits(pixel_format: av.VideoFormat) -> None:
    """YUV is rounded on its way to RGB at any depth, but grey and RGB have values to keep."""
    channels, bits = _channels_and_bits(pixel_format)
    if bits > 8 and (channels == 1 or pixel_format.is_rgb):
        raise ValueError(
            f"the video holds {bits} bits a value, which would be cut to 8. Declare "
            f"dtype=np.uint16, with any encoding but JPEG, or convert it to 8 bits yourself."
        )


def import_av() -> None:
    try:
        import av  # noqa: F401
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            'Reading video files needs PyAV: pip install ".[video]" in this package\'s checkout, '
            "or pip install av."
        ) from error


@contextlib.contextmanager
def opened(stream: IO[bytes], start: bytes) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    import av

    kind = signatures.format_of(start) or ""
    if containers.ends_early(stream, kind):
        raise ValueError("the video is truncated. Copy it again, or leave it out.")
    stream.seek(0)
    try:
        with av.open(stream, "r", _DEMUXERS[kind]) as container:
            video = container.streams.best("video")
            if not isinstance(video, av.VideoStream) or not _can_be_decoded(video):
                raise ValueError("the file holds no video that can be decoded. Leave it out.")
            files.check_size(video.codec_context.height, video.codec_context.width)
            yield container, video
    except av.FFmpegError as error:
        raise ValueError(
            f"the video is truncated or damaged ({error.strerror}). Copy it again, or leave it out."
        ) from error


def _can_be_decoded(video: av.VideoStream) -> bool:
    return video.codec_context is not None and video.codec_context.format is not None


def decoded(container: InputContainer, video: av.VideoStream) -> Iterator[av.VideoFrame]:
    for packet in container.demux(video):
        for frame in packet.decode():
            if frame.is_corrupt or packet.is_corrupt:
                raise ValueError("a frame of the video is damaged. Copy it again, or leave it out.")
            yield frame


def colours(
    frame: av.VideoFrame, reformatter: VideoReformatter, sixteen_bits: bool | None
) -> np.ndarray:
    from av.video.reformatter import Interpolation

    channels, bits = _channels_and_bits(frame.format)
    wide = bits > 8 if sixteen_bits is None else sixteen_bits
    # FFmpeg's conversion to interleaved 16-bit colour overflows, and that to planes does not.
    # From YUV, planes of 8 bits take half the time too.
    narrow = "rgb24" if frame.format.is_rgb or frame.format.has_palette else "gbrp"
    target = (("gray", "gray16le"), (narrow, "gbrp16le"))[channels == 3][wide]
    # Without these flags, colours are a few levels off.
    flags = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
    converted = reformatter.reformat(frame, format=target, interpolation=flags, threads=1)
    return np.atleast_3d(converted.to_ndarray())


def _at_rate(
    each: Iterator[av.VideoFrame], video: av.VideoStream, fps: float
) -> Iterator[av.VideoFrame]:
    ticks = 0
    for frame, until in _with_end_times(each, video):
        due = max(math.ceil((until - _TIME_MARGIN) * fps), ticks)
        yield from [frame] * (due - ticks)
        ticks = due


def _with_end_times(
    each: Iterator[av.VideoFrame], video: av.VideoStream
) -> Iterator[tuple[av.VideoFrame, float]]:
    """Yields each frame with the time, counted from the first, at which the next replaces it.

    A clock of milliseconds makes steady frames last 33 and 34 in turn, and the short ones could
    fall between two ticks. So times keep the usual rhythm, as far as rounding explains the rest.
    """
    unit, usual = float(video.time_base or 0), 1 / float(video.guessed_rate or 25)
    rounding = min(unit, _COARSEST_CLOCK)
    # AVI stores no time of display, but its frames come out in the rhythm in which they went in.
    is_avi = video.container.format.name == "avi"
    shown, origin, time = None, None, -usual
    for frame in each:
        stamp = frame.dts if is_avi else frame.pts
        time += usual
        if stamp is not None:
            origin = stamp if origin is None else origin
            stated = (stamp - origin) * unit
            time = min(max(time, stated - rounding / 2), stated + rounding / 2)
        if shown is not None:
            yield shown, time
        shown = frame
    if shown is not None:
        duration = (shown.duration or 0) * unit or usual
        yield shown, time + (usual if abs(duration - usual) < rounding else duration)


def _turn(frame: av.VideoFrame) -> tuple[bool, int, int]:
    """Reads the display matrix: whether to transpose, and then the step down and across."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 1, 1
    a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
    transpose = abs(b) > abs(a)
    down, across = (b, c) if transpose else (d, a)
    return transpose, -1 if down < 0 else 1, -1 if across < 0 else 1


def _channels_and_bits(pixel_format: av.VideoFormat) -> tuple[int, int]:
    is_grey = len(pixel_format.components) < 3 and not pixel_format.has_palette
    return 1 if is_grey else 3, pixel_format.components[0].bits
