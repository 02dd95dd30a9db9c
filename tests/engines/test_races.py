"""No example is lost or replayed if epochs are set or files vanish at a bad time."""

import concurrent.futures
import itertools
import multiprocessing
import os
import pickle
import re
import shutil
import signal
import tempfile
import threading
import time

import numpy as np
import pytest
from helpers import ids, long, refusal, slow

import tfds_seqfeat as sf

torch = pytest.importorskip("torch")
DataLoader = torch.utils.data.DataLoader


EVERY = list(range(200))


@pytest.fixture(scope="module")
def numbers(build):
    return build({"id": np.int64}, [{"id": n} for n in EVERY], shards=4)


def load(source, **arguments):
    usual = {"split": "train", "batch_size": 4, "shuffle": True, "seed": 0}
    return sf.load_numpy(source, **{**usual, **arguments})


def epoch(source, number):
    return ids(load(source, first_epoch=number))


def second_is_late(worker):
    time.sleep(0.3 * worker)


@pytest.mark.slow
@pytest.mark.parametrize("persistent", [slow(False), True])
def test_set_epoch_does_not_come_between_starting_workers(numbers, persistent):
    dataset = load(numbers)
    options = {"worker_init_fn": second_is_late, "persistent_workers": persistent}
    loader = DataLoader(dataset, None, num_workers=2, **options)
    batches = iter(loader)
    time.sleep(0.1)
    dataset.set_epoch(5)
    assert ids(batches) == epoch(numbers, 0)
    assert ids(loader) == epoch(numbers, 5)
    for number in range(10):
        batches = iter(loader) if persistent else iter(DataLoader(dataset, None, num_workers=2))
        dataset.set_epoch(7 * number)
        assert sorted(ids(batches)) == EVERY


def test_two_loaders_with_one_seed_keep_their_workers_apart(numbers):
    dataset = load(numbers)

    def started():
        options = {"worker_init_fn": second_is_late, "generator": torch.Generator().manual_seed(1)}
        batches = iter(DataLoader(dataset, None, num_workers=2, **options))
        return itertools.chain([next(batches)], batches)

    first, second = started(), started()
    assert (ids(first), ids(second)) == (epoch(numbers, 0), epoch(numbers, 1))


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    multiprocessing.util.get_temp_dir()  # PyTorch's own files stay where they were.
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.parametrize("start", [None, "fork", long("spawn")])
def test_cleaning_the_temporary_folder_replays_nothing(numbers, temporary, start):
    options = {"num_workers": 2, "multiprocessing_context": start} if start else {}
    loader = DataLoader(load(numbers), None, **options)
    for number in range(2):
        assert ids(loader) == epoch(numbers, number)
        shutil.rmtree(temporary)
        temporary.mkdir()


def test_a_temporary_folder_that_takes_no_file_loses_nothing(numbers, temporary):
    temporary.rmdir()
    temporary.touch()
    dataset = load(numbers)
    assert ids(dataset) == epoch(numbers, 0)
    assert "TMPDIR" in refusal(DataLoader(dataset, None, num_workers=2), OSError)
    assert ids(dataset) == epoch(numbers, 1)
    assert ids(dataset.to_torch(2)) == epoch(numbers, 0)


def test_copies_that_threads_pickle_at_once_count_epochs_together(numbers):
    """Grain's `mp_prefetch` pickles so. Each pickle names the file in which its copy will count."""
    for _ in range(20):
        dataset, gate = load(numbers), threading.Barrier(4)

        def counting_file(_, dataset=dataset, gate=gate):
            gate.wait()
            return re.search(rb"tfds_seqfeat_\w{8}", pickle.dumps(dataset))[0]

        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            assert len(set(pool.map(counting_file, range(4)))) == 1


@pytest.mark.parametrize(("before", "after"), [(2, 5), (5, 2)])
def test_a_state_runs_to_the_new_number_of_epochs(numbers, before, after):
    iterator, resumed = iter(load(numbers, epochs=before)), iter(load(numbers, epochs=after))
    done = ids(itertools.islice(iterator, 60))
    resumed.set_state(iterator.get_state())
    assert done + ids(resumed) == ids(load(numbers, epochs=after))


def test_trainers_that_count_from_zero_start_at_first_epoch(numbers):
    dataset = load(numbers, first_epoch=3)
    for number in range(5):
        dataset.map(dict).set_epoch(number)
        assert ids(dataset) == epoch(numbers, 3 + number)


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record", "parquet"])
def test_files_that_are_rewritten_in_mid_epoch_are_an_error(build, file_format):
    old, new = (
        build({"id": np.int64}, [{"id": n} for n in order], shards=2, file_format=file_format)
        for order in (range(100), range(99, -1, -1))
    )
    iterator = iter(load(old, workers=0))
    next(iterator)
    for path in new.data_path.glob("*-of-*"):
        shutil.copyfile(path, old.data_path / path.name)
    with pytest.raises(OSError, match="was replaced while it was being read"):
        list(iterator)


def test_a_started_iterator_is_an_error_in_a_forked_child(numbers):
    iterator = iter(load(numbers, workers=2))
    first = next(iterator)

    def child():
        signal.alarm(20)
        with pytest.raises(RuntimeError, match="before the process forked"):
            next(iterator)
        iterator.close()
        os._exit(7)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 7
    assert ids([first, *iterator]) == epoch(numbers, 0)
