"""Drives a side in a child process, which is frozen whenever it is not being measured."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile

from benchmarks.machine import REPOSITORY


class SideProcess:
    """A context manager for one side's process and the workers that it starts.

    Between requests the whole process group is stopped. So a side can neither take CPU time from
    the one being timed, nor fill its prefetch buffers while it waits for its turn. Each process
    has an empty cache, so our start-up includes whatever indexing a first run needs.
    """

    def __init__(self, job, key):
        self.description = f"The side {key!r} of {job.name}"
        self.scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.process = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.training.child", job.name, job.folder, key],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=REPOSITORY,
            env={
                **os.environ,
                "TFDS_SEQFEAT_CACHE": self.scratch.name,
                "TMPDIR": self.scratch.name,
            },
            process_group=0,
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._signal(signal.SIGKILL)
        self.process.communicate()
        self.scratch.cleanup()

    def call(self, method, **arguments):
        """Runs a method of `child.Runner`, and returns its result."""
        self.send(method, **arguments)
        return self.receive()

    def send(self, method, **arguments):
        """Wakes the side and starts a method of `child.Runner`."""
        self._signal(signal.SIGCONT)
        print(json.dumps([method, arguments]), file=self.process.stdin, flush=True)

    def receive(self):
        """Waits for the result of the last request, and freezes the side."""
        reply = self.process.stdout.readline()
        if not reply:
            raise RuntimeError(f"{self.description} failed. Its own error is printed above.")
        self._signal(signal.SIGSTOP)
        return json.loads(reply)

    def _signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)
