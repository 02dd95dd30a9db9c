"""Each sample of `sf.Windows` comes once, over shards, workers and a resume."""

import itertools
import json

import numpy as np
import pytest
import tensorflow as tf
from helpers import Reader, assert_same
from tensorflow.python.distribute import input_ops
from window_data import EVERY, LENGTHS, PAIRS, TIMES, later, names

import tfds_seqfeat as sf

NUMPY, TF = Reader("numpy"), Reader("tf")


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
