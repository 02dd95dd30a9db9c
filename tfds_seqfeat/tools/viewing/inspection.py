"""Reads a dataset's headers, and predicts how much of each kind of batch is real."""

import dataclasses
import math

import numpy as np
import tqdm
from etils import epath

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.batching.axes import Axes
from tfds_seqfeat.batching.batch_plan import BatchPlan
from tfds_seqfeat.batching.options import Batching, Packing
from tfds_seqfeat.batching.packing import PackPlan
from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.codecs.images import Images
from tfds_seqfeat.data.checks import whole_number
from tfds_seqfeat.data.column import Column, lengths_of, parts
from tfds_seqfeat.data.padding import measure
from tfds_seqfeat.data.role import DATA
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.pipeline.batch_planning import batch_plan, pack_plan
from tfds_seqfeat.pipeline.block_reader import BlockReader
from tfds_seqfeat.pipeline.options import Options
from tfds_seqfeat.pipeline.planned_source import PlannedSource
from tfds_seqfeat.pipeline.planning import make_plan
from tfds_seqfeat.pipeline.stored_schema import schema_of
from tfds_seqfeat.pipeline.trials import NumpyFunctionRunner
from tfds_seqfeat.roles.boxes import Box
from tfds_seqfeat.roles.signs import suspects
from tfds_seqfeat.storage.splits import Dataset
from tfds_seqfeat.tools.statistics import Summary, is_numeric
from tfds_seqfeat.tools.viewing.report import FieldReport, Prediction, Report, Spread

_PATCH, _FEWEST_TOKENS, _MOST_BUCKETS, _MOST_PIXELS = 16, 2048, 32, 100_000_000


