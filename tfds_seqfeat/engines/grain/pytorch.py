"""What a dataset must know of a PyTorch `DataLoader` around it. It never imports PyTorch."""

from __future__ import annotations

import inspect
import sys
import traceback
import warnings
from collections.abc import Collection
from typing import TYPE_CHECKING

import grain

if TYPE_CHECKING:
    from torch.utils.data._utils.worker import WorkerInfo

_DATA = "torch.utils.data"
_FETCHERS = "torch.utils.data._utils.fetch"


def declare_iterable() -> None:
    """Declares Grain's datasets iterable. `DataLoader` would otherwise try to index them."""
    if iterable := getattr(sys.modules.get(_DATA), "IterableDataset", None):
        iterable.register(grain.IterDataset)


def current_worker() -> WorkerInfo | None:
    """Describes this process, if it is a worker of a `DataLoader`."""
    data = sys.modules.get(_DATA)
    return data.get_worker_info() if data else None


def feeds(source: object, dataset: object) -> bool:
    """Says whether `dataset` is `source`, or is made of it by Grain or by `ChainDataset`."""
    parts: Collection[object] = ()
    if isinstance(dataset, grain.IterDataset):
        parts = dataset.parents
    elif isinstance(dataset, sys.modules[_DATA].ChainDataset):
        # Looking through a generator would use it up.
        parts = dataset.datasets if isinstance(dataset.datasets, Collection) else ()
    return dataset is source or any(feeds(source, part) for part in parts)


def report_repeats() -> None:
    """Says that several workers each read all of one dataset, inside one of the user's own.

    If the loader itself asks for the batches, nothing in between can be sharing them out.
    """
    remedy = (
        "Give the DataLoader the dataset of load_numpy itself, or call load_numpy in your __iter__ "
        "with shard=(info.id, info.num_workers) of torch.utils.data.get_worker_info()."
    )
    frames = traceback.walk_stack(inspect.currentframe())
    callers = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    if (
        next(name for name in callers if not name.startswith(("tfds_seqfeat.", "grain.")))
        == _FETCHERS
    ):
        raise ValueError(f"Every worker of this DataLoader would give every example. {remedy}")
    warnings.warn(
        f"Every worker of this DataLoader reads every example, so each comes several times unless "
        f"your dataset shares them out. {remedy}",
        stacklevel=3,
    )


def check_not_batched_again(source: object) -> None:
    """Refuses a `DataLoader` that is about to stack the batches of `source` on a new axis.

    A loader tells its dataset nothing of its options. So they are read from the loader's fetcher,
    which is among the callers of `__iter__`, with or without worker processes.
    """
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_globals.get("__name__") != _FETCHERS:
            continue
        fetcher = frame.f_locals.get("self")
        stacks = getattr(fetcher, "collate_fn", None) is sys.modules[_DATA].default_collate
        if stacks and feeds(source, getattr(fetcher, "dataset", None)):
            raise ValueError(
                "load_numpy gives whole batches, and this DataLoader would batch them again, which "
                "adds an axis. Write DataLoader(dataset, batch_size=None)."
            )
        return
