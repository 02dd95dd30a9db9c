"""Patterns, pairs, splits and order in folders as people download them."""

import numpy as np
import PIL.Image
import pytest
from helpers import (
    Reader,
    assert_same,
    file_bytes,
    image,
    photo,
    unbatched,
    write_tree,
)
from test_folders import JPEG, NO_MASK, A, B, built, by_name

import tfds_seqfeat as sf

GREY = A[..., 0]


def palette(indices):
    picture = PIL.Image.fromarray(np.uint8(indices), "P")
    picture.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0, 0, 0, 255, 9, 9, 0, 0, 9, 9])
    return file_bytes(picture, "PNG")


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
