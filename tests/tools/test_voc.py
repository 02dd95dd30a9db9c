"""Pascal VOC datasets, through sf.SequenceFolder."""

import io
import re

import numpy as np
import PIL.Image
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
    refusal,
    turned_jpeg,
)

import tfds_seqfeat as sf

# The same pixels, as VOC writes them and in XYXY.
WRITTEN, BOX = [3, 4, 10, 12], [2, 3, 10, 12]


def thing(name="dog", box=WRITTEN, more=""):
    corners = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    numbers = "".join(f"<{tag}>{value}</{tag}>" for tag, value in corners)
    return f"<object>{more}<name>{name}</name><bndbox>{numbers}</bndbox></object>"


def xml(*things, size=(40, 20), filename="stale.png"):
    """The size is on line 2, and the first object on line 3."""
    return "\n".join(
        [
            f"<annotation><filename>{filename}</filename><path>C:\\old\\{filename}</path>",
            f"<size><width>{size[0]}</width><height>{size[1]}</height></size>",
            *things,
            "</annotation>",
        ]
    )


DOG = xml(thing())


def kit(names, above="", **sets):
    files = {f"ImageSets/Main/{name}.txt": lines for name, lines in sets.items()}
    for name in names:
        files |= {f"JPEGImages/{name}.jpg": JPEG, f"Annotations/{name}.xml": DOG}
    return {above + path: content for path, content in files.items()}


def with_palette(values):
    image, stream = PIL.Image.fromarray(values), io.BytesIO()
    image.putpalette(bytes(range(256)) * 3)
    image.save(stream, "PNG")
    return stream.getvalue()


