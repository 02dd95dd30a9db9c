"""The index by which `load_numpy` fetches single elements of local tfrecord files."""

import io
import multiprocessing
import os
import pathlib
import shutil

import helpers
import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, image, unbatched

import tfds_seqfeat as sf
from tfds_seqfeat.features.leaves import walk
from tfds_seqfeat.storage import index_file
from tfds_seqfeat.storage.index import Index, index_of
from tfds_seqfeat.storage.parser import Parser
from tfds_seqfeat.storage.records import Records
from tfds_seqfeat.storage.splits import open_split

NUMPY = Reader("numpy")
FRAMES = {"id": np.int64, "frames": sf.Sequence(sf.Image())}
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
        before = len(list(cache.glob("*.index")))
        assert_same(NUMPY(builder, batch_size=32, transform=[windows], **arguments), expected)
        assert len(list(cache.glob("*.index"))) == before + 1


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
    index = Index(split, index_of(split, range(4), leaves))
    whole = Parser(leaves).parse(Records(split).read(examples))
    found = [column.values.read() for column in index.columns(leaves, examples, places=True)]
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


def bytes_read():
    return int(pathlib.Path("/proc/self/io").read_text().split()[1])


@pytest.mark.skipif(not pathlib.Path("/proc/self/io").exists(), reason="needs Linux's counters")
@pytest.mark.parametrize(
    "step", [sf.Clip(2, start="random"), sf.Spread(2), sf.Windows("frames", [0, 1], limit=1)]
)
def test_a_small_index_saves_reading_the_other_frames(videos, cache, monkeypatch, step):
    dataset = NUMPY.load(videos, batch_size=4, transform=[step], seed=0)
    (index,) = cache.glob("*.index")
    monkeypatch.setenv("TFDS_SEQFEAT_CACHE", str(index / "unwritable"))
    assert_same(list(dataset), NUMPY(videos, batch_size=4, transform=[step], seed=0))
    size, before = sum(path.stat().st_size for path in data_files(videos)), bytes_read()
    assert len(list(dataset)) == 1
    assert size / 25 < bytes_read() - before < size / 10
    assert index.stat().st_size < size / 100


def test_clips_of_small_records_need_no_index(clips, cache):
    assert len(NUMPY(clips, batch_size=60, transform=[sf.Clip(1)])) == 1
    assert not list(cache.glob("*.index"))


def test_it_is_built_once_for_any_fields_and_steps(videos, monkeypatch):
    check_frames(videos)
    monkeypatch.setattr(index_file, "_write", None)
    only_frames = tfds.decode.PartialDecoding({"frames"})
    assert len(NUMPY(videos, transform=[sf.Spread(3)], decoders=only_frames)) == 4


def test_it_is_never_stale(tmp_path, cache):
    for written in (VIDEOS[:2], VIDEOS[1::-1]):
        shutil.rmtree(tmp_path / "data", ignore_errors=True)
        check_frames(helpers.build(tmp_path / "data", FRAMES, written), written)
    assert len(list(cache.glob("*.index"))) == 1


def test_processes_that_start_together_build_it_once(videos, monkeypatch):
    context = multiprocessing.get_context("fork")
    builds, barrier, write = context.Value("i"), context.Barrier(3), index_file._write
    lock = index_file.filelock.FileLock

    def counted(*arguments):
        with builds.get_lock():
            builds.value += 1
        write(*arguments)

    def once_all_want_it(path):
        barrier.wait(60)
        return lock(path)

    monkeypatch.setattr(index_file, "_write", counted)
    monkeypatch.setattr(index_file.filelock, "FileLock", once_all_want_it)
    processes = [context.Process(target=check_frames, args=[videos], daemon=True) for _ in range(3)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
    assert [process.exitcode for process in processes] == [0, 0, 0] and builds.value == 1


def test_a_killed_build_leaves_nothing_in_the_way(videos, cache):
    def die_while_writing():
        def write(stream, *_):
            stream.write(bytes(100_000))
            stream.flush()
            os._exit(9)

        index_file._write = write
        check_frames(videos)

    process = multiprocessing.get_context("fork").Process(target=die_while_writing, daemon=True)
    process.start()
    process.join(60)
    assert list(cache.glob("*.draft")) and not list(cache.glob("*.index"))
    check_frames(videos)
    assert list(cache.glob("*.index")) and not list(cache.glob("*.draft"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-7],
        lambda data: data[12:],
        lambda data: data[:-9] + b"\xff" + data[-8:],
        lambda data: data[:24] + data[12:],
    ],
    ids=["empty", "no end", "no start", "a record's row", "a span twice"],
)
def test_a_damaged_index_is_built_again(videos, cache, damage):
    NUMPY.load(videos, transform=WINDOWS)
    (index,) = cache.glob("*.index")
    whole = index.read_bytes()
    index.write_bytes(damage(whole))
    check_frames(videos)
    assert index.read_bytes() == whole


def test_a_wrong_span_is_an_error_that_names_the_index(videos, cache):
    NUMPY.load(videos, transform=WINDOWS)
    (index,) = cache.glob("*.index")
    whole = index.read_bytes()
    index.write_bytes(whole[:12] + whole[24:36] + whole[24:])  # One frame's span for another's.
    with pytest.raises(OSError, match=f"delete .*{index.name}"):
        check_frames(videos)


def test_a_damaged_frame_is_an_error_before_and_after_indexing(build):
    builder = build(FRAMES, VIDEOS[:2])
    dataset = NUMPY.load(builder, batch_size=8, transform=WINDOWS)
    (path,) = data_files(builder)
    flip_a_byte(path, path.stat().st_size * 3 // 4 + 1000)
    with pytest.raises(OSError, match=f"{path.name} is damaged"):
        list(dataset)
    with pytest.raises(OSError, match=f"{path.name} is damaged"):
        NUMPY.load(builder, transform=WINDOWS)
