"""sf.Tensor keeps every dtype exactly, wherever it stands."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import assert_same, image, unbatched

import tfds_seqfeat as sf

NUMBERS = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "c8", "c16"]


def extremes(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([True, False, True])
    if dtype.kind in "iu":
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 1], dtype)
    limits = np.finfo(dtype)
    values = np.array([limits.max, limits.smallest_subnormal, 1 + limits.eps], dtype)
    return values + 1j if dtype.kind == "c" else values


@pytest.mark.parametrize("shape", [(3,), (None,)])
def test_every_dtype(build, reader, shape):
    values = {np.dtype(code).name: extremes(code) for code in NUMBERS}
    tensors = {name: sf.Tensor(shape=shape, dtype=x.dtype.type) for name, x in values.items()}
    builder = build(tensors, [values] * 2)
    assert_same(unbatched(reader(builder, batch_size=2)), [values] * 2)
    record = builder.info.features.serialize_example(values)
    if reader.name == "tf":
        assert_same(next(iter(tfds.as_numpy(builder.as_dataset("train")))), values)
    else:
        assert_same(builder.info.features.deserialize_example_np(record), values)


@pytest.mark.parametrize("container", [sf.Sequence, tfds.features.Sequence, tfds.features.Dataset])
def test_beside_images_in_any_sequence(build, reader, container):
    element = {
        "image": sf.Image(),
        "time": sf.Tensor(shape=(), dtype=np.float64),
        "points": sf.Tensor(shape=(None, 2), dtype=np.float64, encoding="zlib"),
        "words": sf.Tensor(shape=(None,), dtype=np.str_),
    }
    steps = {
        "image": [image(2, 3), image(2, 3, seed=1)],
        "time": [1700000000.123456, 1700000000.223456],
        "points": [np.full((1, 2), 0.1), np.full((1, 2), 0.2)],
        "words": [np.array([b"a"], object), np.array([b"b"], object)],
    }
    builder = build({"steps": container(element)}, [{"steps": steps}])
    assert_same(unbatched(reader(builder, batch_size=1)), [{"steps": steps}])
    if reader.name == "tf":
        (example,) = builder.as_dataset("train")
        found = example["steps"]
        found = next(iter(found.batch(2))) if isinstance(found, tf.data.Dataset) else found
        assert_same({key: list(value.numpy()) for key, value in found.items()}, steps)


def test_a_value_that_would_change_is_refused():
    with pytest.raises(ValueError, match=r"cannot hold 2\.5"):
        sf.Tensor(shape=(), dtype=np.int32).encode_example(2.5)
    with pytest.raises(ValueError, match="does not match"):
        sf.Tensor(shape=(None, 2), dtype=np.float64).encode_example(np.zeros((1, 3)))


def test_json_round_trip():
    tensor = sf.Tensor(shape=(None, 2), dtype=np.float64, encoding="zlib")
    assert tensor.to_json()["type"] == "tfds_seqfeat.Tensor"
    again = tfds.features.FeatureConnector.from_json(tensor.to_json())
    assert_same(
        again.decode_example_np(tensor.encode_example([[0.1, 0.2]])), np.array([[0.1, 0.2]])
    )
