"""sf.inspect, sf.show and how Padded shows itself."""

import io

import numpy as np
import PIL.Image
import pytest
import tensorflow_datasets as tfds
from helpers import CLIPS, Reader, image, slow

import tfds_seqfeat as sf


def colours(picture):
    return {colour for _, colour in picture.convert("RGB").getcolors(1 << 24)}


def test_inspect_describes_each_field(clips):
    report = sf.inspect(clips, progress=False)
    field, frames = (
        report.fields["frames/image"],
        [x for clip in CLIPS for x in clip["frames"]["image"]],
    )
    lengths = field.lengths[0]
    assert (report.examples, lengths.min, lengths.mean, lengths.max, lengths.zeros) == (
        60,
        0,
        4.5,
        9,
        6,
    )
    assert [size.max for size in field.sizes] == np.max([x.shape[:2] for x in frames], 0).tolist()
    assert field.bytes == sum(len(sf.Image().encode_example(x)) for x in frames)
    assert "lengths at level 1: 0-9 (mean 4.5), 6 empty" in str(report)


@pytest.mark.parametrize("name", [slow("plain"), "buckets", slow("budget"), "packing"])
def test_predictions_equal_what_load_delivers(clips, name):
    prediction = sf.inspect(clips, batch_size=4, progress=False).predictions[name]
    batches = [
        batch["frames"]["image"]
        for batch in Reader("tf")(clips, **eval(f"dict({prediction.arguments})"))
    ]
    real = sum(x.size for clip in CLIPS for x in clip["frames"]["image"])
    assert len(batches) == prediction.batches
    assert real / sum(x.values.size for x in batches) == pytest.approx(prediction.real_share)


def test_inspect_without_images(build):
    builder = build({"x": sf.Sequence(np.int32)}, [{"x": [1]}, {"x": [1, 2, 3]}])
    report = sf.inspect(builder, progress=False)
    assert report.predictions["plain"].real_share == pytest.approx(4 / 6)
    assert "max_tokens" in report.suggestion
    assert sf.show(builder).width > 200


def test_show_draws_pixels_labels_and_padding(build):
    red, labels = np.full((4, 4, 3), (200, 0, 0), np.uint8), np.uint8([[1, 2]])
    features = {"x": sf.Sequence(sf.Image()), "m": sf.Mask()}
    builder = build(features, [{"x": [red], "m": labels}, {"x": [], "m": labels}])
    hatch = (238, 238, 238)
    assert {(200, 0, 0), hatch} <= colours(sf.show(builder, fields=["x"]))
    masks = colours(sf.show(builder, fields=["m"]))
    assert len({colour for colour in masks if max(colour) - min(colour) > 150}) == 2
    assert (200, 0, 0) not in masks


def test_show_paints_masks_and_boxes_where_the_steps_put_them(build):
    grey, mask = np.full((360, 360, 3), 100, np.uint8), np.zeros((360, 360, 1), np.uint8)
    mask[40:100, 20:120] = 1
    box = tfds.features.BBoxFeature(bbox_format="XYWH")
    features = {"photo": sf.Image(), "objects": sf.Sequence({"mask": sf.Mask(), "box": box})}
    objects = [{"mask": mask, "box": np.float32([10, 30, 150, 200])}]
    builder = build(features, [{"photo": grey, "objects": x} for x in (objects, [])])

    def painted(**arguments):
        """The top, left, bottom and right of each colour on the first photo drawn at full size."""
        picture = np.asarray(sf.show(builder, **arguments))
        is_grey = (picture == 100).all(-1)
        top, left = (np.argmax(is_grey.sum(axis) > 200) for axis in (1, 0))
        tile = picture[top : top + 360, left : left + 360]
        found = {}
        for colour in colours(PIL.Image.fromarray(tile)) - {(100, 100, 100)}:
            places = np.argwhere((tile == colour).all(-1))
            found[(*places.min(0), *places.max(0) + 1)] = np.array(colour)
        return found

    for steps, expected in [
        ([], [(30, 10, 230, 160), (40, 20, 100, 120)]),
        ([sf.RandomFlip(p=1)], [(30, 200, 230, 350), (40, 240, 100, 340)]),
    ]:
        found = painted(transform=steps)
        outline, fill = sorted(found)
        np.testing.assert_allclose(outline, expected[0], atol=1)
        assert fill == expected[1]
        # The mask has the colour of its box, and the photo shows through it.
        np.testing.assert_allclose(found[fill], (found[outline] + 100) / 2, atol=1)
    assert colours(sf.show(builder, fields=["photo"])).isdisjoint(map(tuple, found.values()))


def test_padded_in_a_notebook(clips, reader):
    dataset = reader.load(clips, batch_size=2)
    frames = next(iter(dataset))["frames"]
    assert (
        repr(frames["time"]) == "Padded(values=int32[2,7], lengths=(int32[2]), sizes=int32[2,7,0])"
    )
    example = sf.Padded(image(3, 3, 1, np.float32), (), np.int32([2, 2]))
    windows = reader.load(clips, batch_size=2, transform=[sf.Windows("frames", [-1, 0])])
    for padded in (*frames.values(), example, next(iter(windows))["frames"]["image"]):
        assert PIL.Image.open(io.BytesIO(padded._repr_png_())).width > 100


@pytest.mark.parametrize("white", [1, 255])
def test_a_float_photo_keeps_its_brightness(build, white):
    photo = np.zeros((8, 8, 3), np.uint8)
    photo[:, :4] = (200, 100, 0)
    builder = build({"image": sf.Image(shape=(8, 8, 3))}, [{"image": photo}])

    def shown(brightness):
        def dimmed(example):
            return {"image": np.float32(example["image"] * (brightness * white / 255))}

        return colours(sf.show(builder, fields="image", transform=dimmed))

    assert (200, 100, 0) in shown(1) - shown(0.3)
    assert (60, 30, 0) in shown(0.3)


def test_depths_are_stretched_alike_in_all_rows(build):
    depths = [np.full((8, 8, 1), metres, np.float32) for metres in (2, 3, 7)]
    builder = build(
        {"depth": sf.Image(shape=(None, None, 1), dtype=np.float32)}, [{"depth": x} for x in depths]
    )
    picture = np.asarray(sf.show(builder))
    assert [(picture == level).all(-1).sum() >= 96 * 96 for level in (0, 51)] == [True, True]
