"""Knows the job that this process is part of. It imports no framework, and starts none."""

import os
import sys
from typing import Literal, NamedTuple

Shard = tuple[int, int]


class Job(NamedTuple):
    """This process's place among those that share the data.

    Attributes:
        rank: Its index, or None if a launcher has not told it yet.
        size: How many share the data.
        name: What says so, for messages.
    """

    rank: int | None = 0
    size: int = 1
    name: str = "This process"

    def shard(self) -> Shard:
        if self.rank is None or self.rank >= self.size:
            raise ValueError(
                f'shard="auto" cannot tell this process\'s rank: {self.name} has {self.size} '
                f"processes, but RANK is {self.rank} and no process group has started. Start the "
                f"group before the first len() or iteration, or give shard=(rank, {self.size})."
            )
        return self.rank, self.size


def current() -> Job:
    """A framework that has started its job knows more than the launcher's variables do."""
    return _of_keras() or _of_torch() or _of_jax() or _of_launcher() or Job()


def check_sharded(shard: Shard | Literal["auto"] | None, job: Job) -> None:
    """Refuses a job of several processes unless the caller chose a shard."""
    if job.size > 1 and shard is None:
        raise ValueError(
            f"{job.name} has {job.size} processes, and each would read the same data. Give "
            f'shard="auto". If this process is meant to read everything, as in evaluation on one '
            f"rank, give shard=(0, 1)."
        )


def check_keras_shards_nothing() -> None:
    """Keras on several JAX processes shards any `tf.data.Dataset` again, whatever its options."""
    keras = sys.modules.get("keras")
    if not (keras and keras.backend.backend() == "jax" and _of_jax()):
        return
    distribution = keras.distribution.distribution()
    if distribution is None or distribution.auto_shard_dataset:
        raise ValueError(
            "Keras on several JAX processes would shard this dataset again, and so lose examples. "
            "Before you call sf.load, call keras.distribution.set_distribution with a distribution "
            'that has auto_shard_dataset=False, and give shard="auto".'
        )


def agreed(name: str, proposal: int) -> int | None:
    """Gives every rank the proposal of the first that asks under this name.

    It goes through the store of PyTorch's process group, so no rank waits for another. With no
    such group, it gives None.
    """
    if _of_torch() is None:
        return None
    store = sys.modules["torch.distributed"].group.WORLD.get_group_store()
    return int(store.compare_set(f"tfds_seqfeat {name}", "", str(proposal)))


def _of_keras() -> Job | None:
    """Processes that hold one copy of a model between them read the same shard."""
    keras = sys.modules.get("keras")
    distribution = keras.distribution.distribution() if keras and _of_jax() else None
    if distribution is None:
        return None
    return Job(distribution.data_shard_id, distribution.num_data_shards, "Keras's distribution")


def _of_torch() -> Job | None:
    distributed = sys.modules.get("torch.distributed")
    if not (distributed and distributed.is_available() and distributed.is_initialized()):
        return None
    name = "The torch.distributed process group"
    return Job(distributed.get_rank(), distributed.get_world_size(), name)


def _of_jax() -> Job | None:
    """Asking JAX before it has started would claim its devices, and forbid a later job."""
    jax = sys.modules.get("jax")
    if jax is None:
        return None
    # On TPUs, JAX finds its job without `jax.distributed`, as it starts its backends.
    backends = sys.modules["jax._src.xla_bridge"]
    has_started = jax.distributed.is_initialized() or backends.backends_are_initialized()
    if not has_started or jax.process_count() == 1:
        return None
    return Job(jax.process_index(), jax.process_count(), "The JAX job")


def _of_launcher() -> Job | None:
    rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
    if not size.isdecimal() or int(size) <= 1:
        return None
    return Job(int(rank) if rank.isdecimal() else None, int(size), "The job that WORLD_SIZE names")
