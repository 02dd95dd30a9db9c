"""Stands in a NumPy column for an image whose pixels are made when the painter asks for them."""

import abc

import numpy as np

from tfds_seqfeat.codecs.regions import Region


class Pending(abc.ABC):
    """Its header says that it is raw, and so upright and never reduced."""

    @abc.abstractmethod
    def pixels(self, region: Region | None) -> np.ndarray:
        """Gives a region, or all of the image. The caller must not write to it."""
