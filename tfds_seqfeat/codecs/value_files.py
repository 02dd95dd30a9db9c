"""Opens the files that hold plain numbers in any bands and dtype: TIFF, NumPy's and PFM."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import IO, TYPE_CHECKING

import numpy as np

from tfds_seqfeat.codecs import files, signatures

if TYPE_CHECKING:
    import tifffile

_PFM_HEADER = re.compile(rb"P([fF])\s+(\d+)\s+(\d+)\s+(\S+)\r?\s")
# tifffile saves a (height, width, bands) array as a page for each row, unless it is told otherwise.
# Pages as narrow as this are taken for that, if the other two axes are twice as long.
_MOST_BANDS_AS_COLUMNS = 32


@dataclasses.dataclass(frozen=True)
class ValueFile:
    """A file's header, and the way to its values while its stream is open.

    Attributes:
        format: The name of its format.
        shape: The height, width and bands of its first frame.
        dtype: The type of the stored values.
        count: The number of its frames.
        frames: Yields each frame as `[height, width, bands]`.
        is_picture: Whether the bands are grey or RGB, perhaps with alpha, and so can be converted.
        orientation: Its EXIF orientation.
        planes_are_channels: Whether the file says that its frames are the channels of one image.
    """

    format: str
    shape: tuple[int, ...]
    dtype: np.dtype
    count: int
    frames: Callable[[], Iterator[np.ndarray]]
    is_picture: bool
    orientation: int = 1
    planes_are_channels: bool = False


def open_values(stream: IO[bytes], start: bytes) -> ValueFile | None:
    """Reads a file's header. It gives None for a file that is Pillow's to read."""
    opener = {"TIFF": _tiff, "NPY": _npy, "PFM": _pfm}.get(signatures.format_of(start) or "")
    file = opener(stream) if opener else None
    if file is None:
        stream.seek(0)
        return None
    if file.dtype.kind not in "biuf":
        raise ValueError(f"the file holds {file.dtype} values. Save an array of real numbers.")
    files.check_size(*file.shape[:2])
    return file


def _npy(stream: IO[bytes]) -> ValueFile:
    npy = np.lib.format
    is_first_version = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if not 2 <= len(shape) <= 4:
        raise ValueError(
            f"an array of shape {shape} is no image. Save it as (height, width), (height, width, "
            f"channels) or (frames, height, width, channels)."
        )
    count, *frame = shape if len(shape) == 4 else (1, *shape, 1)[:4]

    def frames() -> Iterator[np.ndarray]:
        stream.seek(0)
        yield from npy.read_array(stream, allow_pickle=False).reshape(count, *frame)

    is_picture = frame[2] == 1 or (frame[2] == 3 and dtype == np.uint8)
    return ValueFile("NPY", tuple(frame), dtype.newbyteorder("="), count, frames, is_picture)


def _pfm(stream: IO[bytes]) -> ValueFile:
    header = _PFM_HEADER.match(stream.read(signatures.START_BYTES))
    if header is None:
        raise ValueError("the header of this PFM file is damaged. Replace it, or leave it out.")
    shape = (int(header[3]), int(header[2]), 3 if header[1] == b"F" else 1)

    def frames() -> Iterator[np.ndarray]:
        stream.seek(header.end())
        dtype = "<f4" if float(header[4]) < 0 else ">f4"
        # The rows are stored from the bottom up.
        yield np.frombuffer(stream.read(), dtype, math.prod(shape)).reshape(shape)[::-1]

    return ValueFile("PFM", shape, np.dtype(np.float32), 1, frames, is_picture=shape[2] == 1)


def _tiff(stream: IO[bytes]) -> ValueFile | None:
    """Palettes, inks, premultiplied alpha and fewer than 8 bits are left to Pillow."""
    import tifffile

    tiff = tifffile.TiffFile(stream)
    first, kinds, extra = tiff.pages.first, tifffile.PHOTOMETRIC, tifffile.EXTRASAMPLE
    colours_of: dict[int, int] = {kinds.MINISBLACK: 1, kinds.RGB: 3}
    colours = colours_of.get(first.photometric)
    if not colours or first.dtype is None or np.min(first.bitspersample) < 8:
        return None
    if extra.ASSOCALPHA in first.extrasamples and first.dtype == np.uint8:
        return None
    # These formats describe their stacks, and may keep one under a single page header.
    parts: Sequence[tifffile.TiffPage | tifffile.TiffPageSeries]
    if tiff.is_imagej or tiff.is_ome or tiff.is_shaped:
        parts = list(tiff.series)
    else:
        pages = [page.aspage() for page in tiff.pages]
        parts = [page for page in pages if not page.is_reduced and not page.is_mask] or pages
    arranged = [_arranged(part.axes, part.shape) for part in parts]
    claimed_planes = (tiff.imagej_metadata or {}).get("images", 0)
    if sum(part.size for part in parts) < claimed_planes * first.size:
        raise ValueError("this ImageJ stack is truncated. Replace it, or leave it out.")

    def frames() -> Iterator[np.ndarray]:
        for part, (order, shape) in zip(parts, arranged, strict=True):
            files.check_size(*shape[1:3])
            yield from part.asarray(maxworkers=1).transpose(order).reshape(shape)

    shape = arranged[0][1][1:]
    has_alpha = colours == 3 or extra.UNASSALPHA in first.extrasamples
    orientation = first.tags.valueof("Orientation", 1)
    return ValueFile(
        "TIFF",
        shape,
        np.result_type(*(part.dtype for part in parts if part.dtype)),
        sum(shape[0] for _, shape in arranged),
        frames,
        is_picture=shape[2] == 1
        or (first.dtype.kind == "u" and colours <= shape[2] <= colours + has_alpha),
        orientation=int(orientation) if orientation in range(1, 9) else 1,
        planes_are_channels=parts[0].axes == "CYX",
    )


def _arranged(axes: str, shape: tuple[int, ...]) -> tuple[list[int], tuple[int, ...]]:
    """Gives the order of axes, and then the shape, that make `[frames, height, width, bands]`."""
    if axes == "QYX" and shape[2] <= min(_MOST_BANDS_AS_COLUMNS, min(shape[:2]) // 2):
        axes = "YXS"
    # Channels are bands only beside another axis of planes, such as time or depth.
    band_axes = "CS" if set(axes) - set("CYXS") else "S"
    bands = [n for n, axis in enumerate(axes) if axis in band_axes]
    plane = [axes.index("Y"), axes.index("X")]
    outer = [n for n in range(len(axes)) if n not in bands + plane]
    groups = (outer, plane[:1], plane[1:], bands)
    return outer + plane + bands, tuple(math.prod(shape[n] for n in group) for group in groups)
