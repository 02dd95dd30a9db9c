"""A folder that looks paired is refused with the command that builds it, and no other is."""

import numpy as np
import pytest
from helpers import (
    assert_same,
    grey_frames,
    image,
    video_bytes,
    write_tree,
)
from test_folder_layouts import GREY, palette
from test_folders import JPEG, A, B, built, by_name

import tfds_seqfeat as sf

PAIRED = {
    "trees and endings": ("Photos/{}.png", "Masks/{}_mask.png", "photos", "masks"),
    "endings": ("{}.color.jpg", "{}.depth.png", "color", "depth"),
    "one ending": ("all of it/{}.png", "all of it/{}_gt.png", "image", "gt"),
    "suffixes": ("{}.jpg", "{}.png", "image", "mask"),
    "splits": ("images/train2017/{}.jpg", "gt/ids/train2017/{}.png", "images", "gt_ids"),
    "splits above": ("train/img/{}.jpg", "train/seg/{}.png", "img", "seg"),
    "a folder each": ("{}/photo.jpg", "{}/mask.png", "photo", "mask"),
    "a split as a tree": ("train/{}.jpg", "train_masks/{}_mask.png", "image", "train_masks"),
    "braces": ("{{x}}/{}.jpg", "it's/{}.png", "x", "it_s"),
}


@pytest.mark.parametrize("kind", PAIRED)
def test_a_paired_folder_is_refused_with_the_command_that_builds_it(tmp_path, command, kind):
    photos, masks, photo_field, mask_field = PAIRED[kind]
    for n, name in enumerate(["a_1", "b"]):
        write_tree(tmp_path / "in", {photos.format(name): A, masks.format(name): GREY + n})
    status, printed = command("tfds-seqfeat build in --data-dir out")
    assert status == 1 and "--no-fields" in printed and not (tmp_path / "out").exists()
    assert command(printed.splitlines()[1])[0] == 0
    found = by_name(tmp_path / "out/in")
    assert found.keys() == {"a_1", "b"} and found["b"][photo_field].shape == A.shape
    assert_same(found["b"][mask_field], GREY[..., None] + 1)


def test_signs_of_another_layout_are_pointed_out(tmp_path, command):
    write_tree(tmp_path / "in", {"rgb/a.png": A, "ids/a.png": GREY})
    assert "--mask ids" in command("tfds-seqfeat build in --dry-run")[1]
    assert "give --mask ids" in command("tfds-seqfeat build in --dry-run --fields")[1]
    write_tree(tmp_path / "mixed", {"x/1.png": A, "y/2.png": GREY})
    _, printed = command("tfds-seqfeat build mixed --dry-run --no-fields")
    assert "share one field. If some are masks" in printed
    write_tree(tmp_path / "ucf", {"run/a.mp4": video_bytes(grey_frames(2))})
    assert "give --labels" in command("tfds-seqfeat build ucf --dry-run")[1]


def test_paired_sequences(tmp_path, command):
    files = {f"JPEGImages/480p/{c}/{n}.jpg": JPEG for c in "ab" for n in (0, 1)}
    masks = {f"Annotations/480p/{c}/{n}.png": palette([[1]]) for c in "ab" for n in (0, 1)}
    write_tree(tmp_path / "in", files | masks)
    _, printed = command("tfds-seqfeat build in --data-dir out")
    assert "'annotations=Annotations/480p/{name}/{index}.png'" in printed
    assert "--mask annotations" in printed
    assert command("tfds-seqfeat build in --data-dir out --no-fields")[0] == 0
    (tmp_path / "in/Annotations/480p/a/1.png").unlink()
    (tmp_path / "in/Annotations/480p/a/0.png").unlink()
    status, printed = command("tfds-seqfeat build in --data-dir out")
    assert status == 1 and command(printed.splitlines()[1])[0] == 0
    found = by_name(tmp_path / "out/in")
    assert [found[c]["annotations"]["name"] for c in "ab"] == [[b"", b""], [b"0.png", b"1.png"]]


SPARSE = {
    "VOC": ("JPEGImages/{}.jpg", A, "SegmentationClass/{}.png", "segmentationclass"),
    "all grey": ("train/images/{}.png", GREY, "train/masks/{}.png", "masks"),
    "an added ending": ("x/{}.jpg", A, "y/{}_L.png", "y"),
    "side by side": ("{}.png", GREY, "{}_mask.png", "mask"),
    "suffixes": ("{}.jpg", A, "{}.png", "mask"),
    "a folder each": ("{}/photo.jpg", A, "{}/mask.png", "mask"),
}


