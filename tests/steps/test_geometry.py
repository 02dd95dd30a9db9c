"""Crops, resizes and flips, on images whose pixels say where they came from."""

import json
import pickle

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
import tree
from atlas import centres, labels
from exact_crops import JITTER, SEED, label_maps, unchanged, under_centres, views
from helpers import Reader, assert_same, ids, image, slow, to_numpy, unbatched

import tfds_seqfeat as sf

NUMPY = Reader("numpy")
SIZES = [(60, 80), (97, 41), (0, 0), (128, 128), (33, 150), (1, 1), (200, 170), (2, 37), (45, 45)]
SIZES += [(51, 64), (64, 51), (120, 90)]


def scene(number, height, width):
    """Each object's mask fills its box. Every fourth scene has no objects."""
    rng, objects = np.random.default_rng(number), {"mask": [], "box": []}
    for _ in range(number % 4 if height else 0):
        ends = (sorted(rng.choice(side + 1, 2, replace=False)) for side in (height, width))
        (top, bottom), (left, right) = ends
        mask = np.zeros((height, width, 1), np.uint8)
        mask[top:bottom, left:right] = 1
        objects["mask"].append(mask)
        objects["box"].append(np.float32([top, left, bottom, right]))
    size = (height, width)
    return {"id": number, "photo": centres(*size), "labels": labels(*size), "objects": objects}


SCENES = [scene(number, *size) for number, size in enumerate(SIZES)]


@pytest.fixture(scope="module")
def scenes(build):
    box = tfds.features.BBoxFeature(bbox_format="YXYX")
    features = {
        "id": np.int64,
        "photo": sf.Image(shape=(None, None, 2), dtype=np.float32),
        "labels": sf.Mask(dtype=np.int32),
        "objects": sf.Sequence({"mask": sf.Mask(), "box": box}),
    }
    return build(features, SCENES, shards=2)


def check_pixels(found, view):
    written, size = SCENES[found["id"]], tuple(axis.size for axis in view)
    assert found["photo"].shape == (*size, 2)
    assert_same(found["labels"], under_centres(written["labels"], view))

    for channel, axis in enumerate(view):
        # A filter is lopsided near an edge, so only there may a pixel be off by more than a little.
        reach = max(abs(float(axis.step)), 1)
        low, high = sorted(map(float, (axis.start, axis.stop)))
        inside = (axis.centres > low + 1.5 * reach) & (axis.centres < high - 1.5 * reach)
        errors = np.abs(np.moveaxis(found["photo"][..., channel], channel, 1) - axis.centres)
        assert (errors <= np.where(inside, 0.1, 0.51) * reach).all(), (found["id"], errors.max(0))


def check_objects(found, view):
    written = SCENES[found["id"]]
    masks = [under_centres(mask, view) for mask in written["objects"]["mask"]]
    assert_same(found["objects"]["mask"], masks)
    for box, old in zip(found["objects"]["box"], written["objects"]["box"], strict=True):
        ends = [
            np.sort((old[n::2] - float(axis.start)) / float(axis.step)).clip(0, axis.size)
            for n, axis in enumerate(view)
        ]
        np.testing.assert_allclose(box, np.transpose(ends).ravel(), atol=1e-3)


def check_scenes(builder, steps, batches):
    expected, found = views(builder, steps, SIZES), unbatched(batches)
    assert sorted(x["id"] for x in found) == list(range(len(SIZES)))
    for example in found:
        check_pixels(example, expected[example["id"]])
        check_objects(example, expected[example["id"]])


LONG_CHAIN = [
    *(sf.RandomCrop((110, 100)), sf.Resize((50, 77)), sf.CenterCrop((41, 60))),
    *(sf.RandomFlip(), sf.RandomFlip()),
]
CHAINS = {
    "resize": [sf.Resize((40, 70))],
    "free side": [sf.Resize((None, 50), interpolation="linear")],
    "max_side": [sf.Resize(max_side=55)],
    "min_side": [sf.Resize(min_side=[20, 50, 90], max_side=140)],
    "jitter": JITTER[:1],
    "crop": [sf.RandomCrop((40, 50))],
    "center": [sf.CenterCrop((40, 51))],
    "resized crop": [sf.RandomResizedCrop((36, 44))],
    "flip": [sf.RandomFlip()],
    "jitter crop flip": JITTER,
    "flip crop shrink": [sf.RandomFlip(), sf.RandomCrop(100), sf.Resize((9, 7))],
    "two resized crops": [sf.RandomResizedCrop(90), sf.RandomFlip(), sf.RandomResizedCrop(40)],
    "crop resize crop flip flip": LONG_CHAIN,
    "after a decoding map": [sf.Map(unchanged), *LONG_CHAIN],
}


