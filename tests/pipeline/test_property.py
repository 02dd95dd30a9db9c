"""Random schemas, data and options: each example comes out once and unchanged, within bounds."""

import collections
import dataclasses
import itertools
import json
import random

import hypothesis
import hypothesis.extra.numpy as arrays
import hypothesis.strategies as st
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
import tree
from helpers import Reader, assert_same, ids, image, rows_of, to_numpy, unbatched

import tfds_seqfeat as sf
from tfds_seqfeat.codecs import format as stored_format

QUICK = hypothesis.settings(derandomize=True, deadline=None, database=None)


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


@pytest.mark.parametrize("seed", range(16))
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


@pytest.mark.parametrize("seed", range(6))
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


def interrupted(dataset, count, path):
    """Reads `count` batches, and the rest with an iterator that resumes from there."""
    first, second = iter(dataset), iter(dataset)
    head = list(itertools.islice(first, count))
    if isinstance(dataset, tf.data.Dataset):
        saved = tf.train.Checkpoint(iterator=first).save(path)
        tf.train.Checkpoint(iterator=second).restore(saved)
    else:
        second.set_state(json.loads(json.dumps(first.get_state())))
    return list(map(to_numpy, [*head, *second]))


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
    ("name", "turn"), [("tf", 0), ("tf", 1), *(("numpy", n) for n in range(14))]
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


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("turn", range(3))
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


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(
    ("how", "turn"),
    [
        *(pytest.param("tf", turn, marks=pytest.mark.slow) for turn in (0, 1)),
        *(("numpy", turn) for turn in range(8)),
        *(("workers", turn) for turn in (2, 3)),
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


@hypothesis.settings(QUICK, max_examples=60)
@hypothesis.given(
    arrays.arrays(
        st.sampled_from(stored_format.DTYPES),
        st.tuples(st.integers(0, 60), st.integers(0, 60), st.integers(1, 5)),
    ),
    st.booleans(),
)
def test_any_image_round_trips(pixels, noisy):
    if noisy:
        pixels = np.frombuffer(np.random.default_rng(0).bytes(pixels.nbytes), pixels.dtype).reshape(
            pixels.shape
        )
    is_mask = pixels.dtype not in sf.Image.DTYPES
    pixels = pixels[..., :1] if is_mask else pixels
    feature = (sf.Mask if is_mask else sf.Image)(
        shape=(None, None, pixels.shape[2]), dtype=pixels.dtype.type
    )
    stored = feature.encode_example(pixels)
    assert_same(feature.decode_example_np(stored), pixels)
    assert_same(feature.decode_example(stored).numpy(), pixels)
    assert_same(
        feature.decode_batch_example(tf.constant([stored] * 2)).numpy(), np.stack([pixels] * 2)
    )
