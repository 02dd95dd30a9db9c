"""Each batching option, in both readers."""

import collections
import itertools

import numpy as np
import pytest
import tensorflow_datasets as tfds
import tree
from helpers import CLIPS, Reader, assert_same, ids, image, rows_of, slow, to_numpy, unbatched

import tfds_seqfeat as sf
from tfds_seqfeat import Batching

EVERY = list(range(len(CLIPS)))


def by_id(examples):
    return sorted(examples, key=lambda example: example["id"])


def shapes(batches):
    return [batch["frames"]["image"].values.shape for batch in batches]


@pytest.fixture(scope="module")
def tokens(build):
    """Sources of 1 to 100 tokens, and targets of 100 to 1."""
    features = {
        "id": np.int64,
        "source": sf.Sequence(np.int32),
        "target": tfds.features.Tensor(shape=(None,), dtype=np.int32),
    }
    return build(
        features,
        [{"id": n - 1, "source": [n] * n, "target": [n] * (101 - n)} for n in range(1, 101)],
    )


def test_mask_tells_class_zero_from_padding(build, reader):
    builder = build({"labels": sf.Sequence(np.int64)}, [{"labels": [0]}, {"labels": [0, 0]}])
    (batch,) = reader(builder, batch_size=2)
    assert batch["labels"].mask().tolist() == [[True, False], [True, True]]
    assert batch["labels"].sizes.shape == (2, 2, 0)


def test_empty_examples_give_zero_length_axes(build, reader):
    values = [[], [], [[]], [], [[], [image(2, 3)]], []]
    builder = build({"x": sf.Sequence(sf.Sequence(sf.Image()))}, [{"x": x} for x in values])
    batches = [batch["x"] for batch in reader(builder, batch_size=2)]
    assert [x.values.shape for x in batches] == [
        (2, 0, 0, 0, 0, 3),
        (2, 1, 0, 0, 0, 3),
        (2, 2, 1, 2, 3, 3),
    ]
    assert [x.pixel_mask().sum() for x in batches] == [0, 0, 6]
    assert_same([row for x in batches for row in x.unpad()], values)


def test_examples_without_batching(clips, reader):
    for found, written in zip(reader(clips), CLIPS, strict=True):
        assert found["id"] == written["id"]
        assert_same(found["frames"]["image"].unpad(), written["frames"]["image"])


@pytest.mark.parametrize(
    "arguments",
    [
        {"batch_size": 7},
        slow({"batch_size": 40}),
        {"batching": Batching(max_pixels=4000, buckets=5, batch_size_multiple=2)},
        {
            "batch_size": 4,
            "batching": Batching(buckets=3, static_shapes=True, batch_count_multiple=7),
        },
    ],
)
def test_both_readers_give_equal_batches(clips, arguments):
    from_tf = Reader("tf")(clips, **arguments)
    assert_same(Reader("numpy")(clips, **arguments), from_tf)
    assert_same(by_id(unbatched(from_tf)), CLIPS)


def test_pixel_budget(clips, reader):
    batches = reader(clips, batching=Batching(max_pixels=900), shuffle=True, seed=1)
    assert sorted(ids(batches)) == EVERY
    over = [shape for shape in shapes(batches) if np.prod(shape[:4]) > 900]
    assert over and all(shape[0] == 1 for shape in over)
    assert max(map(rows_of, batches)) > 4
    assert max(map(rows_of, reader(clips, batch_size=4, batching=Batching(max_pixels=1500)))) == 4


def test_default_buckets_do_not_drop_a_small_dataset(clips, reader):
    options = Batching(max_pixels=12000, remainder="drop")
    assert len(ids(reader(clips, batch_size=7, batching=options))) > 50


@pytest.mark.parametrize("steps", [[], [sf.ScaleJitter((9, 9), (0.7, 1.3))]])
def test_default_buckets_fill_the_batches_of_a_small_dataset(clips, steps):
    def count(buckets):
        batching = Batching(max_pixels=8000, buckets=buckets)
        return len(Reader("numpy")(clips, batching=batching, transform=steps, seed=0))

    assert count(None) <= min(count(1), 0.6 * count(32))


def test_token_budget_with_row_multiple_loses_no_length(tokens, reader):
    batches = reader(tokens, batching=Batching(max_tokens=150, batch_size_multiple=2))
    assert sorted(ids(batches)) == list(range(100))
    for batch in batches:
        longest = max(batch[side].values.shape[1] for side in ("source", "target"))
        assert rows_of(batch) % 2 == 0
        assert rows_of(batch) * longest <= 150 or batch["example_mask"].sum() == 1