@pytest.mark.parametrize("name", CHAINS)
def test_photo_masks_and_boxes_come_from_the_same_place(scenes, name):
    steps = CHAINS[name]
    check_scenes(scenes, steps, NUMPY(scenes, batch_size=5, transform=steps, seed=SEED))


def test_steps_compose_after_a_decoding_map(scenes, reader):
    steps = [sf.Map(unchanged), sf.RandomResizedCrop((36, 44)), sf.RandomFlip()]
    decoders = tfds.decode.PartialDecoding({"id", "photo", "labels"})
    batches = reader(scenes, batch_size=5, transform=steps, decoders=decoders, seed=SEED)
    for example, view in zip(unbatched(batches), views(scenes, steps, SIZES), strict=True):
        check_pixels(example, view)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (sf.Resize((5, 9)), [(5, 9), (5, 9), (0, 0), (5, 9)]),
        (sf.Resize((30, None)), [(30, 40), (30, 13), (0, 0), (30, 30)]),
        (sf.Resize(max_side=100), [(60, 80), (97, 41), (0, 0), (100, 100)]),
        (sf.Resize(min_side=82), [(82, 109), (194, 82), (0, 0), (82, 82)]),
        (sf.Resize(min_side=82, max_side=120), [(82, 109), (120, 51), (0, 0), (82, 82)]),
        (sf.ScaleJitter((30, 80), (2, 2)), [(60, 80), (60, 25), (0, 0), (60, 60)]),
        (sf.RandomCrop((70, 50)), [(60, 50), (70, 41), (0, 0), (70, 50)]),
        (sf.CenterCrop(90), [(60, 80), (90, 41), (0, 0), (90, 90)]),
        (sf.RandomResizedCrop((7, 3)), [(7, 3), (7, 3), (0, 0), (7, 3)]),
    ],
)
def test_sizes(scenes, step, expected):
    step = pickle.loads(pickle.dumps(step))
    (batch,) = NUMPY(scenes, split="train[:4]", batch_size=4, transform=[step])
    assert list(map(tuple, batch["photo"].sizes.tolist())) == expected


def test_nearest_blends_nothing_and_fields_leaves_the_rest_alone(scenes):
    steps = [sf.Resize((25, 90), interpolation="nearest", fields="photo")]
    found = unbatched(NUMPY(scenes, batch_size=5, transform=steps))
    for example, written, view in zip(found, SCENES, views(scenes, steps, SIZES), strict=True):
        assert_same(example, {**written, "photo": under_centres(written["photo"], view)})


BATCHINGS = {
    "buckets": {"batch_size": 3, "batching": sf.Batching(buckets=3)},
    "budget": {"batching": sf.Batching(max_pixels=30_000)},
    "static": {"batch_size": 3, "batching": sf.Batching(buckets=2, static_shapes=True)},
}


@pytest.mark.parametrize(
    ("name", "batching"), [slow("tf", "static"), *(("numpy", name) for name in BATCHINGS)]
)
def test_batching_goes_by_the_sizes_after_the_steps(scenes, name, batching):
    arguments = {"split": "train", "transform": JITTER, "seed": SEED, **BATCHINGS[batching]}
    batches = Reader(name)(scenes, shuffle=True, **arguments)
    check_scenes(scenes, JITTER, batches)
    batches += NUMPY(scenes, shuffle=True, epochs=6, **arguments)
    largest = sf.largest_batch(scenes, numpy=True, **arguments)
    assert max(map(bytes_of, batches)) <= bytes_of(largest)
    assert np.less_equal(largest["photo"].values.shape[1:3], (48, 56)).all()
    if batching == "static":
        assert len({tuple(x.shape for x in tree.flatten(batch)) for batch in batches}) <= 2
    if batching == "budget":
        for batch in batches:
            padded = (batch["photo"], batch["labels"], batch["objects"]["mask"])
            assert sum(np.prod(x.values.shape[:-1]) for x in padded) <= 30_000
        assert max(len(batch["id"]) for batch in batches) > 1


def bytes_of(batch):
    return sum(x.nbytes for x in tree.flatten(batch))


@pytest.fixture(scope="module")
def masks(build):
    return label_maps(build, SIZES)


def test_packing(masks, reader):
    packing, expected = sf.Packing("labels", patch_size=8, tokens=64), views(masks, JITTER, SIZES)
    seen = []
    for batch in reader(masks, batch_size=2, batching=packing, transform=JITTER, seed=SEED):
        for row in zip(batch["id"].unpad(), batch["labels"].unpack(), strict=True):
            for number, mask in zip(*row, strict=True):
                assert_same(mask, under_centres(SCENES[number]["labels"], expected[number]))
                seen.append(number)
    assert sorted(seen) == list(range(len(SIZES)))


