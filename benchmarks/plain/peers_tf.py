"""The stock tf.data pipelines, as an expert would write them."""

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

BUCKETS = 8


def uncached():
    return tfds.ReadConfig(try_autocache=False, skip_prefetch=True, interleave_cycle_length=1)


def examples(builder, workload):
    """Returns each way to get dense, decoded examples, by name."""
    if not workload.mixed:
        dataset = builder.as_dataset(split="train", read_config=uncached())
        if workload.depth > 1:
            dataset = dataset.map(lambda example: {"x": example["x"].to_tensor()}, tf.data.AUTOTUNE)
        return {"stock connectors": dataset}
    skip = {"x": tfds.decode.SkipDecoding()}
    stored = builder.as_dataset(split="train", decoders=skip, read_config=uncached())
    return {
        way: stored.map(
            lambda example, pad=pad: {"x": pad(example["x"], workload.channels)}, tf.data.AUTOTUNE
        )
        for way, pad in [("tf.pad", _by_pad), ("ragged", _by_ragged)]
    }


def epochs_of(dataset):
    """Returns a function from a number of epochs, or None, to a prefetched dataset."""
    return lambda epochs: dataset.repeat(epochs).prefetch(tf.data.AUTOTUNE)


def bucketed(decoded, workload, slots):
    """Batches examples of similar lengths, with about `slots` padded images in each batch."""
    lengths = [max(len(example), 1) for example in workload.examples]
    longest = np.unique(np.quantile(lengths, np.linspace(0, 1, BUCKETS + 1)[1:]).astype(int))
    batches = decoded.bucket_by_sequence_length(
        lambda example: tf.shape(example["x"])[0],
        bucket_boundaries=(longest[:-1] + 1).tolist(),
        bucket_batch_sizes=[max(int(slots // length), 1) for length in longest],
    )
    return epochs_of(batches)


def resized(decoded, workload, size, side):
    """Returns each way to get batches that are resized and cropped to a central square."""
    top, left = ((length - side) // 2 for length in size)

    def resize(example):
        images = tf.image.resize(example["x"], size, antialias=True)
        square = tf.image.crop_to_bounding_box(images, top, left, side, side)
        return {"x": tf.cast(square + 0.5, tf.uint8)}

    each = decoded.map(resize, tf.data.AUTOTUNE).padded_batch(workload.batch_size)
    ways = {"by example": epochs_of(each)}
    if not workload.depth:
        ways["by batch"] = epochs_of(
            decoded.batch(workload.batch_size).map(resize, tf.data.AUTOTUNE)
        )
    return ways


def _by_pad(files, channels):
    """PNG sizes sit at a fixed offset, so one loop decodes and pads."""
    header = tf.io.decode_raw(tf.strings.substr(files, 16, 8), tf.int32, little_endian=False)
    width, height = tf.unstack(tf.maximum(tf.reduce_max(tf.reshape(header, [-1, 2]), 0), 0))

    def decode(file):
        image = tf.io.decode_png(file, channels)
        size = tf.shape(image)
        return tf.pad(image, [[0, height - size[0]], [0, width - size[1]], [0, 0]])

    return tf.cond(
        tf.size(files) > 0,
        lambda: tf.map_fn(decode, files, fn_output_signature=tf.uint8),
        lambda: tf.zeros([0, 0, 0, channels], tf.uint8),
    )


def _by_ragged(files, channels):
    def decode(file):
        return tf.RaggedTensor.from_tensor(tf.io.decode_png(file, channels))

    spec = tf.RaggedTensorSpec([None, None, channels], tf.uint8, ragged_rank=1)
    return tf.cond(
        tf.size(files) > 0,
        lambda: tf.map_fn(decode, files, fn_output_signature=spec).to_tensor(),
        lambda: tf.zeros([0, 0, 0, channels], tf.uint8),
    )
