"""Patterns, pairs, splits and order in folders as people download them."""

import shlex

import numpy as np
import PIL.Image
import pytest
from helpers import (
    Reader,
    assert_same,
    file_bytes,
    grey_frames,
    image,
    photo,
    unbatched,
    video_bytes,
    write_tree,
)
from test_folders import JPEG, NO_MASK, A, B, built, by_name

import tfds_seqfeat as sf
from tfds_seqfeat.tools.cli.main import main

GREY = A[..., 0]


def palette(indices):
    picture = PIL.Image.fromarray(np.uint8(indices), "P")
    picture.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0, 0, 0, 255, 9, 9, 0, 0, 9, 9])
    return file_bytes(picture, "PNG")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line beside the folder `in`, and gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        status = main(shlex.split(line)[1:])
        return status, "".join(capsys.readouterr())

    return run


def test_davis_with_sparse_masks_to_augmented_batches(tmp_path, command, reader):
    files = {
        f"JPEGImages/480p/bear/{n:05}.jpg": np.full((8, 12, 3), 40 * n, np.uint8) for n in range(6)
    }
    masks = {
        f"Annotations/480p/bear/{n:05}.png": palette(np.full((8, 12), n)) for n in (0, 1, 3, 4, 5)
    }
    write_tree(tmp_path / "in", {**files, **masks, "ImageSets/val.txt": b"bear"})
    status, printed = command(
        "tfds-seqfeat build in --data-dir out --mask masks --fields "
        "frames='JPEGImages/480p/{name}/{index}.jpg' masks='Annotations/480p/{name}/{index}.png'"
    )
    assert status == 0
    assert "'masks' lacks 1 of 6 images" in printed and "1 files that fit no pattern" in printed
    steps = [sf.Clip(3, start=1), sf.RandomResizedCrop(4), sf.RandomFlip()]
    (clip,) = unbatched(reader("in", data_dir="out", batch_size=1, transform=steps))
    assert [round(frame.mean() / 40) for frame in clip["frames"]["image"]] == [1, 2, 3]
    assert clip["masks"]["name"] == [b"00001.png", b"", b"00003.png"]
    expected = [np.full((4, 4, 1), 1, np.uint8), NO_MASK, np.full((4, 4, 1), 3, np.uint8)]
    assert_same(clip["masks"]["image"], expected)


def test_a_skipped_frame_leaves_a_gap(tmp_path):
    files = {f"{tree}/a/{n}.png": GREY + n for tree in ("frames", "masks") for n in range(3)}
    builder = built(tmp_path, {**files, "frames/a/1.png": b""}, masks=["masks"], skip_bad=True)
    found = by_name(builder)["a"]
    assert found["frames"]["name"] == [b"0.png", b"", b"2.png"] and len(builder.bad_files) == 1
    assert [frame.shape for frame in found["frames"]["image"]] == [(2, 3, 1), (0, 0, 1), (2, 3, 1)]
    assert len(found["masks"]["image"]) == 3


def test_indices_align_by_value_at_every_level(tmp_path):
    files = {
        "f/a/img_009.png": A,
        "f/a/img_010.png": A,
        "m/a/010/cat.png": GREY,
        "m/a/011/dog.png": GREY,
    }
    fields = {"f": "f/{name}/img_{index}.png", "m": "m/{name}/{index}/{index}.png"}
    found = by_name(built(tmp_path, files, fields=fields))["a"]
    assert found["f"]["name"] == [b"img_009.png", b"img_010.png", b""]
    assert found["m"]["name"] == [[], [b"cat.png"], [b"dog.png"]]
    files = {"x/a/09.png": A, "x/a/10.png": A, "y/a/9.png": A, "y/a/10.png": A}
    found = by_name(built(tmp_path / "second", files, fields=True))["a"]
    assert found["y"]["name"] == [b"9.png", b"10.png"] and len(found["x"]["name"]) == 2


def test_sequences_that_share_no_name_stay_apart(tmp_path):
    builder = built(
        tmp_path, {"views/a/left.png": A, "words/a/1.png": A, "words/a/2.png": A}, fields=True
    )
    assert [len(field["image"]) for field in by_name(builder)["a"].values()] == [1, 2]
    assert "'views' and 'words' share no file name" in builder.notes[0]


