"""`sf.Windows`: each sample equals plain indexing of its episode, and comes once."""

import collections
import itertools
import json

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
import tree
from helpers import Reader, assert_same, image, to_numpy, unbatched
from tensorflow.python.distribute import input_ops

import tfds_seqfeat as sf

NUMPY, TF = Reader("numpy"), Reader("tf")
LENGTHS = [0, 5, 1, 9, 0, 0, 3, 12, 2, 7, 4, 0]
EVERY = [(n, t) for n, length in enumerate(LENGTHS) for t in range(length)]
FEATURES = {
    "id": np.int64,
    "tags": sf.Sequence(np.int32),
    "steps": sf.Sequence(
        {"seen": {"image": sf.Image()}, "time": np.int32, "words": sf.Sequence(np.str_)}
    ),
}
EPISODES = [
    {
        "id": n,
        "tags": list(range(n % 3)),
        "steps": {
            "seen": {"image": [image(4 + t % 3, 4 + n, seed=20 * n + t) for t in range(length)]},
            "time": list(range(length)),
            "words": [[b"%d.%d" % (n, t)] * ((n + t) % 4) for t in range(length)],
        },
    }
    for n, length in enumerate(LENGTHS)
]
PAIRS = sf.Windows("steps", [-1, 0])
# For tests of order, which need no image and so trace faster.
TIMES = tfds.decode.PartialDecoding({"id": True, "steps": {"time"}})


@pytest.fixture(scope="module")
def stored(build):
    formats = ["tfrecord", "array_record", "parquet"]
    return {name: build(FEATURES, EPISODES, shards=3, file_format=name) for name in formats}


@pytest.fixture
def episodes(stored):
    return stored["tfrecord"]


@pytest.fixture(params=["index", "array_record", "parquet", "unwritable cache"])
def anyhow(request, stored, tmp_path, monkeypatch):
    """The episodes, read through the index or for each reason that there can be none."""
    if request.param == "unwritable cache":
        (tmp_path / "file").touch()
        monkeypatch.setenv("TFDS_SEQFEAT_CACHE", str(tmp_path / "file" / "cache"))
    return stored.get(request.param, stored["tfrecord"])


def names(batches):
    return [
        (int(n), int(t))
        for batch in map(to_numpy, batches)
        for n, t in zip(batch["id"], batch["window_index"], strict=True)
    ]


def indexed(node, anchor, offsets):
    """Offsets are a list, a dict that follows the nesting, or None for the anchor's element."""
    if isinstance(node, dict):
        return {
            key: indexed(child, anchor, offsets.get(key) if isinstance(offsets, dict) else offsets)
            for key, child in node.items()
        }
    if offsets is None:
        return node[anchor]
    return [node[min(max(anchor + n, 0), len(node) - 1)] for n in offsets]


def mask(length, anchor, offsets):
    if isinstance(offsets, dict):
        return {key: mask(length, anchor, each) for key, each in offsets.items()}
    return np.array([0 <= anchor + n < length for n in offsets])


def by_indexing(offsets=None, stride=1, edge="repeat", episodes=EPISODES):
    samples = []
    for episode in episodes:
        length = len(episode["steps"]["time"])
        for t in range(0, length, stride):
            masks = {"window_mask": mask(length, t, offsets)} if offsets else {}
            if edge == "repeat" or all(map(np.all, tree.flatten(masks))):
                steps = indexed(episode["steps"], t, offsets)
                samples.append({**episode, "steps": steps, "window_index": t, **masks})
    return samples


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


def later(example):
    times = example["steps"]["time"]
    times = times._replace(values=times.values + 100) if hasattr(times, "sizes") else times + 100
    return {**example, "steps": {**example["steps"], "time": times}}


@pytest.mark.parametrize(
    ("name", "decode"), [("tf", (False, True)), ("numpy", (False, True)), ("numpy", (True, False))]
)
def test_steps_before_see_episodes_and_steps_after_see_samples(episodes, name, decode):
    steps = [
        sf.Clip(6, fields="steps"),
        sf.Filter(lambda episode: episode["steps"]["time"].lengths[0] != 5),
        sf.Map(later, decode=decode[0]),
        PAIRS,
        sf.Filter(lambda sample: sample["window_index"] != 1),
        sf.Map(later, decode=decode[1]),
        sf.Clip(1, fields=["tags", "steps/words"]),
    ]
    changed = []
    for episode in (x for x in EPISODES if LENGTHS[x["id"]] != 5):
        old = episode["steps"]
        new = {
            "seen": {"image": old["seen"]["image"][:6]},
            "time": [t + 200 for t in old["time"][:6]],
            "words": [words[:1] for words in old["words"][:6]],
        }
        changed.append({**episode, "tags": episode["tags"][:1], "steps": new})
    expected = [x for x in by_indexing([-1, 0], episodes=changed) if x["window_index"] != 1]
    assert_same(unbatched(Reader(name)(episodes, batch_size=5, transform=steps)), expected)


