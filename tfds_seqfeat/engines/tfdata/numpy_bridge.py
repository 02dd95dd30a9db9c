"""Carries blocks between NumPy and a graph, in either direction, as flat lists of arrays.

The two hold numbers and strings alike. But an array of its own shape, such as a decoded image, is
an item of an object array in NumPy, and a string in a graph.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tfds_seqfeat.arrays import numpy_ops, tf_ops, tf_private
from tfds_seqfeat.arrays.backend import Array, Backend
from tfds_seqfeat.arrays.tf_ops import graph
from tfds_seqfeat.codecs.graph.handover import as_graph_holds, as_numpy_holds
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data import deferred
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column, Parts, map_parts, parts
from tfds_seqfeat.data.contents import Arrays, unfinished
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.data.spec import FieldSpec, Schema
from tfds_seqfeat.steps import step
from tfds_seqfeat.steps.step import Stage

# The ops behind `tf.random`'s stateful functions and generators, which our seed does not decide.
# The last two call Python that is declared stateful, on threads where no draw can be watched.
_UNSEEDED_OPS = frozenset(
    {"RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal"}
    | {"RandomShuffle", "Multinomial", "RandomGamma", "RandomPoissonV2", "RngReadAndSkip"}
    | {"PyFunc", "EagerPyFunc"}
)


def block_from_python(
    schema: Schema, make: Callable[..., Block], arguments: Sequence[tf.Tensor]
) -> Block:
    """Gives a graph the NumPy block `make(*arguments)`, which must depend on nothing else."""
    specs = specs_of(schema)
    found = tf.numpy_function(
        lambda *given: arrays_for_graph(schema, make(*given)),
        arguments,
        [spec.dtype for spec in specs],
        stateful=False,
    )
    shaped = [tf.ensure_shape(x, spec.shape) for x, spec in zip(found, specs, strict=True)]
    return block_of(schema, shaped)


def specs_of(schema: Schema, samples: int | None = None) -> list[tf.TensorSpec]:
    """Describes the arrays of a block: its keys, and then each column's values and splits."""
    specs = [tf.TensorSpec([samples], tf.int64)]
    for field in schema.fields:
        elements = None if field.levels else samples
        specs += [
            tf.TensorSpec([elements, *x.shape], x.dtype) for x in parts(field.content.layout())
        ]
        sizes = [samples and samples + 1, *[None] * len(field.levels)][: len(field.levels)]
        specs += [tf.TensorSpec([size], tf.int32) for size in sizes]
    return specs


def block_of(schema: Schema, arrays: Sequence[Array]) -> Block:
    """Makes a block of the arrays that `specs_of` describes."""
    keys, *rest = arrays
    given = iter(rest)
    columns = (
        Column(
            map_parts(lambda _: next(given), field.content.layout()),
            tuple(next(given) for _ in field.levels),
        )
        for field in schema.fields
    )
    return Block(tuple(columns), keys)


def arrays_for_graph(schema: Schema, block: Block) -> list[np.ndarray]:
    """Gives the arrays of a NumPy block, in the form that `specs_of` describes."""
    arrays = [numpy_ops.int64(block.keys)]
    for field, (values, splits) in zip(schema.fields, deferred.read(block).columns, strict=True):
        pairs = zip(parts(_for_graph(field, values)), parts(field.content.layout()), strict=True)
        arrays += [np.asarray(array, part.dtype) for array, part in pairs]
        arrays += map(numpy_ops.int32, splits)
    return arrays


def _for_graph(field: FieldSpec, values: Parts) -> Parts:
    content = unfinished(field.content)
    if isinstance(content, Arrays):
        protos = [tf.make_tensor_proto(item, content.dtype) for item in values["items"]]
        return {**values, "items": np.array([x.SerializeToString() for x in protos], object)}
    return as_graph_holds(values) if isinstance(content, Images) and content.spec.raw else values


def _for_numpy(field: FieldSpec, values: Parts) -> Parts:
    content = unfinished(field.content)
    if isinstance(content, Arrays):
        items = np.empty(len(values["items"]), object)
        for i, item in enumerate(values["items"]):
            items[i] = tf_private.parse_tensor(item)
        return {**values, "items": items}
    if isinstance(content, Images) and isinstance(values, dict):
        return as_numpy_holds(content.spec, values)
    return values


@dataclasses.dataclass(frozen=True)
class TracedStage(Stage):
    """A stage whose function takes tensors. For a NumPy block, it runs a trace of that function."""

    inner: Stage
    before: Schema

    @classmethod
    def of(cls, stage: Stage, before: Schema) -> TracedStage:
        facts = {field.name: getattr(stage, field.name) for field in dataclasses.fields(Stage)}
        return cls(stage, before, **facts)

    @property
    def draws_unseeded(self) -> bool:
        with tf.init_scope():
            return not _UNSEEDED_OPS.isdisjoint(op_types(self._traced))

    def keeps(self, xp: Backend, sample: Block) -> Array:
        return self.inner.keeps(xp, sample) if xp is tf_ops else self._call(sample)[0]

    def apply(self, xp: Backend, block: Block, draws: Draws) -> Block:
        if xp is tf_ops:
            return self.inner.apply(xp, block, draws)
        if self.drops:
            return block.take(xp, xp.flatnonzero(xp.reshape(self.keeps(xp, block), [1])))
        columns = block_of(self.schema, self._call(block)).columns
        return block.with_columns(
            Column(_for_numpy(field, values), splits)
            for field, (values, splits) in zip(self.schema.fields, columns, strict=True)
        )

    def _call(self, sample: Block) -> list[np.ndarray]:
        with tf.init_scope():  # It runs now, also inside a tf.function.
            arrays = map(tf.constant, arrays_for_graph(self.before, sample), self._dtypes)
            return [tensor.numpy() for tensor in self._traced(*arrays)]

    @functools.cached_property
    def _dtypes(self) -> list[tf.DType]:
        return [spec.dtype for spec in specs_of(self.before)]

    @functools.cached_property
    def _traced(self) -> tf_private.Traced:
        @graph
        def run(*arrays: tf.Tensor) -> list[tf.Tensor]:
            sample = block_of(self.before, arrays)
            if self.drops:
                return [self.inner.keeps(tf_ops, sample)]
            result = step.run(tf_ops, [self.inner], sample)
            members = (x for values, splits in result.columns for x in (*parts(values), *splits))
            return list(map(tf.convert_to_tensor, (result.keys, *members)))

        with tf.device("CPU"):
            traced = tf.function(run, autograph=False)
            return traced.get_concrete_function(*specs_of(self.before, samples=1))


def op_types(traced: tf_private.Traced) -> set[str]:
    """Names the kinds of op in a traced function, and in the functions that it calls."""
    definition = traced.graph.as_graph_def()
    nested = (node for function in definition.library.function for node in function.node_def)
    return {node.op for node in (*definition.node, *nested)}
