"""Random steps, over shards, workers and a resume, give what a plain reading gives."""

import random

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
import tree
from helpers import (
    Reader,
    assert_same,
    ids,
    image,
    interrupted,
    long,
    slow,
    sweep,
    to_numpy,
    unbatched,
)

import tfds_seqfeat as sf

SCENES = 23


@pytest.fixture(scope="module")
def scenes(build):
    """Photos of 0 to 39 pixels a side, with 0 to 3 objects, 1 to 8 times and 0 to 4 views."""
    rng = random.Random(0)

    def scene(number):
        size = (rng.randrange(1, 40), rng.randrange(1, 40)) if number != 5 else (0, 0)
        objects = [
            {
                "mask": image(*size, 1, seed=2 * n + 1),
                "box": np.float32(sorted(rng.random() for _ in range(4))),
            }
            for n in range(rng.randrange(4))
        ]
        times = list(range(rng.randint(1, 8)))
        sequences = {"objects": objects, "times": times, "views": list(range(number % 5))}
        return {"id": number, "photo": image(*size), **sequences}

    features = {
        "id": np.int64,
        "photo": sf.Image(encoding_format="zstd"),
        "objects": sf.Sequence({"mask": sf.Mask(), "box": tfds.features.BBoxFeature()}),
        "times": sf.Sequence(np.int32),
        "views": sf.Sequence(np.int32),
    }
    return build(features, [scene(number) for number in range(SCENES)], shards=3)


def cut_times(example, draw):
    values, (old,), sizes = example["times"]
    length = draw % old + 1
    return {**example, "times": sf.Padded(values[:length], (length,), sizes[:length])}


def globally_random(example):
    if tf.is_tensor(example["id"]):
        return cut_times(example, tf.random.uniform([], 0, 840, tf.int32))
    return cut_times(example, np.random.randint(840, dtype=np.int32))


def seeded_random(example, rng):
    if tf.is_tensor(rng):
        return cut_times(example, tf.random.stateless_uniform([], rng, 0, 840, tf.int32))
    return cut_times(example, rng.integers(840, dtype=np.int32))


def noisy(pixels, rng):
    return pixels + rng.integers(0, 2, pixels.shape, np.uint8)


GLOBALLY_RANDOM = sf.Map(globally_random, decode=False)
FILTER = sf.Filter(lambda example: example["id"] % 3 > 0)


def random_steps(rng, turn):
    """Turns 0 and 1 use every kind of step between them, and later ones draw a few.

    Every third turn also has windows, at any place.
    """
    size = (rng.randint(4, 30), rng.randint(4, 30))
    start, short = (
        rng.choice([0, 1, -2, 0.25, "center", "random"]),
        rng.choice(["keep", "repeat", "loop"]),
    )
    resize = rng.choice(
        [{"size": size}, {"size": (None, 9)}, {"max_side": 20}, {"min_side": [*size]}]
    )
    every = [
        sf.ScaleJitter(size, (0.3, 2.0)),
        sf.RandomResizedCrop(size),
        sf.Resize(**resize, interpolation=rng.choice(["bilinear", "bicubic", "linear", "nearest"])),
        sf.CenterCrop(size[::-1]),
        sf.RandomCrop(size),
        sf.Clip(2, rng.randint(1, 2), start, short=short, fields="objects"),
        sf.RandomFlip(),
        sf.Spread(rng.randint(1, 3), random=rng.random() < 0.5, fields=["objects", "times"]),
        sf.SanitizeBoxes(rng.choice([1, 3]), fields="objects"),
        FILTER,
        sf.Map(lambda example: example),
        sf.Map(seeded_random, decode=False, random=True),
        GLOBALLY_RANDOM,
        sf.RandomAffine(30, (0.1, 0.2), (0.5, 1.5), 10, size=rng.choice([None, size]), fill=9),
        sf.RandomRotation(180, mask_fill=3),
        sf.RandomVerticalFlip(),
        sf.Pad(size, at=rng.choice([0.5, "random"]), fill=(1, 2, 3)),
        sf.RandomZoomOut(side_range=(1, 2)),
        sf.RandomIoUCrop(),
        sf.RandomSizeCrop(*sorted(size)),
        sf.FixedCrop(size, at=(0.25, 1)),
        sf.ConvertBoxes(rng.choice(["REL_CXCYWH", "XYWH"])),
        sf.ColorJitter(0.4, 0.4, 0.4, 0.1),
        sf.RandomPhotometricDistort(),
        sf.RandomGrayscale(0.5),
        sf.RandomChannelPermutation(),
        sf.RandomApply([sf.RandomIoUCrop(), sf.ColorJitter(contrast=0.5), sf.Pixels(noisy)]),
        sf.Pixels(noisy),
        sf.RandomApply(sf.RandomVerticalFlip(), p=0.8),
        sf.RandomChoice([sf.RandomCrop(size), [sf.Pad(size), sf.RandomApply(sf.RandomFlip())], []]),
    ]
    steps = every[turn::2] if turn < 2 else rng.choices(every, k=rng.randint(2, 6))
    rng.shuffle(steps)
    if turn % 3 == 1:
        offsets, edge = rng.choice([None, [-1, 0], [0, 2]]), rng.choice(["repeat", "drop"])
        windows = sf.Windows("views", offsets, stride=rng.randint(1, 2), edge=edge, limit=2)
        steps.insert(rng.randint(0, len(steps)), windows)
    if turn % 4 == 1:  # No colour step may follow it.
        steps.append(sf.Normalize(0.5, 0.25))
    return steps


