"""The rows that the benchmarks measure, and the JSON file that holds them."""

import dataclasses
import datetime
import json
import pathlib
from collections.abc import Callable, Sequence

from benchmarks import machine


@dataclasses.dataclass(frozen=True)
class Table:
    """A group of rows with one unit. `best` picks the best of a side's rounds."""

    title: str
    unit: str
    best: Callable = min
    ratio_heading: str = "our speed over the peer's"
    is_speed: bool = True


def _amounts(title, unit, best=min):
    return Table(title, unit, best, "ours over the peer's", is_speed=False)


TABLES = {
    "recipes": Table("Whole recipes", "samples a second", max),
    "robot_recipes": Table("Published robot pipelines", "frames a second", max),
    "training": Table("Training jobs", "samples a second", max),
    "training_start": Table("Training jobs, from the call to the first batch", "seconds"),
    "functions": Table("A function that changes nothing", "examples a second", max),
    "reading": Table("Plain reading", "images a second", max),
    "untuned": Table("Other inputs, small and large", "images or integers a second", max),
    "padding": Table("Padding with a value other than 0", "images a second", max),
    "batching": Table("Batching cached examples", "images or integers a second", max),
    "first_batch": Table("A new iterator's first batch", "seconds"),
    "cold_start": Table("From the call to the first batch in a new process", "seconds"),
    "commands": Table("Whole commands", "seconds"),
    "building": Table("Building from arrays", "images or integers a second", max),
    "importing": Table("Importing and writing", "examples a second", max),
    "import_memory": _amounts("Peak memory of an import", "MB"),
    "disk": _amounts("Size on disk", "MB"),
    "real_share": _amounts("Real values in the batches", "percent", max),
    "memory": _amounts("Peak memory above idle", "MB"),
    "epoch_time": _amounts("Time for an epoch as the data grows", "seconds"),
    "start_growth": _amounts("From the call to the first batch as the data grows", "seconds"),
    "episodes": _amounts("Distinct episodes in a batch of 256", "episodes", max),
    "bytes_read": _amounts("Bytes read once indexed", "kB a sample"),
    "worker_time": _amounts("CPU time with four worker processes", "ms a sample"),
    "worker_bytes": _amounts("Bytes read by four worker processes", "kB a sample"),
    "indexing": Table("Indexing files that are in the page cache", "MB a second", max),
    "indexing_bytes": _amounts("Bytes read before the first batch, with an empty cache", "MB"),
    "fetched": _amounts("Bytes fetched from a store", "MB"),
    "gil": _amounts("CPU time that holds the GIL", "percent"),
}


@dataclasses.dataclass
class Row:
    """One result.

    Attributes:
        table: a key of `TABLES`.
        workload: the name of the workload or job.
        ours: what we ran.
        values: our result in each round.
        peer: what we are compared with, if anything.
        peer_values: the peer's result in each round.
        floor: the rate of the bare codec plus one write of the output.
        way: which of the peer's several ways was the fastest.
        run: the conditions under which the row was measured.
    """

    table: str
    workload: str
    ours: str
    values: Sequence[float]
    peer: str = ""
    peer_values: Sequence[float] = ()
    floor: float | None = None
    way: str = ""
    run: dict = dataclasses.field(default_factory=dict)

    @property
    def key(self):
        """A later row replaces an earlier one with the same key."""
        return self.table, self.workload, self.ours, self.peer

    @property
    def best(self):
        return TABLES[self.table].best(self.values)

    @property
    def peer_best(self):
        return TABLES[self.table].best(self.peer_values, default=None)

    @property
    def ratio(self):
        """Our best round over the peer's. Times are inverted, so that they compare speeds."""
        if not self.peer:
            return None
        table = TABLES[self.table]
        is_time = table.is_speed and table.best is min
        return self.peer_best / self.best if is_time else self.best / self.peer_best


def merged(rows):
    """Returns the last row of each key, in the order in which the keys first came."""
    return list({row.key: row for row in rows}.values())


def read(path):
    """Returns the rows of a results file."""
    return [Row(**fields) for fields in json.loads(pathlib.Path(path).read_text())]


class Recorder:
    """Prints each row as it comes, and merges it into the results file if there is one."""

    def __init__(self, arguments):
        self.path = arguments.results
        self.run = {
            "date": datetime.date.today().isoformat(),
            "rounds": arguments.rounds,
            "seconds": arguments.seconds,
            "data": "real data" if arguments.data else "generated stand-ins",
            "machine": machine.description(),
            "versions": machine.versions(),
        }
        if self.path:
            self._save([])  # A file that cannot be used should fail before anything is timed.

    def add(self, row):
        table = TABLES[row.table]
        line = f"{table.title}: {row.workload}, {row.ours}: {row.best:,.2f} {table.unit}"
        if row.peer:
            line += f"; {row.peer}: {row.peer_best:,.2f}; ratio {row.ratio:.2f}"
        print(line, flush=True)
        if self.path:
            self._save([dataclasses.replace(row, run=self.run)])

    def _save(self, new_rows):
        rows = merged([*(read(self.path) if self.path.exists() else []), *new_rows])
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_name(f"{self.path.name}.partial")
        lines = ",\n".join(json.dumps(dataclasses.asdict(row)) for row in rows)
        partial.write_text(f"[\n{lines}\n]\n")
        partial.replace(self.path)
