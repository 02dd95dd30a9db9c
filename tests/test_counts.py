"""Batches are counted ahead where draws decide the sizes of images, but not their buckets."""

import pytest
from helpers import Reader, ids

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


@pytest.mark.parametrize("name", ["numpy", pytest.param("tf", marks=pytest.mark.slow)])
def test_shards_get_equal_counts(clips, name):
    batching = sf.Batching(bucket_width=2, batch_count_multiple=1)
    arguments = {"split": "train[:17]", "batch_size": 2, "batching": batching, "transform": JITTER}
    shards = [Reader(name)(clips, shard=(i, 2), **arguments) for i in (0, 1)]
    assert len(shards[0]) == len(shards[1])
    assert sorted(ids(shards[0] + shards[1])) == list(range(17))


@pytest.mark.parametrize("options", [{"buckets": 3}, {"bucket_width": 2, "max_pixels": 900}])
def test_buckets_that_go_by_drawn_sizes_are_not_counted(clips, options):
    batching = sf.Batching(**options, batch_count_multiple=1)
    with pytest.raises(ValueError, match="cannot be counted ahead"):
        sf.load_numpy(
            clips, split="train", batch_size=4, batching=batching, transform=JITTER, shard=(0, 2)
        )
