"""Each view is what its steps would make of the sample, from one decoding of each image."""

import atlas
import numpy as np
import pytest
from helpers import CLIPS, Reader, assert_same, file_bytes, photo, to_numpy, unbatched

import tfds_seqfeat as sf

numpy_reader = Reader("numpy")
COUNT = 6


@pytest.fixture(scope="module")
def photos(build):
    features = {
        "id": np.int64,
        "camera": {"photo": sf.Image(apply_exif=True), "labels": sf.Mask(dtype=np.int32)},
        "box": sf.Tensor(shape=(4,), dtype=np.float32, role="XYXY"),
    }
    jpegs = [file_bytes(photo(40 + n, 50), "JPEG") for n in range(COUNT)]
    jpegs[1], _ = atlas.jpeg_in_orientation(photo(50, 41), 6)
    cameras = [{"photo": jpeg, "labels": atlas.labels(40 + n, 50)} for n, jpeg in enumerate(jpegs)]
    box = np.float32([1, 2, 8, 9])
    return build(features, [{"id": n, "camera": x, "box": box} for n, x in enumerate(cameras)])


def invert(image, rng):
    return 255 - image


def test_each_view_is_what_its_steps_give_alone(photos, reader, jpeg_decodes):
    crop, darker = sf.FixedCrop(30, at=(0, 1)), sf.ColorJitter(brightness=(0.5, 0.5))
    views = {
        "a": [[crop], [sf.Pad(60, fill=9), darker], [crop], [crop, sf.Pixels(invert)], []],
        "b": [[sf.Resize((36, 36)), sf.RandomApply([sf.RandomFlip(p=1)], p=1)]],
    }
    later = [sf.RandomVerticalFlip(p=1), sf.Normalize(0.5, 0.25)]
    arguments = {"batch_size": 4, "roles": {"box": "data"}}
    dataset = reader.load(photos, transform=[sf.Views(views), *later], **arguments)
    jpeg_decodes.clear()  # The call has tried `invert` on one photo.
    found = unbatched(map(to_numpy, dataset))
    assert len(jpeg_decodes) == len(set(jpeg_decodes)) == COUNT
    assert found[0].keys() == {"id", "box", "a", "b"}
    for name, each in views.items():
        for n, steps in enumerate(each):
            alone = unbatched(numpy_reader(photos, transform=[*steps, *later], **arguments))
            for ours, theirs in zip(found, alone, strict=True):
                view, wanted = ours[name]["camera"], theirs["camera"]
                assert_same(view["labels"][n], wanted["labels"])
                # A shared JPEG is turned upright before it is resampled, which rounds otherwise.
                levels = 2 if name == "b" and ours["id"] == 1 else 0
                np.testing.assert_allclose(view["photo"][n], wanted["photo"], 0, levels * 4 / 255)
                assert_same(ours["box"], theirs["box"])


def test_views_draw_independently_and_masks_stay_on_their_photos(photos):
    crops = [[sf.RandomCrop(9), sf.RandomFlip()]] * 4
    steps = sf.Views({"a": crops, "b": crops}, fields="camera")
    found, again = (
        unbatched(numpy_reader(photos, batch_size=size, transform=steps, seed=0)) for size in (4, 1)
    )
    assert_same(found, again)
    for sample, stored in zip(found, unbatched(numpy_reader(photos, batch_size=6)), strict=True):
        pixels, labels = (
            np.stack([*sample["a"]["camera"][key], *sample["b"]["camera"][key]])
            for key in ("photo", "labels")
        )
        assert len(np.unique(labels[:, 0, 0])) >= 7
        assert_same(pixels, stored["camera"]["photo"][np.divmod(labels[..., 0] - 1, atlas.ROW)])


@pytest.mark.parametrize("how", [{}, {"batch_size": 2, "later": [lambda example: example]}])
def test_one_decoding_without_a_batch_and_for_a_function(photos, how, jpeg_decodes):
    views = sf.Views({"a": [sf.RandomCrop(9)] * 3, "b": [sf.CenterCrop(5)]}, fields="camera/photo")
    steps = [views, *how.get("later", ())]
    dataset = numpy_reader.load(photos, batch_size=how.get("batch_size"), transform=steps)
    jpeg_decodes.clear()
    *_, last = dataset
    assert len(jpeg_decodes) == COUNT
    assert last["a"]["camera"]["photo"].values.shape[-4:] == (3, 9, 9, 3)
    assert last["camera"].keys() == {"labels"}


