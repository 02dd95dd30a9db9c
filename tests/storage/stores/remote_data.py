"""Datasets to put in a store, and checks of what was read from it."""

import json
import os
import pathlib
import types

import helpers
import numpy as np
import pyarrow.parquet
import pytest
import tensorflow_datasets as tfds
import tree
from helpers import Reader, assert_same

import tfds_seqfeat as sf
from tfds_seqfeat.storage import splits
from tfds_seqfeat.storage.records import Records

NUMPY = Reader("numpy")
FORMATS = ["tfrecord", "parquet"]
FEATURES = {"id": np.int64, "frames": sf.Sequence(sf.Image())}
EXAMPLES = 400


def on(*schemes):
    """Runs a test on each of these stores. Any other test runs on S3."""
    return pytest.mark.parametrize("server", schemes, indirect=True)


on_object_stores, on_every_store = on("s3", "gs"), on("s3", "gs", "hf")


def build_whole(folder, examples, file_format, shards):
    """TFDS's own writer loses Parquet rows, so each file is written again from a tfrecord twin."""
    builder = helpers.build(folder / "data", FEATURES, examples, shards=shards)
    if file_format == "tfrecord":
        return builder
    split = splits.open_split(builder, "train", None, None)
    for file, numbers in zip(split.files, split.file_ranges(range(split.size)), strict=True):
        table = pyarrow.table({"data": Records(split).read(numbers)})
        name = os.fspath(file.filename)
        pyarrow.parquet.write_table(table, name.replace(".tfrecord", ".parquet"), 100)
        os.remove(name)
    info = pathlib.Path(builder.data_dir, "dataset_info.json")
    info.write_text(json.dumps({**json.loads(info.read_text()), "fileFormat": "parquet"}))
    return tfds.builder_from_directory(builder.data_dir)


def uploaded(server, builder, key):
    folder = pathlib.Path(builder.data_dir)
    files = sorted(folder.glob("*-of-*"))
    return types.SimpleNamespace(
        local=builder,
        url=server.upload(folder, f"{key}/sample/1.0.0"),
        data_dir=f"{server.root}/{key}",
        files={f"{key}/sample/1.0.0/{path.name}": path for path in files},
        bytes=sum(path.stat().st_size for path in files),
    )


def assert_batches(found, expected):
    assert expected
    assert_same(tree.flatten(found), tree.flatten(expected))


def data_requests(server):
    return [target for target in server.requests if "-of-" in target]
