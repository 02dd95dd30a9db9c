"""Starts the processes of a job on this machine, and ends them all if one dies."""

import contextlib
import os
import pathlib
import signal
import socket
import subprocess
import sys
import time

JOBS = pathlib.Path(__file__).parent
# This only keeps a job that hangs from hanging the tests too.
TIMEOUT_SECONDS = 300


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def as_torchrun(ranks):
    """Gives, for each rank, the variables that torchrun would set."""
    (port,) = free_ports(1)
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "OMP_NUM_THREADS": 1}
    shared |= {"WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks}
    return [{**shared, "RANK": rank, "LOCAL_RANK": rank} for rank in range(ranks)]


def run(commands, folder, variables=None):
    """Runs a script of this folder for each command. Gives their exit codes and their output."""
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    # A killed process leaves its temporary files behind.
    shared = {"GLOO_SOCKET_IFNAME": loopback, "TMPDIR": folder, "HF_HUB_OFFLINE": 1}
    output, processes = folder / "output.txt", []
    try:
        with output.open("w") as file:
            for (script, *arguments), own in zip(
                commands, variables or [{}] * len(commands), strict=True
            ):
                environment = {name: str(x) for name, x in {**os.environ, **shared, **own}.items()}
                options = {"stdout": file, "stderr": file, "env": environment, "process_group": 0}
                command = [sys.executable, JOBS / script, *map(str, arguments)]
                processes.append(subprocess.Popen(command, cwd=folder, **options))
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while None in (codes := [process.poll() for process in processes]) and not any(codes):
            assert time.monotonic() < deadline, f"The job hangs.\n{output.read_text()[-4000:]}"
            time.sleep(0.1)
    finally:
        for process in processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    return codes, output.read_text()[-4000:]
