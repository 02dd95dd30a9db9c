"""One worker of a MultiWorkerMirroredStrategy job that trains a Keras model.

Sharded by the strategy, it uses `fit` and resumes at the start of an epoch. With shards of its own,
it has a loop of its own, whose iterator resumes in the middle of an epoch.
"""

import json
import os

import keras
import tensorflow as tf
from job import EPOCHS, RANKS, SAVED_AT, Job

import tfds_seqfeat as sf


class MeanColour(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense = keras.layers.Dense(1)

    def call(self, colours):
        return self.dense(colours)

    def train_step(self, batch):
        frames = batch["frames"]["image"]
        real = batch.get("example_mask", batch["id"] >= 0)
        tf.numpy_function(self.remember, [batch["id"][real], frames.values], [])
        total = tf.reduce_sum(tf.cast(frames.values, tf.float32), (1, 2, 3))
        pixels = tf.reduce_sum(tf.cast(frames.pixel_mask(), tf.float32), (1, 2, 3))
        with tf.GradientTape() as tape:
            errors = (self(total / (255 * pixels[:, None] + 1))[:, 0] - 1) ** 2
            loss = tf.reduce_sum(tf.where(real, errors, 0)) / 8
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss[None]}  # Over several workers, Keras 3 cannot average a scalar.

    def remember(self, ids, pixels):
        self.ids, self.pixels = ids, pixels

    def note(self):
        """Gives what the log keeps of the last step."""
        return self.ids, self.pixels, self.dense.kernel.numpy()


def with_fit(job, strategy, model, epoch, weights):
    log = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda step, logs: job.log(epoch, step + 1, *model.note())
    )
    dataset = sf.load(**job.reading(), seed=0, first_epoch=epoch)
    with strategy.scope():
        model.fit(dataset, callbacks=[log], shuffle=False, verbose=0)
    if epoch == 0:
        model.save_weights(weights)


def with_own_loop(job, strategy, model, epoch, weights):
    reading = job.reading(batch_count_multiple=1)
    batches = iter(sf.load(**reading, shard=(job.rank, RANKS), first_epoch=epoch))
    position, done = tf.train.Checkpoint(batches=batches), 0
    if job.run == "resumed":
        position.read(job.checkpoint).assert_consumed()
        done = SAVED_AT

    # The workers are in different buckets, and would fall out of step if one alone traced again.
    @tf.function(input_signature=[batches.element_spec])
    def train_step(batch):
        strategy.run(model.train_step, (batch,))

    for step, batch in enumerate(batches, done + 1):
        train_step(batch)
        if (epoch, step) == (1, SAVED_AT):
            model.save_weights(weights)
            position.write(job.checkpoint)
        job.log(epoch, step, *model.note())


def main(job):
    task = {"type": "worker", "index": job.rank}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": job.addresses}, "task": task})
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    # Made inside the scope, a Keras 3 model fails in `fit` under this strategy, on any dataset.
    model = MeanColour()
    with strategy.scope():
        model(tf.zeros((1, 3)))
        model.compile(keras.optimizers.SGD(0.1), jit_compile=False)
        model.optimizer.build(model.trainable_weights)
    weights, resumed = f"{job.checkpoint}.weights.h5", job.run == "resumed"
    if resumed:
        model.load_weights(weights)
    train = with_fit if job.sharding == "automatic" else with_own_loop
    for epoch in range(int(resumed), EPOCHS):
        train(job, strategy, model, epoch, weights)


if __name__ == "__main__":
    main(Job())
