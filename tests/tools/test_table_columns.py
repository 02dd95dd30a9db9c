"""The fields that the columns of a table become."""

import numpy as np
import pytest
from helpers import frame_numbers, grey_frames, video_bytes
from labelled_folders import has_note
from table_files import (
    PHOTOS,
    folder_fixture,  # noqa: F401
    json_lines,
    plain,
    read,
)

import tfds_seqfeat as sf


def test_each_column_gets_the_type_that_keeps_its_values(folder):
    columns = {
        "code": (["007", "12"], ["007", "12"]),
        "count": (["9007199254740993", "-3"], [9007199254740993, -3]),
        "huge": (["9223372036854775808", "1"], ["9223372036854775808", "1"]),
        "time": (["1700000000.123456", "1e-3"], [1700000000.123456, 0.001]),
        "inexact": (["9007199254740993", ""], ["9007199254740993", ""]),
        "price": (['"12,5"', "3"], ["12,5", "3"]),
        "seen": (["TRUE", "false"], [True, False]),
        "caption": (['"a ""b"",\nc"', ""], ['a "b",\nc', ""]),
        "age": (["4", ""], [4.0, np.nan]),
        "label": (["10", ""], [10, -1]),
    }
    cells = zip(PHOTOS, *(written for written, _ in columns.values()), strict=False)
    builder = folder("\n".join(map(",".join, [["file_name", *columns], *cells])))
    examples = read(builder)
    for name, (_, expected) in columns.items():
        assert repr([examples["a"][name], examples["b"][name]]) == repr(expected)
    assert builder.info.features["label"].num_classes == 11
    assert has_note(builder, "price as text, because of '12,5'")
    assert has_note(builder, "no row names: 1,")


def test_names_of_columns(folder):
    builder = folder(",file_name,Name,image,Size/cm\n0,a.png,Rex,x,3\n")
    fields = read(builder)["a"]
    del fields["image"]
    assert fields == {"column_1": 0, "table_name": "Rex", "table_image": "x", "size_cm": 3}


def test_spellings_of_a_class(folder):
    builder = folder("file_name,label\na.png,caf\u00e9\nb.png,cafe\u0301\nc.png,Caf\u00e9\n")
    assert {name: x["label"] for name, x in read(builder).items()} == {"a": 1, "b": 1, "c": 0}
    assert has_note(builder, "which are two classes")


def test_several_rows_with_no_box(folder):
    examples = read(folder("file_name,caption\na.png,x\nb.png,y\na.png,z\n"))
    assert [examples[name]["objects"] for name in "ab"] == [
        {"caption": ["x", "z"]},
        {"caption": ["y"]},
    ]


def test_nested_json(folder):
    objects = {"bbox": [[1, 2, 3, 4], [5, 6, 0, 0]], "category": [7, 8]}
    first = {"id": "7", "label": ["b", "a"], "at": {"gps": [0.1, 2]}, "odd": 1, "objects": objects}
    second = {"id": "8", "at": {"gps": [3, 4]}, "odd": [1], "objects": dict.fromkeys(objects, ())}
    builder = folder(json_lines({"file_name": "a.png", **first}, {"file_name": "b.png", **second}))
    examples = read(builder)
    assert examples["a"] == first | {"image": PHOTOS["a.png"].tolist(), "label": [1, 0], "odd": "1"}
    assert [examples["b"][key] for key in ("label", "odd")] == [[], "[1]"]
    assert examples["b"]["objects"] == {"bbox": [], "category": []}

    assert has_note(builder, "Gave no role to objects/bbox")
    sanitize = sf.SanitizeBoxes(fields=["objects/bbox"])
    options = {"split": "train", "transform": [sf.RandomFlip(p=1), sanitize]}
    with pytest.raises(ValueError, match="objects/bbox"):
        sf.load_numpy(builder, **options)
    flipped = sf.load_numpy(builder, **options, roles={"objects/bbox": "XYWH"})
    by_name = {plain(x["name"]): plain(x["objects"]) for x in flipped}
    assert by_name["a"] == {"bbox": [[26, 2, 3, 4]], "category": [7]}


def test_videos_and_lists_of_frames(folder):
    pytest.importorskip("av")
    clips = {f"{n}.mp4": video_bytes(grey_frames(n)) for n in (2, 3)}
    examples = read(folder("file_name,label\n2.mp4,run\n3.mp4,jump\n", clips))
    found = {name: (frame_numbers(x["images"]), x["label"]) for name, x in examples.items()}
    assert found == {"2": ([0, 1], 1), "3": ([0, 1, 2], 0)}

    rows = json_lines({"file_name": ["c.png", "a.png"]}, {"file_name": "2.mp4"})
    examples = read(folder(rows, PHOTOS | clips))
    assert examples["c"]["images"] == [PHOTOS["c.png"].tolist(), PHOTOS["a.png"].tolist()]
    assert frame_numbers(examples["2"]["images"]) == [0, 1]


def test_labels_as_pandas_writes_them(folder):
    builder = folder("file_name,label\na.png,2.0\nb.png,10.0\nc.png,NaN\n")
    assert {name: x["label"] for name, x in read(builder).items()} == {"a": 2, "b": 10, "c": -1}
    assert builder.info.features["label"].num_classes == 11
    assert read(folder("file_name,label\na.png,2.0\nb.png,0.5\n"))["b"]["label"] == 0.5
