"""How `load_numpy` calls users' functions: one at a time, and known by their results."""

import itertools
import threading
import time

import numpy as np
import pytest
from helpers import ids

import tfds_seqfeat as sf

EVERY = list(range(200))


@pytest.fixture(scope="module")
def numbers(build):
    return build({"id": np.int64}, [{"id": n} for n in EVERY], shards=4)


def load(source, transform, **arguments):
    usual = {"split": "train", "batch_size": 4, "workers": 4}
    return sf.load_numpy(source, transform=transform, **{**usual, **arguments})


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("batch_size", [4, None])
def test_a_function_may_seed_a_library_to_draw_twice_alike(numbers, library, batch_size):
    module = pytest.importorskip(library)
    seed = np.random.seed if library == "numpy" else module.manual_seed
    draw = np.random.random if library == "numpy" else lambda: float(module.rand(()))

    def twice(example):
        draws = []
        for _ in range(2):
            seed(int(example["id"]))
            time.sleep(0.0002)
            draws.append(draw())
        return {"same": draws[0] == draws[1]}

    assert all(np.all(batch["same"]) for batch in load(numbers, twice, batch_size=batch_size))


@pytest.mark.parametrize("batch_size", [4, None])
def test_a_function_may_reuse_its_arrays(numbers, batch_size):
    buffer = np.zeros(3, np.int64)

    def reusing(example):
        buffer[:] = example["id"]
        return {"rows": buffer[1:], "lists": [buffer]}

    found = list(load(numbers, reusing, batch_size=batch_size))
    assert np.vstack([batch["rows"] for batch in found])[:, 0].tolist() == EVERY
    lists = [getattr(batch["lists"], "values", batch["lists"]) for batch in found]
    assert np.reshape(lists, (200, 3))[:, 0].tolist() == EVERY


@pytest.mark.parametrize("kind", [sf.Map, sf.Filter])
@pytest.mark.parametrize("concurrent", [False, True])
def test_calls_overlap_only_if_they_may(numbers, kind, concurrent):
    inside, overlaps = threading.Semaphore(), []

    def function(example):
        is_alone = inside.acquire(blocking=False)
        overlaps.append(not is_alone)
        time.sleep(0.001)
        if is_alone:
            inside.release()
        return example if kind is sf.Map else True

    assert ids(load(numbers, kind(function, concurrent=concurrent))) == EVERY
    assert any(overlaps) == concurrent


def test_a_function_may_read_from_a_running_dataset_that_has_functions(numbers):
    side = iter(load(numbers, dict, epochs=None, batch_size=1))
    next(side)
    found = load(numbers, lambda example: {**example, "other": next(side)["id"][0]})
    others = [number for batch in found for number in batch["other"].tolist()]
    assert sorted(others) == EVERY


def test_a_forked_worker_does_not_wait_for_its_parents_call(numbers):
    pytest.importorskip("torch")
    has_entered, may_leave = threading.Event(), threading.Event()

    def waits(example):
        if threading.current_thread() is not threading.main_thread():
            has_entered.set()
            may_leave.wait()
        return example

    loader, blocked = load(numbers, dict).to_torch(1, timeout=30), iter(load(numbers, waits))
    thread = threading.Thread(target=next, args=[blocked])
    thread.start()
    has_entered.wait()
    try:
        assert ids(loader) == EVERY
    finally:
        may_leave.set()
        thread.join()


def resumed(source, before, after):
    iterator, other = iter(load(source, before)), iter(load(source, after))
    done = ids(itertools.islice(iterator, 3))
    other.set_state(iterator.get_state())
    return done + ids(other)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (sf.Filter(lambda x: x["id"] % 2 == 0), sf.Filter(lambda x: x["id"] % 3 == 0)),
        (lambda x: {"id": x["id"]}, lambda x: {"id": x["id"] + 1}),
    ],
    ids=["filter", "map"],
)
def test_the_state_of_another_function_is_refused(numbers, before, after):
    with pytest.raises(ValueError, match="gives other results"):
        resumed(numbers, before, after)


def test_functions_are_told_apart_by_their_results_and_not_their_code(numbers):
    def multiples_of(factor):
        return sf.Filter(lambda x: x["id"] % factor == 0)

    assert resumed(numbers, multiples_of(2), sf.Filter(lambda x: not x["id"] & 1)) == EVERY[::2]
    with pytest.raises(ValueError, match="gives other results"):
        resumed(numbers, multiples_of(2), multiples_of(3))


def test_a_function_that_is_itself_random_still_resumes(numbers):
    def noisy(example):
        return {**example, "noise": np.random.random()}

    assert resumed(numbers, noisy, noisy) == EVERY
