"""Finds the random generators that users' functions call, wherever those are kept.

A draw that rarely changes a result still moves its generator. Python's `sys.monitoring` reports
each call, and is told to stop reporting at every place that calls something else, so a function
keeps its speed.
"""

import contextlib
import functools
import pickle
import random
import sys
import threading
import types
from collections.abc import Iterator

import numpy as np

from tfds_seqfeat.data import callers
from tfds_seqfeat.data.locks import Lock

_KINDS = (random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator)
_METHODS = (types.MethodType, types.BuiltinMethodType)
# Python sets the last four aside for optimisers, profilers, coverage and debuggers.
_TOOL_IDS = (4, 3, 5, 2, 1, 0)


class Watch:
    """The generators that functions have called in one thread."""

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.called: dict[int, object] = {}

    def take_states(self) -> list[object]:
        """Gives their states in the order of first use, and forgets them."""
        called, self.called = self.called, {}
        return [_state(generator) for generator in called.values()]


_watches: list[Watch] = []
_lock = Lock()


@contextlib.contextmanager
def watch() -> Iterator[Watch]:
    """Watches the functions that this thread runs."""
    found = Watch()
    with _lock:
        if not _watches:
            _start_monitoring()
        _watches.append(found)
    try:
        yield found
    finally:
        with _lock:
            _watches.remove(found)
            if not _watches:
                sys.monitoring.free_tool_id(_tool_id(__name__))


def global_states() -> list[object]:
    """Compiled code can draw from these with no call that Python sees."""
    torch = sys.modules.get("torch")
    return [
        random.getstate(),
        pickle.dumps(np.random.get_state(legacy=False)),
        torch and torch.get_rng_state().numpy().tobytes(),
    ]


def _start_monitoring() -> None:
    monitoring, tool = sys.monitoring, _tool_id(None)
    monitoring.use_tool_id(tool, __name__)
    monitoring.register_callback(tool, monitoring.events.CALL, _on_call)
    monitoring.restart_events()
    monitoring.set_events(tool, monitoring.events.CALL)


def _tool_id(user: str | None) -> int:
    return next(n for n in _TOOL_IDS if sys.monitoring.get_tool(n) == user)


def _on_call(code: types.CodeType, offset: int, callee: object, first_argument: object) -> object:
    if type(callee) is functools.partial:
        callee = callee.func
    owner = callee.__self__ if type(callee) in _METHODS else None  # type: ignore[attr-defined]
    for candidate in (owner, first_argument):
        if issubclass(type(candidate), _KINDS):
            for found in tuple(_watches):
                if found.thread == threading.get_ident() and callers.in_function():
                    found.called[id(candidate)] = candidate
            return None
    return sys.monitoring.DISABLE


def _state(generator: object) -> object:
    if isinstance(generator, random.SystemRandom):
        return object()  # It has no state, and never repeats.
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return pickle.dumps(generator.get_state(legacy=False))
    bits = generator.bit_generator if isinstance(generator, np.random.Generator) else generator
    assert isinstance(bits, np.random.BitGenerator)
    return pickle.dumps(bits.state)
