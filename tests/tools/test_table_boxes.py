"""Boxes and other coordinates in a table."""

import numpy as np
import PIL.Image
import pytest
from helpers import file_bytes, image
from labelled_folders import has_note
from table_files import (
    BOXES,
    CORNERS,
    PHOTOS,
    folder_fixture,  # noqa: F401
    json_lines,
    plain,
    read,
)

import tfds_seqfeat as sf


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


def test_corners_in_json(folder):
    objects = [{"class": "cat", "xmin": 1, "ymin": 2, "xmax": 3.5, "ymax": 4}]
    builder = folder(json_lines({"file_name": "a.png", "objects": objects}, {"file_name": "b.png"}))
    examples = read(builder)
    assert examples["a"]["objects"] == {"label": [0], "box": [[1, 2, 3.5, 4]]}
    assert examples["b"]["objects"] == {"label": [], "box": []}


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


@pytest.mark.parametrize("x, y", [("x1", "y1"), ("left", "top"), ("x", "y"), ("nose_x", "nose_y")])
def test_coordinates_that_would_be_left_behind(folder, x, y):
    with pytest.raises(ValueError, match=f"{x} and {y} seem to lie on the photos.*data_{x}"):
        folder(f"file_name,{x},{y}\na.png,1,2\n")
    assert read(folder(f"file_name,data_{x},data_{y}\na.png,1,2\n"))["a"][f"data_{y}"] == 2


WIDE = {"a.png": image(20, 1400)}


@pytest.mark.parametrize(
    "corners", ["1.100,4,1.200,11", "900,4,1.200,11", "1.100,1.050,1.900,2.000"]
)
def test_points_between_thousands_are_refused(folder, corners):
    with pytest.raises(ValueError, match=r"line 2: the corner 1\.[12]00 may mean 1[12]00"):
        folder(f"{CORNERS}a.png,{corners}\n", WIDE, skip_bad=True)


@pytest.mark.parametrize(
    "corners", ["1.125,4.000,12.500,11.000", "1.125,4,12.5,11", "1.1250,4,12.500,11"]
)
def test_three_decimals_are_fractions(folder, corners):
    (example,) = read(folder(f"{CORNERS}a.png,{corners}\n", WIDE)).values()
    assert example["objects"]["box"] == [[1.125, 4, 12.5, 11]]
