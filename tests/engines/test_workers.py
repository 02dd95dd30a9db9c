"""Each example comes once, over worker processes and across a resume, whatever a function draws.

Spawned workers import this module, so it imports neither TensorFlow nor PyTorch at the top.
"""

import dataclasses
import itertools
import json
import os
import pathlib
import pickle

import grain
import numpy as np
import pytest
from helpers import assert_same, ids, image, slow, sweep

import tfds_seqfeat as sf

EVERY = list(range(200))
BATCHINGS = {
    "buckets": {"batch_size": 8, "batching": sf.Batching(buckets=4)},
    "max_pixels": {"batching": sf.Batching(max_pixels=1500)},
    "bucket_width": {"batch_size": 8, "batching": sf.Batching(bucket_width=5)},
}


@pytest.fixture(scope="module")
def videos(build):
    """200 examples of 20 frames."""
    frames = [image(4, 4, seed=n) for n in range(20)]
    features = {"id": np.int64, "frames": sf.Sequence(sf.Image())}
    return build(features, [{"id": n, "frames": frames} for n in EVERY], shards=4)


def cut(example, length):
    values, _, sizes = example["frames"]
    return {**example, "frames": sf.Padded(values[:length], (np.int32(length),), sizes[:length])}


def jitter(example):
    return cut(example, np.random.randint(2, 21))


def seeded_jitter(example, rng):
    return cut(example, rng.integers(2, 21))


@dataclasses.dataclass
class LoggedJitter:
    """Notes each call in a file, which all processes share."""

    path: pathlib.Path

    def __call__(self, example):
        with self.path.open("a") as log:
            log.write(f"{os.getpid()} {example['id']}\n")
        return jitter(example)

    def take_calls(self):
        """The processes that called since the last time, and the sorted ids that they gave."""
        self.path.touch()
        calls = [tuple(map(int, line.split())) for line in self.path.read_text().splitlines()]
        self.path.unlink()
        return {process for process, _ in calls}, sorted(number for _, number in calls)


@pytest.fixture
def data_loader():
    torch = pytest.importorskip("torch")
    return lambda dataset, count: torch.utils.data.DataLoader(dataset, None, num_workers=count)


def mp_prefetch(dataset, processes):
    return dataset.mp_prefetch(grain.MultiprocessingOptions(num_workers=processes))


def saved(iterator):
    return json.loads(json.dumps(iterator.get_state()))


@pytest.mark.parametrize("name", sweep(BATCHINGS, quick=["buckets"]))
def test_global_randomness_in_a_data_loader_gives_each_example_once(videos, data_loader, name):
    dataset = sf.load_numpy(videos, split="train", transform=jitter, **BATCHINGS[name])
    assert sorted(ids(data_loader(dataset, 2))) == EVERY


@pytest.mark.slow
def test_global_randomness_in_grains_processes_gives_each_example_once(videos, tmp_path):
    function = LoggedJitter(tmp_path / "calls")
    dataset = sf.load_numpy(
        videos, split="train", transform=function, shuffle=True, seed=0, **BATCHINGS["max_pixels"]
    )
    function.take_calls()
    assert sorted(ids(mp_prefetch(dataset, 2))) == EVERY
    assert function.take_calls()[1] == EVERY


@pytest.mark.parametrize("processes", [0, slow(4)])
@pytest.mark.parametrize("batching", [None, sf.Batching(buckets=4)], ids=["plain", "buckets"])
def test_a_function_runs_once_for_each_example_and_epoch(
    videos, data_loader, tmp_path, batching, processes
):
    function = LoggedJitter(tmp_path / "calls")
    dataset = sf.load_numpy(
        videos, split="train", batch_size=8, batching=batching, transform=function, epochs=2
    )
    callers, numbers = function.take_calls()
    assert callers <= {os.getpid()}
    assert len(numbers) <= 64 + 16 + 200  # Its trials, those that run twice, and the survey.
    found = ids(data_loader(dataset, processes) if processes else dataset)
    assert function.take_calls()[1] == sorted(EVERY * 2)
    assert sorted(found) == sorted(EVERY * 2)


@pytest.mark.slow
def test_a_function_in_the_graph_runs_once_for_each_example(videos):
    import tensorflow as tf

    calls = []

    def draw(number):
        calls.append(int(number))
        return np.int32(np.random.randint(2, 21))

    def graph_jitter(example):
        length = tf.ensure_shape(tf.numpy_function(draw, [example["id"]], tf.int32), [])
        return {**example, "frames": example["frames"].values[:length]}

    dataset = sf.load(videos, split="train", transform=graph_jitter, **BATCHINGS["buckets"])
    assert len(calls) <= 64 + 200
    calls.clear()
    assert sorted(ids(dataset.as_numpy_iterator())) == EVERY
    assert sorted(calls) == EVERY


