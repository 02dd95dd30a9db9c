"""The layouts of COCO folders, and their faults."""

import codecs
import json
import re

import PIL.Image
import pytest
from coco_files import CATEGORIES, HEIGHT, JPEG, WIDTH, annotation, coco, examples, folder, image
from helpers import file_bytes, photo

DOG = coco([annotation(1)])


@pytest.mark.parametrize(
    ("name", "photo_path", "split"),
    [
        ("annotations/instances_train2017.json", "train2017/1.jpg", "train"),
        ("Annotations/Instances_Val2017.JSON", "Images/val2017/1.JPG", "val"),
        ("valid/_annotations.coco.json", "valid/1.jpg", "valid"),
        ("annotations/instances_default.json", "images/1.jpg", "train"),
        ("annotations/instances_default.json", "images/default/1.jpg", "train"),
        ("annotations/instances_Night.json", "images/Night/1.jpg", "night"),
        ("test/annotations/instances_default.json", "test/images/default/1.jpg", "test"),
        ("labels.json", "data/1.jpg", "train"),
        ("pets_val.json", "val/1.jpg", "val"),
        ("annotations/stuff_val2017.json", "val2017/1.jpg", "val"),
    ],
)
def test_layouts(tmp_path, name, photo_path, split):
    strays = {"._a.json": b"\0", "settings.json": b'{"images": 3}', "Thumbs.db": b""}
    builder = folder(tmp_path, {name: DOG, **strays}, [photo_path])
    ((found_split, found),) = examples(builder).items()
    assert found_split == split and list(found["1"]["objects"]["label"]) == [1]


def test_the_whole_official_download(tmp_path):
    def listing(*numbers):
        return json.dumps({"images": list(map(image, numbers)), "categories": CATEGORIES}).encode()

    stuff = coco([annotation(5, category_id=92)], categories=[{"id": 92, "name": "banner"}])
    files = {
        "annotations/instances_val2017.json": coco([annotation(1)], [image(1), image(2)]),
        "annotations/stuff_val2017.json": stuff,
        "annotations/panoptic_val2017.json": coco([{"image_id": 1, "segments_info": []}]),
        "annotations/image_info_test2017.json": listing(3, 4),
        "annotations/image_info_test-dev2017.json": listing(4),
    }
    photos = ["val2017/1.jpg", "val2017/2.jpg", "val2017/9.jpg", "test2017/3.jpg", "test2017/4.jpg"]
    builder = folder(tmp_path, files, photos)
    counts = {
        split: {name: len(example["objects"]["box"]) for name, example in found.items()}
        for split, found in examples(builder).items()
    }
    assert counts == {"val": {"1": 1, "2": 0}, "test": {"3": 0, "4": 0}, "test_dev2017": {"4": 0}}
    assert builder.info.features["objects"]["label"].names == ["cat", "dog"]
    notes = "\n".join(builder.notes)
    assert "were not read: 2" in notes and "'test' has no objects" in notes
    assert re.search(r"no JSON file lists.*: 1, .*9\.jpg", notes)


def test_lvis(tmp_path):
    def entry(number, subset, **lists):
        return {"id": number, "coco_url": f"http://example.com/{subset}/{number}.jpg", **lists}

    images = [
        entry(1, "val2017", neg_category_ids=[3], not_exhaustive_category_ids=[7]),
        entry(2, "train2017", neg_category_ids=[3, 7], not_exhaustive_category_ids=[]),
    ]
    photos = ["val2017/1.jpg", "train2017/2.jpg", "train2017/3.jpg"]
    found = examples(folder(tmp_path, {"lvis_v1_val.json": coco([annotation(1)], images)}, photos))
    assert {
        name: [list(x["objects"]["category_id"])]
        + [list(x[key]) for key in ("neg_category_ids", "not_exhaustive_category_ids")]
        for name, x in found["val"].items()
    } == {"1": [[7], [3], [7]], "2": [[], [3, 7], []]}


