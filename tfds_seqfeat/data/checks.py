"""Checks the numbers that users give as options."""

from __future__ import annotations

import numbers


def whole_number(name: str, value: object, least: int = 1) -> int:
    """Gives `value` as an int, or raises a `ValueError` that names the option."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, but is {value!r}.")
    return int(value)