def test_resuming_keeps_the_draws(masks, reader, tmp_path):
    arguments = {"transform": JITTER, "shuffle": True, "seed": SEED, "epochs": 2}
    dataset = reader.load(masks, **arguments, **BATCHINGS["buckets"])
    first, second = iter(dataset), iter(dataset)
    head = [to_numpy(next(first)) for _ in range(3)]
    if reader.name == "tf":
        path = tf.train.Checkpoint(iterator=first).save(tmp_path / "state")
        tf.train.Checkpoint(iterator=second).restore(path)
    else:
        second.set_state(json.loads(json.dumps(first.get_state())))
    rest = list(map(to_numpy, second))
    assert_same(rest, list(map(to_numpy, first)))
    assert sorted(ids(head + rest)) == sorted(list(range(len(SIZES))) * 2)


@pytest.mark.parametrize(
    ("steps", "size"),
    [
        ([sf.RandomResizedCrop((6, 9)), sf.RandomFlip()], [6, 9]),
        ([sf.Resize(min_side=[12, 20]), sf.RandomCrop((12, 10))], [12, 10]),
        ([sf.Resize((8, None)), sf.CenterCrop((9, 9))], [8, None]),
    ],
)
def test_element_spec_is_static_where_the_size_is_certain(masks, steps, size):
    spec = sf.load(masks, split="train", batch_size=4, transform=steps).element_spec
    assert spec["labels"].values.shape.as_list() == [4, *size, 1]


def test_shards_have_equal_counts_under_random_sizes(masks, reader):
    batching = sf.Batching(buckets=3, batch_count_multiple=1)
    arguments = {"batch_size": 2, "batching": batching, "seed": SEED, "transform": JITTER}
    first, second = (reader(masks, shard=(i, 2), **arguments) for i in range(2))
    assert len(first) == len(second)
    assert sorted(ids(first + second)) == list(range(len(SIZES)))


def test_a_crop_refuses_a_mask_of_another_size(build, reader):
    features = {"photo": sf.Mask(), "labels": sf.Mask(dtype=np.int32)}
    builder = build(features, [{"photo": image(20, 30, 1), "labels": labels(10, 15)}])
    with pytest.raises(reader.error, match=r"(?s)labels has.*10.*15.*20.*30.*fields=.*sf\.Resize"):
        reader(builder, transform=[sf.RandomCrop(8)])
    for remedy in ([sf.Resize((20, 30)), sf.RandomCrop(8)], [sf.RandomCrop(8, fields="photo")]):
        assert NUMPY(builder, transform=remedy)[0]["photo"].sizes.tolist() == [8, 8]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sf.ScaleJitter(64, (0, 2)), "ScaleJitter scale"),
        (lambda: sf.ScaleJitter(64, (2, 1)), "low <= high"),
        (lambda: sf.ScaleJitter(64, (1, float("nan"))), "ScaleJitter scale"),
        (lambda: sf.ScaleJitter(64, (1, 1e6)), "Ask for fewer"),
        (lambda: sf.RandomResizedCrop(8, scale=0.5), "RandomResizedCrop scale"),
        (lambda: sf.RandomResizedCrop(8, ratio=(-1, 1)), "RandomResizedCrop ratio"),
        (lambda: sf.RandomResizedCrop(8, interpolation="cubic"), "interpolation.*nearest"),
        (lambda: sf.RandomCrop((8, 0)), "RandomCrop size"),
        (lambda: sf.RandomCrop((8, 8, 3)), r"\(height, width\)"),
        (lambda: sf.CenterCrop(2.5), "CenterCrop size"),
        (lambda: sf.RandomFlip(1.5), "from 0 to 1"),
        (lambda: sf.Resize(), "either size"),
        (lambda: sf.Resize((8, 8), min_side=4), "either size"),
        (lambda: sf.Resize((None, None)), "at most one None"),
        (lambda: sf.Resize(8), "give min_side"),
        (lambda: sf.Resize(min_side=[]), "min_side"),
        (lambda: sf.Resize(min_side=[8, 0]), "min_side"),
    ],
)
def test_a_bad_option_fails_when_the_step_is_made(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"transform": [sf.RandomFlip(fields="id")]}, "'id' holds no image.*photo.*roles="),
        ({"transform": [sf.RandomFlip(fields="foto")]}, "foto"),
        ({"transform": [sf.RandomFlip(fields="objects/box")]}, "Add that image to fields="),
        ({"transform": [sf.RandomFlip()], "roles": {"id": "mask"}}, "id holds no image"),
        ({"roles": {"labels": "depth"}}, "Use one of.*mask"),
        ({"roles": {"lables": "mask"}}, "lables"),
    ],
)
def test_a_bad_path_or_role_fails_at_the_call(scenes, reader, arguments, message):
    with pytest.raises(ValueError, match=message):
        reader.load(scenes, **arguments)
