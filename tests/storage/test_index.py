"""The index by which `load_numpy` fetches single elements of local tfrecord files."""

import io
import os
import pathlib
import shutil

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, image, unbatched

import tfds_seqfeat as sf
from tfds_seqfeat.features.leaves import walk
from tfds_seqfeat.storage import indexing
from tfds_seqfeat.storage.index import Index, index_of
from tfds_seqfeat.storage.parser import Parser
from tfds_seqfeat.storage.records import Records
from tfds_seqfeat.storage.splits import open_split

NUMPY = Reader("numpy")
FRAMES = {"id": np.int64, "frames": sf.Sequence(sf.Image())}
LONG = [300_000, 512, 1025]
WINDOWS = [sf.Windows("frames", [-1, 0])]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_SEQFEAT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def video(number):
    """Its 40 frames of noise take about 120 KB."""
    return {
        "id": number,
        "frames": [image(32, 32, seed=100 * number + 2 * t + 1) for t in range(40)],
    }


VIDEOS = [video(number) for number in range(4)]


@pytest.fixture(scope="module")
def videos(build):
    return build(FRAMES, VIDEOS, shards=2)


def check_frames(source, written=VIDEOS):
    found = unbatched(NUMPY(source, batch_size=64, transform=[sf.Windows("frames")]))
    assert_same([x["frames"] for x in found], [x for video in written for x in video["frames"]])


def data_files(builder):
    return sorted(pathlib.Path(builder.data_dir).glob("*.tfrecord*"))


def flip_a_byte(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)


def everything(number, length):
    rng = np.random.default_rng(number)
    steps = [
        {
            "text": b"w" * (t % 3 * 70),
            "names": [b"a%d" % t, b""],
            "integer": int(rng.integers(-(2**62), 2**62)) >> t % 63,
            "flags": rng.random(3) < 0.5,
            "bytes": rng.integers(0, 256, (30, 20), np.uint8),
            "float": np.float32(rng.normal()),
            "vector": rng.normal(size=7).astype(np.float32),
            "double": rng.normal(size=2),
            "label": t % 3,
            "rows": rng.normal(size=(t % 3, 2)).astype(np.float32),
            "packed": rng.integers(0, 9, (4,), np.int32),
            "nested": [list(range(n)) for n in range(t % 4)],
            "pair": [t, -t],
            "image": image(t % 3, 2, seed=t),
        }
        for t in range(length)
    ]
    top = {"matrix": rng.normal(size=(20, 9)).astype(np.float32), "photo": image(3, 2 + number)}
    return {"id": number, "title": "é" * number, "none": [], "steps": steps, **top}


def test_every_kind_of_leaf_equals_what_whole_records_give(build, cache):
    tensor = tfds.features.Tensor
    step = {
        "text": tfds.features.Text(),
        "names": tensor(shape=(2,), dtype=np.str_),
        "integer": np.int64,
        "flags": tensor(shape=(3,), dtype=np.bool_),
        "bytes": tensor(shape=(30, 20), dtype=np.uint8),
        "float": np.float32,
        "vector": tensor(shape=(7,), dtype=np.float32),
        "double": tensor(shape=(2,), dtype=np.float64),
        "label": tfds.features.ClassLabel(num_classes=3),
        "rows": tensor(shape=(None, 2), dtype=np.float32),
        "packed": tensor(shape=(4,), dtype=np.int32, encoding="zlib"),
        "nested": sf.Sequence(sf.Sequence(np.int32)),
        "pair": sf.Sequence(np.int32, 2),
        "image": sf.Image(),
    }
    features = {
        "id": np.int64,
        "title": tfds.features.Text(),
        "none": sf.Sequence(np.float32),
        "matrix": tensor(shape=(20, 9), dtype=np.float32),
        "photo": sf.Image(),
        "steps": sf.Sequence(step),
    }
    written = [everything(n, length) for n, length in enumerate([3, 0, 530, 1, 0, 20, 2])]
    builder = build(features, written, shards=3)
    windows = sf.Windows("steps", [-1, 0, 130], stride=7)
    for split in ["train", "train[3:6]", "train[5:]+train[:1]"]:
        arguments = {"split": split, "read_config": tfds.ReadConfig(add_tfds_id=True)}
        # A function needs whole records.
        whole = [sf.Filter(lambda example: True), windows]
        expected = NUMPY(builder, batch_size=32, transform=whole, **arguments)
        assert_same(NUMPY(builder, batch_size=32, transform=[windows], **arguments), expected)
        plan = sf.explain(builder, numpy=True, transform=[windows], **arguments)
        assert "through the index" in str(plan)
        assert len(list(cache.glob("*.index"))) == 3  # Slices use those of the whole split.


