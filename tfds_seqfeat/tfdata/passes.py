"""Repeats a pass over the data, with other random choices each time."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfds_seqfeat.tfdata.raw_stages import shuffle_once
from tfds_seqfeat.tfdata.stages import Dataset, graph

# Makes one pass from a seed, which is a Python number or a tensor.
OnePass = Callable[[Any], Dataset]
# A pass may use its seed plus any number below this.
_SEEDS_IN_A_PASS = 10007


def repeated(one_pass: OnePass, epochs: int | None, seed: int | None) -> Dataset:
    """`seed` is None if no pass makes a random choice.

    `repeat` would do, but a checkpoint forgets how often a stage that has just run dry was
    shuffled, and the next epoch would then repeat the first. Here each pass is given its seed.
    """
    if epochs == 1:
        return one_pass(seed or 0)
    if seed is None:
        return one_pass(0).repeat(epochs)
    # The first seed is part of the state, so a checkpoint resumes even if it was drawn at random.
    seeds = Dataset.range(epochs or 2**48).scan(
        np.int64(seed), graph(lambda first, epoch: (first, first + epoch * _SEEDS_IN_A_PASS))
    )
    return seeds.flat_map(graph(one_pass))


@contextlib.contextmanager
def seeded(seed: Any) -> Iterator[bool]:
    """Surrounds a random stage, and says whether it should choose anew for each iterator."""
    if not tf.is_tensor(seed):
        yield True
        return
    # After tf.random.set_seed(0), TensorFlow would take the truth value of the seed tensor.
    current = tf.compat.v1.get_default_graph()
    before, current.seed = current.seed, None
    try:
        yield False
    finally:
        current.seed = before


def shuffle(dataset: Dataset, size: int, seed: Any, fixed_seed: int | None) -> Dataset:
    """With `fixed_seed`, every pass has the same order."""
    if fixed_seed is None and not tf.is_tensor(seed):
        return dataset.shuffle(size, seed)
    return shuffle_once(dataset, size, seed if fixed_seed is None else fixed_seed)
