"""Mosaics of scenes whose pixels say which scene they are of, and where in it they lie."""

import itertools

import atlas
import numpy as np
import pytest
from helpers import Reader, assert_same, file_bytes, ids, photo, unbatched

import tfds_seqfeat as sf

numpy_reader = Reader("numpy")
SIDE, GROUND = 48, -5
SIZES = [(60, 80), (97, 41), (33, 50), (45, 45), (51, 64), (20, 37), (0, 0), (40, 30), (30, 44)]
# A photo's third channel, and the leading digits of its labels, are its scene's number.
STRIDE = 1_000_000
MOSAIC = sf.Mosaic(SIDE, fill=GROUND)


def scene(number, size):
    found = atlas.scene(number, *size)
    return {
        **found,
        "photo": np.dstack([found["photo"], np.full(size, number, np.float32)]),
        "labels": found["labels"] + number * STRIDE,
        "objects": [{**each, "of": (number, n)} for n, each in enumerate(found["objects"])],
    }


SCENES = list(itertools.starmap(scene, enumerate(SIZES)))


@pytest.fixture(scope="module")
def scenes(build):
    objects = {key: atlas.FEATURES["objects"][key] for key in atlas.SCENES[0]["objects"][0]}
    features = {
        **atlas.FEATURES,
        "photo": sf.Image(dtype=np.float32),
        "objects": sf.Sequence({**objects, "of": sf.Tensor(shape=(2,), dtype=np.int64)}),
    }
    return build(features, SCENES)


@pytest.fixture(scope="module")
def photos(build):
    """JPEG photos, with boxes as a tensor and their labels beside them."""
    features = {
        "id": np.int64,
        "photo": sf.Image(),
        "boxes": sf.Tensor(shape=(None, 4), dtype=np.float32, role="XYXY"),
        "labels": sf.Sequence(np.int64),
    }
    examples = [
        {
            "id": n,
            "photo": file_bytes(photo(20 + n, 24), "JPEG"),
            "boxes": np.float32([[2, 2, 4 + n, 9]] * (n % 3)).reshape(-1, 4),
            "labels": [n] * (n % 3),
        }
        for n in range(8)
    ]
    return build(features, examples)


PARALLEL = ["photo", "boxes", "labels"]


def corners(sample):
    """Gives each scene's top left on an unscaled canvas, after checking that its pixels agree."""
    pixels, found = sample["photo"], {}
    for number in np.setdiff1d(pixels[..., 2], GROUND).astype(int):
        inside = pixels[..., 2] == number
        (corner,) = np.unique((atlas.centres(*inside.shape) - pixels[..., :2])[inside], axis=0)
        found[number] = corner.astype(int)
    return found


def test_four_scenes_of_the_batch_meet_at_one_point_with_all_their_annotations(scenes):
    batches = numpy_reader(scenes, split="train[:6]", batch_size=6, transform=MOSAIC, epochs=3)
    assert batches[0]["photo"].sizes.dtype == np.int32
    points, companies = set(), set()
    for sample in unbatched(batches):
        at, own = corners(sample), sample["id"]
        assert sample["photo"].shape == (2 * SIDE, 2 * SIDE, 3) and len(at) == 4
        point = at[own] + SIZES[own]
        assert (abs(point - SIDE) <= SIDE / 2).all()
        shares = {tuple((point - corner) / SIZES[n]) for n, corner in at.items()}
        assert shares == {(0, 0), (0, 1), (1, 0), (1, 1)}
        points.add(tuple(point))
        companies.add(frozenset(at))

        def placed(image, corner):
            wide = np.pad(image, [(200, 200), (200, 200), (0, 0)])
            return wide[200 - corner[0] :, 200 - corner[1] :][: 2 * SIDE, : 2 * SIDE]

        labels = sum(placed(SCENES[n]["labels"], corner) for n, corner in at.items())
        assert_same(sample["labels"], labels)
        assert_same(sample["photo"][..., 2] == GROUND, labels[..., 0] == 0)
        assert_same(sample["basis"][0], at[own][::-1].astype(float))
        objects = sample["objects"]
        wanted = [each["of"] for n in at for each in SCENES[n]["objects"]]
        assert sorted(map(tuple, objects["of"])) == sorted(wanted)
        for i, (n, nth) in enumerate(objects["of"]):
            stored = SCENES[n]["objects"][nth]
            box = (stored["box"] + np.tile(at[n][::-1], 2)).clip(0, 2 * SIDE)
            np.testing.assert_allclose(objects["box"][i], box, atol=1e-4)
            assert_same(objects["mask"][i], placed(stored["mask"], at[n]))
            np.testing.assert_allclose(objects["outline"][i], stored["outline"] + at[n])
            assert objects["area"][i] == pytest.approx(objects["mask"][i].sum(), abs=0.01)
    assert len(points) > 12 and len(companies) > 6


