"""Tells one user's function from another by its results, so that a saved state can be checked.

Names will not do, since all lambdas share one. Nor will bytecode, which changes with Python's
version and stays the same when a variable that the function reads changes.
"""

import hashlib
from collections.abc import Callable

import tree

from tfds_seqfeat.arrays import numpy_ops
from tfds_seqfeat.arrays.backend import Backend
from tfds_seqfeat.data.encoded import Encoded

# Of a larger array only the shape counts, since pixels differ a little between machines.
_MOST_VALUES = 256


class Fingerprint:
    """Gathers a function's results on its first trial samples, as long as they repeat."""

    def __init__(self, trials: int) -> None:
        self._trials, self._results = trials, list[str]()
        self._repeats = True

    def add(self, xp: Backend, result: object, again: Callable[[], object]) -> None:
        """`again` runs the function on the same sample once more. A graph gives no results."""
        if xp.NAME == "numpy" and self._repeats and len(self._results) < self._trials:
            self._results.append(_described(result))
            self._repeats = _described(again()) == self._results[-1]

    def digest(self) -> str | None:
        """Gives None for a function that is itself random."""
        if not (self._results and self._repeats):
            return None
        return hashlib.sha256(repr(self._results).encode()).hexdigest()[:16]


def _described(result: object) -> str:
    def facts(leaf: object) -> object:
        if isinstance(leaf, Encoded):
            return leaf.sizes.tolist()
        array = numpy_ops.as_array(leaf)
        if array.size > _MOST_VALUES:
            return array.shape
        if array.dtype.kind == "f":
            return array.shape, [f"{value:.3g}" for value in array.ravel().tolist()]
        is_comparable = array.dtype.kind != "O" or all(isinstance(x, bytes) for x in array.flat)
        return array.tolist() if is_comparable else array.shape

    return repr([(path, facts(leaf)) for path, leaf in tree.flatten_with_path(result)])
