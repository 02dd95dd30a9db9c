"""`sf.Batching(ragged=)` gives what padded batches give, without the padding of one sequence."""

import grain
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
import tree
from helpers import Reader, assert_same, image, to_numpy

import tfds_seqfeat as sf


@pytest.fixture(scope="module")
def scenes(build):
    """14 scenes with 0 to 3 objects, of which the first four have none."""

    def one(n, i):
        mask = image(3 + n % 3, 4 + i, 1, seed=n)
        return {"mask": mask, "label": i + 1, "name": f"{n}", "parts": list(range(1, n % 3 + i))}

    element = {
        "mask": sf.Mask(),
        "label": np.int32,
        "name": np.str_,
        "parts": sf.Sequence(np.int32),
    }
    written = [{"id": n, "objects": [one(n, i) for i in range(n // 4)]} for n in range(14)]
    return build({"id": np.int64, "objects": sf.Sequence(element)}, written)


OPTIONS = {
    "plain": {},
    "filler": {"remainder": "pad", "batch_count_multiple": 3, "bucket_width": 2},
    "shapes": {
        "padded_shapes": {"objects/mask": (None, 6, None, 1)},
        "pad_to_multiple": {"objects/parts": 4},
        "padding_values": {"objects/mask": 9, "objects/parts": -1},
    },
}


def assert_holds_the_same(ragged, padded):
    real = padded.lengths[0][:, None] > np.arange(padded.values.shape[1])
    assert isinstance(ragged, sf.Ragged)
    assert_same(ragged.unpad(), padded.unpad())
    assert_same([ragged.values, ragged.sizes], [padded.values[real], padded.sizes[real]])
    assert_same(ragged.pixel_mask(), padded.pixel_mask()[real])
    assert ragged.row_ids().tolist() == real.nonzero()[0].tolist()


@pytest.mark.parametrize("name", OPTIONS)
def test_it_holds_what_the_padded_batch_holds(scenes, reader, name):
    ragged = reader(scenes, batch_size=4, batching=sf.Batching(ragged="objects", **OPTIONS[name]))
    padded = Reader("numpy")(scenes, batch_size=4, batching=sf.Batching(**OPTIONS[name]))
    assert len(ragged) == len(padded) >= 4
    for ours, theirs in zip(ragged, padded, strict=True):
        assert_same(ours["id"], theirs["id"])
        for key, leaf in ours["objects"].items():
            assert_holds_the_same(leaf, theirs["objects"][key])


def test_specs_and_the_largest_batch_are_ragged_too(scenes):
    arguments = {"split": "train", "batch_size": 4, "batching": sf.Batching(ragged="objects/mask")}
    spec = grain.experimental.get_element_spec(sf.load_numpy(scenes, **arguments))["objects"]
    assert [x.shape for x in tree.flatten(spec["mask"])] == [(None,) * 3 + (1,), (None,), (None, 2)]
    assert isinstance(spec["label"], sf.Padded)
    largest = sf.largest_batch(scenes, numpy=True, **arguments)["objects"]["mask"]
    assert largest.values.shape == (12, 5, 6, 1) and largest.pixel_mask().all()
    assert (
        sf.show(scenes, **arguments).tobytes()
        == sf.show(scenes, split="train", batch_size=4).tobytes()
    )


def test_it_works_on_tensors(scenes):
    torch = pytest.importorskip("torch")
    arguments = {"split": "train[6:]", "batch_size": 8, "batching": sf.Batching(ragged="objects")}
    (expected,), (batch,) = (
        sf.load_numpy(scenes, **arguments),
        sf.load_numpy(scenes, **arguments).to_torch(1),
    )
    masks, arrays = batch["objects"]["mask"].to("cpu", torch.float32), expected["objects"]["mask"]
    assert (type(masks), masks.values.dtype) == (sf.Ragged, torch.float32)
    assert masks.row_ids().tolist() == arrays.row_ids().tolist()
    assert torch.equal(masks.unpad()[-1][2], torch.tensor(arrays.unpad()[-1][2]).float())
    in_graph = sf.load(scenes, **arguments).map(lambda x: x["objects"]["mask"].row_ids())
    assert next(iter(in_graph)).numpy().tolist() == arrays.row_ids().tolist()


def test_padded_batch_takes_it_and_rebatch_refuses_it():
    rows = tf.data.Dataset.range(4).map(lambda n: tf.range(n) + 1)
    batches = sf.padded_batch(rows, 4, sf.Batching(ragged=""))
    (batch,) = map(to_numpy, batches)
    assert (batch.values.tolist(), batch.lengths[0].tolist()) == ([1, 1, 2, 1, 2, 3], [0, 1, 2, 3])
    with pytest.raises(ValueError, match="cannot be batched again"):
        sf.rebatch(batches, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ragged": "id"}, "first axis of id.*no sequence"),
        ({"ragged": "object"}, "Did you mean 'objects'"),
        (
            {"ragged": "objects", "padded_shapes": {"objects/label": (5,)}},
            "Give None for that axis",
        ),
        ({"ragged": "objects", "static_shapes": True}, "static_shapes"),
        ({"ragged": True}, "must be a path"),
    ],
)
def test_what_cannot_be_ragged_is_refused(scenes, options, message):
    with pytest.raises(ValueError, match=message):
        sf.load_numpy(scenes, split="train", batch_size=4, batching=sf.Batching(**options))


def test_a_strategy_may_not_split_its_batches(scenes):
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    arguments = {"split": "train[6:]", "batch_size": 4, "batching": sf.Batching(ragged="objects")}
    with strategy.scope(), pytest.raises(ValueError, match="distribute_datasets_from_function"):
        sf.load(scenes, **arguments)
    whole = strategy.distribute_datasets_from_function(
        lambda context: sf.load(
            scenes, read_config=tfds.ReadConfig(input_context=context), **arguments
        )
    )
    labels = [x["objects"]["label"] for x in strategy.experimental_local_results(next(iter(whole)))]
    assert [len(x.values) for x in labels] == [6, 10]
