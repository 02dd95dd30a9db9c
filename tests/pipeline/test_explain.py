"""`sf.explain` says what the readers then do, and `pure_graph` keeps Python out of a graph."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import CLIP_FEATURES, CLIPS, ids, image, run_python, to_numpy

import tfds_seqfeat as sf


def explained(source, reader, **arguments):
    return sf.explain(source, split="train", numpy=reader.name == "numpy", **arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"batch_size": 7, "epochs": 2, "shard": (1, 2)},
        {"batch_size": 4, "batching": sf.Batching(buckets=3), "transform": sf.ScaleJitter(8)},
    ],
    ids=["examples", "shard", "drawn buckets"],
)
def test_the_number_of_batches_is_the_readers(clips, reader, arguments):
    assert explained(clips, reader, **arguments).batches == len(reader(clips, **arguments))


def test_the_text_names_each_choice(clips, reader):
    steps = [sf.Filter(lambda example: example["id"] > 2), sf.RandomFlip()]
    plan = explained(clips, reader, batch_size=4, transform=steps, shuffle=True, shard=(1, 3))
    lines = [" ".join(line.split()) for line in str(plan).splitlines()]
    shuffled = "uniformly" if reader.name == "numpy" else "the files, and then the examples"
    for start in (
        "shard 1 of 3",
        "stored 60 examples in 3 tfrecord files",
        "fetched whole records",
        f"shuffled {shuffled}",
        "step RandomFlip(p=0.5",
        "an epoch unknown: sf.Filter decides which samples stay",
        "frames/image uint8[None, None, None, 3], image, decoded into the batch",
        "id int64[], data, needs no decoding",
    ):
        assert any(line.startswith(start) for line in lines), (start, lines)
    assert plan.batches is None


def test_explaining_numpy_needs_no_tensorflow(clips):
    code = """if True:
        import sys, tfds_seqfeat as sf
        plan = sf.explain(sys.argv[1], split="train", numpy=True, transform=sf.Windows("frames"))
        print("through the index" in str(plan), "tensorflow" in sys.modules)
        """
    assert run_python(code, clips.data_dir).split() == ["True", "False"]


def calls_python(dataset):
    variant = tf.data.experimental.to_variant(dataset)
    return b"PyFunc" in tf.raw_ops.DatasetToGraphV2(input_dataset=variant).numpy()


@pytest.fixture(scope="module")
def large(build):
    """Records of over a megabyte, whose clips `sf.load` fetches through the index."""
    frames = [image(200, 200, seed=2 * n + 1) for n in range(10)]
    features = {"id": np.int64, "frames": sf.Sequence(sf.Image())}
    return build(features, [{"id": n, "frames": frames} for n in range(4)], shards=2)


@pytest.mark.parametrize(
    ("pure_graph", "asserts", "is_pure"),
    [(None, True, False), (True, True, True), (None, False, True), (False, False, False)],
)
def test_pure_graph_decides_whether_python_fetches(large, pure_graph, asserts, is_pure):
    config = tfds.ReadConfig(assert_cardinality=asserts, enable_ordering_guard=False)
    arguments = {"transform": sf.Clip(2), "pure_graph": pure_graph, "read_config": config}
    dataset = sf.load(large, split="train", batch_size=2, **arguments)
    text = str(sf.explain(large, split="train", batch_size=2, **arguments))
    assert calls_python(dataset) != is_pure
    assert ("in a pure graph" in text, "through the index" in text) == (is_pure, not is_pure)
    assert ids(map(to_numpy, dataset)) == [0, 1, 2, 3]


@pytest.mark.parametrize("kind", [sf.Map, sf.Filter])
def test_a_pure_graph_refuses_a_step_that_runs_python(clips, kind):
    def in_python(example):
        flag = tf.ensure_shape(tf.numpy_function(np.isfinite, [example["id"]], tf.bool), [])
        return flag if kind is sf.Filter else {"flag": flag}

    with pytest.raises(ValueError, match=rf"pure_graph=True, but {kind.__name__}\(in_python"):
        sf.load(clips, split="train", batch_size=4, transform=kind(in_python), pure_graph=True)


def test_pure_graph_is_refused_where_there_can_be_none(build, clips):
    parquet = build(CLIP_FEATURES, CLIPS[:2], file_format="parquet")
    with pytest.raises(ValueError, match=r"parquet.*leave pure_graph out"):
        sf.load(parquet, split="train", pure_graph=True)
    with pytest.raises(ValueError, match="load_numpy makes no graph"):
        sf.load_numpy(clips, split="train", pure_graph=True)


@pytest.mark.parametrize(
    ("steps", "name"),
    [
        ([sf.RandomRotation(9), sf.RandomFlip()], "RandomRotation"),
        ([sf.Pad(30), lambda example: example], "Pad"),
        ([sf.RandomVerticalFlip()], "RandomVerticalFlip"),
        ([sf.Resize((4, 4), interpolation="bicubic")], "Resize with interpolation='bicubic'"),
    ],
)
def test_steps_for_the_numpy_painter_are_told_and_no_pure_graph_takes_them(clips, steps, name):
    arguments = {"split": "train", "batch_size": 4, "transform": steps}
    text = str(sf.explain(clips, **arguments))
    assert f"frames/image, for {name}" in text
    assert ("image, decoded into the batch by the NumPy painter" in text) == (name != "Pad")
    assert "painter" not in str(sf.explain(clips, numpy=True, **arguments))
    config = tfds.ReadConfig(assert_cardinality=False)
    for asking in ({"pure_graph": True}, {"read_config": config}):
        with pytest.raises(ValueError, match=f"but {name} has frames/image.*pure_graph=False"):
            sf.load(clips, **arguments, **asking)


def test_the_new_crops_run_in_a_pure_graph_and_roles_are_told(build):
    box = sf.Tensor(shape=(4,), dtype=np.float32, role="CXCYWH")
    features = {"image": sf.Mask(), "box": box, "at": sf.Tensor(shape=(2,), dtype=np.float32)}
    written = {"image": np.ones((20, 20), bool), "box": [9, 9, 8, 8], "at": [4, 5]}
    builder = build(features, [written])
    steps = [
        sf.RandomIoUCrop(),
        sf.RandomSizeCrop(5, 9),
        sf.FixedCrop(4, 0),
        sf.ConvertBoxes("XYXY"),
    ]
    arguments = {"split": "train", "transform": steps, "roles": {"at": sf.Points("YX")}}
    text = str(sf.explain(builder, pure_graph=True, **arguments))
    assert "XYXY, moved with its images" in text and "sf.Points('YX'), moved" in text
    assert not calls_python(sf.load(builder, pure_graph=True, **arguments))
