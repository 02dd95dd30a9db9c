"""Turns `Batching` into each bucket's rows and shapes."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Array, Backend, Number, Tree
from tfds_seqfeat.batching import buckets, field_options
from tfds_seqfeat.batching.axes import UNBOUNDED, Axes
from tfds_seqfeat.batching.options import Batching
from tfds_seqfeat.batching.survey import Blocks, Sizes, Survey
from tfds_seqfeat.data.sizing import Sizing, round_up
from tfds_seqfeat.data.spec import FieldSpec

EXAMPLE_MASK = "example_mask"
DROPPED = -1
_DEFAULT_BUCKETS, _BATCHES_IN_A_BUCKET = 32, 10
# Under a budget, examples larger than any in a sample go to ceilings that grow by these factors.
_GROWTH = 1.25 ** np.arange(24)
_MOST_ROWS = 1 << 20


class BatchPlan:
    """What both readers need to batch one stream of examples.

    Attributes:
        ceilings: The most that each extent may be in each bucket, as `[buckets, axes]`. It is None
            if there is one bucket, or if `bucket_width` alone decides.
        capacities: How many real examples a full batch of each bucket has.
        rows: How many rows a full batch of each bucket has, filler included.
        sizes: What decides the examples' sizes.
        keyed: Whether examples must be measured, to be bucketed or dropped.
        has_mask: Whether batches can have filler rows.
    """

    def __init__(
        self,
        fields: Sequence[FieldSpec],
        batch_size: int | None,
        options: Batching,
        surveys: Sequence[Survey],
    ) -> None:
        self.fields, self.options, self.surveys = fields, options, surveys
        self.sizes = max(survey.sizes for survey in surveys)
        self.multiple = options.batch_size_multiple or 1
        self.drops = options.remainder == "drop"
        self.axes = Axes(fields, field_options.sizings(fields, options))
        self._check(batch_size)
        self.limits = self.axes.length_limits(options.max_length)
        self.ceilings = self._choose_ceilings(batch_size)
        room = self._room(
            np.zeros((1, len(self.limits))) if self.ceilings is None else self.ceilings
        )
        self.capacities, self.rows = buckets.rows_within(room, batch_size, self.multiple)
        self.bucketed = bool(options.bucket_width and self.axes.outer) or len(self.rows) > 1
        self.keyed = self.bucketed or bool((self.limits < UNBOUNDED).any())
        fills = options.static_shapes or self.multiple > 1 or options.batch_count_multiple
        # Even where remainders are dropped, an example over the budget keeps its batch.
        alone = options.has_budget and self.multiple > 1
        self.has_mask = bool(options.remainder == "pad" or (fills and not self.drops) or alone)
        if self.has_mask and EXAMPLE_MASK in [field.path for field in fields]:
            raise ValueError(
                f"These options add {EXAMPLE_MASK!r}, which the examples have. Rename theirs."
            )

    @property
    def same_samples(self) -> bool:
        """Whether `max_length` keeps the same samples in every pass."""
        limited = set(np.flatnonzero(self.limits < UNBOUNDED).tolist())
        by_length = self.sizes <= Sizes.DRAWN_IMAGES and limited <= set(self.axes.outer)
        return self.sizes.repeat or by_length or not limited

    @property
    def same_buckets(self) -> bool:
        """Whether each sample has the bucket in every pass that the surveys tell."""
        if self.sizes.repeat:
            return True
        # Draws decide the sizes of images, which does not matter where buckets go by length alone.
        options, axes = self.options, self.axes
        by_width = options.bucket_width and (self.ceilings is None or options.static_shapes)
        by_length = bool(by_width and axes.outer) or set(axes.free) <= set(axes.outer)
        by_length = by_length or not self.bucketed
        return by_length and self.sizes is Sizes.DRAWN_IMAGES and self.same_samples

    @property
    def labelling(self) -> str:
        """Describes all that `assign` goes by."""
        ceilings = None if self.ceilings is None else self.ceilings.tolist()
        return f"{ceilings} {self.limits.tolist()} {self.options.bucket_width} {self.axes.sizings}"

    def with_mask(self, batch: Tree, mask: Array) -> Tree:
        """Adds the row mask: to a dict by key, or else last, where Keras takes sample weights."""
        if not self.has_mask:
            return batch
        if isinstance(batch, dict):
            return {**batch, EXAMPLE_MASK: mask}
        return (*batch, mask) if type(batch) is tuple else (batch, mask)

    def kept(self, xp: Backend, extents: Array) -> Array:
        return xp.every(extents <= self.limits)

    def admitted(self, extents: np.ndarray) -> np.ndarray:
        """Applies `max_length` to a survey's extents, which may be worst cases."""
        if self.sizes.repeat:
            return extents[self.kept(numpy_ops, extents)]
        return np.minimum(extents, self.limits)

    def assign(self, xp: Backend, extents: Array) -> Array:
        """Each example's bucket, or `DROPPED`."""
        if self.ceilings is not None:
            bucket = buckets.first_ceiling(xp, extents, self.ceilings)
        elif self.bucketed and self.options.bucket_width:
            lengths = self.axes.longest(xp, extents)
            bucket = buckets.length_bucket(xp, lengths, self.options.bucket_width)
        else:
            bucket = xp.zeros([xp.count(extents)], "int32")
        return xp.where(self.kept(xp, extents), bucket, DROPPED)

    def capacity(self, xp: Backend, bucket: Number) -> Number:
        return _look_up(xp, self.capacities, bucket)

    def batch_rows(self, xp: Backend, examples: Number, bucket: Number) -> Number:
        """The rows of a batch with this many real examples."""
        if self.options.static_shapes or self.options.remainder != "keep":
            return _look_up(xp, self.rows, bucket)
        return round_up(examples, self.multiple)

    def sizings(self, xp: Backend, bucket: Number) -> Sequence[Sizing]:
        if not self.options.static_shapes or self.ceilings is None:
            return self.axes.sizings
        sizings, shapes = list(self.axes.sizings), self.axes.padded(self.ceilings)
        option = "padded_shapes, or else the largest that static_shapes found in one pass,"
        for n in self.axes.free:
            i, axis = self.axes.pairs[n]
            fixed = {**sizings[i].fixed, axis: _look_up(xp, shapes[:, n], bucket)}
            sizings[i] = dataclasses.replace(sizings[i], fixed=fixed, option=option)
        return sizings

    def _check(self, batch_size: int | None) -> None:
        options = self.options
        if batch_size is None and not options.has_budget:
            raise ValueError(f"{options} needs batch_size, max_pixels or max_tokens.")
        if batch_size and (
            batch_size < self.multiple or (batch_size % self.multiple and not options.has_budget)
        ):
            raise ValueError(
                f"batch_size={batch_size} is not a multiple of "
                f"batch_size_multiple={self.multiple}. Use {round_up(batch_size, self.multiple)}."
            )
        shapes = {field.path: field.dims for field in self.fields}
        if options.max_pixels and not any(field.pixel_axes for field in self.fields):
            raise ValueError(
                f"max_pixels needs an image field, but there are {shapes}. Use max_tokens."
            )
        for name in ("max_tokens", "bucket_width", "max_length"):
            if getattr(options, name) is not None and not any(
                field.sequences for field in self.fields
            ):
                raise ValueError(f"{name} needs a sequence, but the fields are {shapes}.")

    def _choose_ceilings(self, batch_size: int | None) -> np.ndarray | None:
        options, axes = self.options, self.axes
        if not axes.free or not (options.has_budget or options.static_shapes or options.buckets):
            return None
        samples, completes = zip(*(survey.sample() for survey in self.surveys), strict=True)
        extents = np.concatenate(samples)
        extents = extents[self.kept(numpy_ops, extents)]
        top = self._top([extents])
        if options.static_shapes and not all(completes):
            what = f"top {self.limits.tolist()}"
            top = self._top(survey.summary(what, (0, 1), self._top) for survey in self.surveys)
            extents = np.vstack([extents, top])
        if options.bucket_width and axes.outer:
            count = 1 + buckets.length_bucket(
                numpy_ops, top[0, axes.outer].max(), options.bucket_width
            )
            ceilings = np.repeat(top, count, 0)
            ceilings[:, axes.outer] = np.arange(1, count + 1)[:, None] * options.bucket_width
        else:
            is_all = all(x or y.small for x, y in zip(completes, self.surveys, strict=True))
            padded = axes.padded(extents if len(extents) else top)
            choices = [
                buckets.choose_ceilings(padded, count, axes.bytes)
                for count in self._bucket_counts(extents, batch_size, is_all)
            ]
            ceilings = min(choices, key=lambda choice: self._batches(padded, choice, batch_size))
        certain = all(completes) and self.sizes.repeat
        if not options.static_shapes and not certain:
            growth = _GROWTH if options.has_budget else _GROWTH[:0]
            grown = np.ceil(np.maximum(ceilings.max(0), 1) * growth[:, None])
            ceilings = np.vstack([ceilings, grown, np.full_like(top, UNBOUNDED)])
        return np.minimum(ceilings, UNBOUNDED).astype(np.int32)

    def _bucket_counts(
        self, extents: np.ndarray, batch_size: int | None, is_all: bool
    ) -> list[int]:
        """Gives the numbers of buckets to try. `is_all` says that the extents are the whole data's.

        Each bucket ends with a short batch, or drops it. So small data gets only as many as it
        fills well, unless more of them give fewer batches by sparing padding.
        """
        if self.options.buckets or not self.options.has_budget:
            return [self.options.buckets or 1]
        if not (is_all or self.drops):
            return [_DEFAULT_BUCKETS]
        rows = np.minimum(np.maximum(self._room(extents), 1), batch_size or np.inf)
        counts = [int(np.clip((1 / rows).sum() // _BATCHES_IN_A_BUCKET, 1, _DEFAULT_BUCKETS))]
        while counts[-1] < _DEFAULT_BUCKETS and not self.drops:
            counts.append(min(2 * counts[-1], _DEFAULT_BUCKETS))
        return counts

    def _batches(self, extents: np.ndarray, ceilings: np.ndarray, batch_size: int | None) -> float:
        """Says how many batches these ceilings make of some examples."""
        capacities, _ = buckets.rows_within(self._room(ceilings), batch_size, self.multiple)
        members = np.bincount(
            buckets.first_ceiling(numpy_ops, extents, ceilings), minlength=len(ceilings)
        )
        return np.ceil(members / capacities).sum()

    def _top(self, blocks: Blocks) -> np.ndarray:
        """The largest kept extents, as one row."""
        top = np.zeros(len(self.limits), np.int32)
        for block in blocks:
            top = np.maximum(top, self.admitted(block).max(0, initial=0))
        return top[None]

    def _room(self, ceilings: np.ndarray) -> np.ndarray:
        """How many rows of each ceiling the budgets allow."""
        room = np.full(len(ceilings), np.inf)
        budgets = (
            (self.options.max_pixels, self.axes.pixels),
            (self.options.max_tokens, self.axes.tokens),
        )
        for budget, cost in budgets:
            if budget:
                costs = cost(ceilings)
                # Empty examples cost nothing; they get the rows of the cheapest that cost anything.
                cheapest = costs[costs > 0].min(initial=budget)
                room = np.minimum(
                    room, np.minimum(budget // np.where(costs, costs, cheapest), _MOST_ROWS)
                )
        return room


def _look_up(xp: Backend, table: np.ndarray, bucket: Number) -> Number:
    """A Python number if all buckets agree, so that shapes stay static."""
    return int(table[0]) if (table == table[0]).all() else xp.take(table.astype(np.int32), bucket)