@pytest.mark.slow
def test_grains_processes_agree_on_an_unseeded_shuffle(videos):
    dataset = sf.load_numpy(videos, split="train[:48]", batch_size=4, shuffle=True)
    prefetched = mp_prefetch(dataset, 2)
    first, second = ids(prefetched), ids(prefetched)
    assert sorted(first) == sorted(second) == list(range(48))
    assert first != second


def test_a_random_map_draws_alike_in_any_process(videos, data_loader):
    def lengths(processes):
        step = sf.Map(seeded_jitter, random=True)
        dataset = sf.load_numpy(
            videos, split="train", transform=step, shuffle=True, seed=0, **BATCHINGS["buckets"]
        )
        return sorted(
            pair
            for batch in data_loader(dataset, processes)
            for pair in zip(batch["id"].tolist(), batch["frames"].lengths[0].tolist(), strict=True)
        )

    alone = lengths(0)
    assert len({length for _, length in alone}) > 10
    assert lengths(2) == alone


@pytest.mark.parametrize("done", [1, 9, 20])
def test_resuming_under_global_randomness_gives_each_example_once(videos, done):
    arguments = {"split": "train", "transform": jitter, "shuffle": True, **BATCHINGS["buckets"]}
    iterator = iter(sf.load_numpy(videos, **arguments))
    before = ids(itertools.islice(iterator, done))
    # Another load surveys other lengths, so it may choose other buckets.
    resumed = iter(sf.load_numpy(videos, **arguments))
    resumed.set_state(saved(iterator))
    assert sorted(before + ids(resumed)) == EVERY


def test_resuming_a_random_map_gives_the_very_same_batches(videos):
    def iterate():
        step = sf.Map(seeded_jitter, random=True)
        arguments = {"shuffle": True, "seed": 3, "epochs": 2, **BATCHINGS["buckets"]}
        return iter(sf.load_numpy(videos, split="train", transform=step, **arguments))

    iterator, batches, states = iterate(), [], []
    for batch in iterator:
        batches.append(batch)
        states.append(saved(iterator))
    assert sorted(ids(batches)) == sorted(EVERY * 2)
    for done in (1, 11, len(batches) // 2 + 3, len(batches) - 1):
        resumed = iterate()
        resumed.set_state(states[done - 1])
        assert_same(list(resumed), batches[done:])


def test_state_of_another_dataset_with_the_same_shard_sizes_is_refused(build):
    one, other = (
        build({"id": np.int64}, [{"id": first + n} for n in range(20)], shards=2)
        for first in (100, 1_000_000)
    )
    iterator = iter(sf.load_numpy(one, split="train", batch_size=4))
    next(iterator)
    with pytest.raises(ValueError, match="not of this pipeline"):
        iter(sf.load_numpy(other, split="train", batch_size=4)).set_state(saved(iterator))


def test_state_of_other_steps_is_refused(clips):
    two, three = (
        iter(sf.load_numpy(clips, split="train", batch_size=4, transform=sf.Clip(length)))
        for length in (2, 3)
    )
    with pytest.raises(ValueError, match="not of this pipeline"):
        three.set_state(saved(two))


@pytest.mark.parametrize(
    "arguments",
    [{}, {"batching": sf.Batching(buckets=3)}, {"transform": dict}],
    ids=["plain", "buckets", "function"],
)
def test_a_pickled_copy_accepts_the_state(clips, arguments):
    dataset = sf.load_numpy(clips, split="train", batch_size=4, shuffle=True, **arguments)
    iterator = iter(dataset)
    next(iterator)
    resumed = iter(pickle.loads(pickle.dumps(dataset)))
    resumed.set_state(saved(iterator))
    rest = list(iterator)
    assert len(ids(rest)) == 56
    assert_same(list(resumed), rest)


def test_mask_of_a_text_leaf_after_a_data_loader(build, data_loader):
    written = [{"words": ["a", "b", "c"]}, {"words": []}, {"words": ["d"]}]
    builder = build({"words": sf.Sequence(np.str_)}, written)
    (batch,) = data_loader(sf.load_numpy(builder, split="train", batch_size=3), 0)
    expected = [[True, True, True], [False, False, False], [True, False, False]]
    assert batch["words"].mask().tolist() == expected
    assert batch["words"].pixel_mask().tolist() == expected