def inspect(
    source: Dataset,
    *,
    split: str = "train",
    data_dir: epath.PathLike | None = None,
    batch_size: int = 32,
    progress: bool = True,
) -> Report:
    """Reports each field's role, sizes, encodings, bytes and statistics, and padding's cost.

    Print the result, read its members, or call its `to_json()`.

    >>> report = sf.inspect(clips, batch_size=4, progress=False)
    >>> report.examples, report.fields["frames"].lengths[0].zeros
    (12, 1)
    >>> report.suggestion.startswith("batching=sf.Batching(")
    True

    Args:
        source: A dataset's name, a builder or a prepared directory.
        split: The split. Every record of it is read, so give a slice of a huge one.
        data_dir: Where to look for a name.
        batch_size: The batch size for which padding is predicted.
        progress: Whether to show a progress bar.
    """
    planned, *others = make_plan(Options(source, split=split, data_dir=data_dir)).sources
    if others or not planned.split.size:
        raise ValueError(f"inspect takes one dataset with at least one example in {split!r}.")
    # A custom connector that decodes to a dict has no shape to report.
    planned = dataclasses.replace(
        planned, leaves=tuple(leaf for leaf in planned.leaves if not leaf.field.opaque)
    )
    batch_size = whole_number("batch_size", batch_size)
    scan = _Scan(planned, progress)
    axes = _batch_plan(planned, batch_size, Batching()).axes
    has_images = any(field.pixel_axes for field in axes.fields)
    real = sum(scan.pixels.values()) if has_images else scan.bytes
    cost = Axes.pixels if has_images else Axes.bytes

    def predict(size: int | None, options: Batching) -> Prediction:
        plan = _batch_plan(planned, size, options)
        buckets, batches, total = plan.assign(numpy_ops, scan.extents), 0, 0.0
        for bucket in np.unique(buckets):
            members = scan.extents[buckets == bucket]
            starts = np.arange(0, len(members), plan.capacity(numpy_ops, bucket))
            rows = np.diff(starts, append=len(members))
            batches += len(starts)
            total += rows @ cost(plan.axes, np.maximum.reduceat(members, starts))
        return Prediction(_arguments(size, options), batches, real / total if total else 1.0)

    predictions = {"plain": predict(batch_size, Batching())}
    if scan.extents.any():
        buckets = min(max(len(scan.extents) // (2 * batch_size), 2), _MOST_BUCKETS)
        predictions["buckets"] = predict(batch_size, Batching(buckets=buckets))
        name, costs = ("max_pixels", axes.pixels) if has_images else ("max_tokens", axes.tokens)
        each = costs(scan.extents)
        if each.any():
            typical = min(each.mean() * min(batch_size, len(each)), _MOST_PIXELS)
            budget = _round_up(max(typical, each.max()))
            predictions["budget"] = predict(None, Batching(buckets=buckets, **{name: budget}))  # type: ignore[arg-type]
    suggestion = list(predictions.values())[-1].arguments
    if scan.patches:
        predictions["packing"] = _predict_packing(planned, scan, batch_size)
    unit = "pixels" if has_images else "bytes"
    return Report(
        planned.split.name,
        str(split),
        len(scan.extents),
        scan.fields,
        unit,
        predictions,
        suggestion,
    )


def _batch_plan(planned: PlannedSource, batch_size: int | None, options: Batching) -> BatchPlan:
    return batch_plan(
        batch_size, options, [planned], schema_of(planned.leaves), NumpyFunctionRunner(), ""
    )


class _Scan:
    """One pass over all records.

    Attributes:
        pixels: each image field's real pixels.
        bytes: all real decoded bytes.
        patches: for each image field, the patches that each example needs.
    """

    def __init__(self, planned: PlannedSource, progress: bool) -> None:
        fields = schema_of(planned.leaves).fields
        self.fields = {
            f.path: FieldReport(
                "string" if f.dtype.kind == "O" else f.dtype.name,
                f.dims,
                [Spread() for _ in f.levels],
                [Spread() for _ in range(f.sized)],
                role=repr(f.role),
            )
            for f in fields
        }
        for suspect in suspects(fields):
            guess = "boxes" if isinstance(suspect.role, Box) else repr(suspect.role)
            likely = "no role fits" if suspect.role == DATA else f"perhaps {guess}"
            self.fields[suspect.path].doubt = f"it {suspect.sign} ({likely})"
        self.pixels: dict[str, int] = {}
        self.bytes = 0
        summaries = {i: Summary(field) for i, field in enumerate(fields) if is_numeric(field)}
        packers = {
            field.path: PackPlan(fields, Packing(field.path, patch_size=_PATCH, tokens=1))
            for field in fields
            if isinstance(field.content, Images)
        }
        extents, patches = [], []
        with tqdm.tqdm(
            total=planned.split.size,
            desc="Reading headers",
            unit=" examples",
            disable=not progress,
            leave=False,
        ) as bar:
            for block in BlockReader(planned).blocks(range(planned.split.size)):
                extents.append(measure(numpy_ops, fields, block))
                patches.append(
                    [packer.patches(numpy_ops, block.columns) for packer in packers.values()]
                )
                for field, column in zip(fields, block.columns, strict=True):
                    self._add(field, column)
                for i, summary in summaries.items():
                    summary.add(block.columns[i])
                bar.update(len(block.keys))
        for i, summary in summaries.items():
            found = summary.result().items() if summary.count else ()
            self.fields[fields[i].path].statistics = {
                name: np.asarray(x).tolist() for name, x in found
            }
        self.extents = np.concatenate(extents)
        self.patches = {
            path: np.concatenate([block[i] for block in patches]) for i, path in enumerate(packers)
        }

    def _add(self, field: FieldSpec, column: Column) -> None:
        report = self.fields[field.path]
        for spread, splits in zip(report.lengths, column.splits, strict=True):
            spread.add(lengths_of(splits))
        sizes = np.zeros((column.elements(numpy_ops), 0), np.int64)
        if field.sized:
            sizes = field.content.open(numpy_ops, column).sizes[:, : field.sized].astype(np.int64)
        for spread, along in zip(report.sizes, sizes.T, strict=True):
            spread.add(along)
        rest = math.prod(dim or 0 for dim in field.shape[field.sized :])
        self.bytes += int(sizes.prod(1).sum()) * rest * field.dtype.itemsize
        if field.pixel_axes:
            self.pixels[field.path] = self.pixels.get(field.path, 0) + int(
                sizes[:, :2].prod(1).sum()
            )
            for name in map(_encoding, column.values):
                report.encodings[name] = report.encodings.get(name, 0) + 1
        for part in parts(column.values):
            report.bytes += sum(map(len, part.flat)) if part.dtype.kind == "O" else part.nbytes


def _predict_packing(planned: PlannedSource, scan: _Scan, batch_size: int) -> Prediction:
    """For the field with the most pixels, whose share alone this gives."""
    path = max(scan.patches, key=lambda path: scan.pixels[path])
    patches = scan.patches[path]
    tokens = max(1 << int(patches.max() - 1).bit_length(), _FEWEST_TOKENS)
    options = Packing(path, patch_size=_PATCH, tokens=tokens)
    plan = pack_plan(options, [planned], schema_of(planned.leaves), NumpyFunctionRunner(), "")
    blocks = (patches[start : start + plan.block] for start in range(0, len(patches), plan.block))
    rows = sum(len(plan.arrange(numpy_ops, needs)[1]) - 1 for needs in blocks)
    size = max(round(batch_size * rows / len(patches)), 1)
    return Prediction(
        _arguments(size, options), -(-rows // size), scan.pixels[path] / (rows * tokens * _PATCH**2)
    )


def _encoding(data: bytes) -> str:
    if data.startswith(fmt.MAGIC):
        return "jpeg" if data[fmt.HEADER.size :].startswith(fmt.JPEG_MAGIC) else "zstd"
    if data.startswith(fmt.JPEG_MAGIC):
        return "jpeg"
    return "png" if data.startswith(fmt.PNG_MAGIC) else "other"


def _arguments(batch_size: int | None, options: Batching | Packing) -> str:
    parts = [f"batch_size={batch_size}"] if batch_size else []
    return ", ".join(parts if options == Batching() else [*parts, f"batching=sf.{options!r}"])


def _round_up(number: float) -> int:
    """To two significant digits."""
    step = 10 ** max(len(str(int(number))) - 2, 0)
    return math.ceil(number / step) * step
