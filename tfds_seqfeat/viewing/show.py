"""One batch as a picture."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import PIL.Image

from tfds_seqfeat.batches import picture
from tfds_seqfeat.batches.padded import Padded
from tfds_seqfeat.columns.fields import Field, select
from tfds_seqfeat.numpy_reader.batches import Batches
from tfds_seqfeat.numpy_reader.schedule import first_state, schedule
from tfds_seqfeat.plan import examples
from tfds_seqfeat.plan.request import resolve


def show(
    source: Any,
    *,
    split: Any = "train",
    batch_size: int | None = 4,
    fields: Sequence[str] = (),
    **arguments: Any,
) -> PIL.Image.Image:
    """Draws a dataset's first batch: a row for each example, with its padding hatched.

    >>> sf.show(clips, batch_size=2).mode
    'RGB'

    Args:
        source: as in `sf.load`.
        split: as in `sf.load`.
        batch_size: as in `sf.load`.
        fields: the paths to draw. By default all images or, if there is none, all sequences.
        **arguments: the others of `sf.load`, such as `data_dir`, `batching` or `clip`.
    """
    request = resolve(source, split=split, batch_size=batch_size, **arguments)
    batches = Batches(request)
    if not batches.plan or request.supervised_keys:
        raise ValueError(
            "show draws padded batches: it takes neither sf.Packing nor as_supervised."
        )
    first = next(schedule(batches, first_state(batches, request.seed or 0)), None)
    if first is None:
        raise ValueError(f"The split {split!r} gives no batch to show.")
    batch = examples.flatten(batches.build(*first[0]))
    known = list(batches.plan.fields)
    chosen = [known[i] for path in fields for i in select([f.path for f in known], path, "fields")]
    chosen = chosen or [f for f in known if f.pixel_axes] or [f for f in known if f.levels] or known
    notes = [field.path for field in known if not field.dims and field not in chosen][:4]
    captions = [
        "   ".join(
            f"{path.rpartition('/')[2]} = {picture.short(batch[path][row], 40)}" for path in notes
        )
        for row in range(len(_as_padded(chosen[0], batch[chosen[0].path]).values))
    ]
    masks = [leaf.path for leaf in request.leaves if leaf.image and leaf.image.labels]
    return picture.draw({f.path: _as_padded(f, batch[f.path]) for f in chosen}, masks, captions)


def _as_padded(field: Field, leaf: Any) -> Padded:
    if isinstance(leaf, Padded):
        return leaf
    depth = len(field.levels)
    lengths = tuple(np.full(leaf.shape[: i + 1], leaf.shape[i + 1]) for i in range(depth))
    size = leaf.shape[depth + 1 :][: 2 * bool(field.pixel_axes)]
    return Padded(
        leaf, lengths, np.broadcast_to(np.array(size, int), (*leaf.shape[: depth + 1], len(size)))
    )
