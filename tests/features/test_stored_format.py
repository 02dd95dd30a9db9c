"""What users have stored keeps opening, and docs/format.md says enough to read it."""

import pathlib
import runpy
import struct

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
import zstandard
from helpers import assert_same, unbatched

import tfds_seqfeat as sf

TESTDATA = pathlib.Path(__file__).parents[2] / "testdata"
READ = {
    dataset: {name: read for name, (_, _, read) in cases().items()}
    for dataset, cases in runpy.run_path(str(TESTDATA / "make.py"))["DATASETS"].items()
}
EXPECTED, STORED = READ["format_1"], TESTDATA / "format_1/stored/1.0.0"


@pytest.mark.parametrize("name", READ)
def test_opens_in_our_readers(reader, name):
    assert_same(unbatched(reader(TESTDATA / name / "stored", batch_size=1)), [READ[name]])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "field"), [("format_1", "uint8"), ("format_1_video_and_tensor", "video_uint16")]
)
def test_opens_in_tfds(name, field):
    folder = TESTDATA / name / "stored/1.0.0"
    builder = tfds.builder_from_directory(folder)
    (example,) = builder.as_dataset(split="train")
    assert_same(example[field].numpy()[1], READ[name][field][1])
    (record,) = tf.data.TFRecordDataset(
        list(map(str, folder.glob("*.tfrecord*")))
    ).as_numpy_iterator()
    found = builder.info.features.deserialize_example_np(record)
    assert_same(
        {k: v.unpad() if isinstance(v, sf.Padded) else v for k, v in found.items()}, READ[name]
    )


@pytest.mark.parametrize("field", ["uint8", "uint16", "float32"])
def test_a_reader_written_from_the_documentation(field):
    (example,) = sf.load_numpy(STORED, split="train", decoders={field: tfds.decode.SkipDecoding()})
    methods = []
    for data, expected in zip(example[field].unpad(), EXPECTED[field], strict=True):
        magic, version, height, width, _, channels, code, method, _ = struct.unpack_from(
            "<3sBIIIIBBB", data
        )
        assert (magic, version, sum(struct.unpack_from("<8I", data)) % 2**32) == (b"\x93SF", 1, 0)
        dtype, content = np.dtype(["<u1", "<u2", "<f4"][code]), zstandard.decompress(data[23:])
        rows = np.frombuffer(content, np.uint8).reshape(height, -1)
        if method == 1:
            rows = rows.view("<u8").cumsum(0).view(np.uint8)[:, : width * channels * dtype.itemsize]
        assert_same(rows.view(dtype).reshape(height, width, channels), expected)
        methods.append(method)
    assert methods == [0, 1]
