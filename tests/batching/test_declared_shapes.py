"""`padded_shapes` on an axis that never varies, and the axes of a function's result that do."""

import grain
import numpy as np
import pytest
import tree
from helpers import Reader, assert_same, image, slow, to_numpy

import tfds_seqfeat as sf

JOINTS = np.arange(1, 8, dtype=np.float32)
ICON = image(2, 3)


@pytest.fixture(scope="module")
def robots(build):
    joints = sf.Tensor(shape=(7,), dtype=np.float32)
    features = {
        "state": joints,
        "icon": sf.Image(shape=(2, 3, 3)),
        "steps": sf.Sequence({"action": joints}),
        "cameras": sf.Sequence(sf.Image(), length=2),
    }
    example = {"state": JOINTS, "icon": ICON, "cameras": [ICON, image(1, 1)]}
    return build(features, [{**example, "steps": {"action": [JOINTS] * n}} for n in (2, 0, 1)])


SHAPES = {
    "state": (32,),
    "icon": (4, 4, None),
    "steps/action": (None, 32),
    "cameras": (3, None, None, 3),
}


@pytest.mark.parametrize("fill", [0, 9])
@pytest.mark.parametrize("way", ["numpy", *(slow(x) for x in ("tf", "padded_batch"))])
def test_a_fixed_axis_is_padded(robots, way, fill):
    batching = sf.Batching(padded_shapes=SHAPES, padding_values=fill, remainder="pad")
    if way == "padded_batch":
        (batch,) = map(
            to_numpy, sf.padded_batch(sf.load(robots, split="train"), 4, batching=batching)
        )
    else:
        (batch,) = Reader(way)(robots, batch_size=4, batching=batching)
    state, icon = np.full((4, 32), fill, np.float32), np.full((4, 4, 4, 3), fill, np.uint8)
    state[:3, :7], icon[:3, :2, :3] = JOINTS, ICON
    assert_same([batch["state"], batch["icon"]], [state, icon])
    actions, cameras = batch["steps"]["action"], batch["cameras"]
    assert (actions.values.shape, cameras.values.shape) == ((4, 2, 32), (4, 3, 2, 3, 3))
    assert_same(actions.unpad(), [[JOINTS] * n for n in (2, 0, 1, 0)])
    assert_same(cameras.unpad(), [[ICON, image(1, 1)]] * 3 + [[]])
    for padded in (actions, cameras):
        assert (padded.values[~padded.pixel_mask()] == fill).all()


def test_specs_and_filler_batches_have_the_padded_axis(robots, reader):
    batching = sf.Batching(padded_shapes=SHAPES, static_shapes=True, batch_count_multiple=2)
    dataset = reader.load(robots, batch_size=4, batching=batching)
    is_tf = reader.name == "tf"
    spec = dataset.element_spec if is_tf else grain.experimental.get_element_spec(dataset)
    real, filler = ([tuple(x.shape) for x in tree.flatten(batch)] for batch in dataset)
    assert real == filler == [tuple(x.shape) for x in tree.flatten(spec)]
    assert (4, 2, 32) in real


def test_a_budget_counts_the_padded_axis(build, reader):
    builder = build({"icon": sf.Image(shape=(2, 3, 3))}, [{"icon": ICON}] * 4)
    batching = sf.Batching(max_pixels=32, padded_shapes={"icon": (4, 4, 3)})
    assert [x["icon"].shape for x in reader(builder, batching=batching)] == [(2, 4, 4, 3)] * 2


@pytest.mark.parametrize(
    ("shapes", "words"),
    [({"state": (6,)}, "state: .*Nothing is cut"), ({"steps": (4, 32)}, "steps/action: .*itself")],
)
def test_shapes_that_are_refused(robots, reader, shapes, words):
    with pytest.raises(ValueError, match=words):
        reader.load(robots, batch_size=2, batching=sf.Batching(padded_shapes=shapes))


def test_functions_keep_their_arrays_until_the_batch_is_padded(robots, reader):
    steps = [lambda x: {"joints": x["state"]}, lambda x: {"joints": x["joints"] * 2}]
    batching = sf.Batching(padded_shapes={"joints": (9,)})
    (batch,) = reader(robots, batch_size=3, transform=steps, batching=batching)
    assert batch["joints"].tolist() == [[2, 4, 6, 8, 10, 12, 14, 0, 0]] * 3


def episodes(build, tasks, **options):
    """An episode of 300 steps for each task."""
    features = {"task": np.str_, "steps": sf.Sequence({"time": np.int32})}
    examples = [{"task": task, "steps": {"time": np.arange(300, dtype=np.int32)}} for task in tasks]
    return build(features, examples, **options)


def word_lengths(sample):
    return [len(word) for word in sample["task"].split()]


@pytest.mark.parametrize("file_format", ["tfrecord", "parquet"])
def test_a_function_is_tried_on_samples_from_all_over_the_data(build, file_format):
    builder = episodes(build, ["lift it", "put it", "open the drawer"], file_format=file_format)
    tried = []

    def tokenise(sample):
        tried.append((sample["task"], int(sample["window_index"])))
        return {"tokens": np.int32(word_lengths(sample))}

    steps = [sf.Windows("steps", stride=3), tokenise]
    for _ in range(2):
        dataset = sf.load_numpy(builder, split="train", batch_size=100, transform=steps)
    assert len(set(tried)) == 64
    assert tried[: len(tried) // 2] == tried[len(tried) // 2 :]
    assert [x["tokens"].unpad()[0] for x in dataset] == [[4, 2], [3, 2], [4, 3, 6]]


def test_the_first_samples_make_up_for_those_that_a_filter_drops(build):
    builder = episodes(build, ["lift it", "open the drawer"])
    steps = [
        sf.Windows("steps"),
        sf.Filter(lambda sample: sample["window_index"] == 299),
        lambda sample: {"tokens": np.int32(word_lengths(sample))},
    ]
    (batch,) = sf.load_numpy(builder, split="train", batch_size=2, transform=steps)
    assert batch["tokens"].unpad() == [[4, 2], [4, 3, 6]]


def test_an_axis_that_no_trial_sees_vary_can_be_declared(build):
    builder = episodes(build, ["lift it"])

    def last_tokens(kind, **batching):
        def tokenise(sample):
            return {"tokens": kind([1, 2, 3] if sample["window_index"] == 1 else [1, 2])}

        steps, options = [sf.Windows("steps"), tokenise], sf.Batching(**batching)
        batches = sf.load_numpy(
            builder, split="train", batch_size=2, batching=options, transform=steps
        )
        return next(iter(batches))["tokens"]

    with pytest.raises(ValueError, match=r"tokens: .*\(3,\).*a list.*padded_shapes"):
        last_tokens(np.int32)
    assert last_tokens(list).unpad() == [[1, 2], [1, 2, 3]]
    tokens = last_tokens(np.int32, padded_shapes={"tokens": (4,)})
    assert tokens.values.tolist() == [[1, 2, 0, 0], [1, 2, 3, 0]]
    assert tokens.lengths[0].tolist() == [2, 3]


def test_both_readers_take_a_declared_axis_alike(robots, reader):
    batching = sf.Batching(padded_shapes={"tokens": (9,)})
    (batch,) = reader(
        robots, batch_size=3, transform=lambda x: {"tokens": x["state"]}, batching=batching
    )
    assert batch["tokens"].values.shape == (3, 9)
    assert batch["tokens"].unpad() == [JOINTS.tolist()] * 3
