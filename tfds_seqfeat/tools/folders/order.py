"""Puts the names of a folder in the order that their numbers mean."""

import decimal
import itertools
import re
from collections.abc import Callable, Collection
from typing import Literal

# A hyphen is a minus only at the start of a name or after an underscore.
_NUMBER = re.compile(r"((?:(?<![^_])-)?\d+(?:\.\d+)*)")
_DOTTED = re.compile(r"\d\.\d")

# A name as pairs of a text and the number that follows it. Each number is a tuple of its parts.
Key = tuple[tuple[str, tuple[int | decimal.Decimal, ...]], ...]
Reading = Literal["decimals", "parts"]


def sort_key(stems: Collection[str]) -> Callable[[str], Key]:
    """Gives the key for names that lie together: `2` comes before `10`, in any letter case."""
    return _as_parts if _reading(stems) == "parts" else _as_decimals


def disputed_reading(stems: Collection[str]) -> Reading | None:
    """Says how numbers with a dot were read, if the other reading would give another order."""
    reading = _reading(stems)
    if reading and sorted(stems, key=_as_parts) != sorted(stems, key=_as_decimals):
        return reading
    return None


def _reading(stems: Collection[str]) -> Reading | None:
    """`1.10` is a decimal, unless two would be equal or what follows the dot counts up by one."""
    dotted = [stem for stem in stems if _DOTTED.search(stem)]
    if not dotted:
        return None
    in_parts = sorted(set(map(_as_parts, dotted)))
    if len(set(map(_as_decimals, dotted))) < len(in_parts):
        return "parts"
    steps = set()
    for before, after in itertools.pairwise(in_parts):
        # The first number in which two neighbours differ is the one that orders them.
        (text, old), (new_text, new) = next(
            (pair for pair in zip(before, after, strict=False) if pair[0] != pair[1]),
            (("", ()), ("", ())),
        )
        if text == new_text and len(old) == len(new) == 2 and old[0] == new[0]:
            steps.add(new[1] - old[1])
    # Nobody counts with a leading zero after some dots but not others: `0.05, 0.6` are decimals.
    widths = {len(digits) for stem in dotted for digits in re.findall(r"\d\.(\d+)", stem)}
    padded_unevenly = len(widths) > 1 and any(re.search(r"\d\.0\d", stem) for stem in dotted)
    is_signed = any(number.startswith("-") for stem in dotted for number in _NUMBER.findall(stem))
    return "parts" if steps == {1} and not padded_unevenly and not is_signed else "decimals"


def _as_parts(stem: str) -> Key:
    return _key(stem, lambda number: tuple(map(int, number.split("."))))


def _as_decimals(stem: str) -> Key:
    """Numbers with several dots, such as dates and versions, are always read in parts."""

    def read(number: str) -> tuple[int | decimal.Decimal, ...]:
        parts = number.split(".")
        return (decimal.Decimal(number),) if len(parts) == 2 else tuple(map(int, parts))

    return _key(stem, read)


def _key(stem: str, read: Callable[[str], tuple[int | decimal.Decimal, ...]]) -> Key:
    pieces = _NUMBER.split(stem.casefold())
    return tuple(itertools.zip_longest(pieces[::2], map(read, pieces[1::2]), fillvalue=()))  # type: ignore[arg-type]