@pytest.mark.parametrize("kind", SPARSE)
def test_sparse_masks_are_refused_with_the_command_that_builds_them(tmp_path, command, kind):
    photos, pixels, masks, field = SPARSE[kind]
    write_tree(tmp_path / "in", {photos.format(n): pixels for n in (1, 2, 3)})
    write_tree(tmp_path / "in", {masks.format(n): GREY + n for n in (1, 3)})
    status, printed = command("tfds-seqfeat build in --data-dir out")
    assert status == 1 and masks.format(1) in printed and not (tmp_path / "out").exists()
    assert "--no-fields" in printed and "--labels" in printed
    assert command(printed.splitlines()[1])[0] == 0
    found = {name: example[field] for name, example in by_name(tmp_path / "out/in").items()}
    assert_same(found, {"1": GREY[..., None] + 1, "3": GREY[..., None] + 3})


@pytest.mark.parametrize(
    "files",
    [
        {"x/2007_027.jpg": A, "x/2007_032.jpg": A, "y/2007_032.png": GREY},
        {"x/1.jpg": A, "x/2.jpg": B, "x/3.jpg": A, "y/1.png": GREY, "y/2.png": B[..., 0]},
        {"stills/a.png": A, "stills/b.png": A, "Labeled/a_L.png": A},
        {"x/1.jpg": A, "y/1.png": GREY},
        {"images/1.jpg": A, "targets/1.png": A},
        {"a.jpg": A, "a.png": A},
        {"images/a.png": GREY, "masks/a.png": A},
        {"a/scan.png": GREY, "a/gt.png": GREY},
        {"x/a.jpg": A, "x/b.jpg": A, "y/a.png": GREY, "y/b.png": GREY, "y/c.png": GREY},
    ],
    ids=[
        "shared names",
        "shared sizes",
        "coloured labels",
        "numbered",
        "named photos",
        "suffixes alone",
        "grey photos",
        "grey in a folder each",
        "a mask without a photo",
    ],
)
def test_other_signs_of_masks(tmp_path, command, files):
    write_tree(tmp_path / "in", files)
    status, printed = command("tfds-seqfeat build in --data-dir out")
    assert status == 1 and "seem to belong to" in printed
    assert command(printed.splitlines()[1])[0] == 0
    assert len(next(iter(by_name(tmp_path / "out/in").values()))) == 2


@pytest.mark.parametrize(
    ("photos", "second", "masks"),
    [
        ("photos", "selected", "masks"),
        ("photos", "labelled", "masks"),
        ("photos", "annotated/photos", "annotated/masks"),
        ("raw/photos", "annotated/photos", "annotated/masks"),
        ("raw/photos", "set/photos", "set/masks"),
    ],
)
@pytest.mark.parametrize("pixels", [A, GREY], ids=["colour", "grey"])
def test_photos_linked_into_a_second_tree(tmp_path, command, photos, second, masks, pixels):
    root = tmp_path / "in"
    write_tree(root, {f"{photos}/{name}.png": pixels for name in "abc"})
    write_tree(root, {f"{masks}/{name}.png": GREY + 1 for name in "ac"})
    (root / second).symlink_to(root / photos)
    status, printed = command("tfds-seqfeat build in --data-dir out")
    assert status == 1 and f"such as {masks}/a.png" in printed.splitlines()[0]
    assert printed.count("--mask") == 1 and command(printed.splitlines()[1])[0] == 0
    field = "annotated_masks" if (photos, masks) == ("photos", "annotated/masks") else "masks"
    expected = {"photos": np.atleast_3d(pixels), field: GREY[..., None] + 1}
    assert_same(by_name(tmp_path / "out/in"), {"a": expected, "c": expected})


def test_advice_on_several_suffixes_takes_no_photo_for_a_mask(tmp_path, command):
    photos = dict.fromkeys(["a.jpg", "b.jpg", "b.bmp", "c.jpg", "d.jpg"], A)
    write_tree(tmp_path / "in", photos | dict.fromkeys(["a.png", "c.png", "d.tif"], GREY))
    status, printed = command("tfds-seqfeat build in --data-dir out")
    assert status == 1 and command(printed.splitlines()[1])[0] == 0
    masks = {name: example["mask"] for name, example in by_name(tmp_path / "out/in").items()}
    assert_same(masks, dict.fromkeys("ac", GREY[..., None]))


def test_cityscapes_has_a_field_for_each_ending(tmp_path, command):
    for place in ("train/aachen/aachen_0_19", "train/bonn/bonn_1_19", "val/ulm/ulm_0_19"):
        files = {f"leftImg8bit/{place}_leftImg8bit.png": A, f"gtFine/{place}_gtFine_color.png": A}
        write_tree(tmp_path / "in", {**files, f"gtFine/{place}_gtFine_labelIds.png": GREY})
    status, printed = command("tfds-seqfeat build in --data-dir out")
    assert status == 1 and command(printed.splitlines()[1])[0] == 0
    ulm = by_name(tmp_path / "out/in", "val")["ulm"]
    expected = {"leftimg8bit": [A], "gtfine_color": [A], "gtfine_labelids": [GREY[..., None]]}
    assert_same({field: value["image"] for field, value in ulm.items()}, expected)


