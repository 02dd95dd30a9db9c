"""Times plain reading, batching and the commands against their peers."""

import os
import pathlib
import sys
import tempfile
import traceback

from benchmarks import options
from benchmarks.plain import catalog, comparisons
from benchmarks.plain.case import Case
from benchmarks.results import Recorder, Row
from benchmarks.workloads import Workloads


def run_workload(case, measures, recorder):
    """Records the measures of one workload. All sides take turns, so a peer is timed only once."""
    waiting = []
    for measure in measures:
        for item in measure.run(case):
            if isinstance(item, Row):
                recorder.add(item)
            else:
                waiting.append(item)
    for row in comparisons.rows(case, waiting):
        recorder.add(row)


def main(words=None):
    parser = options.parser("python -m benchmarks", __doc__, catalog.MEASURES, Workloads.NAMES)
    parser.add_argument(
        "--wide",
        action="store_true",
        help="add the rows that the usual run has no time for; "
        "naming both a measure and a workload in --only also gives such a row",
    )
    arguments = parser.parse_args(words)
    plan = catalog.plan(arguments.only, arguments.wide)
    if not plan:
        parser.error("No chosen measure runs on a chosen workload. Try --wide.")
    recorder, failed = Recorder(arguments), []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TFDS_SEQFEAT_CACHE"] = scratch
        root = pathlib.Path(arguments.keep or scratch).resolve()
        if not arguments.data:
            root /= "generated"
        workloads = Workloads(arguments.data)
        for name, measures in plan.items():
            case = Case(workloads[name], root, arguments.rounds, arguments.seconds)
            try:
                run_workload(case, measures, recorder)
            except Exception:  # One failure should not cost the rest of a long run.
                traceback.print_exc()
                failed.append(name)
    if failed:
        sys.exit(f"These workloads failed, so their rows are missing or old: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
