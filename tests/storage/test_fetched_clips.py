"""`sf.load` fetches a clip's frames of large records through the index."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, ids, image, to_numpy
from tensorflow.python.distribute import input_ops

import tfds_seqfeat as sf

TF, NUMPY = Reader("tf"), Reader("numpy")
PURE = tfds.ReadConfig(assert_cardinality=False)
STEPS = [sf.Spread(3, random=True), sf.RandomCrop(8), sf.RandomFlip()]


@pytest.fixture(scope="module")
def videos(build):
    def video(n):
        count = 0 if n == 5 else 10 + n
        frames = [image(160, 200, seed=2 * (20 * n + i) + 1) for i in range(count)]
        return {"id": n, "frames": {"image": frames, "time": np.arange(count) / 10}}

    frames = sf.Sequence({"image": sf.Image(), "time": np.float64})
    return build({"id": np.int64, "frames": frames}, [video(n) for n in range(10)], shards=2)


def has_python(dataset):
    return b"PyFunc" in dataset._as_serialized_graph().numpy()


def test_the_same_batches_with_and_without_the_index(videos):
    options = {"batch_size": 4, "transform": STEPS, "seed": 3, "epochs": 2}
    fetched, whole = TF.load(videos, **options), TF.load(videos, **options, read_config=PURE)
    assert has_python(fetched) and not has_python(whole)
    batches = list(map(to_numpy, fetched))
    assert_same(batches, list(map(to_numpy, whole)))
    assert_same(batches, NUMPY(videos, **options))


@pytest.mark.slow
def test_every_example_comes_once_an_epoch(videos):
    steps = [*STEPS, sf.Filter(lambda x: x["id"] != 7)]
    options = {"batch_size": 2, "transform": steps, "shuffle": True, "seed": 0, "epochs": 2}
    options["read_config"] = tfds.ReadConfig(enable_ordering_guard=False, add_tfds_id=True)
    halves = [ids(TF(videos, **options, shard=(n, 2))) for n in range(2)]
    assert [sorted(half) for half in halves] == [
        sorted([0, 1, 2, 3, 4] * 2),
        sorted([5, 6, 8, 9] * 2),
    ]
    assert halves[0][:5] != halves[0][5:]
    dataset = TF.load(videos, batch_size=2, transform=STEPS)
    workers = [ids(map(to_numpy, input_ops.auto_shard_dataset(dataset, 2, n))) for n in range(2)]
    assert all(workers) and sorted(workers[0] + workers[1]) == list(range(10))


def test_an_endless_stream_resumes_exactly(videos, tmp_path):
    iterator = iter(TF.load(videos, batch_size=4, transform=STEPS, shuffle=True, epochs=None))
    next(iterator)
    checkpoint = tf.train.Checkpoint(iterator=iterator)
    path = checkpoint.save(tmp_path / "state")
    expected = [to_numpy(next(iterator)) for _ in range(5)]
    checkpoint.restore(path)
    assert_same([to_numpy(next(iterator)) for _ in range(5)], expected)
