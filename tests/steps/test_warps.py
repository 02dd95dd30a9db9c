"""Turned, padded and bicubic pixels: on JPEGs in every orientation, and on every kind of value."""

import dataclasses
import io
import itertools
import json

import atlas
import numpy as np
import PIL.Image
import pytest
from helpers import Reader, assert_same, blocky_jpeg, image, photo, unbatched

import tfds_seqfeat as sf

NUMPY = Reader("numpy")
QUARTER = sf.RandomRotation((90, 90), fill=5, mask_fill=6)


def results(reader, builder, steps, field="photo", **arguments):
    batches = reader(builder, batch_size=8, transform=steps, seed=2, **arguments)
    return [example[field] for example in unbatched(batches)]


@pytest.fixture(scope="module")
def turned(build):
    """JPEGs in each EXIF orientation, each beside its upright pixels stored losslessly."""
    written = []
    for size, orientation in itertools.product([(45, 59), (419, 563)], range(1, 9)):
        pixels = photo(*size)
        pixels[..., 2] = 128 + 100 * np.sin(atlas.centres(*size).sum(-1) * 9 / size[0])
        data, upright = atlas.jpeg_in_orientation(pixels, orientation)
        written.append({"photo": data, "twin": upright})
    return build({"photo": sf.Image(), "twin": sf.Image(encoding_format="zstd")}, written), written


def test_pads_and_vertical_flips_of_a_jpeg_are_exact(turned, reader):
    builder, written = turned
    steps = [sf.RandomVerticalFlip(1), sf.FixedCrop(30, (0, 1)), sf.Pad((40, 33), fill=(1, 2, 3))]
    for found, old in zip(results(reader, builder, steps), written, strict=True):
        expected = np.zeros((40, 33, 3), np.uint8) + np.uint8([1, 2, 3])
        expected[5:35, 1:31] = old["twin"][::-1][:30, -30:]
        assert_same(found, expected)


@pytest.mark.parametrize(
    "steps",
    [
        [sf.RandomCrop(400), sf.RandomAffine(180, (0.1, 0.1), (0.8, 1.2), 20, fill=9)],
        [sf.Resize((48, 60)), sf.RandomFlip(), sf.RandomRotation(180, fill=9)],
        [sf.RandomZoomOut(9, p=1), sf.Resize((40, 42)), sf.RandomVerticalFlip()],
    ],
)
def test_a_jpeg_turns_as_its_upright_pixels_do(turned, steps):
    """The last two decode the large JPEGs at a reduced size."""
    for example in unbatched(NUMPY(turned[0], batch_size=8, transform=steps, seed=2)):
        assert np.abs(example["photo"].astype(int) - example["twin"]).mean() < 1


def test_a_turn_that_shrinks_is_antialiased(build):
    stripes = np.zeros((240, 240, 1), np.uint8)
    stripes[:, ::2] = 200
    builder = build({"photo": sf.Image(shape=(None, None, 1))}, [{"photo": stripes}])
    spreads = {}
    for kernel, scale in itertools.product(("bilinear", "bicubic", "linear"), (0.37, 0.11)):
        step = sf.RandomAffine((20, 20), scale=(scale, scale), size=16, interpolation=kernel)
        spreads[kernel, scale] = results(NUMPY, builder, [step])[0].std()
    assert all((spread < 8) == (kernel != "linear") for (kernel, _), spread in spreads.items())


def test_every_kind_of_value_turns_exactly_by_a_quarter(build, reader):
    kinds = {
        "five": (5, np.uint8, "image"),
        "deep": (3, np.uint16, "image"),
        "colours": (3, np.uint8, "mask"),
        "wide": (3, np.float32, "mask"),
    }
    features = {
        name: sf.Image(shape=(None, None, channels), dtype=dtype, role=role)
        for name, (channels, dtype, role) in kinds.items()
    }
    written = {name: image(6, 10, *kind[:2], seed=1) for name, kind in kinds.items()}
    features["ids"], written["ids"] = sf.Mask(dtype=np.int64), image(6, 10, 1, np.int64, seed=1)
    features["depth"] = sf.Tensor(shape=(None, None), dtype=np.float16, role="mask")
    written["depth"] = image(6, 10, 1, np.float16)[..., 0]
    (found,) = unbatched(reader(build(features, [written]), batch_size=1, transform=[QUARTER]))
    for name, old in written.items():
        expected = np.full_like(old, 5 if name in ("five", "deep") else 6)
        expected[:, 2:8] = np.rot90(old)[2:8]
        assert_same(found[name], expected)


