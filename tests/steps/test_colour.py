"""Colour steps and `Normalize`: their values, and what they do to fills, padding and masks."""

import dataclasses
import itertools

import cv2
import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, image, photo, unbatched

import tfds_seqfeat as sf

NUMPY = Reader("numpy")
LUMA = np.array([0.299, 0.587, 0.114])
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
PHOTOS = [photo(20, 31), image(17, 12, seed=1), photo(9, 14)[::-1] // 2]


def fixed(**amounts):
    return sf.ColorJitter(**{name: (amount, amount) for name, amount in amounts.items()})


def results(builder, steps, field="photo", reader=NUMPY, **arguments):
    batches = reader(builder, batch_size=4, transform=steps, seed=1, **arguments)
    return [example[field] for example in unbatched(batches)]


def assert_near(found, expected, levels=1):
    assert len(found) == len(expected) > 0
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours.astype(float), theirs, rtol=0, atol=levels)


@pytest.fixture(scope="module")
def photos(build):
    features = {"photo": sf.Image(encoding_format="zstd"), "mask": sf.Mask(), "number": np.float32}
    return build(features, [{"photo": x, "mask": x[..., :1], "number": 0.5} for x in PHOTOS])


@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation"])
def test_each_adjustment_is_within_a_level_of_torchvisions(photos, name):
    functional = pytest.importorskip("torchvision.transforms.v2.functional")
    tensors = [functional.to_image(pixels.copy()) for pixels in PHOTOS]
    for factor in (0, 0.6, 1.4, 1.9):
        theirs = [getattr(functional, f"adjust_{name}")(x, factor) for x in tensors]
        expected = [x.permute(1, 2, 0).numpy() for x in theirs]
        assert_near(results(photos, [fixed(**{name: factor})]), expected)
    # On floats, torchvision does not round on the way.
    exact = [getattr(functional, f"adjust_{name}")(x / 255, 0.1) * 255 for x in tensors]
    assert_near(results(photos, [fixed(**{name: 0.1})]), [x.permute(1, 2, 0) for x in exact])


def test_hue_and_grey_follow_torchvision(photos):
    functional = pytest.importorskip("torchvision.transforms.v2.functional")

    def theirs(function, *arguments):
        tensors = (function(functional.to_image(x.copy()), *arguments) for x in PHOTOS)
        return [x.permute(1, 2, 0).numpy().astype(int) for x in tensors]

    assert_near(results(photos, [sf.RandomGrayscale(1)]), theirs(functional.rgb_to_grayscale, 3))
    for hue in (1 / 3, -1 / 3):  # The two kinds of hue meet at each third of a turn.
        assert_near(results(photos, [fixed(hue=hue)]), theirs(functional.adjust_hue, hue))


def test_hue_is_a_rotation_about_the_grey_axis(photos):
    rotation, _ = cv2.Rodrigues(np.full(3, 0.05 * 2 * np.pi / 3**0.5))
    assert_near(results(photos, [fixed(hue=0.05)]), [(x @ rotation.T).clip(0, 255) for x in PHOTOS])


def test_values_are_clipped_only_at_a_barrier_before_normalize_and_at_the_end(photos):
    up, down = fixed(brightness=4), fixed(brightness=0.25)
    assert_same(results(photos, [up, sf.RandomFlip(0), down]), PHOTOS)
    clipped = [np.minimum(x * 4.0, 255) for x in PHOTOS]
    assert_near(results(photos, [up, sf.Pixels(lambda x, _: x), down]), [x / 4 for x in clipped])
    assert_near(results(photos, [up, sf.Normalize(0, 1)]), [x / 255 for x in clipped], 1e-6)


def test_contrast_goes_by_the_resampled_image(photos):
    crops = results(photos, [sf.CenterCrop(5)])
    expected = [(x + (x @ LUMA).mean()) / 2 for x in crops]
    assert_near(results(photos, [fixed(contrast=0.5), sf.CenterCrop(5)]), expected)


