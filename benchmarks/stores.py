"""Writes each workload with our connectors and with the stock ones."""

import numpy as np
import tensorflow_datasets as tfds

import tfds_seqfeat as sf
from benchmarks import writing
from benchmarks.workloads import nested_map


def leaf(workload, side):
    """Returns the connector of one image or integer."""
    if not workload.channels:
        return tfds.features.Tensor(shape=(), dtype=np.int32)
    if side != "stock" and workload.is_mask:
        return sf.Mask()
    image = tfds.features.Image if side == "stock" else sf.Image
    return image(shape=(None, None, workload.channels), dtype=workload.dtype)


def build(folder, workload, side, examples, file_format="tfrecord"):
    """Writes the examples with the connectors of a side: "stock", "ours" or "padded"."""

    def connector():
        feature = leaf(workload, side)
        for _ in range(workload.depth):
            feature = (
                tfds.features.Sequence(feature)
                if side == "stock"
                else sf.Sequence(feature, padded=side == "padded")
            )
        return feature

    features = {name: connector() for name in workload.fields}
    rows = (dict.fromkeys(workload.fields, example) for example in examples)
    writing.write_dataset(folder, features, rows, file_format)


def prepared(root, workload, side, file_format="tfrecord"):
    """Returns the builder of a workload's dataset, which is written unless it is under `root`.

    A kept dataset with another number of examples is left alone, and a new one goes beside it.
    """
    name, count = f"{workload.name}-{side}-{file_format}", len(workload.examples)
    for folder in (root / name, root / f"{name}-{count}"):
        if not writing.dataset_directory(folder).exists():
            examples = stock_files(workload) if side == "stock" else workload.examples
            build(folder, workload, side, examples, file_format)
        builder = tfds.builder_from_directory(writing.dataset_directory(folder))
        if builder.info.splits["train"].num_examples == count:
            return builder
    raise ValueError(f"{folder} should hold {count} examples. Delete it to have it rebuilt.")


def stock_files(workload):
    """Returns the examples as the stock connector encodes them, each distinct image only once."""
    if not workload.channels:
        return workload.examples
    connector = leaf(workload, "stock")
    distinct = {id(image): image for image in workload.images}
    files = {key: connector.encode_example(image) for key, image in distinct.items()}
    return [
        nested_map(lambda image: files[id(image)], example, workload.depth)
        for example in workload.examples
    ]
