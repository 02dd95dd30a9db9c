"""`sf.Windows`: each sample equals plain indexing of its episode."""

import collections
import itertools

import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, image, to_numpy, unbatched
from window_data import (
    EPISODES,
    EVERY,
    LENGTHS,
    PAIRS,
    TIMES,
    by_indexing,
    indexed,
    later,
    mask,
    names,
)

import tfds_seqfeat as sf

NUMPY, TF = Reader("numpy"), Reader("tf")


def test_every_window_of_real_robot_episodes(real_data, reader):
    source = real_data / "bridge_dataset/1.0.0"
    whole = unbatched(NUMPY(source, batch_size=25))
    offsets = {"observation": [-1, 0], "action": [0, 1, 2, 3]}
    steps = [sf.Windows("steps", offsets, goal="observation/image_0", goal_at="last")]
    expected = [
        {
            "episode_metadata": episode["episode_metadata"],
            "steps": indexed(episode["steps"], t, offsets),
            "window_index": t,
            "window_mask": mask(length, t, offsets),
            "goal": {"observation": {"image_0": episode["steps"]["observation"]["image_0"][-1]}},
            "goal_index": length - 1,
        }
        for episode in whole
        for length in [len(episode["steps"]["action"])]
        for t in range(length)
    ]
    assert len(expected) > 200
    assert_same(unbatched(reader(source, batch_size=50, transform=steps)), expected)


@pytest.mark.parametrize(
    "offsets", [None, [0], [-2, 0, 3], [4, 4, -1], {"seen": [-1, 0], "words": [1, 2, 3]}]
)
def test_samples_equal_plain_indexing(stored, offsets):
    for stride, edge, name in [
        *itertools.product([1, 3], ["repeat", "drop"], ["tfrecord"]),
        (2, "drop", "parquet"),
    ]:
        steps = [sf.Windows("steps", offsets, stride=stride, edge=edge)]
        dataset = NUMPY.load(stored[name], batch_size=7, transform=steps)
        batches = list(dataset)
        assert_same(unbatched(batches), by_indexing(offsets, stride, edge))
        assert len(dataset) == len(batches)


@pytest.mark.slow
def test_the_graph_gives_the_same_batches_and_rebatches_them(episodes):
    offsets = {"seen": [-1, 0], "words": [0, 1, 2]}
    steps = [sf.Windows("steps", offsets, stride=2, edge="drop", goal=["seen", "words"], limit=3)]
    dataset = TF.load(episodes, batch_size=4, transform=steps, seed=3).cache()  # Keeps the draws.
    batches = list(map(to_numpy, dataset))
    assert_same(batches, NUMPY(episodes, batch_size=4, transform=steps, seed=3))
    assert dataset.cardinality() == len(batches)
    images, words = batches[0]["steps"]["seen"]["image"], batches[0]["steps"]["words"]
    assert images.lengths == () and images.sizes.shape == (4, 2, 2)
    assert [lengths.shape for lengths in words.lengths] == [(4, 3)]
    assert_same(
        list(map(to_numpy, sf.rebatch(dataset, 3))),
        NUMPY(episodes, batch_size=3, transform=steps, seed=3),
    )


def test_goals_are_drawn_from_the_anchor_to_the_end(episodes):
    steps = [sf.Windows("steps", goal=["seen/image", "words"])]
    drawn = collections.defaultdict(set)
    for x in unbatched(NUMPY(episodes, batch_size=43, transform=steps, epochs=20, seed=0)):
        goal = indexed(EPISODES[x["id"]]["steps"], x["goal_index"], None)
        assert_same(x["goal"], {"seen": goal["seen"], "words": goal["words"]})
        drawn[x["id"], x["window_index"]].add(x["goal_index"])
    assert all(goals <= set(range(t, LENGTHS[n])) for (n, t), goals in drawn.items())
    assert all(drawn[6, t] == set(range(t, 3)) for t in range(3))


def test_a_limit_draws_distinct_anchors_anew_in_each_epoch(anyhow):
    steps, counts = [sf.Windows("steps", limit=4)], [min(length, 4) for length in LENGTHS]
    batches = NUMPY(
        anyhow, batch_size=sum(counts), transform=steps, decoders=TIMES, epochs=25, seed=0
    )
    for found in (set(names([batch])) for batch in batches):
        assert np.bincount([n for n, _ in found], minlength=12).tolist() == counts
    assert sorted(set(names(batches))) == EVERY


def test_each_word_is_a_sample(build, reader):
    features = {"id": np.int64, "words": sf.Sequence(sf.Sequence(sf.Image()))}
    lines = [[[image(2 + i, 3, seed=n)] * i for i in range(n)] for n in range(5)]
    builder = build(features, [{"id": n, "words": words} for n, words in enumerate(lines)])
    found = [x["words"].unpad() for x in reader(builder, transform=sf.Windows("words"))]
    assert_same(found, [word for words in lines for word in words])


