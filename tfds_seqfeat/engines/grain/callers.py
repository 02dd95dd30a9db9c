"""Says which libraries are calling. Guards may refuse by that, but no result depends on it."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Iterator
from types import FrameType

# Grain wraps each outermost `__next__`, to shorten tracebacks.
_GRAINS_WRAPPER = "grain._src.core.traceback_util"


def includes(module: str, function: str | None = None) -> bool:
    """Says whether this module of a library, or just one function of it, is on the stack."""
    return any(
        _module(frame).endswith(module) and function in (None, frame.f_code.co_name)
        for frame in _frames()
    )


def nearest(above: int) -> str:
    """Names the module of the caller's caller, or of a frame that many more `above` it."""
    frames = (frame for frame in _frames() if _module(frame) not in (__name__, _GRAINS_WRAPPER))
    return next((_module(frame) for n, frame in enumerate(frames) if n == above + 1), "")


def _frames() -> Iterator[FrameType]:
    caller = inspect.currentframe()
    return (frame for frame, _ in traceback.walk_stack(caller and caller.f_back))


def _module(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "")
