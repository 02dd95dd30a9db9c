"""Turns what a builder yields into the array that the field declares, or refuses it."""

import dataclasses
import io

import imagecodecs
import numpy as np
import PIL.Image

from tfds_seqfeat.codecs import files
from tfds_seqfeat.codecs.format import ImageSpec, turn
from tfds_seqfeat.codecs.outlines import refuse_outlines
from tfds_seqfeat.codecs.value_files import ValueFile

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_PNG_END = b"IEND\xae\x42\x60\x82"
# Pillow's weights for red, green and blue, out of 65,536.
_LUMA = np.array([19595, 38470, 7471])


def from_array(value: object, spec: ImageSpec) -> np.ndarray:
    if spec.one_label:
        refuse_outlines(value)
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"expected an array of numbers, a path, a file's bytes, a file object or a PIL image, "
            f"but got {type(value).__name__} ({array.dtype})."
        )
    if array.ndim == 2 and spec.channels in (1, None):
        array = array[..., None]
    check_shape(array.shape, spec)
    if array.dtype == spec.dtype:
        return array
    if array.dtype.kind == "f" and spec.dtype.kind != "f":
        raise ValueError(
            f"dtype should be {spec.dtype}, but the values are {array.dtype}. Scale and round "
            f"them yourself, or declare sf.Image(dtype=np.float32)."
        )
    with np.errstate(all="ignore"):
        cast = array.astype(spec.dtype)
    if not np.array_equal(cast, array, equal_nan=array.dtype.kind == "f"):
        wider = "" if spec.dtype.kind == "f" else ", or declare a wider dtype"
        raise ValueError(
            f"dtype should be {spec.dtype}, which cannot hold these {array.dtype} values "
            f"({array.min()} to {array.max()}) exactly. Cast them yourself{wider}."
        )
    return cast


def check_shape(shape: tuple[int, ...], spec: ImageSpec) -> None:
    if len(shape) != 3:
        raise ValueError(
            f"shapes {shape} and {spec.shape} must have the same rank. Give one image as "
            f"(height, width, channels). For grey, declare shape=(None, None, 1); for several "
            f"images, sf.Sequence(sf.Image(...))."
        )
    for given, declared in zip(shape, spec.shape, strict=True):
        if declared not in (None, given):
            raise ValueError(
                f"shapes {shape} and {spec.shape} are incompatible. Change the image, or the "
                f"declared shape: None allows any height or width, and channels come last."
            )
    if not 0 < shape[2] < 1 << 16:
        raise ValueError(f"shape {shape} has {shape[2]} channels. Give from 1 to 65,535.")
    files.check_size(shape[0], shape[1])


def from_pil(image: PIL.Image.Image, data: bytes, spec: ImageSpec, apply_exif: bool) -> np.ndarray:
    """The pixels of an opened image. `data` is its file, or empty if there is none."""
    if files.is_animation(image):
        raise ValueError(f"this is an animation, not one image. {files.MANY_FRAMES_REMEDY}")
    if image.format == "PNG" and data:
        if _is_plain_png(image, data, spec):
            return from_array(imagecodecs.png_decode(data), spec)
        PIL.Image.open(io.BytesIO(data)).verify()  # Decoding alone skips the chunks' checksums.
    found, orientation = files.samples(image, data), files.orientation(image)
    wanted = orientation if apply_exif else 1
    if found.beyond_pillow:
        return from_picture(turn(_all_bits(image, data, spec), wanted), spec)
    array = _labels(image, spec) if spec.one_label else _colours(image, found.channels, spec)
    if found.stretch != 1 and (spec.labels or found.dtype != "uint8"):
        array = np.rint(array / found.stretch).astype(array.dtype)
    if files.orientation(image) != orientation:  # Pillow sets a TIFF upright as it loads.
        wanted = 1 if apply_exif else {6: 8, 8: 6}.get(orientation, orientation)
    return from_array(turn(array, wanted), spec)


