"""Annotations that are not imported stop a build of plain files, and stray files do not."""

import json

import pytest
from coco_files import JPEG, annotation, coco
from labelled_folders import opened, refusal

PETS = dict.fromkeys(["cat/1.jpg", "cat/2.jpg", "dog/3.jpg", "dog/4.jpg"], JPEG)


def lines(template):
    return "\n".join(template.replace("PATH", path).replace("STEM", path[4]) for path in PETS)


LABELME = json.dumps({"shapes": [{"label": "cat", "points": [[1, 2]]}], "imagePath": "old.jpg"})
PANOPTIC = coco([{"image_id": 1, "file_name": "1.png", "segments_info": []}])
UNREAD = {
    "cat/1.json": (LABELME, "LabelMe"),
    "annotations.xml": ("<annotations>\n<version>1.1</version><track/></annotations>", "CVAT"),
    "annotations/panoptic_val2017.json": (PANOPTIC, "panoptic"),
    "exports/old/pets.json": (coco([annotation(1)]), "annotations/"),
    "via.json": (json.dumps({path: {"regions": []} for path in PETS}), "not imported"),
    "dlib.xml": (lines('<image file="PATH"/>'), "not imported"),
    "labels.csv": ("path,label\n" + lines("PATH,0"), "'path' with --file-column"),
    "meta/Sheet.CSV": (
        ("Our pets\r\n\r\nAge;Photo Path\r\n" + lines("3;C:\\PATH").upper()).encode("utf-16"),
        "'photo_path' with --file-column",
    ),
    "labels.jsonl": (lines('{"image": "PATH", "age": 3}'), "'image' with --file-column"),
    "train.csv": ("id,label\n" + lines("STEM,0"), "'id' with --file-column"),
    "ages.tsv": ("image_id\tage\n" + lines("STEM\t0"), "'image_id' with --file-column"),
    "bare.csv": (lines("PATH,0"), "No header"),
}


@pytest.mark.parametrize("name", UNREAD)
def test_annotations_that_are_not_imported_stop_the_build(tmp_path, name):
    content, words = UNREAD[name]
    message = refusal(tmp_path, PETS | {name: content})
    assert name in message and words in message and "--format files" in message
    assert opened(tmp_path, {}, format="files").other_files == [f"{tmp_path}/photos/{name}"]


def test_the_advice_for_a_table_imports_it(tmp_path):
    files = PETS | {"labels.csv": UNREAD["labels.csv"][0]}
    builder = opened(tmp_path, files, table="labels.csv", file_column="path")
    assert builder.contents.counts == {"train": 4} and "label" in builder.info.features


def test_files_that_do_not_label_the_images_are_skipped(tmp_path):
    strays = {
        "log.csv": "epoch,loss\n" + lines("STEM,0.5"),
        "customers.csv": "id,town\n" + lines("STEM,Rome"),
        "log.jsonl": lines('{"step": STEM}'),
        "classes.json": '{"1": "cat", "2": "dog", "3": "fox"}',
        "settings.json": '{"cover": "cat/1.jpg", "shapes": [[3, 4]]}',
        "cat/camera.xml": "<camera><lens>1</lens></camera>",
        "metadata.csv": "camera,iso\nA,100",
        "downloads.csv": "filename,bytes\nreport.pdf,100",
        "empty.csv": "",
        "binary.tsv": bytes(range(256)),
    }
    builder = opened(tmp_path, PETS | strays)
    assert builder.format == "files" and len(builder.other_files) == len(strays)
