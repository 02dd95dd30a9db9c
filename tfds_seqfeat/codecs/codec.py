"""The protocols of a stored format, of a backend's decoder, and of an image made on demand."""

import abc
from typing import Protocol

import numpy as np

from tfds_seqfeat.arrays.backend import Array, Number, PadValue
from tfds_seqfeat.codecs.format import Header, ImageSpec
from tfds_seqfeat.codecs.regions import Region
from tfds_seqfeat.codecs.viewport import Interpolation


class Codec(Protocol):
    """One stored format in NumPy. `graph/payloads.py` has a decoder of each for the graph."""

    def read_header(self, data: bytes, spec: ImageSpec, /) -> Header:
        """Reads and checks what the bytes say of their image, without decoding it."""

    def decode(
        self,
        data: bytes,
        header: Header,
        spec: ImageSpec,
        region: Region | None,
        out: np.ndarray | None,
        /,
    ) -> np.ndarray:
        """Gives the pixels of a region as they are stored or, with no region, the image upright.

        `out` is a contiguous array of the whole image's shape, which it may decode into.
        """


class Canvas(Protocol):
    """Decodes a vector of images onto one tall array, the canvas, each starting at its own row.

    Reshaping that array gives the padded batch. The modules `canvas` and `graph.canvas` follow this
    protocol.
    """

    def read_headers(self, images: Array, spec: ImageSpec, /) -> Array:
        """Gives an int32 row of `Header` members for each image, after checking them."""

    def hold(self, values: Array, sizes: Array, /) -> tuple[Array, Number]:
        """Makes a vector of raw images, and their pitch, from images padded to one shape."""

    def paint(
        self,
        images: Array,
        headers: Array,
        spec: ImageSpec,
        tops: Array,
        canvas_size: tuple[Number, Number],
        viewports: Array | None,
        interpolation: Interpolation,
        fill: PadValue,
        /,
    ) -> Array:
        """Decodes images onto `[rows, width, channels]` of `fill`, each from its top row down."""


class LazyImage(abc.ABC):
    """Stands in a NumPy column for an image whose pixels are made when the painter asks.

    Its header says that it is raw, and so upright and never reduced.
    """

    @abc.abstractmethod
    def pixels(self, region: Region | None) -> np.ndarray:
        """Gives a region, or all of the image. The caller must not write to it."""
