"""All that we rely on in TensorFlow beyond its documented API, so an upgrade is checked here alone.

tests/arrays/test_tf_private.py has a test for each item. `tf.raw_ops` and the `experimental`
namespaces are documented, and so are used freely elsewhere.
"""

import abc
import gc
import inspect
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

from tfds_seqfeat.arrays.backend import Tree

type Traced = tf.types.experimental.ConcreteFunction

# The module from which AutoGraph calls built-in functions, such as `len`, for the code it converts.
AUTOGRAPH_BUILT_INS = "tensorflow.python.autograph.operators.py_builtins"


def trace_unoptimised(function: Callable[..., Tree], *specs: Tree) -> Traced:
    """Traces a function that a tf.data iterator will run without first optimising it.

    The attribute marks the function as being for one device, and tf.data optimises only those that
    may span several.
    """
    return _trace(function, specs, {"experimental_ints_on_device": True})


def trace_not_inlined(function: Callable[..., Tree], *specs: Tree) -> Traced:
    """Traces a function whose body TensorFlow will not copy into each graph that calls it."""
    return _trace(function, specs, {"_noinline": True})


def _trace(function: Callable[..., Tree], specs: Tree, attributes: dict[str, bool]) -> Traced:
    marked = tf.function(function, autograph=False, experimental_attributes=attributes)
    return marked.get_concrete_function(*specs)


def decoy_reader(*element: tf.Tensor) -> tf.data.Dataset:
    """Gives a dataset of just this element. A `flat_map` of it seems to a strategy to open files.

    To shard a dataset over its workers, a `tf.distribute` strategy finds the last `flat_map` whose
    function holds a reader op, and leaves each worker every n-th element of that `flat_map`'s
    input. It does not check that the op is used.
    """
    tf.raw_ops.TFRecordDataset(filenames=[], compression_type="", buffer_size=0)
    return tf.data.Dataset.from_tensors(element)


def hidden_readers(
    condition: tf.Tensor,
    if_true: Callable[[], tf.data.Dataset],
    if_false: Callable[[], tf.data.Dataset],
) -> tf.data.Dataset:
    """Chooses one of two datasets that open files, where a strategy will not find them.

    Its search for reader ops does not enter a `tf.cond`. So it goes on to the `decoy_reader`.
    """
    return tf.cond(condition, if_true, if_false)


class RawOpDataset(tf.data.Dataset):
    """The dataset that a raw op has made of another, whose options it inherits.

    Args:
        source: The op's input.
        variant: The op's output.
        spec: Describes the elements.
        keep_alive: The op's functions. A Python callback or a table that a function uses lasts
            only as long as that function does.
    """

    def __init__(
        self, source: tf.data.Dataset, variant: tf.Tensor, spec: Tree, keep_alive: object
    ) -> None:
        self._source, self._spec, self._keep_alive = source, spec, keep_alive
        super().__init__(variant)

    def _inputs(self) -> list[tf.data.Dataset]:
        return [self._source]

    @property
    def element_spec(self) -> Tree:
        return self._spec


def generators_in(dataset: tf.data.Dataset) -> Iterator[Callable[..., Iterator[object]]]:
    """Yields the function of each `Dataset.from_generator` that a dataset is made from."""
    function = getattr(getattr(dataset, "_map_func", None), "_func", None)
    closure = inspect.getclosurevars(function).nonlocals if inspect.isfunction(function) else {}
    if inspect.isfunction(closure.get("generator_next_fn")):
        closure = inspect.getclosurevars(closure["generator_next_fn"]).nonlocals
    if generator := getattr(closure.get("generator_state"), "_generator", None):
        yield generator
    for source in dataset._inputs():
        yield from generators_in(source)


def live_iterators() -> list[tf.data.Iterator]:
    """Finds every tf.data iterator of this process. Their classes derive directly from that one."""
    kinds = set(tf.data.Iterator.__subclasses__())
    return [thing for thing in gc.get_objects() if type(thing) in kinds]


def parse_tensor(serialized: bytes) -> np.ndarray:
    """Undoes `tf.io.serialize_tensor` in Python, without running an op."""
    return tf.make_ndarray(TensorProto.FromString(serialized))


class Composite(tf.__internal__.CompositeTensor):
    """An object that control flow takes apart into tensors, and that is one leaf to `tf.nest`."""

    @abc.abstractmethod
    def type_spec(self) -> CompositeSpec: ...

    @property
    def _type_spec(self) -> CompositeSpec:
        return self.type_spec()


class CompositeSpec[Value, Components](tf.TypeSpec):
    """Describes a `Composite`, whose components are a structure of tensors."""

    @abc.abstractmethod
    def key(self) -> tuple[object, ...]:
        """Two specs are equal if their keys are."""

    @abc.abstractmethod
    def component_specs(self) -> Components: ...

    @abc.abstractmethod
    def to_components(self, value: Value) -> Components: ...

    @abc.abstractmethod
    def from_components(self, components: Components) -> Value: ...

    def _serialize(self) -> tuple[object, ...]:
        return self.key()

    @property
    def _component_specs(self) -> Components:
        return self.component_specs()

    def _to_components(self, value: Value) -> Components:
        return self.to_components(value)

    def _from_components(self, components: Components) -> Value:
        return self.from_components(components)

    def _without_tensor_names(self) -> CompositeSpec[Value, Components]:
        return self
