"""One of two JAX processes, in which Keras trains with `DataParallel` on each reader."""

import os
import sys

import jax
import keras
import numpy as np
import pytest
import steps_log

import tfds_seqfeat as sf


class Noting(keras.Model):
    """Counts, in a weight that all processes share, how often each id has been trained on."""

    def __init__(self, examples):
        super().__init__()
        self.dense = keras.layers.Dense(1)
        self.seen = self.add_weight((examples,), "zeros", trainable=False)

    def call(self, ids, training=False):
        if training:
            self.seen.assign_add(keras.ops.one_hot(ids, self.seen.shape[0]).sum(0))
        return self.dense(ids[:, None] / 100)


def main(data, examples, port, rank):
    jax.distributed.initialize(f"127.0.0.1:{port}", 2, rank)
    keras.utils.set_random_seed(0)
    reading = {"source": data, "split": "train", "batch_size": 4, "shuffle": True}
    with pytest.raises(ValueError, match=r'JAX job has 2 processes.*shard="auto"'):
        sf.load_numpy(**reading)
    for distribution in (None, keras.distribution.DataParallel()):
        keras.distribution.set_distribution(distribution)
        for shard in ((rank, 2), None):
            with pytest.raises(ValueError, match="auto_shard_dataset=False"):
                sf.load(**reading, shard=shard)
    keras.distribution.set_distribution(keras.distribution.DataParallel(auto_shard_dataset=False))
    with pytest.raises(ValueError, match='shard="auto"'):
        sf.load(**reading)
    for load in (sf.load, sf.load_numpy):
        dataset = load(**reading, shard="auto").map(lambda batch: (batch["id"], batch["id"]))
        model = Noting(examples)
        model.compile("sgd", "mse")
        model.fit(dataset, epochs=2, shuffle=False, verbose=0)
        steps_log.note(rank, np.asarray(model.seen.value.addressable_data(0)))


if __name__ == "__main__":
    assert os.environ["KERAS_BACKEND"] == "jax"
    main(sys.argv[1], *map(int, sys.argv[2:]))
