"""Knows whether this thread is inside a user's function.

There, `len(x)` or `x[0]` on a `Padded` is surely meant for its array, and is refused. Anywhere else
it must go on working as on any tuple, since libraries walk through batches that way.
"""

import contextlib
import os
import sys
import sysconfig
import threading
from collections.abc import Iterator

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_INSTALLED = map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))
_LIBRARIES = tuple(folder + os.sep for folder in (_PACKAGE, *_INSTALLED))
# In a graph, AutoGraph calls built-in functions on the user's behalf.
_AUTOGRAPHS_BUILT_INS = "tensorflow.python.autograph.operators.py_builtins"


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


def is_calling() -> bool:
    """Says whether a user's function itself, and no library, called the function that asks.

    Use it only to refuse.
    """
    if not _thread.in_function:
        return False
    module = sys._getframe(2).f_globals
    is_library = (module.get("__file__") or "").startswith(_LIBRARIES)
    return not is_library or module.get("__name__") == _AUTOGRAPHS_BUILT_INS
