"""Runs tfds_seqfeat and its peers in turn, and prints a Markdown table of ratios.

docs/performance.md explains the rows.
"""

import argparse
import os
import sys
import tempfile

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("HF_DATASETS_OFFLINE", "1")

import tensorflow_datasets as tfds
from absl import logging

from benchmarks import timing
from benchmarks.measures import Measures
from benchmarks.workloads import Workloads

QUICK = ("load", "build", "size", "share")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections", nargs="*", help=f"any of {', '.join(Measures.SECTIONS)} (default: all)"
    )
    parser.add_argument("--data", help="the folder of real data (default: generated stand-ins)")
    parser.add_argument(
        "--quick", action="store_true", help=f"one short round of {', '.join(QUICK)}"
    )
    parser.add_argument(
        "--only", nargs="+", metavar="WORKLOAD", choices=Workloads.NAMES, help="any of %(choices)s"
    )
    parser.add_argument(
        "--keep", metavar="DIR", help="keep the built datasets here, and reuse them"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(Measures.SECTIONS):
        parser.error(f"unknown sections: {sorted(unknown)}")
    tfds.disable_progress_bar()
    logging.set_verbosity(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TFDS_SEQFEAT_CACHE"] = scratch
        workloads = Workloads(arguments.data, scale=0.25 if arguments.quick else 1)
        timer = timing.Timer(1, 0.7) if arguments.quick else timing.Timer(3, 2.5)
        folder = os.path.join(
            arguments.keep or scratch, f"{bool(arguments.data)}-{workloads.scale}"
        )
        only = arguments.only or (
            Workloads.MAIN if arguments.quick and not arguments.sections else None
        )
        measures = Measures(workloads, folder, timer, only)
        kind = "Real data" if arguments.data else "Generated stand-ins, for which no target was set"
        print(f"{kind}, at {workloads.scale:.0%} of the full size.", file=sys.stderr)
        timing.header()
        for section in arguments.sections or (QUICK if arguments.quick else Measures.SECTIONS):
            getattr(measures, section)()


if __name__ == "__main__":
    main()
