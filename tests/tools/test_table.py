"""Folders of images or videos that a CSV, TSV or JSON Lines table names."""

import itertools
import json

import numpy as np
import PIL.Image
import pytest
from helpers import file_bytes, frame_numbers, grey_frames, image, video_bytes, write_tree

import tfds_seqfeat as sf
from tfds_seqfeat.tools.cli.main import main

PHOTOS = {f"{name}.png": image(20, 30, seed=n) for n, name in enumerate("abc")}
BOXES = """file_name,width,height,class,xmin,ymin,xmax,ymax,area,weather
a.png,30,20,dog,1,2,11.5,12,105,rain
b.png,30,20,cat,0,0,30,20,600,fog
a.png,30,20,cat,5,6,15,18,120,rain
c.png,30,20,,,,,,,sun
"""
CORNERS = "file_name,xmin,ymin,xmax,ymax\n"


@pytest.fixture
def folder(tmp_path):
    """Writes files, of which text is a table, beside the photos. Gives their folder's builder."""
    numbers = itertools.count()

    def folder(files, photos=PHOTOS, **options):
        root = tmp_path / str(next(numbers)) / "photos"
        files = {"metadata.csv": files} if isinstance(files, str) else files
        encoded = {name: x.encode() if isinstance(x, str) else x for name, x in files.items()}
        write_tree(root, photos | encoded)
        options.setdefault("format", "table")  # Most tables here name only some of the photos.
        return sf.SequenceFolder(
            root, data_dir=root.parent / "data", file_format="array_record", **options
        )

    return folder


def json_lines(*rows):
    return {"metadata.jsonl": "".join(json.dumps(row) + "\n" for row in rows)}