def test_images_are_given_as_places_with_their_sizes(build):
    features = {
        "any": sf.Sequence(sf.Sequence(sf.Image())),
        "fixed": sf.Sequence(tfds.features.Image(shape=(4, 5, 3))),
        "stock": tfds.features.Image(),
    }
    written = [
        {
            "any": [[image(n + 1, t + 2, seed=t) for t in range(n)], [image(9, n + 1)]],
            "fixed": [image(4, 5, seed=t + n) for t in range(n)],
            "stock": image(n + 2, 7) if n != 3 else io.BytesIO(b"not a picture"),
        }
        for n in range(4)
    ]
    split = open_split(build(features, written, shards=2), "train", None, None)
    leaves, examples = list(walk(split.features)), [3, 0, 2, 2]
    index = Index(split, index_of(split, range(4), leaves), leaves)
    whole = Parser(leaves).parse(Records(split).read(examples))
    found = [column.values.read() for column in index.columns(examples, places=True)]
    for places, column in zip(found, whole, strict=True):
        assert places.dtype == np.int64
        assert index.read_places(places[::-1, :4]) == column.values[::-1].tolist()
    assert found[0][:, 4:].tolist() == [
        list(x.shape) for n in examples for row in written[n]["any"] for x in row
    ]
    assert found[1][:, 4:].tolist() == [[4, 5, 3]] * 7
    assert found[2][:, 4:].tolist() == [[-1, -1, -1], [2, 7, 3], [4, 7, 3], [4, 7, 3]]


def test_an_optional_field_that_records_lack(build):
    score = tfds.features.Scalar(np.int32, optional=True)
    features = {"times": sf.Sequence(np.int32), "score": score}
    builder = build(features, [{"times": [1, 2], "score": 5}, {"times": [3], "score": None}])
    first, second = (x["score"] for x in NUMPY(builder))
    found = NUMPY(builder, transform=[sf.Windows("times")])
    assert [(x["times"], x["score"]) for x in found] == [(1, first), (2, first), (3, second)]


def io_counter(name):
    words = pathlib.Path("/proc/self/io").read_text().split()
    return int(words[words.index(f"{name}:") + 1])


@pytest.mark.skipif(not pathlib.Path("/proc/self/io").exists(), reason="needs Linux's counters")
@pytest.mark.parametrize(
    "step", [sf.Clip(2, start="random"), sf.Spread(2), sf.Windows("frames", [0, 1], limit=1)]
)
def test_a_small_index_saves_reading_the_other_frames(videos, cache, monkeypatch, step):
    dataset = NUMPY.load(videos, batch_size=4, transform=[step], seed=0)
    monkeypatch.setattr(
        indexing, "find_or_build", lambda *_: indexing.Found("", (), (), {"frames"})
    )
    assert_same(list(dataset), NUMPY(videos, batch_size=4, transform=[step], seed=0))
    size, before = sum(path.stat().st_size for path in data_files(videos)), io_counter("rchar")
    assert len(list(dataset)) == 1
    assert size / 25 < io_counter("rchar") - before < size / 10
    assert 0 < sum(index.stat().st_size for index in cache.glob("*.index")) < size / 100


def test_clips_of_small_records_need_no_index(clips, cache):
    assert len(NUMPY(clips, batch_size=60, transform=[sf.Clip(1)])) == 1
    assert not list(cache.glob("*.index"))


@pytest.mark.skipif(not pathlib.Path("/proc/self/io").exists(), reason="needs Linux's counters")
def test_whole_lists_take_few_reads_and_no_data_file_stays_open(build):
    features = {"steps": sf.Sequence({"text": tfds.features.Text(), "number": np.int64})}
    steps = {"text": [b"%d" % t for t in range(5000)], "number": np.arange(5000) ** 3 - 99}
    split = open_split(build(features, [{"steps": steps}] * 2, shards=2), "train", None, None)
    leaves, descriptors = list(walk(split.features)), len(os.listdir("/proc/self/fd"))
    index = Index(split, index_of(split, range(2), leaves), leaves)
    before = io_counter("syscr")
    numbers, texts = (column.values.read() for column in index.columns([0, 1]))
    assert io_counter("syscr") - before < 15
    assert len(os.listdir("/proc/self/fd")) <= descriptors + 1
    assert texts.tolist() == steps["text"] * 2 and numbers.tolist() == [*steps["number"]] * 2


