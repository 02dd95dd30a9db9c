"""`sf.write`."""

import itertools
import re

import numpy as np
import PIL.Image
import pytest
import tensorflow_datasets as tfds
from helpers import (
    CLIP_FEATURES,
    CLIPS,
    assert_same,
    file_bytes,
    frame_numbers,
    grey_frames,
    image,
    photo,
    run_python,
    unbatched,
    video_bytes,
)

import tfds_seqfeat as sf
from tfds_seqfeat import limits


@pytest.fixture
def write(tmp_path):
    def write(features, examples, **options):
        return sf.write("made", features, {"train": examples}, data_dir=tmp_path, **options)

    return write


def read(builder):
    return unbatched(sf.load_numpy(builder, split="train", batch_size=4))


def records(builder):
    import tensorflow as tf

    files = sorted(map(str, builder.data_path.glob("*.tfrecord-*")))
    return [
        tf.train.Example.FromString(x) for x in tf.data.TFRecordDataset(files).as_numpy_iterator()
    ]


def boxes(dtype=np.float32):
    return sf.Sequence({"box": sf.Tensor(shape=(4,), dtype=dtype, role="XYXY"), "mask": sf.Mask()})


def test_records_are_those_of_a_builder(write, build):
    stock = tfds.features
    features = {
        "lines": sf.Sequence(sf.Sequence({"crop": sf.Image(), "text": stock.Text()})),
        "steps": stock.Dataset(
            {"camera": stock.Image(), "action": stock.Tensor(shape=(2,), dtype=np.float32)}
        ),
        "tracks": stock.Sequence(stock.Sequence(np.int32)),
        "exact": sf.Sequence(
            {"time": np.float64, "big": np.uint64, "pair": sf.Tensor(shape=(2,), dtype=np.float64)}
        ),
        "cloud": stock.Tensor(shape=(None, None), dtype=np.float32, encoding="zlib"),
        "words": stock.Translation(["de", "en"]),
        "label": stock.ClassLabel(names=["a", "b"]),
        "box": stock.BBoxFeature(),
        "flag": np.bool_,
    }
    examples = [
        {
            "lines": [[{"crop": image(3 + i, 4), "text": "é"}] * i for i in range(n)],
            "steps": [{"camera": image(4, 4), "action": [0.5, i]} for i in range(n)],
            "tracks": [list(range(i)) for i in range(n)],
            "exact": {
                "time": [1e9 + 0.1] * n,
                "big": [2**64 - 1] * n,
                "pair": np.full((n, 2), 0.1),
            },
            "cloud": np.ones((n, 3), np.float32),
            "words": {"de": "ja", "en": "yes"},
            "label": "ab"[n % 2],
            "box": stock.BBox(0.0, 0.0, 0.5, 1.0),
            "flag": n > 1,
        }
        for n in range(4)
    ]
    assert records(write(features, examples)) == records(build(features, examples))


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record", "parquet"])
def test_every_example_comes_back_in_order(write, file_format):
    many = [CLIPS[n % 60] | {"id": n} for n in range(250)]
    builder = write(CLIP_FEATURES, iter(many), file_format=file_format)
    assert_same(read(builder), many)


def test_a_generator_may_reuse_its_arrays_and_files(write, tmp_path):
    def examples():
        pixels, numbers, path = np.zeros((200, 200, 3), np.uint8), np.zeros(2), tmp_path / "a.png"
        for n in range(30):
            pixels[:], numbers[:] = n, n
            path.write_bytes(file_bytes(pixels, "PNG"))
            with path.open("rb") as stream, PIL.Image.open(path) as opened:
                yield {"images": [pixels, path, stream, opened], "numbers": numbers}

    features = {
        "images": sf.Sequence(sf.Image()),
        "numbers": sf.Tensor(shape=(2,), dtype=np.float64),
    }
    for n, found in enumerate(read(write(features, examples(), workers=2))):
        assert {*np.unique(found["images"]), *found["numbers"]} == {n}
    assert n == 29


def test_splits_may_share_one_stream(tmp_path):
    stream = ({"id": n} for n in range(10))
    splits = {"train": (next(stream) for _ in range(7)), "test": stream}
    builder = sf.write("made", {"id": np.int64}, splits, data_dir=tmp_path)
    assert [example["id"] for example in read(builder)] == list(range(7))
    assert builder.info.splits["test"].num_examples == 3


