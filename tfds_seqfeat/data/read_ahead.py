"""Starts work before its result is needed, and keeps the results in order."""

import collections
from collections.abc import Callable, Iterable, Iterator, Sequence


def read_ahead[Task](
    tasks: Iterable[Task], is_enough: Callable[[Sequence[Task]], bool]
) -> Iterator[Task]:
    """Yields tasks in their order, each only when later ones have been started too.

    Args:
        tasks: A lazy iterable that starts each task as it is taken, such as one of futures.
        is_enough: Is given the tasks that have been started but not yielded, and says whether the
            next must wait. It is asked anew each time, so its limit may change.
    """
    started: collections.deque[Task] = collections.deque()
    for task in tasks:
        started.append(task)
        while started and is_enough(started):
            yield started.popleft()
    while started:
        yield started.popleft()