def random_reading(rng, turn):
    np.random.seed(turn)
    batching = rng.choice(
        [None, sf.Batching(buckets=3), sf.Batching(bucket_width=2), sf.Batching(max_pixels=4000)]
    )
    return {
        "transform": random_steps(rng, turn),
        "batch_size": rng.choice([2, 5]),
        "batching": batching,
        "shuffle": rng.random() < 0.7,
        "seed": turn,
    }


def samples_of(number, steps):
    """Counts the samples that a scene gives."""
    count, length = int(number % 3 > 0 or FILTER not in steps), number % 5
    for step in (step for step in steps if isinstance(step, sf.Windows)):
        reach = step.offsets if step.offsets and step.edge == "drop" else [0]
        fitting = [all(0 <= t + n < length for n in reach) for t in range(0, length, step.stride)]
        count *= min(sum(fitting), step.limit)
    return count


def check_against_a_plain_reading(scenes, batches, arguments, same_painter=True):
    """Functions draw differently in each reader, so the times that they cut are not compared.

    A graph resamples a little differently, so its photos are compared only in shape.
    """
    steps = arguments["transform"]
    assert sorted(ids(batches)) == [
        n for n in range(SCENES) for _ in range(samples_of(n, steps))
    ], steps
    plain = Reader("numpy")(scenes, batch_size=SCENES, transform=steps, seed=arguments["seed"])
    found, expected = (
        sorted(unbatched(each), key=lambda x: (x["id"], x.get("window_index")))
        for each in (batches, plain)
    )
    for ours, theirs in zip(found, expected, strict=True):
        assert_same(ours["views"], theirs["views"])
        assert ours["photo"].shape == theirs["photo"].shape, steps
        if same_painter:
            assert_same(ours["photo"], theirs["photo"])
        assert_same(list(ours["objects"]["mask"]), list(theirs["objects"]["mask"]))
        np.testing.assert_allclose(ours["objects"]["box"], theirs["objects"]["box"], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "turn"),
    [
        slow("tf", 0),
        long("tf", 1),
        ("numpy", 0),
        ("numpy", 1),
        ("numpy", 2),
        *(slow("numpy", n) for n in range(3, 14)),
    ],
)
def test_steps_over_shards_and_a_resume(scenes, tmp_path, name, turn):
    rng = random.Random(200 + turn)
    arguments = random_reading(rng, turn)
    shards, batches = rng.randint(1, 3) if name == "numpy" else 2, []
    for index in range(shards):
        # Tracing is slow, so the graph reads one shard and NumPy the others.
        reader = Reader("numpy" if index else name)
        dataset = reader.load(scenes, shard=(index, shards), **arguments)
        if reader.name == "tf" and GLOBALLY_RANDOM in arguments["transform"]:
            batches += map(to_numpy, dataset)  # TensorFlow saves no iterator with a stateful op.
        else:
            batches += interrupted(dataset, rng.randrange(5), tmp_path / "state")
    check_against_a_plain_reading(scenes, batches, arguments, name == "numpy")


def test_a_filtered_reading_resumes_after_any_batch(build, reader, tmp_path):
    features = {"id": np.int64, "times": sf.Sequence(np.int32)}
    builder = build(features, [{"id": n, "times": [1, 2]} for n in range(24)])
    dataset = reader.load(builder, batch_size=2, transform=[FILTER])
    for count in range(9):
        assert ids(interrupted(dataset, count, tmp_path / "state")) == [
            n for n in range(24) if n % 3
        ]


