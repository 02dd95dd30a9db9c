"""What we rely on in TensorFlow beyond its documented API. A failure means that it has changed."""

import dataclasses
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.distribute import input_ops

from tfds_seqfeat.arrays import tf_private
from tfds_seqfeat.engines.tfdata.dataset_ops import quick_map

Dataset = tf.data.Dataset


def read_by_worker(dataset, worker, workers):
    """Shards by file, as a strategy does. That policy raises if it finds no reader."""
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.FILE
    sharded = input_ops.auto_shard_dataset(dataset.with_options(options), workers, worker)
    return list(sharded.as_numpy_iterator())


def test_a_strategy_leaves_each_worker_every_nth_input_of_the_decoy():
    dataset = Dataset.range(7).flat_map(tf_private.decoy_reader)
    assert read_by_worker(dataset, 1, 3) == [(1,), (4,)]


def test_a_strategy_shards_the_decoy_and_not_the_hidden_readers(tmp_path):
    path = str(tmp_path / "records")
    with tf.io.TFRecordWriter(path) as writer:
        writer.write(b"a")
        writer.write(b"b")

    def records():
        variant = tf.raw_ops.TFRecordDataset(filenames=path, compression_type="", buffer_size=0)
        return tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string))

    def read(numbers):
        found = tf_private.hidden_readers(numbers[0] >= 0, records, records)
        return Dataset.zip(Dataset.from_tensor_slices(numbers), found)

    numbers = Dataset.range(4).flat_map(tf_private.decoy_reader).batch(2)
    assert read_by_worker(numbers.flat_map(read), 1, 2) == [(1, b"a"), (3, b"b")]


def test_an_unoptimised_function_runs_as_it_was_traced():
    def logarithm(x):
        # In float32 a tiny x is lost in the sum, unless an optimiser turns this into `log1p`.
        return tf.math.log(1 + x)

    tiny = Dataset.from_tensors(1e-10)
    assert tiny.map(logarithm).get_single_element() > 0
    assert quick_map(tiny, logarithm).get_single_element() == 0


def test_a_function_that_is_not_inlined_is_optimised_apart_from_its_caller():
    def total(subtract):
        return float(tf.function(lambda x: subtract(x + 1e10))(tf.constant(1.0)))

    def subtract(x):
        return x + -1e10

    assert total(tf.function(subtract)) == 1
    assert total(tf_private.trace_not_inlined(subtract, tf.TensorSpec([]))) == 0


def test_a_dataset_from_a_raw_op_inherits_options_and_can_be_extended():
    options = tf.data.Options()
    options.deterministic = False
    doubled = quick_map(Dataset.range(3).with_options(options), lambda n: 2 * n)
    assert isinstance(doubled, tf_private.RawOpDataset)
    assert doubled.options().deterministic is False
    assert doubled.batch(3).get_single_element().numpy().tolist() == [0, 2, 4]


@pytest.mark.parametrize(
    "signature", [{"output_signature": tf.TensorSpec([], tf.int32)}, {"output_types": tf.int32}]
)
def test_the_function_of_from_generator_is_found(signature):
    def numbers():
        yield 1

    dataset = Dataset.zip(Dataset.range(2), Dataset.from_generator(numbers, **signature).batch(2))
    assert list(tf_private.generators_in(dataset)) == [numbers]


def test_a_serialized_tensor_is_parsed():
    array = np.arange(6, dtype=np.uint16).reshape(2, 3)
    parsed = tf_private.parse_tensor(tf.io.serialize_tensor(array).numpy())
    np.testing.assert_array_equal(parsed, array, strict=True)


@dataclasses.dataclass
class Boxed(tf_private.Composite):
    tensor: tf.Tensor

    def type_spec(self):
        return BoxedSpec()


class BoxedSpec(tf_private.CompositeSpec):
    value_type = Boxed

    def key(self):
        return ()

    def component_specs(self):
        return tf.TensorSpec([None, None])

    def to_components(self, value):
        return value.tensor

    def from_components(self, components):
        return Boxed(components)


def test_a_composite_leaves_a_condition_with_the_static_shape_that_both_branches_share():
    @tf.function
    def chosen(first):
        boxed = tf.cond(first, lambda: Boxed(tf.zeros([2, 1])), lambda: Boxed(tf.ones([2, 3])))
        assert tf.nest.flatten(boxed)[0] is boxed
        assert boxed.tensor.shape.as_list() == [2, None]
        return tf.reduce_sum(boxed.tensor)

    assert [float(chosen(tf.constant(first))) for first in (True, False)] == [0, 6]


def test_autograph_calls_built_in_functions_from_the_module_that_we_name():
    callers = []

    class Sized:
        def __len__(self):
            callers.append(sys._getframe(1).f_globals["__name__"])
            return 0

    def length(sized):
        return len(sized)

    tf.autograph.to_graph(length)(Sized())
    assert callers == [tf_private.AUTOGRAPH_BUILT_INS]


def test_a_live_iterator_is_found():
    iterator = iter(tf.data.Dataset.range(2))
    assert any(found is iterator for found in tf_private.live_iterators())
