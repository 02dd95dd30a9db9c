"""Notes the ids that reach each training step of a rank, in the working folder."""

import json
import os
import pathlib
import signal


def note(rank, ids):
    """The last of two ranks dies in the step that KILL_AT names, counted from 1."""
    path = pathlib.Path(f"{os.environ['RUN']}{rank}.jsonl")
    with path.open("a") as file:
        print(json.dumps([int(number) for number in ids]), file=file)
    if rank == 1 and str(len(path.read_text().splitlines())) == os.environ.get("KILL_AT"):
        os.kill(os.getpid(), signal.SIGKILL)


def read(folder, run, rank):
    return list(map(json.loads, (folder / f"{run}{rank}.jsonl").read_text().splitlines()))