@pytest.mark.parametrize(
    "geometry",
    [
        lambda fill: sf.Pad((26, 40), at=0.3, fill=fill),
        lambda fill: sf.RandomAffine((30, 30), scale=(0.8, 0.8), fill=fill),
    ],
)
def test_a_fill_gets_only_the_colour_steps_after_it(photos, geometry):
    fill, halve = (250, 10, 90), fixed(contrast=0.5, brightness=0.8)
    plain = results(photos, [geometry(fill)])
    outside = [(x == fill).all(-1, keepdims=True) for x in plain]
    assert all(mask.any() for mask in outside)

    def halved(pixels, counted):
        return (pixels + (pixels @ LUMA)[counted[..., 0]].mean()) * 0.4

    before = [np.where(mask, x, halved(x, ~mask)) for x, mask in zip(plain, outside, strict=True)]
    assert_near(results(photos, [halve, geometry(fill)]), before)
    after = [halved(x, mask | True) for x, mask in zip(plain, outside, strict=True)]
    assert_near(results(photos, [geometry(fill), halve]), after)

    # Colours between fills: each goes by the image and the fills that there are by then.
    steps = [halve, geometry(fill), halve, sf.Pad(44, at=0, fill=7), halve]
    expected = []
    for pixels in before:
        whole = np.full((44, 44, 3), 7.0)
        everywhere = np.ones((44, 44, 1), bool)
        height, width, _ = pixels.shape
        whole[:height, :width] = halved(pixels, everywhere[:height, :width])
        expected.append(halved(whole, everywhere))
    assert_near(results(photos, steps), expected)


def test_normalize_leaves_padding_and_later_fills_alone(photos, reader):
    steps = [sf.Pad(18, at=0, fill=51), sf.Normalize(MEAN, STD), sf.Pad(19, at=0, fill=-1.5)]
    (batch,) = reader(photos, batch_size=3, transform=steps)
    values = batch["photo"].values
    assert values.dtype == np.float32 and not values[~batch["photo"].pixel_mask()].any()
    expected = np.full((19, 19, 3), -1.5)
    expected[:18, :18] = (0.2 - np.array(MEAN)) / STD
    expected[:9, :14] = (PHOTOS[2] / 255 - MEAN) / STD
    assert_near([batch["photo"].unpad()[2]], [expected], 1e-5)


def test_normalized_images_can_be_packed_and_given_to_a_function(photos, reader):
    step, expected = sf.Normalize(0.5, 0.5, dtype=np.float16), [x / 127.5 - 1 for x in PHOTOS]
    found = results(photos, [step, lambda example: example], reader=reader)
    assert found[0].dtype == np.float16
    assert_near(found, expected, 1e-3)
    packing = sf.Packing("photo", patch_size=8, tokens=64)
    (batch,) = reader(photos, batch_size=1, batching=packing, transform=[step])
    assert_near(batch["photo"].unpack()[0], expected, 1e-3)


def test_masks_and_data_are_never_touched(photos):
    steps = [sf.ColorJitter(0.5, 0.5, fields=["photo", "mask"]), sf.Normalize(MEAN, STD)]
    steps.append(sf.Pixels(lambda image, rng: image * 0))
    assert_same(results(photos, steps, "mask"), [x[..., :1] for x in PHOTOS])
    assert results(photos, steps, "number") == [0.5] * 3


KINDS = {
    f"{dtype}_{channels}": (np.dtype(dtype), channels)
    for dtype, channels in [*itertools.product(["u1", "u2", "f4"], [1, 2, 3, 4]), ("f8", 3)]
}


@pytest.fixture(scope="module")
def kinds(build):
    """Tensors of each dtype and number of channels, one with no axis for those, and six bands."""
    values = np.random.default_rng(0).random((6, 7, 6))
    example = {"flat": np.uint8(values[..., 0] * 255), "bands": np.uint16(values * 65535)}
    for name, (dtype, channels) in KINDS.items():
        example[name] = (values[..., :channels] * white(dtype)).astype(dtype)
    features = {
        name: sf.Tensor(shape=x.shape, dtype=x.dtype.type, role="image")
        for name, x in example.items()
    }
    return build(features, [example]), example


def white(dtype):
    return 1 if dtype.kind == "f" else np.iinfo(dtype).max


