"""Stops a builder that set a photo upright beside annotations, unless it was told to.

Annotations may have been drawn on a photo as viewers show it, or on its stored pixels. While
a connector encodes, it sees no other field. But before TFDS puts a dataset in place, it writes the
whole schema to the draft's folder and calls each connector's `save_metadata` with that folder.
"""

import json
import os
from collections.abc import Sequence

import tensorflow_datasets as tfds
from etils import epath

from tfds_seqfeat.features.leaves import Leaf, walk
from tfds_seqfeat.roles.annotation import Annotation
from tfds_seqfeat.roles.rasters import IMAGE, MASK

EXIF_REMEDY = (
    "Give apply_exif=True if it was labelled as viewers show it, or apply_exif=False if as its "
    "pixels are stored."
)


def annotation_among(leaves: Sequence[Leaf]) -> str | None:
    """Gives the path of a field that lies on a photo, such as boxes, or a mask beside a photo."""
    has_photo = any(leaf.field.role == IMAGE for leaf in leaves)
    for leaf in leaves:
        if isinstance(leaf.field.role, Annotation) or (has_photo and leaf.field.role == MASK):
            return leaf.path
    return None


class TurnedPhotos:
    """Remembers the first file that a connector has set upright by default."""

    def __init__(self) -> None:
        self._first: str | None = None

    def note(self, file: object) -> None:
        name = os.fspath(file) if isinstance(file, str | os.PathLike) else "a photo"
        self._first = self._first or name

    def refuse_beside_annotations(self, data_dir: epath.PathLike, field: str | None) -> None:
        """It also forgets the file, since the connector may serve another build."""
        first, self._first = self._first, None
        schema = epath.Path(data_dir) / "features.json"
        if first is None or not schema.exists():
            return
        features = tfds.features.FeatureConnector.from_json(json.loads(schema.read_text()))
        if annotation := annotation_among(list(walk(features))):
            raise ValueError(
                f"{field or 'An image field'}: {first} has an EXIF orientation, so it is unclear "
                f"which pixels {annotation} lies on. {EXIF_REMEDY} That is an argument of sf.Image "
                f"and sf.Mask, so for sf.Video use sf.Sequence(sf.Image(...))."
            )
