"""TFDS connectors and padded batching for nested sequences of images of different sizes.

Importing this package does not import TensorFlow.
"""

from tfds_seqfeat.api import explain, largest_batch, load, load_numpy, padded_batch, rebatch
from tfds_seqfeat.batching.options import Batching, Packing
from tfds_seqfeat.data.encoded import Encoded
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.data.patches import Patches
from tfds_seqfeat.data.ragged import Ragged
from tfds_seqfeat.features.image import Image, Mask
from tfds_seqfeat.features.sequence import Sequence
from tfds_seqfeat.features.tensor import Tensor
from tfds_seqfeat.features.video import Video
from tfds_seqfeat.pipeline.options import Source
from tfds_seqfeat.roles.points import Points
from tfds_seqfeat.steps.choices import RandomApply, RandomChoice
from tfds_seqfeat.steps.clip import Clip
from tfds_seqfeat.steps.colour_step import ColorStep
from tfds_seqfeat.steps.convert_boxes import ConvertBoxes
from tfds_seqfeat.steps.crops import (
    CenterCrop,
    FixedCrop,
    RandomCrop,
    RandomResizedCrop,
    RandomSizeCrop,
)
from tfds_seqfeat.steps.flip import RandomFlip, RandomVerticalFlip
from tfds_seqfeat.steps.functions import Filter, Map
from tfds_seqfeat.steps.geometry import GeometricStep
from tfds_seqfeat.steps.iou_crop import RandomIoUCrop
from tfds_seqfeat.steps.jitter import (
    ColorJitter,
    RandomChannelPermutation,
    RandomGrayscale,
    RandomPhotometricDistort,
)
from tfds_seqfeat.steps.mosaic import Mosaic
from tfds_seqfeat.steps.normalize import Normalize
from tfds_seqfeat.steps.pad import Pad, RandomZoomOut
from tfds_seqfeat.steps.pixel_function import Pixels
from tfds_seqfeat.steps.random_affine import RandomAffine, RandomRotation
from tfds_seqfeat.steps.resize import Resize, ScaleJitter
from tfds_seqfeat.steps.sanitize import SanitizeBoxes
from tfds_seqfeat.steps.spread import Spread
from tfds_seqfeat.steps.views import Views
from tfds_seqfeat.steps.windows import Windows
from tfds_seqfeat.tools.conversion.convert import convert
from tfds_seqfeat.tools.sequence_folder import SequenceFolder
from tfds_seqfeat.tools.statistics import statistics
from tfds_seqfeat.tools.viewing.inspection import inspect
from tfds_seqfeat.tools.viewing.show import show
from tfds_seqfeat.tools.writing.write import write

__version__ = "0.2.0"

__all__ = [
    "Batching",
    "CenterCrop",
    "Clip",
    "ColorJitter",
    "ColorStep",
    "ConvertBoxes",
    "Encoded",
    "Filter",
    "FixedCrop",
    "GeometricStep",
    "Image",
    "Map",
    "Mask",
    "Mosaic",
    "Normalize",
    "Packing",
    "Pad",
    "Padded",
    "Patches",
    "Pixels",
    "Points",
    "Ragged",
    "RandomAffine",
    "RandomApply",
    "RandomChannelPermutation",
    "RandomChoice",
    "RandomCrop",
    "RandomFlip",
    "RandomGrayscale",
    "RandomIoUCrop",
    "RandomPhotometricDistort",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSizeCrop",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "SanitizeBoxes",
    "ScaleJitter",
    "Sequence",
    "SequenceFolder",
    "Source",
    "Spread",
    "Tensor",
    "Video",
    "Views",
    "Windows",
    "convert",
    "explain",
    "inspect",
    "largest_batch",
    "load",
    "load_numpy",
    "padded_batch",
    "rebatch",
    "show",
    "statistics",
    "write",
]
