"""Runs training jobs with tfds_seqfeat and with its peers, and prints Markdown tables."""

import argparse
import os
import tempfile

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import tensorflow_datasets as tfds
from absl import logging

from benchmarks.training import catalog, measures
from benchmarks.training.job import CORES

READERS = ("numpy", "tf")
SECTIONS = (*READERS, "memory", "gil")
SPEED_COLUMNS = [
    "job",
    "ours",
    "samples a second",
    "against",
    "samples a second",
    "ratio",
    "seconds to the first batch",
]


def parse_arguments():
    """Returns the command line, with its defaults filled in."""
    parser = argparse.ArgumentParser("python -m benchmarks.training", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(catalog.JOBS)} (default: all)")
    parser.add_argument("--data", help="the folder of real data (default: generated stand-ins)")
    parser.add_argument("--keep", metavar="DIR", help="keep the built data here, and reuse it")
    parser.add_argument("--rounds", type=int, default=5, help="rounds for each side (default: 5)")
    parser.add_argument("--seconds", type=float, default=3, help="length of a round (default: 3)")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=SECTIONS,
        default=SECTIONS,
        help="a reader's speed, memory and bytes read, or the share of the GIL (default: all)",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(catalog.JOBS):
        parser.error(f"unknown jobs: {sorted(unknown)}")
    if arguments.rounds < 1 or arguments.seconds <= 0:
        parser.error("--rounds and --seconds must be positive")
    arguments.jobs = arguments.jobs or list(catalog.JOBS)
    return arguments


def print_row(cells):
    """Prints one row of a Markdown table at once, so that a long run shows its progress."""
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(columns):
    """Starts a Markdown table."""
    print()
    print_row(columns)
    print_row(["---"] * len(columns))


def print_speeds(jobs, readers, rounds, seconds):
    """Prints the table of rates and ratios."""
    print(f"Rates are the best of {rounds} rounds of {seconds:g} s, with the worst in brackets.")
    print_header(SPEED_COLUMNS)
    for job in jobs:
        for reader in readers:
            for row in measures.speeds(job, reader, rounds, seconds):
                print_row([job.name, *row])


def other_rows(job, sections, seconds):
    """Yields a job's floor, and its measurements other than speed."""
    if set(sections) & set(READERS):
        yield from measures.floor(job)
    if "memory" in sections:
        yield from measures.memory(job)
        yield from measures.bytes_read(job)
    if "gil" in sections:
        yield from measures.gil(job, seconds)


def main():
    arguments = parse_arguments()
    tfds.disable_progress_bar()
    logging.set_verbosity(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        keep = arguments.keep or scratch
        jobs = [catalog.prepare(name, keep, arguments.data) for name in arguments.jobs]
        print(f"{'Real data' if arguments.data else 'Generated stand-ins'} on {CORES} cores.")
        if readers := [reader for reader in READERS if reader in arguments.only]:
            print_speeds(jobs, readers, arguments.rounds, arguments.seconds)
        print_header(["job", "measure", "result"])
        for job in jobs:
            for row in other_rows(job, arguments.only, arguments.seconds):
                print_row([job.name, *row])


if __name__ == "__main__":
    main()
