"""Runs users' NumPy functions one call at a time in a process, as a `DataLoader` worker does.

Functions that were written for such workers seed a library's global generator, or reuse an array.
"""

import contextlib
import functools
import inspect
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TypeGuard

import numpy as np

from tfds_seqfeat.arrays.backend import Backend
from tfds_seqfeat.data import callers, paths
from tfds_seqfeat.data.locks import Lock
from tfds_seqfeat.data.padded import Padded

_NUMBERS = frozenset([int, float, bool])


_lock = Lock()


def _renew_lock() -> None:
    """The thread that held it when the process forked does not exist in the child."""
    global _lock
    _lock = Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def alone() -> Lock:
    """Gives the lock that keeps other threads' functions waiting."""
    return _lock


def check_callable(step: str, function: object) -> None:
    if not callable(function):
        raise TypeError(f"sf.{step} takes a function, but got {function!r}.")


def check_takes_sample(step: str, function: Callable[..., object], random: bool = False) -> None:
    """Refuses a function that cannot take a sample and, if it is `random`, a generator."""
    check_callable(step, function)
    if takes(function, 1 + random):
        return
    if random:
        remedy = "Give it both parameters, or leave random=True out"
    elif step == "Map" and takes(function, 2):
        remedy = (
            "For fn(image, rng) on each photo, give sf.Pixels(fn). For fn(example, rng), give "
            "sf.Map(fn, random=True)"
        )
    else:
        remedy = "Bind any other arguments with functools.partial"
    raise ValueError(
        f"sf.{step} calls fn(example{', rng' * random}), but {name_of(function)} cannot be called "
        f"so. {remedy}."
    )


def name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)


def takes(function: Callable[..., object], count: int) -> bool:
    """Says whether a function may be called with this many arguments, as far as it tells."""
    try:
        inspect.signature(function, follow_wrapped=False).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # It is compiled, and has no signature.
        pass
    return True


def call[T](
    xp: Backend,
    function: Callable[..., object],
    arguments: Sequence[object],
    concurrent: bool,
    finish: Callable[[object], T],
) -> T:
    """Gives `finish` of a function's result. In a graph, threads are TensorFlow's business."""

    def in_numpy() -> object:
        given = [
            leaf.values if isinstance(leaf, Padded) else leaf
            for leaf in paths.flatten(arguments[0]).values()
        ]
        arrays = [leaf for leaf in given if isinstance(leaf, np.ndarray)]
        with contextlib.nullcontext() if concurrent else _lock:
            return _own_copy(function(*arguments), arrays)

    with callers.running_function():
        if xp.NAME == "numpy":
            return xp.call(in_numpy, finish)
        try:
            return xp.call(functools.partial(function, *arguments), finish)
        except (AttributeError, NotImplementedError) as error:
            error.add_note(
                f"sf.load gives {name_of(function)} tensors. If it is written for NumPy, use "
                f"sf.load_numpy."
            )
            raise


def is_numbers(value: object) -> TypeGuard[list[float]]:
    """Says whether this is a list of Python's numbers, such as a tokeniser gives."""
    return type(value) is list and _NUMBERS.issuperset(map(type, value))


def _own_copy(result: object, given: Sequence[np.ndarray]) -> object:
    """Copies the arrays that the function made, since its next call may write to them."""
    if isinstance(result, np.ndarray):
        is_given = any(result is array for array in given) or any(
            np.may_share_memory(result, array) for array in given
        )
        return result if is_given else result.copy()
    if is_numbers(result):
        return result.copy()
    if isinstance(result, Mapping):
        return {key: _own_copy(child, given) for key, child in result.items()}
    if isinstance(result, list | tuple):
        children = [_own_copy(child, given) for child in result]
        return getattr(type(result), "_make", type(result))(children)
    torch = sys.modules.get("torch")
    return result.clone() if torch and isinstance(result, torch.Tensor) else result
