"""Reads from a file's header what a folder's schema and report need."""

import re
from collections.abc import Iterable
from typing import IO, NamedTuple

import numpy as np
import PIL.ImageSequence

from tfds_seqfeat.codecs import files, signatures, video
from tfds_seqfeat.codecs.format import TURNS
from tfds_seqfeat.codecs.value_files import open_values

VIDEO_SUFFIXES = r"\.(mp4|m4v|mov|3gp|mkv|webm|avi|mpe?g|m2?ts|flv|wmv)"
# A file with such a name that cannot be read is a bad file, not a stray one.
MEDIA_SUFFIXES = re.compile(
    r"\.(jpe?g|jfif|mpo|a?png|webp|gif|bmp|tiff?|p[bgpnf]m|avif|npy"
    rf"|hei[cf]|jp2|j2k|jxl|tga|exr|hdr|dng|dcm|psd)|{VIDEO_SUFFIXES}",
    re.IGNORECASE,
)


class FileHeader(NamedTuple):
    """The header of an image, a stack or a video. If it cannot be read, `channels` is 0.

    Attributes:
        format: The name of its format; for any video, `"video"`.
        size: The height and width, as stored.
        channels: The fewest that lose nothing.
        dtype: The type of the stored values.
        frames: The number of frames, which for a video may be an estimate.
        seconds: The duration of a video.
        orientation: The EXIF orientation.
        has_alpha: Whether the last channel is opacity.
        has_palette: Whether the pixels are indices into a table of colours.
    """

    format: str = ""
    size: tuple[int, int] = (0, 0)
    channels: int = 0
    dtype: str = "uint8"
    frames: int = 1
    seconds: float = 0
    orientation: int = 1
    has_alpha: bool = False
    has_palette: bool = False

    @property
    def is_sequence(self) -> bool:
        return self.format == "video" or self.frames > 1

    @property
    def upright_size(self) -> tuple[int, int]:
        return self.size[::-1] if TURNS[self.orientation][0] else self.size


def check_depths_agree(photos: Iterable[tuple[object, FileHeader]]) -> None:
    """One deep photo would make the field deep, and darken all others. Each comes with its path.

    Deep grey files hold measurements, which mean the same at any depth.
    """
    deep = shallow = None
    for path, header in photos:
        is_photo = header.format == "AVIF" or (header.channels >= 3 and header.format != "video")
        if is_photo and header.dtype == "uint16":
            deep = deep or path
        elif header.channels and header.format != "video" and header.dtype == "uint8":
            shallow = shallow or path
    if deep and shallow:
        raise ValueError(
            f"{deep} has more than 8 bits a value and {shallow} has 8, so white would differ "
            f"within one field. Convert the deeper files to 8 bits, or move them away."
        )


def read_header(file: str | bytes, suffix: str) -> FileHeader | None:
    """Gives None for a file that neither is an image or a video nor is named like one."""
    kind = None
    try:
        with files.opened(file) as (stream, start):
            kind = signatures.format_of(start)
            return _header(stream, start, kind)
    except ValueError:  # Whatever the cause, the build meets it again and reports it.
        if re.fullmatch(VIDEO_SUFFIXES, suffix, re.IGNORECASE):
            return FileHeader("video")
        # ENVI and Analyze images have a text or binary `.hdr` beside them, which is no picture.
        is_companion = suffix.casefold() == ".hdr" and kind is None
        return FileHeader() if MEDIA_SUFFIXES.fullmatch(suffix) and not is_companion else None


def is_opaque(path: str, header: FileHeader) -> bool:
    """Decodes a file that has an alpha channel, to see whether it uses it."""
    if header.dtype != "uint8":
        return False
    try:
        with files.opened(path) as (stream, start):
            if file := open_values(stream, start):
                return all((frame[..., -1] == 255).all() for frame in file.frames())
            each = PIL.ImageSequence.Iterator(files.open_image(stream))
            return all(
                frame.convert("RGBA").getchannel("A").getextrema()[0] == 255 for frame in each
            )
    except ValueError:  # The build reports it.
        return True


def flat_share(path: str, header: FileHeader) -> float | None:
    """Decodes a still image, and gives the share of its pixels that equal their left neighbour."""
    if header.is_sequence or header.size[1] < 2 or not header.size[0]:
        return None
    try:
        with files.opened(path) as (stream, start):
            file = open_values(stream, start)
            image = next(iter(file.frames())) if file else files.open_image(stream)
            pixels = np.atleast_3d(np.asarray(image))
    except ValueError:  # The build reports it.
        return None
    return float((pixels[:, 1:] == pixels[:, :-1]).all(2).mean())


def _header(stream: IO[bytes], start: bytes, kind: str | None) -> FileHeader:
    if kind in signatures.VIDEOS:
        clip = video.read_header(stream, start)
        dtype = "uint16" if clip.bits > 8 else "uint8"
        size = (clip.height, clip.width)
        return FileHeader("video", size, clip.channels, dtype, clip.frame_count, clip.seconds)
    if file := open_values(stream, start):
        height, width, bands = file.shape
        return FileHeader(
            file.format,
            (height, width),
            bands,
            file.dtype.name,
            file.count,
            orientation=file.orientation,
            has_alpha=file.is_picture and bands in (2, 4),
        )
    image = files.open_image(stream)
    found = files.samples(image, start)
    # To look for EXIF that lies behind the pixels, Pillow would decode a PNG.
    has_exif = image.format == "TIFF" or "exif" in image.info
    return FileHeader(
        "JPEG" if image.format == "MPO" else image.format or "",
        (image.height, image.width),
        found.channels,
        found.dtype,
        getattr(image, "n_frames", 1) if files.is_animation(image) else 1,
        orientation=files.orientation(image) if has_exif else 1,
        has_alpha=found.channels in (2, 4),
        has_palette=image.mode in ("P", "PA"),
    )
