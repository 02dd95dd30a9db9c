"""Runs a function over many items on all cores, and gives the results in order.

Threads serve, because decoding, resizing and compressing free the GIL. Unlike processes, they start
at once and need no `if __name__ == "__main__"` in the user's script.
"""

import collections
import concurrent.futures
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from tfds_seqfeat.data.checks import whole_number
from tfds_seqfeat.data.read_ahead import read_ahead

# A thread takes items of about this many bytes at a time.
_CHUNK_BYTES, _CHUNK_ITEMS = 2 << 20, 256
# Items this small are mostly Python's work, for which threads would only queue.
_SMALL_BYTES = 16 << 10
_MOST_BYTES_AT_WORK = 4 << 30
_CHUNKS_A_WORKER = 4


class _Task[Result]:
    """A chunk of items, with its bytes and those of the chunk after it.

    It runs in `pool`, unless there is none or the caller's thread takes it over first.
    """

    def __init__(
        self,
        results: Iterator[Result],
        weight: int,
        next_weight: int,
        pool: concurrent.futures.Executor | None,
    ) -> None:
        self.weight, self.next_weight = weight, next_weight
        self._results: Iterable[Result] = results
        self._future = pool.submit(list, results) if pool else None

    @property
    def is_under_way(self) -> bool:
        return self._future is not None and not self._future.done()

    def take_over(self) -> None:
        """Does the work in this thread, if the pool has not begun it."""
        if self._future and self._future.cancel():
            self._future, self._results = None, list(self._results)

    def results(self) -> Iterable[Result]:
        return self._future.result() if self._future else self._results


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
    """`weigh` estimates the bytes that an item takes while it is worked on or waits.

    The caller's thread is one of the workers. If it only waited, it would be one more to ask for
    the GIL, which costs a quarter of the speed on masks.
    """
    pool = concurrent.futures.ThreadPoolExecutor(max(workers - 1, 1), "tfds_seqfeat")
    waiting: collections.deque[_Task[Result]] = collections.deque()

    def started() -> Iterator[_Task[Result]]:
        chunks = itertools.chain(_chunks(items, weigh), [([], 0)])
        for (chunk, weight), (_, next_weight) in itertools.pairwise(chunks):
            is_shared = workers > 1 and max(map(weigh, chunk)) >= _SMALL_BYTES
            results = map(function, chunk)
            waiting.append(_Task(results, weight, next_weight, pool if is_shared else None))
            yield waiting[-1]

    def is_enough(tasks: Sequence[_Task[Result]]) -> bool:
        weight = sum(task.weight for task in tasks) + tasks[-1].next_weight
        return len(tasks) >= workers * _CHUNKS_A_WORKER or weight > _MOST_BYTES_AT_WORK

    try:
        for task in read_ahead(started(), is_enough):
            for other in waiting:
                if task.is_under_way:
                    other.take_over()
            yield from waiting.popleft().results()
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
