"""Paints a batch's masks, boxes, points and class names over the photos that they belong to."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tfds_seqfeat.data import paths, picture
from tfds_seqfeat.data.padded import Padded
from tfds_seqfeat.data.spec import FieldSpec
from tfds_seqfeat.roles.boxes import Box
from tfds_seqfeat.roles.points import Points
from tfds_seqfeat.roles.rasters import IMAGE, MASK
from tfds_seqfeat.roles.signs import hints
from tfds_seqfeat.tools.viewing.class_names import ClassNames, name_of
from tfds_seqfeat.tools.viewing.marks import Colour, Marks

Index = tuple[int, ...]

_OPACITY = 0.5
# Of several labels of an object, such as its class and its pose, these name it.
_CLASS_KEYS = ("label", "labels", "class", "category", "type")
_DEPTH_WORDS = frozenset(["depth", "depthmap", "disparity", "disp"])
# The palette tells no more labels apart, zero among them.
_MOST_LABELS = 256


def is_picture(field: FieldSpec) -> bool:
    has_grid = field.role.is_raster and field.role.needs(field.shape, field.dtype) is None
    return bool(field.pixel_axes) or has_grid


def holds_depths(field: FieldSpec, values: np.ndarray) -> bool:
    """Says whether a mask holds measurements, which have no labels to colour."""
    if field.role != MASK:
        return False
    if field.dtype.kind == "f" or _DEPTH_WORDS & hints(field.path.rpartition("/")[2]).keys():
        return True
    return field.dtype.itemsize > 1 and len(np.unique(values)) > _MOST_LABELS


def overlaid(
    fields: Sequence[FieldSpec], batch: Mapping[str, Padded], names: ClassNames
) -> dict[str, Padded]:
    """Gives each image field that anything lies on, with that painted on it, at the size shown."""
    photos = [f for f in fields if f.role == IMAGE and batch[f.path].sizes.shape[-1] >= 2]
    outermost = min((len(photo.levels) for photo in photos), default=0)
    photos = [photo for photo in photos if len(photo.levels) == outermost]
    labels = [f for f in fields if f.path in names and not f.shape and f.dtype.kind in "iu"]
    paintable = [field for field in fields if not holds_depths(field, batch[field.path].values)]
    found = {}
    for photo in photos:
        layers = [field for field in paintable if photo in _photos_under(field, photos)]
        painter = _Painter(photo, layers, labels, batch, names)
        painted = painter.paint_all() if layers else None
        if painted is not None and painter.used:
            found[f"{photo.path} with {', '.join(sorted(painter.used))}"] = painted
    return found


def _photos_under(field: FieldSpec, photos: Sequence[FieldSpec]) -> list[FieldSpec]:
    """Of several cameras, a field belongs to the one whose group it is in."""
    if not (field.role == MASK or isinstance(field.role, Box | Points)):
        return []
    if field.role.needs(field.shape, field.dtype):
        return []
    possible = [
        photo
        for photo in photos
        if len(field.levels) >= len(photo.levels) and photo.path in (field.lies_in or [photo.path])
    ]
    group = field.path
    while group:
        group = group.rpartition("/")[0]
        if nearest := [photo for photo in possible if paths.is_within(photo.path, group)]:
            return nearest
    return []


@dataclasses.dataclass
class _Painter:
    """Paints the `layers` on one field of photos, and notes in `used` those that showed."""

    photo: FieldSpec
    layers: Sequence[FieldSpec]
    labels: Sequence[FieldSpec]
    batch: Mapping[str, Padded]
    names: ClassNames
    used: set[str] = dataclasses.field(default_factory=set)

    def paint_all(self) -> Padded:
        photos = self.batch[self.photo.path]
        *outer, _ = photos.sizes.shape
        side, tones = (
            picture.side_of(len(outer) - 1, large=True),
            picture.DisplayRange.of_batch(photos),
        )
        padded_size = photos.values.shape[len(outer) :][:2]
        scale = side / max(*padded_size, 1)
        values = np.zeros((*outer, *picture.scaled_size(padded_size, scale), 3), np.uint8)
        sizes = np.zeros((*outer, 2), np.int32)
        for index in map(tuple, np.argwhere(photos.sizes[..., :2].all(-1))):
            size = photos.sizes[index][:2]
            pixels = tones.rgb(np.atleast_3d(photos.values[index][: size[0], : size[1]]))
            layers = [layer for layer in self.layers if self._is_parallel(layer, index)]
            for layer in (layer for layer in layers if layer.role == MASK):
                self._paint_masks(pixels, layer, index)
            shown = picture.scaled(pixels, scale)
            self._mark(Marks(shown, size, side), layers, index)
            sizes[index] = shown.height, shown.width
            values[index][: shown.height, : shown.width] = shown
        return Padded(values, photos.lengths, sizes)

    def _is_parallel(self, layer: FieldSpec, index: Index) -> bool:
        """A video's frames get only what has an element for each, which its tracks have not."""
        photos, found = self.batch[self.photo.path], self.batch[layer.path]
        if any(i >= size for i, size in zip(index, found.values.shape, strict=False)):
            return False
        pairs = zip(photos.lengths, found.lengths, strict=False)
        return all(
            ours[index[: ours.ndim]] == theirs[index[: theirs.ndim]] for ours, theirs in pairs
        )

    def _paint_masks(self, pixels: np.ndarray, layer: FieldSpec, index: Index) -> None:
        """An instance mask takes the colour of its object, and a label map those of its labels."""
        masks, size = self.batch[layer.path], pixels.shape[:2]
        for element in _elements(masks, index):
            if tuple(masks.sizes[element][:2]) == size:
                labels = np.atleast_3d(masks.values[element][: size[0], : size[1]])
                inside = labels.any(-1)
                is_map = element == index
                colours = (
                    picture.mask_colours(labels)[inside] if is_map else _colour(element, index)
                )
                pixels[inside] = pixels[inside] * (1 - _OPACITY) + np.multiply(colours, _OPACITY)
                self.used.add(layer.path)

    def _mark(self, marks: Marks, layers: Sequence[FieldSpec], index: Index) -> None:
        """An object's name goes to its box or, if it has none, to its points."""
        named: dict[tuple[str, Index], tuple[np.ndarray, Colour]] = {}
        for layer in sorted(layers, key=lambda layer: not isinstance(layer.role, Box)):
            label = self._label_of(layer)
            for place, corner in self._marked(marks, layer, index):
                self.used.add(layer.path)
                if label and corner is not None:
                    key = (label.path, place[: len(label.levels) + 1])
                    named.setdefault(key, (corner, _colour(place, index)))
        for (path, place), (corner, colour) in named.items():
            number = int(self.batch[path].values[place])
            marks.name(name_of(number, self.names[path]), corner, colour)
        marks.finish()

    def _marked(
        self, marks: Marks, layer: FieldSpec, index: Index
    ) -> Iterator[tuple[Index, np.ndarray | None]]:
        """Draws each box or group of points. Yields its place, and the corner for its name."""
        role, padded = layer.role, self.batch[layer.path]
        if isinstance(role, Box):
            for place, numbers in _items(padded, index, axes=1):
                yield place, marks.box(role, numbers, _colour(place, index))
        elif isinstance(role, Points):
            depth = len(self.photo.levels)
            draw = marks.polygon if _holds_polygons(layer, depth) else marks.points
            axes = 2 if _has_axis_of_points(layer, depth) else 1
            for place, numbers in _items(padded, index, axes):
                yield place, draw(role, np.atleast_2d(numbers), _colour(place, index))

    def _label_of(self, layer: FieldSpec) -> FieldSpec | None:
        """Finds the class label in the innermost sequence of objects that the layer lies in."""
        around = [level.name for level in layer.levels]
        found = [
            label
            for label in self.labels
            if len(label.levels) > len(self.photo.levels)
            and [level.name for level in label.levels] == around[: len(label.levels)]
        ]

        def rank(label: FieldSpec) -> tuple[bool, int]:
            return label.path.rpartition("/")[2] in _CLASS_KEYS, len(label.levels)

        return max(found, key=rank, default=None)


