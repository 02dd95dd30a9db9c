"""Draws our speed over the peers' as horizontal bars."""

import matplotlib.figure
import matplotlib.ticker

from benchmarks.results import TABLES

PANELS = ("recipes", "training", "reading", "untuned", "batching")
FASTER, SLOWER = "#2a76b8", "#d9772b"
INCHES_A_BAR = 0.19


def times(ratio):
    """Returns a ratio as text, with the digits that a small one needs."""
    return f"{ratio:.2f}x" if ratio >= 0.1 else f"{ratio:.2g}x"


def against_fastest_peers(rows):
    """Keeps the lowest ratio of each thing that we run on each workload."""
    lowest = {}
    for row in rows:
        key = row.workload, row.ours
        if key not in lowest or row.ratio < lowest[key].ratio:
            lowest[key] = row
    return list(lowest.values())


def draw(rows, path, rough):
    """Saves a panel for each table. Bars start at 1x on a log scale, so 0.5x is as long as 2x."""
    rows = against_fastest_peers(rows)
    panels = {key: its for key in PANELS if (its := [row for row in rows if row.table == key])}
    height = INCHES_A_BAR * len(rows) + 0.35 * len(panels) + 0.8
    figure = matplotlib.figure.Figure((9, height), layout="constrained")
    heights = [len(its_rows) for its_rows in panels.values()]
    axes = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axis, (key, its_rows) in zip(axes, panels.items(), strict=True):
        _draw_panel(axis, TABLES[key].title, its_rows)
    ratios = [1, *(row.ratio for row in rows)]
    bottom = axes[-1]
    bottom.set_xscale("log")
    bottom.set_xlim(min(ratios) / 2, max(ratios) * 2)
    bottom.xaxis.set_major_locator(matplotlib.ticker.LogLocator(subs=(1, 2, 5)))
    bottom.xaxis.set_major_formatter("{x:g}x")
    bottom.xaxis.set_minor_locator(matplotlib.ticker.NullLocator())
    bottom.set_xlabel("Our speed over the fastest peer's (log scale)", fontsize=9)
    if rough:
        figure.suptitle("Some rounds were too few or too short to rely on.", color=SLOWER)
    figure.savefig(path, dpi=100)


def _draw_panel(axis, title, rows):
    bars = axis.barh(
        range(len(rows)),
        [row.ratio - 1 for row in rows],
        left=1,
        height=0.7,
        color=[FASTER if row.ratio >= 1 else SLOWER for row in rows],
        tick_label=[f"{x.workload}: {x.ours}  vs.  {x.peer}".replace("`", "") for x in rows],
    )
    axis.bar_label(bars, [times(row.ratio) for row in rows], padding=3, fontsize=8)
    axis.axvline(1, color="black", linewidth=1)
    axis.set_ylim(len(rows) - 0.4, -0.6)
    axis.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axis.tick_params(labelsize=8, length=0)
    axis.spines[["top", "right", "left"]].set_visible(False)