def test_depths_under_other_names_are_refused(tmp_path, command):
    depth = GREY.astype(np.uint16) * 99
    write_tree(tmp_path / "in/desk", {"rgb/1.07.png": A, "depth/1.08.png": depth})
    status, printed = command("tfds-seqfeat build in/desk --data-dir out")
    assert status == 1 and "names do not match" in printed and "--no-fields" in printed
    assert command(f"tfds-seqfeat build in --data-dir out {printed.splitlines()[2]}")[0] == 0
    assert_same(by_name(tmp_path / "out/in")["desk"]["masks"]["image"], [depth[..., None]])


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"videos/a/1.png": A, "videos/b/1.png": A}, {}),
        ({"a/1.jpg": JPEG, "a/2.png": A, "b/1.jpg": JPEG, "b/2.png": A}, {}),
        ({"cat/1.jpg": JPEG, "dog/1.png": A}, {"labels": True}),
        ({"train/1.jpg": JPEG, "test/1.png": A}, {}),
        ({"a_1.jpg": JPEG, "a_2.png": A}, {}),
        ({"logo.png": A, "photo.jpg": JPEG}, {}),
        ({"cat/0001.jpg": JPEG, "dog/0001.png": A}, {}),
        ({"photo/1.jpg": JPEG, "photo/2.jpg": JPEG, "sketch/2.png": GREY}, {"labels": True}),
        ({"cat/1_cat.jpg": JPEG, "cat/2_cat.jpg": JPEG, "xray/1_xray.png": GREY}, {"labels": True}),
        ({"helmet/1.jpg": JPEG, "mask/1.jpg": JPEG}, {"labels": True}),
        ({"with_mask/1.png": GREY, "no_mask/1.jpg": JPEG, "no_mask/2.jpg": JPEG}, {}),
        ({"a/front.jpg": JPEG, "a/label.jpg": JPEG, "b/front.jpg": JPEG}, {}),
        ({"images/1.jpg": JPEG, "images/2.jpg": JPEG, "masks/1.png": GREY}, {"labels": True}),
        ({"mask/1.png": GREY, **{f"{name}/2.jpg": JPEG for name in "abcdef"}}, {}),
        ({"cat/photo.jpg": JPEG, "cat/mask.png": GREY}, {"labels": True}),
    ],
)
def test_other_folders_build_as_they_lie(tmp_path, files, options):
    assert built(tmp_path, files, **options).contents.layout.fields.keys() <= {"image", "images"}


SCAN = image(40, 40, 1)[..., 0]
REGIONS = np.repeat(np.uint8([[0, 7]] * 40), 20, axis=1)


@pytest.mark.parametrize(
    ("photos", "pixels", "masks", "labels", "field"),
    [
        ("scans/{}.png", SCAN, "masks/{}.png", SCAN // 9, "masks"),
        ("x/{}.png", image(40, 40), "y/{}.png", SCAN, "y"),
        ("x/{}.png", SCAN, "y/{}.png", REGIONS, "y"),
        ("y/{}.png", SCAN, "x/{}.png", REGIONS, "x"),
        ("case{}/b.png", SCAN, "case{}/a.png", REGIONS, "a"),
    ],
    ids=["name", "storage", "flat", "flat and first", "flat in a folder each"],
)
def test_masks_with_one_sign_are_refused(tmp_path, command, photos, pixels, masks, labels, field):
    write_tree(tmp_path / "in", {photos.format(n): pixels for n in (1, 2, 3)})
    write_tree(tmp_path / "in", {masks.format(n): labels for n in (1, 2)})
    status, printed = command("tfds-seqfeat build in --data-dir out")
    assert status == 1 and f"--mask {field}" in printed
    assert command(printed.splitlines()[1])[0] == 0
    found = [example[field] for example in by_name(tmp_path / "out/in").values()]
    assert_same(found, [labels[..., None]] * 2)


def test_a_field_that_may_be_masks_is_not_blended(tmp_path, command, reader):
    write_tree(tmp_path / "in", {"rgb/a.png": image(40, 40), "y/a.png": REGIONS})
    write_tree(tmp_path / "in", {"heat/a.jpg": SCAN})
    build = "tfds-seqfeat build in --fields --data-dir"
    for option in ("--min-side 15", "--encoding jpeg"):
        status, printed = command(f"{build} out {option}")
        assert status == 1 and "add --mask y (" in printed and "--role y=image" in printed
    assert command(f"{build} unsaid")[0] == command(f"{build} said --mask y")[0] == 0
    resize = sf.Resize((15, 15))
    with pytest.raises(ValueError, match=r"roles=\{'y': 'mask'\}"):
        reader.load("in", data_dir=tmp_path / "unsaid", transform=resize)
    (batch,) = reader("in", data_dir=tmp_path / "said", transform=resize, batch_size=1)
    assert set(batch["y"].values.flat) == {0, 7}
