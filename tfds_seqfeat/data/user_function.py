"""Knows whether this thread is inside a user's function.

There, `len(x)` or `x[0]` on a `Padded` is surely meant for its array, and is refused. Anywhere else
it must go on working as on any tuple, since libraries walk through batches that way.
"""

import contextlib
import threading
from collections.abc import Iterator


class _Thread(threading.local):
    in_function = False


_thread = _Thread()


def in_function() -> bool:
    return _thread.in_function


@contextlib.contextmanager
def inside() -> Iterator[None]:
    was_inside, _thread.in_function = _thread.in_function, True
    try:
        yield
    finally:
        _thread.in_function = was_inside
