"""One batch as a picture."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import PIL.Image

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.options import Batching
from tfds_seqfeat.data import picture
from tfds_seqfeat.data.checks import checked_fields
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.data.paths import flatten, select
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.engines.grain import engine
from tfds_seqfeat.engines.grain.batch_maker import BatchMaker
from tfds_seqfeat.engines.grain.schedule import State
from tfds_seqfeat.pipeline.options import Options, Sources
from tfds_seqfeat.pipeline.planning import make_plan
from tfds_seqfeat.roles.rasters import MASK
from tfds_seqfeat.tools.viewing.class_names import ClassNames, class_names, name_of
from tfds_seqfeat.tools.viewing.overlay import holds_depths, is_picture, overlaid


def show(
    source: Sources,
    *,
    split: str = "train",
    batch_size: int | None = 4,
    fields: str | Sequence[str] = (),
    **arguments: Any,
) -> PIL.Image.Image:
    """Draws a dataset's first batch: a row for each example, with its padding hatched.

    Masks, boxes, points, polygons and class names are also painted over their photo. Give
    `transform=` to see what steps do.

    >>> sf.show(clips, batch_size=2).mode
    'RGB'

    Args:
        source: As in `sf.load`.
        split: As in `sf.load`.
        batch_size: As in `sf.load`.
        fields: One path or several. By default all images or, if there is none, all sequences.
        **arguments: The others of `sf.load`, such as `data_dir`, `transform` or `seed`.
    """
    if isinstance(batching := arguments.get("batching"), Batching):
        arguments["batching"] = dataclasses.replace(batching, ragged=None)  # Rows are drawn padded.
    plan = make_plan(Options(source, split=split, batch_size=batch_size, **arguments))
    if not isinstance(plan.batching, BatchPlan) or plan.supervised_keys:
        raise ValueError(
            "show draws padded batches: it takes neither sf.Packing nor as_supervised."
        )
    start = State.first(plan, plan.seed or 0, plan.first_epoch)
    first = next(engine.batches(BatchMaker(plan), start), None)
    if first is None:
        raise ValueError(f"The split {split!r} gives no batch to show.")
    batch, known = flatten(first[0]), list(plan.schema.fields)
    fields = checked_fields("show fields", fields or None) or ()
    chosen = [known[i] for path in fields for i in select([f.path for f in known], path, "fields")]
    chosen = chosen or list(filter(is_picture, known)) or [f for f in known if f.levels] or known
    names = class_names(plan.sources)
    scalars = [field.path for field in known if not field.dims and field not in chosen]
    notes = sorted(scalars, key=lambda path: path not in names)[:4]
    leaves = {field.path: _as_padded(field, batch[field.path]) for field in known}
    masks = [f.path for f in known if f.role == MASK and not holds_depths(f, leaves[f.path].values)]
    captions = [
        "   ".join(_note(path, leaves[path].values[row], names) for path in notes)
        for row in range(len(leaves[chosen[0].path].values))
    ]
    photos = overlaid(chosen if fields else known, leaves, names)
    drawn = {**photos, **{field.path: leaves[field.path] for field in chosen}}
    return picture.draw(drawn, masks, captions, large=photos)


def _note(path: str, value: np.generic | bytes, names: ClassNames) -> str:
    is_class = path in names and isinstance(value, np.integer)
    shown = name_of(int(value), names[path]) if is_class else value
    return f"{path.rpartition('/')[2]} = {picture.short(shown, 40)}"


def _as_padded(field: FieldSpec, leaf: Tree) -> Padded:
    if isinstance(leaf, Padded):
        return leaf
    depth = len(field.levels)
    lengths = tuple(np.full(leaf.shape[: i + 1], leaf.shape[i + 1]) for i in range(depth))
    size = leaf.shape[depth + 1 :][: 2 * is_picture(field)]
    return Padded(
        leaf, lengths, np.broadcast_to(np.array(size, int), (*leaf.shape[: depth + 1], len(size)))
    )
