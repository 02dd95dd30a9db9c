"""TFDS with OpenCV and Hugging Face datasets, each on threads and on a DataLoader's processes."""

import collections
import concurrent.futures
import dataclasses
import functools
import multiprocessing

import cv2  # noqa: F401  TFDS decodes with it only if it is installed.
import datasets
import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
import torch.utils.data

from benchmarks.machine import CORES

datasets.disable_progress_bars()

ENDLESS = 2**40


class Collated:
    """Batch number i of a source of examples."""

    def __init__(self, fetch, size, workload):
        self.fetch, self.size, self.workload = fetch, size, workload

    def __len__(self):
        return -(-self.size // self.workload.batch_size)

    def __getitem__(self, number):
        start, workload = number % len(self) * self.workload.batch_size, self.workload
        rows = self.fetch(start, min(start + workload.batch_size, self.size))
        if not workload.depth:
            return {"x": np.stack(rows)}
        rows = [[np.atleast_3d(image) for image in row] for row in rows]
        shapes = [image.shape for row in rows for image in row] or [(0, 0, workload.channels)]
        height, width, channels = map(max, zip(*shapes, strict=True))
        batch = np.zeros((len(rows), max(map(len, rows)), height, width, channels), workload.dtype)
        for i, row in enumerate(rows):
            for j, image in enumerate(row):
                batch[i, j, : image.shape[0], : image.shape[1]] = image
        return {"x": batch, "lengths": np.array(list(map(len, rows)))}


def batches(builder, workload, folder):
    """Returns each peer by name, as a function of the number of epochs."""
    if not (folder / "state.json").exists():
        _save_for_hugging_face(builder, workload, folder)
    # The workers are sent the workload, and need none of its examples.
    size, outline = len(workload.examples), dataclasses.replace(workload, examples=[])
    sources = {
        "TFDS": Collated(functools.partial(_from_tfds, builder.data_dir), size, outline),
        "Hugging Face": Collated(functools.partial(_from_hugging_face, folder), size, outline),
    }
    return {
        f"{name} on {kind}": functools.partial(engine, collated)
        for name, collated in sources.items()
        for kind, engine in [("threads", OnThreads), ("processes", on_processes)]
    }


@functools.cache
def _data_source(directory):
    return tfds.builder_from_directory(directory).as_data_source(split="train")


def _from_tfds(directory, start, stop):
    source = _data_source(directory)
    return [source[index]["x"] for index in range(start, stop)]


_table = functools.cache(datasets.load_from_disk)


def _from_hugging_face(folder, start, stop):
    return _table(folder)[start:stop]["x"]


def _save_for_hugging_face(builder, workload, folder):
    """Writes the very files of the stock dataset, in its order."""
    records = builder.as_data_source(
        split="train", deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES
    )
    files = [
        list(tf.train.Example.FromString(record).features.feature["x"].bytes_list.value)
        for record in records
    ]
    feature = datasets.List(datasets.Image())
    if not workload.depth:
        files, feature = [file for (file,) in files], datasets.Image()
    datasets.Dataset.from_dict({"x": files}, datasets.Features({"x": feature})).save_to_disk(folder)


def _batch_numbers(collated, epochs):
    return range(epochs * len(collated) if epochs else ENDLESS)


@dataclasses.dataclass
class OnThreads:
    """Batches in order, from a thread for each core."""

    collated: Collated
    epochs: int | None

    def __iter__(self):
        pool = concurrent.futures.ThreadPoolExecutor(CORES)
        try:
            ahead = collections.deque()
            for number in _batch_numbers(self.collated, self.epochs):
                ahead.append(pool.submit(self.collated.__getitem__, number))
                if len(ahead) > 2 * CORES:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)
        finally:
            pool.shutdown(cancel_futures=True)


def on_processes(collated, epochs):
    """Returns batches in order, from a process for each core.

    Workers forked from the benchmark's own process can crash, so a clean server forks them.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    return torch.utils.data.DataLoader(
        collated,
        batch_size=None,
        sampler=_batch_numbers(collated, epochs),
        num_workers=CORES,
        multiprocessing_context=context,
    )
