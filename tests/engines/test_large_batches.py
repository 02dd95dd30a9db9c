"""`sf.load` leaves large batches to the NumPy painter, which reuses memory. No value shows it."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import (
    Reader,
    assert_same,
    file_bytes,
    image,
    interrupted,
    long,
    photo,
    run_python,
    slow,
)

import tfds_seqfeat as sf
from tfds_seqfeat.codecs import canvas

CAMERAS = ("a", "b", "c")
# Each image has 4 MB of padding or more, which is large on a machine of up to 100 cores.
LARGE = (None, 2048, 2048, None)


@pytest.fixture(scope="module")
def scenes(build):
    """The cameras are alike, and so share one function of the graph."""
    features = {name: sf.Sequence(sf.Image()) for name in CAMERAS}
    examples = [
        {
            "a": [image(40, 30 + n)],
            "b": [file_bytes(photo(33, 50 + n), "JPEG")] * n,
            "c": [image(300, 200, seed=n)],
            "masks": [image(40, 30 + n, 1, seed=n)] * (2 - n),
        }
        for n in range(3)
    ]
    return build({**features, "masks": sf.Sequence(sf.Mask())}, examples)


@pytest.fixture
def painted(monkeypatch):
    """Lists the calls of the NumPy painter."""
    calls, paint = [], canvas.paint

    def noted(*arguments):
        calls.append(arguments)
        return paint(*arguments)

    monkeypatch.setattr(canvas, "paint", noted)
    return calls


def large(*names, **options):
    return {
        "batch_size": 1,
        "decoders": tfds.decode.PartialDecoding(set(names)),
        "batching": sf.Batching(padded_shapes=dict.fromkeys(names, LARGE), padding_values=7),
        **options,
    }


@pytest.mark.parametrize(
    "options",
    [
        large(*CAMERAS),
        large("masks", transform=[sf.ScaleJitter((64, 64)), sf.RandomFlip()], seed=0),
        slow(large("b", transform=[sf.RandomCrop(21), sf.RandomFlip()], seed=0)),
    ],
)
def test_large_batches_equal_those_of_a_pure_graph(scenes, painted, options):
    expected = Reader("tf")(scenes, pure_graph=True, **options)
    assert not painted
    assert_same(Reader("tf")(scenes, **options), expected)
    assert painted


def test_small_batches_and_blended_images_stay_in_the_graph(scenes, painted):
    assert len(Reader("tf")(scenes, batch_size=1)) == 3
    assert len(Reader("tf")(scenes, **large("a", transform=sf.Resize(min_side=20)))) == 3
    assert not painted


@pytest.mark.parametrize(
    ("transform", "words"),
    [
        (None, "the NumPy painter does where it is large"),
        (sf.Map(lambda example: example), "then padded by the NumPy painter where it is large"),
    ],
    ids=["stored", "from a function"],
)
def test_the_plan_tells_of_it(scenes, transform, words):
    options = large("masks", transform=transform)
    for is_pure in (False, True):
        text = str(sf.explain(scenes, split="train", pure_graph=is_pure, **options))
        assert (words in text) != is_pure
        assert ("the NumPy painter" in text) != is_pure


def test_large_batches_can_be_checkpointed(scenes, tmp_path):
    dataset = sf.load(scenes, split="train", **large("masks"))
    assert_same(interrupted(dataset, 1, tmp_path / "state"), Reader("tf")(scenes, **large("masks")))


def test_a_file_of_another_size_than_declared_names_its_field(build):
    fitting, thin = (file_bytes(np.zeros((rows, 2048, 3), np.uint8), "PNG") for rows in (2048, 1))
    features = {name: tfds.features.Image(shape=(2048, 2048, 3)) for name in CAMERAS}
    builder = build(features, [{"a": fitting, "b": thin, "c": fitting}])
    with pytest.raises(tf.errors.OpError, match="b: a stored image is damaged"):
        Reader("tf")(builder, batch_size=1)


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["", long("MirroredStrategy")])
def test_a_process_ends_while_its_iterator_is_in_python(scenes, strategy):
    code = """if True:
        import sys, time, tensorflow as tf, tfds_seqfeat as sf

        def slowly(pixels, rng):
            time.sleep(0.3)
            return pixels

        (cpu,) = tf.config.list_physical_devices("CPU")
        halves = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, halves)
        dataset = sf.load(
            sys.argv[1], split="train", batch_size=2, epochs=None, transform=sf.Pixels(slowly)
        )
        if sys.argv[2]:
            strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
            dataset = strategy.experimental_distribute_dataset(dataset)
        iterator = iter(dataset)
        print(sorted(next(iterator)))
        """
    assert "masks" in run_python(code, scenes.data_dir, strategy, timeout=90)
