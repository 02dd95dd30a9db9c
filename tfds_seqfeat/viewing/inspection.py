"""Reads a dataset's headers, and predicts how much of each kind of batch is real."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
import tqdm
import tree

from tfds_seqfeat.codecs import format as fmt
from tfds_seqfeat.columns import ops_np
from tfds_seqfeat.columns.assemble import element_sizes
from tfds_seqfeat.columns.column import Column, lengths_of
from tfds_seqfeat.columns.leaves import Leaf
from tfds_seqfeat.plan import schema
from tfds_seqfeat.plan.axes import Axes
from tfds_seqfeat.plan.options import Batching, Packing
from tfds_seqfeat.plan.packing import PackPlan
from tfds_seqfeat.plan.request import Request, resolve
from tfds_seqfeat.sources.parse_np import Parser
from tfds_seqfeat.sources.records import Records
from tfds_seqfeat.viewing.report import FieldReport, Prediction, Report, Spread

_PATCH, _FEWEST_TOKENS, _MOST_BUCKETS, _MOST_PIXELS = 16, 2048, 32, 100_000_000


def inspect(
    source: Any,
    *,
    split: Any = "train",
    data_dir: Any = None,
    batch_size: int = 32,
    progress: bool = True,
) -> Report:
    """Each field's lengths, sizes, encodings and bytes, and what padding costs, from headers.

    Print the result, read its members, or call its `to_json()`.

    >>> report = sf.inspect(clips, batch_size=4, progress=False)
    >>> report.examples, report.fields["frames"].lengths[0].zeros
    (12, 1)
    >>> report.suggestion.startswith("batching=sf.Batching(")
    True
    """
    request = resolve(source, split=split, data_dir=data_dir, batch_size=batch_size)
    if len(request.sources) > 1 or not request.sources[0].size:
        raise ValueError(f"inspect takes one dataset with at least one example in {split!r}.")
    # A custom connector that decodes to a dict has no shape to report.
    request = dataclasses.replace(request, leaves=[leaf for leaf in request.leaves if leaf.field])
    scan = _Scan(request, progress)
    axes = request.batch_plan().axes
    has_images = any(field.pixel_axes for field in axes.fields)
    real = sum(scan.pixels.values()) if has_images else scan.bytes
    cost = Axes.pixels if has_images else Axes.bytes

    def predict(size: int | None, options: Batching) -> Prediction:
        plan = dataclasses.replace(request, batch_size=size, batching=options).batch_plan()
        buckets, batches, total = plan.assign(ops_np, scan.extents), 0, 0.0
        for bucket in np.unique(buckets):
            members = scan.extents[buckets == bucket]
            starts = np.arange(0, len(members), plan.window(ops_np, bucket))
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
        predictions["packing"] = _predict_packing(request, scan, batch_size)
    unit = "pixels" if has_images else "bytes"
    return Report(
        request.sources[0].name,
        str(split),
        len(scan.extents),
        scan.fields,
        unit,
        predictions,
        suggestion,
    )


class _Scan:
    """One pass over all records.

    Attributes:
        pixels: each image field's real pixels.
        bytes: all real decoded bytes.
        patches: for each image field, the patches that each example needs.
    """

    def __init__(self, request: Request, progress: bool) -> None:
        leaves, source = request.leaves, request.sources[0]
        self.fields = {
            f.path: FieldReport(
                "string" if f.dtype.kind == "O" else f.dtype.name,
                f.dims,
                [Spread() for _ in f.levels],
                [Spread() for _ in range(f.sized)],
            )
            for f in schema.fields_of(leaves)
        }
        self.pixels: dict[str, int] = {}
        self.bytes = 0
        packers = {
            leaf.path: PackPlan(leaves, Packing(leaf.path, patch_size=_PATCH, tokens=1))
            for leaf in leaves
            if leaf.image
        }
        records, parser = Records(source), Parser(leaves, with_ids=False)
        extents, patches = [], []
        with tqdm.tqdm(
            total=source.size,
            desc="Reading headers",
            unit=" examples",
            disable=not progress,
            leave=False,
        ) as bar:
            for start in range(0, source.size, source.block):
                block = range(source.size)[start : start + source.block]
                columns = parser.parse(records.read(block))
                extents.append(schema.measure(ops_np, leaves, columns))
                patches.append([packer.patches(ops_np, columns) for packer in packers.values()])
                for leaf, column in zip(leaves, columns, strict=True):
                    self._add(leaf, column)
                bar.update(len(block))
        self.extents = np.concatenate(extents)
        self.patches = {
            path: np.concatenate([block[i] for block in patches]) for i, path in enumerate(packers)
        }

    def _add(self, leaf: Leaf, column: Column) -> None:
        report, field = self.fields[leaf.path], leaf.field
        assert field
        for spread, splits in zip(report.lengths, column.splits, strict=True):
            spread.add(lengths_of(splits))
        sizes = np.zeros((column.elements(ops_np), 0), np.int64)
        if field.sized:
            sizes = element_sizes(ops_np, leaf, column)[:, : field.sized].astype(np.int64)
        for spread, along in zip(report.sizes, sizes.T, strict=True):
            spread.add(along)
        rest = math.prod(dim or 0 for dim in field.shape[field.sized :])
        self.bytes += int(sizes.prod(1).sum()) * rest * field.dtype.itemsize
        if field.pixel_axes:
            self.pixels[leaf.path] = self.pixels.get(leaf.path, 0) + int(sizes[:, :2].prod(1).sum())
            for name in map(_encoding, column.values):
                report.encodings[name] = report.encodings.get(name, 0) + 1
        for part in tree.flatten(column.values):
            report.bytes += sum(map(len, part.flat)) if part.dtype.kind == "O" else part.nbytes


def _predict_packing(request: Request, scan: _Scan, batch_size: int) -> Prediction:
    """For the field with the most pixels, whose share alone this gives."""
    path = max(scan.patches, key=lambda path: scan.pixels[path])
    patches = scan.patches[path]
    tokens = max(1 << int(patches.max() - 1).bit_length(), _FEWEST_TOKENS)
    options = Packing(path, patch_size=_PATCH, tokens=tokens)
    plan, block = dataclasses.replace(request, batching=options).pack_plan()
    blocks = (patches[start : start + block] for start in range(0, len(patches), block))
    rows = sum(len(plan.arrange(ops_np, needs)[1]) - 1 for needs in blocks)
    size = max(round(batch_size * rows / len(patches)), 1)
    return Prediction(
        _arguments(size, options), -(-rows // size), scan.pixels[path] / (rows * tokens * _PATCH**2)
    )


def _encoding(data: bytes) -> str:
    if data.startswith(fmt.MAGIC):
        return "jpeg" if data[fmt.HEADER.size :].startswith(fmt.JPEG_MAGIC) else "zstd"
    return (
        "jpeg"
        if data.startswith(fmt.JPEG_MAGIC)
        else "png"
        if data.startswith(fmt.PNG_MAGIC)
        else "other"
    )


def _arguments(batch_size: int | None, options: Batching | Packing) -> str:
    parts = [f"batch_size={batch_size}"] if batch_size else []
    return ", ".join(parts if options == Batching() else [*parts, f"batching=sf.{options!r}"])


def _round_up(number: float) -> int:
    """To two significant digits."""
    step = 10 ** max(len(str(int(number))) - 2, 0)
    return math.ceil(number / step) * step
