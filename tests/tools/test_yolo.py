"""YOLO datasets, through sf.SequenceFolder."""

import numpy as np
import pytest
from helpers import write_tree
from labelled_folders import (
    JPEG,
    RECIPE,
    assert_box_is_on_the_patch,
    built,
    by_name,
    class_names,
    column,
    has_note,
    names_by_split,
    opened,
    refusal,
    turned_jpeg,
)

import tfds_seqfeat as sf

ROW, BOX = "1 0.5 0.5 0.25 0.5\n", [15, 5, 25, 15]
NAMES = "names: [cat, dog]\n"
POSE = NAMES + "kpt_shape: [3, 3]\nflip_idx: [0, 2, 1]\n"


def pair(photo, labels, row=ROW):
    return {f"{photo}.jpg": JPEG, f"{labels}.txt": row}


def single(row, config=NAMES):
    return {"data.yaml": config, **pair("images/a", "labels/a", row)}


BY_KIND = pair("images/train/a", "labels/train/a") | pair("images/val/b", "labels/val/b")
BY_SPLIT = pair("train/images/a", "train/labels/a") | pair("valid/images/b", "valid/labels/b")
FLAT = pair("images/a", "labels/a") | pair("images/b", "labels/b")
TWO_SPLITS = {"train": "a", "val": "b"}
LAYOUTS = {
    "stale path": (
        {
            **BY_KIND,
            "pets.yml": NAMES + "path: /content/pets\ntrain: images/train\nval: images/val",
        },
        TWO_SPLITS,
    ),
    "windows": (
        {**BY_KIND, "Data.YAML": NAMES + "train: C:\\pets\\Images\\Train\r\nval:\r\ntest: null"},
        TWO_SPLITS,
    ),
    "roboflow": (
        {
            **BY_SPLIT,
            "data.yaml": NAMES
            + "train: ../train/images\nval: ../valid/images\ntest: ../test/images",
            "README.roboflow.txt": "Exported on 1 1 2024",
        },
        TWO_SPLITS,
    ),
    "missing split": (
        {**FLAT, "data.yaml": NAMES + "train: images\ntest: ../test/images"},
        {"train": "a b"},
    ),
    "list of folders": (
        {**BY_KIND, "data.yaml": NAMES + "train: [images/train, images/val]"},
        {"train": "a b"},
    ),
    "lists of photos": (
        {
            **FLAT,
            **pair("images/c", "labels/c"),
            "data.yaml": NAMES + "train: first.txt\nval: second.txt",
            "first.txt": "\ufeff./images/a.jpg\r\n\r\n./images/a.jpg",
            "second.txt": "/home/me/pets/images/b.jpg",
        },
        {**TWO_SPLITS, "unassigned": "c"},
    ),
    "one folder for two splits": (
        {**FLAT, "data.yaml": NAMES + "train: images\nval: images"},
        {"train": "a b", "val": "a b"},
    ),
    "darknet": (
        {
            **pair("obj/a", "obj/a"),
            **pair("obj/b", "obj/b"),
            "obj.names": "cat\r\ndog\r\n\r\n",
            "train.txt": "data/obj/a.jpg",
            "test.txt": "data/obj/b.jpg",
        },
        {"train": "a", "test": "b"},
    ),
    "no yaml": ({**BY_SPLIT, "train/labels/classes.txt": "cat\ndog"}, {"train": "a", "valid": "b"}),
    "side by side": ({**pair("a", "a"), "classes.txt": "\ufeffcat\ndog"}, {"train": "a"}),
    "strays": (
        {
            "pets/data.yaml": NAMES,
            "pets/Images/a.JPG": JPEG,
            "pets/Labels/A.TXT": ROW,
            "pets/Images/a.npy": b"cached",
            "pets/Labels/._a.txt": b"\0\5",
            "pets/runs/plot.jpg": JPEG,
        },
        {"train": "a"},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout):
    files, splits = LAYOUTS[layout]
    builder = built(tmp_path, files)
    assert names_by_split(builder) == splits
    assert class_names(builder) == ["cat", "dog"]
    for example in by_name(builder).values():
        assert (column(example, "label"), column(example, "box")) == ([1], [BOX])


def test_rows_as_people_save_them(tmp_path):
    rows = [
        "\ufeff1 0.5 0.5 0.25 0.5\r\n",
        "\n \n1\t0.5\t0.5\t0.25\t0.5\n\n",
        "1,0.5,0.5,0.25,0.5\n,,,,\n",
        "1, 0.5, 0.5, 0.25, 0.5",
        "1 0,5 0,5 0,25 0,5",
        "1;0,5;0,5;0,25;0,5",
        "1.0 5e-1 .5 2.5E-01 0.5",
    ]
    files = {}
    for number, row in enumerate(rows):
        files |= pair(f"images/{number}", f"labels/{number}", row)
    builder = built(tmp_path, files)
    assert [column(x, "box") for x in by_name(builder).values()] == [[BOX]] * len(rows)
    assert class_names(builder) == ["0", "1"]


def test_edges_backgrounds_and_boxes_of_no_size(tmp_path):
    files = single("0 0.5 0.5 1.0000005 1.0000005\n0 0.5 0.5 0 0.5\n0 1 0.5 0.5 0.5")
    builder = built(tmp_path, {**files, "images/b.jpg": JPEG, **pair("images/c", "labels/c", "")})
    found = by_name(builder)
    assert column(found["a"], "box") == [[0, 0, 40, 20], [20, 5, 20, 15], [30, 5, 40, 15]]
    assert column(found["b"], "box") == column(found["c"], "box") == []
    assert has_note(builder, "no objects: 1,")
    assert has_note(builder, "clipped to their photo: 1,")
    assert has_note(builder, "of no size")


def test_names_stay_text_and_nothing_runs(tmp_path):
    proof = tmp_path / "ran"
    config = (
        f"names: {{3: 1.0, 0: no, 1: 007}}\ndownload: touch {proof}\n"
        f"other: !!python/object/apply:os.mkdir [{proof}]"
    )
    assert class_names(built(tmp_path, single(ROW, config))) == ["no", "007", "2", "1.0"]
    assert not proof.exists()


def test_polygons_are_the_masks_of_pycocotools(tmp_path):
    tools = pytest.importorskip("pycocotools.mask")
    builder = built(tmp_path, single("0 0.1 0.1 0.9 0.25 0.5 1.05\n" + ROW))
    example = by_name(builder)["a"]
    expected = tools.decode(tools.frPyObjects([[4, 2, 36, 5, 20, 21]], 20, 40))
    assert column(example, "mask") == [expected.tolist(), (0 * expected).tolist()]
    assert column(example, "has_mask") == [True, False]
    assert column(example, "box") == [[4, 2, 36, 20], BOX]
    assert by_name(builder, transform=RECIPE)["a"]["image"].shape == (32, 32, 3)


def test_oriented_boxes_are_named(tmp_path):
    pytest.importorskip("pycocotools")
    builder = opened(tmp_path, single("0 0.5 0 1 0.5 0.5 1 0 0.5"))
    assert has_note(builder, "oriented boxes")


@pytest.mark.parametrize(
    ("numbers", "points", "seen"),
    [(3, "0.5 0.5 2 0.25 0.25 2 7 7 0", 2), (2, ".5 .5 .25 .25 0 0", 1)],
)
def test_keypoints_swap_under_a_flip(tmp_path, numbers, points, seen):
    config = POSE.replace("3]", f"{numbers}]")
    builder = built(tmp_path, single(f"{ROW.strip()} {points}", config))
    stored = [[20, 10, seen], [10, 5, seen], [0, 0, 0]]
    assert column(by_name(builder)["a"], "keypoints") == [stored]
    flipped = by_name(builder, transform=[sf.RandomFlip(p=1)])["a"]
    assert column(flipped, "keypoints") == [[[20, 10, seen], [0, 0, 0], [30, 5, seen]]]
    assert by_name(builder, transform=RECIPE)["a"]["image"].shape == (32, 32, 3)


@pytest.mark.parametrize(
    ("row", "apply_exif"), [("0 0.8 0.2 0.4 0.4", None), ("0 0.2 0.2 0.4 0.4", False)]
)
def test_boxes_on_a_turned_photo(tmp_path, row, apply_exif):
    files = {**single(row), "images/a.jpg": turned_jpeg()}
    assert_box_is_on_the_patch(by_name(built(tmp_path, files, apply_exif=apply_exif))["a"])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2 0.5 0.5 0.1 0.1", "the class 2 is unknown"),
        ("0.5 0.5 0.1 0.1 1", "Put the class first"),
        ("1e12 0.5 0.5 0.1 0.1", "Put the class first"),
        ("dog 0.5 0.5 0.1 0.1", "'dog' is not a number"),
        ("class x y w h", "a header"),
        ("0 nan 0.5 0.1 0.1", "'nan' is not a number"),
        ("0 20 10 8 8", "in pixels"),
        ("0 0.5 0.5 -0.05 0.1", "negative"),
        ("0 0.5 0.5 0.1", "Complete the row"),
        ("0 0.5 0.5 0.1 0.1 0.93", "confidence"),
        ("0 0.5 0.5 0.1 0.1 0.5 0.5 2 0.4 0.4 2", "kpt_shape"),
        ("0,0,1,0,1,0,1,0,1", "decimal points"),
    ],
)
def test_bad_rows(tmp_path, row, cause):
    message = refusal(tmp_path, single(f"{ROW}\n{row}"))
    assert "a.txt, line 3: " in message
    assert cause in message


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"data.yaml": "names: [cat\nnc: 1"}, "line 2"),
        ({"data.yaml": NAMES + "nc: 3"}, "`nc` is 3"),
        ({"data.yaml": "names: {cat: 0}"}, "`names` has 'cat'"),
        ({"data.yaml": POSE}, "make 13"),
        ({"data.yaml": POSE.replace("0, 2, 1", "1, 2, 0")}, "`flip_idx` must"),
        ({"data.yaml": NAMES + "kpt_shape: [3, 4]"}, "`kpt_shape` must"),
        ({"data.yaml": NAMES + "train: images\nval: ../other/images"}, "may mean"),
        ({"dataset.yaml": "names: [dog, cat]"}, "in different ways"),
        ({"data.yaml": "train: images", "classes.txt": "cat\n\ndog"}, "classes.txt, line 2"),
        ({"train.txt": "images/a.jpg\nimages/gone.jpg"}, "train.txt, line 2: there is no photo"),
        ({"labels/a.txt": ROW.encode("utf-16")}, "UTF-8"),
        ({"images/a.jpeg": JPEG}, "fits each of"),
        ({"images/a.txt": ROW + ROW}, "both label"),
    ],
)
def test_bad_folders(tmp_path, files, cause):
    assert cause in refusal(tmp_path, single(ROW) | files)


