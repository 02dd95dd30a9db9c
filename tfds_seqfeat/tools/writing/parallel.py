"""Runs a function over many items on all cores, and gives the results in order.

Threads serve, because decoding, resizing and compressing free the GIL. Unlike processes, they start
at once and need no `if __name__ == "__main__"` in the user's script.
"""

import concurrent.futures
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tfds_seqfeat.data.checks import whole_number
from tfds_seqfeat.data.read_ahead import read_ahead

# A thread takes items of about this many bytes at a time.
_CHUNK_BYTES, _CHUNK_ITEMS = 2 << 20, 256
# Items this small are mostly Python's work, for which threads would only queue.
_SMALL_BYTES = 16 << 10
_MOST_BYTES_AT_WORK = 4 << 30
_CHUNKS_A_WORKER = 4


class _Task[Result](NamedTuple):
    """A chunk of items that is under way, with its bytes and those of the chunk after it."""

    results: Callable[[], Iterable[Result]]
    weight: int
    next_weight: int


def worker_count(workers: int | None) -> int:
    if workers is not None:
        return whole_number("--workers", workers)
    return os.process_cpu_count() or 1


def in_parallel[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    weigh: Callable[[Item], int],
    workers: int,
) -> Iterator[Result]:
    """`weigh` estimates the bytes that an item takes while it is worked on or waits."""
    pool = concurrent.futures.ThreadPoolExecutor(workers, "tfds_seqfeat")

    def started() -> Iterator[_Task[Result]]:
        chunks = itertools.chain(_chunks(items, weigh), [([], 0)])
        for (chunk, weight), (_, next_weight) in itertools.pairwise(chunks):
            results = map(function, chunk)
            if workers == 1 or max(map(weigh, chunk)) < _SMALL_BYTES:
                yield _Task(results.__iter__, weight, next_weight)
            else:
                yield _Task(pool.submit(list, results).result, weight, next_weight)

    def is_enough(tasks: Sequence[_Task[Result]]) -> bool:
        weight = sum(task.weight for task in tasks) + tasks[-1].next_weight
        return len(tasks) >= workers * _CHUNKS_A_WORKER or weight > _MOST_BYTES_AT_WORK

    try:
        for task in read_ahead(started(), is_enough):
            yield from task.results()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _chunks[Item](
    items: Iterable[Item], weigh: Callable[[Item], int]
) -> Iterator[tuple[list[Item], int]]:
    chunk, weight = [], 0
    for item in items:
        chunk.append(item)
        weight += weigh(item)
        if weight >= _CHUNK_BYTES or len(chunk) == _CHUNK_ITEMS:
            yield chunk, weight
            chunk, weight = [], 0
    if chunk:
        yield chunk, weight
