"""sf.SequenceFolder on folders as people really keep them."""

import os
import pickle
import unicodedata

import imagecodecs
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, file_bytes, image, photo, unbatched, write_tree

import tfds_seqfeat as sf

A, B, C = image(2, 3), image(4, 5), image(3, 3)
NO_MASK = np.zeros((0, 0, 1), np.uint8)
JPEG = file_bytes(photo(40, 40), "JPEG")


def built(tmp_path, files, **options):
    write_tree(tmp_path / "My Photos", files)
    builder = sf.SequenceFolder(tmp_path / "My Photos", data_dir=tmp_path / "out", **options)
    builder.download_and_prepare()
    return builder


def by_name(builder, split="train"):
    examples = unbatched(Reader("numpy")(builder, split=split, batch_size=8))
    return {example.pop("name").decode(): example for example in examples}


def test_levels_order_and_empty_folders(tmp_path):
    builder = built(
        tmp_path, {"a/x/10.png": B, "a/x/2.PNG": A, "a/y/": None, "a/Z/1.bmp": C, "b/": None}
    )
    assert builder.name == "my_photos"
    assert_same(by_name(builder), {"a": {"images": [[A, B], [], [C]]}, "b": {"images": []}})


def test_records_are_those_that_tfds_would_write(tmp_path):
    builder = built(
        tmp_path, {"f/c/a/x/1.png": A, "f/c/a/y/": None, "f/c/b/": None}, fields=True, labels=True
    )
    lines = {"a": [[{"image": A, "name": "1.png"}], []], "b": []}
    examples = [{"name": name, "label": "c", "f": value} for name, value in lines.items()]
    (path,) = builder.data_path.glob("*.tfrecord-*")
    records = list(tf.data.TFRecordDataset(str(path)).as_numpy_iterator())
    ours = list(map(tf.train.Example.FromString, records))
    for example in examples:
        assert tf.train.Example.FromString(builder.info.features.serialize_example(example)) in ours


def test_stray_files_and_odd_names(tmp_path):
    stray = dict.fromkeys(
        [".DS_Store", "x/._1.jpg", "x/THUMBS.DB", "__MACOSX/x/1.png", "x/notes.txt", "README"],
        b"junk",
    )
    accented = unicodedata.normalize("NFD", "été à Paris")
    builder = built(
        tmp_path,
        {**stray, f"{accented}/no suffix": file_bytes(A, "PNG"), "x/1.JPG": file_bytes(B, "PNG")},
    )
    assert_same(by_name(builder), {"été à Paris": {"images": [A]}, "x": {"images": [B]}})
    assert list(map(os.path.basename, builder.other_files)) == ["README", "notes.txt"]


def test_splits_and_labels(tmp_path, reader):
    files = {"TRAIN/dog/1.png": A, "TRAIN/cat/1.png": B, "Val/Dog/2.png": C, "docs/a.txt": b""}
    builder = built(tmp_path, files, labels=True)
    assert [name.lower() for name in builder.info.features["label"].names] == ["cat", "dog"]
    assert builder.info.splits["train"].num_examples == 2
    ((images, labels),) = reader(
        "my_photos", data_dir=tmp_path / "out", split="val", batch_size=2, as_supervised=True
    )
    assert_same((images.unpad(), labels), ([C], [1]))


@pytest.mark.parametrize("layout", ["{field}", "train/{field}", "{field}/train"])
def test_parallel_trees(tmp_path, layout):
    frames, masks = (layout.format(field=field) for field in ("Frames", "masks"))
    files = {
        f"{frames}/a/0.png": A,
        f"{frames}/a/1.png": B,
        f"{frames}/b/0.png": C,
        f"{masks}/A/1.png": B[..., 0],
    }
    expected = {
        "a": {
            "frames": {"image": [A, B], "name": [b"0.png", b"1.png"]},
            "masks": {"image": [NO_MASK, B[..., :1]], "name": [b"", b"1.png"]},
        },
        "b": {
            "frames": {"image": [C], "name": [b"0.png"]},
            "masks": {"image": [NO_MASK], "name": [b""]},
        },
    }
    builder = built(tmp_path, files, masks=["masks"])
    assert isinstance(builder.info.features["masks"]["image"], sf.Mask)
    assert_same(by_name(builder), expected)


def test_parallel_files_match_whatever_their_suffix(tmp_path):
    files = {"photos/a.bmp": A, "truth/a.png": A[..., 0], "thumbnails/a.png": B}
    assert_same(
        by_name(built(tmp_path, files, fields=["photos"], masks=["truth"])),
        {"a": {"photos": A, "truth": A[..., :1]}},
    )


def test_channels_and_dtype_lose_nothing(tmp_path):
    deep, clear = image(2, 2, 1, np.uint16), image(2, 2, 2)
    found = by_name(
        built(tmp_path, {"a.png": A, "b.png": imagecodecs.png_encode(deep), "c.png": clear})
    )
    assert_same(found["a"]["image"][..., :3], A.astype(np.uint16))
    assert_same(found["b"]["image"][..., 2:3], deep)
    assert_same(found["c"]["image"][..., 2:], clear.astype(np.uint16))


