"""Writes each workload with our connectors and with the stock ones."""

import contextlib
import io
import pathlib

import numpy as np
import tensorflow_datasets as tfds

import tfds_seqfeat as sf
from benchmarks.workloads import nested_map


def leaf(workload, side):
    if not workload.channels:
        return tfds.features.Tensor(shape=(), dtype=np.int32)
    if side != "stock" and workload.is_mask:
        return sf.Mask()
    image = tfds.features.Image if side == "stock" else sf.Image
    return image(shape=(None, None, workload.channels), dtype=workload.dtype)


def build(folder, workload, side, examples, file_format="tfrecord"):
    """`side` is "stock", "ours" or "padded"."""
    feature = leaf(workload, side)
    for _ in range(workload.depth):
        feature = (
            tfds.features.Sequence(feature)
            if side == "stock"
            else sf.Sequence(feature, padded=side == "padded")
        )

    class Bench(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict({"x": feature})
            )

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield from enumerate({"x": example} for example in examples)

    builder = Bench(data_dir=folder, file_format=file_format)
    with contextlib.redirect_stdout(io.StringIO()):
        builder.download_and_prepare()
    return builder


class Stores:
    """Datasets to read, each built when it is first needed."""

    def __init__(self, folder):
        self.folder, self._pngs = pathlib.Path(folder), {}

    def get(self, workload, side, file_format="tfrecord"):
        name = workload.name.removesuffix("_as_image") if side == "stock" else workload.name
        folder = self.folder / f"{name}-{side}-{file_format}"
        if not (folder / "bench/1.0.0").exists():
            examples = self.stock_files(workload) if side == "stock" else workload.examples
            build(folder, workload, side, examples, file_format)
        return tfds.builder_from_directory(folder / "bench/1.0.0")

    def stock_files(self, workload):
        """The examples as the stock connector encodes them; each distinct image only once."""
        if not workload.channels:
            return workload.examples
        connector = leaf(workload, "stock")

        def encode(image):
            if id(image) not in self._pngs:
                self._pngs[id(image)] = (image, connector.encode_example(image))
            return self._pngs[id(image)][1]

        return [nested_map(encode, example, workload.depth) for example in workload.examples]
