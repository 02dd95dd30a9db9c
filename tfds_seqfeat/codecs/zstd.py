"""The `Codec` of our own lossless format."""

import functools
import threading
from collections.abc import Callable, Sequence

import imagecodecs
import numpy as np
import zstandard

from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs.format import Header, ImageSpec
from tfds_seqfeat.codecs.regions import Region


class _Decompressor(threading.local):
    def __init__(self) -> None:
        self.context = zstandard.ZstdDecompressor()


_zstd = _Decompressor()
# A stream that stops short is no error to zstd. This frame shows that all before it were whole.
_LAST_CONTENT = b"the last frame"
_LAST_FRAME = zstandard.compress(_LAST_CONTENT)


def read_header(data: bytes, spec: ImageSpec) -> Header:
    """Reads our header, which a turned JPEG has too."""
    if len(data) < fmt.WORDS.size:
        raise ValueError(spec.damaged)
    return _checker(spec)(data[: fmt.WORDS.size], 1 << len(data).bit_length())


def decode(
    data: bytes, header: Header, spec: ImageSpec, region: Region | None, out: np.ndarray | None
) -> np.ndarray:
    """The whole frame is always unpacked, since only its end shows whether it is damaged."""
    image = _whole(data, header, spec.dtype, out)
    return image if region is None else region.cut(image)


def _whole(data: bytes, header: Header, dtype: np.dtype, out: np.ndarray | None) -> np.ndarray:
    shape = header[:3]
    content = _zstd.context.decompress(memoryview(data)[fmt.HEADER.size :])
    if header.method == fmt.PLAIN or not content:
        return np.ndarray(shape, dtype, content)
    words = np.ndarray((header.height, header.pitch // fmt.WORD), "<u8", content)
    row_bytes = header.width * header.channels * dtype.itemsize
    if out is not None and row_bytes == header.pitch:
        _sum_rows(words, out.reshape(header.height, -1).view("<u8"))
        return out
    strides = (header.pitch, header.channels * dtype.itemsize, dtype.itemsize)
    return np.ndarray(shape, dtype, _sum_rows(words, np.empty_like(words)), strides=strides)


def _sum_rows(differences: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Gives `np.cumsum(differences, 0)`, two to three times as fast."""
    imagecodecs.delta_decode(differences, axis=0, out=out)
    return out


def decode_joined(images: Sequence[bytes], out: np.ndarray) -> None:
    """Fills a contiguous array with the values of some images of the plain method, in their order.

    One call frees the GIL once. A call for each small image would mostly wait to get it back.
    """
    frames = b"".join([*(data[fmt.HEADER.size :] for data in images), _LAST_FRAME])
    reader = _zstd.context.stream_reader(frames, read_across_frames=True)
    filled = reader.readinto(out.reshape(-1).view(np.uint8)) if out.size else 0
    if filled != out.nbytes or reader.read(len(_LAST_CONTENT) + 1) != _LAST_CONTENT:
        raise ValueError("the frames do not hold what their headers say")


@functools.lru_cache(256)
def _checker(spec: ImageSpec) -> Callable[[bytes, int], Header]:
    """Images of one size and about one length have one answer, so it is kept."""

    @functools.lru_cache(4096)
    def check(start: bytes, length: int) -> Header:
        header, version_fault, fault = fmt.unpack(
            fmt.WORDS.unpack(start), length, spec, lambda table, row: table[row].tolist()
        )
        if version_fault or fault:
            raise ValueError(spec.too_new if version_fault else spec.damaged)
        return header

    return check
