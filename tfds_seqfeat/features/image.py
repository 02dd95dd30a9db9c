"""The `Image` and `Mask` connectors."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt
import tensorflow_datasets as tfds
from etils import epath

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.codecs import canvas
from tfds_seqfeat.codecs.encode import Storing, encode
from tfds_seqfeat.codecs.format import DTYPES, ImageSpec
from tfds_seqfeat.data import picture
from tfds_seqfeat.data.checks import whole_number
from tfds_seqfeat.features import tfds_private
from tfds_seqfeat.features.hooks import InAnySequence
from tfds_seqfeat.features.turned_photos import TurnedPhotos
from tfds_seqfeat.roles import spelling
from tfds_seqfeat.roles.rasters import Raster

# For each plain file format, the channels that it holds in each dtype.
_FILE_CHANNELS: dict[str, dict[str, tuple[int, ...]]] = {
    "png": {"uint8": (1, 2, 3, 4), "uint16": (1, 2, 3, 4), "float32": (1,)},
    "jpeg": {"uint8": (1, 3)},
}


class Image(InAnySequence, tfds_private.ImageBase):
    """An image of any size, which reads back the same in TensorFlow and NumPy.

    Yield an array, a path, a file's bytes, a file object or a PIL image. You read
    `[height, width, channels]`. Whatever cannot be stored right is a `ValueError` at build.

    >>> photo = sf.Image(shape=(None, None, 3))
    >>> stored = photo.encode_example(np.ones((2, 3, 3), np.uint8))
    >>> photo.decode_example_np(stored).shape
    (2, 3, 3)

    Args:
        shape: `(height, width, channels)`, with None for what varies. Default `(None, None, 3)`.
        dtype: `np.uint8` (default), `np.uint16` or `np.float32`.
        encoding_format: None keeps JPEG files as they are and stores all else as `"zstd"`, which
            is lossless and fast. `"png"` and `"jpeg"` store plain files that any tool opens.
        use_colormap: The values are labels: drawn in colour, and resized without blending.
        doc: The feature's description.
        apply_exif: Whether to set files upright, as viewers show them. By default they are, but
            such a photo fails a build with boxes, points or masks, which may lie either way up.
        role: What geometric steps take it for: `"image"`, `"mask"`, `"flow"` or `"data"`. A mask
            may have several channels here. The role is stored with the dataset.
        quality: The JPEG quality, from 1 to 100. It implies `"jpeg"`, and JPEG files are then
            encoded again too. Without it they stay as they are, and all else gets 95.
    """

    ALIASES: ClassVar[list[str]] = ["tfds_seqfeat.Image"]
    DTYPES: ClassVar[Sequence[np.dtype]] = DTYPES[:3]
    # This class's `decode_example` only applies `spec`, so readers may decode many images at once.
    DECODES_BY_SPEC: ClassVar[bool] = True

    def __init__(
        self,
        *,
        shape: Sequence[int | None] | None = None,
        dtype: npt.DTypeLike | None = None,
        encoding_format: str | None = None,
        use_colormap: bool = False,
        doc: str | tfds.features.Documentation | None = None,
        apply_exif: bool | None = None,
        role: spelling.GivenRole | None = None,
        quality: int | None = None,
    ) -> None:
        encoding_format = encoding_with_quality(encoding_format, quality)
        shape = tuple(None if dim is None else int(dim) for dim in shape or (None, None, 3))
        dtype = np.dtype(tfds_private.cast_to_numpy(dtype or np.uint8))
        if len(shape) != 3 or any(dim is not None and dim < 0 for dim in shape) or shape[2] == 0:
            raise ValueError(f"Image shape should be (h, w, c), with None for any. Got: {shape}")
        if dtype not in self.DTYPES:
            raise ValueError(f"Acceptable `dtype`: {list(map(str, self.DTYPES))} (was {dtype})")
        has_no_labels = dtype.kind == "f" and not isinstance(self, Mask)
        if use_colormap and (shape[2] != 1 or has_no_labels or encoding_format == "jpeg"):
            raise ValueError(
                f"Colormap is only available for lossless images of one integer channel. Got: "
                f"{shape}, {dtype}, encoding_format={encoding_format!r}"
            )
        _check_format(encoding_format, dtype, shape[2])
        self.role = spelling.connector_role("sf.Image", role, shape, dtype)
        is_exact = isinstance(self.role, Raster) and not self.role.blends
        if is_exact and encoding_format == "jpeg":
            raise ValueError(
                f"JPEG would change the values of role={self.role!r}. Leave encoding_format and "
                f"quality unset."
            )
        super().__init__(shape, dtype.type, encoding_format, use_colormap, doc)
        self.apply_exif, self.doubts_exif = apply_exif is None or apply_exif, apply_exif is None
        self._turned = TurnedPhotos()
        self.quality = None if quality is None else int(quality)
        # Unless told "zstd", it also reads the files that a stock Image of this shape stored.
        stock_channels = (None, *_FILE_CHANNELS["png"].get(dtype.name, ()))
        self.spec = ImageSpec(
            shape,
            dtype,
            labels=use_colormap or is_exact,
            headers=encoding_format not in _FILE_CHANNELS,
            files=encoding_format != "zstd" and shape[2] in stock_channels,
            name=type(self).__name__,
        )

    @property
    def storing(self) -> Storing:
        return Storing(self.encoding_format, self.apply_exif, self.quality)

    @property
    def if_turned(self) -> Callable[[object], None] | None:
        return self._turned.note if self.doubts_exif else None

    def encode_example(self, image: object) -> bytes:
        return encode(image, self.spec, self.storing, self.if_turned)

    def save_metadata(self, data_dir: epath.PathLike, feature_name: str | None = None) -> None:
        self._turned.refuse_beside_annotations(data_dir, feature_name)

    def decode_example(self, example: Tree) -> Tree:
        from tfds_seqfeat.codecs.graph import single

        return single.decode(example, self.spec)

    def decode_example_np(self, example: bytes) -> np.ndarray:
        return canvas.decode(example, self.spec)

    def repr_html(self, ex: Tree) -> str:
        return picture.thumbnails_html(ex, labels=self.use_colormap)

    repr_html_batch = repr_html_ragged = repr_html

    def to_json_content(self) -> dict[str, object]:
        return {
            "shape": self.spec.shape,
            "dtype": self.spec.dtype.name,
            "encoding_format": self.encoding_format,
            "use_colormap": self.use_colormap,
            "apply_exif": self.apply_exif,
            **({"quality": self.quality} if self.quality else {}),
            **spelling.to_json(self.role),
        }

    @classmethod
    def from_json_content(cls, value: dict[str, Any]) -> Image:
        return cls(**{**value, "dtype": np.dtype(value["dtype"]), **spelling.from_json(value)})


class Mask(Image):
    """One channel of labels or depths, which nothing rescales or blends.

    Yield what `Image` takes. A palette file gives its indices, and a 1-bit file 0 and 1.

    >>> mask = sf.Mask()
    >>> mask.decode_example_np(mask.encode_example(np.eye(2, dtype=bool)))[..., 0].tolist()
    [[1, 0], [0, 1]]

    Args:
        shape: `(height, width, 1)`, with None for what varies. Default `(None, None, 1)`.
        dtype: `np.uint8` (default), another integer type up to `np.int64`, or `np.float32`.
        doc: The feature's description.
        apply_exif: As in `Image`.
    """

    ALIASES: ClassVar[list[str]] = ["tfds_seqfeat.Mask"]
    DTYPES: ClassVar[Sequence[np.dtype]] = DTYPES

    def __init__(
        self,
        *,
        shape: Sequence[int | None] | None = None,
        dtype: npt.DTypeLike | None = None,
        doc: str | tfds.features.Documentation | None = None,
        apply_exif: bool | None = None,
    ) -> None:
        shape = tuple(shape or (None, None, 1))
        if shape[2:] != (1,):
            raise ValueError(f"Mask shape should be (h, w, 1). Got: {shape}")
        super().__init__(
            shape=shape,
            dtype=dtype,
            encoding_format="zstd",
            use_colormap=True,
            doc=doc,
            apply_exif=apply_exif,
        )

    def to_json_content(self) -> dict[str, object]:
        return {"shape": self.spec.shape, "dtype": self.spec.dtype.name}


def file_holds(encoding_format: str, dtype: np.dtype, channels: int | None) -> bool:
    """Says whether a plain `"png"` or `"jpeg"` file can hold such an image."""
    return channels in _FILE_CHANNELS[encoding_format].get(dtype.name, ())


def encoding_with_quality(encoding_format: str | None, quality: int | None) -> str | None:
    """Checks a JPEG quality, and gives the encoding, which a quality implies."""
    if quality is None:
        return encoding_format
    if whole_number("quality", quality) > 100 or encoding_format not in (None, "jpeg"):
        raise ValueError(
            f"quality goes from 1 to 100, and only with the jpeg encoding, but is {quality} "
            f"with {encoding_format or 'jpeg'}."
        )
    return "jpeg"


def _check_format(encoding_format: str | None, dtype: np.dtype, channels: int | None) -> None:
    if encoding_format in (None, "zstd"):
        return
    if encoding_format not in _FILE_CHANNELS:
        raise ValueError(
            f"`encoding_format` must be one of None, 'zstd', 'png' and 'jpeg' (was "
            f"{encoding_format!r})"
        )
    held = _FILE_CHANNELS[encoding_format]
    remedy = "Leave encoding_format unset: zstd holds any."
    if dtype.name not in held:
        raise ValueError(
            f"Acceptable `dtype` for {encoding_format}: {list(held)} (was {dtype}). {remedy}"
        )
    if not file_holds(encoding_format, dtype, channels):
        raise ValueError(
            f"Acceptable `channels` for {dtype} {encoding_format}: {held[dtype.name]} (was "
            f"{channels}). {remedy}"
        )
