"""What COCO's annotations become."""

import json
import sys

import numpy as np
import pycocotools.coco
import pycocotools.mask
import pytest
from coco_files import HEIGHT, WIDTH, annotation, coco, examples, folder, image
from helpers import assert_same, unbatched

import tfds_seqfeat as sf

# pycocotools gives it for each mask that it decodes.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
TRIANGLE = [[2, 2, 20, 3, 9, 18]]


def objects_of(tmp_path, *annotations, **contents):
    builder = folder(tmp_path, {"a.json": coco(annotations, **contents)})
    return builder, examples(builder)["train"]["1"]["objects"]


@pytest.fixture(scope="module")
def real(real_data, tmp_path_factory):
    builder = sf.SequenceFolder(real_data / "coco", data_dir=tmp_path_factory.mktemp("data"))
    builder.download_and_prepare()
    return builder


@pytest.mark.slow
def test_real_coco_equals_its_annotations(real, real_data):
    names = real.info.features["objects"]["label"].names
    assert len(names) == 80 and set(real.info.splits) == {"train", "val"}
    for split, found in examples(real).items():
        instances, people = (
            pycocotools.coco.COCO(real_data / f"coco/annotations/{kind}_{split}2017.json")
            for kind in ("instances", "person_keypoints")
        )
        described = (real_data / f"coco/annotations/captions_{split}2017.json").read_bytes()
        captions = json.loads(described)["annotations"]
        assert sorted(int(x["image_id"]) for x in found.values()) == sorted(instances.imgs)
        for name, example in found.items():
            image_id, objects = int(example["image_id"]), example["objects"]
            assert f"{name}.jpg" == instances.imgs[image_id]["file_name"]
            texts = [x["caption"].encode() for x in captions if x["image_id"] == image_id]
            assert list(example["captions"]) == texts
            assert len(objects["label"]) == len(instances.imgToAnns[image_id])
            for row, given in enumerate(instances.imgToAnns[image_id]):
                x, y, width, height = given["bbox"]
                points = people.anns.get(given["id"], {"keypoints": [0] * 51})["keypoints"]
                expected = {
                    "label": names.index(instances.cats[given["category_id"]]["name"]),
                    "category_id": given["category_id"],
                    "box": np.float32([x, y, x + width, y + height]),
                    "mask": instances.annToMask(given)[..., None],
                    "area": np.float32(given["area"]),
                    "is_crowd": given["iscrowd"],
                    "keypoints": np.float32(points).reshape(17, 3),
                }
                assert_same({key: values[row] for key, values in objects.items()}, expected)
    mirror = real.info.features["objects"]["keypoints"].role.mirror
    assert mirror == tuple((n, n + 1) for n in range(1, 17, 2))


@pytest.mark.parametrize(
    "steps",
    [
        [sf.ScaleJitter((64, 64)), sf.RandomCrop(64), sf.Pad(64)],
        [sf.RandomZoomOut(), sf.RandomIoUCrop(), sf.Resize((64, 64))],
        [sf.Resize(min_side=64, max_side=64), sf.Mosaic(64), sf.RandomAffine(10, size=64)],
    ],
)
def test_recipes_need_no_option(real, steps):
    transform = [*steps, sf.RandomFlip(), sf.SanitizeBoxes(), sf.ConvertBoxes("REL_CXCYWH")]
    batch = next(iter(sf.load_numpy(real, split="val", batch_size=4, transform=transform, seed=0)))
    assert batch["objects"]["mask"].values.shape[2:] == (64, 64, 1)
    assert 0 < batch["objects"]["box"].values.max() <= 1


def test_masks_are_those_of_pycocotools(tmp_path):
    rng = np.random.default_rng(0)
    pixels = [rng.random((HEIGHT, WIDTH)) < share for share in (0, 0.002, 0.01, 0.5, 0.99, 1)]
    packed = [pycocotools.mask.encode(np.asfortranarray(mask, np.uint8)) for mask in pixels]
    shapes = [run_lengths | {"counts": run_lengths["counts"].decode()} for run_lengths in packed]
    for counts in ([768], [0, 768], [767, 1], [768, 0], [24, 24, 720], [5, 0, 30, 700, 0, 33]):
        shapes.append({"size": [HEIGHT, WIDTH], "counts": counts})
    for parts in rng.integers(1, 4, 60):  # They cross themselves, each other and the edges.
        corners = rng.integers(3, 9, parts)
        shapes.append([rng.uniform(-8, 40, 2 * count).round(1).tolist() for count in corners])
    shapes += [[*TRIANGLE, [1, 1, 30, 20], [4, 4]], [[50, 50, 60, 50, 60, 60]]]
    _, objects = objects_of(
        tmp_path, *(annotation(n, segmentation=x) for n, x in enumerate(shapes))
    )
    theirs = pycocotools.coco.COCO(tmp_path / "coco/a.json")
    assert_same(objects["mask"], [theirs.annToMask(x)[..., None] for x in theirs.anns.values()])
    assert "has_mask" not in objects


