"""The command line that all benchmarks take."""

import argparse
import pathlib

from benchmarks import timing


def parser(program, description, measures, workloads=()):
    """Returns a parser whose `--only` takes these names."""
    result = argparse.ArgumentParser(program, description=description)
    add = result.add_argument
    add("--data", help="the folder of real data (default: generated stand-ins)")
    add("--keep", metavar="DIR", help="keep the built data here, and reuse it")
    add("--results", metavar="FILE", type=pathlib.Path, help="merge each row into this JSON file")
    add(
        "--only",
        nargs="+",
        default=[],
        choices=[*measures, *workloads],
        metavar="NAME",
        help=f"run only these measures ({', '.join(measures)})"
        + f", and only on these workloads ({', '.join(workloads)})" * bool(workloads),
    )
    add("--rounds", type=_positive(int), default=timing.ROUNDS, help="(default: %(default)s)")
    add(
        "--seconds",
        type=_positive(float),
        default=timing.SECONDS,
        help="the least length of a round (default: %(default)s)",
    )
    return result


def chosen(names, only):
    """Returns the names that `--only` gives, or all of them if it gives none."""
    return [name for name in names if name in only] or list(names)


def _positive(kind):
    def positive_number(text):
        if not kind(text) > 0:
            raise ValueError(text)
        return kind(text)

    return positive_number
