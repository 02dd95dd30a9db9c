"""What `SequenceFolder` needs of a folder that has been read."""

from typing import Protocol

import tensorflow_datasets as tfds

from tfds_seqfeat.tools.writing.writer import Split


class Contents(Protocol):
    """Plain files, or what an importer has read.

    Attributes:
        features: The dataset's connector.
        supervised_keys: The input and the target, if there is a label for each example.
        counts: The number of examples of each split.
        notes: What the owner of the folder may not expect.
        other_files: The paths that were skipped because they are no images.
        faults: What is wrong with the examples that are left out before any pixel is read.
        remedy: What to do about them.
        leaves_gaps: Whether a bad file leaves a 0x0 image in its sequence.
    """

    features: tfds.features.FeaturesDict
    supervised_keys: tuple[str, ...] | None
    counts: dict[str, int]
    notes: list[str]
    other_files: list[str]
    faults: list[str]
    remedy: str
    leaves_gaps: bool

    def fingerprint(self, settings: tuple[object, ...]) -> str:
        """Changes whenever a build would give other records."""

    def first_examples(self) -> list[str]:
        """Gives lines that show which files make up the first few examples."""

    def splits(self, limit: int | None) -> dict[str, Split]:
        """Gives at most `limit` examples of each split, in the order in which they are written."""
