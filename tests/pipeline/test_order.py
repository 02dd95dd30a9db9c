"""Shuffling, epochs, shards, mixtures, sources and read_config, in both readers."""

import itertools
import math

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import CLIP_FEATURES, CLIPS, assert_same, ids, image, unbatched

import tfds_seqfeat as sf
from tfds_seqfeat.pipeline import order as order_module
from tfds_seqfeat.pipeline import routing


@pytest.fixture(scope="module")
def numbers(build):
    features = {"id": np.int64, "x": sf.Sequence(np.int32)}
    return build(features, [{"id": n, "x": [1] * (n * n % 23)} for n in range(1001)], shards=2)


def test_shuffled_shards_cover_each_epoch_once(numbers, reader):
    shards = [
        ids(reader(numbers, batch_size=16, shuffle=True, epochs=2, shard=(i, 3))) for i in range(3)
    ]
    for epoch in (0, 1):
        found = [n for shard in shards for n in np.split(np.array(shard), 2)[epoch]]
        assert sorted(found) == list(range(1001))


@pytest.fixture(scope="module")
def sorted_classes(build):
    """100 classes in order, each in a file of its own."""
    return build({"id": np.int64}, [{"id": n} for n in range(2000)], shards=100)


@pytest.mark.parametrize("most_listed", [10_000, 100], ids=["listed", "computed"])
def test_load_numpy_shuffles_uniformly_over_many_files(sorted_classes, monkeypatch, most_listed):
    monkeypatch.setattr(order_module, "_MOST_LISTED", most_listed)
    monkeypatch.setattr(order_module, "_COMPUTED_AT_ONCE", 300)
    dataset = sf.load_numpy(sorted_classes, split="train", batch_size=50, shuffle=True, seed=0)
    first, second = (np.array([batch["id"] for batch in dataset]) for _ in range(2))
    assert sorted(first.ravel()) == sorted(second.ravel()) == list(range(2000))
    assert (first == second).mean() < 0.01
    uniform = 100 * (1 - math.comb(1980, 50) / math.comb(2000, 50))
    assert np.mean([len(set(batch // 20)) for batch in first]) == pytest.approx(uniform, abs=1.2)


def test_very_many_small_records_are_shuffled_in_rounds(sorted_classes, monkeypatch):
    monkeypatch.setattr(routing, "_MOST_BYTES_TO_SEARCH", 1000)
    arguments = {"split": "train", "batch_size": 50, "shuffle": True}
    assert "some files" in str(sf.explain(sorted_classes, numpy=True, **arguments))
    batches = list(sf.load_numpy(sorted_classes, **arguments))
    assert len(set(batches[0]["id"] // 20)) <= 16 and sorted(ids(batches)) == list(range(2000))


def test_more_shards_than_examples(clips, reader):
    options = sf.Batching(batch_count_multiple=1)
    shards = [
        reader(clips, split="train[:2]", batch_size=2, batching=options, shard=(i, 3))
        for i in range(3)
    ]
    assert list(map(len, shards)) == [1, 1, 1]
    assert list(map(ids, shards)) == [[], [0], [1]]


@pytest.mark.parametrize(
    "options", [{}, {"max_tokens": 100, "max_length": 20}, {"bucket_width": 4, "remainder": "drop"}]
)
def test_shards_get_equal_batch_counts(numbers, reader, options):
    batching = sf.Batching(batch_count_multiple=1, **options)
    shards = [
        reader(numbers, batch_size=9, batching=batching, shuffle=True, shard=(i, 3))
        for i in range(3)
    ]
    assert len(set(map(len, shards))) == 1
    found = [n for shard in shards for n in ids(shard)]
    assert len(found) == len(set(found)) > 850
    assert len(found) == 1001 or "remainder" in options


@pytest.mark.parametrize("batching", [None, sf.Batching(buckets=3)])
def test_seed_fixes_the_order_and_epochs_differ(clips, reader, batching):
    def order(seed):
        return ids(
            reader(clips, batch_size=8, batching=batching, shuffle=True, seed=seed, epochs=2)
        )

    first = order(0)
    assert first == order(0) != order(1)
    assert first[:60] != first[60:]
    assert sorted(first[:60]) == sorted(first[60:]) == list(range(60))


@pytest.fixture(scope="module")
def stock_clips(build):
    frames = tfds.features.Sequence(
        {"image": tfds.features.Image(shape=(4, 4, 3)), "time": np.int32}, length=1
    )
    written = [
        {"id": 100 + n, "frames": {"image": [image(4, 4, seed=n)], "time": [0]}} for n in range(20)
    ]
    return build({"id": np.int64, "frames": frames}, written), written


def test_finite_mixture_gives_each_example_once(clips, stock_clips, reader):
    builder, written = stock_clips
    batches = reader(
        {clips: 1, builder.data_dir: 1}, batch_size=8, batching=sf.Batching(buckets=2), shuffle=True
    )
    assert_same(sorted(unbatched(batches), key=lambda example: example["id"]), CLIPS + written)


def test_endless_mixture_follows_its_weights(clips, stock_clips, reader):
    batches = reader.iterate(
        {clips: 1, stock_clips[0]: 3}, batch_size=50, epochs=None, shuffle=True, seed=3
    )
    found = np.array(ids(list(itertools.islice(batches, 40))))
    assert np.mean(found >= 100) == pytest.approx(0.75, abs=0.04)
    assert sorted(found[found < 100][:60]) == list(range(60))


def test_mixture_of_other_fields_is_refused(clips, numbers, reader):
    with pytest.raises(ValueError, match=r"only one has \['frames/image', 'frames/time', 'x'\]"):
        reader.load({clips: 1, numbers: 1})


def test_sources(clips, reader):
    root = clips.data_path.parents[1]
    for source, data_dir in [
        ("sample", root),
        ("sample:1.0.0", root),
        (clips.data_dir, None),
        (root / "sample", None),
    ]:
        assert ids(
            reader(source, data_dir=data_dir, split="train[15:25]+train[:1]", batch_size=4)
        ) == [*range(15, 25), 0]
    with pytest.raises(FileNotFoundError, match=r"'smaple'.*build it first"):
        reader.load("smaple", data_dir=root)


@pytest.mark.parametrize("batching", [None, sf.Batching(max_length=99)])
def test_read_config_gives_what_tfds_load_gives(clips, reader, batching):
    config = tfds.ReadConfig(
        add_tfds_id=True,
        interleave_cycle_length=2,
        interleave_block_length=5,
        enable_ordering_guard=False,
    )
    theirs = [
        (int(x["id"]), x["tfds_id"].numpy())
        for x in clips.as_dataset(split="train[7:]", read_config=config)
    ]
    ours = unbatched(
        reader(clips, split="train[7:]", batch_size=8, batching=batching, read_config=config)
    )
    assert [(x["id"], x["tfds_id"]) for x in ours] == theirs


def test_input_context_shards(clips, reader):
    config = tfds.ReadConfig(input_context=tf.distribute.InputContext(4, 1))
    assert ids(reader(clips, batch_size=8, read_config=config)) == list(range(15, 30))


@pytest.mark.parametrize("file_format", ["array_record", "parquet"])
def test_other_file_formats(build, reader, file_format):
    builder = build(CLIP_FEATURES, CLIPS, shards=2, file_format=file_format)
    if (reader.name, file_format) == ("tf", "array_record"):
        with pytest.raises(ValueError, match="load_numpy"):
            reader.load(builder)
        return
    assert_same(unbatched(reader(builder, split="train[25:35]", batch_size=4)), CLIPS[25:35])
    found = ids(
        reader(builder, batch_size=4, batching=sf.Batching(buckets=2), shuffle=True, seed=0)
    )
    assert found != sorted(found) == list(range(60))
