"""Each way of decoding writes a padding value by itself. Only the padding may have it."""

import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, file_bytes, image, photo

import tfds_seqfeat as sf


def mask(height, width):
    """It has rows and columns of zeros, which must not be taken for padding."""
    labels = np.zeros((height, width, 1), np.uint8)
    labels[1:2, 1:3] = 5
    return labels


def sequences_of(make):
    return [[make(9, 5), make(20, 11)], [], [make(4, 13)]]


FIELDS = {
    "small": (sf.Image(), lambda *size: image(*size, seed=size[0])),
    "deep": (sf.Image(shape=(None, None, 1), dtype=np.uint16), lambda *x: image(*x, 1, np.uint16)),
    "large": (sf.Image(), lambda height, width: image(height * 40, width * 40)),
    "jpeg": (sf.Image(), lambda *size: file_bytes(photo(*size), "JPEG")),
    "mask": (sf.Mask(), mask),
    "grid": (sf.Tensor(shape=(None, None), dtype=np.float32), lambda *x: np.zeros(x, np.float32)),
    "number": (np.int32, lambda height, width: height % 4),
}


@pytest.fixture(scope="module")
def dataset(build):
    features = {name: sf.Sequence(feature) for name, (feature, _) in FIELDS.items()}
    columns = [sequences_of(make) for _, make in FIELDS.values()]
    return build(
        features, [dict(zip(FIELDS, row, strict=True)) for row in zip(*columns, strict=True)]
    )


@pytest.mark.parametrize(
    ("names", "steps"),
    [
        (set(FIELDS), []),
        ({"small", "mask"}, [sf.Resize(min_side=8)]),
        ({"small", "mask"}, [sf.Resize((9, 5)), sf.Pad((12, 12))]),
        ({"small", "grid"}, [lambda example: example]),
    ],
    ids=["stored", "resized", "padded by a step", "from a function"],
)
def test_only_the_padding_has_the_value(dataset, reader, names, steps):
    arguments = {"decoders": tfds.decode.PartialDecoding(names), "transform": steps}
    values = {name: 300 if name == "deep" else 114 for name in names}
    batching = sf.Batching(padding_values=values, remainder="pad")
    (found,) = reader(dataset, batch_size=4, batching=batching, **arguments)
    # Resampled photos may differ by a level between the readers.
    plain_reader = reader if steps and isinstance(steps[0], sf.Resize) else Reader("numpy")
    (plain,) = plain_reader(
        dataset, batch_size=4, batching=sf.Batching(remainder="pad"), **arguments
    )
    for name in names:
        expected = plain[name].values.copy()
        expected[~plain[name].pixel_mask()] = values[name]
        assert_same(found[name].values, expected)


def test_reused_memory_shows_nothing_of_earlier_batches(dataset):
    decoders = tfds.decode.PartialDecoding({"large"})
    for value in (114, 0, 7):
        batching = sf.Batching(padding_values=value)
        arguments = {"batch_size": 3, "batching": batching, "decoders": decoders, "epochs": 2}
        for batch in sf.load_numpy(dataset, split="train", workers=0, **arguments):
            assert (batch["large"].values[~batch["large"].pixel_mask()] == value).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
@pytest.mark.parametrize("last_width", [6, 5, 0], ids=["stacked", "narrower", "no pixels"])
def test_long_sequences_of_small_images_of_one_width(build, dtype, last_width):
    draw = np.random.default_rng(0)
    sizes = [[(7, 6)] * 150, [], [(7, 6)] * 20 + [(3, 6), (0, 6)], [(7, 6)] * 9 + [(7, last_width)]]
    examples = [[draw.integers(0, 9, (*size, 1)).astype(dtype) for size in row] for row in sizes]
    features = {"glyphs": sf.Sequence(sf.Mask(dtype=dtype))}
    builder = build(features, [{"glyphs": glyphs} for glyphs in examples])
    (batch,) = Reader("numpy")(builder, batch_size=4, batching=sf.Batching(padding_values=9))
    expected = np.full((4, 150, 7, 6, 1), 9, dtype)
    for places, glyphs in zip(expected, examples, strict=True):
        for place, glyph in zip(places, glyphs, strict=False):
            place[: len(glyph), : glyph.shape[1]] = glyph
    assert_same(batch["glyphs"].values, expected)