SEGMENTATION_SETS = {
    "ImageSets/Segmentation/train.txt": "b\nc",
    "ImageSets/Segmentation/val.txt": "a",
}
LAYOUTS = {
    "devkit": (
        kit("abcd", "VOCdevkit/VOC2007/", train="a", val="b", trainval="a\nb", test="c")
        | {"VOCdevkit/VOC2007/ImageSets/Main/dog_train.txt": "a  1"},
        {"train": "a", "val": "b", "test": "c", "unassigned": "d"},
    ),
    "two years": (
        kit("a", "VOC2007/", train="a") | kit("a", "VOC2012/", train="a"),
        {"voc2007_train": "a", "voc2012_train": "a"},
    ),
    "trainval alone": (kit("ab", trainval="a", test="b"), {"trainval": "a", "test": "b"}),
    "lists by class": (
        kit("abc", dog_train="a  1\nb -1", cat_train="a -1\nb  0", dog_val="c 1"),
        {"train": "a b", "val": "c"},
    ),
    "untidy lists": (
        kit("abc", Train="\ufeffA \r\n\r\nb.jpg\r\nb", val="C:\\x\\c.jpg", test=""),
        {"train": "a b", "val": "c"},
    ),
    "overlap": (kit("ab", train="a\nb", val="b"), {"train": "a b", "val": "b"}),
    "segmentation sets": (kit("abc") | SEGMENTATION_SETS, {"train": "b c", "val": "a"}),
    "cvat": (kit(["clip/a"], default="clip/a"), {"train": "a"}),
    "side by side": ({"a.JPG": JPEG, "A.XML": DOG, "._a.xml": b"\0"}, {"train": "a"}),
    "roboflow": (
        {"train/a.jpg": JPEG, "train/a.xml": DOG, "valid/a.jpg": JPEG, "valid/a.xml": DOG},
        {"train": "a", "valid": "a"},
    ),
    "any two folders": ({"shots/a.jpg": JPEG, "boxes/a.xml": DOG}, {"train": "a"}),
    "by filename": ({"a.jpg": JPEG, "1.xml": xml(thing(), filename="a.jpg")}, {"train": "a"}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout):
    files, splits = LAYOUTS[layout]
    builder = built(tmp_path, files)
    assert names_by_split(builder) == splits
    assert all(column(example, "box") == [BOX] for example in by_name(builder).values())


def test_segmentation_sets_beside_main_repeat_no_photo(tmp_path):
    builder = built(tmp_path, kit("abcd", train="a\nd", val="b") | SEGMENTATION_SETS)
    assert names_by_split(builder) == {"train": "a d", "val": "b", "unassigned": "c"}
    sets = {name: example["segmentation_set"] for name, example in by_name(builder).items()}
    assert sets == {"a": b"val", "b": b"train", "c": b"train", "d": b""}


def test_objects(tmp_path):
    head = thing("head").replace("object>", "part>")
    things = [
        thing("person", more=f"{head}<difficult>1</difficult>"),
        thing(" cat ", (0, 0.5, 41, 19.25)),
        thing("cat", (5, 5, 5, 5), "<difficult>0</difficult>"),
        thing("cat", (-9, 1, 5, 5)),
    ]
    files = {"a.jpg": JPEG, "a.xml": "\ufeff" + xml(*things, size=(0, 0)), "b.jpg": JPEG}
    builder = built(tmp_path, files, corners="xyxy")
    found = by_name(builder)
    assert class_names(builder) == ["cat", "person"]
    assert column(found["a"], "label") == [1, 0, 0, 0]
    assert column(found["a"], "box") == [WRITTEN, [0, 0.5, 40, 19.25], [5, 5, 5, 5], [0, 1, 5, 5]]
    assert column(found["a"], "difficult") == [True, False, False, False]
    assert column(found["b"], "box") == []
    assert has_note(builder, "clipped to their photo: 1,")
    assert has_note(builder, "no objects: 1,")


def boxes(tmp_path, text, **options):
    return column(by_name(built(tmp_path, {"a.jpg": JPEG, "a.xml": text}, **options))["a"], "box")


def test_pixels_count_from_one_and_both_ends_are_inside(tmp_path):
    whole, one_pixel, stray_fraction = (1, 1, 40, 20), (5, 5, 5, 5), (3, 4.5, 9, 9)
    text = xml(*(thing(box=box) for box in (whole, one_pixel, stray_fraction)))
    assert boxes(tmp_path, text) == [[0, 0, 40, 20], [4, 4, 5, 5], [2, 3.5, 9, 9]]


def test_roboflow_adds_one_to_every_corner(tmp_path):
    source = "<source><database>roboflow.ai</database></source>"
    text = xml(source, thing(), thing(box=(0, 1, 41, 21)))
    assert boxes(tmp_path, text) == [[2, 3, 9, 11], [0, 0, 40, 20]]


@pytest.mark.parametrize(
    ("box", "cause", "by_vocs_rule"),
    [
        ((0, 4, 10, 12), "a corner at 0", [0, 3, 10, 12]),
        ((3.0, 4.0, 10.0, 12.0), "have decimals", BOX),
    ],
)
def test_files_that_seem_to_count_from_zero(tmp_path, box, cause, by_vocs_rule):
    text = xml(thing(box=box))
    with pytest.raises(ValueError, match=f"a.xml, line 3: .*{cause}.*--corners xyxy"):
        boxes(tmp_path, text)
    assert boxes(tmp_path, text, corners="xyxy") == [list(box)]
    assert boxes(tmp_path, text, corners="voc") == [by_vocs_rule]


def test_the_command_takes_corners(tmp_path, command):
    write_tree(tmp_path / "in", {"a.jpg": JPEG, "a.xml": DOG.encode()})
    line = "tfds-seqfeat build in --name pets --data-dir out --corners xyxy+1"
    assert "do not go together" in command(f"{line} --format coco")[1]
    assert command(line)[0] == 0
    assert column(by_name("pets", data_dir="out")["a"], "box") == [[2, 3, 9, 11]]
    assert "corners must be one of" in refusal(tmp_path, kit("a"), corners="xywh")


def test_masks_that_only_some_photos_have(tmp_path):
    instances = np.zeros((20, 40), np.uint8)
    instances[3:12, 2:10], instances[5:9, 20:30], instances[0] = 1, 2, 255
    classes = np.where(instances == 2, 12, instances).astype(np.uint8)
    files = kit("ab") | {
        "Annotations/a.xml": xml(thing(), thing(box=(20, 5, 30, 9)), thing()),
        "SegmentationClass/a.png": with_palette(classes),
        "SegmentationObject/a.png": with_palette(instances),
    }
    builder = built(tmp_path, files)
    a, b = (by_name(builder)[name] for name in "ab")
    assert np.array_equal(a["segmentation"][..., 0], classes)
    assert np.array_equal(b["segmentation"], np.full((20, 40, 1), 255))
    assert (a["has_segmentation"], b["has_segmentation"]) == (True, False)
    assert column(a, "mask") == [(instances[..., None] == n).tolist() for n in (1, 2, 3)]
    assert (column(a, "has_mask"), column(b, "has_mask")) == ([True, True, False], [False])
    assert by_name(builder, transform=RECIPE)["a"]["segmentation"].shape == (32, 32, 1)


def test_cvat_masks_in_colour(tmp_path):
    classes, instances = np.zeros((2, 20, 40, 3), np.uint8)
    classes[15:, 30:], instances[15:, 30:] = (250, 50, 83), (128, 0, 0)
    files = kit("a") | {
        "labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\n"
        "dog:1,2,3:head:\ncat:250,50,83::",
        "SegmentationClass/a.png": classes,
        "SegmentationObject/a.png": instances,
    }
    builder = built(tmp_path, files)
    example = by_name(builder)["a"]
    assert (class_names(builder), column(example, "label")) == (["background", "dog", "cat"], [1])
    assert np.array_equal(example["segmentation"], classes[..., :1] // 125)
    # The one instance lies outside the one box, so it is not that object's.
    assert "mask" not in example["objects"]
    assert np.array_equal(example["instances"], instances[..., :1] // 128)


@pytest.mark.parametrize(
    ("box", "size", "apply_exif"),
    [
        ((13, 1, 20, 16), (20, 40), None),
        ((1, 1, 16, 8), (40, 20), None),
        ((13, 1, 20, 16), (0, 0), True),
    ],
)
def test_boxes_on_a_turned_photo(tmp_path, box, size, apply_exif):
    files = {"a.jpg": turned_jpeg(), "a.xml": xml(thing(box=box), size=size)}
    assert_box_is_on_the_patch(by_name(built(tmp_path, files, apply_exif=apply_exif))["a"])


ENTITIES = '<!DOCTYPE annotation [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]>'


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (xml(thing(), size=(80, 40)), 2, "stated to be 80 wide"),
        (xml(thing(box=(1, 2, "3,5", 4))), 3, "<xmax> is '3,5'"),
        (xml(thing(box=(1, "", 3, 4))), 3, "<ymin> is missing"),
        (xml(thing(box=(9, 2, 3, 4))), 3, "before it starts"),
        (xml(thing(box=(50, 2, 60, 4))), 3, "lies outside"),
        (xml(thing(), thing("")), 4, "no <name>"),
        (xml(thing(more="<difficult>very</difficult>")), 3, "0 or 1"),
        (DOG.replace("bndbox", "robndbox"), 3, "0 <bndbox>"),
        (xml(thing("cat & dog")), 3, "not well-formed"),
        (ENTITIES + xml(thing("&b;")), 1, "declares an entity"),
        ("", 1, "no element found"),
    ],
    ids=range(11),
)
def test_bad_annotations(tmp_path, text, line, cause):
    files = kit("ab") | {"Annotations/a.xml": text}
    message = refusal(tmp_path, files)
    assert f"a.xml, line {line}: " in message
    assert cause in message


TURNED = {"JPEGImages/a.jpg": turned_jpeg()}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"Annotations/b.xml": DOG}, "b.xml has no photo"),
        ({"Annotations/b.xml": xml(filename="a.jpg")}, "both label"),
        ({"JPEGImages/a.jpeg": JPEG}, "fits both"),
        ({"ImageSets/Main/val.txt": "a\ngone"}, "val.txt, line 2: there is no photo 'gone'"),
        ({"ImageSets/Main/val.txt": "a\nb", "JPEGImages/b.jpg": JPEG}, "has no XML file"),
        ({"labelmap.txt": "Our classes\ndog:1,2,3::"}, "labelmap.txt, line 1"),
        ({"Annotations/a.xml": xml(thing(box=(0.1, 0.1, 0.5, 0.9)))}, "seem to be relative"),
        ({"Annotations/a.xml": '<?xml version="1.0" encoding="GB2312"?>' + DOG}, '"GB2312" in its'),
        ({"labelmap.txt": "cat"}, "a.xml, line 3: the class 'dog' is unknown"),
        ({"SegmentationClass/b.png": np.zeros((20, 40), np.uint8)}, "b.png has no photo"),
        ({"SegmentationClass/a.png": np.zeros((2, 4), np.uint8)}, "4 wide and 2 high"),
        ({"SegmentationClass/a.png": np.full((20, 40, 3), 7, np.uint8)}, "colour (7, 7, 7)"),
        ({**TURNED, "Annotations/a.xml": xml(thing(), size=(0, 0))}, "--no-exif"),
        ({**TURNED, "Annotations/a.xml": xml(thing(box=(1, 1, 9, 35)))}, "the other way up"),
    ],
)
def test_bad_folders(tmp_path, files, cause):
    assert cause in refusal(tmp_path, kit("a") | files)


