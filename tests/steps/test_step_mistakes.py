"""Habits from other libraries get errors that name the remedy."""

import functools
import operator

import numpy as np
import pytest
import tensorflow as tf
import tree
from helpers import CLIPS, Reader, image

import tfds_seqfeat as sf

NUMPY = Reader("numpy")
NORMALIZE = sf.Normalize(0.5, 0.25)


@pytest.fixture(scope="module")
def photos(build):
    examples = [{"id": n, "photo": image(4, 5)} for n in range(100)]
    return build({"id": np.int64, "photo": sf.Image()}, examples)


def keep(image, rng):
    return image


@pytest.mark.parametrize(
    "later",
    [
        [sf.Pad(9, fill=114)],
        [sf.Pixels(keep), sf.RandomZoomOut(fill=(114, 114, 114))],
        [sf.RandomApply(sf.RandomRotation(9, fill=114))],
        [sf.Mosaic(9, fill=114)],
        [sf.Mosaic(9, fill=0), sf.RandomAffine(9, fill=114)],
    ],
)
def test_a_fill_in_levels_after_normalize(photos, later):
    with pytest.raises(ValueError, match=r"photo has been normalized.* fill=\[-0.212, -0.212"):
        NUMPY.load(photos, batch_size=4, transform=[NORMALIZE, *later])


def test_white_is_a_fill_after_normalize(photos):
    steps = [NORMALIZE, sf.Pad(9, fill=2)]
    assert next(NUMPY.iterate(photos, transform=steps))["photo"].values[0, 0, 0] == 2


@pytest.mark.parametrize(
    ("step", "remedy"),
    [
        (lambda: keep, r"sf.Pixels\(fn\).*random=True"),
        (lambda: sf.Map(lambda example: example, random=True), "leave random=True out"),
        (lambda: sf.Filter(keep), "functools.partial"),
    ],
)
def test_a_function_with_other_parameters(photos, step, remedy):
    with pytest.raises(ValueError, match=remedy):
        NUMPY.load(photos, transform=[step()])


def test_a_decorator_may_supply_an_argument(photos):
    wrapped = functools.wraps(keep)(lambda example: keep(example, None))
    assert next(NUMPY.iterate(photos, transform=wrapped))["id"] == 0


def test_an_option_that_a_step_lacks():
    with pytest.raises(TypeError, match=r"sf.RandomApply\(\[ColorJitter\(...\)\], p="):
        sf.ColorJitter(0.2, p=0.5)
    with pytest.raises(TypeError, match=r"no option 'step'\. Its options are length, stride"):
        sf.Clip(2, step=2)


@pytest.mark.parametrize("name", ["gt", "le", "add", "sub", "mul", "truediv", "pow", "and_"])
def test_arithmetic_on_a_container(name):
    padded = sf.Padded.from_list([[1], [2, 3]])
    for container in (padded, sf.Ragged(*padded), sf.Patches(*padded, *padded)):
        for pair in ((container, 2), (2, container)):
            with pytest.raises(TypeError, match=r"Compute on its \.values"):
                getattr(operator, name)(*pair)


def test_arithmetic_on_encoded_images(photos):
    with pytest.raises(TypeError, match=r"no pixels.*sf\.Map"):
        NUMPY.load(photos, transform=sf.Filter(lambda example: example["photo"] > 0))


def test_a_bare_result_is_named_in_errors(photos):
    later = []
    dataset = NUMPY.load(photos, batch_size=4, transform=lambda example: 0.5 if later else 1)
    later.append(True)
    with pytest.raises(ValueError, match="result: the transform gave float"):
        list(dataset)


@pytest.mark.parametrize(
    ("habit", "remedy"),
    [
        (lambda frames: len(frames["time"]), r"x\.lengths\[0\]"),
        (lambda frames: len(frames["image"]), r"x\.lengths\[0\]"),
        (lambda frames: frames["time"][0], r"x\.take\(index\)"),
        (lambda frames: frames["time"][1:], r"x\.take\(index\)"),
        (lambda frames: frames["time"] == 0, r"Compare its \.values"),
        (lambda frames: frames["time"] != 0, r"Compare its \.values"),
        (lambda frames: np.stack([frames["image"]] * 2), "at a path of its own"),
        (lambda frames: np.where(True, frames["image"], frames["image"]), "pick one with `if`"),
    ],
)
def test_a_function_takes_a_sequence_for_an_array(clips, reader, habit, remedy):
    with pytest.raises(TypeError, match=remedy):
        reader(clips, transform=sf.Map(lambda x: {"made": habit(x["frames"])}, decode=False))


def test_libraries_still_walk_through_a_padded_in_a_function(clips, reader):
    def doubled(example):
        times = example["frames"]["time"]
        values, _, _ = tf.nest.map_structure(lambda x: x, tree.map_structure(lambda x: x, times))
        return {"time": times._replace(values=values * 2)}

    found = reader(clips, split="train[:4]", transform=sf.Map(doubled, decode=False))
    assert [x["time"].unpad() for x in found] == [
        [2 * t for t in clip["frames"]["time"]] for clip in CLIPS[:4]
    ]
    assert len(found[0]["time"]) == 3


def test_a_numpy_function_in_a_graph(clips):
    with pytest.raises(AttributeError, match=r"written for NumPy, use sf\.load_numpy"):
        Reader("tf").load(clips, transform=sf.Filter(lambda x: (x["id"] > 0).any()))


def test_a_single_value_inside_the_sequence_of_windows(clips):
    def numbered(example):
        return {"frames": {"time": example["frames"]["time"], "id": example["id"]}}

    with pytest.raises(ValueError, match=r"\['frames/id'\] must have an entry for each element"):
        NUMPY.load(clips, transform=[sf.Map(numbered, decode=False), sf.Windows("frames")])
