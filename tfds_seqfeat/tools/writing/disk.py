"""Looks after the disk: room before a dataset is written, and no litter after a killed build."""

import contextlib
import errno
import pathlib
import shutil
from collections.abc import Iterator, Sequence

import filelock
import tqdm

SIZE_FLAGS = "--encoding jpeg, --quality, --fps, --min-side or --max-side"
_LOCK = "writing.lock"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextlib.contextmanager
def writing(draft: pathlib.Path, expected_bytes: int, flags: str = SIZE_FLAGS) -> Iterator[None]:
    """Guards the folder that TFDS will rename to the dataset's. `flags` would make it smaller."""
    _delete_abandoned_drafts(draft.parent)
    check_room(draft, expected_bytes, flags)
    try:
        with filelock.FileLock(draft / _LOCK):
            yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise OSError(
            f"Cannot write the dataset, so nothing was built: {error.strerror}. {_remedy(flags)}"
        ) from error
    (draft / _LOCK).unlink(missing_ok=True)


def check_room(folder: pathlib.Path, expected_bytes: int, flags: str = SIZE_FLAGS) -> None:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if expected_bytes > free:
        raise OSError(
            f"The dataset would take about {readable(expected_bytes)}, but its disk has only "
            f"{readable(free)} free, so nothing was built. {_remedy(flags)}"
        )


def spread[Item](items: Sequence[Item], count: int) -> list[Item]:
    """Picks the items from which a size is estimated: the middle one of each of `count` runs."""
    count = min(count, len(items))
    return [items[(2 * n + 1) * len(items) // (2 * count)] for n in range(count)]


def readable(size: int) -> str:
    return tqdm.tqdm.format_sizeof(size, "B")


def _remedy(flags: str) -> str:
    return f"Store less with {flags}, or give a --data-dir with more room."


def _delete_abandoned_drafts(versions: pathlib.Path) -> None:
    """A draft whose lock is free has lost its process."""
    for lock in versions.glob(f"incomplete*/{_LOCK}"):
        with contextlib.suppress(filelock.Timeout), filelock.FileLock(lock, timeout=0):
            shutil.rmtree(lock.parent, ignore_errors=True)
