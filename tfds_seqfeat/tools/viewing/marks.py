"""Draws boxes, points, polygons and names on one photo."""

import numpy as np
import PIL.Image
import PIL.ImageDraw

from tfds_seqfeat.data import picture
from tfds_seqfeat.roles.boxes import Box
from tfds_seqfeat.roles.points import Points

Colour = tuple[int, ...]

# The first and the second point of each mirror pair, so that one sees whether a flip swaps them.
_SIDE_COLOURS = ((0, 255, 0), (255, 0, 0))
_BLACK = (0, 0, 0)
# Names would hide a picture that is smaller than this.
_LEAST_SIDE_FOR_NAMES = 160
# Pillow takes long over a line that ends far outside its picture.
_FARTHEST = 10_000


class Marks:
    """Marks are drawn on the photo at the size that it is shown at, so that they stay sharp."""

    def __init__(self, shown: PIL.Image.Image, size: np.ndarray, side: int) -> None:
        """`size` is the photo's own height and width, and `side` that of the space it has."""
        self._pen, self._frame = PIL.ImageDraw.Draw(shown), size.astype(float)
        self._shown_size = np.array(shown.size)
        self._has_names, self._width = side >= _LEAST_SIDE_FOR_NAMES, side // 200 + 1
        self._dots: list[tuple[list[float], Colour]] = []

    def box(self, role: Box, numbers: np.ndarray, colour: Colour) -> np.ndarray | None:
        """Gives the x and y of its top left corner, unless it has no size."""
        low, high = map(self._shown, role.corners(numbers.astype(float), self._frame))
        if not (high > low).all():
            return None
        self._pen.rectangle([*low, *high], outline=colour, width=self._width)
        return low

    def points(self, role: Points, numbers: np.ndarray, colour: Colour) -> np.ndarray | None:
        """Notes those that are visible. Gives the x and y of the top left corner around them."""
        places = self._shown(role.places(numbers.astype(float), self._frame))
        is_visible = np.isfinite(places).all(-1) & (numbers[:, 2:] > 0).all(-1)
        sides = {
            n: _SIDE_COLOURS[side] for pair in role.mirror or () for side, n in enumerate(pair)
        }
        radius = self._width + 1
        for n in np.flatnonzero(is_visible).tolist():
            around = [*(places[n] - radius), *(places[n] + radius)]
            self._dots.append((around, sides.get(n, colour)))
        return places[is_visible].min(0) - radius if is_visible.any() else None

    def polygon(self, role: Points, numbers: np.ndarray, colour: Colour) -> np.ndarray | None:
        """Gives the x and y of the top left corner around it."""
        places = self._shown(role.places(numbers.astype(float), self._frame))
        places = places[np.isfinite(places).all(-1)]
        if len(places) < 3:
            return self.points(role, numbers, colour)
        self._pen.line(np.vstack([places, places[0]]).ravel().tolist(), colour, self._width)
        return places.min(0)

    def name(self, text: str, corner: np.ndarray, colour: Colour) -> None:
        """Writes above the corner, or as near to that as the picture allows."""
        if not self._has_names:
            return
        text, font = picture.short(text, 24), picture.font()
        size = np.array([font.getlength(text) + 3, 14])
        at = np.maximum(np.minimum(corner - (0, size[1]), self._shown_size - size), 0).round()
        self._pen.rectangle([*at, *(at + size)], fill=colour)
        self._pen.text((at[0] + 2, at[1]), text, _BLACK, font)

    def finish(self) -> None:
        """Draws the points, which come last so that nothing hides them."""
        for around, colour in self._dots:
            self._pen.ellipse(around, fill=colour, outline=_BLACK)

    def _shown(self, places: np.ndarray) -> np.ndarray:
        """Turns y and x in the photo into x and y in the picture."""
        return (places[..., ::-1] * self._shown_size / self._frame[::-1]).clip(
            -_FARTHEST, _FARTHEST
        )