def test_all_faults_are_named_and_can_be_skipped(tmp_path):
    files = {
        **single(ROW),
        **pair("images/b", "labels/b", "9 0 0 0 0"),
        "labels/lone.txt": ROW,
        "images/broken.jpg": b"",
    }
    message = refusal(tmp_path, files)
    assert all(name in message for name in ("b.txt", "lone.txt has no photo", "broken.jpg"))
    builder = built(tmp_path, files, skip_bad=True)
    assert (names_by_split(builder), len(builder.bad_files)) == ({"train": "a"}, 3)


@pytest.mark.parametrize("labels", ["labels/valid/b", "val_labels/b", "annotations/b.jpg"])
def test_a_label_file_elsewhere_finds_the_one_photo_of_its_name(tmp_path, labels):
    predictions = pair("runs/detect/predict/b", "runs/detect/predict/labels/b")
    examples = by_name(built(tmp_path, pair("images/val/b", labels) | predictions), "val")
    assert column(examples["b"], "box") == [BOX]


@pytest.mark.parametrize("lone", ["labels/valid/a.txt", "predicted/a.txt"])
def test_a_label_file_in_doubt_takes_its_photo_with_it(tmp_path, lone):
    files = BY_KIND | {"images/val/a.jpg": JPEG, lone: ROW}
    assert "If it labels" in refusal(tmp_path, files)
    assert names_by_split(built(tmp_path, files, skip_bad=True)) == TWO_SPLITS


