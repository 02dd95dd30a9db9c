"""Images that few datasets hold: what `sf.Image` refuses, and odd files in a stock connector."""

import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, file_bytes, image, photo, tiff

import tfds_seqfeat as sf


@pytest.mark.parametrize(
    ("channels", "value", "message"),
    [
        (3, sf.Image().encode_example(image(2, 3)), "a stored image. Decode them"),
        (3, np.ones((2, 2, 2, 3), np.uint8), "must have the same rank"),
        (None, np.ones((2, 2, 0), np.uint8), "has 0 channels"),
        (5, file_bytes(image(2, 3), "PNG"), "cannot fill 5 channels"),
        (1, tiff(np.full((2, 2), 0.5, np.float32)), r"dtype=np\.float32"),
    ],
    ids=["stored bytes", "a clip", "no channel", "too few channels", "floats"],
)
def test_refusals(channels, value, message):
    with pytest.raises(ValueError, match=message):
        sf.Image(shape=(None, None, channels)).encode_example(value)


def test_cmyk_and_16_bits_in_a_stock_image_read_as_tensorflow_reads_them(build):
    cmyk = file_bytes(PIL.Image.fromarray(photo(16, 24)).convert("CMYK"), "JPEG")
    deep = imagecodecs.png_encode(image(5, 6, 3, np.uint16))
    builder = build({"x": tfds.features.Image()}, [{"x": cmyk}, {"x": deep}])
    turned, narrowed = (example["x"].unpad() for example in Reader("numpy")(builder))
    stock = [example["x"].numpy() for example in builder.as_dataset(split="train")]
    np.testing.assert_allclose(turned, stock[0].astype(int), atol=4)
    assert_same(narrowed, stock[1])


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: sf.Image(shape=(4, 4)), "should be"),
        (lambda: sf.Image(dtype=np.float64), "Acceptable `dtype`"),
        (lambda: sf.Image(dtype=np.uint16, encoding_format="jpeg"), "Acceptable `dtype` for jpeg"),
        (lambda: sf.Image(shape=(None, None, 5), encoding_format="png"), "Acceptable `channels`"),
        (lambda: sf.Image(encoding_format="gif"), "must be one of"),
        (lambda: sf.Image(use_colormap=True), "Colormap"),
        (lambda: sf.Mask(shape=(4, 4, 3)), "Mask shape"),
        (lambda: sf.Mask(dtype=np.float64), "Acceptable `dtype`"),
    ],
)
def test_bad_declarations(declare, message):
    with pytest.raises(ValueError, match=message):
        declare()
