"""How the draws of the random colour steps are spread."""

import collections
import itertools

import numpy as np
import pytest
from helpers import Reader, assert_same

import tfds_seqfeat as sf

NUMPY = Reader("numpy")


@pytest.fixture(scope="module")
def dots(build):
    """One clip of two equal frames of a single pixel, to be drawn many times."""
    dot = np.uint8([[[120, 80, 40]]])
    return build({"frames": sf.Sequence(sf.Image())}, [{"frames": [dot, dot]}] * 600)


def drawn_colours(dots, step, reader=NUMPY):
    (batch,) = reader(dots, batch_size=600, transform=[step], seed=0)
    first, second = batch["frames"].values[:, :, 0, 0].swapaxes(0, 1)
    assert_same(first, second)
    return first


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("ColorJitter", (0.4, 0.4, 0.6, 0.02)),
        ("RandomPhotometricDistort", ()),
        ("RandomGrayscale", (0.3,)),
    ],
)
def test_draws_are_spread_as_torchvisions(dots, name, arguments):
    torch = pytest.importorskip("torch")
    step = getattr(pytest.importorskip("torchvision.transforms.v2"), name)(*arguments)
    torch.manual_seed(0)
    dot = torch.tensor([120, 80, 40]).view(3, 1, 1) / 255
    theirs = np.stack([step(dot).numpy().ravel() * 255 for _ in range(600)])
    ours = drawn_colours(dots, getattr(sf, name)(*arguments))
    np.testing.assert_allclose(ours.mean(0), theirs.mean(0), atol=4)
    np.testing.assert_allclose(ours.std(0), theirs.std(0), rtol=0.15)


def test_every_order_of_channels_is_as_likely(dots):
    counts = collections.Counter(map(tuple, drawn_colours(dots, sf.RandomChannelPermutation())))
    assert set(counts) == set(itertools.permutations([120, 80, 40]))
    assert min(counts.values()) > 70