def test_splits_labels_stars_and_spellings_in_patterns(tmp_path):
    files = {
        "Training/x/cat_a_1.JPEG": JPEG,
        "Training/y/cat_a_1_mask.png": GREY,
        "val2017/x/dog_b.jpg": JPEG,
    }
    fields = {"photo": "{split}/*/{label}_{name}.jpg", "mask": "{split}/*/{label}_{name}_mask.png"}
    builder = built(tmp_path, files, fields=fields, masks=["mask"])
    assert builder.info.features["label"].names == ["cat_a", "dog"]
    assert_same(by_name(builder)["1"]["mask"], GREY[..., None])
    assert_same(by_name(builder, "val")["b"]["mask"], NO_MASK)


def test_the_more_specific_pattern_takes_a_file(tmp_path):
    fields = {"photo": "{name}.png", "mask": "{name}_mask.png"}
    builder = built(
        tmp_path, {"a.png": A, "a_mask.png": GREY, "b.png": B}, fields=fields, skip_bad=True
    )
    assert_same(by_name(builder), {"a": {"photo": A, "mask": GREY[..., None]}})
    assert "b.png has no file of the same name in 'mask'" in builder.bad_files[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fields": {"x": "x/{index}.png"}}, "has no {name}"),
        ({"fields": {"x": "{name}/{frame}.png"}}, "has {frame}"),
        ({"fields": {"x": "X/{name}"}}, r"fits the pattern of 'x'.*such as 'x/a/1\.png'"),
        ({"fields": {"x": "x/{name}/*.png"}}, "take the same place"),
        ({"fields": {"x": "x/{name}/1.png", "y": "x/{name}/1.png"}}, "equally well"),
        ({"fields": {"x": "{split}/{name}/1.png", "y": "x/{name}/2.png"}}, "has no {split}"),
        ({"fields": {"x": "x/{name}/1.png"}, "masks": ["y"]}, "--mask names 'y'"),
        ({"fields": {"x": "x/{name}/1.png"}, "labels": True}, "write {label}"),
        ({"fields": {"name": "x/{name}/1.png"}}, "has a 'name' already"),
        ({"fps": 2}, "holds none"),
        ({"quality": 90, "encoding": "png"}, "only with the jpeg encoding"),
    ],
)
def test_mistaken_options(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        built(tmp_path, {"x/a/1.png": A, "x/a/2.png": A}, **options)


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
    assert "share one field. If some are masks" in command("tfds-seqfeat build mixed --dry-run")[1]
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
        ({"photo/1.jpg": JPEG, "photo/2.jpg": JPEG, "sketch/2.png": GREY}, {}),
        ({"cat/1_cat.jpg": JPEG, "cat/2_cat.jpg": JPEG, "xray/1_xray.png": GREY}, {}),
        ({"helmet/1.jpg": JPEG, "mask/1.jpg": JPEG}, {}),
        ({"with_mask/1.png": GREY, "no_mask/1.jpg": JPEG, "no_mask/2.jpg": JPEG}, {}),
        ({"a/front.jpg": JPEG, "a/label.jpg": JPEG, "b/front.jpg": JPEG}, {}),
        ({"images/1.jpg": JPEG, "images/2.jpg": JPEG, "masks/1.png": GREY}, {"labels": True}),
        ({"mask/1.png": GREY, **{f"{name}/2.jpg": JPEG for name in "abcdef"}}, {}),
        ({"cat/photo.jpg": JPEG, "cat/mask.png": GREY}, {"labels": True}),
    ],
)
def test_other_folders_build_as_they_lie(tmp_path, files, options):
    assert built(tmp_path, files, **options).contents.layout.fields.keys() <= {"image", "images"}


@pytest.mark.parametrize(
    ("folders", "splits"),
    [
        (["training", "testing"], {"train", "test"}),
        (["train", "valid"], {"train", "valid"}),
        (["train2017", "val2017"], {"train", "val"}),
        (["train2014", "train2017"], {"train2014", "train2017"}),
        (["valid", "invalid"], {"train"}),
        (["test1", "test2"], {"train"}),
    ],
)
def test_split_names(tmp_path, folders, splits):
    assert built(tmp_path, {f"{name}/1.png": A for name in folders}).info.splits.keys() == splits


