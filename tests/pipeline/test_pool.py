"""The pool that shuffles windows where there is no index: how it grows, and what bounds it."""

import collections
import errno
import gc
import itertools
import json
import os
import pathlib
import shutil
import sys
import tempfile

import numpy as np
import pytest
import tensorflow as tf
from helpers import Reader, assert_same, to_numpy
from tensorflow.python.distribute import input_ops

import tfds_seqfeat as sf
from tfds_seqfeat.pipeline.expansion import generation, pool
from tfds_seqfeat.storage import block_file, disks

NUMPY, TF = Reader("numpy"), Reader("tf")
EPISODES, STEPS, STEP_BYTES = 64, 24, 400
EVERY = [(n, t) for n in range(EPISODES) for t in range(STEPS)]
EPISODE_BYTES = STEPS * STEP_BYTES
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


@pytest.fixture(scope="module")
def episodes(build):
    """Step t of episode n holds bytes that are all n + t."""
    state = sf.Sequence(sf.Tensor(shape=(STEP_BYTES,), dtype=np.uint8))
    steps = np.arange(STEPS, dtype=np.uint8)[:, None].repeat(STEP_BYTES, 1)
    written = [{"id": n, "steps": steps + n} for n in range(EPISODES)]
    return build({"id": np.int64, "steps": state}, written, shards=4)


@pytest.fixture
def small_start(monkeypatch):
    monkeypatch.setattr(pool, "_MOST_AT_FIRST", 4)


def unchanged(episode, _):
    return episode


def options(function=unchanged, **arguments):
    """A function that may draw takes a source off the index."""
    steps = [sf.Map(function, decode=False, random=True), sf.Windows("steps")]
    return {"batch_size": 24, "transform": steps, "shuffle": True, "seed": 0, **arguments}


def names(batches):
    found = []
    for batch in map(to_numpy, batches):
        assert (batch["steps"] == (batch["id"] + batch["window_index"])[:, None]).all()
        found += zip(batch["id"].tolist(), batch["window_index"].tolist(), strict=True)
    return found


def generations(samples):
    """Gives the number of episodes in each stretch that ends with no episode half given."""
    sizes, given = [], collections.Counter()
    for episode, _ in samples:
        given[episode] += 1
        if given.total() == len(given) * STEPS:
            sizes.append(len(given))
            given.clear()
    return sizes


