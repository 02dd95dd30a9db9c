"""Robot timesteps into JAX, for behaviour cloning: python episodes_jax.py [RLDS_DIRECTORY]

The steps need `action` and `observation/image_0`, as in Bridge. With no dataset, this makes one up.
"""

import sys
import tempfile

import jax
import numpy as np
import tensorflow_datasets as tfds

import tfds_seqfeat as sf


class MadeUp(tfds.core.GeneratorBasedBuilder, skip_registration=True):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        step = {
            "observation": {"image_0": sf.Image(shape=(16, 16, 3))},
            "action": tfds.features.Tensor(shape=(3,), dtype=np.float32),
        }
        features = tfds.features.FeaturesDict({"steps": tfds.features.Dataset(step)})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        rng = np.random.default_rng(0)
        for key in range(32):
            colours = rng.integers(0, 256, (rng.integers(2, 12), 3), np.uint8)
            images = {"image_0": [np.tile(colour, (16, 16, 1)) for colour in colours]}
            yield key, {"steps": {"observation": images, "action": np.float32(colours / 255)}}


@jax.jit
def train_step(weights, images, actions, real):
    """Predicts the actions of a window from the mean colour of each of its images."""

    def loss(weights):
        colours = images.mean((2, 3)) / 255 - 0.5
        errors = ((colours @ weights - actions) ** 2).mean(-1)
        return (errors * real).sum() / real.sum()

    value, gradient = jax.value_and_grad(loss)(weights)
    return weights - 3 * gradient, value


def main(source):
    found = sf.statistics(source, split="train", fields="steps/action")["steps/action"]
    batches = sf.load_numpy(
        source,
        split="train",
        batch_size=32,
        batching=sf.Batching(remainder="drop"),  # JAX then compiles once.
        transform=[
            sf.Windows("steps", [-1, 0]),
            sf.RandomResizedCrop(16, scale=(0.8, 1.0), ratio=(0.9, 1.1)),
        ],
        decoders=tfds.decode.PartialDecoding(
            {"steps": {"action": True, "observation": {"image_0"}}}
        ),
        shuffle=True,
        seed=0,
        epochs=10,
    )
    weights, losses = np.zeros((3, len(found["mean"]))), []
    for batch in batches:
        images = batch["steps"]["observation"]["image_0"]
        actions = (batch["steps"]["action"] - found["mean"]) / (found["std"] + 1e-6)
        weights, loss = train_step(weights, images, actions, batch["window_mask"])
        losses.append(loss)
    print(f"loss: {losses[0]:.4f} -> {losses[-1]:.4f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if not sys.argv[1:]:
            MadeUp(data_dir=scratch).download_and_prepare()
        main(sys.argv[1] if sys.argv[1:] else f"{scratch}/made_up")
