"""Compares a batch with the examples that were written, before and after a crop and a flip."""

from typing import NamedTuple

import numpy as np

import tfds_seqfeat as sf
from catalogue import examples, meanings


class Crop(NamedTuple):
    """Takes x and y in a cropped image to the original, both as shares of their image."""

    scale: np.ndarray
    shift: np.ndarray

    @classmethod
    def shown_by(cls, photo):
        """Reads it off the pixels. In a grey photo, y is taken to be as x."""
        inner = slice(len(photo) // 6, -len(photo) // 6)
        shares = ((np.arange(len(photo)) + 0.5) / len(photo))[inner]
        across = photo[..., 0].mean(0)
        down = photo[..., 1].mean(1) if photo.shape[2] > 1 else across
        lines = [np.polyfit(shares, values[inner] / 255, 1) for values in (across, down)]
        return cls(*np.transpose(lines))

    def source_of(self, points):
        return points * self.scale + self.shift

    def clipped(self, corners):
        return np.clip(corners, *np.sort(self.source_of(np.array([[0], [1]])), 0))


def check_unchanged(schema, batch):
    for leaf in schema.leaves.values():
        for _, _, old, new in _pairs(schema, leaf, batch):
            _check_same(leaf, old, new)


def check_moved(schema, batch, side):
    """Every leaf must lie on its pixels, in images that were cropped to `side` and flipped."""
    for leaf in schema.leaves.values():
        for number, place, old, new in _pairs(schema, leaf, batch):
            if leaf.meaning in (meanings.DATA, meanings.UNFIT):
                _check_same(leaf, old, new)
                continue
            if leaf.meaning in (meanings.PHOTO, meanings.LABELS):
                assert new.shape[:2] == (side, side), leaf.path
            photo = examples.photo_of(schema, leaf)
            _, _, _, pixels = next(x for x in _pairs(schema, photo, batch) if x[0] == number)
            crop, size = Crop.shown_by(pixels), examples.size_of(schema, leaf, number)[::-1]
            if leaf.meaning == meanings.PHOTO:
                _check_photo(leaf, crop, new, size)
            elif leaf.meaning == meanings.LABELS:
                _check_labels(schema, leaf, crop, new)
            elif leaf.meaning == meanings.AREA:
                left = _share_left(schema, leaf, number, place, crop)
                growth = side**2 / abs(crop.scale * size).prod()
                assert abs(new / growth - old * left) < old * 0.06, leaf.path
            else:
                _check_coordinates(leaf, crop, _shares(leaf, old, size), _shares(leaf, new, side))


def flattened(batch, above=""):
    if not isinstance(batch, dict):
        return {above[:-1]: batch}
    return {
        path: leaf
        for key, child in batch.items()
        for path, leaf in flattened(child, f"{above}{key}/").items()
    }


def _pairs(schema, leaf, batch):
    """Yields each element's example and place, what was written there, and what was read."""
    leaves = flattened(batch)
    assert leaves.keys() == schema.leaves.keys()
    rows = leaves[leaf.path]
    rows = rows.unpad() if isinstance(rows, sf.Padded) else rows
    assert len(rows) == examples.COUNT

    def descend(number, place, old, new):
        if len(place) == len(leaf.lengths):
            yield number, place, old, new
            return
        assert len(old) == len(new), leaf.path
        for i, pair in enumerate(zip(old, new, strict=True)):
            yield from descend(number, (*place, i), *pair)

    for number, row in enumerate(rows):
        yield from descend(number, (), examples.written(schema, leaf, number), row)


def _check_same(leaf, old, new):
    if getattr(leaf.connector, "encoding_format", None) == "jpeg":
        np.testing.assert_allclose(new.astype(int), old, atol=4, err_msg=leaf.path)
    elif np.size(old) or np.size(new):
        np.testing.assert_array_equal(new, old, err_msg=leaf.path)


def _check_photo(leaf, crop, pixels, size):
    expected = crop.source_of(np.stack(examples.centres(*pixels.shape[:2]), -1)) * 255
    channels = min(pixels.shape[2], 2)
    assert abs(pixels[..., :channels] - expected[..., :channels]).mean() < 2, leaf.path
    columns = abs(crop.scale[0]) * size[0]
    assert len(np.unique(pixels[0, :, 0])) > 2 * columns, f"{leaf.path} is not blended"


def _check_labels(schema, leaf, crop, labels):
    assert np.isin(labels, examples.LABEL_VALUES).all(), f"{leaf.path} is blended"
    places = crop.source_of(np.stack(examples.centres(*labels.shape[:2]), -1))
    expected = examples.labels_at(schema, places[..., 0], places[..., 1])
    assert (np.atleast_3d(labels) == expected[..., None]).mean() > 0.85, leaf.path


def _check_coordinates(leaf, crop, old, new):
    found = crop.source_of(new)
    if leaf.meaning in meanings.BOXES:
        assert (new[0] <= new[1]).all(), leaf.path
        old, found = crop.clipped(old), np.sort(found, 0)
    np.testing.assert_allclose(found, old, atol=0.015, err_msg=leaf.path)


def _shares(leaf, numbers, size):
    """Gives points, or the two corners of a box, as x and y in shares of their image."""
    pairs = np.reshape(numbers, (-1, 2))
    pairs = pairs[:, ::-1] if leaf.meaning.endswith("YXYX") else pairs
    return pairs if leaf.meaning.startswith("REL_") else pairs / size


def _share_left(schema, area, number, place, crop):
    """Says how much of the box of an area's object lies inside the crop."""
    group = area.path.rpartition("/")[0]
    leaf = schema.leaves.get(f"{group}/bbox") or schema.leaves[f"{group}/bboxes"]
    box = _shares(leaf, examples.written(schema, leaf, number, place), None)
    return np.diff(crop.clipped(box), axis=0).prod() / np.diff(box, axis=0).prod()
