"""Puts a `Plan` into words."""

from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.packing import PackPlan
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.pipeline.expansion.pool_size import PoolSize
from tfds_seqfeat.pipeline.plan import Decoding, Engine, Plan, Shuffling
from tfds_seqfeat.pipeline.planned_source import PlannedSource


class Explanation:
    """What `sf.explain` gives. Print it.

    Attributes:
        batches: The number of batches of one iteration, or None if it is unknown.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, self.batches = plan, plan.batches

    def __repr__(self) -> str:
        plan = self._plan
        sections = {"reader": _of_reader(plan)}
        for source in plan.sources:
            sections[f"source {source.number}: {source.split.name}"] = _of_source(plan, source)
        sections["batches"] = _of_batches(plan)
        fields = zip(plan.schema.fields, plan.decoding, strict=True)
        sections["fields"] = [(field.path, _of_field(field, how)) for field, how in fields]
        lines = []
        for title, rows in sections.items():
            width = max(len(name) for name, _ in rows)
            lines += [title, *(f"  {name:{width}}  {text}" for name, text in rows)]
        return "\n".join(lines)


def _of_reader(plan: Plan) -> list[tuple[str, str]]:
    rows = [("runs as", plan.engine.value), ("shared out by", plan.sharing.value)]
    if plan.shard[1] > 1:
        rows.append(("shard", f"{plan.shard[0]} of {plan.shard[1]}"))
    if plan.engine is Engine.NUMPY:
        rows.append(("worker processes", plan.worker_sharing.value))
    return rows


def _of_source(plan: Plan, source: PlannedSource) -> list[tuple[str, str]]:
    route, split = plan.route(source), source.split
    shuffling = route.shuffling.value
    if route.shuffling is Shuffling.POOL and source.pool:
        shuffling += _of_pool(plan, source, source.pool)
    samples = (
        f"unknown: {source.why_uncounted}" if source.why_uncounted else f"{len(route.samples):,}"
    )
    steps = [f"{stage.name}, once for each example" for stage in source.stages_ahead if stage.name]
    steps += [stage.name for stage in source.all_stages if stage.name]
    steps += [f"{stage.name}, on each batch" for stage in source.batch_stages]
    steps += [plan.last_function[0].identity()] if plan.last_function else []
    handed_over = {} if plan.engine is Engine.NUMPY else source.needs_numpy_painter
    rows = [
        ("stored", f"{split.size:,} examples in {len(split.files):,} {split.file_format} files"),
        ("fetched", route.fetching.value),
        ("shuffled", shuffling),
        *(("step", name) for name in steps),
        *(("NumPy painter", f"{path}, for {step}") for path, step in handed_over.items()),
        ("samples an epoch", samples),
    ]
    return [*rows, ("weight", f"{source.weight:.3g}")] if len(plan.sources) > 1 else rows


def _of_pool(plan: Plan, source: PlannedSource, size: PoolSize) -> str:
    examples = min(size.examples, len(source.examples_of(plan.route(source).samples)))
    if size.in_graph:
        return f" in memory, {examples:,} at a time"
    if plan.shuffle is not True:
        return f" on disk, which grows to {size.samples:,} samples or {size.bytes / 1e9:.3g} GB"
    examples = min(examples, max(size.bytes // source.split.record_bytes, 1))
    return (
        f" on disk, which grows to {size.bytes / 1e9:.3g} GB at most: {examples:,} examples at a "
        f"time, going by their records"
    )


def _of_batches(plan: Plan) -> list[tuple[str, str]]:
    batching, length = plan.batching, plan.length
    count = f"unknown: {length.why_unknown}" if length.batches is None else f"{length.batches:,}"
    if length.steadying:
        groups = "rows" if isinstance(batching, PackPlan) else "batches"
        count += f", kept steady by splitting a few {groups}"
    if isinstance(batching, BatchPlan):
        least, most = batching.capacities.min(), batching.capacities.max()
        size = f"{least:,} samples" if least == most else f"{least:,} to {most:,} samples"
    else:
        size = f"{plan.batch_size} packed rows" if batching else "one sample, with no batch axis"
    return [("size", size), ("grouped", plan.grouping.value), ("an epoch", count)]


def _of_field(field: FieldSpec, decoding: Decoding) -> str:
    role = repr(field.role).strip("'")
    return f"{field.dtype}{list(field.dims)}, {role}, {decoding.value}"
