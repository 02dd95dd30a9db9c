"""Times training jobs with tfds_seqfeat and with its peers."""

import tempfile

from benchmarks import options
from benchmarks.results import Recorder
from benchmarks.training import catalog, indexing, measures
from benchmarks.training.droid import measures as robots
from benchmarks.training.droid import store, workers

# The first two are the speeds of `sf.load_numpy` and of `sf.load`.
MEASURES = {
    "numpy": lambda job, given: measures.speeds(job, "numpy", given.rounds, given.seconds),
    "tf": lambda job, given: measures.speeds(job, "tf", given.rounds, given.seconds),
    "memory": lambda job, given: measures.memory(job),
    "bytes_read": lambda job, given: measures.bytes_read(job),
    "workers": lambda job, given: measures.workers(job, given.rounds, given.seconds),
    "indexing": lambda job, given: indexing.rows(job, given.rounds),
    "gil": lambda job, given: measures.gil(job, given.seconds),
    "robot_shuffle": lambda job, given: robots.shuffle(job),
    "robot_recipes": lambda job, given: robots.recipes(job, given),
    "robot_bytes": lambda job, given: robots.bytes_read(job),
    "robot_store": lambda job, given: store.rows(job),
    "robot_workers": lambda job, given: workers.rows(job),
    "robot_growth": lambda job, given: robots.growth(job, given),
}


def main():
    parser = options.parser("python -m benchmarks.training", __doc__, MEASURES, catalog.JOBS)
    arguments = parser.parse_args()
    recorder = Recorder(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        names = options.chosen(catalog.JOBS, arguments.only)
        arguments.keep = arguments.keep or scratch
        jobs = [catalog.prepare(name, arguments.keep, arguments.data) for name in names]
        for measure in options.chosen(MEASURES, arguments.only):
            for job in jobs:
                for row in MEASURES[measure](job, arguments):
                    recorder.add(row)


if __name__ == "__main__":
    main()
