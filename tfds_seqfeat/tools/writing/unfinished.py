"""The parts of an encoded example that wait for its jobs, and how their outcomes complete it."""

from collections.abc import Sequence
from typing import NamedTuple

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.features.elements import check_lengths, columns_of
from tfds_seqfeat.features.sequence import no_elements, transposed
from tfds_seqfeat.features.tfds_private import Feature
from tfds_seqfeat.tools.writing.writer import Outcome


class Slot(NamedTuple):
    """Stands for what a job makes: one image, or with `is_sequence` a list of them."""

    job: int
    place: str
    is_sequence: bool


class Rows(NamedTuple):
    """The elements of a sequence, which a record holds as a list for each leaf."""

    rows: list[Tree]
    element: Feature


class WholeSequence(NamedTuple):
    """A list for each leaf of a sequence. All must be equally long, and as long as declared."""

    columns: Tree
    place: str
    length: int | None


def filled(part: Tree, outcomes: Sequence[Outcome]) -> Tree:
    """Gives what the connector's `encode_example` would."""
    match part:
        case dict():
            return {key: filled(child, outcomes) for key, child in part.items()}
        case Slot(job, place, is_sequence):
            if isinstance(outcome := outcomes[job], ValueError):
                raise ValueError(f"{place}: {outcome}")
            return outcome if is_sequence else outcome[0]
        case Rows(rows, element):
            if not rows:
                return no_elements(element)
            return transposed([filled(row, outcomes) for row in rows])
        case WholeSequence(columns, place, length):
            columns = filled(columns, outcomes)
            lengths = {keys: len(column) for keys, column in columns_of({place: columns})}
            check_lengths(lengths)
            if length is not None and (wrong := set(lengths.values()) - {length}):
                raise ValueError(
                    f"{place} has {wrong.pop()} elements, but is declared to have {length}. Leave "
                    f"`length` unset if it varies."
                )
            return columns
    return part