def test_bucket_width_goes_by_the_longest_sequence(tokens, reader):
    for batch in reader(tokens, batch_size=100, batching=Batching(bucket_width=10)):
        longest = np.maximum(batch["source"].lengths[0], batch["target"].lengths[0])
        assert len(set((longest - 1) // 10)) == 1
        assert len(longest) == 20


def test_bucket_boundary_pads_only_the_length_axis(build, reader):
    builder = build({"x": sf.Sequence(sf.Image())}, [{"x": [image(2, 3)]}])
    (batch,) = reader(builder, batch_size=1, batching=Batching(bucket_width=8, static_shapes=True))
    assert batch["x"].values.shape == (1, 8, 2, 3, 3)


def test_buckets_cut_padding(clips, reader):
    def share(**arguments):
        masks = [
            b["frames"]["image"].pixel_mask() for b in reader(clips, batch_size=4, **arguments)
        ]
        return sum(map(np.sum, masks)) / sum(map(np.size, masks))

    assert share() < 0.35 < 0.75 < share(batching=Batching(buckets=12))


def test_static_shapes(clips, reader):
    batches = reader(
        clips, batching=Batching(max_pixels=5000, buckets=4, static_shapes=True), shuffle=True
    )
    assert len(set(shapes(batches))) == 4
    assert_same(by_id(unbatched(batches)), CLIPS)


@pytest.mark.parametrize(
    ("options", "rows", "real"),
    [
        ({}, [25, 25, 10], 60),
        ({"remainder": "drop"}, [25, 25], 50),
        ({"remainder": "pad"}, [25, 25, 25], 60),
        ({"static_shapes": True, "remainder": "drop"}, [25, 25], 50),
        ({"batch_size_multiple": 25}, [25, 25, 25], 60),
        ({"batch_count_multiple": 4}, [25, 25, 10, 25], 60),
        ({"batch_count_multiple": 2, "remainder": "drop"}, [25, 25], 50),
        ({"batch_count_multiple": 3, "remainder": "drop"}, [], 0),
    ],
)
def test_remainders(clips, reader, options, rows, real):
    batches = reader(clips, batch_size=25, batching=Batching(**options))
    assert list(map(rows_of, batches)) == rows
    assert ids(batches) == EVERY[:real]
    assert all(("example_mask" in b) == (bool(options) and real == 60) for b in batches)


@pytest.mark.parametrize("remainder", ["keep", "drop"])
def test_batch_count_multiple_when_the_count_is_unknown(clips, reader, remainder):
    options = Batching(max_length=6, batch_count_multiple=4, remainder=remainder)
    batches = reader(clips, batch_size=8, batching=options, epochs=2)
    assert len(batches) == {"keep": 16, "drop": 8}[remainder]
    assert len(ids(batches)) == {"keep": 84, "drop": 64}[remainder]


def test_padded_shapes_and_multiples(clips, reader):
    options = Batching(
        padded_shapes={"frames": [12]}, pad_to_multiple={"frames/image": (None, 8, 16, None)}
    )
    batches = reader(clips, batch_size=30, batching=options)
    assert shapes(batches) == [(30, 12, 16, 16, 3)] * 2
    assert batches[0]["frames"]["time"].values.shape == (30, 12)
    assert_same(unbatched(batches), CLIPS)
    assert shapes(reader(clips, batch_size=60, batching=Batching(pad_to_multiple=4))) == [
        (60, 12, 16, 16, 3)
    ]


def test_padded_shapes_never_cut(clips, reader):
    with pytest.raises(reader.error, match=r"frames/time: axis 0 holds\W+9\W+entries.*allows\W+5"):
        reader(clips, batch_size=60, batching=Batching(padded_shapes={"frames/time": [5]}))


def test_padding_values_for_some_fields_of_mixed_dtypes(build, reader):
    element = {
        "i": np.int32,
        "f": np.float32,
        "s": tfds.features.Text(),
        "b": np.bool_,
        "m": sf.Mask(),
        "z": np.int8,
    }
    one = {"i": 1, "f": 1.0, "s": "a", "b": False, "m": [[1]], "z": 1}
    written = [{"x": [one], "y": 1}, {"x": [one, {**one, "m": [[1, 1]]}], "y": 1}]
    values = {"x/i": -1, "x": {"f": np.nan, "s": "<pad>", "b": True, "m": 255}, "y": -7}
    options = Batching(padding_values=values, remainder="pad")
    (batch,) = reader(
        build({"x": sf.Sequence(element), "y": np.int32}, written), batch_size=3, batching=options
    )
    first = {key: padded.values[0].tolist() for key, padded in batch["x"].items()}
    assert np.isnan(first.pop("f")[1])
    assert first == {
        "i": [1, -1],
        "s": [b"a", b"<pad>"],
        "b": [False, True],
        "z": [1, 0],
        "m": [[[[1], [255]]], [[[255], [255]]]],
    }
    assert batch["y"].tolist() == [1, 1, -7]


def test_max_length(tokens, reader):
    assert ids(reader(tokens, batch_size=9, batching=Batching(max_length=60))) == list(
        range(40, 60)
    )
    assert ids(reader(tokens, batch_size=9, batching=Batching(max_length={"source": 3}))) == [
        0,
        1,
        2,
    ]


def test_as_supervised(clips, reader):
    frames, number = reader(clips, batch_size=8, as_supervised=True)[0]
    assert number.tolist() == EVERY[:8] and frames["time"].unpad()[1] == list(range(7))
    *_, mask = reader(clips, batch_size=8, batching=Batching(remainder="pad"), as_supervised=True)[
        -1
    ]
    assert mask.tolist() == [True] * 4 + [False] * 4


@pytest.mark.parametrize(
    "arguments",
    [
        {"batch_size": 8},
        {"batch_size": 1},
        {"batching": Batching(max_pixels=3000, buckets=4, batch_size_multiple=2)},
        {"batch_size": 8, "batching": Batching(buckets=3, static_shapes=True)},
        {"batch_size": 8, "clip": {"frames": sf.Clip(3, start="random")}, "transform": lambda x: x},
    ],
)
def test_largest_batch(clips, reader, arguments):
    largest = sf.largest_batch(clips, split="train", numpy=reader.name == "numpy", **arguments)
    batches = reader(clips, shuffle=True, seed=0, epochs=8, **arguments)
    assert largest.keys() == batches[0].keys()

    def size(batch):
        return sum(array.nbytes for array in tree.flatten(to_numpy(batch)))

    assert max(map(size, batches)) <= size(largest) <= 1.1 * max(map(size, batches))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda: {"batching": Batching(buckets=4, bucket_width=8)}, "buckets=4 and bucket_width=8"),
        (
            lambda: {"batching": Batching(max_pixels=0)},
            "max_pixels must be an integer of at least 1",
        ),
        (lambda: {"batching": Batching(remainder="wrap")}, "'wrap'"),
        (lambda: {"batching": Batching(buckets=4), "batch_size": None}, "needs batch_size"),
        (
            lambda: {"batching": Batching(batch_size_multiple=3)},
            "batch_size=4 .* batch_size_multiple=3",
        ),
        (
            lambda: {"batching": Batching(padding_values={"frames/imgae": 1})},
            "Did you mean 'frames/image'",
        ),
        (lambda: {"batching": Batching(padding_values=-1)}, "frames/image: .* -1.* uint8"),
        (lambda: {"batching": Batching(padded_shapes={"frames/image": [4]})}, "has 1 axes.* has 4"),
        (
            lambda: {"batching": Batching(padded_shapes={"frames/time": [10]}, pad_to_multiple=4)},
            "size 10.* of 4",
        ),
        (lambda: {"batching": Batching(max_length={"id": 4})}, "'id' is not a sequence"),
        (lambda: {"clip": {"frame": sf.Clip(2)}}, "Did you mean 'frames'"),
        (lambda: {"clip": {"frames/time": sf.Clip(2), "frames/image": sf.Clip(3)}}, "both cut"),
        (lambda: {"resize": {"frames/time": sf.Resize(max_side=2)}}, "holds no image"),
        (lambda: {"resize": {"frames": sf.Resize()}}, "either size"),
        (lambda: {"shard": (2, 2)}, r"is \(2, 2\)"),
        (
            lambda: {"epochs": None, "split": "train[:1]", "shard": (0, 2)},
            "never give a batch",
        ),
        (lambda: {"epochs": 0}, "epochs"),
        (lambda: {"split": "test"}, r"no split 'test'; it has \['train'\]"),
    ],
)
def test_bad_options(clips, reader, arguments, message):
    with pytest.raises(ValueError, match=message):
        reader.load(clips, **{"batch_size": 4, **arguments()})


def test_endless_batches_keep_every_example(clips, reader):
    batches = itertools.islice(reader.iterate(clips, batch_size=25, epochs=None, shuffle=True), 12)
    assert collections.Counter(ids(list(batches))) == dict.fromkeys(EVERY, 5)
