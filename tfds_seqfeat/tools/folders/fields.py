"""Chooses the depth and the connector of one field from the headers of its files."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np
import tensorflow_datasets as tfds

from tfds_seqfeat.codecs.encode import Storing
from tfds_seqfeat.features import sequence
from tfds_seqfeat.features.image import Image, Mask, file_holds
from tfds_seqfeat.features.tfds_private import Feature
from tfds_seqfeat.roles.signs import hints
from tfds_seqfeat.tools.folders.headers import check_depths_agree, is_opaque
from tfds_seqfeat.tools.folders.scan import File, Node

_MOST_COLOUR_CHANNELS = 4


@dataclasses.dataclass(frozen=True)
class ImageField:
    """One field of a folder's dataset.

    Attributes:
        connector: The connector of one image.
        storing: How its images are encoded.
        depth: How many sequences lie around an image.
        named: Whether each element keeps its file's name.
        transparent: The path of a file that needs the alpha channel, if one does.
    """

    connector: Image
    storing: Storing
    depth: int
    named: bool
    transparent: str | None = None

    def feature(self) -> Feature:
        feature: Feature = self.connector
        if self.named:
            feature = {"image": feature, "name": tfds.features.Text()}
        for _ in range(self.depth):
            feature = sequence.Sequence(feature)
        return feature


def image_field(
    name: str,
    nodes: Sequence[Node],
    *,
    is_mask: bool,
    parallel: bool,
    storing: Storing,
    channels: int | None,
) -> ImageField:
    """`nodes` holds the field's file or folder of each example."""
    found = [pair for node in nodes for pair in node.files()]
    depth, files = _depth(found), [file for _, file in found]
    named, encoding = parallel and depth > 0, storing.encoding_format
    dtype = np.result_type(*{_dtype(file, encoding) for file in files})
    if is_mask:
        storable = {"f": np.float32, "b": np.uint8}.get(dtype.kind, dtype)
        mask = Mask(dtype=storable if storable in Mask.DTYPES else np.int64)
        exact = dataclasses.replace(storing, encoding_format="zstd", quality=None)
        return ImageField(mask, exact, depth, named)
    check_depths_agree((file.path, file.header) for file in files)
    transparent = None
    if channels is None:
        channels, transparent = _channels(files)
    for file in files:
        bands = file.header.channels - file.header.has_alpha
        if bands not in (0, 1, 3) and bands != channels:
            raise ValueError(
                f"{file.path} has {bands} bands, which are no colours and cannot become the "
                f"{channels} channels of {name.lower()}. Give all files the same bands, and leave "
                f"out --channels."
            )
    if dtype not in Image.DTYPES:
        dtype = np.dtype(np.uint8 if dtype.kind == "b" else np.float32)
    if encoding in ("png", "jpeg") and not file_holds(encoding, dtype, channels):
        remedy = "keep labels and depths exact with --mask"
        if dtype == np.uint8 and transparent:
            remedy = f"drop its alpha with --channels {channels - 1}"
        raise ValueError(
            f"{name} has {channels} channels of {dtype}, which {encoding} cannot hold. Leave out "
            f"--encoding, or {remedy}."
        )
    # No plain file can hold the 0x0 image that fills a gap between parallel fields.
    declared = None if parallel and encoding != "zstd" else encoding
    # Labels and depths do not survive JPEG, so steps need not ask about a grey camera's files.
    is_photo = parallel and not hints(name) and all(x.header.format == "JPEG" for x in files)
    connector = Image(
        shape=(None, None, channels),
        dtype=dtype,
        encoding_format=declared,
        apply_exif=storing.apply_exif,
        role="image" if is_photo and channels == 1 else None,
    )
    return ImageField(connector, storing, depth, named, transparent)


def _depth(found: Sequence[tuple[int, File]]) -> int:
    """Each folder is a level, and so is a file of several frames. Most files decide.

    An animation among still images is left to be a bad file. A still image among files of several
    frames is a sequence of one, if it has their format.
    """
    depths = collections.Counter(at + file.header.is_sequence for at, file in found)
    depth = max(depths, key=lambda depth: (depths[depth], depth))
    stacks = {file.header.format for _, file in found if file.header.is_sequence}
    unreadable = {""} if stacks - {"video"} else set()
    for at, file in found:
        if at != depth and not (at == depth - 1 and file.header.format in stacks | unreadable):
            usual = next(other for n, other in found if n + other.header.is_sequence == depth)
            first, second = sorted((usual.path, file.path))
            raise ValueError(
                f"{first} and {second} lie at different depths, but each level of folders is one "
                f"level of sequence, as is a video or a stack. Move one, or say which files to "
                f"take with --fields NAME=PATTERN."
            )
    return depth


def _dtype(file: File, encoding: str | None) -> str:
    """A video of more than 8 bits can be decoded to 8, which is all that JPEG holds."""
    return "uint8" if file.header.format == "video" and encoding == "jpeg" else file.header.dtype


def _channels(files: Sequence[File]) -> tuple[int, str | None]:
    """Gives the fewest channels that lose nothing, and a file that needs alpha if one does."""
    widest = max(files, key=lambda file: file.header.channels - file.header.has_alpha)
    bands = max(widest.header.channels - widest.header.has_alpha, 1)
    if widest.header.format == "NPY" and bands > max(
        _MOST_COLOUR_CHANNELS, min(widest.header.size)
    ):
        raise ValueError(
            f"{widest.path} has the shape {(*widest.header.size, bands)}, so its last axis may not "
            f"be its channels. If it is, give --channels {bands}. Otherwise save it as (height, "
            f"width, channels) or (frames, height, width, channels)."
        )
    with_alpha = (file for file in files if file.header.has_alpha)
    clear = next((file for file in with_alpha if not is_opaque(file.path, file.header)), None)
    if clear is None or bands not in (1, 3):
        return bands, None
    return bands + 1, clear.path