def plain(value):
    if isinstance(value, sf.Padded):
        value = value.values
    if isinstance(value, dict):
        return {key: plain(child) for key, child in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return list(map(plain, value))
    return value.decode() if isinstance(value, bytes) else value


def read(builder, split="train"):
    """Builds the dataset, and gives its examples by name, in plain Python values."""
    builder.download_and_prepare()
    return {x.pop("name"): x for x in map(plain, builder.as_data_source(split))}


def has_note(builder, text):
    return any(text in note for note in builder.notes)


def test_rows_become_objects(folder):
    builder = folder(BOXES)
    examples = read(builder)
    assert builder.info.features["objects"]["label"].names == ["cat", "dog"]
    assert examples["a"] == {
        "image": PHOTOS["a.png"].tolist(),
        "weather": "rain",
        "objects": {"label": [1, 0], "box": [[1, 2, 11.5, 12], [5, 6, 15, 18]], "area": [105, 120]},
    }
    assert examples["c"]["objects"] == {"label": [], "box": [], "area": []}
    assert examples["c"]["weather"] == "sun"
    assert not builder.notes


def test_recipes_need_no_option(folder):
    builder = folder(BOXES)
    builder.download_and_prepare()
    steps = [sf.RandomFlip(p=1), sf.SanitizeBoxes()]
    flipped = sf.load_numpy(builder, split="train", transform=steps)
    boxes = {plain(x["name"]): plain(x["objects"]["box"]) for x in flipped}
    assert boxes["a"] == [[18.5, 2, 29, 12], [15, 6, 25, 18]]
    steps = [sf.Mosaic(32), sf.SanitizeBoxes(2), sf.ConvertBoxes("REL_CXCYWH")]
    batch = next(iter(sf.load_numpy(builder, split="train", batch_size=3, transform=steps)))
    assert 0 < batch["objects"]["box"].values.max() <= 1


@pytest.mark.parametrize(
    "name, text",
    [
        ("metadata.csv", "\ufeff" + BOXES.replace("\n", "\r\n")),
        ("METADATA.CSV", "sep=;\n" + BOXES.replace(",", ";")),
        ("metadata.tsv", BOXES.replace(",", "\t")),
        ("_annotations.csv", BOXES.replace("file_name", "filename").replace("a.png", ".\\A.PNG")),
        ("metadata.csv", 'Pets, "2026\n\n' + BOXES.replace("\n", ",\n\n") + ",,,\n"),
        ("metadata.csv", BOXES.replace("file_name", "File Name ").replace("xmin", " X_Min")),
    ],
    ids=["windows", "excel", "tabs", "other name", "title and gaps", "header"],
)
def test_tables_as_people_save_them(folder, name, text):
    assert read(folder({name: text}, format=None)) == read(folder(BOXES))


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


def test_a_class_with_no_box_is_no_object(folder):
    builder = folder("file_name,class,xmin,ymin,xmax,ymax\na.png,cat,1,1,5,5\nb.png,none,,,,\n")
    assert read(builder)["b"]["objects"] == {"label": [], "box": []}
    assert has_note(builder, "Left out the class of rows with no box")


def test_no_photo_has_a_box(folder):
    assert read(folder(CORNERS + "a.png,,,,\n"))["a"]["objects"] == {"box": []}


def test_width_beside_x_is_not_the_photos(folder):
    builder = folder("file_name,x,width,height\na.png,1,3,4\n")
    assert read(builder)["a"]["width"] == 3
    assert has_note(builder, "Gave no role to x")


@pytest.mark.parametrize(
    "files",
    [
        {"metadata.csv": "file_name,split\ntrain/a.png,Test\nvalid/b.png,train\n"},
        {"metadata.csv": "file_name\ntest/a.png\ntrain/b.png\n"},
        {"test/metadata.csv": "file_name\na.png", "train/metadata.jsonl": '{"file_name": "b.png"}'},
        {"test/_annotations.csv": "filename\na.png", "train/_annotations.csv": "filename\nb.png"},
        {"test.csv": "filename\na.png", "train.csv": "filename\nb.png"},
    ],
)
def test_splits(folder, files):
    paths = ["train/a.png", "valid/b.png", "test/a.png", "train/b.png"]
    builder = folder(files, dict.fromkeys(paths, image(2, 2)))
    assert {split: list(read(builder, split)) for split in ("test", "train")} == {
        "test": ["a"],
        "train": ["b"],
    }
    assert set(builder.info.features) == {"name", "image"}


def test_folds_and_files_of_one_name(folder):
    photos = {"images/cat/1.png": image(2, 2), "images/dog/1.png": image(2, 2)}
    examples = read(folder("file_name,split\ncat/1.png,0\ndog/1.png,1\n", photos))
    assert {name: x["split"] for name, x in examples.items()} == {"cat/1": 0, "dog/1": 1}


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


def test_corners_in_json(folder):
    objects = [{"class": "cat", "xmin": 1, "ymin": 2, "xmax": 3.5, "ymax": 4}]
    builder = folder(json_lines({"file_name": "a.png", "objects": objects}, {"file_name": "b.png"}))
    examples = read(builder)
    assert examples["a"]["objects"] == {"label": [0], "box": [[1, 2, 3.5, 4]]}
    assert examples["b"]["objects"] == {"label": [], "box": []}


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


def test_the_stated_size_settles_exif(folder):
    exif = PIL.Image.Exif()
    exif[274] = 6
    turned = dict.fromkeys(["a.jpg", "b.jpg"], file_bytes(image(20, 30), "JPEG", exif=exif))

    def shapes(table):
        return {name: np.shape(x["image"])[:2] for name, x in read(folder(table, turned)).items()}

    header = CORNERS.replace("\n", ",width,height\n")
    stated = header + "a.jpg,1,1,5,5,20,30\nb.jpg,1,1,5,5,30,20\n"
    assert shapes(stated) == {"a": (30, 20), "b": (20, 30)}
    assert shapes("file_name,label\na.jpg,cat\n") == {"a": (30, 20)}
    with pytest.raises(ValueError, match=r"line 2: .*EXIF orientation 6"):
        shapes(CORNERS + "a.jpg,1,1,5,5\n")


@pytest.mark.parametrize(
    "row, message",
    [
        ("d.png,30,20,cat,1,1,5,5,1,fog", "there is no file 'd.png'"),
        ("b.png,30,20,cat,5,5,1,1,1,fog", "before it starts"),
        ("b.png,30,20,cat,31,1,40,5,1,fog", "lies outside b.png"),
        (",30,20,cat,1,1,5,5,1,fog", "names no file"),
        ("b.png,31,20,cat,1,1,5,5,1,fog", "another size"),
        ("b.png,30,20,cat,1,,5,5,1,fog", "ymin is empty"),
        ('b.png,30,20,cat,"1,5",1,5,5,1,fog', "xmin is '1,5'"),
        ("b.png,30,20,cat,wild,1,1,5,5,1,fog", "11 cells, and the header 10"),
        ("b.png,30,20,cat,1,1", "6 cells, and the header 10"),
    ],
)
def test_a_bad_row_is_named(folder, row, message):
    with pytest.raises(ValueError, match=rf"metadata.csv, line 7: .*{message}"):
        read(folder(f"{BOXES}\n{row}\n"))


def test_skip_bad_leaves_out_the_whole_file(folder):
    builder = folder(BOXES + "b.png,30,20,cat,1\nd.png,30,20,,,,,,,\n", skip_bad=True)
    assert sorted(read(builder)) == ["a", "c"]
    assert len(builder.bad_files) == 2


@pytest.mark.parametrize(
    "files, message",
    [
        ("", "is empty"),
        (CORNERS, "has no rows"),
        ("path,label\na.png,cat\n", r"only \['path', 'label'\].*--file-column"),
        ("file_name,Age,age\na.png,1,2\n", "would all be named 'age'"),
        ('file_name,x\na.png,"open\nb.png,1\n', "line 2: .*quote"),
        ("file_name,xmin,ymin\na.png,1,2\n", "a box needs all of"),
        (CORNERS + "a.png,0.1,0.2,1.01,0.9\n", "relative"),
        ("file_name,width,height\na.png,20,30\n", "line 2: .*is 30 wide and 20 high"),
        ("file_name,split\na.png,train\nb.png,\n", "line 3: its split is empty"),
        ({"metadata.csv": BOXES.encode("utf-16")}, "not text in UTF-8"),
        ({"metadata.csv": BOXES, "metadata.tsv": BOXES}, "several tables"),
        ({"metadata.jsonl": '[{"file_name": "a.png"}]'}, "line 1: .*no array"),
        (json_lines({"file_name": "a.png", "objects": {"a": [1], "b": []}}), "lengths"),
    ],
)
def test_refusals(folder, files, message):
    with pytest.raises(ValueError, match=message):
        read(folder(files))


def test_a_table_that_names_no_files_is_a_stray_file(folder):
    assert folder({"log.csv": "epoch,loss\n1,0.5\n"}, format=None).format == "files"


@pytest.mark.parametrize(
    "tables, photos",
    [
        ("", "images"),
        ("", "{}"),
        ("", "images/{}"),
        ("annotations/", "images/{}"),
        ("images/", "images/{}"),
    ],
)
def test_a_table_of_boxes_for_each_split(folder, tables, photos):
    names = {"train": "a", "test": "b"}
    files = {f"{tables}{x}_labels.csv": f"{CORNERS}{names[x]}.png,1,2,3,4" for x in names}
    images = {f"{photos.format(x)}/{names[x]}.png": PHOTOS["a.png"] for x in names}
    builder = folder(files, images, format=None)
    for split, name in names.items():
        assert read(builder, split)[name]["objects"] == {"box": [[1, 2, 3, 4]]}
    assert list(read(folder(files, images, table=f"{tables}train_labels.csv"))) == ["a"]


def test_ids_find_the_one_photo_of_their_name(folder):
    files = {"train.csv": "id,label\na,3\n", "train/a.png": PHOTOS["b.png"]}
    example = read(folder(files, {}, file_column="id"))["a"]
    assert example == {"image": PHOTOS["b.png"].tolist(), "label": 3}
    with pytest.raises(ValueError, match="'a' fits both"):
        folder(files, {"train/a.jpg": b""}, file_column="id")


def test_a_path_is_not_cut_short_to_another_photo(folder):
    rows = "file_name\n/old/a.png\n/left/b.png\n/right/b.png\ncat/c.png\ncat/d.png"
    builder = folder(rows, PHOTOS | {"cat/d.png": image(2, 2)}, skip_bad=True)
    assert sorted(read(builder)) == ["a", "cat/d"]
    with pytest.raises(ValueError, match="--allow-outside"):
        folder("file_name\n../a.png", PHOTOS | {"../a.png": image(2, 2)})


def test_labels_as_pandas_writes_them(folder):
    builder = folder("file_name,label\na.png,2.0\nb.png,10.0\nc.png,NaN\n")
    assert {name: x["label"] for name, x in read(builder).items()} == {"a": 2, "b": 10, "c": -1}
    assert builder.info.features["label"].num_classes == 11
    assert read(folder("file_name,label\na.png,2.0\nb.png,0.5\n"))["b"]["label"] == 0.5


@pytest.mark.parametrize("x, y", [("x1", "y1"), ("left", "top"), ("x", "y"), ("nose_x", "nose_y")])
def test_coordinates_that_would_be_left_behind(folder, x, y):
    with pytest.raises(ValueError, match=f"{x} and {y} seem to lie on the photos.*data_{x}"):
        folder(f"file_name,{x},{y}\na.png,1,2\n")
    assert read(folder(f"file_name,data_{x},data_{y}\na.png,1,2\n"))["a"][f"data_{y}"] == 2


def test_the_command_takes_any_table_and_column(tmp_path):
    write_tree(tmp_path, {"pets/a.png": image(2, 2), "list.txt": b"Path;age\na.png;3\n"})
    options = ["--table", tmp_path / "list.txt", "--file-column", "Path"]
    main(list(map(str, ["build", tmp_path / "pets", "--data-dir", tmp_path / "data", *options])))
    (example,) = sf.load_numpy("pets", split="train", data_dir=tmp_path / "data")
    assert example["age"] == 3