def test_large_photos_keep_their_pixels_while_their_memory_is_used_again(build):
    files = [file_bytes(np.full((220, 240, 3), 20 * n, np.uint8), "JPEG") for n in range(9)]
    source = build({"photo": sf.Image()}, [{"photo": file} for file in files])
    steps = sf.Views({"a": [[]], "b": [sf.RandomCrop(9)]})
    for n, sample in enumerate(unbatched(numpy_reader(source, batch_size=3, transform=steps))):
        assert all((sample[name]["photo"][0] == 20 * n).all() for name in "ab")


def test_clips_as_views(clips, reader):
    views = [
        sf.Clip(2, start=0.0),
        sf.Clip(3, start=1.0),
        [sf.Clip(1, start=0.5), sf.RandomFlip(1)],
    ]
    steps = [sf.Views({"test": views})]
    found = unbatched(reader(clips, split="train[:12]", batch_size=5, transform=steps))
    for sample, written in zip(found, CLIPS, strict=False):
        frames = written["frames"]["image"]
        middle = [frame[:, ::-1] for frame in frames[(len(frames) - 1) // 2 :][:1]]
        assert_same(sample["test"]["frames"]["image"], [frames[:2], frames[-3:], middle])
        assert_same(sample["frames"], {"time": written["frames"]["time"]})


@pytest.mark.parametrize("batching", [{"static_shapes": True}, {"buckets": 3}])
def test_drawn_views_are_bounded_and_counted(clips, batching):
    views = [[sf.Clip(2, start="random"), sf.ScaleJitter((9, 9))], sf.Spread(12, random=True)]
    dataset = numpy_reader.load(
        clips,
        batch_size=8,
        batching=sf.Batching(**batching),
        transform=sf.Views({"test": views}),
        epochs=2,
    )
    batches = list(dataset)
    assert len(batches) == len(dataset) and len(unbatched(batches)) == 2 * len(CLIPS)
    shapes = {batch["test"]["frames"]["image"].values.shape for batch in batches}
    assert (len(shapes) == 1) == ("static_shapes" in batching)


def test_the_plan_and_the_picture_tell_of_them(photos):
    steps = sf.Views({"crops": [sf.RandomCrop(30)] * 3}, fields="camera")
    plan = str(sf.explain(photos, split="train", transform=steps))
    assert "Views(crops: 3 x [RandomCrop(" in plan and "crops/camera/photo, for Views" in plan
    with pytest.raises(ValueError, match=r"Views has crops/camera/.* painted in NumPy"):
        sf.load(photos, split="train", transform=steps, pure_graph=True)
    fewer = sf.Views({"crops": [sf.RandomCrop(30)] * 2}, fields="camera")
    assert sf.show(photos, transform=steps).width > sf.show(photos, transform=fewer).width


@pytest.mark.parametrize(
    ("views", "fields", "message"),
    [
        ([[]], None, "takes a dict"),
        ({"a/b": [[]]}, None, "no slash"),
        ({"a": sf.RandomFlip()}, None, "list of views"),
        (
            {"a": [sf.RandomCrop(4), sf.RandomFlip()]},
            None,
            r"give \[\[RandomCrop\(...\), RandomFlip.*give \[\[RandomCrop\(...\)\], \[RandomFlip",
        ),
        ({"a": [[invert]]}, None, "use sf.Pixels"),
        ({"a": [[sf.Map(dict)]]}, None, "may hold Clip"),
        ({"a": [[sf.Mosaic(4)]]}, None, "may hold Clip"),
        ({"a": [[]]}, None, r"\['box'\] would have to follow.*fields=\['camera/"),
        ({"id": [[]]}, "camera", "without those keys"),
        ({"a": [[]]}, "id", "holds no image"),
        ({"a": [[], sf.Normalize(0, 1)]}, "camera", "views of 'a' share one array"),
    ],
)
def test_refusals(photos, views, fields, message):
    with pytest.raises(ValueError, match=message):
        numpy_reader.load(photos, transform=sf.Views(views, fields=fields))


def test_boxes_that_stayed_behind_never_follow_the_views(photos):
    steps = [sf.Views({"a": [sf.RandomCrop(9)]}, fields="camera"), sf.RandomFlip()]
    with pytest.raises(ValueError, match=r"would move \['box'\].*Give fields=\['a/camera"):
        numpy_reader.load(photos, transform=steps)
