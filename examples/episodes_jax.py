"""Robot episodes into JAX, for behaviour cloning: python episodes_jax.py [RLDS_DIRECTORY]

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
            "observation": {"image_0": sf.Image()},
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
def train_step(weights, images, actions):
    def loss(weights):
        colours = images.values.sum((2, 3)) / (255 * images.sizes.prod(-1, keepdims=True).clip(1))
        errors = ((colours @ weights - actions.values) ** 2).sum(-1)
        return (errors * actions.mask()).sum() / actions.mask().sum()

    value, gradient = jax.value_and_grad(loss)(weights)
    return weights - 0.2 * gradient, value


def main(source):
    batches = sf.load_numpy(
        source,
        split="train",
        batch_size=8,
        batching=sf.Batching(buckets=2, static_shapes=True),  # JAX compiles at most twice.
        clip={"steps": sf.Clip(8, start="random")},
        decoders=tfds.decode.PartialDecoding(
            {"steps": {"action": True, "observation": {"image_0"}}}
        ),
        shuffle=True,
        seed=0,
        epochs=10,
    )
    weights, losses = None, []
    for batch in batches:
        images, actions = batch["steps"]["observation"]["image_0"], batch["steps"]["action"]
        weights = np.zeros((3, actions.values.shape[-1])) if weights is None else weights
        weights, loss = train_step(weights, images, actions)
        losses.append(loss)
    print(f"loss: {losses[0]:.4f} -> {losses[-1]:.4f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if not sys.argv[1:]:
            MadeUp(data_dir=scratch).download_and_prepare()
        main(sys.argv[1] if sys.argv[1:] else f"{scratch}/made_up")
