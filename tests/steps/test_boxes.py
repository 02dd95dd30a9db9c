"""Boxes follow their image in every format, and sf.SanitizeBoxes removes those that left it."""

import re

import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, unbatched

import tfds_seqfeat as sf

NUMPY = Reader("numpy")
# The image is 40 high and 100 wide. The steps keep rows 10 to 30 and columns 25 to 75, make that
# 60 by 100, and flip it. The first box lies inside the crop, and the second over two of its edges.
STEPS = [sf.CenterCrop((20, 50)), sf.Resize((60, 100)), sf.RandomFlip(p=1)]
BEFORE_AND_AFTER = {
    "XYXY": ([[30, 12, 50, 20], [60, 0, 90, 16]], [[50, 6, 90, 30], [0, 0, 30, 18]]),
    "YXYX": ([[12, 30, 20, 50], [0, 60, 16, 90]], [[6, 50, 30, 90], [0, 0, 18, 30]]),
    "XYWH": ([[30, 12, 20, 8], [60, 0, 30, 16]], [[50, 6, 40, 24], [0, 0, 30, 18]]),
    "REL_XYXY": (
        [[0.3, 0.3, 0.5, 0.5], [0.6, 0, 0.9, 0.4]],
        [[0.5, 0.1, 0.9, 0.5], [0, 0, 0.3, 0.3]],
    ),
    "REL_YXYX": (
        [[0.3, 0.3, 0.5, 0.5], [0, 0.6, 0.4, 0.9]],
        [[0.1, 0.5, 0.5, 0.9], [0, 0, 0.3, 0.3]],
    ),
}


def box(bbox_format="XYXY"):
    return tfds.features.BBoxFeature(bbox_format=bbox_format)


def blank(height=40, width=100, value=1):
    return np.full((height, width, 1), value, np.uint8)


def test_each_format_follows_a_crop_a_resize_and_a_flip(build, reader):
    features = {name: sf.Sequence(box(name)) for name in BEFORE_AND_AFTER}
    features |= {
        "image": sf.Mask(),
        "single": box("XYWH"),
        "integers": sf.Sequence(tfds.features.Tensor(shape=(4,), dtype=np.int64)),
        "table": tfds.features.Tensor(shape=(2, 4), dtype=np.float32),
        "ignored": box(),
    }
    formats = {name: name for name in BEFORE_AND_AFTER} | {"integers": "XYWH", "table": "YXYX"}
    full = {name: np.float32(BEFORE_AND_AFTER[kind][0]) for name, kind in formats.items()}
    full |= {"integers": np.int64(full["integers"]), "image": blank()}
    full |= {"single": full["XYWH"][0], "ignored": full["XYXY"][0]}
    bare = full | {name: [] for name in formats if name != "table"}
    builder = build(features, [full, bare, full | {"image": blank(0, 0)}])
    roles = {"integers": "XYWH", "table": "YXYX", "ignored": "data"}
    moved, empty, no_image = unbatched(reader(builder, batch_size=3, transform=STEPS, roles=roles))
    for name, kind in formats.items():
        before, after = BEFORE_AND_AFTER[kind]
        np.testing.assert_allclose(moved[name], after, atol=1e-5, err_msg=name)
        np.testing.assert_allclose(no_image[name], before, atol=1e-5, err_msg=name)
        assert np.asarray(moved[name]).dtype == np.float32
        assert len(empty[name]) == 2 * (name == "table")
    np.testing.assert_allclose(empty["single"], [50, 6, 40, 24], atol=1e-5)
    assert_same(moved["ignored"], full["ignored"])


def test_resize_by_path_leaves_no_box_without_its_image(build, reader):
    features = {"image": sf.Mask(), "crop": sf.Mask(), "box": box(), "relative": box("REL_XYXY")}
    boxes = {"box": np.float32([30, 12, 50, 20]), "relative": np.float32([0, 0, 0.5, 1])}
    builder = build(features, [{"image": blank(), "crop": blank(), **boxes}])
    small = sf.Resize((4, 10))
    with pytest.raises(ValueError, match=r"boxes of box are in pixels.*transform="):
        reader.load(builder, resize={"image": small, "crop": small})
    for options in (
        {"resize": {"crop": small}},
        {"resize": {"image": small, "crop": small}, "roles": {"box": "data"}},
    ):
        (found,) = reader(builder, **options)
        assert_same({name: found[name] for name in boxes}, boxes)


def test_boxes_with_no_format_are_relative_if_their_values_bear_that_out(build, reader):
    before, after = BEFORE_AND_AFTER["REL_YXYX"]
    features = {"image": sf.Mask(), "box": box(None)}
    builder = build(features, [{"image": blank(), "box": np.float32(before[0])}])
    for roles in (None, {"box": type(box().bbox_format).REL_YXYX}):
        (found,) = reader(builder, transform=STEPS, roles=roles)
        np.testing.assert_allclose(found["box"], after[0], atol=1e-6)
    in_pixels = build(features, [{"image": blank(), "box": np.float32([0, 1, 2, 3])}])
    with pytest.raises(reader.error, match=r"no bbox_format.*roles="):
        reader(in_pixels, transform=STEPS)


