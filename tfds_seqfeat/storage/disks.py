"""Finds a local folder for large temporary files, which must not take memory."""

import contextlib
import os
import pathlib
import tempfile

from tfds_seqfeat.storage import cache, stores

_MEMORY_FILE_SYSTEMS = ("tmpfs", "ramfs")


def temporary_folder() -> str:
    """Gives the temporary folder or, if that is memory, the first usual one that is on a disk."""
    candidates = [os.environ.get("TMPDIR", ""), tempfile.gettempdir(), "/var/tmp"]
    if not stores.is_remote(cache.folder()):
        candidates.append(os.fspath(cache.folder()))
    writable = [name for name in candidates if os.path.isdir(name) and os.access(name, os.W_OK)]
    return min(writable, key=is_memory)


def is_memory(name: str) -> bool:
    """Says whether what is written to a folder takes memory. Only Linux tells."""
    with contextlib.suppress(OSError):
        mounts = pathlib.Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
        device = os.stat(name).st_dev
        for mount, _, source in (line.partition(" - ") for line in mounts):
            if mount.split()[2] == f"{os.major(device)}:{os.minor(device)}":
                return source.split()[0] in _MEMORY_FILE_SYSTEMS
    return False
