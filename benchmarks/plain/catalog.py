"""The measures by name, and the workloads on which each one runs."""

import dataclasses
from collections.abc import Callable

from benchmarks import options
from benchmarks.plain import (
    batching,
    budgets,
    building,
    commands,
    numpy_reading,
    padding,
    processes,
    reading,
    start_up,
    steps,
)
from benchmarks.workloads import Workloads

MAIN, UNTUNED = Workloads.MAIN, Workloads.UNTUNED
TUNED_ARRAYS = ("frames", "masks", "crops", "grids")
CACHED = ("frames", "masks", "grids", "integers")
SMALL_AND_LARGE = ("icons", "frames_4k")
SMALL_AND_LARGE_CLIPS = ("thumbnails", "frames_4k")


@dataclasses.dataclass(frozen=True)
class Measure:
    """A function of a `Case`, with its workloads in the usual run and those that `--wide` adds."""

    run: Callable
    usual: tuple = ()
    wide: tuple = ()


MEASURES = {
    measure.run.__name__: measure
    for measure in [
        Measure(reading.load, (*MAIN, "icons"), UNTUNED),
        Measure(reading.stock_png, ("frames", "crops"), ("masks", "grids", "glyphs")),
        Measure(budgets.budget, ("crops",), ("masks",)),
        Measure(padding.padding_value, TUNED_ARRAYS, ("glyphs", "jpeg")),
        Measure(padding.ragged, ("masks", "crops"), ("frames", "grids")),
        Measure(start_up.short_epoch, ("grids",), MAIN),
        Measure(start_up.first_batch, ("leaves_200",)),
        Measure(
            numpy_reading.load_numpy,
            (*TUNED_ARRAYS, *SMALL_AND_LARGE),
            ("jpeg", "thumbnails", "long_clip", "depth", "noise", "odd_widths"),
        ),
        Measure(steps.steps, SMALL_AND_LARGE, ("jpeg",)),
        Measure(reading.tfds_load, ("icons",), ("frames", "masks", *UNTUNED)),
        Measure(reading.tfds_unbatched, wide=UNTUNED),
        Measure(reading.tfds_padded, wide=tuple(name for name in UNTUNED if name != "icons")),
        Measure(numpy_reading.data_source, wide=UNTUNED),
        Measure(batching.padded_batch, CACHED),
        Measure(batching.rebatch, ("grids",), CACHED),
        Measure(batching.rebatch_split, wide=CACHED),
        Measure(commands.build_png, ("thumbnails", "frames"), ("frames_4k",)),
        Measure(commands.build_mp4, SMALL_AND_LARGE_CLIPS),
        Measure(commands.convert, SMALL_AND_LARGE_CLIPS, ("frames",)),
        Measure(commands.convert_call, wide=("frames", *SMALL_AND_LARGE_CLIPS)),
        Measure(commands.inspect, SMALL_AND_LARGE_CLIPS, ("icons",)),
        Measure(building.build_arrays, wide=(*TUNED_ARRAYS, *UNTUNED)),
        Measure(building.disk, (*TUNED_ARRAYS, "glyphs")),
        Measure(budgets.real_share, TUNED_ARRAYS),
        Measure(processes.cold_start, wide=("frames", "masks", "jpeg")),
        Measure(processes.memory, wide=("masks", "jpeg")),
        Measure(processes.growth, wide=("masks", "grids")),
    ]
}


def plan(only, wide):
    """Returns the measures to run on each workload.

    A measure that is named also runs on its wide workloads if those are named, or if it has no
    others.
    """
    result = {}
    for workload in options.chosen(Workloads.NAMES, only):
        for name in options.chosen(MEASURES, only):
            measure = MEASURES[name]
            widened = wide or (name in only and (workload in only or not measure.usual))
            if workload in measure.usual or (widened and workload in measure.wide):
                result.setdefault(workload, []).append(measure)
    return result
