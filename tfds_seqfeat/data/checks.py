"""Checks the numbers that users give as options."""

import math
import numbers
from collections.abc import Sequence

from tfds_seqfeat import limits


def whole_number(name: str, value: object, least: int = 1) -> int:
    """Gives `value` as an int, or raises a `ValueError` that names the option."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, but is {value!r}.")
    return int(value)


def image_size(name: str, value: object) -> tuple[int, int]:
    """Gives `(height, width)` from a pair, or from one number for a square."""
    sides = value if isinstance(value, tuple | list) else (value, value)
    if len(sides) != 2:
        raise ValueError(f"{name} must be (height, width) or one number, but is {value!r}.")
    height, width = (whole_number(f"Each side of {name}", side) for side in sides)
    within_pixel_limit(name, height, width)
    return height, width


def within_pixel_limit(name: str, height: float, width: float) -> None:
    if height * width > limits.MAX_IMAGE_PIXELS:
        raise ValueError(f"{name} gives over {limits.MAX_IMAGE_PIXELS:,} pixels. Ask for fewer.")


def is_finite(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def number_range(name: str, value: object) -> tuple[float, float]:
    ends = value if isinstance(value, tuple | list) else ()
    if len(ends) != 2 or not all(map(is_finite, ends)) or ends[0] > ends[1]:
        raise ValueError(f"{name} must be (low, high) with low <= high, but is {value!r}.")
    return float(ends[0]), float(ends[1])


def positive_range(name: str, value: object) -> tuple[float, float]:
    ends = value if isinstance(value, tuple | list) else ()
    is_pair = len(ends) == 2 and all(isinstance(end, numbers.Real) for end in ends)
    if not is_pair or not 0 < ends[0] <= ends[1] < math.inf:
        raise ValueError(f"{name} must be (low, high) with 0 < low <= high, but is {value!r}.")
    return float(ends[0]), float(ends[1])


def share(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, but is {value!r}.")
    return float(value)


def shares(name: str, value: object) -> tuple[float, float]:
    """Gives a share for down and one for across, from a pair or from one number for both."""
    down, across = value if isinstance(value, tuple | list) and len(value) == 2 else (value, value)
    return share(name, down), share(name, across)


def frame_rate(name: str, value: object) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not 0 < float(value) <= 1000
    ):
        raise ValueError(f"{name} must be a number above 0 and up to 1,000, but is {value!r}.")
    return float(value)


def checked_fields(option: str, fields: str | Sequence[str] | None) -> tuple[str, ...] | None:
    """Gives the paths of a `fields=` option as a tuple, or None for the default."""
    if fields is None:
        return None
    given = tuple(fields) if isinstance(fields, list | tuple) else (fields,)
    if not given or not all(isinstance(path, str) for path in given):
        raise ValueError(f"{option} must be a path such as 'a/b', or a list of paths: {fields!r}.")
    return tuple(map(str, given))
