"""A format that nobody named never costs a folder its images or its labels."""

import pytest
from coco_files import JPEG, annotation, coco
from labelled_folders import built, by_name, class_names, column, has_note, opened, refusal

PETS = dict.fromkeys(["cat/1.jpg", "cat/2.jpg", "dog/3.jpg", "dog/4.jpg"], JPEG)
XML = "<annotation><filename>1.jpg</filename></annotation>"


@pytest.mark.parametrize(
    ("name", "stray", "content", "lost"),
    [
        ("table", "credits.csv", "filename,author\ncat/1.jpg,Ann", 3),
        ("table", "metadata.csv", "file_name\ncat/1.jpg\ncat/2.jpg", 2),
        ("voc", "cat/1.xml", XML, 2),
        ("coco", "a.json", coco(images=[{"id": 1, "file_name": "cat/1.jpg"}]), 3),
    ],
)
def test_a_stray_file_does_not_take_over(tmp_path, name, stray, content, lost):
    message = refusal(tmp_path, PETS | {stray: content})
    assert f"{lost} of the 4 images" in message
    assert f"--format {name}" in message and "--format files" in message
    assert opened(tmp_path, {}, format=name).contents.counts == {"train": 4 - lost}


def test_a_refusal_names_the_sign(tmp_path):
    message = refusal(tmp_path, PETS | {"sample_submission.csv": "filename,label\nx.jpg,0"})
    assert f"as table because of {tmp_path}/photos/sample_submission.csv" in message
    assert "--format files" in message


def test_what_comes_with_a_download_may_be_left_out(tmp_path):
    photos = ["val2017/1.jpg", "test2017/2.jpg", "annotations/panoptic_val2017/1.png"]
    files = dict.fromkeys(photos, JPEG) | {
        "annotations/instances_val2017.json": coco([annotation(1)])
    }
    assert opened(tmp_path, files).contents.counts == {"val": 1}


def test_not_one_image_is_left_out_unasked(tmp_path):
    photos = {f"{n}.jpg": JPEG for n in range(30)}
    table = "\n".join(["file_name", *list(photos)[1:]])
    assert "1 of the 30 images" in refusal(tmp_path, photos | {"metadata.csv": table})


def test_photos_that_roboflows_table_has_no_rows_for_have_no_objects(tmp_path):
    table = "filename,width,height,class,xmin,ymin,xmax,ymax\n1.jpg,32,24,cat,1,2,3,4"
    files = {"valid/_annotations.csv": table, "valid/1.jpg": JPEG, "valid/empty.jpg": JPEG}
    found = by_name(built(tmp_path, files), "valid")
    assert {name: column(x, "box") for name, x in found.items()} == {
        "1": [[1, 2, 3, 4]],
        "empty": [],
    }


@pytest.mark.parametrize("row", ["0 .5 .5 .1 .1", "0 0.5 0.5 5e-02 1.5e-02"])
def test_two_formats_are_refused(tmp_path, row):
    assert "several formats" in refusal(tmp_path, {"1.jpg": JPEG, "1.xml": XML, "1.txt": row})


def test_tables_that_do_not_go_together_are_not_passed_over(tmp_path):
    tables = dict.fromkeys(["old.csv", "new.csv"], "filename,label\ncat/1.jpg,0")
    assert "several tables" in refusal(tmp_path, PETS | tables)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"metadata.csv": ""}, "metadata.csv is empty"),
        ({"metadata.csv": "file_name,label\n"}, "metadata.csv has no rows"),
        ({"metadata.jsonl": "\n"}, "metadata.jsonl has no rows"),
        ({"meta/info.json": "", "meta/episodes.jsonl": "{}"}, "info.json: this is no JSON"),
    ],
)
def test_annotations_that_have_lost_their_content_stop_the_build(tmp_path, files, cause):
    assert cause in refusal(tmp_path, PETS | files)


def test_class_names_that_differ_only_in_spaces_or_encoding_are_one(tmp_path):
    spellings = ["café sign", "cafe\u0301\u00a0sign", " café  sign"]
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox>"
    things = "".join(f"<object><name>{name}</name>{box}</object>" for name in spellings)
    voc = built(tmp_path / "voc", {"1.jpg": JPEG, "1.xml": f"<annotation>{things}</annotation>"})
    assert class_names(voc) == ["café sign"]
    files = {}
    for split, name in zip(["train", "val", "test"], spellings, strict=True):
        labels = coco([annotation(1, category_id=1)], categories=[{"id": 1, "name": name}])
        files |= {f"{split}/1.jpg": JPEG, f"{split}/_annotations.coco.json": labels}
    assert class_names(built(tmp_path / "coco", files)) == ["café sign"]


@pytest.mark.parametrize(
    ("files", "note"),
    [
        ({"1.xml": XML, "labelmap.txt": "Car\ncar"}, "both 'Car' and 'car'"),
        (
            {"a.json": coco(categories=[{"id": 1, "name": "Car"}, {"id": 2, "name": "car"}])},
            "both 'Car' and 'car'",
        ),
        ({"1.txt": "0 .5 .5 .2 .2", "classes.txt": "Car\ncar"}, "both 'Car' and 'car'"),
        ({"1.txt": "0 .5 .5 .2 .2", "data.yaml": "names: [car, '']"}, "with no name: 1"),
    ],
    ids=["voc", "coco", "yolo", "no name"],
)
def test_doubtful_class_names_are_pointed_out(tmp_path, files, note):
    assert has_note(opened(tmp_path, {"1.jpg": JPEG, **files}), note)
