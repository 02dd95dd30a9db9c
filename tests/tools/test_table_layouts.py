"""How tables are saved, where they lie, and which files and splits they name."""

import pytest
from helpers import image, write_tree
from table_files import (
    BOXES,
    CORNERS,
    PHOTOS,
    folder_fixture,  # noqa: F401
    read,
)

import tfds_seqfeat as sf
from tfds_seqfeat.tools.cli.main import main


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


def test_the_command_takes_any_table_and_column(tmp_path):
    write_tree(tmp_path, {"pets/a.png": image(2, 2), "list.txt": b"Path;age\na.png;3\n"})
    options = ["--table", tmp_path / "list.txt", "--file-column", "Path"]
    main(list(map(str, ["build", tmp_path / "pets", "--data-dir", tmp_path / "data", *options])))
    (example,) = sf.load_numpy("pets", split="train", data_dir=tmp_path / "data")
    assert example["age"] == 3
