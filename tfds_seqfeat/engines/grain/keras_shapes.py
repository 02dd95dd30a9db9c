"""Explains the failure of Keras's TensorFlow back end on batches whose padded shapes vary.

Keras looks at a dataset's first two batches, and fixes every axis on which they agree.
"""

import dataclasses
import sys

import numpy as np
import tree

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.data import paths

ADAPTER = "keras.src.trainers.data_adapters.grain_dataset_adapter"


def is_fixing_shapes(caller: str) -> bool:
    return caller == ADAPTER and sys.modules["keras"].backend.backend() == "tensorflow"


@dataclasses.dataclass
class SeenShapes:
    """The shapes of the arrays of each batch that Keras has looked at."""

    batches: list[list[tuple[int, ...]]] = dataclasses.field(default_factory=list)

    def note(self, batch: Tree) -> None:
        self.batches.append([np.shape(leaf) for leaf in tree.flatten(batch)])

    def check(self, batch: Tree) -> Tree:
        """Gives the batch, unless Keras is about to reject it."""
        for (keys, leaf), *seen in zip(tree.flatten_with_path(batch), *self.batches, strict=False):
            axes = list(zip(np.shape(leaf), *seen, strict=False))[1:]
            if any(len(set(earlier)) == 1 and size != earlier[0] for size, *earlier in axes):
                raise ValueError(
                    f"{paths.join(keys)} has the shape {np.shape(leaf)}, but Keras's TensorFlow "
                    f"back end has fixed {seen[0]} from the first batches. Give it sf.load, which "
                    f"takes the same arguments and declares the axes that vary."
                )
        return batch
