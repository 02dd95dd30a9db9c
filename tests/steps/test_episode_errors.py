"""An error in a function before `sf.Windows` names its episode."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

import tfds_seqfeat as sf
from tfds_seqfeat.pipeline.trials import spread_over

PAIRS = sf.Windows("steps", [-1, 0])


@pytest.fixture(scope="module")
def many(build):
    """It has more episodes than a function is tried on."""
    written = [{"id": n, "steps": [{"time": 0}]} for n in range(200)]
    features = {"id": np.int64, "steps": tfds.features.Dataset({"time": np.int32})}
    return build(features, written, shards=3)


def note_for(source, split, wanted):
    """Gives the words that name the episode with this id."""
    config = tfds.ReadConfig(add_tfds_id=True)
    stored = list(sf.load_numpy(source, split=split, read_config=config))
    place = [int(episode["id"]) for episode in stored].index(wanted)
    return f"episode {place} of the split, .* is {stored[place]['tfds_id'].decode()}"


@pytest.mark.parametrize("tried", [True, False], ids=["in a trial", "later"])
@pytest.mark.parametrize("kind", ["filter", "map", "pooled"])
def test_an_error_in_a_function_names_the_episode(many, kind, tried):
    split = "train[30:]"
    ids = [int(episode["id"]) for episode in sf.load_numpy(many, split=split)]
    in_trials = set(spread_over(len(ids)).tolist())
    faulty = ids[max(in_trials if tried else set(range(len(ids))) - in_trials)]

    def checked(episode):
        if episode["id"] == faulty:
            raise KeyError("instruction")
        return True if kind == "filter" else episode

    failing = sf.Filter(checked) if kind == "filter" else sf.Map(checked, decode=kind == "pooled")
    others = sf.Filter(lambda episode: episode["id"] != ids[7])
    steps = [others, failing, PAIRS]
    with pytest.raises(KeyError, match=note_for(many, split, faulty)):
        list(sf.load_numpy(many, split=split, transform=steps, shuffle=True, seed=3))


def test_a_failed_assertion_in_a_graph_names_the_episode(many):
    def checked(episode):
        with tf.control_dependencies([tf.debugging.Assert(episode["id"] != 77, ["no label"])]):
            return episode["id"] >= 0

    with pytest.raises(tf.errors.InvalidArgumentError, match=note_for(many, "train", 77)):
        sf.load(many, split="train", batch_size=4, transform=[sf.Filter(checked), PAIRS])
