"""How indexes are built, shared between jobs, and built again."""

import contextlib
import multiprocessing
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import threading

import helpers
import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, image, unbatched

import tfds_seqfeat as sf
from tfds_seqfeat.storage import cache as cache_module
from tfds_seqfeat.storage import index_file, indexing
from tfds_seqfeat.storage.scratch import for_this_process
from tfds_seqfeat.tools.cli.main import main

NUMPY = Reader("numpy")
FRAMES = {"id": np.int64, "frames": sf.Sequence(sf.Image())}
VIDEOS = [
    {"id": n, "frames": [image(8, 8, seed=100 * n + 2 * t + 1) for t in range(5)]} for n in range(6)
]
FORK = multiprocessing.get_context("fork")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_SEQFEAT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def videos(build):
    return build(FRAMES, VIDEOS, shards=3)


@pytest.fixture
def on_two_cores(monkeypatch):
    """Has even the smallest files indexed by other processes."""
    monkeypatch.setattr(indexing, "_BYTES_A_PROCESS", 1)
    monkeypatch.setattr(indexing, "_cores", lambda: [0, 1])


def load(source):
    return NUMPY.load(source, batch_size=4, transform=[sf.Windows("frames")], workers=0)


def check(batches, written=VIDEOS):
    found = [x["frames"] for x in unbatched(list(map(helpers.to_numpy, batches)))]
    assert_same(found, [frame for video in written for frame in video["frames"]])


def data_files(builder):
    return sorted(pathlib.Path(builder.data_dir).glob("*.tfrecord*"))


def in_processes(function, count=1):
    """Gives the exit codes of daemonic processes."""
    processes = [FORK.Process(target=function, daemon=True) for _ in range(count)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
    return [process.exitcode for process in processes]


def test_it_is_built_once_for_any_fields_steps_slices_and_copies(videos, monkeypatch, tmp_path):
    check(load(videos))
    monkeypatch.setattr(index_file, "write", None)
    only_frames = tfds.decode.PartialDecoding({"frames"})
    windows = [sf.Windows("frames", [0, 1])]
    assert len(NUMPY(videos, split="train[3:]", transform=windows, decoders=only_frames)) == 15
    check(load(shutil.copytree(videos.data_dir, tmp_path / "copy" / "sample" / "1.0.0")))


def test_it_is_never_stale_even_if_size_and_time_stay(build):
    def counting(*lengths):
        return [{"x": list(range(length))} for length in lengths]

    first, second = (
        build({"x": sf.Sequence(np.int32)}, counting(*lengths))
        for lengths in [(1, 2, 3, 1), (1, 3, 2, 1)]
    )
    (path,), (other,) = data_files(first), data_files(second)
    assert [x["x"] for x in NUMPY(first, transform=[sf.Windows("x")])] == [0, 0, 1, 0, 1, 2, 0]
    before = path.stat()
    assert path.write_bytes(other.read_bytes()) == before.st_size
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [x["x"] for x in NUMPY(first, transform=[sf.Windows("x")])] == [0, 0, 1, 2, 0, 1, 0]


def test_a_job_goes_on_after_chmod_and_a_second_job(videos, monkeypatch):
    first = load(videos)
    monkeypatch.setattr(index_file, "write", None)
    for path in data_files(videos):
        path.chmod(path.stat().st_mode | 0o040)
    check(load(videos))
    check(first)


def test_a_job_goes_on_after_the_cache_is_emptied(videos, cache):
    dataset = load(videos)
    batches = iter(dataset)
    first = next(batches)
    shutil.rmtree(cache)
    check([first, *batches])
    assert not cache.exists()  # It needed no new index, but a new worker does.
    assert in_processes(lambda: check(dataset)) == [0]


def test_the_cache_may_be_emptied_while_it_is_written(videos, cache, monkeypatch):
    write, calls = index_file.write, []

    def emptying(*arguments):
        write(*arguments)
        calls.append(arguments)
        if len(calls) == 2:
            shutil.rmtree(cache)

    monkeypatch.setattr(index_file, "write", emptying)
    check(load(videos))
    assert len(list(cache.glob("*.index"))) == 3


def test_a_lost_index_is_not_replaced_by_that_of_other_data(build, cache):
    builder, other = build(FRAMES, VIDEOS[:2]), build(FRAMES, VIDEOS[2:4])
    dataset = load(builder)
    shutil.copyfile(*data_files(other), *data_files(builder))
    shutil.rmtree(cache)
    with pytest.raises(OSError, match="was replaced while it was being read"):
        list(dataset)


def test_ranks_that_start_together_share_the_files_out(videos, monkeypatch):
    builds, barrier, write = FORK.Value("i"), FORK.Barrier(3), index_file.write

    def once_all_have_a_file(*arguments):
        with builds.get_lock():
            builds.value += 1
        barrier.wait(30)
        write(*arguments)

    monkeypatch.setattr(index_file, "write", once_all_have_a_file)
    assert in_processes(lambda: check(load(videos)), 3) == [0, 0, 0] and builds.value == 3


def test_other_processes_write_the_same_index_even_for_a_daemon(videos, cache, request):
    def indexes():
        return {path.name: path.read_bytes() for path in cache.glob("*.index")}

    def index_elsewhere():
        index_file.write = None
        check(load(videos))
        with pytest.raises(ChildProcessError):  # None is left.
            os.waitpid(-1, os.WNOHANG)

    load(videos)
    expected = indexes()
    shutil.rmtree(cache)
    request.getfixturevalue("on_two_cores")
    assert in_processes(index_elsewhere) == [0]
    assert indexes() == expected and len(expected) == 3


def test_jobs_on_one_machine_share_its_cores(videos, cache, on_two_cores, monkeypatch):
    started, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(a) or start(*a, **k))
    with contextlib.ExitStack() as another_job:
        for core in (0, 1):
            another_job.enter_context(cache_module.alone(indexing.core_key(core)))
        check(load(videos))
    assert len(started) == 1


