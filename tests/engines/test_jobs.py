"""Real training jobs of two processes on this machine, each killed and resumed. See jobs/."""

import json
import signal

import pytest
from helpers import CLIP_FEATURES, CLIPS, long
from jobs import launcher
from jobs.job import EPOCHS, RANKS, SAVED_AT

pytestmark = pytest.mark.slow

EXAMPLES = 45


@pytest.fixture(scope="module")
def uneven(build):
    """The first shard has mostly long clips and the second short ones, so their batches differ."""
    by_length = sorted(CLIPS, key=lambda clip: -len(clip["frames"]["time"]))
    chosen = by_length[:16] + by_length[-(EXAMPLES - 16) :]
    return build(CLIP_FEATURES, [{**x, "id": n} for n, x in enumerate(chosen)], shards=3)


def launch(script, folder, run, *arguments):
    """Runs all ranks, and gives each one's log."""
    command = [script, "--folder", folder, "--run", run, *arguments, "--addresses"]
    command += [f"127.0.0.1:{port}" for port in launcher.free_ports(RANKS)]
    codes, output = launcher.run([[*command, "--rank", rank] for rank in range(RANKS)], folder)
    as_planned = codes[-1] == -signal.SIGKILL if run == "first" else codes == [0] * RANKS
    assert as_planned, f"{codes}\n{output}"
    logs = [(folder / f"{run}{rank}.jsonl").read_text().splitlines() for rank in range(RANKS)]
    return [{(x["epoch"], x["step"]): x for x in map(json.loads, log)} for log in logs]


@pytest.mark.parametrize(
    ("script", "sharding", "resumes_at"),
    [
        ("torch_job.py", "given", (1, SAVED_AT + 1)),
        long("keras_job.py", "given", (1, SAVED_AT + 1)),
        ("keras_job.py", "automatic", (1, 1)),
    ],
    ids=["torch", "keras with shards", "keras fit sharded by the strategy"],
)
def test_a_killed_job_resumes_with_each_example_once_an_epoch(
    uneven, tmp_path, script, sharding, resumes_at
):
    if script == "torch_job.py":
        pytest.importorskip("torchdata")
    arguments = ["--data", uneven.data_dir, "--sharding", sharding]
    first, resumed = (launch(script, tmp_path, run, *arguments) for run in ("first", "resumed"))

    for before, after in zip(first, resumed, strict=True):
        assert min(after) == resumes_at
        assert max(after) > max(before) >= resumes_at
        # The steps between the checkpoint and the kill come again, to the last pixel and weight.
        assert all(after[step] == before[step] for step in before if step >= resumes_at)
    logs = [{**before, **after} for before, after in zip(first, resumed, strict=True)]
    weights = [[entry["weights"] for entry in log.values()] for log in logs]
    assert weights[0] == weights[1]
    assert weights[0][0] != weights[0][-1]

    entries = [entry for log in logs for entry in log.values()]
    assert any(not entry["ids"] for entry in entries), "No rank had to wait for the other."
    orders = [
        [number for entry in entries if entry["epoch"] == epoch for number in entry["ids"]]
        for epoch in range(EPOCHS)
    ]
    assert list(map(sorted, orders)) == [list(range(EXAMPLES))] * EPOCHS
    assert orders[0] != orders[1]
