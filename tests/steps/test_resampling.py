"""Crops and resizes of each kind of pixel and file, against Pillow's."""

import io
import itertools

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tensorflow_datasets as tfds
from atlas import centres, labels
from exact_crops import JITTER, SEED, by_pillow, label_maps, under_centres, views
from helpers import Reader, assert_same, file_bytes, image, photo, unbatched

import tfds_seqfeat as sf

NUMPY = Reader("numpy")


KINDS = {
    "grey": (1, np.uint8),
    "rgba": (4, np.uint8),
    "five": (5, np.uint8),
    "deep": (3, np.uint16),
    "float": (1, np.float32),
}
KIND_SIZES = [(60, 80), (37, 29), (150, 190), (75, 48), (230, 101), (40, 44)]


def of_each_kind(number, size):
    waves = np.sin(centres(*size) @ np.random.default_rng(number).uniform(0.05, 0.2, (2, 5)))
    found = {"id": number}
    for name, (channels, dtype) in KINDS.items():
        found[name] = ((waves[..., :channels] + 1) / 2 * full_scale(dtype)).astype(dtype)
    return {**found, "depth": np.float32(image(*size, 1, seed=1) > 128) * 2000}


def full_scale(dtype):
    return 1 if dtype is np.float32 else np.iinfo(dtype).max


@pytest.fixture(scope="module")
def kinds(build):
    features = {"id": np.int64, "depth": sf.Mask(dtype=np.float32)}
    for name, (channels, dtype) in KINDS.items():
        features[name] = sf.Image(
            shape=(None, None, channels), dtype=dtype, encoding_format="zstd", role="image"
        )
    written = [of_each_kind(*pair) for pair in enumerate(KIND_SIZES)]
    return build(features, written), written


def test_every_kind_of_pixel(build, kinds, reader):
    """The examples of up to 75 pixels a side are only cropped and flipped."""
    builder, written = kinds
    steps = [sf.Resize(max_side=75), sf.RandomCrop((36, 40)), sf.RandomFlip()]
    found = unbatched(reader(builder, batch_size=4, transform=steps, seed=SEED))
    expected = views(label_maps(build, KIND_SIZES), steps, KIND_SIZES)
    exact = [all(abs(axis.step) == 1 for axis in view) for view in expected]
    assert exact == [False, True, False, True, False, True]
    for example, old, view, is_exact in zip(found, written, expected, exact, strict=True):
        assert_same(example["depth"], under_centres(old["depth"], view))
        assert np.unique(example["depth"]).tolist() == [0, 2000]
        for name, (_, dtype) in KINDS.items():
            if is_exact:
                assert_same(example[name], under_centres(old[name], view))
            assert example[name].dtype == dtype
            errors = np.abs(example[name] - by_pillow(old[name], view)) / full_scale(dtype)
            assert errors.mean() < 0.01, (name, example["id"])


@pytest.fixture(scope="module")
def turned(build):
    """JPEGs in each EXIF orientation. Their sides are multiples of no block or reduction."""
    written, upright = [], []
    for number, (size, orientation) in enumerate(
        itertools.product([(45, 59), (131, 173), (419, 563)], range(1, 9))
    ):
        exif = PIL.Image.Exif()
        exif[0x0112] = orientation
        pixels = photo(*size)
        pixels[..., 2] = 128 + 100 * np.sin(centres(*size).sum(-1) * 9 / size[0])
        pixels += image(*size, seed=1) // 16
        data = file_bytes(pixels, "JPEG", exif=exif, quality=90, progressive=number % 5 == 0)
        upright.append(np.asarray(PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data)))))
        written.append({"photo": data})
    twin = label_maps(build, [pixels.shape[:2] for pixels in upright])
    return build({"photo": sf.Image()}, written), twin, upright


def turned_cases(turned, reader, steps):
    builder, twin, upright = turned
    found = unbatched(reader(builder, batch_size=5, transform=steps, seed=SEED))
    expected = views(twin, steps, [pixels.shape[:2] for pixels in upright])
    return zip([example["photo"] for example in found], upright, expected, strict=True)


def test_crops_and_flips_of_a_jpeg_are_exact_in_every_orientation(turned, reader):
    steps = [sf.RandomFlip(), sf.RandomCrop((37, 50))]
    for found, upright, view in turned_cases(turned, reader, steps):
        assert_same(found, under_centres(upright, view))


def test_reduced_decoding_in_every_orientation(turned, reader):
    steps = [sf.RandomFlip(), sf.Resize((40, 42)), sf.RandomCrop((35, 36)), sf.RandomFlip()]
    for number, (found, upright, view) in enumerate(turned_cases(turned, reader, steps)):
        assert np.abs(found - by_pillow(upright, view)).mean() < 1.5, number


@pytest.fixture(scope="module")
def coco(real_data, build):
    paths = sorted(real_data.glob("coco/*2017/*.jpg"))
    return build({"photo": sf.Image()}, [{"photo": path} for path in paths]), paths


def test_real_photos_stay_close_to_pillow(coco, reader):
    builder, paths = coco
    sides = [44, 70, 110, 170, 220, 280, 350, 410, 600, 1400]
    steps = [sf.Resize(min_side=sides)]
    scales, too_far = [], {}
    for example, path in zip(
        reader.iterate(builder, transform=steps, seed=SEED), paths, strict=True
    ):
        found, whole = example["photo"].unpad(), PIL.Image.open(path).convert("RGB")
        expected = np.asarray(whole.resize(found.shape[1::-1], PIL.Image.Resampling.BILINEAR))
        scales.append(len(found) / whole.height)
        error = np.abs(found.astype(np.int16) - expected).mean()
        if error >= 2.5:
            too_far[f"{path.name} at {scales[-1]:.2f}x"] = round(float(error), 2)
    assert not too_far
    assert min(scales) < 0.11 and max(scales) > 2.9


def test_a_stock_dataset_takes_roles(build, reader):
    features = {
        "id": np.int64,
        "photo": tfds.features.Image(encoding_format="jpeg"),
        "labels": tfds.features.Image(shape=(None, None, 1), dtype=np.uint16),
        "depth": tfds.features.Tensor(shape=(None, None), dtype=np.float32, encoding="zlib"),
    }
    sizes = [(60, 80), (33, 47), (64, 31)]
    written = [
        {
            "id": number,
            "photo": photo(*size),
            "labels": labels(*size).astype(np.uint16),
            "depth": np.float32(image(*size, 1, seed=1)[..., 0] > 128) * 2000,
        }
        for number, size in enumerate(sizes)
    ]
    builder, roles = build(features, written), {"labels": "mask", "depth": "mask"}
    twin = label_maps(build, sizes)
    found = unbatched(reader(builder, batch_size=2, transform=JITTER, roles=roles, seed=SEED))
    stored = [example["photo"] for example in unbatched(NUMPY(builder, batch_size=2))]
    for example, old, pixels, view in zip(
        found, written, stored, views(twin, JITTER, sizes), strict=True
    ):
        assert_same(example["labels"], under_centres(old["labels"], view))
        assert_same(example["depth"], under_centres(old["depth"], view)[..., 0])
        assert np.abs(example["photo"] - by_pillow(pixels, view)).mean() < 2.5
