"""TFDS connectors and padded batching for nested sequences of images of different sizes.

Importing this package does not import TensorFlow.
"""

from tfds_seqfeat.batches.padded import Padded
from tfds_seqfeat.batches.patches import Patches
from tfds_seqfeat.columns.edits import Clip, Resize
from tfds_seqfeat.connectors.image import Image, Mask
from tfds_seqfeat.connectors.sequence import Sequence
from tfds_seqfeat.folders.builder import SequenceFolder
from tfds_seqfeat.plan.options import Batching, Packing
from tfds_seqfeat.reading import largest_batch, load, load_numpy, padded_batch, rebatch
from tfds_seqfeat.viewing.inspection import inspect
from tfds_seqfeat.viewing.show import show

__version__ = "0.1.0"

__all__ = [
    "Batching",
    "Clip",
    "Image",
    "Mask",
    "Packing",
    "Padded",
    "Patches",
    "Resize",
    "Sequence",
    "SequenceFolder",
    "inspect",
    "largest_batch",
    "load",
    "load_numpy",
    "padded_batch",
    "rebatch",
    "show",
]
