"""Padding with a value other than 0, and leaving the outer padding out."""

import numpy as np

import tfds_seqfeat as sf
from benchmarks.machine import CORES
from benchmarks.plain.comparisons import Comparison

VALUE = 114


def padding_value(case):
    """Compares each reader with itself."""
    readers = {
        "`sf.load`": (case.builder("ours"), sf.load, {}),
        "`load_numpy`": (case.builder("ours", "array_record"), sf.load_numpy, {"workers": CORES}),
    }
    for label, (builder, load, options) in readers.items():
        batching = sf.Batching(padding_values=VALUE)
        filled = case.reader(builder, load, batching=batching, **options)
        ours = case.stream(f"{label}, padding with {VALUE}", filled)
        peer = case.stream("padding with 0", case.reader(builder, load, **options))
        _check_only_the_padding_differs(*(next(iter(side.read(1)))["x"] for side in (ours, peer)))
        yield Comparison("padding", ours, peer)


def ragged(case):
    """Compares `sf.load` without the padding of sequences to stock's padded batches."""
    read = case.reader(case.builder("ours"), batching=sf.Batching(ragged="x"))
    ours = case.stream("`sf.load`, ragged", read)
    flat, padded = (next(iter(side.read(1)))["x"] for side in (ours, case.ours))
    if not np.array_equal(flat.values, np.asarray(padded.values)[np.asarray(padded.mask())]):
        raise AssertionError("The batch does not hold the padded one's real elements.")
    yield Comparison(case.table, ours, case.stock)


def _check_only_the_padding_differs(filled, plain):
    is_real = np.asarray(plain.pixel_mask())[..., None]
    if not np.array_equal(filled.values, np.where(is_real, plain.values, VALUE)):
        raise AssertionError(f"The batch is not the plain one, padded with {VALUE}.")