@dataclasses.dataclass(frozen=True)
class Tint(sf.ColorStep):
    def matrix(self, xp, draws):
        return [
            [1.2, 0, 0.3, 0, 0, 0, -0.1],
            [0, 0.5, 0, 0.4, 0, 0, 0],
            [0.1, 0, 0.7, 0, 0, 0, 0.2],
        ]


def test_grey_deep_and_float_images_work_and_alpha_stays(kinds):
    builder, written = kinds
    names = [*KINDS, "flat"]
    (found,) = NUMPY(builder, transform=[Tint(fields=names)])
    (floats,) = NUMPY(builder, transform=[sf.Normalize(0.5, 0.25, fields=names)])
    for name in names:
        old, most = np.atleast_3d(written[name]), white(written[name].dtype)
        coloured = 3 if old.shape[2] > 2 else 1
        red, green, blue = np.broadcast_to(old[..., :coloured] / most, (6, 7, 3)).transpose(2, 0, 1)
        new = [1.2 * red + 0.3 * blue - 0.1, 0.5 * green + 0.4 * red.mean()]
        new = np.dstack([*new, 0.1 * red + 0.7 * blue + 0.2])
        new = (new if coloured == 3 else new @ LUMA[:, None]).clip(0, 1)
        assert (found[name].dtype, found[name].shape) == (old.dtype, written[name].shape)
        ours, normalized = np.atleast_3d(found[name], floats[name])
        assert_near([ours[..., :coloured]], [new * most], 1 if most > 1 else 1e-6)
        assert_same(ours[..., coloured:], old[..., coloured:])
        expected = np.dstack([old[..., :coloured] / most * 4 - 2, old[..., coloured:] / most])
        assert_near([normalized], [expected], 1e-5)


def test_more_bands_are_refused_by_name_unless_each_has_a_mean(kinds):
    builder, written = kinds
    with pytest.raises(ValueError, match=r"ColorJitter .* bands has 6 bands\. Leave it out"):
        NUMPY.load(builder, transform=[sf.ColorJitter(0.1)])
    with pytest.raises(ValueError, match="bands has 6 bands"):
        NUMPY.load(builder, transform=[sf.Normalize(MEAN, STD, fields="bands")])
    means = np.arange(6) / 10
    (found,) = NUMPY(builder, transform=[sf.Normalize(means, 2, fields="bands")])
    assert_near([found["bands"]], [(written["bands"] / 65535 - means) / 2], 1e-6)


def test_floats_far_above_one_are_refused(photos):
    def as_floats(example):
        return {"photo": example["photo"].values.astype(np.float32)}

    with pytest.raises(ValueError, match="photo: colour steps take floats from 0 to 1"):
        NUMPY(photos, transform=[as_floats, fixed(brightness=0.5)])


def test_a_stock_image_that_may_be_a_mask_is_refused(build):
    features = {"image": tfds.features.Image(), "seg": tfds.features.Image(shape=(None, None, 1))}
    builder = build(features, [{"image": PHOTOS[0], "seg": PHOTOS[0][..., :1]}])
    with pytest.raises(ValueError, match=r"roles=\{'seg': 'mask'\}"):
        NUMPY.load(builder, transform=[sf.ColorJitter(0.5)])


def test_each_source_of_a_mixture_keeps_its_own_steps(photos, reader):
    own = [
        [fixed(brightness=0.5), sf.Pixels(lambda x, _: 255 - x)],
        [sf.Pad(22, fill=9), fixed(contrast=0.5)],
        [],
    ]
    last = [fixed(saturation=0.5), sf.Normalize(0, 1)]
    expected = [x.tobytes() for steps in own for x in results(photos, [*steps, *last])]
    mixture = {sf.Source(photos, transform=steps): 1 for steps in own}
    found = results(mixture, last, reader=reader)
    assert sorted(x.tobytes() for x in found) == sorted(expected)


def test_a_source_may_lack_the_photos_that_another_normalizes(photos, build, reader):
    steps = [fixed(contrast=0.5), sf.Pixels(lambda x, _: 255 - x), sf.Normalize(0, 1)]
    without = build({"number": np.float32}, [{"number": 1.0}])
    found = results(
        {sf.Source(photos, transform=steps): 1, without: 1}, [], reader=reader, missing="empty"
    )
    expected = [np.zeros((0, 0, 3), np.float32), *results(photos, steps)]
    assert_same(sorted(found, key=np.size), sorted(expected, key=np.size))


