"""Says which libraries are calling. Guards may refuse by that, but no result depends on it."""

import inspect
import traceback

# Grain wraps each outermost `__next__`, to shorten tracebacks.
_GRAINS_WRAPPER = "grain._src.core.traceback_util"


def includes(module: str, function: str | None = None) -> bool:
    """Says whether a library's module, or just one function of it, is on the stack.

    `module` is the end of its name, since some libraries are published under two.
    """
    return any(name.endswith(module) and function in (None, code) for name, code in _stack())


def direct() -> str:
    """Names the module that called the function which calls this."""
    others = [name for name, _ in _stack() if name not in (__name__, _GRAINS_WRAPPER)]
    return others[1] if others[1:] else ""


def _stack() -> list[tuple[str, str]]:
    """Gives each frame's module and function. A frame that was kept would keep loaders alive."""
    frames = traceback.walk_stack(inspect.currentframe())
    return [(frame.f_globals.get("__name__", ""), frame.f_code.co_name) for frame, _ in frames]