def test_a_deep_colour_photo_darkens_no_other(tmp_path):
    deep = imagecodecs.png_encode(image(2, 2, 3, np.uint16))
    with pytest.raises(ValueError, match=r"b\.png has more than 8 bits.*a\.png has 8"):
        built(tmp_path, {"a.png": A, "b.png": deep})


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"a/1.png": A, "b/c/1.png": A}, {}, r"a/1\.png and .*b/c/1\.png lie at different depths"),
        ({"train/1.png": A, "extra/1.png": A}, {}, "train is a split, but .*extra beside it"),
        ({"a/notes.txt": b""}, {}, "holds no image"),
        ({"1.png": A}, {"labels": True}, r"1\.png is a file where each entry is a class"),
        ({"x/a.png": A, "y/b.png": A}, {"fields": True}, "no file of the same name"),
        ({"x/a.png": A, "x/a.bmp": A}, {"fields": True}, "both match the name 'a'"),
        ({"x/a.png": A}, {"masks": ["mask"]}, r"no folder of images named 'mask'. It has \['x'\]"),
        ({"d/" * 13 + "a.png": A}, {}, "folders deep"),
        ({"1.png": A, "2.jp2": b"\0\0\0\x0cjP"}, {}, r"1 bad files(.|\n)*2\.jp2: JPEG 2000"),
        ({"a.png": A}, {"name": "My-Set"}, "Try 'my_set'"),
    ],
)
def test_ambiguous_folders_are_refused(tmp_path, files, options, message):
    with pytest.raises(ValueError, match=message):
        built(tmp_path, files, **options)


def test_a_changed_folder_becomes_the_next_version(tmp_path):
    first = built(tmp_path, {"a/1.bmp": A})
    assert built(tmp_path, {}).data_dir == first.data_dir
    second = built(tmp_path, {"a/1.bmp": A[::-1]})
    assert (str(first.version), str(second.version)) == ("1.0.0", "2.0.0")
    assert_same(by_name(first)["a"]["images"], [A])
    (latest,) = tfds.load("my_photos", split="train", data_dir=tmp_path / "out")
    assert_same(latest["images"].numpy()[0], A[::-1])
    assert pickle.loads(pickle.dumps(second)).data_dir == second.data_dir


def test_all_bad_files_are_listed_or_skipped(tmp_path):
    files = {
        "train/a/1.png": A,
        "train/a/2.jpg": JPEG[:-99],
        "test/b/1.png": b"",
        "test/b/2.png": B,
    }
    with pytest.raises(
        ValueError, match=r"(?s)2 bad files.*skip_bad.*b/1\.png: .*empty.*a/2\.jpg: .*truncated"
    ):
        built(tmp_path, files)
    assert not list((tmp_path / "out/my_photos").iterdir())
    for _ in range(2):
        builder = built(tmp_path, {}, skip_bad=True)
        assert len(builder.bad_files) == 2
    assert_same(
        [by_name(builder), by_name(builder, "test")],
        [{"a": {"images": [A]}}, {"b": {"images": [B]}}],
    )


def test_parquet_keeps_every_example(tmp_path):
    builder = built(tmp_path, {f"{n}.png": A for n in range(250)}, file_format="parquet")
    assert len(by_name(builder)) == 250


def test_timestamps_sort_as_numbers_and_empty_classes_count(tmp_path):
    files = {"a/": None, "b/x/0.5.png": C, "b/x/0.125.png": A, "b/x/0.25.png": B}
    assert_same(
        by_name(built(tmp_path, files, labels=True)), {"x": {"images": [A, B, C], "label": 1}}
    )


def test_a_class_of_empty_clips_keeps_them(tmp_path):
    builder = built(tmp_path, {"idle/x/": None, "run/y/1.png": A}, labels=True)
    expected = {"x": {"images": [], "label": 0}, "y": {"images": [A], "label": 1}}
    assert_same(dict(sorted(by_name(builder).items())), expected)


def test_another_folder_of_the_same_name_is_not_shadowed(tmp_path):
    built(tmp_path, {"a.png": A})
    write_tree(tmp_path / "other/my photos", {"b.png": B})
    with pytest.raises(ValueError, match=r"not built from this folder.*--name my_photos"):
        sf.SequenceFolder(tmp_path / "other/my photos", data_dir=tmp_path / "out")


def test_data_dir_in_the_folder(tmp_path):
    write_tree(tmp_path, {"a/1.png": A})
    for _ in range(2):
        builder = sf.SequenceFolder(tmp_path, name="here", data_dir=tmp_path / "out")
        builder.download_and_prepare()
        assert (str(builder.version), list(by_name(builder))) == ("1.0.0", ["a"])
    with pytest.raises(ValueError, match="among the images"):
        sf.SequenceFolder(tmp_path, data_dir=tmp_path)


def test_link_to_nothing(tmp_path):
    write_tree(tmp_path / "in", {"a/1.png": A})
    (tmp_path / "in/b").symlink_to(tmp_path / "unmounted")
    with pytest.raises(FileNotFoundError, match="in/b is a link to nothing"):
        sf.SequenceFolder(tmp_path / "in", data_dir=tmp_path / "out")


@pytest.mark.parametrize("file", ["dataset_info.json", "features.json"])
def test_a_damaged_description_is_named(tmp_path, file):
    builder = built(tmp_path, {"a.png": A})
    (builder.data_path / file).write_text("")
    for source, data_dir in ((builder.data_dir, None), ("my_photos", tmp_path / "out")):
        with pytest.raises(ValueError, match=f"{file}.* is damaged"):
            sf.load_numpy(source, split="train", data_dir=data_dir)