def test_sources_that_normalize_differently_are_refused(photos):
    mixture = {sf.Source(photos, transform=[sf.Normalize(mean, 1)]): 1 for mean in (0, 0.5)}
    with pytest.raises(ValueError, match="normalize 'photo' differently"):
        NUMPY.load(mixture)


@dataclasses.dataclass(frozen=True)
class Dim(sf.ColorStep):
    draw_count = 1

    def matrix(self, xp, draws):
        return [[draws[:, 0], 0, 0, 0], [0, 1, 0, 0.1], [0, 0, 1, 0]]


def test_both_readers_draw_the_same_colours(photos):
    steps = [sf.RandomPhotometricDistort(), sf.RandomZoomOut(5), sf.ColorJitter(0.3, 0.3, 0.3, 0.1)]
    steps += [Dim(), sf.RandomGrayscale(0.3), sf.RandomChannelPermutation()]
    expected = results(photos, steps, epochs=3)
    assert_near(results(photos, steps, reader=Reader("tf"), epochs=3), expected)
    assert len({x.tobytes() for x in expected}) == 9


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (sf.ColorJitter(0.1), "ColorJitter"),
        (sf.Normalize(0, 1), "Normalize"),
        (sf.Pixels(lambda image, rng: image), "Pixels"),
        (sf.RandomApply([sf.RandomFlip(), sf.RandomGrayscale()]), "RandomGrayscale"),
    ],
)
def test_the_plan_names_the_painter_and_a_pure_graph_refuses_it(photos, step, name):
    arguments = {"split": "train", "batch_size": 2, "transform": [step]}
    plan = sf.explain(photos, **arguments)
    assert f"photo, for {name}" in str(plan) and "mask, for" not in str(plan)
    assert plan.batches == 2 and " at 0x" not in str(plan)
    with pytest.raises(ValueError, match=f"{name} has photo painted in NumPy"):
        sf.load(photos, pure_graph=True, **arguments)


@dataclasses.dataclass(frozen=True)
class Given(sf.ColorStep):
    rows: tuple

    def matrix(self, xp, draws):
        return self.rows


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (lambda: sf.ColorJitter(-0.1), "brightness, unless a number of 0 or more, must be"),
        (lambda: sf.ColorJitter(contrast=(-1, 1)), "contrast must stay at 0 or above"),
        (lambda: sf.ColorJitter(hue=0.6), "hue must stay within -0.5 to 0.5"),
        (lambda: sf.ColorJitter(saturation=(2, 1)), "low <= high"),
        (lambda: sf.RandomGrayscale(2), "from 0 to 1"),
        (lambda: sf.RandomPhotometricDistort(p=-1), "from 0 to 1"),
        (lambda: sf.RandomGrayscale(fields="mask"), r"finds none in \['mask'\]. Name some of"),
        (lambda: sf.Normalize(0, 0), "std must be above 0"),
        (lambda: sf.Normalize("a", 1), "mean must be a number"),
        (lambda: sf.Normalize(MEAN, (1, 1)), "3 numbers in mean and 2 in std"),
        (lambda: sf.Normalize((0, 0), 1), "photo has 3 bands"),
        (lambda: sf.Normalize(0, 1, dtype=np.uint8), "dtype must be one of"),
        (lambda: sf.Normalize(123, 58), "Divide mean and std by 255"),
        (lambda: sf.Normalize(0, 255), "Divide mean and std by 255"),
        (lambda: [sf.Normalize(0, 1), sf.ColorJitter(0.1)], "after a Normalize of photo"),
        (lambda: [sf.Normalize(0, 1)] * 2, "Give one Normalize"),
        (lambda: Given(((1, 0, 0),) * 3), "three rows of four or of seven"),
        (lambda: Given(((np.nan, 0, 0, 0),) * 3), "not finite"),
    ],
)
def test_bad_options_fail_at_the_call(photos, steps, message):
    with pytest.raises(ValueError, match=message):
        NUMPY.load(photos, batch_size=2, transform=steps())