@pytest.mark.parametrize(("used", "names"), [(1, ["pets"]), (0, ["pets", "pets (1)"])])
def test_roboflows_first_category(tmp_path, used, names):
    categories = [
        {"id": 0, "name": "pets", "supercategory": "none"},
        {"id": 1, "name": "pets", "supercategory": "pets"},
    ]
    contents = coco([annotation(0, category_id=used)], categories=categories)
    builder = folder(tmp_path, {"train/_annotations.coco.json": contents}, ["train/1.jpg"])
    assert builder.info.features["objects"]["label"].names == names
    assert list(examples(builder)["train"]["1"]["objects"]["label"]) == [0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows(tmp_path, encoding):
    entry = image(1, file_name="Day 1\\é.jpg", height=str(HEIGHT), width=float(WIDTH))
    text = coco([annotation(1)], [entry], indent=1, ensure_ascii=False).decode()
    contents = codecs.encode(text.replace("\n", "\r\n"), encoding)
    found = examples(folder(tmp_path, {"a.json": contents}, ["day 1/é.jpg"]))
    assert found["train"]["é"]["objects"]["box"][0].tolist() == [1, 2, 11, 14]


def test_the_stated_size_says_which_way_up_a_photo_is(tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    turned = file_bytes(photo(HEIGHT, WIDTH), "JPEG", exif=exif)
    images = [image(1), image(2, height=WIDTH, width=HEIGHT)]
    files = {"a.json": coco([annotation(1), annotation(2, 2)], images), "1.jpg": turned}
    found = examples(folder(tmp_path, files | {"2.jpg": turned}))["train"]
    assert [found[name]["image"].shape[:2] for name in "12"] == [(HEIGHT, WIDTH), (WIDTH, HEIGHT)]


@pytest.mark.parametrize("name", ["C:\\Users\\me\\images\\1.jpg", "/content/pets/1.jpg", "1"])
def test_a_stale_path_and_a_box_that_overhangs(tmp_path, name):
    contents = coco([annotation(1, bbox=[-1, 2, WIDTH + 3, 4])], [image(1, file_name=name)])
    found = examples(folder(tmp_path, {"a.json": contents}, ["images/1.jpg"]))
    assert found["train"]["1"]["objects"]["box"][0].tolist() == [-1, 2, WIDTH + 2, 6]


def runs(counts, size=(HEIGHT, WIDTH)):
    return {"segmentation": {"size": size, "counts": counts}}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"category_id": 4}, "no category has the id 4"),
        ({"image_id": 9}, "no image has the id 9"),
        ({"category_id": None}, "'category_id' is null"),
        ({"bbox": [1, 2, 3]}, "'bbox' is [1, 2, 3]"),
        ({"bbox": [1, 2, 3, float("nan")]}, "'bbox' is [1, 2, 3, NaN]"),
        ({"bbox": [9, 9, -4, 4]}, "before it starts"),
        ({"bbox": [200, 300, 10, 10]}, "lies outside 1.jpg"),
        ({"area": "large"}, "'area' is \"large\""),
        ({"keypoints": [1, 2, 2, 4]}, "x, y and a visibility"),
        ({"segmentation": [1, 2, 3, 4, 5, 6]}, "Give polygons as"),
        ({"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}, "Give polygons as"),
        ({"segmentation": [[1, 2, 3, 4, 5, 1e12]]}, "nowhere near its photo"),
        ({"segmentation": [[1, 2, 3, 4, 5, None]]}, "nowhere near its photo"),
        (runs([768], (WIDTH, HEIGHT)), "its mask has the height and width [32, 24]"),
        (runs([700, 60]), "do not add up"),
        (runs([800, -32]), "do not add up"),
        (runs("b'Ph0'"), "do not add up"),
        (runs(""), "do not add up"),
    ],
)
def test_a_bad_annotation_is_named_with_its_line(tmp_path, changes, cause):
    categories = [{"id": 7, "name": 'a "{dog'}]
    entries = [annotation(1, **runs([768])), annotation(55) | changes]
    contents = coco(entries, categories=categories, indent=1, sort_keys=True)
    line = contents[: contents.index(b"\n  },\n  {") + 9].count(b"\n") + 1
    with pytest.raises(ValueError) as raised:
        examples(folder(tmp_path, {"a.json": contents}))
    assert f"a.json, line {line} (annotations[1], id 55): " in str(raised.value)
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (image(2, file_name="gone.jpg"), "'gone.jpg' is missing"),
        (image(2, width=64), "stated to be 64 wide"),
        (image(2, height="tall"), "'height' is \"tall\""),
        (image(2, file_name="../outside.jpg"), "--allow-outside"),
        ({"id": 2}, "'file_name' is missing"),
    ],
)
def test_a_bad_image_is_named_or_skipped(tmp_path, entry, cause):
    files = {"a.json": coco([annotation(1), annotation(2, 2)], [image(1), entry])}
    files |= {"2.jpg": JPEG, "../outside.jpg": JPEG}
    with pytest.raises(ValueError, match=rf"a\.json \(images\[1\], id 2\): .*{cause}"):
        examples(folder(tmp_path, files))
    builder = folder(tmp_path, files, skip_bad=True)
    assert list(examples(builder)["train"]) == ["1"] and len(builder.bad_files) == 1


def test_a_skipped_photo_does_not_come_back_through_another_file(tmp_path):
    images = [image(1), image(2), image(3)]
    objects = [annotation(1), annotation(2, 2), annotation(3, 2, category_id=4)]
    files = {
        "instances.json": coco(objects, [*images[:2], image(3, width="wide")]),
        "captions.json": coco([{"image_id": n, "caption": "a dog"} for n in (1, 2, 3)], images),
    }
    builder = folder(tmp_path, files, ["1.jpg", "2.jpg", "3.jpg"], skip_bad=True)
    assert list(examples(builder)["train"]) == ["1"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"annotations/instances_val.json": DOG[:40]}, r"val\.json is not valid JSON.*line 1"),
        ({"a.json": DOG, "a copy.json": DOG}, r"copy\.json and .*a\.json both label"),
        ({"a.json": coco([{"image_id": 1, "segments_info": []}])}, "panoptic format"),
        ({"a.json": coco(images=[image(1), image(1, file_name="2.jpg")])}, "another image has"),
        ({"a.json": coco(categories=[*CATEGORIES, {"id": 7}])}, r"categories\[2\], id 7"),
        ({"a.json": DOG, "val.json": coco(images=[image(8), image(9)])}, "None of its 2 images"),
        (
            {"a.json": DOG, "person_keypoints.json": coco([annotation(1, bbox=[9, 9, 9, 9])])},
            r"keypoints\.json \(annotations\[0\], id 1\).*a\.json.*another box",
        ),
        ({"a.json": coco([annotation(1, bbox=[0.1, 0.2, 0.3, 0.4])])}, "seem to be relative"),
        ({}, "has no COCO file"),
    ],
)
def test_refusals(tmp_path, files, message):
    with pytest.raises(ValueError, match=message):
        examples(folder(tmp_path, files, ["1.jpg", "2.jpg"], format="coco"))
