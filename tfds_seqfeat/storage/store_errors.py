"""What is raised when an object store does not deliver. Each has an errno, so none is damage."""

from __future__ import annotations

import errno


def missing(name: str) -> OSError:
    return FileNotFoundError(
        errno.ENOENT, f"{name} does not exist. Copy the whole dataset to the store again."
    )


def changed(name: str) -> OSError:
    return OSError(
        errno.ESTALE, f"{name} was replaced while it was being read. Load the dataset again."
    )


def failed(name: str, error: Exception) -> OSError:
    return ConnectionError(
        errno.EIO,
        f"The store did not deliver {name}, even after its client's retries "
        f"({type(error).__name__}: {error}). Check the network, the store's address and whether "
        f"it is up, and try again.",
    )
