"""The arguments of `load` and `load_numpy`, checked and resolved."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
import tree

from tfds_seqfeat.columns import ops_np
from tfds_seqfeat.columns.assemble import assemble, first_row
from tfds_seqfeat.columns.column import Column, Ops
from tfds_seqfeat.columns.edits import whole_number
from tfds_seqfeat.columns.fields import Field
from tfds_seqfeat.columns.leaves import Leaf
from tfds_seqfeat.plan import counts, examples, schema
from tfds_seqfeat.plan.batch_plan import BatchPlan
from tfds_seqfeat.plan.options import Batching, Packing
from tfds_seqfeat.plan.packing import PackPlan
from tfds_seqfeat.plan.survey import StoredSurvey, Survey
from tfds_seqfeat.sources.parse_np import Parser
from tfds_seqfeat.sources.record_layout import TFDS_ID
from tfds_seqfeat.sources.source import Source, open_source


@dataclasses.dataclass(frozen=True)
class Request:
    """`sf.load` documents the members. `shuffle` is True, False or a number of examples."""

    sources: Sequence[Source]
    weights: Sequence[float]
    leaves: Sequence[Leaf]
    batch_size: int | None
    batching: Batching | Packing | None
    shuffle: bool | int
    reshuffle: bool
    seed: int | None
    epochs: int | None
    shard: tuple[int, int]
    transform: Callable[[Any], Any] | None
    supervised_keys: Any
    with_ids: bool
    read_config: Any

    @property
    def decodes_first(self) -> bool:
        """Whether shapes are known only once each example is decoded."""
        return self.transform is not None or not all(leaf.field for leaf in self.leaves)

    @property
    def endless_mixture(self) -> bool:
        """Each source then repeats by itself, so that the weights hold for ever."""
        return self.epochs is None and len(self.sources) > 1

    @property
    def has_random_clip(self) -> bool:
        return any(clip.start == "random" for leaf in self.leaves for _, clip in leaf.clips)

    @property
    def block(self) -> int:
        return min(source.block for source in self.sources)

    def signature(self) -> str:
        """Equal for requests whose batches hold the same examples, given the same seed."""
        files = [[(file.skip, file.take) for file in source.files] for source in self.sources]
        edits = [(leaf.path, leaf.clips, leaf.resize) for leaf in self.leaves]
        options = (self.weights, self.batch_size, self.batching, bool(self.shuffle), self.shard)
        return hashlib.sha256(repr((files, edits, options)).encode()).hexdigest()[:16]

    def single_pass(self, shard: tuple[int, int]) -> Request:
        """The same examples once, in file order and unbatched."""
        return dataclasses.replace(
            self, batch_size=None, batching=None, shuffle=False, seed=0, epochs=1, shard=shard
        )

    def batch_plan(
        self, fields: Sequence[Field] | None = None, survey: Survey | None = None
    ) -> BatchPlan:
        """For stored fields, or for the fields and survey of decoded examples."""
        assert isinstance(self.batching, Batching)
        if fields is not None and survey is not None:
            return BatchPlan(fields, self.batch_size, self.batching, [survey])
        surveys = self._surveys(functools.partial(schema.measure, ops_np, self.leaves), "extents")
        return BatchPlan(schema.fields_of(self.leaves), self.batch_size, self.batching, surveys)

    def pack_plan(self) -> tuple[PackPlan, int]:
        """The plan, and how many examples to pack at once."""
        assert isinstance(self.batching, Packing)
        plan = PackPlan(self.leaves, self.batching)

        def patches(columns: list[Column]) -> np.ndarray:
            draws = np.zeros(columns[0].examples(ops_np), np.int32)
            return plan.patches(ops_np, schema.clip_columns(ops_np, self.leaves, columns, draws))

        return plan, plan.block(
            self._surveys(patches, f"{plan.options.field} {plan.options.patch_size}")
        )

    def examples_in(self, shard_index: int) -> int:
        return sum(len(source.shard_range(shard_index, self.shard[1])) for source in self.sources)

    def pass_length(self, plan: BatchPlan) -> counts.PassLength:
        if self.endless_mixture:
            return counts.PassLength(None, all_full=True)
        length = counts.pass_length(plan, self.shard, self.examples_in)
        if self.epochs is None and length.batches == 0:
            raise ValueError(
                f"epochs=None would never give a batch: {plan.options} leaves none of this shard's "
                f"{self.examples_in(self.shard[0])} examples. Use smaller batches or fewer shards."
            )
        return length

    def example(self, xp: Ops, columns: Sequence[Column]) -> Any:
        """Decodes columns that hold one example."""
        decoded = [assemble(xp, *pair, 1) for pair in zip(self.leaves, columns, strict=True)]
        return schema.nest(self.leaves, first_row(xp, decoded))

    def batch(
        self, xp: Ops, plan: BatchPlan, columns: Sequence[Column], bucket: Any, real: Any = None
    ) -> Any:
        """Decodes and pads columns. `real` is their number of examples, if it is static."""
        real = columns[0].examples(xp) if real is None else real
        rows = plan.batch_rows(xp, real, bucket)
        parts = zip(self.leaves, columns, plan.sizings(xp, bucket), strict=True)
        decoded = [assemble(xp, leaf, column, rows, sizing) for leaf, column, sizing in parts]
        mask = xp.arange(rows) < real if plan.has_mask else None
        return self.deliver(schema.nest(self.leaves, decoded), mask)

    def deliver(self, batch: Any, mask: Any = None) -> Any:
        """What the user gets: the supervised tuple if asked for, with the row mask if any."""
        if self.supervised_keys:
            batch = tree.map_structure(batch.__getitem__, self.supervised_keys)
        return batch if mask is None else examples.with_mask(batch, mask)

    def blank(self, plan: BatchPlan, structure: Any, leaves: list[Any], mask: np.ndarray) -> Any:
        """Delivers a batch from `counts`. Only decoded examples have their own `structure`."""
        nested = self.decodes_first
        batch = tree.unflatten_as(structure, leaves) if nested else schema.nest(self.leaves, leaves)
        return self.deliver(batch, mask if plan.has_mask else None)

    def _surveys(self, measure: Callable[[list[Column]], np.ndarray], what: str) -> list[Survey]:
        parser = Parser(self.leaves, self.with_ids)

        def from_records(records: list[bytes]) -> np.ndarray:
            columns = parser.parse(records, [b""] * len(records) if self.with_ids else None)
            return measure(schema.clip_columns(ops_np, self.leaves, columns, None))

        key = repr([what, *((leaf.field, leaf.clips, leaf.resize) for leaf in self.leaves)])
        return [StoredSurvey(source, from_records, key) for source in self.sources]


def resolve(
    source: Any,
    *,
    split: Any,
    data_dir: Any = None,
    batch_size: int | None = None,
    batching: Batching | Packing | None = None,
    shuffle: bool | int = False,
    seed: int | None = None,
    epochs: int | None = 1,
    shard: tuple[int, int] | None = None,
    clip: Any = None,
    resize: Any = None,
    transform: Callable[[Any], Any] | None = None,
    decoders: Any = None,
    as_supervised: bool = False,
    read_config: Any = None,
) -> Request:
    if isinstance(source, list | tuple | set):
        raise TypeError("To mix sources, give {source: weight}, not a list.")
    mixture = source if isinstance(source, Mapping) else {source: 1}
    if not mixture or not all(
        isinstance(w, numbers.Real) and 0 < float(w) < math.inf for w in mixture.values()
    ):
        raise ValueError(f"A mixture needs a positive weight for each source, but is {mixture!r}.")
    sources = [open_source(one, split, data_dir, read_config) for one in mixture]
    leaves = schema.leaves_of(sources, decoders, clip, resize)
    supervised_keys = _supervised_keys(sources[0], leaves) if as_supervised else None
    if supervised_keys and transform is None:
        needed = {*tree.flatten(supervised_keys), getattr(batching, "field", "").partition("/")[0]}
        leaves = [leaf for leaf in leaves if leaf.keys[0] in needed]
    with_ids = bool(getattr(read_config, "add_tfds_id", False))
    if with_ids:
        leaves.append(Leaf(TFDS_ID, tfds.features.Text()))
    seed = getattr(read_config, "shuffle_seed", None) if seed is None else seed
    epochs = None if getattr(read_config, "repeat_filenames", False) else epochs
    request = Request(
        sources,
        [weight / sum(mixture.values()) for weight in mixture.values()],
        leaves,
        *checked_batching(batch_size, batching),
        shuffle
        if isinstance(shuffle, bool)
        else whole_number("shuffle, unless True or False,", shuffle, 0),
        getattr(read_config, "shuffle_reshuffle_each_iteration", None) is not False,
        None if seed is None else whole_number("seed", seed, 0),
        None if epochs is None else whole_number("epochs, unless None,", epochs),
        _shard(shard, getattr(read_config, "input_context", None)),
        transform,
        supervised_keys,
        with_ids,
        read_config,
    )
    if isinstance(batching, Packing) and request.decodes_first:
        raise ValueError(
            "sf.Packing packs images before they are decoded, so it takes no transform or custom "
            "decoder. Use resize and clip, or map over the packed batches."
        )
    return request


def checked_batching(
    batch_size: Any, batching: Any
) -> tuple[int | None, Batching | Packing | None]:
    if not isinstance(batching, Batching | Packing | None):
        raise TypeError(f"batching must be sf.Batching(...) or sf.Packing(...), not {batching!r}.")
    if batch_size is not None:
        return whole_number("batch_size", batch_size), batching or Batching()
    if isinstance(batching, Packing):
        raise ValueError(f"{batching} needs batch_size, the number of rows in a batch.")
    return None, batching


def _shard(shard: Any, context: Any) -> tuple[int, int]:
    if context is not None:
        if shard is not None:
            raise ValueError(f"shard={shard} and read_config.input_context both shard. Give one.")
        shard = (context.input_pipeline_id, context.num_input_pipelines)
    if shard is None:
        return 0, 1
    if not isinstance(shard, tuple | list) or len(shard) != 2 or not shard[0] < shard[1]:
        raise ValueError(f"shard must be (index, count) with 0 <= index < count, but is {shard!r}.")
    return whole_number("The shard index", shard[0], 0), whole_number("The shard count", shard[1])


def _supervised_keys(source: Source, leaves: Sequence[Leaf]) -> Any:
    if not source.supervised_keys:
        raise ValueError(f"as_supervised=True, but {source.name} declares no supervised_keys.")
    if missing := set(tree.flatten(source.supervised_keys)) - {leaf.keys[0] for leaf in leaves}:
        raise ValueError(f"as_supervised=True needs {sorted(missing)}, which decoders leaves out.")
    return source.supervised_keys