# By number: inside the crop, outside, half a pixel inside, just one pixel inside, and with no area.
OBJECTS = np.float32(
    [[30, 12, 50, 20], [0, 0, 20, 40], [10, 12, 25.5, 20], [74, 29, 90, 40], [40, 15, 40, 25]]
)
CROP = sf.CenterCrop((20, 50))
PHOTOS = [[0, 1, 2, 3, 4], [], [1, 2], [3, 1, 0]]


def objects(numbers, scale=1):
    return {
        "box": [OBJECTS[n] / np.float32(scale) for n in numbers],
        "number": numbers,
        "mask": [blank(value=n + 1) for n in numbers],
        "words": [[b"word"] * n for n in numbers],
    }


def objects_feature(bbox_format="XYXY"):
    leaves = {"number": np.int32, "mask": sf.Mask(), "words": sf.Sequence(np.str_)}
    return sf.Sequence({"box": box(bbox_format), **leaves})


@pytest.fixture(scope="module")
def photos(build):
    features = {"image": sf.Mask(), "objects": objects_feature("REL_XYXY")}
    return build(
        features, [{"image": blank(), "objects": objects(x, [100, 40] * 2)} for x in PHOTOS]
    )


def test_an_object_goes_from_every_leaf_of_its_sequence(photos, reader):
    batches = reader(photos, batch_size=3, transform=[CROP, sf.SanitizeBoxes()])
    assert batches[0]["objects"]["mask"].values.shape == (3, 2, 20, 50, 1)
    boxes = {0: [0.1, 0.1, 0.5, 0.5], 3: [0.98, 0.95, 1, 1]}
    for example, kept in zip(unbatched(batches), [[0, 3], [], [], [3, 0]], strict=True):
        found = example["objects"]
        assert found["number"] == kept
        assert found["words"] == [[b"word"] * n for n in kept]
        assert_same(found["mask"], [blank(20, 50, n + 1) for n in kept])
        np.testing.assert_allclose(found["box"], [boxes[n] for n in kept], atol=1e-6)


@pytest.mark.parametrize(
    ("steps", "kept"),
    [
        ([sf.SanitizeBoxes()], [0, 1, 2, 3]),
        ([sf.SanitizeBoxes(9)], [1, 3]),
        ([CROP, sf.SanitizeBoxes(0)], [0, 1, 2, 3, 4]),
        ([CROP, sf.SanitizeBoxes(0.5)], [0, 2, 3]),
        ([CROP, sf.SanitizeBoxes(2)], [0]),
        ([CROP, sf.Resize((40, 100)), sf.SanitizeBoxes(2)], [0, 3]),
        ([CROP, sf.SanitizeBoxes(2), sf.Resize((40, 100))], [0]),
        ([CROP, lambda example: example, sf.SanitizeBoxes()], [0, 3]),
    ],
)
def test_min_size_counts_pixels_at_that_point_of_the_list(photos, steps, kept):
    assert NUMPY(photos, transform=steps)[0]["objects"]["number"].unpad() == kept


@pytest.fixture(scope="module")
def parallel(build):
    """`names` has an element for each box, and `captions` has not."""
    features = {"image": sf.Mask(), "boxes": sf.Sequence(box())}
    features |= {"names": sf.Sequence(np.int32), "captions": sf.Sequence(np.str_)}
    written = [
        {"image": blank(), "boxes": OBJECTS[x], "names": x, "captions": ["a", "b"]} for x in PHOTOS
    ]
    return build(features, written)


def test_parallel_sequences_are_named_in_fields(parallel, reader):
    steps = [CROP, sf.SanitizeBoxes(fields=["boxes", "names"])]
    (batch,) = reader(parallel, batch_size=4, transform=steps)
    assert batch["names"].unpad() == [[0, 3], [], [], [3, 0]]
    assert batch["captions"].unpad() == [[b"a", b"b"]] * 4
    np.testing.assert_allclose(batch["boxes"].unpad()[3], [[49, 19, 50, 20], [5, 2, 25, 10]], 1e-6)


def test_a_sequence_of_another_length_is_not_parallel(parallel, reader):
    with pytest.raises(reader.error, match="captions does not have one element for each box"):
        reader(parallel, transform=[sf.SanitizeBoxes(fields=["boxes", "captions"])])


