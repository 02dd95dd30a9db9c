"""Takes labels or depths out of a video's frames, which a conversion of colours would rescale."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import av

_FULL_RANGE = 2
# In the limited range of ordinary video, the 256 greys share the lumas from black to white.
_BLACK, _WHITE = 16, 235
_LUMA_OF_GREY = np.rint(_BLACK + np.arange(256) * (_WHITE - _BLACK) / 255).astype(np.uint8)
_GREYS_OF_LUMA = np.bincount(_LUMA_OF_GREY, minlength=256)
_GREY_OF_LUMA = np.searchsorted(_LUMA_OF_GREY, np.arange(256)).astype(np.uint8)
# The start of H.264's parameters, as MP4 or AVI has them: a High profile, two bytes, and then two
# set bits, which stand for the first set of parameters and for no colour planes.
_GREY_H264 = re.compile(
    rb"(\x01.{7}|\x00+\x01)[\x27\x47\x67][\x64\x6e\x7a\xf4]..[\xc0-\xff]", re.DOTALL
)
_REMEDY = (
    "Encode the labels losslessly as grey (ffmpeg -c:v ffv1 -pix_fmt gray), or store the video "
    "as images (sf.Image, or without --mask)."
)


class LabelReader:
    """Reads the frames of one video.

    Args:
        video: Its stream.
        indices: Whether a frame with a palette gives its indices, and not its colours.
    """

    def __init__(self, video: av.VideoStream, indices: bool) -> None:
        codec = video.codec_context
        # FFmpeg hands out grey H.264 as YUV, so only the stream's parameters tell.
        is_grey = codec.name == "h264" and _GREY_H264.match(codec.extradata or b"")
        self._is_limited: bool | None = False if is_grey else None
        self._indices = indices

    def read(self, frame: av.VideoFrame) -> np.ndarray | None:
        """Gives `[height, width, channels]`, or None if the frame's colours must be converted."""
        layout = frame.format
        if layout.has_palette:
            return plane(frame, 0)[..., None] if self._indices else None
        bits = layout.components[0].bits
        if bits == 1:
            return frame.to_ndarray(format="gray")[..., None] // 255
        if len(layout.components) < 3:
            return _planes(frame, "gray")[0][..., None]
        if layout.is_rgb:
            return np.dstack(_planes(frame, "gbrp")[:3])
        luma, blue, red, *_ = _planes(frame, "yuv444p")
        if any((chroma != 1 << bits - 1).any() for chroma in (blue, red)):
            return None
        if self._is_limited is None:
            may_be = bits == 8 and frame.color_range != _FULL_RANGE
            self._is_limited = may_be and _shows_limited_range(luma)
        return (_greys(luma) if self._is_limited else luma)[..., None]


def _planes(frame: av.VideoFrame, family: str) -> list[np.ndarray]:
    """Gives the values of each component. Interleaved ones are first moved to planes."""
    components = frame.format.components
    if len({component.plane for component in components}) < len(components):
        bits = components[0].bits
        frame = frame.reformat(
            format=f"{family}{bits}le" if bits > 8 else family,
            src_color_range=frame.color_range,
            dst_color_range=frame.color_range,
        )
    return [plane(frame, component.plane) for component in frame.format.components]


def plane(frame: av.VideoFrame, index: int) -> np.ndarray:
    """Gives the values that one plane stores, as `[height, width]`."""
    layout, memory = frame.format, frame.planes[index]
    kind = "f" if re.search(r"f(16|32)", layout.name) else "u"
    dtype = np.dtype(f"{kind}{(layout.components[0].bits + 7) // 8}")
    stored = dtype.newbyteorder(">" if layout.is_big_endian else "<")
    rows = np.frombuffer(memoryview(memory), stored).reshape(memory.height, -1)
    down = -1 if memory.line_size < 0 else 1  # An uncompressed AVI starts at the bottom.
    return rows[::down, : memory.width].astype(dtype)


def _shows_limited_range(luma: np.ndarray) -> bool:
    """Encoders tag a range that they did not apply, or none, so the values have to show it."""
    at_the_ends = np.count_nonzero((luma == _BLACK) | (luma == _WHITE))
    beyond = np.count_nonzero((luma < _BLACK) | (luma > _WHITE))
    if not at_the_ends and not beyond:
        raise ValueError(
            f"the video is coded as YUV, and does not show whether its labels were rescaled to "
            f"the range from {_BLACK} to {_WHITE}. {_REMEDY}"
        )
    return bool(at_the_ends >= beyond)


def _greys(luma: np.ndarray) -> np.ndarray:
    if (unclear := luma[_GREYS_OF_LUMA[luma] != 1]).size:
        raise ValueError(
            f"the video's labels were rescaled to the range from {_BLACK} to {_WHITE}, where its "
            f"value {unclear[0]} stands for no single label. {_REMEDY}"
        )
    return _GREY_OF_LUMA[luma]