def _has_axis_of_points(field: FieldSpec, depth: int) -> bool:
    """Says whether its last axis but one lists one object's points, and not objects."""
    is_own = len(field.levels) > depth and field.levels[-1].path == field.path
    return len(field.shape) > 1 or is_own


def _holds_polygons(field: FieldSpec, depth: int) -> bool:
    """Each object's own varying number of points is an outline. A photo's may be a mere cloud."""
    if not _has_axis_of_points(field, depth) or field.shape[-1] == 3:
        return False
    of_objects = len(field.dims) - depth > 2
    return "polygon" in hints(field.path) or (field.dims[-2] is None and of_objects)


def _elements(padded: Padded, index: Index) -> Iterator[Index]:
    """Yields the indices of the real elements at or below the index of a photo."""
    real = padded.mask() if padded.lengths else np.ones(padded.sizes.shape[:-1], bool)
    yield from ((*index, *inner) for inner in np.argwhere(real[index]).tolist())


def _items(padded: Padded, index: Index, axes: int) -> Iterator[tuple[Index, np.ndarray]]:
    """Yields the real arrays of the last `axes` axes at or below a photo, each with its place."""
    groups: dict[Index, list[np.ndarray]] = {}
    for element in _elements(padded, index):
        numbers = padded.values[element][tuple(map(slice, padded.sizes[element]))]
        if numbers.ndim < axes:
            groups.setdefault(element[:-1], []).append(numbers)
            continue
        for inner in np.ndindex(numbers.shape[:-axes]):
            yield (*element, *inner), numbers[inner]
    yield from ((place, np.array(rows)) for place, rows in groups.items())


def _colour(place: Index, index: Index) -> Colour:
    """All that belongs to one object of a photo has one colour."""
    number = place[len(index)] if len(place) > len(index) else 0
    return tuple(picture.label_colours(np.array(number + 1)).tolist())
