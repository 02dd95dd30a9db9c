"""`tfds-seqfeat demo`."""

import argparse
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

import tfds_seqfeat as sf
from tfds_seqfeat.data.paths import flatten
from tfds_seqfeat.tools.cli.output import prepare, save


class SeqfeatDemo(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Pages of coloured words in lines, with a few discs as objects. Some have none."""

    VERSION = tfds.core.Version("1.0.0")

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "lines": sf.Sequence(sf.Sequence(sf.Image())),
            "objects": sf.Sequence({"mask": sf.Mask(), "label": np.int32}),
        }
        return tfds.core.DatasetInfo(
            builder=self, features=tfds.features.FeaturesDict(features), disable_shuffling=True
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        return {"train": self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[int, Any]]:
        rng = np.random.default_rng(0)
        for key in range(24):
            words = ([3, 0, 5], [4, 2], [], [1, 5])[key % 4]
            labels = rng.integers(1, 9, (2, 0, 4, 3)[key % 4])
            yield (
                key,
                {
                    "lines": [[_word(rng) for _ in range(count)] for count in words],
                    "objects": [{"mask": _disc(rng) * label, "label": label} for label in labels],
                },
            )


def _word(rng: np.random.Generator) -> np.ndarray:
    left, right = rng.integers(40, 256, (2, 3))
    ramp = np.linspace(left, right, int(rng.integers(24, 65)))
    return np.tile(ramp.astype(np.uint8), (int(rng.integers(16, 33)), 1, 1))


def _disc(rng: np.random.Generator) -> np.ndarray:
    rows, columns = (np.linspace(-1, 1, side) for side in rng.integers(24, 65, 2))
    return np.hypot(rows[:, None], columns) < 0.8


def run(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        builder = SeqfeatDemo(data_dir=arguments.data_dir or scratch)
        prepare(builder)
        print(
            f"Built {builder.info.splits['train'].num_examples} examples of {builder.info.features}"
        )
        print("\nThe first batch of sf.load(..., batch_size=3):")
        for path, leaf in flatten(
            next(iter(sf.load(builder, split="train", batch_size=3)))
        ).items():
            lengths = ", then ".join(str(level.numpy().tolist()) for level in leaf.lengths)
            print(f"  {path}: shape {leaf.values.shape.as_list()}, lengths {lengths}")
        print()
        save(sf.show(builder, batch_size=3), arguments.output)
