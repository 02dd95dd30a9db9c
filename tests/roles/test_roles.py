"""Roles are stored with a dataset, and a field that looks as if it lacked one is refused."""

import pathlib
import re

import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, file_bytes, image, unbatched

import tfds_seqfeat as sf

NUMPY = Reader("numpy")
FLIP = sf.RandomFlip(1)
stock = tfds.features


def tensor(*shape, dtype=np.float32, **options):
    return sf.Tensor(shape=shape, dtype=dtype, **options)


def one_of(build, fields):
    """Builds one example, from a feature and a value for each key."""
    features, values = ({key: pair[n] for key, pair in fields.items()} for n in (0, 1))
    return build(features, [values])


def after(reader, builder, *steps, **arguments):
    return unbatched(reader(builder, batch_size=1, transform=steps, **arguments))[0]


PHOTO = (stock.Image(shape=(8, 10, 3), encoding_format="png"), image(8, 10))
GREY = (stock.Image(shape=(8, 10, 1), encoding_format="png"), image(8, 10, 1))
LABELS = (sf.Mask(), image(40, 100, 1))


def test_only_a_given_role_is_written(build):
    role = sf.Points("REL_YX", mirror=[[0, 1]])
    fields = {
        "plain": (tensor(2), [1, 2]),
        "eyes": (tensor(2, 2, role=role), np.eye(2, dtype="f4")),
    }
    fields |= {"photo": (sf.Image(), image(4, 4)), "parts": (sf.Image(role="mask"), image(4, 4))}
    builder = one_of(build, fields)
    text = (pathlib.Path(builder.data_dir) / "features.json").read_text()
    assert len(re.findall(r"\brole\b", text)) == 2 and "tfds_seqfeat.roles" not in text
    assert builder.info.features["eyes"].role == role
    assert repr(builder.info.features["parts"].role) == "'mask'"


