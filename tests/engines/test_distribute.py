"""TensorFlow's own machinery around a reader: automatic sharding, checkpoints and ReadConfig."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import CLIP_FEATURES, CLIPS, assert_same, ids, image, long, slow, sweep, to_numpy
from tensorflow.python.distribute import input_ops

import tfds_seqfeat as sf

RANDOM_CLIP = {"frames": sf.Clip(2, start="random")}
SETTINGS = {
    "plain": {},
    "random clip": {"clip": RANDOM_CLIP, "shuffle": True, "seed": 0},
    "batch_count_multiple": {"batching": sf.Batching(batch_count_multiple=4), "shuffle": True},
    "unseeded buckets": {"batching": sf.Batching(buckets=3), "shuffle": True},
    "three epochs": {"epochs": 3, "shuffle": True},
    "batches that divide the split but not its half": {"batch_size": 16},
}


@pytest.fixture(scope="module")
def in_files(build):
    """The same 48 examples, by the number of their files."""
    return {count: build(CLIP_FEATURES, CLIPS[:48], shards=count) for count in (1, 4)}


def ids_of_worker(index, source, **arguments):
    """What one of two workers reads. Each loads for itself, as separate processes do."""
    dataset = sf.load(source, split="train", **{"batch_size": 8, **arguments})
    return ids(map(to_numpy, input_ops.auto_shard_dataset(dataset, 2, index)))


@pytest.mark.parametrize("files", [long(1), 4])
@pytest.mark.parametrize("name", sweep(SETTINGS, quick=["plain", "unseeded buckets"]))
def test_automatic_sharding_gives_each_example_once_an_epoch(in_files, name, files):
    first, second = (ids_of_worker(i, in_files[files], **SETTINGS[name]) for i in (0, 1))
    assert sorted(first + second) == sorted([*range(48)] * SETTINGS[name].get("epochs", 1))
    assert first and second


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plain", "random clip", "unseeded buckets"])
def test_automatic_sharding_of_a_mixture(build, in_files, name):
    mixture = {in_files[4]: 1, build(CLIP_FEATURES, CLIPS[48:]): 2}
    first, second = (ids_of_worker(i, mixture, **SETTINGS[name]) for i in (0, 1))
    assert sorted(first + second) == list(range(60))
    assert first and second


@pytest.mark.parametrize("name", ["plain", slow("random clip")])
def test_a_given_shard_is_not_sharded_again(in_files, name):
    for index in (0, 1):
        found = ids_of_worker(index, in_files[4], shard=(index, 2), **SETTINGS[name])
        assert sorted(found) == list(range(24 * index, 24 * index + 24))


def add_noise(example, seed):
    return {**example, "noise": tf.random.stateless_uniform([], seed)}


def started(dataset):
    iterator = iter(dataset)
    assert len(list(itertools.islice(iterator, 3))) == 3
    return iterator


def assert_resumes(dataset, path, iterator):
    """The checkpoint at `path` makes `dataset` give what `iterator` has left."""
    rest = list(map(to_numpy, iterator))
    resumed = iter(dataset)
    tf.train.Checkpoint(iterator=resumed).restore(path)
    assert len(rest) > 5
    assert_same(list(map(to_numpy, resumed)), rest)


@pytest.mark.slow
@pytest.mark.parametrize("batching", [long(None), sf.Batching(buckets=3)], ids=["plain", "buckets"])
def test_checkpoint_with_a_random_map_is_exact(clips, tmp_path, batching):
    def load():
        step = sf.Map(add_noise, random=True)
        arguments = {"batching": batching, "shuffle": True, "seed": 1, "epochs": 2}
        return sf.load(clips, split="train", batch_size=8, transform=step, **arguments)

    iterator = started(load())
    path = tf.train.Checkpoint(iterator=iterator).save(tmp_path / "state")
    assert_resumes(load(), path, iterator)


@pytest.mark.slow
@pytest.mark.parametrize("shuffle", [False, True])
def test_checkpoint_on_parquet_is_exact(build, tmp_path, shuffle):
    builder = build(CLIP_FEATURES, CLIPS, shards=3, file_format="parquet")

    def load():
        return sf.load(builder, split="train", batch_size=8, shuffle=shuffle, seed=1, epochs=2)

    iterator = started(load())
    path = tf.train.Checkpoint(iterator=iterator).save(tmp_path / "state")
    assert_resumes(load(), path, iterator)


@pytest.mark.parametrize(
    "arguments",
    [
        slow({}, id="plain"),
        slow({"shuffle": True, "seed": 1}, id="seeded shuffle"),
        pytest.param({"shuffle": True}, id="unseeded shuffle"),
        slow({"clip": RANDOM_CLIP, "seed": 1}, id="random clip"),
    ],
)
def test_symbolic_checkpoint_is_exact_or_refused_at_the_save(clips, tmp_path, arguments):
    def load():
        options = tf.data.Options()
        options.experimental_symbolic_checkpoint = True
        dataset = sf.load(clips, split="train", batch_size=4, **arguments)
        return dataset.with_options(options)

    # The saved iteration is the second, which a new dataset would not come to by itself.
    dataset = load()
    started(dataset)
    iterator = started(dataset)
    try:
        path = tf.train.Checkpoint(iterator=iterator).save(tmp_path / "state")
    except tf.errors.UnimplementedError, tf.errors.FailedPreconditionError:
        return
    assert_resumes(load(), path, iterator)


@pytest.mark.parametrize(("shuffle", "cycle"), [(True, 1), (False, 2)], ids=["shuffle", "cycle"])
def test_ordering_guard_is_honoured_as_in_stock(clips, reader, shuffle, cycle):
    guarded = tfds.ReadConfig(interleave_cycle_length=cycle)
    with pytest.raises(ValueError, match="order"):
        clips.as_dataset(split="train", shuffle_files=shuffle, read_config=guarded)
    with pytest.raises(ValueError, match="order"):
        reader.load(clips, batch_size=8, shuffle=shuffle, read_config=guarded)
    unguarded = tfds.ReadConfig(interleave_cycle_length=cycle, enable_ordering_guard=False)
    found = ids(reader(clips, batch_size=8, shuffle=shuffle, read_config=unguarded))
    assert found != sorted(found) == list(range(60))


@pytest.mark.parametrize(
    "member", ["options", "override_buffer_size", "num_parallel_calls_for_interleave_files"]
)
def test_load_numpy_refuses_what_only_tf_data_can_honour(clips, member):
    options = tf.data.Options()
    options.deterministic = False
    config = tfds.ReadConfig(**{member: options if member == "options" else 4096})
    with pytest.raises(ValueError, match=member):
        sf.load_numpy(clips, split="train", read_config=config)


def test_load_numpy_takes_a_default_read_config(clips):
    dataset = sf.load_numpy(clips, split="train", batch_size=8, read_config=tfds.ReadConfig())
    assert ids(dataset) == list(range(60))


@pytest.mark.parametrize(
    ("member", "value"),
    [("repeat_filenames", True), ("experimental_interleave_sort_fn", lambda files: files[::-1])],
    ids=["repeat_filenames", "sort function"],
)
def test_other_members_are_honoured_as_in_stock_or_refused(clips, reader, member, value):
    config = tfds.ReadConfig(try_autocache=False, assert_cardinality=False, **{member: value})
    try:
        dataset = reader.load(clips, read_config=config)
    except ValueError as error:
        assert member in str(error)
        return
    ours, stock = (
        [int(example["id"]) for example in itertools.islice(examples, 90)]
        for examples in (dataset, clips.as_dataset(split="train", read_config=config))
    )
    np.testing.assert_array_equal(ours, stock)


@pytest.mark.parametrize(
    "way", ["tfds.load", "padded_batch", *map(slow, ["buckets", "split", "joined"])]
)
def test_checkpoints_of_the_other_batchers_are_exact(build, tmp_path, way):
    written = [{"x": image(1 + n % 4, 1 + n % 3, seed=n)} for n in range(40)]
    images = build({"x": sf.Image()}, written).as_dataset(split="train")
    dataset = {
        "tfds.load": lambda: images,
        "padded_batch": lambda: sf.padded_batch(images, 3),
        "buckets": lambda: sf.padded_batch(images, 3, batching=sf.Batching(buckets=2)),
        "split": lambda: sf.rebatch(sf.padded_batch(images, 7), 2),
        "joined": lambda: sf.rebatch(sf.padded_batch(images, 2), 3),
    }[way]()
    iterator = started(dataset)
    path = tf.train.Checkpoint(iterator=iterator).save(tmp_path / "state")
    assert_resumes(dataset, path, iterator)
