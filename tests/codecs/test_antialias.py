"""Shrunk photos against Pillow's filter, at steps that differ between the axes."""

import itertools

import numpy as np
import PIL.Image
import pytest
from helpers import Reader

import tfds_seqfeat as sf

SIDE = 240
STEPS = [1.8, 2.2, 2.6, 3.1, 3.75, 3.9, 4.6]


@pytest.mark.parametrize("channels", [1, 3])
def test_each_axis_is_blurred_as_its_own_step_needs(build, channels):
    """One half has waves that run down, and the other across. A wrong blur changes their height."""
    waves = np.tile(128 + 50 * np.sin(np.arange(SIDE) * 0.7), (SIDE, 1))
    grey = np.vstack([waves[: SIDE // 2], waves.T[SIDE // 2 :]]).astype(np.uint8)
    feature = sf.Image(shape=(None, None, channels), encoding_format="zstd")
    source = build({"photo": feature}, [{"photo": np.dstack([grey] * channels)}])
    sizes = [round(SIDE / step) for step in STEPS]
    views = [[sf.Resize(size)] for size in itertools.product(sizes, sizes)]
    (sample,) = Reader("numpy")(source, transform=sf.Views({"all": views}))
    for found in sample["all"]["photo"].unpad():
        height, width, _ = found.shape
        wanted = PIL.Image.fromarray(grey).resize((width, height), PIL.Image.Resampling.BILINEAR)
        assert np.abs(found - np.float32(wanted)[..., None]).mean() < 1.7, found.shape
