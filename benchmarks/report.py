"""Prints the benchmarks' results as Markdown tables, and draws their chart."""

import argparse
import math

from benchmarks import chart, results, timing


def number(value):
    """Returns a figure with three significant digits, or all of its digits before the point."""
    if value is None:
        return ""
    decimals = max(2 - math.floor(math.log10(abs(value))), 0) if value else 0
    return f"{value:,.{decimals}f}"


def table_lines(table, rows):
    """Returns a Markdown table, without the columns that none of its rows fills."""
    columns = {
        "workload": [row.workload for row in rows],
        "what we run": [row.ours for row in rows],
        "against": [f"{row.peer} ({row.way})" if row.way else row.peer for row in rows],
        "ours": [number(row.best) for row in rows],
        "peer": [number(row.peer_best) for row in rows],
        "floor": [number(row.floor) for row in rows],
        table.ratio_heading: [chart.times(row.ratio) if row.peer else "" for row in rows],
    }
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    lines = [list(columns), ["---"] * len(columns), *zip(*columns.values(), strict=True)]
    return [f"### {table.title} ({table.unit})", "", *(f"| {' | '.join(x)} |" for x in lines), ""]


def is_rough(row):
    """Says whether a row had fewer or shorter rounds than the method asks for."""
    return row.run["rounds"] < timing.ROUNDS or row.run["seconds"] < timing.SECONDS


def conditions(rows):
    """Returns a paragraph for each set of conditions under which some rows were measured."""
    groups = {}
    for row in rows:
        run = row.run
        versions = ", ".join(f"{name} {version}" for name, version in run["versions"].items())
        text = (
            f"measured on {run['date']} with {run['data']}, on {run['machine']}. Rates are the "
            f"best of {run['rounds']} interleaved rounds of at least {run['seconds']:g} s"
            f"{', which is too little to rely on' * is_rough(row)}. Versions: {versions}."
        )
        groups[text] = groups.get(text, 0) + 1
    return [f"{count} of {len(rows)} rows were {text}\n" for text, count in groups.items()]


def grouped(rows):
    """Puts together the rows that run the same thing, in the order in which each first came."""
    order = list(dict.fromkeys(row.ours for row in rows))
    return sorted(rows, key=lambda row: order.index(row.ours))


def main(words=None):
    parser = argparse.ArgumentParser("python -m benchmarks.report", description=__doc__)
    parser.add_argument("files", nargs="+", help="results files; a later one's rows win")
    parser.add_argument("--chart", default="benchmark.png", help="(default: %(default)s)")
    arguments = parser.parse_args(words)
    try:
        rows = grouped(results.merged(row for x in arguments.files for row in results.read(x)))
    except (OSError, TypeError, ValueError) as error:
        parser.error(f"Cannot read the results: {error}")
    lines = conditions(rows)
    for key, table in results.TABLES.items():
        if its_rows := [row for row in rows if row.table == key]:
            lines += table_lines(table, its_rows)
    print("\n".join(lines))
    if charted := [row for row in rows if row.table in chart.PANELS]:
        chart.draw(charted, arguments.chart, rough=any(map(is_rough, charted)))


if __name__ == "__main__":
    main()
