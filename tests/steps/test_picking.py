"""Functions pick elements: with `Filter(sequence=)`, `Encoded[...]` and `Padded.take`."""

import numpy as np
import pytest
from helpers import Reader, assert_same, image, unbatched

import tfds_seqfeat as sf

numpy_reader = Reader("numpy")


def scene(number):
    objects = [
        {
            "mask": image(2 + n, 5 - n, 1, seed=number),
            "is_crowd": (number + n) % 3 == 0,
            "marks": [number + n + k for k in range((n + number) % 4)],
        }
        for n in range(number % 5)
    ]
    return {"id": number, "objects": objects, "scores": list(range(len(objects))), "tags": [7]}


SCENES = [scene(number) for number in range(10)]
LEAVES = ("mask", "is_crowd", "marks")


@pytest.fixture(scope="module")
def scenes(build):
    objects = {"mask": sf.Mask(), "is_crowd": np.bool_, "marks": sf.Sequence(np.int32)}
    lists = {"scores": sf.Sequence(np.int32), "tags": sf.Sequence(np.int32)}
    return build({"id": np.int64, "objects": sf.Sequence(objects), **lists}, SCENES)


def no_crowds(example):
    return ~example["objects"]["is_crowd"].values


def assert_objects(found, objects):
    for key in LEAVES:
        assert_same(list(found[key]), [each[key] for each in objects])


def test_a_filter_of_elements_keeps_every_sample_and_the_count(scenes, reader):
    steps = [sf.Filter(no_crowds, sequence=["objects", "scores"])]
    assert len(reader.load(scenes, batch_size=4, transform=steps)) == 3
    found = unbatched(reader(scenes, batch_size=4, transform=steps))
    for ours, written in zip(found, SCENES, strict=True):
        kept = [n for n, each in enumerate(written["objects"]) if not each["is_crowd"]]
        assert_objects(ours["objects"], [written["objects"][n] for n in kept])
        assert (list(ours["scores"]), list(ours["tags"])) == (kept, [7])


def test_an_empty_answer_may_have_any_dtype(scenes):
    def first(example):
        return np.array([n == 0 for n in range(len(example["scores"].values))])

    found = unbatched(
        numpy_reader(scenes, transform=sf.Filter(first, sequence="scores"), batch_size=4)
    )
    assert [len(x["scores"]) for x in found] == [min(len(x["objects"]), 1) for x in SCENES]


def test_a_filter_of_an_inner_sequence(scenes, reader):
    even = sf.Filter(lambda x: x["objects"]["marks"].values % 2 == 0, sequence="objects/marks")
    found = unbatched(reader(scenes, batch_size=4, transform=even))
    for ours, written in zip(found, SCENES, strict=True):
        marks = [[n for n in each["marks"] if n % 2 == 0] for each in written["objects"]]
        assert_same(ours["objects"]["marks"], marks)


@pytest.mark.parametrize(
    ("function", "sequence", "message"),
    [
        (no_crowds, "id", "'id' is not a sequence"),
        (no_crowds, "object", "Did you mean 'objects'"),
        (no_crowds, ["objects", "objects/marks"], "not parallel"),
        (no_crowds, ["objects", "tags"], "tags does not have one element for each"),
        (lambda x: True, "objects", "a bool for each element of 'objects'"),
        (lambda x: x["scores"], "objects", "Compare the .values"),
        (lambda x: x["tags"].values > 0, "objects", r"shape \[2\] but returned the shape \[1\]"),
    ],
)
def test_a_bad_filter_of_elements(scenes, function, sequence, message):
    with pytest.raises(ValueError, match=message):
        numpy_reader(scenes, batch_size=4, transform=sf.Filter(function, sequence=sequence))


def test_every_kind_of_index(scenes, reader):
    def pick(example):
        objects = example["objects"]
        indices = {"one": -1, "some": [1, 0, 1], "mask": no_crowds(example), "rest": slice(1, None)}
        decoded = {
            name: {key: objects[key].take(index) for key in ("is_crowd", "marks")}
            for name, index in indices.items()
        }
        return {name: {**decoded[name], "mask": objects["mask"][indices[name]]} for name in indices}

    steps = [sf.Filter(lambda x: x["scores"].lengths[0] > 1), sf.Map(pick, decode=False)]
    written = [each["objects"] for each in SCENES if len(each["objects"]) > 1]
    found = unbatched(reader(scenes, batch_size=4, transform=steps))
    for ours, objects in zip(found, written, strict=True):
        assert_same(ours["one"], objects[-1])
        assert_objects(ours["some"], [objects[n] for n in (1, 0, 1)])
        assert_objects(ours["mask"], [each for each in objects if not each["is_crowd"]])
        assert_objects(ours["rest"], objects[1:])


def test_taking_decoded_images_leaves_no_spare_padding(scenes, reader):
    def pick(example):
        return {"mask": example["objects"]["mask"].take(no_crowds(example))}

    found = unbatched(reader(scenes, batch_size=4, transform=pick))
    for ours, written in zip(found, SCENES, strict=True):
        assert_same(ours["mask"], [x["mask"] for x in written["objects"] if not x["is_crowd"]])


@pytest.mark.parametrize(
    ("index", "message"),
    [(4, "beyond the 4 elements"), ([-5], "beyond"), ([True], "1 entries for 4"), (0.5, "float")],
)
def test_a_bad_index(scenes, index, message):
    (example,) = numpy_reader(scenes, split="train[4:5]")
    with pytest.raises(ValueError, match=message):
        example["scores"].take(index)


def test_a_batch_has_no_one_sequence_to_take_from(scenes):
    with pytest.raises(ValueError, match="of one sample"):
        numpy_reader(scenes, batch_size=2)[0]["scores"].take(0)
