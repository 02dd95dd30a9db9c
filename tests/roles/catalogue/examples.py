"""Examples for any schema. A photo's red and green are the x and y of each pixel."""

import io
import zlib

import helpers
import numpy as np
import tensorflow_datasets as tfds

from catalogue import meanings

# For each example, the length of its sequences and the size of its images, where those vary.
_LENGTHS, _SIZES = (2, 0, 3), ((48, 64), (60, 44), (52, 52))
COUNT = len(_LENGTHS)
LABEL_VALUES = np.array([10, 200, 90])


def build(schema, data_dir):
    examples = [_example(schema, schema.features, (), number, ()) for number in range(COUNT)]
    return helpers.build(data_dir, schema.features, examples)


def written(schema, leaf, number, place=()):
    """Gives a leaf of one example as nested lists."""
    if len(place) == len(leaf.lengths):
        return _value(schema, leaf, number, place)
    length = _length(leaf.lengths[len(place)], number, place)
    return [written(schema, leaf, number, (*place, i)) for i in range(length)]


def photo_of(schema, leaf):
    """Gives the photo that a leaf lies in, which is the one with the most similar path."""

    def shared_keys(photo):
        return len(set(photo.path.split("/")) & set(leaf.path.split("/")))

    return max(schema.meaning(meanings.PHOTO), key=shared_keys)


def size_of(schema, leaf, number):
    """Gives the height and width of an image, or of the photo that any other leaf lies in."""
    if leaf.meaning not in (meanings.PHOTO, meanings.LABELS):
        leaf = photo_of(schema, leaf)
    divisor = 2 if (meanings.dataset_of(schema.name), leaf.path) in meanings.HALF_SIZE else 1
    pairs = zip(leaf.shape, _SIZES[number], strict=False)
    return np.array([side or usual // divisor for side, usual in pairs])


def labels_at(schema, x, y):
    """Gives the label at shares of the width and height. A grey photo can tell only x."""
    is_colour = any(photo.shape[2] == 3 for photo in schema.meaning(meanings.PHOTO))
    return LABEL_VALUES[(np.floor(x * 4) + np.floor(y * 3) * is_colour).astype(int) % 3]


def centres(height, width):
    """Gives the x and y of each pixel, as shares of the image."""
    return np.meshgrid((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height)


def _length(declared, number, place):
    """Inner sequences differ in length, and some are empty."""
    return declared or (_LENGTHS[number] - sum(place)) % 4


def _example(schema, feature, keys, number, place):
    if isinstance(feature, tfds.features.FeaturesDict):
        return {key: _example(schema, x, (*keys, key), number, place) for key, x in feature.items()}
    if isinstance(feature, tfds.features.Sequence):
        places = [(*place, i) for i in range(_length(feature._length, number, place))]
        return [_example(schema, feature.feature, keys, number, inner) for inner in places]
    value = _value(schema, schema.leaves["/".join(keys)], number, place)
    if isinstance(feature, tfds.features.Image):
        kind = (feature.encoding_format or "png").upper()
        pixels = value[..., 0] if value.shape[2] == 1 else value
        return io.BytesIO(helpers.file_bytes(pixels, kind, quality=98, subsampling=0))
    return tfds.features.BBox(*value) if isinstance(feature, tfds.features.BBoxFeature) else value


def _value(schema, leaf, number, place):
    rng = np.random.default_rng([zlib.crc32(leaf.path.encode()), number, *place])
    if leaf.meaning in (meanings.PHOTO, meanings.LABELS):
        x, y = centres(*size_of(schema, leaf, number))
        if leaf.meaning == meanings.PHOTO:
            planes = np.round([x * 255, y * 255, x * 0 + 128])
        else:
            planes = [labels_at(schema, x, y)] * 3
        pixels = np.stack(planes[: leaf.shape[2]], -1) if leaf.shape[2:] else planes[0]
        return pixels.astype(leaf.dtype)
    if leaf.meaning in (*meanings.BOXES, *meanings.POINTS):
        is_box = leaf.meaning in meanings.BOXES
        shares = rng.uniform(0.05, 0.95, leaf.shape)
        shares = shares * 0.4 + [0, 0, 0.6, 0.6] if is_box else shares
        sides = np.resize(size_of(schema, leaf, number)[::-1], leaf.shape)
        numbers = shares if leaf.meaning.startswith("REL_") else shares * sides
        return np.float32(numbers).astype(leaf.dtype)  # A stock tensor keeps only 32 bits.
    if isinstance(leaf.connector, tfds.features.ClassLabel):
        return int(rng.integers(leaf.connector.num_classes or 1))
    if leaf.dtype.kind == "O":
        return f"text {rng.integers(100)}".encode()
    shape = [dim or _LENGTHS[number] for dim in leaf.shape]
    low, high = (
        (400, 900) if leaf.meaning == meanings.AREA else (0, 2 if leaf.dtype == bool else 40)
    )
    return rng.integers(low, high, shape).astype(leaf.dtype)[()]
