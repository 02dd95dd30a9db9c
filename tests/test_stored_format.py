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

TESTDATA = pathlib.Path(__file__).parents[1] / "testdata"
EXPECTED = {
    name: read
    for name, (_, _, read) in runpy.run_path(str(TESTDATA / "make.py"))["cases"]().items()
}
STORED = TESTDATA / "format_1/stored/1.0.0"


def test_opens_in_our_readers(reader):
    assert_same(unbatched(reader(STORED, batch_size=1)), [EXPECTED])


def test_opens_in_tfds():
    builder = tfds.builder_from_directory(STORED)
    (example,) = builder.as_dataset(split="train")
    assert_same(example["uint8"].numpy()[1], EXPECTED["uint8"][1])
    (record,) = tf.data.TFRecordDataset(
        list(map(str, STORED.glob("*.tfrecord*")))
    ).as_numpy_iterator()
    found = builder.info.features.deserialize_example_np(record)
    assert_same(
        {k: v.unpad() if isinstance(v, sf.Padded) else v for k, v in found.items()}, EXPECTED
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
