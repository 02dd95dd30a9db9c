"""The shape and dtype of each array that a dataset yields, for Grain's `get_element_spec`."""

import itertools
from collections.abc import Iterable

import numpy as np
import tree
from grain.experimental import ShapeDtypeStruct

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Shape, Tree
from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.packing import PackPlan, in_rows
from tfds_seqfeat.data import paths
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.data.patches import Patches
from tfds_seqfeat.data.ragged import Ragged
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.engines.grain import engine
from tfds_seqfeat.engines.grain.batch_maker import BatchMaker
from tfds_seqfeat.engines.grain.schedule import State
from tfds_seqfeat.pipeline import assembly
from tfds_seqfeat.pipeline.plan import Plan
from tfds_seqfeat.steps.results import TRIAL_EXAMPLES


def element_spec(plan: Plan) -> Tree:
    """Gives the structure of an element, with None for each axis whose length can vary."""
    batching, fields = plan.batching, plan.schema.fields
    if isinstance(batching, BatchPlan):
        return _of_batches(plan, batching)
    if isinstance(batching, PackPlan):
        return _of_packed_rows(plan, batching)
    if plan.last_function or any(field.opaque for field in fields):
        return _of_first_examples(plan)
    return assembly.as_supervised(plan, plan.schema.nest([_of_field(x, x.dims) for x in fields]))


def _of_batches(plan: Plan, batching: BatchPlan) -> Tree:
    buckets = range(len(batching.rows))
    all_full = plan.epochs is None or plan.length.all_full
    same_rows = all_full or batching.options.static_shapes or batching.options.remainder != "keep"
    rows = _common(batching.rows.tolist()) if same_rows else None
    by_field = zip(*(batching.sizings(numpy_ops, bucket) for bucket in buckets), strict=True)
    leaves: list[ShapeDtypeStruct | Padded | Ragged] = []
    for field, sizings in zip(batching.fields, by_field, strict=True):
        dims = [
            _common(sizing.fixed.get(axis, dim) for sizing in sizings)
            for axis, dim in enumerate(field.dims)
        ]
        delivered = sizings[0].delivered(field)
        if sizings[0].ragged:
            values, inner, sizes = _of_field(delivered.of_elements(), (None, *dims[1:]))
            leaves.append(Ragged(values, (_integers((rows,)), *inner), sizes))
        else:
            leaves.append(_of_field(delivered, (rows, *dims)))
    return assembly.of_leaves(plan, leaves, ShapeDtypeStruct((rows,), np.dtype(bool)))


def _of_packed_rows(plan: Plan, batching: PackPlan) -> Tree:
    rows = plan.batch_size if plan.epochs is None else None
    leaves = [_of_field(field, (rows, *field.dims)) for field in map(in_rows, batching.fields)]
    field, side = batching.fields[batching.index], batching.options.patch_size
    slots = (rows, batching.options.tokens)
    leaves[batching.index] = Patches(
        values=ShapeDtypeStruct((*slots, side, side, field.shape[-1]), field.dtype),
        positions=_integers((*slots, 2)),
        image_ids=_integers(slots),
        example_ids=_integers(slots),
        lengths=(_integers((rows,)), *(_integers(slots) for _ in field.levels)),
        sizes=_integers((*slots, 2)),
    )
    return assembly.as_supervised(plan, plan.schema.nest(leaves))


def _of_field(field: FieldSpec, shape: Shape) -> ShapeDtypeStruct | Padded:
    """`shape` is that of the field's values, which starts with the rows if it is of a batch."""
    values = ShapeDtypeStruct(shape, field.dtype)
    if not field.padded:
        return values
    first = len(shape) - len(field.dims)
    axes = [axis for axis, level in enumerate(field.levels, first) if level.is_sequence]
    sizes = _integers((*shape[: first + len(field.levels)], field.sized))
    return Padded(values, tuple(_integers(shape[:axis]) for axis in axes), sizes)


def _of_first_examples(plan: Plan) -> Tree:
    """Only running a user's code shows what it delivers. This uses up no epoch."""
    state = State.first(plan, plan.seed or 0, plan.first_epoch)
    examples = itertools.islice(engine.batches(BatchMaker(plan), state), TRIAL_EXAMPLES)
    specs = [paths.map_leaves(_of_leaf, example) for example, _ in examples]
    if not specs:
        raise ValueError(
            "The element spec follows from running the transform or the decoders, but this shard "
            "holds no example. Ask a shard that holds some."
        )

    def merged(*each: ShapeDtypeStruct) -> ShapeDtypeStruct:
        shape = tuple(map(_common, zip(*(spec.shape for spec in each), strict=True)))
        return ShapeDtypeStruct(shape, np.result_type(*{spec.dtype for spec in each}))

    return tree.map_structure(merged, *specs)


def _of_leaf(path: str, leaf: object) -> ShapeDtypeStruct | Padded:
    if isinstance(leaf, Padded):
        return tree.map_structure(lambda member: _of_leaf(path, member), leaf)
    if isinstance(leaf, list):
        return ShapeDtypeStruct((None,), np.dtype(object))
    array = np.asarray(leaf, object if isinstance(leaf, str | bytes) else None)
    return ShapeDtypeStruct(array.shape, array.dtype)


def _integers(shape: Shape) -> ShapeDtypeStruct:
    return ShapeDtypeStruct(shape, np.dtype(np.int32))


def _common(lengths: Iterable[int | None]) -> int | None:
    """Gives the length that all agree on, if there is one."""
    first, *others = set(lengths)
    return None if others or first is None else int(first)
