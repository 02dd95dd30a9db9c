"""Measures the start, time and memory of one pipeline, in a fresh process."""

import json
import sys
import time

import tensorflow as tf
import tensorflow_datasets as tfds

import tfds_seqfeat as sf
import tfds_seqfeat.engines.tfdata.engine


def memory(key):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith(key))


def main(kind, directory, batch_size, shuffle):
    next(iter(tf.data.Dataset.range(1)))  # Starts TensorFlow's runtime, which both sides need.
    idle, start = memory("VmRSS"), time.perf_counter()
    if kind == "ours":
        dataset = sf.load(
            "bench:1.0.0", data_dir=directory, split="train", batch_size=batch_size, shuffle=shuffle
        )
    else:
        config = tfds.ReadConfig(try_autocache=False, skip_prefetch=True)
        dataset = tfds.load("bench:1.0.0", data_dir=directory, split="train", read_config=config)
        dataset = dataset.shuffle(shuffle) if shuffle else dataset
        dataset = dataset.padded_batch(batch_size).prefetch(tf.data.AUTOTUNE)
    iterator = iter(dataset)
    next(iterator)
    first = time.perf_counter() - start
    for _ in iterator:
        pass
    print(
        json.dumps(
            {"first": first, "all": time.perf_counter() - start, "memory": memory("VmHWM") - idle}
        )
    )


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
