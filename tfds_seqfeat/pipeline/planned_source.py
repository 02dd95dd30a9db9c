"""One source of a pipeline, with the stages that its samples pass."""

import dataclasses
import functools
import itertools

import numpy as np

from tfds_seqfeat.batching.survey import Sizes
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data.spec import Schema
from tfds_seqfeat.features.leaves import Leaf
from tfds_seqfeat.pipeline.expansion.example_results import ExampleResults
from tfds_seqfeat.pipeline.expansion.numbering import PlannedExpansion, told_by_headers
from tfds_seqfeat.pipeline.expansion.pool_size import PoolSize
from tfds_seqfeat.steps.step import Stage
from tfds_seqfeat.storage.index import IndexedFiles
from tfds_seqfeat.storage.splits import StoredSplit


@dataclasses.dataclass(frozen=True)
class PlannedSource:
    """One source, and all that happens to its samples before they are mixed and batched.

    Attributes:
        number: Its position in the mixture.
        split: Its files.
        weight: Its share of the samples of an endless mixture.
        leaves: What is parsed from each record.
        with_ids: Whether the last leaf is the examples' `tfds_id`, which records do not hold.
        stored: The schema of what is parsed.
        expansion: How its examples become samples, unless each is one sample.
        stages: The stages that see samples.
        batch_stages: The stages that see a whole batch, which all sources share.
        index: The index by which single elements are fetched, if the reader uses one.
        results: What the first stages made of each example, if they have run ahead. Examples then
            come from here, and those stages are in no other attribute.
        needs_images: If False, images that come through the index are left as references.
        starts_at_once: Whether it is an endless stream of windows from an object store. Those are
            not counted, so that next to nothing is downloaded before the first batch.
        awaits_expansion: Whether a step that has yet to be added will make many samples of each
            example. Until then, `stages` see whole examples.
    """

    number: int
    split: StoredSplit
    weight: float
    leaves: tuple[Leaf, ...]
    with_ids: bool
    stored: Schema
    expansion: PlannedExpansion | None = None
    stages: tuple[Stage, ...] = ()
    index: IndexedFiles | None = None
    batch_stages: tuple[Stage, ...] = ()
    results: ExampleResults | None = None
    needs_images: bool = True
    starts_at_once: bool = False
    awaits_expansion: bool = False

    @property
    def all_stages(self) -> tuple[Stage, ...]:
        """The stages that each sample passes as it is read, up to the forming of batches."""
        return (
            (*self.expansion.before, self.expansion.stage, *self.stages)
            if self.expansion
            else self.stages
        )

    @property
    def pool(self) -> PoolSize | None:
        """The size of the pool that holds its examples while their samples are given, if any."""
        return self.expansion.pool if self.expansion else None

    @property
    def pools_in_graph(self) -> bool:
        return bool(self.pool and self.pool.in_graph)

    @property
    def stages_ahead(self) -> tuple[Stage, ...]:
        """The stages that ran once for each example when the reader was called."""
        return self.results.stages if self.results else ()

    @property
    def picking_stages(self) -> tuple[Stage, ...]:
        """The first stages, if they pick a few elements of whole examples by position."""
        positional = tuple(itertools.takewhile(lambda stage: stage.positional, self.stages))
        last = max((n for n, stage in enumerate(positional, 1) if stage.shortens), default=0)
        return () if self.expansion else positional[:last]

    @functools.cached_property
    def stages_on_references(self) -> tuple[Stage, ...]:
        """The first stages that see samples, if a function among them may leave some images out."""
        stages = tuple(itertools.takewhile(lambda stage: not stage.decodes, self.stages))
        return stages if self.index and any(stage.calls_function for stage in stages) else ()

    @property
    def example_schema(self) -> Schema:
        """The schema of the examples as they come, before `all_stages`."""
        return self.results.schema if self.results else self.stored

    def schema_after(self, stages: tuple[Stage, ...]) -> Schema:
        """Gives the schema of the samples after the first few of `stages`."""
        if stages:
            return stages[-1].schema
        return self.expansion.stage.schema if self.expansion else self.example_schema

    @property
    def schema(self) -> Schema:
        """The schema of the samples that a batch is formed of."""
        return self.schema_after(self.stages)

    @property
    def needs_numpy_painter(self) -> dict[str, str]:
        """The fields that a graph cannot paint at some stage, each with the step that is why."""
        stages = (*self.stages_ahead, *self.all_stages, *self.batch_stages)
        contents = [(f.path, f.content) for stage in stages for f in stage.schema.fields]
        return {
            path: x.needs_numpy_for
            for path, x in contents
            if isinstance(x, Images) and x.needs_numpy_for
        }

    @property
    def calls_function(self) -> bool:
        return any(stage.calls_function for stage in self.all_stages)

    @property
    def random(self) -> bool:
        """Whether any of its stages draws."""
        return any(stage.random for stage in (*self.all_stages, *self.batch_stages))

    @property
    def drops(self) -> list[str]:
        """The names of the steps that can drop examples or samples."""
        return list(dict.fromkeys(stage.drops for stage in self.all_stages if stage.drops))

    @property
    def why_uncounted(self) -> str | None:
        """Says why `size` is not the number of samples that come, if it is not."""
        if self.drops:
            return f"{' and '.join(self.drops)} decides which samples stay"
        if self.expansion and self.expansion.uncounted:
            return "an endless stream does not read a store to count windows"
        if self.expansion and not self.expansion.exact:
            return "a function or a draw decides how many windows an example gives"
        return None

    @functools.cached_property
    def sizes(self) -> Sizes:
        """What decides the sizes of its samples, and so how much of them can be known ahead."""
        if self.calls_function:
            return Sizes.FROM_FUNCTION
        if not told_by_headers(self.all_stages):
            return Sizes.DRAWN
        if any(field.drawn_size for field in self.schema.fields):
            return (
                Sizes.DRAWN
                if self.expansion and self.expansion.stage.random
                else Sizes.DRAWN_IMAGES
            )
        is_clipped = any(stage.random and stage.shortens for stage in self.stages)
        return Sizes.CLIPPED if is_clipped else Sizes.FIXED

    @property
    def size(self) -> int:
        """How many sample numbers it has."""
        return int(self.expansion.starts[-1]) if self.expansion else self.split.size

    def with_stage(self, stage: Stage) -> PlannedSource:
        return dataclasses.replace(self, stages=(*self.stages, stage))

    def fingerprint(self) -> object:
        """Changes whenever the examples may have, as they come to `all_stages`."""
        return self.split.fingerprint(), self.results and self.results.digest

    def shard(self, index: int, count: int) -> range:
        """Gives one of `count` runs of sample numbers, which are as equal as can be."""
        if self.expansion and self.expansion.by_chance:
            return range(*self.expansion.cuts(count)[index : index + 2])
        return range(self.size * index // count, self.size * (index + 1) // count)

    def locate(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives each sample's example, and its number among the samples of that example."""
        if not self.expansion:
            return samples, np.zeros_like(samples)
        examples = self.expansion.starts.searchsorted(samples, "right") - 1
        return examples, samples - self.expansion.starts[examples]

    def examples_of(self, samples: range) -> range:
        """Gives the numbers of the examples that a run of samples comes from."""
        if not self.expansion or not samples:
            return samples
        first, last = self.expansion.starts.searchsorted([samples[0], samples[-1]], "right") - 1
        return range(first, last + 1)


def leading(stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
    """Gives the stages before the first function, which act on many samples at once."""
    return tuple(itertools.takewhile(lambda stage: not stage.calls_function, stages))