def test_wide_integers_keep_their_value_when_resized(build, reader):
    dtypes = (np.int32, np.uint32, np.int64)
    features = {dtype.__name__: sf.Mask(dtype=dtype) for dtype in dtypes}
    written = [
        {dtype.__name__: np.full((50, 60, 1), end(np.iinfo(dtype)), dtype) for dtype in dtypes}
        for end in (lambda info: info.max, lambda info: info.min)
    ]
    both = {name: np.concatenate([x[name] for x in written]) for name in features}
    builder, roles = build(features, [*written, both]), dict.fromkeys(features, "image")
    for size in [(70, 40), (9, 9)][: 1 if reader.name == "tf" else 2]:
        batches = reader(builder, batch_size=3, transform=[sf.Resize(size)], roles=roles)
        *constant, halves = unbatched(batches)
        for name in features:
            for found, old in zip(constant, written, strict=True):
                assert set(found[name].flat) == {old[name].flat[0]}
            steps = np.diff(halves[name][:, 0, 0].astype(float))
            assert steps.max() <= 1e-6 * float(both[name].max()) < -steps.min()


def test_a_jpeg_with_an_odd_sampling_keeps_its_colours(build, reader):
    files = [blocky_jpeg(640, 800, *sampling) for sampling in [(4, 2), (2, 4)]]
    builder = build({"photo": sf.Image()}, [{"photo": data} for data in files])
    steps = [sf.CenterCrop(400), sf.Resize((80, 80))]
    for found, data in zip(results(reader, builder, steps), files, strict=True):
        whole = PIL.Image.open(io.BytesIO(data))
        expected = whole.resize((80, 80), PIL.Image.Resampling.BILINEAR, (200, 120, 600, 520))
        assert np.abs(found.astype(int) - expected).mean() < 1.5


def test_bicubic_stays_close_to_pillow(real_data, build, reader):
    paths = sorted(real_data.glob("coco/*2017/*.jpg"))[::5]
    builder = build({"photo": sf.Image()}, [{"photo": path} for path in paths])
    steps = [sf.Resize(min_side=[44, 70, 110, 220, 350, 700], interpolation="bicubic")]
    errors = {PIL.Image.Resampling.BICUBIC: [], PIL.Image.Resampling.BILINEAR: []}
    for found, path in zip(results(reader, builder, steps), paths, strict=True):
        whole = PIL.Image.open(path).convert("RGB")
        for kernel, each in errors.items():
            each.append(np.abs(found.astype(int) - whole.resize(found.shape[1::-1], kernel)).mean())
    bicubic, bilinear = errors.values()
    assert max(bicubic) < 2.5 and np.mean(bicubic) < np.mean(bilinear) / 2


def test_real_keypoints_come_through_a_rotation_and_a_flip(real_data, build, reader):
    """Each labelled joint is marked with its number in a mask, which shows where it went."""
    coco = json.loads((real_data / "coco/annotations/person_keypoints_val2017.json").read_text())
    names = coco["categories"][0]["keypoints"]
    other = [
        names.index(n.replace("left", "R").replace("right", "left").replace("R", "right"))
        for n in names
    ]
    role = sf.Points(mirror=[(n, other[n]) for n in range(17) if n < other[n]])
    written = []
    for person in [x for x in coco["annotations"] if x["num_keypoints"] > 12][:8]:
        path = real_data / f"coco/val2017/{person['image_id']:012}.jpg"
        joints = np.float32(person["keypoints"]).reshape(17, 3)
        marks = np.zeros((*PIL.Image.open(path).size[::-1], 17), np.uint8)
        for n, (x, y, _) in enumerate(joints.astype(int)):
            marks[max(y - 2, 0) : y + 2, max(x - 2, 0) : x + 2, n] = 1
        written.append({"photo": path, "joints": joints, "marks": marks})
    features = {
        "photo": sf.Image(),
        "joints": sf.Tensor(shape=(17, 3), dtype=np.float32, role=role),
        "marks": sf.Image(shape=(None, None, 17), role="mask"),
    }
    steps = [sf.RandomRotation((20, 40)), sf.RandomFlip(1)]
    found = unbatched(reader(build(features, written), batch_size=2, transform=steps, seed=0))
    seen = 0
    for example, old in zip(found, written, strict=True):
        for n, (x, y, visibility) in enumerate(example["joints"]):
            assert visibility in (0, old["joints"][other[n], 2])
            if visibility:
                assert example["marks"][int(y), int(x), other[n]]
                seen += 1
    assert seen > 90