def _all_bits(image: PIL.Image.Image, data: bytes, spec: ImageSpec) -> np.ndarray:
    """Decodes a file of which Pillow would drop a part."""
    if image.format not in ("PNG", "AVIF"):
        raise ValueError(
            f"this {image.mode} file is not read exactly from {image.format}. Save it as PNG."
        )
    if not spec.labels:
        _check_wide_enough(spec, floats=False)
    if image.format == "PNG":
        return imagecodecs.png_decode(data)
    values = imagecodecs.avif_decode(data, numthreads=1)
    if spec.labels:
        return values
    # As with a video, colours of 10 or 12 bits fill the range, so that white is white.
    top = 2 ** files.avif_bits(data) - 1
    return ((values * np.uint32(0xFFFF) + top // 2) // top).astype(np.uint16)


def _is_plain_png(image: PIL.Image.Image, data: bytes, spec: ImageSpec) -> bool:
    """Says whether a PNG needs no conversion. libpng then reads it faster than Pillow does."""
    has_channels = image.mode == MODES.get(spec.channels or 0) and data[24] == 8
    is_whole = data.endswith(_PNG_END)
    is_opaque = "transparency" not in image.info
    return has_channels and is_whole and is_opaque and not files.may_be_turned(image, data)


def from_picture(array: np.ndarray, spec: ImageSpec) -> np.ndarray:
    """Converts grey or RGB values, with or without alpha, to the declared channels."""
    return from_array(
        _one_label(array) if spec.one_label else with_channels(array, spec.channels), spec
    )


def from_value_file(file: ValueFile, spec: ImageSpec, apply_exif: bool) -> np.ndarray:
    """Gives the one image of a file."""
    if file.planes_are_channels and file.count == spec.channels:
        planes = np.dstack(list(file.frames()))
        return from_values(planes, dataclasses.replace(file, is_picture=False), spec, apply_exif)
    if file.count != 1:
        raise ValueError(
            f"this is a stack of {file.count} frames, not one image. {files.MANY_FRAMES_REMEDY}"
        )
    return from_values(next(file.frames()), file, spec, apply_exif)


def from_values(
    array: np.ndarray, file: ValueFile, spec: ImageSpec, apply_exif: bool
) -> np.ndarray:
    """Converts one frame of a file. Bands that are no colours are never dropped or mixed."""
    if file.format != "NPY" and array.itemsize > 1:
        _check_wide_enough(spec, floats=array.dtype.kind == "f")
    array = turn(array, file.orientation if apply_exif else 1)
    return from_picture(array, spec) if file.is_picture else from_array(array, spec)


def with_channels(array: np.ndarray, channels: int | None) -> np.ndarray:
    """Converts between grey and colour, with or without alpha, as Pillow does for 8 bits."""
    array = array[..., None] if array.ndim == 2 else array
    have = array.shape[-1]
    if channels in (None, have) or channels not in MODES:
        return array
    colour = array[..., : 3 if have > 2 else 1]
    if channels > 2:
        colour = np.broadcast_to(colour, (*array.shape[:2], 3))
    elif have > 2:
        colour = ((colour @ _LUMA + 0x8000) >> 16).astype(array.dtype)[..., None]
    if channels % 2:
        return colour
    opaque = 1.0 if array.dtype.kind == "f" else np.iinfo(array.dtype).max
    alpha = np.full_like(array[..., :1], opaque) if have % 2 else array[..., -1:]
    return np.concatenate([colour, alpha], -1)


def _wide_grey(image: PIL.Image.Image, spec: ImageSpec) -> np.ndarray | None:
    """The values of a grey image with more than 8 bits; None for any other."""
    if image.mode != "F" and not image.mode.startswith("I"):
        return None
    _check_wide_enough(spec, floats=image.mode == "F")
    return np.asarray(image)


def _check_wide_enough(spec: ImageSpec, floats: bool) -> None:
    """Refuses a file of more than 8 bits by its type, so that no build depends on its values."""
    if floats and spec.dtype.kind != "f":
        raise ValueError("the file holds floats. Declare sf.Image(dtype=np.float32).")
    if spec.dtype.itemsize == 1:
        raise ValueError(
            f"the file holds more than 8 bits a value, which {spec.dtype} would cut. Declare "
            f"dtype=np.uint16, or convert it to 8 bits yourself."
        )


def _colours(image: PIL.Image.Image, natural: int, spec: ImageSpec) -> np.ndarray:
    if (wide := _wide_grey(image, spec)) is not None:
        return with_channels(wide, spec.channels)
    channels = spec.channels or natural
    if channels not in MODES:
        raise ValueError(f"an image file cannot fill {channels} channels. Yield an array.")
    if image.mode in ("P", "PA"):
        image = image.convert("RGBA")
        if channels < 3 and not _is_grey(np.asarray(image)):
            raise ValueError(
                "a colour palette file in a one-channel Image is ambiguous. Declare sf.Mask for "
                "its indices, or three channels for its colours."
            )
    return np.asarray(image if image.mode == MODES[channels] else image.convert(MODES[channels]))


def _labels(image: PIL.Image.Image, spec: ImageSpec) -> np.ndarray:
    if (wide := _wide_grey(image, spec)) is not None:
        return wide
    if image.mode == "1":
        return np.asarray(image.convert("L")) // 255
    if image.mode not in ("P", "PA", *MODES.values()):
        image = image.convert("RGB")
    return _one_label(np.asarray(image))


def _is_grey(array: np.ndarray) -> bool:
    return array.shape[-1] < 3 or bool((array[..., 1:3] == array[..., :1]).all())


def _one_label(array: np.ndarray) -> np.ndarray:
    if array.ndim == 2:
        return array
    alpha = array[..., -1]
    if not _is_grey(array) or (array.shape[-1] % 2 == 0 and (alpha != alpha.flat[0]).any()):
        raise ValueError(
            "a Mask has one label a pixel, but this file's channels differ. Map its colours to "
            "labels first, or store it as an image (sf.Image, or without --mask)."
        )
    return array[..., 0]
