"""Reads one epoch in a new process, and prints its times and memory as JSON."""

import itertools
import json
import sys
import time

import tensorflow as tf
import tensorflow_datasets as tfds

import tfds_seqfeat as sf
from benchmarks import machine, timing
from benchmarks.plain import peers_tf


def batches(side, directory, batch_size, shuffle):
    builder = tfds.builder_from_directory(directory)
    if side == "ours":
        return sf.load(builder, split="train", batch_size=batch_size, shuffle=shuffle)
    examples = builder.as_dataset(split="train", read_config=peers_tf.uncached())
    examples = examples.shuffle(shuffle) if shuffle else examples
    return examples.padded_batch(batch_size).prefetch(tf.data.AUTOTUNE)


def main(side, directory, batch_size, shuffle):
    next(iter(tf.data.Dataset.range(1)))  # This starts TensorFlow's runtime, which both sides need.
    idle, began = machine.proc_bytes("self/status", "VmRSS"), time.perf_counter()
    rest, first, start_up = timing.start(lambda: batches(side, directory, batch_size, shuffle))
    leaves = (batch["x"] for batch in itertools.chain([first], rest))
    examples = sum(len(leaf.values if side == "ours" else leaf) for leaf in leaves)
    result = {
        "first": start_up,
        "all": time.perf_counter() - began,
        "megabytes": (machine.proc_bytes("self/status", "VmHWM") - idle) / 1e6,
        "examples": examples,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