def test_earlier_and_later_geometry_keep_annotations_on_their_pixels(scenes, reader):
    steps = [
        sf.Resize(max_side=SIDE),
        sf.RandomFlip(),
        MOSAIC,
        sf.RandomAffine(20, (0.1, 0.1), (0.7, 1.5), size=64, fill=GROUND),
        sf.RandomFlip(),
        sf.SanitizeBoxes(2, fields="objects/box"),
    ]
    arguments = {"batch_size": 5, "transform": steps, "seed": 3}
    batches, joints = reader(scenes, **arguments), 0
    assert ids(batches) == list(range(len(SCENES)))
    for sample, other in zip(
        unbatched(batches), unbatched(numpy_reader(scenes, **arguments)), strict=True
    ):
        np.testing.assert_allclose(sample["photo"], other["photo"], atol=1e-2)
        numbers, places = np.divmod(sample["labels"][..., 0] - 1, STRIDE)
        rows, columns = np.divmod(places, atlas.ROW)
        # Away from the seams, the photo shows what the labels name.
        named = np.dstack([rows + 0.5, columns + 0.5, numbers])[numbers >= 0]
        assert np.median(abs(sample["photo"][numbers >= 0] - named).max(1)) < 1.5
        objects = sample["objects"]
        for i, (n, nth) in enumerate(objects["of"]):
            stored, inside = SCENES[n]["objects"][nth], objects["mask"][i][..., 0] > 0
            left, top, right, bottom = objects["box"][i]
            y, x = atlas.centres(64, 64)[inside].T
            assert ((x > left - 2) & (x < right + 2) & (y > top - 2) & (y < bottom + 2)).all()
            assert (numbers[inside] == n).all()
            for x, y, _ in (joint for joint in objects["joints"][i] if joint[2]):
                at = min(int(y), 63), min(int(x), 63)
                if numbers[at] == n:
                    joints += 1
                    away = stored["joints"][:, :2] - (columns[at] + 0.5, rows[at] + 0.5)
                    assert np.hypot(*away.T).min() < 4
    assert joints > 50


@pytest.mark.parametrize("degrees", [0, 25])
def test_a_semantic_mask_agrees_with_the_masks_of_the_objects(build, degrees):
    def example(n):
        labels = np.random.default_rng(n).integers(1, 200, (*SIZES[n], 1), np.uint8)
        return {"labels": labels, "depth": np.float32(labels), "masks": [labels]}

    features = {
        "labels": sf.Mask(),
        "depth": sf.Mask(dtype=np.float32),
        "masks": sf.Sequence(sf.Mask()),
    }
    steps = [
        sf.ScaleJitter((SIDE, SIDE), (0.5, 1.5)),
        sf.RandomRotation(degrees),
        sf.Mosaic(SIDE, p=0.8),
        sf.RandomAffine(degrees, (0.1, 0.1), (0.6, 1.5), size=64),
    ]
    source = build(features, map(example, range(len(SIZES))))
    for sample in unbatched(numpy_reader(source, batch_size=5, transform=steps, seed=0)):
        assert_same(sample["labels"], sum(sample["masks"], np.zeros((64, 64, 1), np.uint8)))
        assert_same(sample["depth"], np.float32(sample["labels"]))


