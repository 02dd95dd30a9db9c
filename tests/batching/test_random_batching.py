"""Random schemas, data and options: each example comes out once and unchanged, within bounds."""

import collections
import dataclasses
import random

import numpy as np
import pytest
import tree
from helpers import Reader, assert_same, image, rows_of, sweep, unbatched

import tfds_seqfeat as sf


def random_images(rng, depth):
    """A feature with `depth` sequences around an image, and a function that makes its values."""
    if not depth:
        dtype, channels = rng.choice([("u1", 3), ("u1", 1), ("u2", 2), ("f4", 1), ("u1", 5)])
        top, fixed = rng.choice([4, 12, 50]), rng.choice([None, None, None, 3])
        feature = sf.Image(shape=(fixed, None, channels), dtype=np.dtype(dtype).type)
        return feature, lambda: image(
            fixed or rng.randrange(top), rng.randrange(top), channels, dtype, rng.randrange(99)
        )
    inner, make = random_images(rng, depth - 1)
    length, longest = rng.choice([None, None, None, 2]), rng.choice([3, 6])
    return sf.Sequence(inner, length), lambda: [
        make() for _ in range(length or rng.randrange(longest))
    ]


def random_dataset(rng, build):
    feature, make = random_images(rng, rng.randrange(4))
    features = {
        "id": np.int64,
        "x": feature,
        "t": sf.Sequence({"a": np.float64, "b": sf.Sequence(np.str_)}),
    }

    def steps():
        return [
            (rng.random(), [b"w" * n for n in range(rng.randrange(3))])
            for _ in range(rng.randrange(9))
        ]

    written = [
        {"id": n, "x": make(), "t": {"a": [a for a, _ in t], "b": [b for _, b in t]}}
        for n in range(rng.randrange(3, 40))
        for t in [steps()]
    ]
    return build(features, written, shards=rng.randint(1, 3)), written


def random_batching(rng):
    choices = {
        "max_pixels": [300, 5000, 60000],
        "max_tokens": [10, 40],
        "batch_size_multiple": [2, 3],
        "batch_count_multiple": [1, 3],
        "pad_to_multiple": [2, 5],
        "padding_values": [7],
        "static_shapes": [True],
        "max_length": [{"t": 6}],
        "remainder": ["pad", "drop"],
        rng.choice(["buckets", "bucket_width"]): [1, 2, 5],
    }
    return sf.Batching(
        **{name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.35}
    )


def check_bounds(batches, options, batch_size, depth):
    assert len(batches) % (options.batch_count_multiple or 1) == 0
    if options.static_shapes and options.buckets:
        assert (
            len({tuple(x.shape for x in tree.flatten(batch)) for batch in batches})
            <= options.buckets
        )
    for batch in batches:
        rows, shape = rows_of(batch), batch["x"].values.shape
        assert rows <= batch_size and rows % (options.batch_size_multiple or 1) == 0
        assert batch["t"]["a"].values.shape[1] % (options.pad_to_multiple or 1) == 0
        assert (batch["x"].values[~batch["x"].pixel_mask()] == (options.padding_values or 0)).all()
        if batch.get("example_mask", np.ones(rows)).sum() > 1:
            longest = max(batch["t"]["a"].values.shape[1], shape[1] if depth else 0)
            assert np.prod(shape[:-1]) <= (options.max_pixels or np.inf)
            assert rows * longest <= (options.max_tokens or np.inf)


@pytest.mark.parametrize("seed", sweep(range(16), quick=[1], in_ci=5))
def test_batching(build, seed):
    rng = random.Random(seed)
    builder, written = random_dataset(rng, build)
    for name in ["tf", *["numpy"] * 8]:
        options, shuffle, shards = random_batching(rng), rng.random() < 0.5, rng.choice([1, 1, 2])
        arguments = {
            "batch_size": rng.choice([6, 36]),
            "batching": options,
            "shuffle": shuffle,
            "seed": seed,
        }
        parts = [Reader(name)(builder, shard=(i, shards), **arguments) for i in range(shards)]
        if name == "tf" and not shuffle:
            assert_same(Reader("numpy")(builder, shard=(0, shards), **arguments), parts[0])
        found = [example for batches in parts for example in unbatched(batches)]
        assert_same(found, [written[example["id"]] for example in found])
        kept = collections.Counter(
            x["id"] for x in written if not options.max_length or len(x["t"]["a"]) <= 6
        )
        seen = collections.Counter(example["id"] for example in found)
        assert seen <= kept if options.remainder == "drop" else seen == kept
        assert len(set(map(len, parts))) == 1 or not options.batch_count_multiple
        if not options.static_shapes:
            ragged = {**arguments, "batching": dataclasses.replace(options, ragged="t")}
            flat = unbatched(Reader(name)(builder, shard=(0, shards), **ragged))
            assert_same(flat, [written[example["id"]] for example in flat])
            assert options.remainder == "drop" or len(flat) == len(unbatched(parts[0]))
        for batches in parts:
            check_bounds(
                batches, options, arguments["batch_size"], len(builder.info.features["x"].shape) - 3
            )


@pytest.mark.parametrize("seed", sweep(range(6), quick=[0, 1], in_ci=2))
def test_packing(build, reader, seed):
    rng = random.Random(100 + seed)
    builder, written = random_dataset(rng, build)
    packing = sf.Packing("x", patch_size=rng.choice([7, 16]), tokens=4096)
    found = {}
    for batch in reader(builder, batch_size=2, batching=packing, shuffle=bool(seed % 2)):
        for row in zip(
            batch["id"].unpad(), batch["x"].unpack(), batch["t"]["b"].unpad(), strict=True
        ):
            for number, images, words in zip(*row, strict=True):
                assert found.setdefault(number, (images, words))[0] is images
    assert_same([found[n] for n in sorted(found)], [(x["x"], x["t"]["b"]) for x in written])