def test_other_records_are_the_next_version(write, tmp_path):
    def version(number, names=("a", "b"), **options):
        label = tfds.features.ClassLabel(names=names)
        return str(write({"label": label}, [{"label": number}], **options).version)

    assert [version(0), version(0), version(1)] == ["1.0.0", "1.0.0", "2.0.0"]
    assert version(1, ("x", "y"), overwrite=True) == "3.0.0"
    assert [path.name for path in (tmp_path / "made").iterdir()] == ["3.0.0"]
    loaded, info = tfds.load("made", split="train", data_dir=tmp_path, with_info=True)
    assert [info.features["label"].int2str(x["label"]) for x in loaded.as_numpy_iterator()] == ["y"]


BAD = [
    ({"id": 1, "frames": {"image": [image(2, 2), b"no"], "time": [0, 1]}}, r"frames/image\[1\]"),
    ({"id": 1, "frames": {"image": [image(2, 2)], "time": [0, 1]}}, "'frames/image' has 1"),
    ({"id": 1, "frames": [{"image": image(2, 2)}]}, r"frames\[0\] must be a dict with the keys"),
    ({"id": None, "frames": []}, "id: "),
    ({"id": 1, "frames": 3}, "frames: Input elements"),
    ({"id": 1}, "must be a dict with the keys"),
    (("key", CLIPS[0]), "but is a tuple"),
]


@pytest.mark.parametrize(("bad", "message"), BAD)
def test_a_bad_example_is_named_and_nothing_stays(write, tmp_path, bad, message):
    with pytest.raises(ValueError, match=f"example 2 of 'train'.*{message}"):
        write(CLIP_FEATURES, iter([*CLIPS[:2], bad]))
    assert not any(tmp_path.iterdir())


def test_bad_examples_can_be_skipped(write):
    mixed = [example for n, (bad, _) in enumerate(BAD) for example in (CLIPS[n], bad)]
    with pytest.warns(UserWarning, match=f"Left out {len(BAD)} bad"):
        builder = write(CLIP_FEATURES, mixed, skip_bad=True)
    assert_same(read(builder), CLIPS[: len(BAD)])
    assert len(builder.info.metadata["bad_examples"]) == len(BAD)


@pytest.mark.parametrize(
    ("declared", "value", "message"),
    [
        (np.uint8, np.int64(300), "cannot hold 300"),
        (np.int32, 2.7, "cannot hold 2.7"),
        (np.int64, np.nan, "cannot hold nan"),
        (tfds.features.Sequence(np.int8), np.array([1, 200]), "cannot hold 200"),
        (sf.Tensor(shape=(None,), dtype=np.int32), np.array([0, 0.5]), "Cast the array"),
        (tfds.features.ClassLabel(names=["a", "b"]), 0.7, "cannot hold 0.7"),
        (tfds.features.ClassLabel(names=["a", "b"]), "c", r"\['a', 'b'\]"),
        (sf.Image, None, r"'x' is .* such as sf.Image\(\)"),
    ],
)
def test_a_value_that_would_change_is_refused(write, declared, value, message):
    with pytest.raises(ValueError, match=message):
        write({"x": declared}, [{"x": value}])


def test_numbers_are_exact_and_arrays_are_cast(write):
    joints = sf.Tensor(shape=(2,), dtype=np.float32)
    features = {
        "time": np.float64,
        "times": tfds.features.Sequence(np.float64),
        "steps": sf.Sequence({"joints": joints, "id": np.int32}),
    }
    steps = {"joints": np.full((2, 2), 0.1), "id": np.arange(2)}
    example = {"time": 1700000063.25, "times": [1e300], "steps": steps}
    cast = {"joints": [np.float32([0.1, 0.1])] * 2, "id": [0, 1]}
    assert_same(read(write(features, [example])), [example | {"steps": cast}])


def test_a_generator_that_fails_is_never_skipped(write, tmp_path):
    def examples():
        yield CLIPS[0]
        raise ValueError("the disk is gone")

    with pytest.raises(ValueError, match="the disk is gone"):
        write(CLIP_FEATURES, examples(), skip_bad=True)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        (CLIPS, "must name"),
        ({"all": CLIPS}, "cannot name"),
        ({"train": []}, "no example"),
        ({"train": len}, "call"),
    ],
)
def test_wrong_splits_are_refused(tmp_path, splits, message):
    with pytest.raises(ValueError, match=message):
        sf.write("made", CLIP_FEATURES, splits, data_dir=tmp_path)


