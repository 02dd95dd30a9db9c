"""What a user's function raises reaches the caller, and its mistakes get errors with a remedy."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import image

import tfds_seqfeat as sf


@pytest.mark.parametrize("batch_size", [None, 4])
def test_returning_none_names_the_filter(clips, reader, batch_size):
    with pytest.raises(ValueError, match=r"sf\.Filter"):
        reader(clips, batch_size=batch_size, transform=lambda example: None)


@pytest.fixture(scope="module")
def numbers(build):
    """More examples than a probe looks at."""
    return build({"id": np.int64}, [{"id": n} for n in range(100)])


@pytest.mark.parametrize("batch_size", [None, 4])
def test_returning_none_for_a_late_example_names_the_filter(numbers, batch_size):
    def drop_one(example):
        return None if example["id"] == 90 else example

    with pytest.raises(ValueError, match=r"sf\.Filter"):
        list(sf.load_numpy(numbers, split="train", batch_size=batch_size, transform=drop_one))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("batch_size", [None, 4])
@pytest.mark.parametrize("kind", [KeyError, IndexError, StopIteration])
def test_an_exception_reaches_the_caller(numbers, kind, batch_size, workers):
    def fail_late(example):
        if example["id"] == 90:
            raise kind("raised by the user")
        return example

    arguments = {"batch_size": batch_size, "workers": workers, "transform": fail_late}
    # A StopIteration that came as it is would end the iteration in silence.
    with pytest.raises(RuntimeError if kind is StopIteration else kind) as caught:
        list(sf.load_numpy(numbers, split="train", **arguments))
    assert "raised by the user" in f"{caught.value} {caught.value.__cause__}"


@pytest.mark.parametrize("step", ["Map", "Filter"])
def test_an_exception_at_the_first_call_reaches_the_caller(numbers, reader, step):
    def fail(example):
        raise KeyError("raised by the user")

    with pytest.raises(KeyError, match="raised by the user"):
        reader(numbers, batch_size=4, transform=getattr(sf, step)(fail))


def test_an_error_in_the_graph_reaches_the_caller(numbers):
    def fail_late(example):
        tf.debugging.assert_less(example["id"], tf.constant(90, tf.int64), "raised by the user")
        return example

    with pytest.raises(tf.errors.InvalidArgumentError, match="raised by the user"):
        list(sf.load(numbers, split="train", batch_size=4, transform=fail_late))


def test_renamed_boxes_and_boxes_in_another_unit_are_not_left_to_slip(build):
    features = {"photo": sf.Image(), "box": tfds.features.BBoxFeature()}
    builder = build(features, [{"photo": image(9, 20), "box": np.float32([0, 0.1, 1, 0.5])}])

    def flipped(function, **options):
        steps = [function, sf.RandomFlip(p=1)]
        return next(iter(sf.load_numpy(builder, split="train", transform=steps, **options)))

    def renamed(example):
        return {"photo": example["photo"], "boxes": example["box"]}

    with pytest.raises(ValueError, match=r"a function made boxes.*roles="):
        flipped(renamed)
    found = flipped(renamed, roles={"boxes": "REL_YXYX"})["boxes"]
    np.testing.assert_allclose(found, [0, 0.5, 1, 0.9])
    with pytest.raises(ValueError, match=r"box: its format is REL_YXYX.*far above 1"):
        flipped(lambda example: {**example, "box": example["box"] * 20})


def test_habits_from_tfds_get_errors_that_name_the_remedy(clips, reader):
    with pytest.raises(TypeError, match=r"Compute on its \.values"):
        reader(clips, batch_size=2, transform=lambda example: example["frames"]["time"] * 2)
    with pytest.raises(ValueError, match="makes its tuple after all steps"):
        reader(clips, batch_size=2, as_supervised=True, transform=lambda example: example["id"])


def with_frames(change):
    def function(example):
        frames = example["frames"]["image"]
        return {"frames": frames._replace(values=change(frames.values))}

    return function


def test_padded_values_of_no_known_rank_name_the_remedy(clips):
    unknown = with_frames(lambda values: tf.numpy_function(np.copy, [values], tf.uint8))
    with pytest.raises(ValueError, match=r"frames: .* no known rank.*ensure_shape"):
        sf.load(clips, split="train", batch_size=4, transform=unknown)


def test_padded_values_that_lost_axes_name_the_remedy(clips, reader):
    flat = with_frames(lambda values: values[..., 0, 0])
    with pytest.raises(ValueError, match=r"frames: .* 2 axes.* describe 3. Return the plain"):
        reader(clips, split="train[1:9]", batch_size=4, transform=flat)


def reading(source, transform):
    return list(sf.load_numpy(source, split="train", batch_size=4, transform=transform))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: {}, "returned no field"),
        (lambda x: {"a": []}, "a: .*only empty lists"),
        (lambda x: {"a": [{"b": 1}]}, "a: a list .* must hold arrays"),
        (lambda x: {"a" if x["id"] % 2 else "b": 1}, r"gave the fields \['.'\] for one example"),
        (lambda x: {"a": np.ones((2,) * (1 + x["id"] % 2))}, "a: .*another rank or kind"),
        (sf.Filter(lambda x: x["id"] + 1), "must return one bool"),
    ],
)
def test_results_that_cannot_be_batched(numbers, function, message):
    with pytest.raises(ValueError, match=message):
        reading(numbers, function)


@pytest.mark.parametrize(
    ("use", "kind", "message"),
    [
        (list, TypeError, "cannot be iterated. Index it"),
        (lambda frames: [frames], ValueError, r"a list cannot hold an sf\.Encoded"),
    ],
)
def test_encoded_images_are_no_list(clips, use, kind, message):
    with pytest.raises(kind, match=message):
        reading(clips, sf.Map(lambda x: {"a": use(x["frames"]["image"])}, decode=False))


def test_a_map_needs_a_function():
    with pytest.raises(TypeError, match=r"sf\.Map takes a function, but got 3"):
        sf.Map(3)
