"""The rules for a dataset inside a PyTorch `DataLoader` that we did not make.

Such a loader tells its dataset nothing of its options or of what wraps it. So whatever could repeat
or lose examples is refused. This module never imports PyTorch.
"""

from __future__ import annotations

import sys
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NoReturn

import grain

from tfds_seqfeat.data import callers
from tfds_seqfeat.pipeline.jobs import Job

if TYPE_CHECKING:
    from torch.utils.data._utils.worker import WorkerInfo

DATA = "torch.utils.data"
_STATEFUL = "torchdata.stateful_dataloader"


def declare_iterable() -> None:
    """Declares Grain's datasets iterable. `DataLoader` would otherwise try to index them."""
    if iterable := getattr(sys.modules.get(DATA), "IterableDataset", None):
        iterable.register(grain.IterDataset)


def current_worker() -> WorkerInfo | None:
    """Describes this process, if it is a worker of a `DataLoader`."""
    data = sys.modules.get(DATA)
    return data.get_worker_info() if data else None


def feeds(source: object, dataset: object) -> bool:
    """Says whether `dataset` is `source`, or is made of it by Grain or by `ChainDataset`."""
    parts: Collection[object] = ()
    if isinstance(dataset, grain.IterDataset):
        parts = dataset.parents
    elif isinstance(dataset, sys.modules[DATA].ChainDataset):
        # Looking through a generator would use it up.
        parts = dataset.datasets if isinstance(dataset.datasets, Collection) else ()
    return dataset is source or any(feeds(source, part) for part in parts)


def check_not_wrapped(worker: WorkerInfo, is_workers_own: bool) -> None:
    """Refuses a user's dataset that would pass on the same batches of ours in several workers.

    We cannot share them out in its place: one that does so too would then lose examples.
    `is_workers_own` says that this worker made our dataset, and chose what it is to read.
    """
    makes_no_epoch = callers.in_function() or not isinstance(
        worker.dataset, sys.modules[DATA].IterableDataset
    )
    if worker.num_workers > 1 and not (is_workers_own or makes_no_epoch):
        raise ValueError(
            "Every worker of this DataLoader would give every example. Use "
            "dataset.to_torch(num_workers=...), after dataset.map(function) to change each batch. "
            "Or call load_numpy in your __iter__, with shard=(info.id, info.num_workers) of "
            "torch.utils.data.get_worker_info(), or shard=(0, 1) if each is to read all its split."
        )


def check_not_prepared(job: Job) -> None:
    """Over several processes, Accelerate reads on one rank only, or shards our shard again."""
    if job.size > 1 and not callers.in_function() and callers.includes("accelerate.data_loader"):
        raise ValueError(
            "Accelerate would share these batches out among its processes again, which loses and "
            'repeats examples. Give load_numpy shard="auto", and use dataset.to_torch() in place '
            "of a DataLoader. For the transformers Trainer, see docs/pytorch.md."
        )


def needs_state() -> bool:
    """Says whether a `StatefulDataLoader` is calling that must reach our state, or lose examples.

    Without a state it resumes by a count of batches, which says nothing of the seed or the epoch.
    Its workers cannot tell whether it is resuming, but it asks them for their states at once.
    """
    if callers.in_function():
        return False
    worker = current_worker()
    if worker is None:
        return callers.includes(f"{_STATEFUL}.stateful_dataloader", "load_state_dict")
    has_own = hasattr(worker.dataset, "load_state_dict")
    is_iterable = isinstance(worker.dataset, sys.modules[DATA].IterableDataset)
    return is_iterable and not has_own and callers.includes(f"{_STATEFUL}.worker")


def no_state_error() -> ValueError:
    return ValueError(
        "This StatefulDataLoader finds no state in its dataset, and so resumes by a count of "
        "batches, which repeats and loses examples. Use dataset.to_torch(), or give the loader the "
        "dataset of load_numpy, a chain of them written as a + b, or what their map, filter or "
        "pipe gives."
    )


def marked_as_batch(batch: object) -> object:
    """Has PyTorch's default collation refuse a batch. With `batch_size=None` it is plain again."""
    handlers = sys.modules[f"{DATA}._utils.collate"].default_collate_fn_map
    handlers.update(dict.fromkeys((_DictBatch, _TupleBatch), _refuse_collating))
    if type(batch) is dict:
        return _DictBatch(batch)
    return _TupleBatch(batch) if type(batch) is tuple else batch


class _DictBatch(dict[str, object]):
    def __reduce__(self) -> tuple[type, tuple[object]]:
        return dict, (dict(self),)


class _TupleBatch(tuple[object, ...]):
    def __reduce__(self) -> tuple[type, tuple[object]]:
        return tuple, (tuple(self),)


def _refuse_collating(batches: Sequence[object], *, collate_fn_map: object = None) -> NoReturn:
    raise ValueError(
        "load_numpy gives whole batches, and this DataLoader would batch them again, which adds an "
        "axis. Write dataset.to_torch(), or DataLoader(dataset, batch_size=None)."
    )
