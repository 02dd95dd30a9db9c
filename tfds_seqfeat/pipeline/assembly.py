"""Turns prepared samples into what users get: an example, a padded batch or packed rows."""

from collections.abc import Callable, Sequence

import tree

from tfds_seqfeat.arrays.backend import Array, Backend, Number, Tree
from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.packing import PackPlan
from tfds_seqfeat.codecs.sharing import pad_views
from tfds_seqfeat.data import padding, paths
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.data.draws import Draws
from tfds_seqfeat.data.encoded import Encoded
from tfds_seqfeat.data.padding import pad_fields, pad_one
from tfds_seqfeat.pipeline.plan import Plan
from tfds_seqfeat.steps import step
from tfds_seqfeat.steps.per_sample import example_of


def example(xp: Backend, plan: Plan, block: Block) -> Tree:
    """Decodes a block of one sample."""
    if plan.last_function is None:
        return as_supervised(plan, example_of(xp, plan.schema, block, decode=True))

    def decoded(path: str, leaf: object) -> object:
        return pad_one(xp, leaf.field, leaf.column) if isinstance(leaf, Encoded) else leaf

    function, place = plan.last_function
    drawn = Draws(xp, block.keys, place)
    return as_supervised(
        plan, function.call(xp, plan.schema, block, drawn, lambda x: paths.map_leaves(decoded, x))
    )


def batch(
    xp: Backend,
    plan: Plan,
    block: Block,
    bucket: Number,
    pad: Callable[..., list[Tree]] = pad_fields,
) -> Tree:
    """Decodes and pads the samples of one batch. `pad` may stand in for `pad_fields`."""
    assert isinstance(plan.batching, BatchPlan)
    real = block.count(xp)
    rows = plan.batching.batch_rows(xp, real, bucket)
    fields, sizings = plan.schema.fields, plan.batching.sizings(xp, bucket)
    columns = step.run(xp, plan.sources[0].batch_stages, block).columns
    # Views of one image share its decoding, so the fields that hold any are padded together.
    leaves = pad_views(
        xp,
        fields,
        columns,
        lambda i, field, column: padding.pad(xp, field, column, rows, sizings[i]),
    )
    others = [i for i in range(len(fields)) if i not in leaves]
    padded = pad(xp, [(fields[i], columns[i], sizings[i]) for i in others], rows)
    leaves.update(zip(others, padded, strict=True))
    return of_leaves(plan, [leaves[i] for i in range(len(fields))], xp.arange(rows) < real)


def packed(xp: Backend, plan: Plan, columns: Sequence[Column]) -> Tree:
    """Decodes rows. Each column has one more level than its field: the row's examples."""
    assert isinstance(plan.batching, PackPlan)
    return as_supervised(plan, plan.schema.nest(plan.batching.assemble(xp, columns)))


def of_leaves(plan: Plan, leaves: Sequence[Tree], mask: Array) -> Tree:
    """Gives a batch from its padded fields and its row mask."""
    assert isinstance(plan.batching, BatchPlan)
    return plan.batching.with_mask(as_supervised(plan, plan.schema.nest(leaves)), mask)


def as_supervised(plan: Plan, fields: Tree) -> Tree:
    """Makes the tuple of `as_supervised`, if the caller asked for it."""
    if not plan.supervised_keys:
        return fields
    needed = tree.flatten(plan.supervised_keys)
    if not isinstance(fields, dict) or not fields.keys() >= set(needed):
        raise ValueError(
            f"as_supervised=True makes its tuple after all steps, so a function must return a "
            f"dict that has {needed}. Or leave as_supervised out, and return the tuple."
        )
    return tree.map_structure(fields.__getitem__, plan.supervised_keys)
