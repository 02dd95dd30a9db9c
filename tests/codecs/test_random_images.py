"""Any pixels, of any stored dtype, read back exactly."""

import hypothesis
import hypothesis.extra.numpy as arrays
import hypothesis.strategies as st
import numpy as np
import tensorflow as tf
from helpers import assert_same

import tfds_seqfeat as sf
from tfds_seqfeat.codecs import format as stored_format

QUICK = hypothesis.settings(derandomize=True, deadline=None, database=None)


@hypothesis.settings(QUICK, max_examples=60)
@hypothesis.given(
    arrays.arrays(
        st.sampled_from(stored_format.DTYPES),
        st.tuples(st.integers(0, 60), st.integers(0, 60), st.integers(1, 5)),
    ),
    st.booleans(),
)
def test_any_image_round_trips(pixels, noisy):
    if noisy:
        pixels = np.frombuffer(np.random.default_rng(0).bytes(pixels.nbytes), pixels.dtype).reshape(
            pixels.shape
        )
    is_mask = pixels.dtype not in sf.Image.DTYPES
    pixels = pixels[..., :1] if is_mask else pixels
    feature = (sf.Mask if is_mask else sf.Image)(
        shape=(None, None, pixels.shape[2]), dtype=pixels.dtype.type
    )
    stored = feature.encode_example(pixels)
    assert_same(feature.decode_example_np(stored), pixels)
    assert_same(feature.decode_example(stored).numpy(), pixels)
    assert_same(
        feature.decode_batch_example(tf.constant([stored] * 2)).numpy(), np.stack([pixels] * 2)
    )