def test_padded_batch_takes_samples_with_a_window_axis(episodes):
    arguments = {
        "transform": [PAIRS],
        "decoders": tfds.decode.PartialDecoding({"steps": {"words"}}),
    }
    batching = sf.Batching(bucket_width=2, pad_to_multiple=2)
    found = sf.padded_batch(TF.load(episodes, **arguments), 5, batching)
    expected = NUMPY(episodes, batch_size=5, batching=batching, **arguments)
    assert_same(list(map(to_numpy, found)), expected)


def in_order(samples):
    return sorted(samples, key=lambda x: (x["id"], x["window_index"]))


@pytest.mark.parametrize(
    ("name", "batching"),
    [
        ("tf", sf.Batching(buckets=3, static_shapes=True)),
        ("numpy", sf.Batching(buckets=3, static_shapes=True)),
        ("numpy", sf.Batching(max_pixels=400, pad_to_multiple=4)),
        ("numpy", sf.Batching(bucket_width=2, batch_count_multiple=3)),
    ],
)
def test_batching_options(episodes, name, batching):
    arguments = {"batch_size": 4, "batching": batching, "transform": [PAIRS], "shuffle": True}
    batches = Reader(name)(episodes, **arguments)
    assert_same(in_order(unbatched(batches)), by_indexing([-1, 0]))
    images = [batch["steps"]["seen"]["image"].values for batch in batches]
    assert not batching.static_shapes or len({x.shape for x in images}) <= 3
    largest = sf.largest_batch(episodes, split="train", numpy=True, **arguments)
    largest = largest["steps"]["seen"]["image"]
    assert largest.values.shape[1] == 2 and largest.lengths == ()
    assert largest.values.size >= max(x.size for x in images)


def test_packing(episodes, reader):
    packing = sf.Packing("steps/seen/image", patch_size=4, tokens=64)
    found = {}
    for batch in reader(episodes, batch_size=2, batching=packing, transform=[PAIRS]):
        members = (batch["id"].unpad(), batch["window_index"].unpad())
        for row in zip(*members, batch["steps"]["seen"]["image"].unpack(), strict=True):
            found.update({(n, t): images for n, t, images in zip(*row, strict=True)})
    assert len(found) == len(EVERY)
    expected = [x["steps"]["seen"]["image"] for x in by_indexing([-1, 0])]
    assert_same([found[name] for name in EVERY], expected)


def test_show_draws_each_frame_of_a_window(episodes):
    short, long = (
        sf.show(episodes, transform=[sf.Windows("steps", range(count))]) for count in (2, 12)
    )
    assert long.width > short.width
    assert sf.show(episodes, transform=[PAIRS], fields=["steps/words", "steps/time"]).width


def test_only_the_frames_that_samples_name_are_decoded(build, reader):
    class Raw(sf.Image):
        def encode_example(self, data):
            return data

    good = sf.Image().encode_example(image(6, 6))
    frames = [good, good[:-9], good, good[:-9]]
    builder = build({"frames": sf.Sequence(Raw())}, [{"frames": frames}])
    found = reader(builder, transform=[sf.Windows("frames", [-2, 0], stride=2)])
    assert_same([x["frames"].values for x in found], [np.stack([image(6, 6)] * 2)] * 2)
    with pytest.raises(NUMPY.error):
        NUMPY(builder, transform=[sf.Windows("frames")])


def uneven(_):
    return {"steps": {"a": [1, 2], "b": [1, 2, 3]}}


FAR = sf.Windows("steps", [-5, 8], edge="drop")


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([FAR], "offsets from -5 to 8 need 14 elements, but the longest sequence has 12"),
        ([sf.Map(later, decode=False), FAR], "need 14 elements, but the longest sequence has 12"),
        ([sf.Windows("steps", {"tags": [0]})], "'tags' is not a path inside .* whose 3 leaves"),
        ([sf.Windows("steps", goal="id")], "goal: 'id' is not a path inside"),
        ([sf.Windows("steps/words")], "outermost sequence"),
        ([sf.Windows("id")], "'id' is not a sequence"),
        ([PAIRS, sf.Windows("tags")], "at most one"),
        ([uneven, PAIRS], r"steps/a has\D+2\D+elements and steps/b has\D+3"),
    ],
)
def test_refusals(episodes, steps, message):
    with pytest.raises(ValueError, match=message):
        NUMPY.load(episodes, batch_size=2, transform=steps)


def test_a_split_of_empty_episodes_is_refused(episodes, reader):
    with pytest.raises(ValueError, match="every sequence is empty"):
        reader.load(episodes, split="train[4:6]", transform=[PAIRS])


@pytest.mark.parametrize(
    "options",
    [
        {"offsets": []},
        {"offsets": [0.5]},
        {"offsets": {}},
        {"stride": 0},
        {"limit": 0},
        {"edge": 1},
        {"anchors": 1},
        {"goal_at": "first"},
    ],
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        sf.Windows("steps", **options)
