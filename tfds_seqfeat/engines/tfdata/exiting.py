"""Lets a process end while an iterator is still reading ahead through Python.

Once Python shuts down, it stops for good each thread that asks for the GIL. An iterator's
destructor waits for its threads, so it would never return. Iterators that are still alive then are
therefore left to the operating system, and keep TensorFlow's thread pools alive with them.
"""

import atexit
import ctypes
import functools

from tfds_seqfeat.arrays import tf_private


@functools.cache
def keep_iterators_at_exit() -> None:
    """Call this for a graph that may call Python."""
    atexit.register(_keep_iterators)


def _keep_iterators() -> None:
    # Users iterate over datasets that they derive from ours, so we never see their iterators made.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(tf_private.live_iterators()))
