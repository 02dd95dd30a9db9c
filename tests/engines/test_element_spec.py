"""Grain's `get_element_spec` describes what `load_numpy` yields."""

import itertools

import numpy as np
import pytest
import tensorflow_datasets as tfds
import tree
from grain.experimental import ShapeDtypeStruct, get_element_spec
from helpers import ids

import tfds_seqfeat as sf
from tfds_seqfeat import Batching

PACKING = sf.Packing("frames/image", patch_size=4, tokens=99)
ANY = (None, None, None, 3)
# Each has the arguments, and the shape of the images' values.
SETTINGS = {
    "examples": ({}, ANY),
    "full batches": ({"batch_size": 6}, (6, *ANY)),
    "a remainder": ({"batch_size": 7}, (None, *ANY)),
    "endless": (
        {"batch_size": 7, "epochs": None, "transform": sf.Resize((4, 6))},
        (7, None, 4, 6, 3),
    ),
    "one static shape": (
        {"batch_size": 7, "batching": Batching(static_shapes=True)},
        (7, 9, 15, 15, 3),
    ),
    "static buckets": (
        {"batching": Batching(max_pixels=5000, buckets=8, static_shapes=True)},
        (None, *ANY),
    ),
    "padded shapes": (
        {"batch_size": 7, "batching": Batching(padded_shapes={"frames": [9]})},
        (None, 9, None, None, 3),
    ),
    "dropping": (
        {"batch_size": 7, "batching": Batching(bucket_width=4, remainder="drop")},
        (7, *ANY),
    ),
    "windows": (
        {"batch_size": 64, "transform": sf.Windows("frames", [-1, 0])},
        (None, 2, None, None, 3),
    ),
    "packing": ({"batch_size": 3, "batching": PACKING}, (None, 99, 4, 4, 3)),
    "endless packing": ({"batch_size": 3, "batching": PACKING, "epochs": None}, (3, 99, 4, 4, 3)),
}


def assert_describes(spec, dataset):
    elements = list(itertools.islice(dataset, 60))
    assert elements
    for element in elements:
        tree.assert_same_structure(spec, element)
        for said, array in zip(tree.flatten(spec), tree.flatten(element), strict=True):
            assert said.dtype == array.dtype
            assert all(a in (None, b) for a, b in zip(said.shape, array.shape, strict=True))


@pytest.mark.parametrize("name", SETTINGS)
def test_the_spec_is_true_and_static_where_it_can_be(clips, name):
    arguments, shape = SETTINGS[name]
    dataset = sf.load_numpy(clips, split="train", **arguments)
    spec = get_element_spec(dataset)
    assert_describes(spec, dataset)
    assert spec["frames"]["image"].values.shape == shape


def test_the_spec_of_a_supervised_tuple_ends_with_the_mask(clips):
    batching = Batching(remainder="pad")
    dataset = sf.load_numpy(
        clips, split="train", batch_size=7, batching=batching, as_supervised=True
    )
    spec = get_element_spec(dataset)
    assert_describes(spec, dataset)
    assert spec[1:] == (ShapeDtypeStruct((7,), np.int64), ShapeDtypeStruct((7,), bool))


def test_the_spec_of_a_last_function_uses_up_no_epoch(clips):
    def load():
        def describe(example):
            return {**example, "name": f"clip {example['id']}", "pair": np.ones(2, np.float32)}

        return sf.load_numpy(clips, split="train", transform=describe, shuffle=True, seed=0)

    dataset = load()
    spec = get_element_spec(dataset)
    assert spec["name"] == ShapeDtypeStruct((), object)
    assert spec["pair"] == ShapeDtypeStruct((2,), np.float32)
    assert spec["frames"]["image"].values == ShapeDtypeStruct((None, None, None, 3), np.uint8)
    assert [x["id"] for x in dataset] == [x["id"] for x in load()]


def test_the_spec_of_undecoded_images(clips):
    decoders = {"frames": {"image": tfds.decode.SkipDecoding()}}
    dataset = sf.load_numpy(clips, split="train", batch_size=8, decoders=decoders)
    assert_describes(get_element_spec(dataset), dataset)


def test_grains_transformations_pass_the_spec_on(clips):
    only_ids = tfds.decode.PartialDecoding({"id": True})
    batches = sf.load_numpy(clips, split="train", decoders=only_ids).batch(6, drop_remainder=True)
    assert get_element_spec(batches) == {"id": ShapeDtypeStruct((6,), np.int64)}
    assert ids(batches) == list(range(60))