def test_an_endless_sequence_is_refused(write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 100_000)
    endless = itertools.repeat(image(100, 100, seed=1))
    with pytest.raises(ValueError, match="over the limit"):
        write({"frames": sf.Sequence(sf.Image())}, [{"frames": endless}])


def test_a_dry_run_prints_the_size(write, tmp_path, capsys):
    noise = [{"image": image(100, 100, seed=1)}] * 1000
    assert write({"image": sf.Image()}, noise, dry_run=True) is None
    assert re.search(r"30\.\dkB an example, 30\.\dMB for all 1,000", capsys.readouterr().out)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("as_file", [False, True])
def test_annotations_follow_a_resize(write, as_file):
    mask, pixels = np.zeros((40, 80), np.uint8), photo(40, 80)
    mask[8:24, 16:48] = 7
    objects = [{"box": [16, 8, 48, 24], "mask": mask}]
    example = {"image": file_bytes(pixels, "JPEG") if as_file else pixels, "objects": objects}
    features = {"image": sf.Image(), "objects": boxes()}
    builder = write(features, [example], max_side=20, encoding="jpeg")
    (found,) = read(builder)
    assert found["image"].shape == (10, 20, 3)
    assert_same(found["objects"]["box"][0], np.float32([4, 2, 12, 6]))
    assert_same(found["objects"]["mask"][0][..., 0], mask[::4, ::4])
    assert records(builder)[0].features.feature["image"].bytes_list.value[0][:2] == b"\xff\xd8"


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"objects": boxes(np.int32)}, "Declare it as float32"),
        ({"keypoints": sf.Tensor(shape=(5, 2), dtype=np.float32)}, "keypoints: role="),
        ({"other": tfds.features.Image()}, "Declare it as sf.Image"),
    ],
)
def test_what_cannot_follow_a_resize_is_refused(write, features, message):
    with pytest.raises(ValueError, match=message):
        write({"image": sf.Image(), **features}, [{}], max_side=20)


@pytest.mark.parametrize("channels", [4, None])
def test_jpeg_is_refused_for_channels_that_it_may_not_hold(write, channels):
    features = {"image": sf.Image(shape=(None, None, channels))}
    with pytest.raises(ValueError, match="jpeg cannot hold"):
        write(features, [{"image": image(4, 4, 4)}], encoding="jpeg")


def test_a_turned_photo_beside_boxes_needs_a_choice(write):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    examples = [{"image": file_bytes(photo(16, 32), "JPEG", exif=exif), "objects": []}]
    features = {"image": sf.Image(), "objects": boxes()}
    with pytest.raises(ValueError, match="apply_exif=True"):
        write(features, examples)
    sizes = [read(write(features, examples, apply_exif=x))[0]["image"].shape for x in (True, False)]
    assert sizes == [(32, 16, 3), (16, 32, 3)]


def test_a_video_file_may_be_a_column(write, build, tmp_path):
    path = tmp_path / "clip.mp4"
    path.write_bytes(video_bytes(grey_frames(5)))
    features = {
        "steps": sf.Sequence({"camera": sf.Image(), "time": np.int32}),
        "clip": sf.Video(fps=5),
    }
    examples = [{"steps": {"camera": str(path), "time": range(5)}, "clip": path}]
    for builder in (write(features, examples), build(features, examples)):
        (found,) = read(builder)
        assert frame_numbers(found["steps"]["camera"]) == [0, 1, 2, 3, 4]
        assert frame_numbers(found["clip"]) == [0, 2, 4]


@pytest.mark.slow
def test_writing_needs_no_tensorflow(tmp_path):
    code = """
import sys, numpy as np, tfds_seqfeat as sf
features = {"lines": sf.Sequence(sf.Sequence({"crop": sf.Image(), "id": np.int32}))}
line = [{"crop": np.ones((2, 2, 3), np.uint8), "id": 1}]
sf.write("made", features, {"train": [{"lines": [line, []]}]}, data_dir=sys.argv[1])
print("tensorflow" in sys.modules)
"""
    assert run_python(code, tmp_path).split() == ["False"]
