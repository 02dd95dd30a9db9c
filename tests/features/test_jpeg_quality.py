"""`quality=` on sf.Image and sf.Video."""

import pytest
import tensorflow_datasets as tfds
from helpers import file_bytes, photo

import tfds_seqfeat as sf

PHOTO = photo(32, 48)


def reopened(feature):
    return tfds.features.FeatureConnector.from_json(feature.to_json())


def test_arrays_are_stored_at_that_quality():
    expected = file_bytes(PHOTO, "JPEG", quality=30)
    assert reopened(sf.Image(quality=30)).encode_example(PHOTO) == expected
    assert reopened(sf.Video(quality=30)).encode_example([PHOTO]) == [expected]
    assert sf.Video(quality=30, resize=(32, 48)).encode_example([PHOTO]) == [expected]


def test_a_jpeg_file_is_encoded_again_only_with_a_quality():
    file = file_bytes(PHOTO, "JPEG", quality=100)
    assert sf.Image(encoding_format="jpeg").encode_example(file) == file
    again = file_bytes(sf.Image().decode_example_np(file), "JPEG", quality=30)
    assert sf.Image(quality=30).encode_example(file) == again


@pytest.mark.parametrize("connector", [sf.Image, sf.Video])
def test_it_is_stored_only_when_given(connector):
    assert "quality" not in connector(encoding_format="jpeg").to_json_content()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quality": 0}, "at least 1"),
        ({"quality": 0.9}, "an integer"),
        ({"quality": 101}, "from 1 to 100"),
        ({"quality": 90, "encoding_format": "png"}, "only with the jpeg encoding"),
        ({"quality": 90, "role": "mask"}, "JPEG would change the values"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        sf.Image(**options)
