"""A field under a name that says nothing is given away by its type, its shape or its values."""

import re

import numpy as np
import pytest
from helpers import Reader, assert_same, image, unbatched

import tfds_seqfeat as sf

NUMPY = Reader("numpy")
FLIP = sf.RandomFlip(1)
PHOTO = image(20, 30)
LABELS = np.uint8([3, 200])[image(20, 30, 1, seed=1) % 2]
BOXES = np.float32([[2, 4, 12, 9], [20, 1, 28, 19]])
FLIPPED_BOXES = np.float32([[18, 4, 28, 9], [2, 1, 10, 19]])
POINTS = np.float32([[2, 4], [25, 9], [11, 17]])
FLIPPED_POINTS = np.float32([[28, 4], [5, 9], [19, 17]])


def tensor(*shape):
    return sf.Tensor(shape=shape, dtype=np.float32)


def beside_a_photo(build, fields):
    """Builds one example, from a feature and a value for each key."""
    fields = {"photo": (sf.Image(), PHOTO), **fields}
    features, values = ({key: pair[n] for key, pair in fields.items()} for n in (0, 1))
    return build(features, [values])


def advice(call, *arguments, **options):
    with pytest.raises(ValueError, match="which have no role") as refusal:
        call(*arguments, **options)
    return eval(re.search(r"roles=(\{.*\})", str(refusal.value))[1])


def after(reader, builder, *steps, **arguments):
    return unbatched(reader(builder, batch_size=1, transform=steps, **arguments))[0]


@pytest.fixture(scope="module")
def images(build):
    grey = (None, None, 1)
    fields = {
        "y": (sf.Image(shape=grey), LABELS),
        "z": (sf.Image(dtype=np.uint16), np.tile(LABELS, 3).astype(np.uint16)),
        "infrared": (sf.Image(shape=grey, role="image"), LABELS),
    }
    return beside_a_photo(build, fields)


def test_an_image_that_is_unlike_the_photo_needs_a_role(images, reader):
    resize = sf.Resize((13, 17))
    roles = advice(reader.load, images, transform=resize)
    assert roles == {"y": "mask", "z": "mask"}
    found = after(reader, images, resize, roles=roles)
    assert set(found["y"].flat) == set(found["z"].flat) == {3, 200}
    assert len(set(found["infrared"].flat)) > 20


def test_converting_keeps_the_question_and_stores_the_answer(images, tmp_path):
    options = {"data_dir": tmp_path, "progress": False}
    assert advice(sf.convert, images, min_side=10, **options).keys() == {"y", "z"}
    converted = sf.convert(images, roles={"y": "image"}, **options)
    assert advice(NUMPY.load, converted, transform=FLIP) == {"z": "mask"}


def test_16_bits_beside_a_grey_photo_need_a_role(build):
    features = {"a": sf.Image(shape=(20, 30, 1)), "b": sf.Image(shape=(20, 30, 1), dtype=np.uint16)}
    builder = build(features, [{"a": LABELS, "b": LABELS}])
    assert advice(NUMPY.load, builder, transform=FLIP) == {"b": "mask"}


def test_a_photo_stays_one_whatever_steps_make_of_it(build):
    builder = beside_a_photo(build, {"other": (sf.Image(), PHOTO)})

    def grey(example):
        other = example["other"]
        return {**example, "other": other._replace(values=other.values[..., :1])}

    assert_same(after(NUMPY, builder, grey, FLIP)["other"], PHOTO[:, ::-1, :1])
    found = after(NUMPY, builder, sf.Normalize(0, 1, fields="other"), FLIP)
    np.testing.assert_allclose(found["other"], PHOTO[:, ::-1] / 255, atol=1e-6)


@pytest.fixture(scope="module")
def numbers(build):
    fields = {
        "things": (sf.Sequence({"at": tensor(4)}), {"at": BOXES}),
        "faces": (tensor(None, 4), BOXES),
        "target": (tensor(4), BOXES[0]),
        "clicks": (sf.Sequence(tensor(2)), POINTS),
        "pose": (tensor(3, 2), POINTS),
        "body": (tensor(3, 3), np.float32(np.c_[POINTS, [2, 1, 2]])),
        "z": (tensor(20, 30), np.float32(LABELS[..., 0])),
    }
    return beside_a_photo(build, fields)


ADVICE = {
    **dict.fromkeys(["things/at", "faces", "target"], "BOX_FORMAT"),
    **dict.fromkeys(["clicks", "pose", "body"], sf.Points()),
    "z": "mask",
}


