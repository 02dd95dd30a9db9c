"""Batches are counted ahead, and are as many in every epoch, where headers and draws decide."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import Reader, ids, image, slow, to_numpy
from tensorflow.python.distribute import input_ops

import tfds_seqfeat as sf

JITTER = [sf.Clip(6, start="random"), sf.ScaleJitter((8, 8), scale=(0.5, 2)), sf.RandomCrop(8)]
BY_LENGTH = {
    "bucket_width": {"bucket_width": 2},
    "static": {"bucket_width": 2, "static_shapes": True},
    "padded_shapes": {"buckets": 3, "padded_shapes": {"frames/image": (None, 8, 8, 3)}},
}


@pytest.mark.parametrize("name", BY_LENGTH)
def test_len_holds_in_every_epoch(clips, name):
    batching = sf.Batching(**BY_LENGTH[name])
    dataset = sf.load_numpy(clips, split="train", batch_size=4, batching=batching, transform=JITTER)
    assert [sum(1 for _ in dataset) for _ in range(3)] == [len(dataset)] * 3


@pytest.mark.parametrize("name", ["numpy", slow("tf")])
def test_shards_get_equal_counts(clips, name):
    batching = sf.Batching(bucket_width=2, batch_count_multiple=1)
    arguments = {"split": "train[:17]", "batch_size": 2, "batching": batching, "transform": JITTER}
    shards = [Reader(name)(clips, shard=(i, 2), **arguments) for i in (0, 1)]
    assert len(shards[0]) == len(shards[1])
    assert sorted(ids(shards[0] + shards[1])) == list(range(17))


BUDGET = {
    "batching": sf.Batching(max_pixels=2500),
    "transform": sf.ScaleJitter((16, 16), scale=(0.3, 2)),
    "shuffle": True,
}
VARYING = {
    "budget": BUDGET,
    "buckets": {**BUDGET, "batch_size": 8, "batching": sf.Batching(buckets=4)},
    "static": {**BUDGET, "batching": sf.Batching(max_pixels=2500, buckets=3, static_shapes=True)},
    "objects left": {
        "batch_size": 8,
        "batching": sf.Batching(bucket_width=1),
        "transform": [sf.RandomCrop(6), sf.SanitizeBoxes()],
    },
    "packing": {
        "batch_size": 2,
        "batching": sf.Packing("photo", patch_size=4, tokens=40),
        "shuffle": True,
    },
}


@pytest.fixture(scope="module")
def photos(build):
    """300 photos with boxes, stored from the smallest to the largest."""
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 0.7, (300, 4, 2)).astype(np.float32)
    written = [
        {"id": n, "photo": image(8 + n // 20, 8 + n % 9), "boxes": np.hstack([low, low + 0.3])}
        for n, low in enumerate(corners)
    ]
    boxes = sf.Sequence(tfds.features.BBoxFeature())
    return build({"id": np.int64, "photo": sf.Image(), "boxes": boxes}, written, shards=3)


def real_ids(batch):
    found = to_numpy(batch)
    if isinstance(found["id"], sf.Padded):
        return [int(number) for row in found["id"].unpad() for number in row]
    return ids([found])


@pytest.mark.parametrize("name", VARYING)
def test_counts_are_steady_with_no_filler_and_no_loss(photos, reader, name):
    dataset = reader.load(photos, seed=0, **VARYING[name])
    epochs = [list(map(real_ids, dataset)) for _ in range(6)]
    assert {len(batches) for batches in epochs} == {len(dataset)}
    for batches in epochs:
        assert all(batches)
        assert sorted(itertools.chain(*batches)) == list(range(300))
    assert epochs[0] != epochs[1]


def test_a_steady_count_adds_only_a_few_batches(photos):
    steady = sf.load_numpy(photos, split="train", seed=0, **BUDGET)
    unsteadied = sf.load_numpy(
        photos, split="train", seed=0, **{**BUDGET, "transform": [BUDGET["transform"], dict]}
    )
    counts = [sum(1 for _ in unsteadied) for _ in range(5)]
    assert min(counts) < max(counts) <= len(steady) <= 1.35 * np.mean(counts)
    assert all(batch["photo"].values[..., 0].size <= 2500 for batch in steady)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["budget", slow("packing")])
def test_both_readers_split_alike(photos, name):
    arguments = {**VARYING[name], "shuffle": False, "seed": 1}
    arguments["transform"] = sf.ScaleJitter((12, 12), scale=(0.3, 2))
    graph, numpy = (list(map(real_ids, Reader(x)(photos, **arguments))) for x in ("tf", "numpy"))
    assert graph == numpy


@pytest.mark.parametrize("name", ["budget", "buckets", "packing"])
def test_resuming_among_split_batches_is_exact(photos, name):
    dataset = sf.load_numpy(photos, split="train", seed=0, workers=0, **VARYING[name])
    iterator = iter(dataset)
    batches, states = zip(*((real_ids(x), iterator.get_state()) for x in iterator), strict=True)
    for done in range(max(len(batches) - 24, 1), len(batches)):
        resumed = iter(dataset)
        resumed.set_state(states[done - 1])
        assert tuple(map(real_ids, resumed)) == batches[done:]


@pytest.mark.parametrize("name", [slow("budget"), "packing"])
def test_a_checkpoint_among_split_batches_is_exact(photos, tmp_path, name):
    dataset = sf.load(photos, split="train", seed=0, **VARYING[name])
    iterator = iter(dataset)
    list(itertools.islice(iterator, len(dataset) - 4))
    path = tf.train.Checkpoint(iterator=iterator).save(tmp_path / "state")
    resumed = iter(dataset)
    tf.train.Checkpoint(iterator=resumed).restore(path)
    rest = list(map(real_ids, iterator))
    assert len(rest) == 4 and list(map(real_ids, resumed)) == rest


def test_shards_reach_equal_counts_by_splitting(photos):
    arguments = {**BUDGET, "batching": sf.Batching(max_pixels=2500, batch_count_multiple=1)}
    shards = [Reader("numpy")(photos, shard=(i, 3), **arguments) for i in range(3)]
    assert len(set(map(len, shards))) == 1
    assert all(batch["example_mask"].all() for batches in shards for batch in batches)
    assert sorted(ids(itertools.chain(*shards))) == list(range(300))


@pytest.mark.slow
def test_a_strategys_workers_lose_nothing_to_a_steady_count(photos):
    def of_worker(index):
        dataset = sf.load(photos, split="train", **BUDGET)
        return ids(map(to_numpy, input_ops.auto_shard_dataset(dataset, 2, index)))

    assert sorted(of_worker(0) + of_worker(1)) == list(range(300))


@pytest.mark.parametrize(
    ("options", "function", "reason"),
    [
        ({"remainder": "drop"}, [], "remainder='drop'"),
        ({}, [dict], "a function"),
        ({}, [sf.Filter(bool)], "sf.Filter"),
    ],
    ids=["dropped remainders", "function", "filter"],
)
def test_what_cannot_be_counted_says_why(clips, options, function, reason):
    batching = sf.Batching(buckets=3, batch_count_multiple=1, **options)
    arguments = {"batch_size": 4, "batching": batching, "transform": [*JITTER, *function]}
    with pytest.raises(TypeError, match=reason):
        len(sf.load_numpy(clips, split="train", **arguments))
    with pytest.raises(ValueError, match=f"cannot be counted ahead.*{reason}"):
        sf.load_numpy(clips, split="train", shard=(0, 2), **arguments)
