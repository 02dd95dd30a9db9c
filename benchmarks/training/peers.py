"""The parts of the peers and floors that all three training jobs share."""

from benchmarks import writing
from benchmarks.machine import CORES


class Samples:
    """A map-style dataset for PyTorch, made from a function of the index."""

    def __init__(self, load_sample, count):
        self.load_sample = load_sample
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.load_sample(index)


def data_loader(load_sample, count, batch_size, collate=None):
    """Returns a shuffling `DataLoader` with one worker a core, which never pauses between epochs.

    PyTorch gives each worker one thread, and seeds its own and Python's generators in each.
    """
    import torch.utils.data

    samples = Samples(load_sample, count)
    return torch.utils.data.DataLoader(
        samples,
        batch_size=batch_size,
        sampler=torch.utils.data.RandomSampler(samples, num_samples=2**40),
        num_workers=CORES,
        collate_fn=collate,
        multiprocessing_context="fork",
    )


def single_threaded_opencv():
    """Returns OpenCV with its own threads off, because the workers already fill the cores."""
    import cv2

    cv2.setNumThreads(0)
    return cv2


def stock_records(folder, features, prepare=None):
    """Returns the endless, uncached examples of a dataset that stock TFDS wrote.

    The files are parsed directly, which on large records takes far less CPU time than TFDS's
    `as_dataset` does, and skips the fields that `features` does not name.

    Args:
        folder: where `writing.write_dataset` wrote the dataset.
        features: the parsing spec, by field path.
        prepare: a function to apply to each example in the thread that read it.
    """
    import tensorflow as tf

    def parse(record):
        example = tf.io.parse_single_example(record, features)
        return prepare(example) if prepare else example

    def read(path):
        return tf.data.TFRecordDataset(path, buffer_size=0).map(parse)

    paths = tf.data.Dataset.list_files(str(writing.dataset_directory(folder) / "*.tfrecord-*"))
    return paths.repeat().interleave(
        read, cycle_length=CORES, num_parallel_calls=CORES, deterministic=False
    )


def list_feature(shape, dtype):
    """Returns the parsing spec of a leaf of a sequence, given the shape of one element."""
    import tensorflow as tf

    return tf.io.FixedLenSequenceFeature(shape, dtype, allow_missing=True)


def parallel_map(dataset, function):
    """Maps on all cores, and lets elements overtake each other."""
    import tensorflow as tf

    return dataset.map(function, num_parallel_calls=tf.data.AUTOTUNE, deterministic=False)