def test_only_polygons_need_pycocotools(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycocotools.mask", None)
    _, objects = objects_of(tmp_path / "boxes", annotation(1, segmentation=[]))
    assert_same(objects, {"label": [1], "category_id": [7], "box": [[1, 2, 11, 14]]})
    with pytest.raises(ModuleNotFoundError, match=r"\[coco\]"):
        objects_of(tmp_path / "polygons", annotation(1, segmentation=TRIANGLE))


def test_what_some_objects_lack_is_marked(tmp_path):
    builder, objects = objects_of(
        tmp_path,
        annotation(1, segmentation=TRIANGLE, area=5, iscrowd=1),
        annotation(2, segmentation=[[]], bbox=[4, 4, 0, 3]),
    )
    assert [mask.any() for mask in objects["mask"]] == list(objects["has_mask"]) == [True, False]
    assert_same([objects["area"], objects["is_crowd"]], [[5, np.nan], [True, False]])
    notes = " ".join(builder.notes)
    assert "no segmentation, such as annotations[1]" in notes and "no size" in notes


def test_ids_may_be_text(tmp_path):
    contents = coco(
        [annotation("a", "007", category_id="x"), annotation("b", "2", category_id=5.0)],
        [image("007", file_name="1.jpg"), image(2)],
        [{"id": "x", "name": "dog"}, {"id": 5, "name": "cat"}],
    )
    found = examples(folder(tmp_path, {"a.json": contents}, ["1.jpg", "2.jpg"]))["train"]
    assert [(x["image_id"], *x["objects"]["category_id"]) for _, x in sorted(found.items())] == [
        (b"007", b"x"),
        (b"2", b"5"),
    ]


def test_a_name_is_one_class_in_all_splits(tmp_path):
    cranes = [{"id": 8, "name": "crane"}, {"id": 9, "name": "crane"}]
    in_val = [annotation(1, category_id=1), annotation(2, category_id=9)]
    files = {
        "train.json": coco([annotation(1)], categories=[{"id": 7, "name": "dog"}, *cranes]),
        "val.json": coco(in_val, categories=[{"id": 1, "name": "dog"}, cranes[1]]),
    }
    builder = folder(tmp_path, files)
    found = {split: each["1"]["objects"] for split, each in examples(builder).items()}
    assert builder.info.features["objects"]["label"].names == ["dog", "crane", "crane (2)"]
    assert_same([found["train"]["label"], found["val"]["label"]], [[0], [0, 2]])
    assert_same(found["val"]["category_id"], [1, 9])
    assert any("number their categories differently" in note for note in builder.notes)


def test_files_are_joined_by_id_and_category(tmp_path):
    posed = [{"id": 7, "name": "dog", "keypoints": ["nose"]}, {"id": 3, "name": "cat"}]
    poses = [
        annotation(2, keypoints=[5, 6, 2], area=99),
        annotation(1, category_id=3, bbox=[0, 0, 4, 4]),
    ]
    files = {
        "annotations/instances_val.json": coco([annotation(1, area=1), annotation(2, area=2)]),
        "annotations/person_keypoints_val.json": coco(poses, categories=posed),
        "annotations/captions_val.json": coco([{"image_id": 1, "caption": "Ein Köter"}]),
    }
    example = examples(folder(tmp_path, files, ["val/1.jpg"]))["val"]["1"]
    assert_same(example["objects"]["keypoints"], [[[0, 0, 0]], [[5, 6, 2]], [[0, 0, 0]]])
    assert_same(example["objects"]["area"], [1, 2, np.nan])
    assert list(example["captions"]) == ["Ein Köter".encode()]


def test_captions_alone_have_no_objects(tmp_path):
    contents = {"images": [image(1)], "annotations": [{"image_id": 1, "caption": "a dog"}]}
    found = examples(folder(tmp_path, {"captions.json": json.dumps(contents).encode()}))
    assert set(found["train"]["1"]) == {"name", "image", "image_id", "captions"}


def test_categories_with_other_keypoints_flip_by_name(tmp_path):
    builder, _ = objects_of(
        tmp_path,
        annotation(1, keypoints=[1, 2, 2, 3, 4, 1]),
        annotation(2, category_id=3, keypoints=[5, 6, 2, 7, 8, 2]),
        categories=[
            {"id": 7, "name": "dog", "keypoints": ["left_ear", "right_ear"]},
            {"id": 3, "name": "cat", "keypoints": ["tail", "left_ear"]},
        ],
    )
    flipped = sf.load_numpy(builder, split="train", batch_size=1, transform=sf.RandomFlip(1))
    assert_same(
        unbatched(flipped)[0]["objects"]["keypoints"],
        [[[29, 4, 1], [31, 2, 2], [0, 0, 0]], [[0, 0, 0], [25, 8, 2], [27, 6, 2]]],
    )


@pytest.mark.parametrize(
    ("names", "mirror"),
    [
        (["RShoulder", "Neck", "LShoulder"], ((0, 2),)),
        (["Top Left", "Top Right", "tail"], ((0, 1),)),
        (["paw.l", "paw.r", "lip"], ((0, 1),)),
        (["lefteye", "leg", "righteye"], ((0, 2),)),
        (["left_eye", "right_eye", "left_ear"], None),
        (["oeil_gauche", "oeil_droit", "nez"], None),
        ([], None),
    ],
)
def test_mirror_pairs_come_from_names(tmp_path, names, mirror):
    categories = [{"id": 7, "name": "dog", "keypoints": names}]
    contents = coco([annotation(1, keypoints=[1, 1, 2] * 3)], categories=categories)
    builder = folder(tmp_path, {"a.json": contents})
    assert builder.info.features["objects"]["keypoints"].role.mirror == mirror
    assert any("mirror=" in note for note in builder.notes) == (mirror is None)


def test_annotations_follow_resized_photos(tmp_path):
    left_half = {"size": [HEIGHT, WIDTH], "counts": [0, 384, 384]}
    contents = coco([annotation(1, bbox=[0, 0, 16, 24], area=384, segmentation=left_half)])
    objects = examples(folder(tmp_path, {"a.json": contents}, min_side=12))["train"]["1"]["objects"]
    assert_same([objects["box"], objects["area"]], [[[0, 0, 8, 12]], [96]])
    assert objects["mask"][0].shape == (12, 16, 1) and objects["mask"][0].sum() == 96
