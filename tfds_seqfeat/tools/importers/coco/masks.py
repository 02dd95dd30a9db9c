"""Turns COCO's polygons and run lengths into masks, pixel for pixel as pycocotools does.

Runs go down the columns, from the top left, and the first is one of zeros.
"""

import dataclasses
import types

import cv2
import numpy as np

from tfds_seqfeat.tools.importers.coco.json_file import Fields, refusal

type Size = tuple[int, int]

# pycocotools walks along each edge, in memory that grows with its length. So a corner may only lie
# this many times the photo's longer side from it.
_MOST_SIDES_AWAY = 100
_TRIANGLE = 6


@dataclasses.dataclass(frozen=True, slots=True)
class Polygons:
    """The parts of one object, each as x, y, x, y and so on."""

    parts: list[np.ndarray]

    def check(self, size: Size) -> None:
        _pycocotools()
        for part in self.parts:
            if not (farthest := np.abs(part).max()) <= _MOST_SIDES_AWAY * max(size):
                raise ValueError(
                    f"a polygon has the coordinate {farthest:g}, which is nowhere near its photo. "
                    f"Give corners in pixels."
                )

    def runs(self, size: Size) -> np.ndarray:
        tools = _pycocotools()
        parts = tools.frPyObjects(self.parts, *size)
        return _unpacked((parts[0] if len(parts) == 1 else tools.merge(parts))["counts"])


@dataclasses.dataclass(frozen=True, slots=True)
class RunLengths:
    """A mask's height and width, and its runs as numbers or as COCO's compressed text."""

    size: list[int]
    counts: np.ndarray | str

    def check(self, size: Size) -> None:
        if self.size != list(size):
            raise ValueError(
                f"its mask has the height and width {self.size}, but its photo has {list(size)}. "
                f"Give the photo that was labelled."
            )
        runs, pixels = self.runs(size), size[0] * size[1]
        if runs.sum() != pixels or not 0 <= runs.min() <= runs.max() <= pixels:
            raise ValueError(
                f"its run lengths do not add up to the {pixels:,} pixels of its photo. Export the "
                f"mask again."
            )

    def runs(self, size: Size) -> np.ndarray:
        return _unpacked(self.counts.encode()) if isinstance(self.counts, str) else self.counts


type Segmentation = Polygons | RunLengths


def segmentation_of(annotation: Fields) -> Segmentation | None:
    """Gives None if it has none. A polygon of under three corners covers no pixel."""
    match annotation.get("segmentation") or None:
        case None:
            return None
        case {"size": list(size), "counts": str(counts)}:
            return RunLengths(size, counts)
        case {"size": list(size), "counts": np.ndarray(ndim=1) as counts}:
            return RunLengths(size, counts)
        case list(parts) if all(getattr(x, "ndim", 0) == 1 and len(x) % 2 == 0 for x in parts):
            parts = [part for part in parts if len(part) >= _TRIANGLE]
            return Polygons(parts) if parts else None
    expected = "polygons as [[x, y, x, y, ...], ...], or run lengths with 'size' and 'counts'"
    raise refusal(annotation, "segmentation", expected)


def mask_of(segmentation: Segmentation | None, size: Size) -> np.ndarray:
    """Gives zeros and ones of `[height, width, 1]`, row after row in memory.

    Only the columns that the object touches are unpacked and transposed. pycocotools unpacks them
    all with the GIL held, and leaves the transposing, which takes longer than compressing a mask.
    """
    height = size[0]
    mask = np.zeros((*size, 1), np.uint8)
    if segmentation is None or len(runs := segmentation.runs(size)) < 2:
        return mask
    up_to_last_ones = np.array(runs[: len(runs) // 2 * 2])
    left, up_to_last_ones[0] = divmod(runs[0], height)
    runs = np.append(up_to_last_ones, -up_to_last_ones.sum() % height)
    values = np.zeros(len(runs), np.uint8)
    values[1::2] = 1
    columns = values.repeat(runs).reshape(-1, height)
    if len(columns):
        mask[:, left : left + len(columns), 0] = cv2.transpose(columns)
    return mask


def _unpacked(text: bytes) -> np.ndarray:
    """Reads compressed run lengths.

    From "0" on, a character holds five bits of a signed number, the lowest first, and a sixth that
    says whether more follow. From the fourth on, a number is added to the run before the last.
    """
    codes = np.frombuffer(text, np.uint8).astype(np.int64) - ord("0")
    (ends,) = (codes < 32).nonzero()
    if not len(ends):
        return ends
    starts = np.concatenate([[0], ends[:-1] + 1])
    digits = codes[: ends[-1] + 1] & 31
    digits[ends] = (digits[ends] ^ 16) - 16
    digits <<= 5 * (np.arange(len(digits)) - starts.repeat(ends - starts + 1))
    runs = np.add.reduceat(digits, starts)
    for alternate in (runs[1::2], runs[2::2]):
        alternate.cumsum(out=alternate)
    return runs


def _pycocotools() -> types.ModuleType:
    try:
        import pycocotools.mask
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            'Making masks of COCO\'s polygons needs pycocotools: pip install ".[coco]" in this '
            "package's checkout, or pip install pycocotools."
        ) from error
    return pycocotools.mask