def test_nested_objects_go_and_their_frames_stay(build, reader):
    inner = sf.Sequence({"box": box(), "number": np.int32})
    features = {"frames": sf.Sequence({"image": sf.Mask(), "objects": inner})}
    frames = [{"image": blank(), "objects": {"box": OBJECTS[x], "number": x}} for x in PHOTOS]
    builder = build(features, [{"frames": frames}, {"frames": []}, {"frames": frames[:1:-1]}])
    (batch,) = reader(builder, batch_size=3, transform=[CROP, sf.SanitizeBoxes()])
    found = batch["frames"]
    assert found["objects"]["number"].unpad() == [[[0, 3], [], [], [3, 0]], [], [[3, 0], []]]
    assert found["image"].lengths[0].tolist() == [4, 0, 2]
    np.testing.assert_allclose(found["objects"]["box"].values[2, 0, 1], [5, 2, 25, 10], 1e-6)


def test_what_sanitize_cannot_tell_fails_at_the_call(build, parallel, clips, reader):
    features = {"one": box(), "many": sf.Sequence(box("REL_XYXY"))}
    two = build(features, [{"one": OBJECTS[0], "many": []}])
    for builder, fields, message in [
        (parallel, None, r"cannot tell whether.*fields=\['boxes'\]"),
        (parallel, ["boxes", "image"], "'image' holds no sequence parallel"),
        (clips, None, "one box leaf.*roles="),
        (two, None, "one box leaf.*many.*fields="),
        (two, "one", "sf.Filter"),
        (two, "many", "needs an image"),
    ]:
        with pytest.raises(ValueError, match=message):
            reader.load(builder, transform=[sf.SanitizeBoxes(fields=fields)])


@pytest.mark.parametrize("min_size", [-1, float("nan"), "1"])
def test_a_bad_min_size(min_size):
    with pytest.raises(ValueError, match="min_size must be 0 or more"):
        sf.SanitizeBoxes(min_size)


@pytest.mark.parametrize(
    "boxes", [sf.Sequence(box()), sf.Tensor(shape=(None, 4), dtype=np.float32)]
)
def test_a_tensor_beside_the_boxes_is_never_left_whole(build, reader, boxes):
    features = {
        "image": sf.Mask(),
        "boxes": boxes,
        "labels": sf.Tensor(shape=(None,), dtype=np.int64),
    }
    builder = build(
        features, [{"image": blank(), "boxes": OBJECTS[x], "labels": np.int64(x)} for x in PHOTOS]
    )
    arguments = {"batch_size": 4, "roles": {"boxes": "XYXY"}}
    with pytest.raises(ValueError, match=r"whether labels has.*fields=\['boxes', 'labels'\]"):
        reader.load(builder, transform=[CROP, sf.SanitizeBoxes()], **arguments)
    steps = [CROP, sf.SanitizeBoxes(fields=["boxes", "labels"])]
    (batch,) = reader(builder, transform=steps, **arguments)
    assert [list(labels) for labels in batch["labels"].unpad()] == [[0, 3], [], [], [3, 0]]
    np.testing.assert_allclose(batch["boxes"].unpad()[3], [[49, 19, 50, 20], [5, 2, 25, 10]], 1e-6)


def test_a_sequence_that_is_seen_not_to_be_parallel_needs_no_fields(build, reader):
    """As in VOC, `classes` lists each class of a photo once."""
    objects = sf.Sequence({"box": box(), "number": np.int32})
    features = {"image": sf.Mask(), "objects": objects, "classes": sf.Sequence(np.int32)}
    written = [
        {"image": blank(), "objects": {"box": OBJECTS[x], "number": x}, "classes": x[:2]}
        for x in PHOTOS
    ]
    steps = [sf.Filter(lambda example: True), CROP, sf.SanitizeBoxes()]
    (batch,) = reader(build(features, written), batch_size=4, transform=steps)
    assert batch["objects"]["number"].unpad() == [[0, 3], [], [], [3, 0]]
    assert batch["classes"].unpad() == [x[:2] for x in PHOTOS]


def test_the_advice_keeps_the_frames_of_a_track_with_its_boxes(build, reader):
    """As in TAO, each track lists its boxes, and the frames that they are in."""
    track = {"boxes": sf.Sequence(box()), "frames": sf.Sequence(np.int32), "id": np.int32}
    features = {"video": sf.Sequence(sf.Mask()), "tracks": sf.Sequence(track)}
    tracks = [{"boxes": OBJECTS[x], "frames": x, "id": n} for n, x in enumerate(PHOTOS)]
    builder = build(features, [{"video": [blank()] * 5, "tracks": tracks}])
    with pytest.raises(ValueError, match="cannot tell whether tracks/frames") as refusal:
        reader.load(builder, transform=[sf.SanitizeBoxes()])
    fields = eval(re.search(r"fields=(\[.*?\])", str(refusal.value))[1])
    (found,) = reader(builder, transform=[CROP, sf.SanitizeBoxes(fields=fields)])
    assert found["tracks"]["frames"].unpad() == [[0, 3], [], [], [3, 0]]
    assert found["tracks"]["boxes"].lengths[1].tolist() == [2, 0, 0, 2]