def test_a_skipped_photo_is_not_stored_as_empty(tmp_path):
    builder = built(tmp_path, kit("ab") | {"Annotations/a.xml": DOG[:-5]}, skip_bad=True)
    assert (names_by_split(builder), len(builder.bad_files)) == ({"train": "b"}, 1)


def test_nor_is_one_whose_bad_file_lies_elsewhere(tmp_path):
    files = {"shots/a.jpg": JPEG, "shots/b.jpg": JPEG, "boxes/a.xml": DOG[:-5], "boxes/b.xml": DOG}
    assert names_by_split(built(tmp_path, files, skip_bad=True)) == {"train": "b"}


def test_blood_cells_equal_their_annotations(tmp_path, real_data):
    root = real_data / "voc"
    builder = sf.SequenceFolder(root, data_dir=tmp_path)
    builder.download_and_prepare()
    for split, names in names_by_split(builder).items():
        assert names.split() == sorted((root / f"ImageSets/Main/{split}.txt").read_text().split())
    assert builder.info.splits.total_num_examples == 364
    classes, boxes = class_names(builder), []
    for name, example in by_name(builder, transform=[sf.Resize((8, 8), fields="image")]).items():
        text = (root / f"Annotations/{name}.xml").read_text()
        assert [classes[n] for n in column(example, "label")] == re.findall(r"<name>(\w+)", text)
        corners = np.array(re.findall(r"<[xy]m..>(\d+)", text), int).reshape(-1, 4)
        assert column(example, "box") == (corners - [1, 1, 0, 0]).tolist()
        boxes += column(example, "box")
    assert len(boxes) == 4888
    assert [*np.min(boxes, axis=0)[:2], *np.max(boxes, axis=0)[2:]] == [0, 0, 640, 480]
