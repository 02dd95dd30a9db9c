"""Decoders of the user's own, inside sequences and in mixtures."""

import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, unbatched

import tfds_seqfeat as sf

NUMPY = Reader("numpy")
ROWS = [[1, 2, 3], [], [4]]


@pytest.fixture(scope="module")
def rows(build):
    features = {"id": np.int64, "x": sf.Sequence(np.int32)}
    return build(features, [{"id": n, "x": row} for n, row in enumerate(ROWS)])


@tfds.decode.make_decoder()
def doubled(stored, feature):
    return stored * 2


def test_sources_with_one_decoder_mix(rows):
    mixture = {sf.Source(rows, split=split): 1 for split in ("train[:1]", "train[1:]")}
    found = unbatched(NUMPY(mixture, batch_size=3, decoders={"x": doubled()}))
    found.sort(key=lambda example: example["id"])
    assert_same([example["x"] for example in found], [[2, 4, 6], [], [8]])


def test_a_field_that_only_its_decoder_knows_cannot_be_left_empty(rows, build):
    without = build({"id": np.int64}, [{"id": 9}])
    mixture = {sf.Source(rows, decoders={"x": doubled()}): 1, without: 1}
    with pytest.raises(ValueError, match="x: some sources lack it, and only its custom decoder"):
        NUMPY.load(mixture, missing="empty")
