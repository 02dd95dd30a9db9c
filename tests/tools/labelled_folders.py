"""Builds small folders of labelled photos, and reads them back."""

import numpy as np
import PIL.Image
import pytest
import tensorflow_datasets as tfds
from helpers import file_bytes, photo, unbatched, write_tree

import tfds_seqfeat as sf

# 40 wide and 20 high.
JPEG = file_bytes(photo(20, 40), "JPEG")
RECIPE = [
    sf.Resize(min_side=32, max_side=32),
    sf.Mosaic(32),
    sf.RandomAffine(10, size=32),
    sf.RandomFlip(),
    sf.SanitizeBoxes(),
    sf.ConvertBoxes("REL_CXCYWH"),
]


def turned_jpeg():
    """Stored 40 wide and 20 high, with a white patch that is at (12, 0, 20, 16) once upright."""
    pixels = np.zeros((20, 40, 3), np.uint8)
    pixels[:8, :16] = 255
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    return file_bytes(pixels, "JPEG", exif=exif)


def assert_box_is_on_the_patch(example):
    left, top, right, bottom = np.round(example["objects"]["box"][0]).astype(int)
    expected = np.zeros(example["image"].shape[:2], bool)
    expected[top:bottom, left:right] = True
    assert np.array_equal(example["image"][..., 0] > 128, expected)


def opened(tmp_path, files, **options):
    """Text is saved as UTF-8."""
    encoded = {name: x.encode() if isinstance(x, str) else x for name, x in files.items()}
    write_tree(tmp_path / "photos", encoded)
    return sf.SequenceFolder(tmp_path / "photos", data_dir=tmp_path / "out", **options)


def built(tmp_path, files, **options):
    builder = opened(tmp_path, files, **options)
    builder.download_and_prepare()
    return builder


def refusal(tmp_path, files, **options):
    with pytest.raises(ValueError) as caught:
        built(tmp_path, files, **options)
    return str(caught.value)


def by_name(builder, split="all", **options):
    examples = unbatched(sf.load_numpy(builder, split=split, batch_size=8, **options))
    return {example["name"].decode(): example for example in examples}


def names_by_split(builder):
    only_names = tfds.decode.PartialDecoding({"name": True})
    return {
        split: " ".join(sorted(by_name(builder, split, decoders=only_names)))
        for split in builder.info.splits
    }


def class_names(builder):
    return builder.info.features["objects"]["label"].names


def column(example, name):
    return np.asarray(example["objects"][name]).tolist()


def has_note(builder, words):
    return any(words in note for note in builder.notes)
