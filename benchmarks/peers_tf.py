"""The stock tf.data pipelines, as an expert would write them."""

import tensorflow as tf
import tensorflow_datasets as tfds


def uncached():
    return tfds.ReadConfig(try_autocache=False, skip_prefetch=True, interleave_cycle_length=1)


def examples(builder, workload):
    """Each way to get dense, decoded examples."""
    if not workload.mixed:
        dataset = builder.as_dataset(split="train", read_config=uncached())
        if workload.depth > 1:
            dataset = dataset.map(lambda example: {"x": example["x"].to_tensor()}, tf.data.AUTOTUNE)
        return [dataset]
    skip = {"x": tfds.decode.SkipDecoding()}
    stored = builder.as_dataset(split="train", decoders=skip, read_config=uncached())
    return [
        stored.map(
            lambda example, pad=pad: {"x": pad(example["x"], workload.channels)}, tf.data.AUTOTUNE
        )
        for pad in (_by_pad, _by_ragged)
    ]


def batches(builder, workload):
    """Each way to get batches, as a function of the number of epochs."""
    return [
        lambda epochs, dataset=dataset: (
            dataset.padded_batch(workload.batch_size).repeat(epochs).prefetch(tf.data.AUTOTUNE)
        )
        for dataset in examples(builder, workload)
    ]


def resized(builder, workload, size):
    def resize(example):
        return {"x": tf.cast(tf.image.resize(example["x"], size, antialias=True) + 0.5, tf.uint8)}

    dataset = (
        examples(builder, workload)[0]
        .map(resize, tf.data.AUTOTUNE)
        .padded_batch(workload.batch_size)
    )
    return lambda epochs: dataset.repeat(epochs).prefetch(tf.data.AUTOTUNE)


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
