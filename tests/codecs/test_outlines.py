"""Polygons and run lengths, given where a mask's pixels belong."""

import numpy as np
import pytest
from helpers import round_trip

import tfds_seqfeat as sf

TRIANGLE, SQUARE = [10, 10, 40, 10, 25, 30], [0, 0, 9, 0, 9, 9, 0, 9]


@pytest.mark.parametrize(
    "polygons",
    [
        TRIANGLE,
        [TRIANGLE],
        [TRIANGLE, TRIANGLE],
        [TRIANGLE, SQUARE],
        [[TRIANGLE], [SQUARE]],
        [np.array(TRIANGLE)],
        [[0.1, 0.1, 0.45, 0.1, 0.25, 0.3]],
        [(10, 10), (40, 10), (25, 30), (10, 10)],
    ],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_polygons_are_refused(polygons, dtype):
    with pytest.raises(ValueError, match=r"corners of polygons\. Draw them first"):
        round_trip(sf.Mask(dtype=dtype), polygons)


@pytest.mark.parametrize("counts", [[3, 2, 4], "324", b"324"])
def test_run_lengths_are_refused(counts):
    run_lengths = {"size": [3, 3], "counts": counts}
    for value in (run_lengths, [run_lengths]):
        with pytest.raises(ValueError, match=r"run lengths\. Decode them first"):
            round_trip(sf.Mask(), value)


@pytest.mark.parametrize(
    "pixels",
    [
        np.array([TRIANGLE]),
        [[0, 1, 1, 0, 1, 1]],
        [[0, 0, 0, 0, 7, 7]],
        [[1, 2, 3, 4, 5]],
        [TRIANGLE, [0] * 6],
    ],
)
def test_rows_of_pixels_are_kept(pixels):
    np.testing.assert_array_equal(round_trip(sf.Mask(), pixels)[..., 0], pixels)
