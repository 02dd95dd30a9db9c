"""What is read from a store, and how much of it is fetched."""

import io
import pathlib

import numpy as np
import PIL.Image
import pytest
from helpers import ids, slow
from remote_data import (
    EXAMPLES,
    NUMPY,
    assert_batches,
    data_requests,
    on,
    on_every_store,
    on_object_stores,
)

import tfds_seqfeat as sf
from tfds_seqfeat.storage import remote_file, stores
from tfds_seqfeat.tools.cli.main import main


@on_object_stores
@pytest.mark.parametrize(
    "options",
    [
        slow({}),
        {"shuffle": True, "seed": 0, "epochs": 2},
        slow({"shuffle": True, "seed": 0, "batching": sf.Batching(buckets=3)}),
        slow({"shuffle": True, "seed": 0, "transform": [sf.Clip(1, start="random")], "workers": 0}),
    ],
    ids=["in order", "shuffled twice", "buckets", "clips"],
)
def test_the_data_is_served_once_in_few_requests(server, large, options):
    found = NUMPY(large.url, batch_size=16, **options)
    assert large.bytes <= server.sent <= 1.02 * large.bytes
    assert len(data_requests(server)) <= 8
    assert len(server.requests) <= 12
    assert_batches(found, NUMPY(large.local, batch_size=16, **options))


@on_object_stores
@pytest.mark.parametrize(
    ("options", "share"),
    [({"split": "train[:10%]"}, 0.3), ({"shard": (1, 2), "shuffle": True, "seed": 1}, 0.52)],
    ids=["slice", "shard"],
)
def test_a_part_does_not_fetch_the_whole(server, large, options, share):
    found = NUMPY(large.url, batch_size=16, **options)
    assert server.sent <= share * large.bytes
    assert_batches(found, NUMPY(large.local, batch_size=16, **options))


@on("hf")
def test_the_hub_serves_the_data_once(server, large):
    options = {"batch_size": 16, "shuffle": True, "seed": 0}
    found = NUMPY(large.url, **options)
    assert large.bytes <= server.sent <= 1.02 * large.bytes
    assert len(data_requests(server)) <= 8
    assert_batches(found, NUMPY(large.local, **options))


def test_windows(server, large):
    options = {"batch_size": 64, "transform": [sf.Windows("frames", [-1, 0])]}
    found = NUMPY(large.url, shuffle=True, seed=0, **options)
    assert server.sent <= 1.02 * large.bytes
    pairs = [pair for x in found for pair in zip(x["id"], x["window_index"], strict=True)]
    assert sorted(pairs) == [(n, t) for n in range(EXAMPLES) for t in range(1 + n % 4)] != pairs
    options["split"] = "train[45%:55%]"
    assert_batches(NUMPY(large.url, **options), NUMPY(large.local, **options))


def test_tools_and_commands(server, large, tmp_path, capsys):
    place = {"data_dir": large.data_dir}
    report = sf.inspect("sample", progress=False, **place).to_json()
    assert report == sf.inspect(large.local, progress=False).to_json()
    picture = sf.show(large.local)
    assert sf.show("sample", **place).tobytes() == picture.tobytes()
    found = sf.statistics("sample", split="train", fields="id", **place)["id"]
    assert (found["count"], found["mean"]) == (EXAMPLES, pytest.approx((EXAMPLES - 1) / 2))
    assert main(["inspect", "sample", "--data-dir", large.data_dir, "--json"]) == 0
    assert capsys.readouterr().out.strip() == report
    assert main(["show", large.url, "-o", str(tmp_path / "batch.png")]) == 0
    assert PIL.Image.open(tmp_path / "batch.png").tobytes() == picture.tobytes()
    assert server.sent <= 1.02 * large.bytes


@on_every_store
def test_a_state_resumes_on_the_store(server, small):
    options = {"batch_size": 8, "shuffle": True, "seed": 0}
    local, remote = (iter(NUMPY.load(source, **options)) for source in (small.local, small.url))
    next(local)
    remote.set_state(local.get_state())
    assert_batches(list(remote), list(local))


