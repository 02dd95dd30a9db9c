"""Fields of one kind share a function in `sf.load`, and batches share memory in `load_numpy`."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import Reader, assert_same, image, slow, to_numpy, unbatched

import tfds_seqfeat as sf

CAMERAS = ("a", "b", "c", "d")


def example(n):
    images = {name: [image(2 + i, 3 + n, seed=i)] * ((n + i) % 3) for i, name in enumerate(CAMERAS)}
    return {**images, **{f"{name}_ids": [n] * i for i, name in enumerate(CAMERAS)}}


@pytest.fixture(scope="module")
def cameras(build):
    features = {name: sf.Sequence(sf.Image()) for name in CAMERAS}
    features |= {f"{name}_ids": sf.Sequence(np.int32) for name in CAMERAS}
    return build(features, [example(n) for n in range(6)])


@pytest.mark.parametrize(
    "options",
    [
        {},
        slow({"batching": sf.Batching(buckets=2, static_shapes=True, padding_values=7)}),
        slow({"transform": [sf.RandomFlip(), sf.CenterCrop(2)], "seed": 0}),
    ],
)
def test_like_fields_keep_their_own_values(cameras, options):
    batches = Reader("tf")(cameras, batch_size=4, **options)
    assert_same(batches, Reader("numpy")(cameras, batch_size=4, **options))
    if not options:
        assert_same(unbatched(batches), [example(n) for n in range(6)])


def test_an_error_names_the_field_among_like_ones(cameras):
    batching = sf.Batching(padded_shapes=dict.fromkeys(CAMERAS, (None, 4, None, 3)))
    with pytest.raises(tf.errors.OpError, match=r"\[d: axis 1 holds"):
        Reader("tf")(cameras, batch_size=4, batching=batching)


def test_like_fields_can_be_checkpointed(cameras, tmp_path):
    options = tf.data.Options()
    options.experimental_external_state_policy = tf.data.experimental.ExternalStatePolicy.FAIL
    iterator = iter(sf.load(cameras, split="train", batch_size=2).with_options(options))
    next(iterator)
    checkpoint = tf.train.Checkpoint(iterator=iterator)
    path, expected = checkpoint.save(tmp_path / "state"), to_numpy(next(iterator))
    checkpoint.restore(path)
    assert_same(to_numpy(next(iterator)), expected)


def test_memory_is_reused_only_when_no_view_is_left(build):
    masks = [np.full((600 + 50 * (n % 3), 1000, 1), n + 1, np.uint8) for n in range(24)]
    builder = build({"mask": sf.Mask()}, [{"mask": mask} for mask in masks])
    kept = {}
    for n, batch in enumerate(sf.load_numpy(builder, split="train", batch_size=2)):
        values = batch["mask"].values
        assert values.sum() == masks[2 * n].sum() + masks[2 * n + 1].sum()
        if n % 4:
            values[...] = 255  # Padding that a user has written to must not come back.
        else:
            kept[n] = memoryview(values[0, :5].T)
    assert {n: set(np.ravel(view)) for n, view in kept.items()} == {0: {1}, 4: {9}, 8: {17}}