def test_a_step_whose_matrix_is_of_no_use_is_named(build, reader):
    @dataclasses.dataclass(frozen=True)
    class Given(sf.GeometricStep):
        rows: tuple = ()

        def matrix(self, xp, height, width, draws):
            return self.rows

    builder = build({"photo": sf.Mask()}, [{"photo": image(4, 5, 1)}])
    with pytest.raises(reader.error, match="Given gave a matrix that flattens"):
        reader(builder, transform=[Given(((1, 1, 0), (1, 1, 0)))])
    with pytest.raises(ValueError, match=r"Given\.matrix must give two rows of three"):
        reader(builder, transform=[Given(((1, 0), (0, 1)))])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (sf.Pad(9, fill=(1, 2)), "fill is .* photo has 3 channels"),
        (sf.Pad(9, fill=0.5), "fill is .* photo is uint8"),
        (sf.RandomRotation(9, mask_fill=-1), "mask_fill is .* twin is uint8"),
        (sf.RandomIoUCrop(), "chooses by the boxes.*roles="),
        (sf.ConvertBoxes("XYXY"), "found no boxes.*roles="),
    ],
)
def test_a_step_that_does_not_suit_the_fields_fails_at_the_call(turned, reader, step, message):
    with pytest.raises(ValueError, match=message):
        reader.load(turned[0], transform=[step], roles={"twin": "mask"})


def test_a_resized_crop_that_can_never_fit_is_refused(build, reader):
    builder = build({"photo": sf.Image(shape=(180, 320, 3))}, [{"photo": photo(180, 320)}] * 8)
    with pytest.raises(ValueError, match=r"180x320 images of photo.*\(1\.60, 1\.96\)"):
        reader.load(builder, transform=[sf.RandomResizedCrop(224, (0.8, 1), (0.9, 1.1))])
    crops = results(NUMPY, builder, [sf.RandomResizedCrop(224, (0.8, 1), (1.6, 1.96))])
    assert len({crop.tobytes() for crop in crops}) == 8


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sf.RandomAffine(-5), "RandomAffine degrees"),
        (lambda: sf.RandomAffine(5, translate=0.1), r"\(across, down\)"),
        (lambda: sf.RandomAffine(5, translate=(2, 0)), "from 0 to 1"),
        (lambda: sf.RandomAffine(5, scale=(0, 1)), "RandomAffine scale"),
        (lambda: sf.RandomAffine(5, shear=90), "below 90"),
        (lambda: sf.RandomAffine(5, shear=(1, 2, 3)), "RandomAffine shear"),
        (lambda: sf.RandomRotation((9, 1)), "low <= high"),
        (lambda: sf.RandomRotation(9, fill="grey"), "RandomRotation fill"),
        (lambda: sf.Pad(8, at="centre"), "Pad at, unless 'random'"),
        (lambda: sf.RandomZoomOut(side_range=(0.5, 2)), "start at 1"),
        (lambda: sf.RandomIoUCrop(max_scale=2), "at most 1"),
        (lambda: sf.RandomIoUCrop(sampler_options=[]), "sampler_options"),
        (lambda: sf.RandomSizeCrop(9, 8), "max_size .* at least 9"),
        (lambda: sf.FixedCrop(8, at=2), "FixedCrop at"),
        (lambda: sf.ConvertBoxes("xywh"), "one of .*REL_CXCYWH"),
        (lambda: sf.Resize(min_side=(260, 1040)), r"unclear.*\[260, 1040\].*max_side"),
        (lambda: sf.Clip(2, start=1.5), "float from 0 to 1"),
    ],
)
def test_a_bad_option_fails_when_the_step_is_made(make, message):
    with pytest.raises(ValueError, match=message):
        make()
