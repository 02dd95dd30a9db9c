"""Arguments of a reader that cannot work are refused at the call, with the remedy."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import Reader

import tfds_seqfeat as sf

NUMPY = Reader("numpy")
PACKING = sf.Packing("frames/image", patch_size=4, tokens=99)
ONE_OF_TWO = tfds.ReadConfig(input_context=tf.distribute.InputContext(2, 0))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"batching": 4}, r"batching must be sf\.Batching"),
        ({"read_config": {}}, r"read_config must be a tfds\.ReadConfig"),
        ({"roles": ["mask"]}, "roles must map field paths"),
        ({"transform": [sf.RandomFlip]}, "the class RandomFlip. Call it"),
        ({"transform": ["flip"]}, "takes steps and functions, but holds 'flip'"),
        ({"clip": {"frames": 2}}, r"clip must map field paths to sf\.Clip"),
        ({"decoders": {"id": 1}}, r"'id' has 1, which is no tfds\.decode\.Decoder"),
    ],
)
def test_arguments_of_the_wrong_type(clips, arguments, message):
    with pytest.raises(TypeError, match=message):
        NUMPY.load(clips, **arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"split": ["train"]}, "split must name one split"),
        ({"missing": "zeros"}, "missing must be None or 'empty'"),
        ({"batching": PACKING}, "needs batch_size"),
        ({"shard": (0, 2), "read_config": ONE_OF_TWO}, "both shard. Give one"),
        (
            {"as_supervised": True, "decoders": tfds.decode.PartialDecoding({"id"})},
            r"needs \['frames.*which decoders leaves out",
        ),
    ],
)
def test_arguments_with_a_wrong_value(clips, arguments, message):
    with pytest.raises(ValueError, match=message):
        NUMPY.load(clips, **arguments)


@pytest.fixture(scope="module")
def vectors(build):
    """It has no image and no sequence."""
    features = {"x": sf.Tensor(shape=(3,), dtype=np.int32), "example_mask": np.bool_}
    return build(features, [{"x": np.int32([1, 2, 3]), "example_mask": True}] * 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"batching": sf.Batching(max_pixels=99)}, "max_pixels needs an image field"),
        ({"batching": sf.Batching(max_tokens=99)}, "max_tokens needs a sequence"),
        ({"batching": sf.Batching(remainder="pad")}, "add 'example_mask'.*Rename"),
        ({"batching": sf.Batching(pad_to_multiple={"x": [2]})}, "x: .*axis 0 a multiple of 2"),
        ({"transform": sf.Clip(2)}, "Clip needs a sequence"),
        ({"as_supervised": True}, "declares no supervised_keys"),
    ],
)
def test_options_that_the_fields_do_not_allow(vectors, arguments, message):
    with pytest.raises(ValueError, match=message):
        NUMPY.load(vectors, batch_size=2, **arguments)


def test_a_length_limit_below_a_fixed_length(build):
    builder = build({"x": sf.Sequence(np.int32, length=3)}, [{"x": [1, 2, 3]}])
    with pytest.raises(ValueError, match="max_length=2 would drop every example"):
        NUMPY.load(builder, batch_size=2, batching=sf.Batching(max_length=2))


def test_what_is_no_source(clips):
    with pytest.raises(TypeError, match=r"give \{source: weight\}, not a list"):
        NUMPY.load([clips, clips])
    with pytest.raises(ValueError, match="with a positive weight"):
        NUMPY.load({clips: 0})
    with pytest.raises(TypeError, match="source must be a dataset name"):
        NUMPY.load(7)


def test_windows_in_both_a_source_and_the_reader(build):
    builder = build(dict.fromkeys("ab", sf.Sequence(np.int32)), [{"a": [1], "b": [2]}])
    own = [sf.Windows("a"), sf.Map(lambda sample: {"b": sample["b"]}, decode=False)]
    with pytest.raises(ValueError, match=r"sf\.Windows twice"):
        NUMPY.load(sf.Source(builder, transform=own), transform=sf.Windows("b"))


def test_pure_graph_is_a_flag(clips):
    with pytest.raises(ValueError, match="pure_graph must be True, False or None"):
        sf.load(clips, split="train", pure_graph="yes")


def test_largest_batch_needs_batches_that_can_differ(clips):
    with pytest.raises(ValueError, match="largest_batch needs batch_size"):
        sf.largest_batch(clips, split="train", numpy=True)


def test_padded_batch_needs_a_size_and_a_dataset_of_known_rank():
    numbers = tf.data.Dataset.range(3)
    with pytest.raises(ValueError, match="padded_batch needs batch_size"):
        sf.padded_batch(numbers)
    with pytest.raises(TypeError, match=r"must be a tf\.data\.Dataset, but is a list"):
        sf.padded_batch([1, 2], 2)
    unknown = tf.data.Dataset.from_generator(list, output_signature=tf.TensorSpec(None))
    with pytest.raises(ValueError, match="needs a known"):
        sf.padded_batch(unknown, 2)
