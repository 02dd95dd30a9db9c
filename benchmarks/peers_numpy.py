"""TFDS with OpenCV and Hugging Face datasets, each on threads and on a DataLoader's processes."""

import collections
import concurrent.futures
import importlib.util
import warnings

import cv2  # noqa: F401  TFDS decodes with it only if it is installed.
import datasets
import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

datasets.disable_progress_bars()


class Collated:
    """Batch number i of a source of examples."""

    def __init__(self, fetch, size, workload):
        self.fetch, self.size, self.workload = fetch, size, workload

    def __len__(self):
        return -(-self.size // self.workload.batch_size)

    def __getitem__(self, number):
        start, workload = number % len(self) * self.workload.batch_size, self.workload
        rows = self.fetch(start, min(start + workload.batch_size, self.size))
        rows = [[np.atleast_3d(image) for image in row] for row in rows]
        shapes = [image.shape for row in rows for image in row] or [(0, 0, workload.channels)]
        height, width, channels = map(max, zip(*shapes, strict=True))
        batch = np.zeros((len(rows), max(map(len, rows)), height, width, channels), workload.dtype)
        for i, row in enumerate(rows):
            for j, image in enumerate(row):
                batch[i, j, : image.shape[0], : image.shape[1]] = image
        return {"x": batch, "lengths": np.array(list(map(len, rows)))}


def batches(builder, workload, workers, folder):
    """Each peer by name, as a function of the number of epochs."""
    source = builder.as_data_source(split="train")
    stored = builder.as_data_source(
        split="train", deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES
    )
    files = [
        list(tf.train.Example.FromString(record).features.feature["x"].bytes_list.value)
        for record in stored
    ]
    features = datasets.Features({"x": datasets.List(datasets.Image())})
    datasets.Dataset.from_dict({"x": files}, features).save_to_disk(folder)
    table = datasets.load_from_disk(folder)
    sources = {
        "TFDS": Collated(lambda a, b: [source[i]["x"] for i in range(a, b)], len(source), workload),
        "HF": Collated(lambda a, b: table[a:b]["x"], len(table), workload),
    }
    engines = {"threads": _on_threads, "processes": _on_processes}
    if not importlib.util.find_spec("torch"):
        warnings.warn("Without torch, the peers run only on threads.", stacklevel=1)
        del engines["processes"]
    return {
        f"{name} on {kind}": engine(collated, workers)
        for name, collated in sources.items()
        for kind, engine in engines.items()
    }


def _on_threads(collated, workers):
    def run(epochs):
        with concurrent.futures.ThreadPoolExecutor(workers) as pool:
            ahead = collections.deque()
            for number in range(epochs * len(collated)):
                ahead.append(pool.submit(collated.__getitem__, number))
                if len(ahead) > workers:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)

    return run


def _on_processes(collated, workers):
    import torch

    numbers = []
    loader = torch.utils.data.DataLoader(
        collated, None, sampler=numbers, num_workers=workers, persistent_workers=True
    )

    def run(epochs):
        numbers[:] = range(epochs * len(collated))
        return loader

    return run
