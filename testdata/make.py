"""Writes a tiny dataset with every dtype, encoding and nesting: `python testdata/make.py NAME`.

NAME is a key of `DATASETS`.

A dataset here stands for what users have stored. Never write over one: for a new format, add one.
"""

import io
import pathlib
import sys

import numpy as np
import PIL.Image
import tensorflow_datasets as tfds

import tfds_seqfeat as sf

stock = tfds.features


def ramp(height, width, channels, dtype=np.uint8):
    rows, columns, planes = np.mgrid[:height, :width, :channels]
    return (rows * 3 + columns * 2 + planes * 40 + 1).astype(dtype)


def grey_jpeg(height, width, orientation=1):
    """Flat blocks, which every decoder gives back exactly."""
    exif, stream = PIL.Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    PIL.Image.fromarray(blocks(height, width)[..., 0]).save(stream, "JPEG", quality=100, exif=exif)
    return stream.getvalue()


def blocks(height, width):
    return (ramp(height // 8, width // 8, 1) * np.uint8(20)).repeat(8, 0).repeat(8, 1)


def same(feature, value):
    return feature, value, value


def cases():
    """By field: its connector, what is yielded, and what must be read."""

    def images(channels, dtype, **options):
        feature = sf.Image(shape=(None, None, channels), dtype=dtype, **options)
        return same(
            sf.Sequence(feature), [ramp(2, 3, channels, dtype), ramp(29, 31, channels, dtype)]
        )

    grey, small = (None, None, 1), ramp(2, 3, 3)
    masks = ("uint8", "uint16", "uint32", "int8", "int16", "int32", "int64")
    return {
        "uint8": images(3, np.uint8),
        "uint16": images(2, np.uint16),
        "float32": images(5, np.float32),
        "png": images(4, np.uint8, encoding_format="png"),
        "png_uint16": images(3, np.uint16, encoding_format="png"),
        "png_float32": images(1, np.float32, encoding_format="png"),
        "jpeg": (sf.Image(shape=grey, encoding_format="jpeg"), grey_jpeg(8, 16), blocks(8, 16)),
        "kept_jpegs": (
            sf.Sequence(sf.Image(shape=grey)),
            [grey_jpeg(8, 16), grey_jpeg(8, 16, 6)],
            [blocks(8, 16), np.rot90(blocks(8, 16), -1)],
        ),
        **{
            f"mask_{name}": same(sf.Mask(dtype=np.dtype(name).type), ramp(3, 2, 1, name))
            for name in masks
        },
        "empty": same(sf.Sequence(sf.Image()), []),
        "nested": same(
            sf.Sequence(sf.Sequence(sf.Sequence(sf.Image()))), [[[small], []], [], [[small[:0]]]]
        ),
        "fixed": same(sf.Sequence(sf.Sequence(np.int32, length=2), padded=True), [[1, 2], [3, 4]]),
        "float64": same(sf.Sequence(np.float64), [1700000000.123, 1e300]),
        "vectors": same(
            sf.Sequence(stock.Tensor(shape=(None,), dtype=np.int16)),
            [np.int16([1]), np.int16([2, 3])],
        ),
        "zlib": same(
            sf.Sequence(stock.Tensor(shape=(None, None), dtype=np.uint8, encoding="zlib")),
            [small[0], small[..., 0]],
        ),
        "words": same(
            sf.Sequence(stock.Tensor(shape=(None,), dtype=np.str_)),
            [np.array([b"a", b"bc"], object)],
        ),
    }


def video_and_tensor_cases():
    """The same for `sf.Video` and `sf.Tensor`."""

    def tensor(value, shape=None, **options):
        shape = value.shape if shape is None else shape
        return same(sf.Tensor(shape=shape, dtype=value.dtype, **options), value)

    frames, flat = [ramp(4, 6, 3), ramp(5, 2, 3)], np.full((8, 12, 3), 70, np.uint8)
    depths = [ramp(4, 6, 1, np.uint16) * 900] * 2
    return {
        "video": same(sf.Video(fps=10), frames),
        "video_uint16": same(sf.Video((2, 4, 6, 1), dtype=np.uint16), depths),
        "video_png": same(sf.Video(encoding_format="png"), frames),
        "video_resized": (sf.Video(resize=sf.Resize(min_side=4)), [flat], [flat[:4, :6]]),
        "video_empty": same(sf.Video(), []),
        "float64": tensor(np.float64([1700000000.123456, 1e300])),
        "float16": tensor(np.float16([[0.5, -3]])),
        "flags": tensor(np.array([True, False])),
        "varying": tensor(ramp(2, 3, 2, np.int16), (None, None, 2)),
        "zlib": tensor(ramp(3, 2, 1, np.float32), encoding="zlib"),
        "in_sequence": same(
            sf.Sequence(sf.Tensor(shape=(None, 2), dtype=np.float32)),
            [np.float32([[1, 2]]), np.float32([[3, 4], [5, 6]])],
        ),
    }


DATASETS = {"format_1": cases, "format_1_video_and_tensor": video_and_tensor_cases}


class Stored(tfds.core.GeneratorBasedBuilder, skip_registration=True):
    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, name):
        self.cases = DATASETS[name]()
        super().__init__(data_dir=pathlib.Path(__file__).parent / name)

    def _info(self):
        features = {name: feature for name, (feature, _, _) in self.cases.items()}
        return tfds.core.DatasetInfo(builder=self, features=stock.FeaturesDict(features))

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        yield 0, {name: value for name, (_, value, _) in self.cases.items()}


if __name__ == "__main__":
    Stored(sys.argv[1]).download_and_prepare()
