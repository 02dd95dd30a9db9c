"""One worker of a MultiWorkerMirroredStrategy job that trains a Keras model.

It has a loop of its own, since `Model.fit` of Keras 3 fails under that strategy on any dataset.
"""

import json
import os

import keras
import tensorflow as tf
from job import EPOCHS, RANKS, SAVED_AT, Job

import tfds_seqfeat as sf


def main(job):
    task = {"type": "worker", "index": job.rank}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": job.addresses}, "task": task})
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    with strategy.scope():
        model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
        optimizer = keras.optimizers.SGD(0.1)
        optimizer.build(model.trainable_variables)

    def replica_step(batch):
        frames = batch["frames"]["image"]
        real = batch.get("example_mask", batch["id"] >= 0)
        total = tf.reduce_sum(tf.cast(frames.values, tf.float32), (1, 2, 3))
        pixels = tf.reduce_sum(tf.cast(frames.pixel_mask(), tf.float32), (1, 2, 3))
        with tf.GradientTape() as tape:
            errors = (model(total / (255 * pixels[:, None] + 1))[:, 0] - 1) ** 2
            loss = tf.reduce_sum(tf.where(real, errors, 0)) / 8
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return batch["id"][real], frames.values

    def train(batches, epoch, done):
        """Yields each step's number once it is taken."""

        # Workers are in different buckets, and would lose step if one alone traced again.
        @tf.function(input_signature=[batches.element_spec])
        def train_step(batch):
            return strategy.experimental_local_results(strategy.run(replica_step, (batch,)))[0]

        for step, batch in enumerate(batches, done + 1):
            job.log(epoch, step, *train_step(batch), model.weights[0].numpy())
            yield step

    weights, resumed = f"{job.checkpoint}.weights.h5", job.run == "resumed"
    if resumed:
        model.load_weights(weights)
    for epoch in range(int(resumed), EPOCHS):
        if job.sharding == "automatic":  # A strategy's iterator cannot be saved.
            dataset = sf.load(**job.reading(), seed=0, first_epoch=epoch)
            for _ in train(strategy.experimental_distribute_dataset(dataset), epoch, 0):
                pass
            if epoch == 0:
                model.save_weights(weights)
            continue
        reading = job.reading(batch_count_multiple=1)
        batches = iter(sf.load(**reading, shard=(job.rank, RANKS), first_epoch=epoch))
        position = tf.train.Checkpoint(batches=batches)
        if resumed:
            position.read(job.checkpoint).assert_consumed()
        for step in train(batches, epoch, SAVED_AT * resumed):
            if (epoch, step) == (1, SAVED_AT):
                model.save_weights(weights)
                position.write(job.checkpoint)


if __name__ == "__main__":
    main(Job())