def open_files(folder):
    """Gives the bytes of each file in a folder that this process has open, with a name or not."""
    sizes = {}
    for link in pathlib.Path("/proc/self/fd").iterdir():
        if link.exists() and os.readlink(link).startswith(f"{folder}/"):
            sizes[link.stat().st_ino] = link.stat().st_size
    return list(sizes.values())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(disks, "temporary_folder", lambda: str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("epochs", [2, None])
def test_generations_double_and_later_epochs_start_full(episodes, small_start, epochs):
    found = names(itertools.islice(NUMPY.load(episodes, **options(epochs=epochs)), 2 * EPISODES))
    assert generations(found) == [4, 8, 16, 36, 64]
    assert sorted(found[: len(EVERY)]) == sorted(found[len(EVERY) :]) == EVERY
    batches = np.reshape(found[len(EVERY) :], (-1, 24, 2))[..., 0]
    uniform = EPISODES * (1 - (1 - 1 / EPISODES) ** 24)
    assert np.mean([len(set(batch)) for batch in batches.tolist()]) > 0.97 * uniform


def test_the_order_depends_on_no_thread_and_on_no_sorting_in_parts(
    episodes, small_start, monkeypatch
):
    expected = names(NUMPY.load(episodes, **options(workers=0)))
    monkeypatch.setattr(generation, "_SORTED_AT_ONCE", 50)
    monkeypatch.setattr(generation, "_RANKED_AT_ONCE", 37)
    monkeypatch.setattr(pool, "_SECONDS_AT_ONCE", 0)
    iterator = iter(NUMPY.load(episodes, **options(workers=3)))
    head = names(itertools.islice(iterator, 40))
    iterator.set_state(iterator.get_state())
    assert head + names(iterator) == expected


def test_a_short_job_reads_little_ahead(episodes, small_start):
    read = []
    arguments = options(lambda episode, _: read.append(1) or episode, workers=0, epochs=None)
    iterator = iter(NUMPY.load(episodes, **arguments))
    read.clear()
    for used, _ in enumerate(itertools.islice(iterator, 20), 1):
        assert len(read) <= 4 + 3 * used
    assert len(read) > 28  # The fourth generation is being filled while the third is used.


def inflated(episode, _):
    """One episode in four is ten times as large as its record."""
    return {**episode, "extra": [bytes(9 * EPISODE_BYTES * int(episode["id"] % 4 == 0))]}


@on_linux
@pytest.mark.parametrize("sources", [1, 2])
def test_the_bytes_bound_what_a_function_makes(episodes, folder, monkeypatch, sources):
    limit = 80 * EPISODE_BYTES
    monkeypatch.setenv("TFDS_SEQFEAT_POOL_BYTES", str(limit))
    splits = ["train"] if sources == 1 else ["train[:50%]", "train[50%:]"]
    mixture = {sf.Source(episodes, split=split): 1 for split in splits}
    batches, sizes = [], []
    for batch in NUMPY.load(mixture, **options(inflated, workers=0)):
        batches.append(batch)
        sizes.append(sum(open_files(folder)))
        assert not list(folder.iterdir())  # So nothing is left behind by a process that is killed.
    assert sorted(names(batches)) == EVERY
    assert limit / 2 < max(sizes) <= limit + sources * 2 * 10 * EPISODE_BYTES
    gc.collect()
    assert not open_files(folder)


@pytest.mark.parametrize(
    ("shuffle", "episodes_in_limit", "expected"),
    [(True, 2 * 22, [16] * 4), (20 * STEPS, 1000, [16] * 4), (20 * STEPS, 2 * 9, [8] * 8)],
)
def test_an_epoch_is_divided_evenly(episodes, monkeypatch, shuffle, episodes_in_limit, expected):
    monkeypatch.setenv("TFDS_SEQFEAT_POOL_BYTES", str(episodes_in_limit * EPISODE_BYTES))
    assert generations(names(NUMPY.load(episodes, **options(shuffle=shuffle)))) == expected


def test_a_state_is_small_and_resuming_reads_one_generation(episodes, small_start, monkeypatch):
    read = []
    arguments = options(lambda episode, _: read.append(1) or episode, workers=0, epochs=None)
    dataset = NUMPY.load(episodes, **arguments)
    iterator, states, batches = iter(dataset), [], []
    for batch in itertools.islice(iterator, 70):
        batches.append(batch)
        states.append(json.dumps(iterator.get_state()))
    assert max(map(len, states)) < 500
    for done, held in [(1, 4), (4, 4), (13, 16), (63, 36), (64, 36), (65, 64)]:
        resumed = iter(dataset)
        resumed.set_state(json.loads(states[done - 1]))
        read.clear()
        first = next(resumed)
        assert len(read) == held or done in (4, 64)  # Those end a generation.
        assert_same([first, *itertools.islice(resumed, 69 - done)], batches[done:])
    monkeypatch.setenv("TFDS_SEQFEAT_POOL_BYTES", "1000000")
    with pytest.raises(ValueError, match="not of this pipeline"):
        iter(NUMPY.load(episodes, **arguments)).set_state(json.loads(states[0]))


def test_a_large_file_gives_the_same_values(episodes, monkeypatch):
    expected = NUMPY(episodes, split="train[:8]", **options(inflated))
    monkeypatch.setattr(block_file, "_MOST_CACHED_BYTES", 0)
    monkeypatch.setattr(block_file, "_MOST_RESIDENT_BYTES", 0)
    assert_same(NUMPY(episodes, split="train[:8]", **options(inflated)), expected)


def test_unshuffled_reading_needs_no_disk(episodes, folder):
    folder.rmdir()
    assert names(NUMPY.load(episodes, **options(shuffle=False))) == EVERY


@on_linux
@pytest.mark.parametrize("workers", [0, 2])
def test_a_full_disk_is_named_and_loses_nothing(episodes, folder, small_start, workers):
    import resource

    expected = names(NUMPY.load(episodes, **options()))
    iterator, batches = iter(NUMPY.load(episodes, **options(workers=workers))), []
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20 * EPISODE_BYTES, limits[1]))
    try:
        with pytest.raises(
            OSError, match=f"written to {folder} .* lower TFDS_SEQFEAT_POOL"
        ) as caught:
            batches.extend(iterator)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG and len(batches) == 4 + 8 + 16
    assert names([*batches, *iterator]) == expected