def test_photos_outside_need_permission(tmp_path):
    write_tree(tmp_path / "pool", {"images/b.jpg": JPEG, "labels/b.txt": ROW.encode()})
    files = {"data.yaml": NAMES + "train: ../pool/images"}
    assert "--allow-outside" in refusal(tmp_path, files)
    assert column(by_name(built(tmp_path, files, allow_outside=True))["b"], "box") == [BOX]


def test_other_text_beside_photos_is_no_sign(tmp_path):
    files = pair("a", "a", "A cat, 2 dogs") | pair("b", "b", "377 117 463 117 465")
    assert opened(tmp_path, files).format == "files"


def test_annotations_follow_a_resize(tmp_path):
    example = by_name(built(tmp_path, single(ROW), max_side=20))["a"]
    assert example["image"].shape == (10, 20, 3)
    assert column(example, "box") == [(np.array(BOX) / 2).tolist()]


def test_a_transparent_photo_is_pointed_out(tmp_path):
    clear = np.full((8, 8, 4), 100, np.uint8)
    write_tree(tmp_path / "in", {"images/a.png": clear, "labels/a.txt": b"0 0.5 0.5 0.2 0.2"})
    builder = sf.SequenceFolder(tmp_path / "in", data_dir=tmp_path / "out")
    assert any("--channels 3" in note for note in builder.notes)
    with pytest.raises(ValueError, match=r"a\.png is partly transparent.*--channels 3"):
        sf.SequenceFolder(tmp_path / "in", data_dir=tmp_path / "out", encoding="jpeg")


def test_keypoints_are_not_taken_for_polygons(tmp_path):
    def builder(name, row):
        write_tree(tmp_path / name, {"images/a.jpg": JPEG, "labels/a.txt": row.encode() * 4})
        return sf.SequenceFolder(tmp_path / name, data_dir=tmp_path / "out")

    with pytest.raises(ValueError, match="kpt_shape"):
        builder("pose", "0 0.5 0.5 0.2 0.4 0.45 0.35 0.55 0.65 0 0\n")
    small = builder("small", "0 0.5 0.5 0.55 0.5 0.56 0.53 0.55 0.55 0.5 0.55\n")
    assert "mask" in small.info.features["objects"].feature
