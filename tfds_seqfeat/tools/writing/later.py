"""Stands for an image that is only made when a thread is ready to encode it."""

import dataclasses
from collections.abc import Callable


@dataclasses.dataclass(frozen=True, slots=True)
class Later:
    """The value of an image, or of a whole sequence of images, in an example that is written.

    Attributes:
        make: Gives what the connector takes. It runs on any thread, beside others.
        weight: About how many bytes its pixels take.
        apply_exif: Whether to set this file upright, if that is known for it.
    """

    make: Callable[[], object]
    weight: int
    apply_exif: bool | None = None
