"""A lock that Ctrl-C cannot leave held.

Python 3.14 may raise `KeyboardInterrupt` after `with` has taken one of `threading`'s locks, but
before the block that would release it. Python 3.15 no longer does.
"""

import threading
from collections.abc import Callable


class Lock:
    """For `with`. The thread that holds it may take it again."""

    def __init__(self) -> None:
        # Only a reentrant lock knows its holder, and so whether an interrupted call had taken it.
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        try:
            self._lock.acquire()
        except BaseException:
            try:  # noqa: SIM105 (A second Ctrl-C could land inside `contextlib.suppress`.)
                self._lock.release()
            except RuntimeError:  # It was still waiting for another thread.
                pass
            raise

    @property
    def __exit__(self) -> Callable[..., None]:
        """Gives the built-in method, since one in Python could be interrupted as it starts."""
        return self._lock.__exit__
