"""Whatever a header says, both readers give the same pixels or both refuse.

Set TFDS_SEQFEAT_FUZZ_EXAMPLES for a long, unseeded run.
"""

import os
import struct

import hypothesis
import hypothesis.strategies as st
import numpy as np
import PIL.Image
import pytest
import tensorflow as tf
from helpers import assert_same, file_bytes, image, photo

import tfds_seqfeat as sf

FEATURE, LONG_RUN = sf.Image(), int(os.environ.get("TFDS_SEQFEAT_FUZZ_EXAMPLES", 0))
EXIF = PIL.Image.Exif()
EXIF[0x0112] = 6
SEEDS = [
    image(0, 2),
    image(3, 4),
    image(24, 30),
    np.zeros((200, 200, 3), "u1"),
    file_bytes(photo(9, 14), "JPEG", exif=EXIF),
]
STORED = list(map(FEATURE.encode_example, SEEDS))
WORDS = st.sampled_from(
    [0, 1, 2, 3, 4, 9, 12, 14, 24, 30, 36, 200, 2**16, 2**31 - 1, 2**31, 2**32 - 1]
) | st.integers(0, 2**32 - 1)


@tf.function(input_signature=[tf.TensorSpec([], tf.string)])
def alone(data):
    return FEATURE.decode_example(data)


@tf.function(input_signature=[tf.TensorSpec([], tf.string)])
def in_sequence(data):
    return FEATURE.decode_batch_example(data[None])[0]


def write_check(data):
    struct.pack_into("<I", data, 12, 0)
    struct.pack_into("<I", data, 12, -sum(struct.unpack_from("<8I", data)) % 2**32)


@st.composite
def forged(draw):
    data = bytearray(draw(st.sampled_from(STORED)))
    for word in draw(st.lists(st.sampled_from([1, 2, 4, 7]), max_size=3)):
        struct.pack_into("<I", data, 4 * word, draw(WORDS))
    for at in draw(st.lists(st.integers(3, 35), max_size=2)):
        data[at] = draw(st.integers(0, 9) | st.integers(0, 255))
    if draw(st.integers(0, 4)):  # Mostly with a right check, to get past it.
        write_check(data)
    return bytes(data[: draw(st.none() | st.integers(0, 60))] if data[21] != 2 else data)


def outcome(decode, error, data):
    try:
        return np.asarray(decode(data))
    except error:
        return None


@pytest.mark.slow
@hypothesis.settings(
    max_examples=LONG_RUN or 400, derandomize=not LONG_RUN, deadline=None, database=None
)
@hypothesis.given(forged())
def test_readers_agree_on_forged_headers(data):
    expected = outcome(FEATURE.decode_example_np, ValueError, data)
    for decode in (alone, in_sequence):
        found = outcome(decode, tf.errors.OpError, data)
        if found is None:
            # NumPy does not open the frame of an image with no pixel, so damage there is harmless.
            assert expected is None or not expected.size
        else:
            assert expected is not None
            assert_same(found, expected)


def test_readers_step_over_a_damaged_marker_in_a_turned_jpeg():
    data = bytearray(STORED[-1])
    length_of_first_segment = data.index(b"\xff\xe0") + 2
    struct.pack_into(">H", data, length_of_first_segment, 0)
    write_check(data)
    for decode in (FEATURE.decode_example_np, alone):
        assert_same(np.asarray(decode(bytes(data))), FEATURE.decode_example_np(STORED[-1]))