def test_a_short_batch_repeats_tiles_and_filler_is_never_one(scenes):
    options = sf.Batching(remainder="pad", batch_count_multiple=3)
    steps = sf.Mosaic(SIDE, fill=GROUND)
    batches = numpy_reader(
        scenes, split="train[:6]", batch_size=4, batching=options, transform=steps
    )
    assert [batch["example_mask"].sum() for batch in batches] == [4, 2, 0]
    assert not batches[1]["photo"].values[2:].any()
    for sample in unbatched(batches[1:]):
        assert set(sample["photo"][..., 2].flat) == {GROUND, 4, 5}
        own, other = (len(SCENES[n]["objects"]) for n in (sample["id"], 9 - sample["id"]))
        assert len(sample["objects"]["of"]) == own + 3 * other


def test_a_sample_that_is_no_mosaic_lies_alone_at_the_centre(scenes):
    steps = sf.Mosaic(SIDE, p=0.5, fill=GROUND)
    batches = numpy_reader(
        scenes, split="train[:6]", batch_size=6, transform=steps, epochs=5, seed=0
    )
    alone = [sample for sample in unbatched(batches) if len(corners(sample)) == 1]
    assert 8 < len(alone) < 22
    for sample in alone:
        own = sample["id"]
        assert_same(corners(sample)[own], SIDE - np.array(SIZES[own]) // 2)
        assert len(sample["objects"]["of"]) == len(SCENES[own]["objects"])


@pytest.mark.parametrize("reader", [Reader("tf"), Reader("numpy")], ids=["tf", "numpy"])
def test_each_photo_is_decoded_once_and_parallel_lists_are_joined(photos, reader, jpeg_decodes):
    steps = [sf.Resize((24, 24)), sf.Mosaic(48, fields=PARALLEL), sf.RandomFlip()]
    samples = unbatched(reader(photos, batch_size=4, transform=steps))
    assert len(jpeg_decodes) == len(set(jpeg_decodes)) == 8
    for sample in samples:
        batch = range(sample["id"] // 4 * 4, sample["id"] // 4 * 4 + 4)
        assert sorted(sample["labels"]) == [n for n in batch for _ in range(n % 3)]
        widths = sample["boxes"][:, 2] - sample["boxes"][:, 0]
        np.testing.assert_allclose(widths, np.add(sample["labels"], 2), atol=1e-4)


def test_colour_and_pixels_act_on_tiles_before_it_and_on_the_canvas_after_it(photos, reader):
    def pixels(before, after):
        steps = [*before, sf.Mosaic(24, fill=100, fields=PARALLEL), *after]
        return reader(photos, batch_size=8, transform=steps, seed=0)[0]["photo"].values

    def keep(image, rng):
        return image

    def invert(image, rng):
        return 255 - image

    steps = [sf.Pixels(keep), sf.Mosaic(24, fill=255, fields=PARALLEL)]
    white = numpy_reader(photos, batch_size=8, transform=steps, seed=0)[0]["photo"].values
    is_ground = (white == 255).all(-1, keepdims=True)
    assert 0.1 < is_ground.mean() < 0.9
    darker = sf.RandomApply([sf.ColorJitter(brightness=(0.5, 0.5))], p=1)
    later = [darker, sf.Pixels(invert), sf.RandomFlip(p=1), sf.Normalize(0, 1)]
    wanted = 255 - np.where(is_ground, 100, 255 - white)[:, :, ::-1] / 2
    np.testing.assert_allclose(pixels([sf.Pixels(invert)], later) * 255, wanted, atol=0.51)


def test_the_plan_tells_of_it(photos):
    arguments = {"split": "train", "batch_size": 3, "transform": sf.Mosaic(8, fields=PARALLEL)}
    plan = sf.explain(photos, **arguments)
    assert plan.batches == 3 and "on each batch" in str(plan) and "photo, for Mosaic" in str(plan)
    with pytest.raises(ValueError, match="Mosaic has photo painted in NumPy"):
        sf.load(photos, pure_graph=True, **arguments)
    with pytest.raises(ValueError, match="largest_batch cannot find"):
        sf.largest_batch(photos, numpy=True, **arguments)
    shapes = sf.Batching(static_shapes=True, padded_shapes={"boxes": (8, 4), "labels": (8,)})
    largest = sf.largest_batch(photos, numpy=True, batching=shapes, **arguments)
    for batch in [largest, *sf.load_numpy(photos, batching=shapes, **arguments)]:
        assert batch["boxes"].values.shape == (3, 8, 4)


@pytest.mark.parametrize(
    ("later", "arguments", "message"),
    [
        ([], {"batch_size": None}, "Give batch_size"),
        ([], {"batching": sf.Batching(buckets=2)}, "buckets cannot"),
        ([], {"batching": sf.Batching(max_pixels=99, max_length=3)}, "max_pixels and max_length"),
        ([], {"batching": sf.Packing("photo", patch_size=4, tokens=99)}, "sf.Packing cannot"),
        ([], {"batching": sf.Batching(static_shapes=True)}, "objects/box.* in padded_shapes"),
        ([lambda x: x], {}, "Map cannot follow Mosaic.*sf.Pixels"),
        ([sf.Filter(bool)], {}, "Filter cannot follow"),
        ([sf.Views({"a": [[]]})], {}, "Views cannot follow"),
        ([sf.Windows("objects")], {}, "Windows cannot follow"),
        ([MOSAIC], {}, "Mosaic cannot follow.*Keep one of the two"),
    ],
)
def test_what_cannot_go_with_it(scenes, later, arguments, message):
    with pytest.raises(ValueError, match=message):
        numpy_reader.load(scenes, **{"batch_size": 4, "transform": [MOSAIC, *later], **arguments})


def test_the_default_fill_is_refused_for_floats(scenes, photos):
    mosaic = sf.Mosaic(8, fields="photo")
    for source, steps in [(scenes, [mosaic]), (photos, [sf.Normalize(0.5, 0.25), mosaic])]:
        with pytest.raises(ValueError, match=r"photo is float32 here.* Give fill="):
            numpy_reader.load(source, batch_size=4, transform=steps)


def test_fields_that_it_cannot_take(scenes, photos, clips):
    for source, step, message in [
        (photos, sf.Mosaic(8), r"fields=\['boxes', 'photo', 'labels'\], which joins"),
        (photos, sf.Mosaic(8, fields=["photo", "id"]), "'id' has no role"),
        (photos, sf.Mosaic(8, fill=(1, 2), fields=PARALLEL), "Mosaic fill .* 3 channels"),
        (clips, sf.Mosaic(8), "frames/image has several"),
        (scenes, sf.Mosaic(8, fields="objects"), "Add the photo"),
        (sf.Source(scenes, transform=MOSAIC), None, "in the reader's transform"),
    ]:
        with pytest.raises(ValueError, match=message):
            numpy_reader.load(source, batch_size=4, transform=step)


@pytest.mark.parametrize("options", [{"size": 0}, {"p": 2}, {"fill": "grey"}, {"fields": 3}])
def test_bad_options(options):
    with pytest.raises(ValueError, match=f"Mosaic {next(iter(options))}"):
        sf.Mosaic(**{"size": 8, **options})


def test_the_joined_objects_can_be_ragged(scenes):
    arguments = {"batch_size": 4, "transform": MOSAIC, "seed": 0, "split": "train[:4]"}
    (padded,), (ragged,) = (
        numpy_reader(scenes, batching=sf.Batching(ragged=paths), **arguments)
        for paths in (None, "objects")
    )
    for key in ("mask", "box"):
        assert_same(ragged["objects"][key].unpad(), padded["objects"][key].unpad())