def test_a_disk_that_will_not_do_is_warned_of_at_the_start(episodes, folder, monkeypatch):
    monkeypatch.setattr("tfds_seqfeat.pipeline.expansion.pool_file.FIRST_BYTES", 0)
    monkeypatch.setattr(disks, "is_memory", lambda _: False)
    usage = shutil.disk_usage(folder)._replace(free=EPISODE_BYTES)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.warns(UserWarning, match="has less room. Point TMPDIR"):
        next(iter(NUMPY.load(episodes, **options())))


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs a tmpfs")
def test_a_temporary_folder_in_memory_is_passed_over(tmp_path, monkeypatch):
    if disks.is_memory(str(tmp_path)):
        pytest.skip("needs a temporary folder on a disk")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert disks.temporary_folder() == str(tmp_path)
    monkeypatch.setenv("TMPDIR", "/dev/shm")
    monkeypatch.setattr(tempfile, "tempdir", "/dev/shm")
    assert disks.is_memory("/dev/shm") and not disks.is_memory(disks.temporary_folder())


def test_a_bad_limit_is_refused(episodes, monkeypatch):
    monkeypatch.setenv("TFDS_SEQFEAT_POOL_BYTES", "8 GB")
    with pytest.raises(ValueError, match="TFDS_SEQFEAT_POOL_BYTES must be a positive number"):
        NUMPY.load(episodes, **options())


def test_explain_says_how_much_a_pool_holds(episodes, monkeypatch):
    monkeypatch.setenv("TFDS_SEQFEAT_POOL_BYTES", str(2 * 21 * EPISODE_BYTES))
    on_disk = str(sf.explain(episodes, split="train", numpy=True, **options()))
    assert "on disk, which grows to 0.000202 GB at most: 20 examples at a time" in on_disk
    pure = {"transform": sf.Windows("steps"), "pure_graph": True, "split": "train"}
    assert "in memory, 10 at a time" in str(sf.explain(episodes, shuffle=10 * STEPS, **pure))
    assert "in memory, 64 at a time" in str(sf.explain(episodes, shuffle=True, **pure))


@pytest.mark.slow
def test_a_pure_graph_has_a_pool_of_its_own(episodes):
    arguments = options(shuffle=16 * STEPS, pure_graph=True)
    found = names(TF.load(episodes, **arguments))
    assert sorted(found) == EVERY and generations(found) == [16] * 4


@pytest.mark.slow
@pytest.mark.parametrize("epochs", [pytest.param(2, marks=pytest.mark.slow), None])
def test_a_graph_gives_the_same_order_and_saves_only_its_place(
    episodes, small_start, tmp_path, epochs
):
    expected = names(itertools.islice(NUMPY.load(episodes, **options(epochs=epochs)), 100))
    dataset = TF.load(episodes, **options(epochs=epochs))
    first, second = iter(dataset), iter(dataset)
    head = names(itertools.islice(first, 41))
    saved = tf.train.Checkpoint(iterator=first).write(tmp_path / "state")
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 2 * EPISODE_BYTES
    tf.train.Checkpoint(iterator=second).read(saved)
    pairs = list(itertools.islice(zip(first, second, strict=True), 59))
    for rest in zip(*pairs, strict=True):
        assert head + names(rest) == expected


@pytest.mark.slow
def test_a_graph_with_no_seed_is_shared_out_and_starts_its_second_pass_full(episodes, small_start):
    dataset = TF.load(episodes, **options(seed=None))
    assert [generations(names(dataset)) for _ in range(2)] == [[4, 8, 16, 36], [64]]
    first, second = (names(input_ops.auto_shard_dataset(dataset, 2, i)) for i in (0, 1))
    assert sorted(first + second) == EVERY and len(first) == len(second)