def test_a_mask_of_several_channels_is_read_from_a_file_and_never_blended(build, reader):
    colours = np.uint8([[200, 0, 9], [0, 90, 250]])[image(20, 30, 1, seed=1)[..., 0] % 2]
    builder = one_of(build, {"parts": (sf.Image(role="mask"), file_bytes(colours, "PNG"))})
    found = after(reader, builder, sf.RandomResizedCrop(17))["parts"]
    assert np.unique(found.reshape(-1, 3), axis=0).tolist() == [[0, 90, 250], [200, 0, 9]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tensor(5, role="XYXY"), "holds no boxes of four"),
        (lambda: tensor(17, 4, role=sf.Points()), "holds no points"),
        (lambda: tensor(3, 2, role=sf.Points(mirror=[(1, 3)])), "at least 4 points"),
        (lambda: tensor(None, 2, role=sf.Points(mirror=[(0, 1)])), "fixed number"),
        (lambda: tensor(4, 4, role="intrinsics"), r"\[3, 3\]"),
        (lambda: tensor(4, role="keypoints"), r"Use one of.*sf\.Points"),
        (lambda: sf.Image(role="flow"), r"floats of \[height, width, 2\]"),
        (lambda: sf.Image(role="mask", encoding_format="jpeg"), "JPEG would change"),
        (lambda: sf.Points("XYZ"), "Points format"),
        (lambda: sf.Points(mirror=[1, 0]), "must list pairs"),
        (lambda: sf.Points(mirror=[(0, 1), (1, 2)]), "names a point twice"),
    ],
)
def test_a_role_that_cannot_be_fails_when_it_is_declared(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_what_looks_as_if_it_needed_a_role_is_refused_with_advice_that_works(build, reader):
    box = (stock.BBoxFeature(), np.float32([0, 0, 1, 0.5]))
    fields = {
        "image": PHOTO,
        "other": GREY,
        "deep": (stock.Image(shape=(8, 10, 3), dtype=np.uint16), image(8, 10, 3, np.uint16)),
        "panoptic": (sf.Image(), image(8, 10)),
        "range": (tensor(8, 10), image(8, 10, 1, np.float32)[..., 0]),
        "flow": (tensor(None, None, 2), np.ones((8, 10, 2), np.float32)),
        "faceLandmarks": (tensor(2, 2), np.float32([[1, 2], [3, 4]])),
        "roi": (tensor(4), [1, 2, 3, 4]),
        "bbox": box,
        "area": (np.int64, 40),
        "intrinsics": (tensor(3, 3), np.eye(3, dtype=np.float32)),
        "xcoords": (tensor(None), [1.0]),
    }
    builder = one_of(build, fields)
    with pytest.raises(ValueError, match=r"No role fits xcoords.*join") as refusal:
        reader.load(builder, transform=[FLIP])
    roles = eval(re.search(r"roles=(\{.*\})", str(refusal.value))[1])
    assert roles == {
        **dict.fromkeys(["other", "deep", "panoptic", "range"], "mask"),
        **{name: name for name in ("flow", "area", "intrinsics")},
        **{"faceLandmarks": sf.Points(), "roi": "BOX_FORMAT", "xcoords": "data"},
    }
    roles |= {"faceLandmarks": sf.Points(mirror=()), "roi": "XYXY"}
    with pytest.raises(ValueError, match="resize= cannot tell"):
        reader.load(
            builder, resize=dict.fromkeys(["image", "other", "deep", "panoptic"], sf.Resize((4, 4)))
        )
    found = after(NUMPY, builder, FLIP, roles=roles)
    assert found["faceLandmarks"].tolist() == [[9, 2], [7, 4]]
    assert found["roi"].tolist() == [7, 2, 9, 4] and found["flow"][0, 0].tolist() == [-1, 1]
    assert_same(after(NUMPY, builder, sf.RandomFlip(1, fields="image"))["other"], GREY[1])


def test_pasted_advice_runs_on_no_guess_of_a_box_format_or_of_mirror_pairs(build, reader):
    person = {"bbox": tensor(4), "area": np.float32, "keypoints": tensor(2, 2)}
    values = {"bbox": [6, 4, 3, 2], "area": 6, "keypoints": [[6, 4], [8, 5]]}
    builder = one_of(build, {"image": PHOTO, "objects": (sf.Sequence(person), [values] * 2)})
    with pytest.raises(ValueError, match="Replace BOX_FORMAT") as refusal:
        reader.load(builder, transform=[FLIP])
    roles = eval(re.search(r"roles=(\{.*\})", str(refusal.value))[1])
    assert roles["objects/area"] == "area"
    for message, mended in [
        (r"objects/bbox.*placeholder.*'XYWH'", {"objects/bbox": "XYXY"}),
        ("which points of objects/keypoints", {"objects/keypoints": sf.Points(mirror=[(0, 1)])}),
        (r"2 of 2 boxes.*far corner.*'XYWH'", {"objects/bbox": "XYWH"}),
    ]:
        with pytest.raises(ValueError, match=message):
            reader.load(builder, transform=[FLIP], roles=roles)
        roles |= mended
    assert after(reader, builder, FLIP, roles=roles)["objects"]["bbox"][0].tolist() == [1, 4, 3, 2]


def test_a_few_boxes_that_are_inside_out_pass(build):
    boxes = np.float32([[6, 4, 3, 2]] * 2 + [[1, 2, 3, 4]] * 6)
    builder = one_of(build, {"image": PHOTO, "boxes": (tensor(None, 4, role="XYXY"), boxes)})
    assert len(after(NUMPY, builder, FLIP)["boxes"]) == 8


@pytest.mark.parametrize("shape", [(20, 30), (None, None)])
def test_samples_show_that_a_tensor_has_the_size_of_a_photo(build, reader, shape):
    fields = {
        "photo": (sf.Image(), image(20, 30)),
        "z": (tensor(*shape), np.ones((20, 30), np.float32)),
        "embedding": (tensor(16, 32), np.ones((16, 32), np.float32)),
        "joints": (tensor(17, 3), np.ones((17, 3), np.float32)),
        "joint_angles": (tensor(3), np.ones(3, np.float32)),
    }
    builder, resize = one_of(build, fields), sf.Resize((4, 6))
    with pytest.raises(ValueError, match="z has a photo's height and width") as refusal:
        reader.load(builder, transform=[resize])
    roles = eval(re.search(r"roles=(\{.*\})", str(refusal.value))[1])
    assert roles == {"z": "mask", "joints": sf.Points()}
    assert after(reader, builder, resize, roles=roles)["z"].shape == (4, 6)


def test_plain_data_is_not_asked_about(build):
    step = {
        "observation": {"image": PHOTO[0], "state": tensor(7), "box_pos": tensor(3)},
        "action_mask": tensor(4, 7),
        "attention_mask": tensor(5, 5, dtype=np.int32),
    }
    values = {
        "observation": {"image": PHOTO[1], "state": np.ones(7, "f4"), "box_pos": np.ones(3, "f4")},
        "action_mask": np.ones((4, 7), np.float32),
        "attention_mask": np.ones((5, 5), np.int32),
    }
    robot = one_of(
        build, {"steps": (sf.Sequence(step), [values] * 2), "landmark_id": (np.int64, 3)}
    )
    windows = sf.Windows("steps", {"observation": [-1, 0]}, goal="observation")
    found = after(NUMPY, robot, windows, FLIP)
    assert_same(found["goal"]["observation"]["image"], PHOTO[1][:, ::-1])
    for fields in ({"depth": GREY}, {"left": GREY, "right": GREY}):
        for pixels in after(NUMPY, one_of(build, fields), FLIP).values():
            assert_same(pixels, GREY[1][:, ::-1])


def test_x_and_y_move_once_a_function_has_joined_them(build):
    builder = one_of(
        build, {"image": PHOTO, "xcoords": (tensor(2), [1, 3]), "ycoords": (tensor(2), [2, 4])}
    )

    def joined(example):
        return {
            "image": example["image"],
            "at": np.stack([example["xcoords"], example["ycoords"]], 1),
        }

    found = after(NUMPY, builder, joined, FLIP, roles={"at": sf.Points(mirror=[(0, 1)])})
    assert found["at"].tolist() == [[7, 4], [9, 2]]


def test_a_flip_needs_to_know_which_points_swap(build, reader):
    points = np.float32([[1, 2], [3, 4]])
    fields = {"image": LABELS, "fixed": (tensor(2, 2), points)}
    fields |= {
        "listed": (sf.Sequence(tensor(2), 2), points),
        "any": (sf.Sequence(tensor(2)), points),
    }
    builder, swapping = one_of(build, fields), sf.Points(mirror=[(0, 1)])
    for path, flip in [("fixed", FLIP), ("listed", sf.RandomVerticalFlip())]:
        with pytest.raises(ValueError, match=f"which points of {path} swap.*mirror="):
            reader.load(builder, transform=[flip], roles={path: sf.Points()})
    with pytest.raises(ValueError, match="mirror of any names point 1"):
        reader.load(builder, transform=[FLIP], roles={"any": swapping})
    found = after(
        reader, builder, FLIP, roles={"fixed": swapping, "listed": swapping, "any": sf.Points()}
    )
    np.testing.assert_array_equal(
        [found["fixed"], found["listed"], found["any"][::-1]], [[[97, 4], [99, 2]]] * 3
    )


def test_roles_outlast_a_function_and_a_point_that_left_stays_hidden(build, reader):
    role = sf.Points("REL_YX", mirror=())
    joints = np.float32([[0.5, 0.5, 2], [0.5, 0.1, 2], [0, 0, 0]])
    builder = one_of(build, {"image": LABELS, "joints": (tensor(3, 3, role=role), joints)})
    crop, pad = sf.CenterCrop((40, 50)), sf.Pad((40, 200), at=1)
    found = after(reader, builder, lambda example: example, crop, pad)["joints"]
    np.testing.assert_allclose(found, [[0.5, 0.875, 2], [0.5, 0.675, 0], [0, 0, 0]], atol=1e-6)


def test_an_area_needs_its_box_under_a_crop(build, reader):
    builder = one_of(build, {"image": LABELS, "size": (tensor(role="area"), 10.0)})
    assert after(NUMPY, builder, sf.Resize((80, 300)))["size"] == 60
    with pytest.raises(ValueError, match=r"size is an area.*fields=.*'data'"):
        reader.load(builder, transform=[sf.RandomCrop(9)])


def test_a_step_that_cuts_nothing_clips_nothing(build, reader):
    boxes = np.float32([[-20, 10, 30, 120], [-1, -1, -1, -1]])
    builder = one_of(build, {"image": LABELS, "boxes": (tensor(None, 4, role="XYXY"), boxes)})
    steps = [sf.RandomFlip(0), sf.RandomCrop(200), sf.Resize((40, 100))]
    assert_same(after(reader, builder, *steps)["boxes"], boxes)
    assert after(NUMPY, builder, sf.RandomCrop((40, 99)))["boxes"][0, [0, 3]].tolist() == [0, 40]


def test_boxes_within_0_to_1_are_no_pixels(build, reader):
    boxes = (sf.Sequence(tensor(4)), np.float32([[0.5, 0.5, 0.2, 0.1], [0.25, 0.5, 0.5, 1]]))
    builder = one_of(build, {"image": LABELS, "boxes": boxes})
    for steps in ([sf.SanitizeBoxes()], [FLIP]):
        with pytest.raises(reader.error, match=r"boxes.*within 0 to 1.*REL_XYXY.*REL_CXCYWH"):
            after(reader, builder, *steps, roles={"boxes": "XYWH"})
    assert (
        len(after(NUMPY, builder, sf.SanitizeBoxes(), roles={"boxes": "REL_CXCYWH"})["boxes"]) == 2
    )


# One box of an image that is 40 high and 100 wide.
FORMATS = {
    "XYXY": [30, 12, 50, 20],
    "YXYX": [12, 30, 20, 50],
    "XYWH": [30, 12, 20, 8],
    "CXCYWH": [40, 16, 20, 8],
    "REL_XYXY": [0.3, 0.3, 0.5, 0.5],
    "REL_YXYX": [0.3, 0.3, 0.5, 0.5],
    "REL_CXCYWH": [0.4, 0.4, 0.2, 0.2],
}


def test_boxes_convert_between_all_formats_and_later_steps_know(build, reader):
    fields = {name: (tensor(4), np.float32(box)) for name, box in FORMATS.items()}
    builder, roles = one_of(build, {"image": LABELS, **fields}), {name: name for name in FORMATS}
    for new in FORMATS if reader.name == "numpy" else ["CXCYWH"]:
        steps = [sf.ConvertBoxes(new), *[lambda example: example, FLIP, FLIP] * (new == "XYWH")]
        found = after(reader, builder, *steps, roles=roles)
        np.testing.assert_allclose([found[old] for old in FORMATS], [FORMATS[new]] * 7, atol=1e-5)
    found = after(NUMPY, builder, sf.ConvertBoxes("YXYX", fields="XYXY"), FLIP, roles=roles)
    assert found["XYXY"].tolist() == [12, 50, 20, 70]


def test_converting_needs_to_know_the_image(build):
    fields = {"image": LABELS, "small": (sf.Mask(), image(4, 4, 1))}
    builder = one_of(build, {**fields, "box": (tensor(4, role="XYXY"), FORMATS["XYXY"])})
    with pytest.raises(ValueError, match=r"ConvertBoxes.*small has.*fields="):
        after(NUMPY, builder, sf.ConvertBoxes("REL_XYXY"))
    found = after(NUMPY, builder, sf.ConvertBoxes("REL_XYXY", fields=["box", "image"]))
    np.testing.assert_allclose(found["box"], FORMATS["REL_XYXY"], atol=1e-6)


def test_resize_by_path_leaves_no_mask_behind(build, reader):
    builder = one_of(build, {"photo": (sf.Image(), image(40, 100)), "labels": LABELS})
    small = sf.Resize((4, 10))
    with pytest.raises(ValueError, match=r"labels would keep its size.*transform="):
        reader.load(builder, resize={"photo": small})
    (found,) = NUMPY(builder, resize={"photo": small, "labels": small})
    assert found["labels"].values.shape == (4, 10, 1)


def test_clip_and_resize_draw_as_their_steps_do(clips):
    clip, resize = {"length": 2, "start": "random"}, {"min_side": [3, 5, 8]}
    arguments = {"batch_size": 20, "seed": 1}
    steps = [
        sf.Clip(**clip, fields="frames"),
        sf.Resize(**resize, fields="frames"),
        sf.RandomFlip(),
    ]
    shorthand = {"clip": {"frames": sf.Clip(**clip)}, "resize": {"frames": sf.Resize(**resize)}}
    assert_same(
        NUMPY(clips, **shorthand, transform=steps[2:], **arguments),
        NUMPY(clips, transform=steps, **arguments),
    )
