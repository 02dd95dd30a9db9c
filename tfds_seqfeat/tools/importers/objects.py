"""What the formats with boxes have in common."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import tensorflow_datasets as tfds

from tfds_seqfeat.features import sequence
from tfds_seqfeat.features.tensor import Tensor
from tfds_seqfeat.tools.importers.photos import Photo

# Relative coordinates may stray a little past 1.
_RELATIVE_BELOW = 1.5


def objects_feature(classes: Sequence[str], others: Mapping[str, object]) -> sequence.Sequence:
    """Gives the connector of `objects`: a `label`, a `box` and the others."""
    return sequence.Sequence({"label": class_label(classes), "box": box_feature(), **others})


def box_feature() -> Tensor:
    return Tensor(shape=(4,), dtype=np.float32, role="XYXY")


def class_name(written: str) -> str:
    """Spells alike the names that differ only in spaces, or in how an accent is encoded."""
    return " ".join(unicodedata.normalize("NFC", written).split())


def class_notes(path: str, names: Sequence[str]) -> list[str]:
    """Points out a class with no name, and the first two that may have been meant as one."""
    notes = counted(f"Classes of {path} with no name", [n for n, x in enumerate(names) if not x])
    spellings: dict[str, str] = {}
    for name in names:
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (other := spellings.setdefault(plain, name)) != name:
            return [*notes, f"{path} has both {other!r} and {name!r}, which are two classes"]
    return notes


def class_label(names: Sequence[str]) -> tfds.features.ClassLabel:
    """TFDS keeps the names in a text file, a line each, and refuses two that are equal.

    So a name that is blank or has come before gets its number added.
    """
    distinct: dict[str, None] = {}
    for number, name in enumerate(names):
        line = class_name(name)
        while not line or line in distinct:
            line = f"{line} ({number})".lstrip()
        distinct[line] = None
    return tfds.features.ClassLabel(names=list(distinct))


def flag_feature() -> Tensor:
    return Tensor(shape=(), dtype=np.bool_, role="data")


def clipped(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Cuts `[N, 4]` of XYXY to a photo of this height and width."""
    return boxes.clip(0, size[::-1] * 2).astype(np.float32)


def overhanging(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Says of each box whether it reaches further out of its photo than rounding explains."""
    return (np.abs(boxes - clipped(boxes, size)) > 1).any(axis=1)


def check_box(box: Sequence[float], photo: Photo | None) -> None:
    """Refuses XYXY that is inverted or, by more than rounding explains, outside its photo."""
    left, top, right, bottom = box
    if right < left or bottom < top:
        raise ValueError(
            f"the box ends at ({right:g}, {bottom:g}), before it starts at ({left:g}, {top:g}). "
            f"Start it at its upper left corner."
        )
    if photo is None:
        return
    height, width = photo.size
    is_outside = left >= width or top >= height or right <= 0 or bottom <= 0
    if is_outside and overhanging(np.array([box]), photo.size).any():
        raise ValueError(
            f"the box lies outside {photo.path.name}, which is {width} wide and {height} high. "
            f"Mend or remove it."
        )


def refuse_relative(boxes: Iterable[tuple[object, Sequence[float]]]) -> None:
    """Each XYXY comes with its source. Refuses a source whose boxes all lie in the first pixel."""
    largest: dict[object, float] = {}
    for source, box in boxes:
        largest[source] = max(largest.get(source, 0), *box)
    for source, coordinate in largest.items():
        if 0 < coordinate < _RELATIVE_BELOW:
            raise ValueError(
                f"{source}: no corner of a box is over {coordinate:g}, so they seem to be relative "
                f"to the photo's size. Multiply them by its width and height, to give pixels."
            )


def counted(what: str, paths: Sequence[object]) -> list[str]:
    """Gives a note with the number of cases and the first of them, unless there is none."""
    return [f"{what}: {len(paths):,}, such as {paths[0]}"] if paths else []


def clipping_notes(boxes_by_photo: Sequence[tuple[Photo, np.ndarray]]) -> list[str]:
    """Counts the boxes that `clipped` cuts by over a pixel, and those that then have no size."""
    cut = [
        photo.path
        for photo, boxes in boxes_by_photo
        for _ in range(overhanging(boxes, photo.size).sum())
    ]
    stored = ((str(photo.path), clipped(boxes, photo.size)) for photo, boxes in boxes_by_photo)
    return [*counted("Boxes that were clipped to their photo", cut), *box_notes(stored)]


def box_notes(boxes_by_photo: Iterable[tuple[str, np.ndarray]]) -> list[str]:
    """Counts the boxes that have no size. Each photo's name comes with its `[N, 4]` of XYXY."""
    count, first = 0, None
    for name, boxes in boxes_by_photo:
        if empty := int((boxes[:, 2:] <= boxes[:, :2]).any(axis=1).sum()):
            count, first = count + empty, first or name
    if not count:
        return []
    return [f"Kept {count:,} boxes of no size, such as in {first}. sf.SanitizeBoxes drops them"]