def test_indexing_goes_on_where_no_process_can_start(videos, on_two_cores, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "no python"))
    check(load(videos))


def test_damage_that_another_process_meets_is_reported(build, cache, on_two_cores):
    builder = build(FRAMES, VIDEOS, shards=3)
    path = data_files(builder)[1]
    data = bytearray(path.read_bytes())
    data[-50] ^= 1
    path.write_bytes(data)
    with pytest.raises(OSError, match=f"{path.name} is damaged"):
        load(builder)
    assert not list(cache.glob("*.draft"))


def test_a_killed_build_leaves_nothing_in_the_way(videos, cache):
    def die_while_writing():
        def write(path, *_):
            pathlib.Path(path).write_bytes(bytes(100_000))
            os._exit(9)

        index_file.write = write
        load(videos)

    assert in_processes(die_while_writing) == [9]
    assert list(cache.glob("*.draft")) and not list(cache.glob("*.index"))
    check(load(videos))
    assert list(cache.glob("*.index")) and not list(cache.glob("*.draft"))


def test_without_a_cache_workers_share_a_temporary_index(videos, cache, tmp_path):
    def shuffled():
        windows = [sf.Windows("frames")]
        return NUMPY.load(videos, batch_size=4, transform=windows, shuffle=True, seed=0, workers=0)

    def job():
        for_this_process.cache_clear()
        tempfile.tempdir = str(scratch)
        os.environ["TFDS_SEQFEAT_CACHE"] = os.path.join(data_files(videos)[0], "no folder")
        with pytest.warns(UserWarning, match="Set TFDS_SEQFEAT_CACHE"):
            dataset = shuffled()
        index_file.write = None
        worker = FORK.Process(target=lambda: assert_same(list(dataset), expected))
        worker.start()
        worker.join(30)
        assert worker.exitcode == 0 and len(list(scratch.glob("*/*.index"))) == 3
        resumed = iter(shuffled())
        resumed.set_state(state)
        assert_same(list(resumed), expected[1:])

    scratch, batches = tmp_path / "scratch", iter(shuffled())
    first, state = next(batches), batches.get_state()
    expected = [first, *batches]
    scratch.mkdir()
    process = FORK.Process(target=job)
    process.start()
    process.join(60)
    assert process.exitcode == 0 and not list(scratch.rglob("*.index"))


def test_processes_that_ask_the_cache_together_compute_once():
    calls, barrier = FORK.Value("i"), FORK.Barrier(3)

    def compute():
        with calls.get_lock():
            calls.value += 1
        with contextlib.suppress(threading.BrokenBarrierError):
            barrier.wait(0.3)  # The others would get here meanwhile.
        return np.arange(3)

    def ask():
        barrier.wait(30)
        assert cache_module.cached("numbers", compute).tolist() == [0, 1, 2]

    assert in_processes(ask, 3) == [0, 0, 0] and calls.value == 1


def test_the_command_does_a_jobs_work_ahead(videos, cache, monkeypatch, capsys):
    assert main(["index", videos.data_dir, "--statistics", "id"]) == 0
    printed = capsys.readouterr().out
    assert "sample train: 6 examples in 3 files" in printed and str(cache) in printed
    monkeypatch.setattr(index_file, "write", None)
    check(load(videos))
    monkeypatch.setattr(sys.modules[sf.statistics.__module__], "BlockReader", None)
    assert sf.statistics(videos, split="train", fields="id")["id"]["mean"] == 2.5


def test_the_command_refuses_at_once_what_would_not_help(videos, build, cache, capsys):
    other = build(FRAMES, VIDEOS[:1], file_format="array_record")
    assert main(["index", videos.data_dir, other.data_dir]) == 1
    assert "convert --file-format tfrecord" in capsys.readouterr().err and not cache.exists()
    cache.touch()
    assert main(["index", videos.data_dir]) == 1
    assert "cannot be written" in capsys.readouterr().err
