"""Tells the graph which iteration it is in, and which of a strategy's workers runs it.

tf.data offers neither, so both are read off datasets that TensorFlow treats specially.
"""

import functools
import random
from typing import NamedTuple

import tensorflow as tf

from tfds_seqfeat.arrays import tf_private
from tfds_seqfeat.arrays.backend import Number
from tfds_seqfeat.engines.tfdata.dataset_ops import (
    Dataset,
    quick_flat_map,
    quick_map,
)
from tfds_seqfeat.pipeline.plan import Plan

# A strategy may have up to half as many workers.
_WORKER_SLOTS = 1 << 15
_FIXED_SEED = 1


class Pass(NamedTuple):
    """One epoch as one worker reads it. The members are int64 tensors or Python numbers."""

    seed: Number
    epoch: Number
    worker: Number = 0
    workers: Number = 1


def first_pass(plan: Plan) -> Dataset:
    """Gives a dataset of one `Pass`: the first of each iteration. A checkpoint saves it.

    A strategy takes `tf_private.decoy_reader` for the place where files are opened, and so leaves
    each worker every n-th element of its input. That input is the slots 0, 1, 2, ..., so the first
    two that arrive tell the worker and the number of workers. Each worker then reads its own run
    of examples from the real files, which the strategy does not find.
    """
    # With no seed, each iteration takes a new one from a random dataset, which even a symbolic
    # checkpoint restores. With a seed, each iteration starts at another epoch.
    unseeded = plan.seed is None and plan.reshuffle
    seed = random.getrandbits(62) if plan.seed is None else plan.seed
    if not plan.is_random:
        numbers = Dataset.range(1).repeat()
    else:
        numbers = _random(seed) if unseeded else iteration_numbers()

    def numbered_slots(slots: tf.Tensor, number: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.range(slots), tf.fill([slots], number)

    def to_pass(slots: tf.Tensor, numbers: tf.Tensor) -> Pass:
        number, first = numbers[0], tf.constant(plan.first_epoch, tf.int64)
        later = first + number * plan.epochs_an_iteration % 2**61
        start = (number, first) if unseeded else (tf.constant(seed, tf.int64), later)
        return Pass(*start, slots[0], slots[1] - slots[0])

    # On the tf.data service, `from_tensors` gives its one element to just one worker.
    once = Dataset.zip(Dataset.from_tensors(tf.constant(_WORKER_SLOTS, tf.int64)), numbers)
    slots = quick_flat_map(quick_map(once, numbered_slots).unbatch(), tf_private.decoy_reader)
    return quick_map(slots.batch(2).take(1), to_pass)


def iteration_numbers() -> Dataset:
    """Gives a dataset whose first element is 0 in its first iteration, and new in each later one.

    The later numbers look random, but are the same in every run and on every worker.
    """
    first = _first_random()
    return quick_map(_random(_FIXED_SEED), lambda number: (number - first) % 2**32)


@functools.cache
def _first_random() -> int:
    with tf.init_scope():
        return int(next(iter(_random(_FIXED_SEED))))


def _random(seed: int) -> Dataset:
    """Gives random numbers that differ in each iteration, and that the global seed cannot alter."""
    variant = tf.raw_ops.RandomDatasetV2(
        seed=seed,
        seed2=1,
        seed_generator=tf.raw_ops.DummySeedGenerator(),
        rerandomize_each_iteration=True,
        output_types=[tf.int64],
        output_shapes=[[]],
    )
    return tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.int64))
