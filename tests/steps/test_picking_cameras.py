"""A function returns one field of encoded images for some samples, and another for the rest."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, file_bytes, image, unbatched

import tfds_seqfeat as sf

NUMPY, GRAPH = Reader("numpy"), Reader("tf")
SIZES = {"left": (6, 8), "right": (6, 8), "ours": (6, 8), "wide": (4, 12)}
LENGTH = 50


def frame(name, number):
    return image(*SIZES[name], seed=4 * number + list(SIZES).index(name))


@pytest.fixture(scope="module")
def episodes(build):
    cameras = {name: tfds.features.Image(shape=(*size, 3)) for name, size in SIZES.items()}
    cameras["ours"] = sf.Image(shape=(6, 8, 3))
    step = {**cameras, "grey": sf.Image(shape=(6, 8, 1)), "number": np.int32}

    def step_of(number):
        files = {name: file_bytes(frame(name, number), "PNG") for name in SIZES}
        return {**files, "ours": frame("ours", number), "grey": image(6, 8, 1), "number": number}

    examples = [{"steps": [step_of(n * LENGTH + t) for t in range(LENGTH)]} for n in range(3)]
    return build({"steps": tfds.features.Dataset(step)}, examples)


def read(reader, episodes, *steps):
    roles = {"steps/grey": "image"}
    return reader(episodes, batch_size=64, transform=steps, roles=roles, seed=0)


def by_chance(one, other):
    """In a graph, AutoGraph makes a `tf.cond` of the `if`."""

    def pick(sample, rng):
        steps = sample["steps"]
        is_first = (
            tf.random.stateless_uniform([], rng) if tf.is_tensor(rng) else rng.random()
        ) < 0.5
        if is_first:  # noqa: SIM108
            camera = steps[one]
        else:
            camera = steps[other]
        return {"image": camera, "is_first": is_first, "number": steps["number"]}

    return sf.Map(pick, decode=False, random=True)


def assert_picked(batches, first, second):
    samples = unbatched(batches)
    assert 50 < sum(sample["is_first"] for sample in samples) < 100
    for sample in samples:
        assert_same(sample["image"], (first if sample["is_first"] else second)(sample["number"]))


@pytest.mark.parametrize("other", ["right", "ours", "wide"])
def test_a_random_camera(episodes, reader, other):
    batches = read(reader, episodes, sf.Windows("steps"), by_chance("left", other))
    assert isinstance(batches[0]["image"], sf.Padded) == (other == "wide")
    assert_picked(batches, lambda n: frame("left", n), lambda n: frame(other, n))


def test_cameras_keep_their_own_steps_and_take_later_ones(episodes, reader):
    steps = [sf.RandomFlip(1, fields="steps/wide"), sf.Windows("steps")]
    later = sf.FixedCrop((4, 6), 0)
    batches = read(reader, episodes, *steps, by_chance("left", "wide"), later)
    assert_picked(
        batches, lambda n: frame("left", n)[:4, :6], lambda n: frame("wide", n)[:, ::-1][:, :6]
    )


def test_cameras_keep_their_own_functions_of_pixels(episodes):
    steps = [
        sf.Pixels(lambda image, rng: image // 2, fields="steps/left"),
        sf.Pixels(lambda image, rng: ~image, fields="steps/right"),
    ]
    batches = read(NUMPY, episodes, sf.Windows("steps"), *steps, by_chance("left", "right"))
    assert_picked(batches, lambda n: frame("left", n) // 2, lambda n: ~frame("right", n))


def test_another_cameras_steps_and_size_stay_its_own(episodes, reader):
    steps = [sf.Windows("steps"), sf.RandomFlip(1, fields="steps/wide"), by_chance("left", "right")]
    batches = read(reader, episodes, *steps)
    assert batches[0]["image"].shape == (64, 6, 8, 3)
    assert_picked(batches, lambda n: frame("left", n), lambda n: frame("right", n))


def untried(episodes):
    """Gives the number of a step on which no function is tried."""
    tried = set()
    note = sf.Filter(lambda sample: tried.add(int(sample["steps"]["number"])) is None)
    NUMPY.load(episodes, batch_size=2, transform=[sf.Windows("steps"), note])
    return min(set(range(3 * LENGTH)) - tried)


def once(other, number):
    def pick(sample):
        steps = sample["steps"]
        return {"image": steps[other if steps["number"] == number else "left"]}

    return sf.Map(pick, decode=False)


@pytest.mark.parametrize("other", ["right", "ours"])
def test_a_camera_that_no_trial_picked(episodes, other):
    rare = untried(episodes)
    samples = unbatched(read(NUMPY, episodes, sf.Windows("steps"), once(other, rare)))
    expected = [frame(other if n == rare else "left", n) for n in range(3 * LENGTH)]
    assert_same([sample["image"] for sample in samples], expected)


def test_an_untried_camera_of_another_size_needs_a_resize_first(episodes):
    rare = untried(episodes)
    with pytest.raises(ValueError, match=r"image: .*'steps/wide'.*sf.Resize to one size"):
        read(NUMPY, episodes, sf.Windows("steps"), once("wide", rare))
    steps = [sf.Windows("steps"), sf.Resize((4, 12))]
    samples = unbatched(read(NUMPY, episodes, *steps, once("wide", rare)))
    assert_same(samples[rare]["image"], frame("wide", rare))


@pytest.mark.parametrize(
    ("before", "other", "words"),
    [
        ([], "grey", "two paths"),
        ([sf.Normalize(0.5, 0.5, fields="steps/right")], "right", "two paths"),
        (
            [
                sf.Resize((3, 4), interpolation="linear", fields="steps/left"),
                sf.Resize((3, 4), fields="steps/right"),
            ],
            "right",
            "Give them the same one",
        ),
    ],
)
def test_cameras_that_no_column_can_hold(episodes, reader, before, other, words):
    # TensorFlow raises a TypeError for branches that do not match.
    with pytest.raises((ValueError, TypeError), match=f"(?s)steps/(left|right).*{words}"):
        read(reader, episodes, sf.Windows("steps"), *before, by_chance("left", other))


def test_windows_of_unequal_lengths_are_refused(episodes, reader):
    windows = sf.Windows("steps", {"left": [0], "right": [0, 1]})
    with pytest.raises((ValueError, TypeError), match=r"(?s)steps/left.*two paths"):
        read(reader, episodes, windows, by_chance("left", "right"))


@pytest.mark.slow
def test_nested_conds_on_whole_episodes(episodes):
    def pick(episode):
        steps = episode["steps"]
        numbers = steps["number"].values
        cameras = tf.nest.map_structure(lambda x: x[1:], {name: steps[name] for name in SIZES})
        later = tf.function(lambda a, b: a if numbers[0] == LENGTH else b)
        camera = tf.cond(
            numbers[0] == 0,
            lambda: cameras["left"],
            lambda: later(cameras["wide"], cameras["ours"]),
        )
        return {"steps": {"image": camera[::7], "number": numbers[1::7]}}

    samples = unbatched(read(GRAPH, episodes, sf.Map(pick, decode=False), sf.Windows("steps")))
    numbers = [n * LENGTH + t for n in range(3) for t in range(1, LENGTH, 7)]
    assert [sample["steps"]["number"] for sample in samples] == numbers
    expected = [frame(["left", "wide", "ours"][n // LENGTH], n) for n in numbers]
    assert_same([sample["steps"]["image"] for sample in samples], expected)
