"""Keeps the ranks of a `torch.distributed` job from all reading the same data by mistake."""

from __future__ import annotations

import sys


def torch_ranks() -> int:
    """Gives the size of PyTorch's process group, or 1 if there is none. It imports nothing."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_world_size()
    return 1


def check_sharded(sharded: bool, ranks: int) -> None:
    """Refuses a job of several ranks unless the caller chose a shard."""
    if ranks > 1 and not sharded:
        raise ValueError(
            f"A torch.distributed process group has {ranks} ranks, and each would read the same "
            f"data. Give shard=(torch.distributed.get_rank(), {ranks}). If this rank is meant to "
            f"read everything, as in evaluation on one rank, give shard=(0, 1)."
        )