def test_a_clip_before_windows_shortens_the_episode(anyhow):
    steps = [sf.Clip(3, stride=2, start="random", fields="steps"), PAIRS]
    dataset = NUMPY.load(anyhow, batch_size=1, transform=steps, shuffle=True, seed=1)
    found = unbatched(dataset)
    assert len(found) == sum(min(-(-length // 2), 3) for length in LENGTHS)
    starts = {(x["id"], x["steps"]["time"][1] - 2 * x["window_index"]) for x in found}
    assert len(starts) == np.count_nonzero(LENGTHS) and any(start for _, start in starts)


def test_a_function_that_draws_runs_once_for_each_episode_and_pass(episodes):
    calls = []

    def note(episode, rng):
        calls.append(int(episode["id"]))
        return episode

    steps = [sf.Map(note, decode=False, random=True), PAIRS]
    dataset = NUMPY.load(episodes, batch_size=4, transform=steps, shuffle=True, epochs=2)
    calls.clear()
    assert sorted(names(dataset)) == sorted(EVERY * 2)
    assert sorted(calls) == sorted([*range(12)] * 2)
    with pytest.raises(TypeError, match="not known ahead"):
        len(dataset)


def test_geometry_is_drawn_for_each_sample_and_shared_by_its_frames(episodes):
    steps = [sf.Windows("steps", [0, 0]), sf.CenterCrop((4, 4)), sf.RandomFlip()]
    flips = set()
    for x in unbatched(NUMPY(episodes, batch_size=16, transform=steps, seed=0)):
        whole = EPISODES[x["id"]]["steps"]["seen"]["image"][x["window_index"]]
        top, left = (round((side - 4) / 2) for side in whole.shape[:2])
        middle, (first, second) = whole[top:, left:][:4, :4], x["steps"]["seen"]["image"]
        flipped = not np.array_equal(first, middle)
        assert_same([first, second], [middle[:, ::-1] if flipped else middle] * 2)
        flips.add((x["id"], flipped))
    assert {(7, False), (7, True)} <= flips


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
    ],
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        sf.Windows("steps", **options)


def load(reader, source, before=(), **arguments):
    defaults = {"batch_size": 4, "decoders": TIMES, "shuffle": True, "seed": 0}
    return reader.load(source, transform=[*before, PAIRS], **{**defaults, **arguments})


@pytest.mark.parametrize("shuffle", [False, True, 8])
def test_each_sample_comes_once_over_shards(anyhow, shuffle):
    shards = [load(NUMPY, anyhow, batch_size=1, shuffle=shuffle, shard=(i, 5)) for i in range(5)]
    found = list(map(names, shards))
    assert sorted(itertools.chain(*found)) == EVERY
    assert list(map(len, shards)) == list(map(len, found)) == [8, 9, 8, 9, 9]


def test_shards_after_a_function_that_changes_lengths(episodes):
    def doubled(episode):
        return {**episode, "steps": {"time": [*episode["steps"]["time"].unpad()] * 2}}

    found = [x for i in range(3) for x in names(load(NUMPY, episodes, [doubled], shard=(i, 3)))]
    assert sorted(found) == [(n, t) for n, length in enumerate(LENGTHS) for t in range(2 * length)]


def test_a_shard_of_the_graph_and_automatic_sharding(episodes):
    dataset = load(TF, episodes, batch_size=1, shard=(1, 3), shuffle=8)
    assert sorted(names(dataset)) == EVERY[14:28] and dataset.cardinality() == 14
    dataset = load(TF, episodes, seed=None)
    first, second = (names(input_ops.auto_shard_dataset(dataset, 2, i)) for i in (0, 1))
    assert sorted(first + second) == EVERY and abs(len(first) - len(second)) <= 1


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("pooled", [False, True])
def test_forked_workers(episodes, pooled):
    torch = pytest.importorskip("torch")
    before, batching = [sf.Map(later)] * pooled, sf.Batching(buckets=2)
    dataset = load(NUMPY, episodes, before, shuffle=8, batching=batching, decoders=None)
    loader = torch.utils.data.DataLoader(
        dataset, None, num_workers=2, multiprocessing_context="fork", collate_fn=lambda x: x
    )
    assert sorted(names(loader)) == EVERY


@pytest.mark.parametrize(
    "arguments",
    [
        {"epochs": 2},
        {"epochs": None, "shuffle": 8, "shard": (1, 2)},
        {"shuffle": 8, "decoders": None, "batching": sf.Batching(buckets=3)},
    ],
    ids=["two epochs", "endless", "buckets"],
)
def test_resuming_from_a_state_is_exact(anyhow, arguments):
    iterator, states, batches = iter(load(NUMPY, anyhow, **arguments)), [], []
    for batch in itertools.islice(iterator, 22):
        batches.append(batch)
        states.append(json.dumps(iterator.get_state()))
    assert len(batches) > 10
    dataset = load(NUMPY, anyhow, **arguments)
    for done in range(1, len(batches), 5):
        resumed = iter(dataset)
        resumed.set_state(json.loads(states[done - 1]))
        assert_same(list(itertools.islice(resumed, 22 - done)), batches[done:])


@pytest.mark.parametrize(("name", "epochs"), [("tfrecord", None), ("parquet", 2)])
def test_resuming_from_a_checkpoint_is_exact(stored, tmp_path, name, epochs):
    dataset = load(TF, stored[name], shuffle=8, epochs=epochs)
    first, second = iter(dataset), iter(dataset)
    head = names(itertools.islice(first, 5))
    saved = tf.train.Checkpoint(iterator=first).save(tmp_path / "state")
    tf.train.Checkpoint(iterator=second).restore(saved)
    rest = names(itertools.islice(second, 17))
    assert rest == names(itertools.islice(first, 17))
    one, two = (head + rest)[:43], (head + rest)[43:86]
    assert sorted(one) == sorted(two) == EVERY and EVERY != one != two


def test_the_index_shuffles_uniformly_and_a_pool_only_within_itself(stored):
    def positions(source, epochs):
        found = names(load(NUMPY, source, batch_size=43, shuffle=8, epochs=epochs))
        return np.reshape([EVERY.index(name) for name in found], (epochs, 43)).argsort(1)

    def gap(places):
        """The mean distance between two neighbours of one episode: 44 / 3 if uniform."""
        return np.abs(np.diff(places[:, EVERY.index((7, 0)) :][:, :12])).mean()

    places = positions(stored["tfrecord"], 50)
    assert abs(gap(places) - 44 / 3) < 1.5
    assert np.abs(places.mean(0) - 21).max() < 7
    assert 2 < gap(positions(stored["parquet"], 10)) < 10


@pytest.fixture(scope="module")
def counted(build):
    """Builds episodes of given lengths. Step n of episode e has the number 100 e + n."""

    def episodes(lengths):
        steps = sf.Sequence({"image": sf.Image(), "number": np.int32})
        written = [
            {
                "steps": {
                    "image": [image(1, n + 1) for n in range(length)],
                    "number": [100 * e + n for n in range(length)],
                }
            }
            for e, length in enumerate(lengths)
        ]
        return build({"steps": steps}, written)

    return episodes


@pytest.mark.parametrize("before", [[], [sf.Clip(9, start="random")]])
def test_hosts_with_different_seeds_share_no_drawn_sample(counted, before):
    builder = counted([5, 1, 0, 19, 12, 3, 17, 2, 20, 4, 30, 1, 1, 16])
    steps = [*before, sf.Windows("steps", limit=None if before else 9)]
    for hosts in range(2, 17):
        shards = [
            [
                int(x["steps"]["number"])
                for x in sf.load_numpy(
                    builder, split="train", transform=steps, shard=(n, hosts), seed=n
                )
            ]
            for n in range(hosts)
        ]
        found = [number for shard in shards for number in shard]
        assert len(found) == len(set(found)) == 71
        assert np.ptp(list(map(len, shards))) <= 9


def test_relabelling_episodes_of_one_length_windows_every_leaf(counted, reader):
    def relabel(episode):
        steps = episode["steps"]
        return {"steps": {"image": steps["image"][1:], "previous": steps["number"].values[:-1]}}

    steps = [sf.Map(relabel, decode=False), sf.Windows("steps", [0, 1])]
    (batch,) = reader(counted([3, 3]), batch_size=8, transform=steps)
    assert batch["steps"]["previous"].tolist() == [[0, 1], [1, 1], [100, 101], [101, 101]]
    assert batch["steps"]["image"].sizes[..., 1].tolist() == [[2, 3], [3, 3]] * 2


def test_a_renamed_sequence_of_one_length_is_still_summarised_by_element(counted):
    source = sf.Source(counted([3, 3]), transform=lambda e: {"n": e["steps"]["number"].values * 2})
    found = sf.statistics(source, split="train", fields="n")["n"]
    assert (found["count"], found["mean"].tolist()) == (6, 102)