def test_lists_longer_than_one_part_of_the_work(build):
    rng = np.random.default_rng(0)
    written = [{"x": rng.integers(-(2**62), 2**62, n) >> rng.integers(64, size=n)} for n in LONG]
    builder = build({"x": tfds.features.Tensor(shape=(None,), dtype=np.int64)}, written)
    split = open_split(builder, "train", None, None)
    leaves = [leaf.with_own_levels() for leaf in walk(split.features)]
    (column,) = Index(split, index_of(split, range(3), leaves), leaves).columns([0, 1, 2])
    every, some = np.concatenate([x["x"] for x in written]), rng.integers(sum(LONG), size=999)
    assert_same(column.values.read(), every)
    assert_same(column.values.take(some).read(), every[some])


def test_only_a_field_that_is_stored_unusually_has_no_index(build):
    """Protobuf lets a list of numbers come in several pieces."""
    builder = build({"a": sf.Sequence(np.int32), "b": sf.Sequence(np.int32)}, [{"a": [], "b": []}])

    def field(number, payload):
        return bytes([number << 3 | 2, len(payload)]) + payload

    lists = {b"a": field(1, b"\1\2"), b"b": field(1, b"\3") + field(1, b"\4")}
    entries = [field(1, field(1, key) + field(2, field(3, x))) for key, x in lists.items()]
    with tf.io.TFRecordWriter(str(data_files(builder)[0])) as writer:
        writer.write(field(1, b"".join(entries)))
    split = open_split(builder, "train", None, None)
    a, b = walk(split.features)
    assert index_of(split, range(1), [a]) and index_of(split, range(1), [a, b]) is None
    assert [x["b"] for x in NUMPY(builder, transform=[sf.Windows("b")])] == [3, 4]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-7],
        lambda data: data[12:],
        lambda data: data[:24] + b"\x27" + data[25:],
        lambda data: data[:-12] + data[-24:],
    ],
    ids=["empty", "no end", "no start", "a record's row", "a span twice"],
)
def test_a_damaged_index_is_built_again(videos, cache, damage):
    NUMPY.load(videos, transform=WINDOWS)
    index, _ = cache.glob("*.index")
    whole = index.read_bytes()
    index.write_bytes(damage(whole))
    check_frames(videos)
    assert index.read_bytes() == whole


@pytest.mark.parametrize("damage", [lambda data: data[:-7], lambda data: b"\x27" + data[1:]])
def test_a_damaged_joined_index_is_made_again(videos, cache, damage):
    NUMPY.load(videos, transform=WINDOWS)
    (index,) = cache.glob("*.joined")
    whole = index.read_bytes()
    index.write_bytes(damage(whole))
    check_frames(videos)
    assert index.read_bytes() == whole


@pytest.mark.parametrize("span", [-2, -42], ids=["a size", "a frame"])
def test_a_wrong_span_is_an_error_that_names_the_index(videos, cache, span):
    NUMPY.load(videos, transform=WINDOWS)
    index, _ = cache.glob("*.index")
    next(cache.glob("*.joined")).unlink()
    whole, at = index.read_bytes(), 12 * span
    index.write_bytes(whole[:at] + whole[at - 12 : at] + whole[at + 12 :])  # Its neighbour's.
    with pytest.raises(OSError, match=f"delete .*{index.name}"):
        split = open_split(videos, "train", None, None)
        leaves = list(walk(split.features))
        opened = Index(split, index_of(split, range(4), leaves), leaves)
        opened.read_places(opened.columns(range(4), places=True)[0].values.read())


def test_a_damaged_frame_is_an_error_before_and_after_indexing(build, cache):
    builder = build(FRAMES, VIDEOS[:2])
    dataset = NUMPY.load(builder, batch_size=8, transform=WINDOWS)
    (path,) = data_files(builder)
    flip_a_byte(path, path.stat().st_size * 3 // 4 + 1000)
    with pytest.raises(OSError, match=f"{path.name} is damaged"):
        list(dataset)
    shutil.rmtree(cache)
    with pytest.raises(OSError, match=f"{path.name} is damaged"):
        NUMPY.load(builder, transform=WINDOWS)