@pytest.mark.parametrize(
    "before", [[], [lambda example: example], [sf.ColorJitter(0.1)]], ids=["first", "map", "colour"]
)
def test_boxes_points_and_grids_under_any_name_need_a_role(numbers, reader, before):
    assert advice(reader.load, numbers, transform=[*before, FLIP]) == ADVICE


def test_with_their_roles_they_follow(numbers, reader):
    filled_in = {"BOX_FORMAT": "XYXY", sf.Points(): sf.Points(mirror=()), "mask": "mask"}
    roles = {path: filled_in[role] for path, role in ADVICE.items()}
    found = after(reader, numbers, FLIP, roles=roles)
    np.testing.assert_array_equal([found["things"]["at"], found["faces"]], [FLIPPED_BOXES] * 2)
    np.testing.assert_array_equal(found["target"], FLIPPED_BOXES[0])
    points = [found["clicks"], found["pose"], found["body"][:, :2]]
    np.testing.assert_array_equal(points, [FLIPPED_POINTS] * 3)
    np.testing.assert_array_equal(found["z"], LABELS[:, ::-1, 0])


@pytest.mark.parametrize(
    "options",
    [
        {"resize": {"photo": sf.Resize((4, 6))}},
        {"transform": sf.Mosaic(32), "batch_size": 1},
        {"transform": sf.Views({"crops": [[FLIP]]})},
    ],
    ids=["resize=", "Mosaic", "Views"],
)
def test_all_that_moves_pixels_asks(numbers, reader, options):
    assert advice(reader.load, numbers, **options) == ADVICE


def test_converting_asks_before_it_resizes_and_stores_that_numbers_are_data(numbers, tmp_path):
    options = {"data_dir": tmp_path, "progress": False}
    assert advice(sf.convert, numbers, min_side=10, **options) == ADVICE
    converted = sf.convert(numbers, roles=dict.fromkeys(ADVICE, "data"), **options)
    assert_same(after(NUMPY, converted, FLIP)["pose"], POINTS)


def test_a_small_grid_that_a_function_makes_needs_a_role(build, reader):
    builder = build({"photo": sf.Image(), "v": tensor(6)}, [{"photo": image(6, 6), "v": range(6)}])

    def with_grid(example):
        return {"photo": example["photo"], "z": example["v"][:, None] * example["v"]}

    steps = [sf.Map(with_grid, decode=False), FLIP]
    assert advice(reader.load, builder, transform=steps) == {"z": "mask"}
    found = after(reader, builder, *steps, roles={"z": "mask"})
    assert found["z"][1].tolist() == [5, 4, 3, 2, 1, 0]


def test_values_tell_relative_coordinates_from_other_numbers(build):
    rng = np.random.default_rng(0)
    shapes = {"a": [4], "b": [5, 2], "c": [2, 5]}
    shapes |= {"mix": [4], "q": [4], "class": [4], "k": [3, 3], "xyz": [5, 3], "anchor": [2]}

    def example():
        box, turn = rng.uniform([0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1]), rng.normal(size=4)
        values = {
            "a": box,
            "b": rng.uniform(size=(5, 2)),
            "c": [[7, *box * 20]] * 2,
            "mix": rng.dirichlet(np.ones(4)),
            "q": turn / np.linalg.norm(turn),
            "class": rng.permutation([0, 0, 0, 1]),
            "k": np.eye(3),
            "xyz": rng.uniform(0, 20, (5, 3)),
            "anchor": rng.uniform(0, 20, 2),
        }
        return {"photo": PHOTO, **{key: np.float32(value) for key, value in values.items()}}

    features = {"photo": sf.Image(), **{key: tensor(*shape) for key, shape in shapes.items()}}
    builder = build(features, [example() for _ in range(12)])
    expected = {"a": "BOX_FORMAT", "b": sf.Points("REL_XY"), "c": "data"}
    assert advice(NUMPY.load, builder, transform=FLIP) == expected


def test_a_robots_numbers_and_a_clips_times_are_data(build):
    step = {"camera": sf.Image(), "action": tensor(4), "hand": tensor(4), "agent": tensor(2)}
    steps = {"camera": [PHOTO] * 2, "action": BOXES, "hand": -BOXES / 30, "agent": POINTS[:2]}
    robot = beside_a_photo(build, {"steps": (sf.Sequence(step), steps)})
    assert_same(after(NUMPY, robot, FLIP)["steps"]["action"], list(BOXES))
    features = {"frames": sf.Sequence(sf.Image()), "events": tensor(None, 2)}
    clip = build(features, [{"frames": [PHOTO], "events": POINTS}])
    assert_same(after(NUMPY, clip, FLIP)["events"], POINTS)
