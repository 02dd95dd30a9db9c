"""Opens the photos that annotations lie on, and settles which way up they were drawn."""

import dataclasses
import math
import pathlib
import re

import numpy as np

from tfds_seqfeat.features.image import Image
from tfds_seqfeat.tools.folders.headers import (
    MEDIA_SUFFIXES,
    VIDEO_SUFFIXES,
    FileHeader,
    check_depths_agree,
    is_opaque,
    read_header,
)
from tfds_seqfeat.tools.importers.imported import Request
from tfds_seqfeat.tools.writing.later import Later

_COLOUR_CHANNELS = 3


def is_photo(path: pathlib.Path) -> bool:
    """Goes by the name. Videos and Ultralytics' `.npy` caches often lie beside photos."""
    suffix = path.suffix.casefold()
    is_other = suffix == ".npy" or re.fullmatch(VIDEO_SUFFIXES, suffix)
    return bool(MEDIA_SUFFIXES.fullmatch(suffix)) and not is_other


@dataclasses.dataclass(frozen=True, slots=True)
class Photo:
    """A still image, and whether it is set upright by its EXIF orientation."""

    path: pathlib.Path
    header: FileHeader
    apply_exif: bool

    @property
    def size(self) -> tuple[int, int]:
        """The height and width of the pixels that its annotations lie on."""
        return self.header.upright_size if self.apply_exif else self.header.size

    def value(self) -> Later:
        """Gives what stands for it in an example."""
        weight = math.prod(self.size) * self.header.channels
        return Later(lambda: self.path, weight, self.apply_exif)


class Photos:
    """The photos of one field. `connector` fits all that have been opened."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._bands, self._dtypes = 1, {"uint8"}
        self._transparent: pathlib.Path | None = None
        self._first_of_kind: dict[tuple[str, str], tuple[pathlib.Path, FileHeader]] = {}

    def open(
        self, path: pathlib.Path, stated: tuple[int, int] | None = None, *, is_upright: bool = False
    ) -> Photo:
        """Reads a photo's header, or raises a `ValueError` that the caller adds its line to.

        Args:
            path: The file.
            stated: The height and width that the annotations give it.
            is_upright: Whether EXIF can be applied without asking: since the format says so, or
                since nothing lies on the photo.
        """
        header = read_header(str(path), path.suffix) if path.is_file() else None
        if header is None or not header.channels or header.is_sequence:
            raise ValueError(f"{path} cannot be read as a still image. Replace it.")
        photo = Photo(path, header, self._applies_exif(path, header, stated, is_upright))
        if stated not in (None, photo.size):
            raise ValueError(
                f"{path} is {photo.size[1]} wide and {photo.size[0]} high, but is stated to be "
                f"{stated[1]} wide and {stated[0]} high. Give the photo that was labelled."
            )
        self._make_room(path, header)
        return photo

    def open_sequence(self, path: pathlib.Path) -> bool:
        """Says whether a file is a video or a stack. If so, `connector` fits its frames."""
        header = read_header(str(path), path.suffix)
        if header is None or not header.is_sequence:
            return False
        if header.format == "video" and self._request.storing.encoding_format == "jpeg":
            header = header._replace(dtype="uint8")
        self._make_room(path, header)
        return True

    def connector(self) -> Image:
        """Has the fewest channels, and the smallest dtype, that lose nothing."""
        alpha = self._transparent is not None and self._bands <= _COLOUR_CHANNELS
        if alpha and self._request.storing.encoding_format == "jpeg":
            raise ValueError(
                f"{self._transparent} is partly transparent, which JPEG cannot hold. Drop the "
                f"alpha channel with --channels {self._bands}, or leave out --encoding."
            )
        check_depths_agree(self._first_of_kind.values())
        dtype = np.result_type(*self._dtypes)
        return Image(
            shape=(None, None, self._request.channels or self._bands + alpha),
            dtype=dtype if dtype in Image.DTYPES else np.float32,
            role="image",
        )

    def _make_room(self, path: pathlib.Path, header: FileHeader) -> None:
        self._bands = max(self._bands, header.channels - header.has_alpha)
        self._dtypes.add(header.dtype)
        self._first_of_kind.setdefault((header.format, header.dtype), (path, header))
        may_add_alpha = header.has_alpha and not (self._transparent or self._request.channels)
        if may_add_alpha and not is_opaque(str(path), header):
            self._transparent = path

    def _applies_exif(
        self,
        path: pathlib.Path,
        header: FileHeader,
        stated: tuple[int, int] | None,
        is_upright: bool,
    ) -> bool:
        if self._request.apply_exif is False or header.orientation == 1:
            return False
        if stated and header.size != header.upright_size:
            return stated != header.size
        if is_upright or self._request.apply_exif:
            return True
        raise ValueError(
            f"{path} has the EXIF orientation {header.orientation}, and no stated size shows which "
            f"way up it was labelled. Give --exif (apply_exif=True) if it was as viewers show it, "
            f"or --no-exif (apply_exif=False) if it was as its pixels are stored."
        )
