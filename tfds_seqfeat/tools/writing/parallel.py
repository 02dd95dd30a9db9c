"""Runs a function over many items on all cores, and gives the results in order.

Threads serve, because decoding, resizing and compressing free the GIL. Unlike processes, they start
at once and need no `if __name__ == "__main__"` in the user's script.
"""

import collections
import concurrent.futures
import os
from collections.abc import Callable, Iterable, Iterator

from tfds_seqfeat.data.checks import whole_number

# A thread takes items of about this many bytes at a time.
_CHUNK_BYTES, _CHUNK_ITEMS = 2 << 20, 256
# Items this small are mostly Python's work, for which threads would only queue.
_SMALL_BYTES = 16 << 10
_MOST_BYTES_AT_WORK = 4 << 30
_CHUNKS_A_WORKER = 4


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
    pending: collections.deque[tuple[Callable[[], Iterable[Result]], int]] = collections.deque()
    try:
        for chunk, weight in _chunks(items, weigh):
            while pending and (
                len(pending) >= workers * _CHUNKS_A_WORKER
                or weight + sum(waiting for _, waiting in pending) > _MOST_BYTES_AT_WORK
            ):
                yield from pending.popleft()[0]()
            results = map(function, chunk)
            if workers == 1 or max(map(weigh, chunk)) < _SMALL_BYTES:
                pending.append((results.__iter__, weight))
            else:
                pending.append((pool.submit(list, results).result, weight))
        while pending:
            yield from pending.popleft()[0]()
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
