"""Turns the corners that VOC files write into XYXY, where pixel i covers i to i + 1."""

from collections.abc import Sequence

import numpy as np

from tfds_seqfeat.tools.importers.voc.xml_file import Annotation

# What each way of writing adds to XYXY. VOC counts pixels from 1, and includes both ends.
ADDED = {"voc": (1, 1, 0, 0), "xyxy": (0, 0, 0, 0), "xyxy+1": (1, 1, 1, 1)}


def boxes_of(annotation: Annotation, corners: str | None) -> np.ndarray:
    """Gives `[N, 4]`, not yet clipped. `corners` is the way of writing that the user names."""
    written = np.reshape([item.box for item in annotation.objects], (-1, 4))
    return written - ADDED[corners or _stated(annotation)]


def refuse_doubt(annotations: Sequence[Annotation]) -> None:
    """Raises if files that would be read by VOC's rule seem to count from 0."""
    found = [(x.path, item) for x in annotations if _stated(x) == "voc" for item in x.objects]
    below_one = [(path, item) for path, item in found if min(item.box) < 1]
    # A few stray fractions say nothing of the program that wrote the rest.
    decimal = [(path, item) for path, item in found if item.has_decimals]
    if below_one:
        (path, item), *_ = below_one
        cause = f"the box has a corner at {min(item.box):g}"
    elif 2 * len(decimal) > len(found):
        (path, item), *_ = decimal
        cause = "this box and most others have decimals"
    else:
        return
    raise ValueError(
        f"{path}, line {item.line}: {cause}, but Pascal VOC counts whole pixels from 1. If the "
        f"files count from 0, as CVAT's do, give --corners xyxy (corners='xyxy') to store the "
        f"numbers as they are. If they count from 1 all the same, give --corners voc."
    )


def _stated(annotation: Annotation) -> str:
    return "xyxy+1" if annotation.database.casefold().startswith("roboflow") else "voc"
