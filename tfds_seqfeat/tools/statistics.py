"""Summarises numeric fields, such as actions that are to be normalised."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from etils import epath

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data.block import Block
from tfds_seqfeat.data.checks import checked_fields
from tfds_seqfeat.data.column import Column
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.data.padding import decode_elements
from tfds_seqfeat.data.paths import select
from tfds_seqfeat.data.spec import FieldSpec, sized_axes
from tfds_seqfeat.pipeline.block_reader import BlockReader, progress
from tfds_seqfeat.pipeline.options import Options, Source
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.pipeline.step_chain import open_sources
from tfds_seqfeat.pipeline.trials import NumpyFunctionRunner
from tfds_seqfeat.roles.rasters import IMAGE
from tfds_seqfeat.storage import cache
from tfds_seqfeat.storage.index import index_of
from tfds_seqfeat.storage.splits import Dataset

NAMES = ("mean", "std", "min", "max", "q01", "q99")
# Quantiles come from a sample of at most this many elements, and this many bytes for each field.
_SAMPLE_ELEMENTS, _SAMPLE_BYTES = 1_000_000, 64 << 20
_LARGE_RECORD_BYTES, _BLOCK_BYTES = 64 << 10, 32 << 20
_VALUES_AT_ONCE = 1 << 20


def statistics(
    source: Dataset | Source,
    *,
    split: str | None = None,
    fields: str | Sequence[str],
    data_dir: epath.PathLike | None = None,
) -> dict[str, dict[str, int | np.ndarray]]:
    """Gives the statistics of numeric fields over all their elements, without decoding an image.

    Of large local `tfrecord` examples it reads only the numbers, through the index. The result is
    computed once for all ranks and kept in the cache, unless a `Source` runs a function.

    >>> found = sf.statistics(scenes, split="train", fields="objects")["objects/box"]
    >>> found["count"], found["mean"].round(2).tolist()
    (2, [0.2, 0.2, 0.4, 0.4])

    Args:
        source: A dataset's name, a builder, a prepared directory, or an `sf.Source`, whose steps
            then run first.
        split: The split, unless the `Source` has one.
        fields: One path or several. All numeric leaves at or below them are summarised.
        data_dir: Where to look for a name.

    Returns:
        For each leaf's path: the `count` of its elements, and the `mean`, `std`, `min`, `max`,
        `q01` and `q99` of each component, as float64 arrays. Axes that vary count as elements. The
        quantiles come from a seeded sample if there are over a million elements, or 64 MB of them.
    """
    chain = open_sources(Options(source, split=split, data_dir=data_dir), NumpyFunctionRunner())
    planned, *others = chain.sources
    if others:
        raise ValueError("statistics takes one source. Call it for each source of a mixture.")
    known, chosen = planned.schema.fields, set()
    for path in checked_fields("statistics fields", fields) or [""]:
        numeric = [
            i for i in select(planned.schema.paths, path, "statistics") if is_numeric(known[i])
        ]
        if not numeric:
            raise ValueError(
                f"statistics: {path!r} holds no numeric leaf. Name some of "
                f"{[field.path for field in known if is_numeric(field)]}."
            )
        chosen.update(numeric)
    summaries = {i: Summary(known[i]) for i in sorted(chosen)}

    @functools.cache
    def read() -> None:
        # With no steps, nothing needs the other leaves.
        kept = range(len(known)) if planned.all_stages else list(summaries)
        leaves = planned.leaves if planned.all_stages else tuple(planned.leaves[i] for i in kept)
        for block in _blocks(dataclasses.replace(planned, leaves=leaves)):
            for i, summary in summaries.items():
                summary.add(block.columns[kept.index(i)])

    def table(index: int) -> np.ndarray:
        read()
        return summaries[index].table()

    key = ("statistics", chain.steps_identity, planned.fingerprint())
    if planned.calls_function:
        return {known[i].path: _named(table(i)) for i in summaries}
    with cache.alone(repr(key)):  # One rank reads all the fields, and the others then find them.
        return {
            known[i].path: _named(
                cache.cached(repr((key, known[i].path)), functools.partial(table, i))
            )
            for i in summaries
        }


def _blocks(source: PlannedSource) -> Iterator[Block]:
    """Yields all samples. Large records are read through the index, which leaves their images."""
    split = source.split
    needs_records = source.expansion or any(stage.decodes for stage in source.stages)
    if not (source.index or needs_records) and split.record_bytes >= _LARGE_RECORD_BYTES:
        index = index_of(split, range(split.size), source.leaves)
        source = dataclasses.replace(source, index=index)
    reader = BlockReader(dataclasses.replace(source, needs_images=False))
    at_once = max(source.size, 1) if source.expansion else split.records_in(_BLOCK_BYTES)
    with progress(f"Statistics of {split.name}", source.size) as bar:
        for start in range(0, source.size, at_once):
            for block in reader.blocks(range(start, min(start + at_once, source.size))):
                yield block
                bar.update(len(block.keys))


def is_numeric(field: FieldSpec) -> bool:
    is_image = isinstance(field.content, Images) or field.role == IMAGE
    return field.dtype.kind in "biuf" and not is_image and 0 not in field.shape


class Summary:
    """Gathers the statistics of one field in bounded memory.

    An element's axes up to its last unknown one count as further elements, and the rest are its
    components.
    """

    def __init__(self, field: FieldSpec) -> None:
        self._field, self._varying = field, sized_axes(field.shape)
        self._shape = tuple(dim or 0 for dim in field.shape[self._varying :])
        width = math.prod(self._shape)
        self.count, self._mean, self._squares = 0, np.zeros(width), np.zeros(width)
        self._least, self._most = np.full(width, np.inf), np.full(width, -np.inf)
        self._room = min(
            max(_SAMPLE_BYTES // (width * field.dtype.itemsize), 100), _SAMPLE_ELEMENTS
        )
        self._sample, self._rng = np.empty((0, width), field.dtype), np.random.default_rng(0)

    def add(self, column: Column) -> None:
        values, shapes = decode_elements(numpy_ops, self._field, column.values)
        if self._varying:
            values = values[Padded(values, (), shapes[:, : self._varying]).pixel_mask()]
        values = values.reshape(-1, len(self._mean))
        at_once = -(-_VALUES_AT_ONCE // len(self._mean))
        for start in range(0, len(values), at_once):
            self._add(values[start : start + at_once])

    def _add(self, values: np.ndarray) -> None:
        self._keep_some(values)
        exact, total = values.astype(np.float64), self.count + len(values)
        with np.errstate(invalid="ignore"):  # Infinities and NaN show in the result.
            mean = exact.mean(0)
            shift = mean - self._mean
            between = shift**2 * self.count * len(values) / total
            self._squares += ((exact - mean) ** 2).sum(0) + between
            self._mean += shift * len(values) / total
        self._least = np.minimum(self._least, exact.min(0))
        self._most = np.maximum(self._most, exact.max(0))
        self.count = total

    def result(self) -> dict[str, int | np.ndarray]:
        return _named(self.table())

    def table(self) -> np.ndarray:
        """Gives a row that repeats the count, and then one for each of `NAMES`."""
        rows = np.full((1 + len(NAMES), len(self._mean)), np.nan)
        rows[0] = self.count
        if self.count:
            with np.errstate(invalid="ignore"):
                quantiles = np.quantile(
                    self._sample[: self.count].astype(np.float64), [0.01, 0.99], 0
                )
            rows[1:] = [
                self._mean,
                np.sqrt(self._squares / self.count),
                self._least,
                self._most,
                *quantiles,
            ]
        return rows.reshape(len(rows), *self._shape)

    def _keep_some(self, values: np.ndarray) -> None:
        """Samples a reservoir: element n takes a random one of n places, if that is kept."""
        numbers = self.count + np.arange(len(values))
        if len(self._sample) < min(numbers[-1] + 1, self._room):
            self._sample = np.resize(
                self._sample, (min(2 * numbers[-1] + 1, self._room), values.shape[1])
            )
        places = np.where(numbers < self._room, numbers, self._rng.integers(numbers + 1))
        self._sample[places[places < self._room]] = values[places < self._room]


def _named(table: np.ndarray) -> dict[str, int | np.ndarray]:
    return {
        "count": int(table.flat[0]),
        **{name: table[n, ...].copy() for n, name in enumerate(NAMES, 1)},
    }
