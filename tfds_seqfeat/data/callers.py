"""Says who is calling. A guard may refuse by that, but no result depends on it."""

import contextlib
import os
import sys
import sysconfig
import threading
from collections.abc import Iterator
from types import FrameType

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_INSTALLED = map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))
_LIBRARY_FOLDERS = tuple(folder + os.sep for folder in (_PACKAGE, *_INSTALLED))
# Grain wraps each outermost `__next__`, to shorten tracebacks.
_GRAINS_WRAPPER = "grain._src.core.traceback_util"


class _Thread(threading.local):
    in_function = False


_thread = _Thread()


@contextlib.contextmanager
def running_function() -> Iterator[None]:
    """Marks this thread as inside a function in `transform`."""
    was_inside, _thread.in_function = _thread.in_function, True
    try:
        yield
    finally:
        _thread.in_function = was_inside


def in_function() -> bool:
    """Says whether a function in `transform` is running on this thread, however far up."""
    return _thread.in_function


def includes(module: str, function: str | None = None) -> bool:
    """Says whether a library's module, or just one function of it, is on the stack.

    `module` is the end of its name, since some libraries are published under two.
    """
    return any(
        _module_of(frame).endswith(module) and function in (None, frame.f_code.co_name)
        for frame in _callers_of(sys._getframe(1))
    )


def direct() -> str:
    """Names the module that called the function which asks."""
    return next(map(_module_of, _callers_of(sys._getframe(1))), "")


def is_users_function() -> bool:
    """Says whether a function in `transform` itself, and no library, called the one that asks."""
    if not in_function():
        return False
    caller = next(_callers_of(sys._getframe(1)))
    if _module_of(caller).startswith("tensorflow."):
        from tfds_seqfeat.arrays import tf_private  # The NumPy reader must not import TensorFlow.

        # In a graph, AutoGraph calls built-in functions on the user's behalf.
        return _module_of(caller) == tf_private.AUTOGRAPH_BUILT_INS
    return not (caller.f_globals.get("__file__") or "").startswith(_LIBRARY_FOLDERS)


def _callers_of(frame: FrameType) -> Iterator[FrameType]:
    """Yields the frames around one, innermost first. A frame that is kept keeps loaders alive."""
    while caller := frame.f_back:
        frame = caller
        if _module_of(frame) != _GRAINS_WRAPPER:
            yield frame


def _module_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "")