@pytest.mark.parametrize(
    ("names", "note"),
    [
        (["t_0.25", "t_0.5", "t_0.75"], "as decimals"),
        (["s_1.05", "s_1.1", "s_1.15"], "as decimals"),
        (["-10", "-5", "0", "5"], None),
        (["z_-1.5", "z_-1.25", "z_0.5"], None),
        (["frame-2", "frame-10"], None),
        (["1.1", "1.2", "1.9", "1.10"], "as two counts"),
        (["p1.8", "p1.9", "p1.10", "p1.11", "p2.1"], "as two counts"),
        (["0.98", "0.99", "1.0", "1.01"], None),
        (["v1.2.9", "v1.2.10", "v1.10.0"], None),
        (["1305031102.175304", "1305031102.2112"], "as decimals"),
    ],
)
def test_numbers_in_names_are_ordered_by_value(tmp_path, names, note):
    builder = built(tmp_path, {f"a/{name}.png": GREY * 0 + n for n, name in enumerate(names)})
    assert [frame.max() for frame in by_name(builder)["a"]["images"]] == list(range(len(names)))
    if note or not any("." in name for name in names):
        assert [note in line for line in builder.notes] == [True] * bool(note)


def test_folders_without_images_are_no_classes(tmp_path):
    files = {"__pycache__/x.pyc": b"", "annotations/all.json": b"{}", "cat/1.png": A}
    builder = built(tmp_path, files, labels=True)
    assert builder.info.features["label"].names == ["cat"]
    (note,) = [line for line in builder.notes if "no classes" in line]
    assert "annotations" in note


def test_a_folder_of_palette_files(tmp_path, command):
    write_tree(tmp_path / "in", {"a.png": palette([[0, 2]])})
    assert "If they are labels, give --mask\n" in command("tfds-seqfeat build in --data-dir out")[1]
    assert command("tfds-seqfeat build in --data-dir out --mask")[0] == 0
    assert_same(by_name(tmp_path / "out/in")["a"]["image"], np.uint8([[[0], [2]]]))


def test_a_turned_photo_with_a_mask_of_its_stored_size(tmp_path, command):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    files = {"p/a.jpg": file_bytes(photo(4, 8), "JPEG", exif=exif), "m/a.png": photo(4, 8)[..., 0]}
    write_tree(tmp_path / "in", files)
    status, printed = command("tfds-seqfeat build in --data-dir out --mask m")
    assert status == 1 and "--no-exif" in printed
    assert command("tfds-seqfeat build in --data-dir out --mask m --no-exif")[0] == 0
    assert [x.shape[:2] for x in by_name(tmp_path / "out/in")["a"].values()] == [(4, 8)] * 2


def test_a_dry_run_describes_and_writes_nothing(tmp_path, command):
    files = {f"f/a/{n}.png": image(60, 80, seed=n) for n in range(30)}
    write_tree(tmp_path / "in", {**files, "m/a/1.png": GREY})
    status, printed = command("tfds-seqfeat build in --data-dir out --mask m --dry-run")
    assert status == 0 and not (tmp_path / "out").exists()
    for part in (
        "Mask(shape=",
        "train: 1 examples",
        "m: (none), m/a/1.png, (none)",
        "Expected size",
    ):
        assert part in printed
    write_tree(tmp_path / "bad", {"a.png": A, "b.png": b""})
    assert "1 files that cannot be read" in command("tfds-seqfeat build bad --dry-run")[1]
    builder = sf.SequenceFolder("in", masks=["m"], data_dir="out")
    builder.download_and_prepare()
    assert builder.expected_bytes == pytest.approx(builder.info.dataset_size, rel=0.3)


def test_real_davis(real_data, tmp_path):
    builder = sf.SequenceFolder(real_data / "davis", masks=["masks"], data_dir=tmp_path)
    builder.download_and_prepare()
    for clip in unbatched(Reader("numpy")(builder, batch_size=1)):
        for frame, mask in zip(clip["frames"]["name"], clip["masks"]["name"], strict=True):
            assert mask in (b"", frame.replace(b".jpg", b".png"))