@pytest.mark.slow
@pytest.mark.parametrize("turn", sweep(range(3), quick=[1]))
def test_steps_in_worker_processes(scenes, turn):
    torch = pytest.importorskip("torch")
    rng = random.Random(300 + turn)
    arguments, shards, batches = random_reading(rng, turn), rng.randint(1, 2), []
    for index in range(shards):
        dataset = Reader("numpy").load(scenes, shard=(index, shards), **arguments)
        batches += torch.utils.data.DataLoader(
            dataset, None, num_workers=rng.randint(2, 3), multiprocessing_context="fork"
        )
    check_against_a_plain_reading(scenes, list(map(to_numpy, batches)), arguments)


def has_low_box(example):
    return example["objects"]["box"].values[:, 0] > 0.15


def without_first_object(example):
    objects = example["objects"]
    rest = {"mask": objects["mask"][1:], "box": objects["box"].take(slice(1, None))}
    return {**example, "objects": rest}


def random_reuse(rng, turn):
    """Even turns make views and odd ones mosaics, after picking objects and amid other steps."""
    some = [
        sf.RandomResizedCrop(rng.randint(4, 20)),
        sf.ScaleJitter((12, 12), (0.3, 2.0)),
        sf.RandomAffine(30, scale=(0.5, 1.5), fill=9),
        sf.RandomApply([sf.RandomCrop(9), sf.Pixels(lambda pixels, rng: pixels // 2)]),
        sf.ColorJitter(0.4, 0.4),
        sf.RandomFlip(),
    ]
    picks = [sf.Filter(has_low_box, sequence="objects"), sf.Map(without_first_object, decode=False)]
    steps = [*rng.sample(picks, 2 if turn < 2 else rng.randrange(3)), rng.choice(some)]
    if turn % 2:
        steps.append(sf.Mosaic(rng.randint(8, 30), p=0.8, fields=["photo", "objects"]))
        steps += [*rng.sample(some, 2), sf.SanitizeBoxes(fields="objects")]
        batching = sf.Batching(remainder=rng.choice(["keep", "pad"]))
    else:
        clip = sf.Clip(2, start="random", fields="objects")
        lists = [rng.sample([*some, clip], rng.randrange(3)) for _ in range(3)]
        views = {"a": rng.choices(lists, k=3), "b": lists[:1]}
        steps += [sf.Views(views, fields=["photo", "objects/mask"]), sf.Normalize(0.5, 0.5)]
        batching = rng.choice([None, sf.Batching(buckets=3), sf.Batching(max_pixels=40_000)])
    reading = {"batch_size": rng.choice([2, 5]), "shuffle": rng.random() < 0.7, "seed": turn}
    return {"transform": steps, "batching": batching, **reading}


@pytest.mark.parametrize(
    ("how", "turn"),
    [
        slow("tf", 0),
        long("tf", 1),
        *(("numpy", turn) for turn in range(3)),
        *(slow("numpy", turn) for turn in range(3, 8)),
        *(slow("workers", turn) for turn in (2, 3)),
    ],
)
def test_views_and_mosaics_over_shards_workers_and_a_resume(scenes, tmp_path, how, turn):
    rng = random.Random(400 + turn)
    arguments, shards, batches = random_reuse(rng, turn), rng.randint(1, 2), []
    for index in range(shards):
        # Tracing is slow, so the graph reads one shard and NumPy the other.
        reader = Reader("tf" if how == "tf" and not index else "numpy")
        dataset = reader.load(scenes, shard=(index, shards), **arguments)
        if how == "workers":
            pytest.importorskip("torch")
            own = list(
                map(to_numpy, dataset.to_torch(2, uneven=True, multiprocessing_context="fork"))
            )
        else:
            own = interrupted(dataset, rng.randrange(4), tmp_path / "state")
        if turn % 2:  # A mosaic depends on its batch, and so on the shard and the reader's order.
            assert len(dataset) == len(own)
            assert_same(own, reader(scenes, shard=(index, shards), **arguments))
        batches += own
    assert sorted(ids(batches)) == list(range(SCENES))
    if not turn % 2:
        plain = Reader("numpy")(
            scenes, batch_size=SCENES, transform=arguments["transform"], seed=turn
        )
        found = sorted(unbatched(batches), key=lambda sample: sample["id"])
        pairs = zip(tree.flatten(found), tree.flatten(unbatched(plain)), strict=True)
        for ours, theirs in pairs:
            np.testing.assert_allclose(ours, theirs, atol=0.02 if how == "tf" else 0)
