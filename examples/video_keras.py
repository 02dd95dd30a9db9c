"""Video clips from folders into a Keras classifier: python video_keras.py [FOLDER]

The folder holds CLASS/CLIP/FRAME.jpg. With none, this makes one up.
"""

import pathlib
import sys
import tempfile

import keras
import numpy as np
import PIL.Image
from keras import ops

import tfds_seqfeat as sf


class ClipClassifier(keras.Model):
    """Averages features over real pixels only, so padding cannot change the result."""

    def __init__(self, classes):
        super().__init__()
        self.convolution = keras.layers.Conv3D(8, (1, 3, 3), padding="same", activation="relu")
        self.scores = keras.layers.Dense(classes)

    def call(self, clips):
        real = ops.cast(clips.pixel_mask(), "float32")[..., None]
        features = self.convolution(ops.cast(clips.values, "float32") / 255) * real
        return self.scores(ops.sum(features, (1, 2, 3)) / ops.maximum(ops.sum(real, (1, 2, 3)), 1))


def made_up(root):
    rng = np.random.default_rng(0)
    for number in range(24):
        colour = ("orange", "navy")[number % 2]
        clip, size = root / colour / str(number), rng.integers(12, 40, 2).tolist()
        clip.mkdir(parents=True)
        for frame in range(rng.integers(2, 9)):
            PIL.Image.new("RGB", size, colour).save(clip / f"{frame}.jpg")
    return root


def main(folder, data_dir):
    builder = sf.SequenceFolder(folder, labels=True, data_dir=data_dir)
    builder.download_and_prepare()

    def load(steps, **options):
        return sf.load(
            builder, split="train", batch_size=4, transform=steps, as_supervised=True, **options
        )

    training = [sf.Spread(4, random=True), sf.RandomResizedCrop(24), sf.RandomFlip()]
    testing = [sf.Resize(max_side=32)]

    keras.utils.set_random_seed(0)
    model = ClipClassifier(builder.info.features["label"].num_classes)
    model.compile(
        keras.optimizers.Adam(0.02), keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    )
    clips = load(training, shuffle=True, seed=0)
    losses = model.fit(clips, epochs=5, shuffle=False, verbose=0).history["loss"]
    print(f"loss: {losses[0]:.4f} -> {losses[-1]:.4f}")
    for multiple in (1, 16):
        loss = model.evaluate(
            load(testing, batching=sf.Batching(pad_to_multiple=multiple)), verbose=0
        )
        print(f"padded to a multiple of {multiple}: {loss:.6f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(
            sys.argv[1] if sys.argv[1:] else made_up(pathlib.Path(scratch, "clips")),
            f"{scratch}/data",
        )