def test_a_state_is_refused_where_the_store_has_another_order(build):
    steps = {"steps": sf.Sequence(np.int32)}
    builder = build(steps, [{"steps": [n, n]} for n in range(34)], shards=17)
    for options in ({"shuffle": True}, {"transform": sf.Windows("steps")}):
        local, remote = (
            iter(NUMPY.load(f"{scheme}{builder.data_dir}", **options)) for scheme in ("", "file://")
        )
        with pytest.raises(ValueError, match="not of this pipeline"):
            remote.set_state(local.get_state())


@on_object_stores
def test_the_survey_is_kept_also_in_a_cache_on_the_store(server, small, tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_SEQFEAT_CACHE", f"{server.root}/cache")
    for home, requests in [("first", len(small.files)), ("second", 0)]:
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / home))
        server.reset()
        assert len(NUMPY.load(small.url, batch_size=4, batching=sf.Batching(buckets=3)))
        assert len(data_requests(server)) == requests


@on_object_stores
def test_show_writes_its_picture_to_the_store(server, small):
    assert main(["show", small.url, "-o", f"{server.root}/batch.png"]) == 0
    written = PIL.Image.open(io.BytesIO(stores.read_whole(f"{server.root}/batch.png")))
    assert written.tobytes() == sf.show(small.local).tobytes()


def pieces(folder):
    return list(pathlib.Path(folder).glob("*.piece"))


def test_a_small_disk_is_kept_to_and_costs_a_bounded_excess(server, small, tmp_path, monkeypatch):
    monkeypatch.setattr(remote_file, "_OBJECT_PIECES", (small.bytes // 12,) * 2)
    monkeypatch.setenv("TFDS_SEQFEAT_DOWNLOADS", str(tmp_path))
    monkeypatch.setenv("TFDS_SEQFEAT_DOWNLOAD_BYTES", str(small.bytes // 6))
    (tmp_path / "notes.tmp").write_bytes(b"mine")
    options = {"batch_size": 2, "shuffle": True, "seed": 0, "workers": 0}
    dataset = NUMPY.load(small.url, **options)
    server.reset()
    with pytest.warns(UserWarning, match="TFDS_SEQFEAT_DOWNLOAD_BYTES"):
        assert_batches(list(dataset), NUMPY(small.local, **options))
    assert server.sent <= 3 * small.bytes
    assert 0 < sum(path.stat().st_size for path in pieces(tmp_path)) <= small.bytes // 6
    assert (tmp_path / "notes.tmp").exists()


def test_requests_overlap_and_fetch_little_extra(server, large, monkeypatch):
    monkeypatch.setattr(remote_file, "_OBJECT_PIECES", (256 << 10,) * 2)
    dataset = NUMPY.load(large.url, split="train[:25%]", batch_size=4, workers=0)
    server.overlapped, server.latency = False, 0.02
    assert ids(dataset) == list(range(100))
    assert server.sent <= 1.25 * large.bytes / 4
    assert server.overlapped == (large.local.info.file_format.value == "tfrecord")


def test_without_a_disk_the_pieces_are_kept_in_memory(server, small, tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_SEQFEAT_DOWNLOAD_BYTES", "0")
    assert ids(NUMPY(small.url, batch_size=4)) == list(range(60))
    assert len(data_requests(server)) == len(small.files)
    assert not pieces(tmp_path / "cache" / "downloads")
    monkeypatch.setenv("TFDS_SEQFEAT_DOWNLOAD_BYTES", "1 GB")
    with pytest.raises(ValueError, match="must be a number of bytes"):
        NUMPY(small.url)


def test_a_cut_download_and_a_cache_that_cannot_be_written(server, small, tmp_path, monkeypatch):
    NUMPY(small.url, batch_size=8)
    pieces(tmp_path / "cache" / "downloads")[0].write_bytes(b"cut")
    for cache, requests in [("cache", 1), ("file/cache", len(small.files))]:
        (tmp_path / "file").touch()
        monkeypatch.setenv("TFDS_SEQFEAT_CACHE", str(tmp_path / cache))
        server.reset()
        assert ids(NUMPY(small.url, batch_size=8)) == list(range(60))
        assert len(data_requests(server)) == requests
