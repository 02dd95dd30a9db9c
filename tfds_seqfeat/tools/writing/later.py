"""Stands for a value that is only made when the writer is ready to encode it."""

import dataclasses
from collections.abc import Callable


@dataclasses.dataclass(frozen=True, slots=True)
class Later:
    """An image, a whole sequence of images, or a whole example, that is yet to be made.

    Attributes:
        make: Gives what the connector takes. For images it runs on any thread, beside others.
        weight: About how many bytes its pixels take.
        apply_exif: Whether to set this file upright, if that is known for it.
    """

    make: Callable[[], object]
    weight: int
    apply_exif: bool | None = None
