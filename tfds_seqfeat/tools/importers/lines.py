"""Reads the text files of a dataset by line, so that a fault can name its place."""

import contextlib
import math
import pathlib
import unicodedata
from collections.abc import Iterator


def numbered_lines(path: pathlib.Path) -> list[tuple[int, str]]:
    """Gives the lines that are not blank, each with its number and without outer spaces.

    Accents are joined to their letters, so that a name typed on macOS equals the same from Windows.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ValueError(f"{path} cannot be read ({error.strerror}). Replace it.") from None
    lines = enumerate(map(str.strip, unicodedata.normalize("NFC", text).split("\n")), 1)
    return [(number, line) for number, line in lines if line]


def finite_number(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None


@contextlib.contextmanager
def at_place(place: str) -> Iterator[None]:
    """Puts the place before the message of a `ValueError`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def at_line(path: pathlib.Path, number: int) -> contextlib.AbstractContextManager[None]:
    return at_place(f"{path}, line {number}")


@contextlib.contextmanager
def collecting(faults: list[str]) -> Iterator[None]:
    """A `ValueError` ends the block, and its message is added to `faults`."""
    try:
        yield
    except ValueError as error:
        faults.append(str(error))
