"""Iterating again gives the next epoch, and a draw hangs on the seed, epoch and example alone."""

import itertools
import pickle
import subprocess
import sys

import grain
import numpy as np
import pytest
from helpers import Reader, ids, long, to_numpy

import tfds_seqfeat as sf

FEATURES = {"id": np.int64, "time": sf.Sequence(np.int32)}
RANDOM_CLIP = sf.Clip(2, start="random")
SEEDED = {"batch_size": 4, "shuffle": True, "seed": 0, "clip": {"time": RANDOM_CLIP}}


@pytest.fixture(scope="module")
def ramps(build):
    """48 examples that count to 100, so that a clip's first value is its start."""
    return build(FEATURES, [{"id": n, "time": range(100)} for n in range(48)], shards=4)


@pytest.fixture(scope="module")
def stubs(build):
    """25 examples of one element."""
    return build(FEATURES, [{"id": 100 + n, "time": [0]} for n in range(25)])


def load(source, **arguments):
    return sf.load_numpy(source, split="train", **{**SEEDED, **arguments})


def draws(batches):
    """Each example's id and the start of its clip, in the order of one iteration."""
    return [
        (int(number), int(clip[0]))
        for batch in map(to_numpy, batches)
        for number, clip in zip(batch["id"], batch["time"].values, strict=True)
    ]


def iterations(batches, count):
    return [draws(batches) for _ in range(count)]


def assert_different_epochs(epochs):
    for epoch in epochs:
        assert sorted(number for number, _ in epoch) == list(range(48))
    for one, other in itertools.combinations(epochs, 2):
        assert [number for number, _ in one] != [number for number, _ in other]
        assert len(set(one) & set(other)) < 10


@pytest.fixture(scope="module")
def epochs(ramps):
    """The first six epochs of `load(ramps)`."""
    found = draws(load(ramps, epochs=6))
    return [found[start : start + 48] for start in range(0, len(found), 48)]


def test_iterations_differ_and_come_again_on_the_next_run(ramps, reader):
    found = iterations(reader.load(ramps, **SEEDED), 3)
    assert_different_epochs(found)
    assert iterations(reader.load(ramps, **SEEDED), 3) == found


def test_an_iteration_uses_up_all_of_its_epochs(ramps, epochs):
    assert iterations(load(ramps, epochs=2), 2) == [epochs[0] + epochs[1], epochs[2] + epochs[3]]


def test_only_an_iteration_that_yields_a_batch_counts(ramps, epochs):
    dataset = load(ramps)
    iter(dataset)
    assert draws([next(iter(dataset))]) == epochs[0][:4]
    assert draws(dataset) == epochs[1]


@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": 0},
        {"num_workers": 2, "multiprocessing_context": "fork"},
        {"num_workers": 2, "multiprocessing_context": "fork", "persistent_workers": True},
    ],
    ids=["no workers", "forked", "persistent"],
)
def test_a_data_loader_goes_through_the_epochs(ramps, epochs, options):
    torch = pytest.importorskip("torch")
    dataset = load(ramps)
    loader = torch.utils.data.DataLoader(dataset, None, **options)
    assert iterations(loader, 3) == epochs[:3]
    dataset.set_epoch(1)
    assert iterations(loader, 2) == epochs[1:3]
    assert draws(dataset) == epochs[3]


@pytest.mark.slow
@pytest.mark.parametrize("start", [long("spawn"), "forkserver"])
def test_new_interpreters_go_through_the_epochs(ramps, epochs, start):
    torch = pytest.importorskip("torch")
    dataset = load(ramps)
    loader = torch.utils.data.DataLoader(
        dataset, None, num_workers=2, multiprocessing_context=start
    )
    assert iterations(loader, 2) == epochs[:2]
    assert draws(dataset) == epochs[2]


def test_a_dataset_with_a_lambda_can_be_sent_to_a_worker(clips):
    least = 57
    dataset = sf.load_numpy(clips, split="train", transform=sf.Filter(lambda x: x["id"] >= least))
    assert [x["id"] for x in pickle.loads(pickle.dumps(dataset))] == [57, 58, 59]


@pytest.mark.slow
def test_grains_processes_go_through_the_epochs(ramps, epochs):
    dataset = load(ramps)
    prefetched = dataset.mp_prefetch(grain.MultiprocessingOptions(num_workers=2))
    assert draws(dataset) == epochs[0]
    assert iterations(prefetched, 2) == epochs[1:3]
    assert draws(dataset) == epochs[3]


@pytest.mark.slow
@pytest.mark.parametrize("processes", [0, 1])
@pytest.mark.parametrize("seed", [0, None])
def test_epochs_advance_inside_a_users_dataset(ramps, epochs, seed, processes):
    torch = pytest.importorskip("torch")

    class Wrapper(torch.utils.data.IterableDataset):
        def __init__(self):
            self.batches = load(ramps, seed=seed)

        def __iter__(self):
            yield from self.batches

    found = iterations(torch.utils.data.DataLoader(Wrapper(), None, num_workers=processes), 3)
    assert_different_epochs(found)
    if seed is not None:
        assert found == epochs[:3]


def test_set_epoch_and_first_epoch_pick_an_epoch(ramps, epochs):
    dataset = load(ramps, first_epoch=4)
    assert iterations(dataset, 2) == epochs[4:6]
    dataset.set_epoch(0)
    assert iterations(dataset, 2) == epochs[:2]


def test_first_epoch_continues_a_run(ramps, reader):
    whole = draws(reader(ramps, epochs=3, **SEEDED))
    assert draws(reader(ramps, first_epoch=1, epochs=2, **SEEDED)) == whole[48:]


def test_the_iteration_after_a_restored_one_follows_it(ramps, epochs):
    original = load(ramps)
    iterations(original, 2)
    iterator = iter(original)
    next(iterator)
    dataset = load(ramps)
    resumed = iter(dataset)
    resumed.set_state(iterator.get_state())
    assert draws(resumed) == epochs[2][4:]
    assert draws(dataset) == epochs[3]


def test_a_pickled_copy_counts_on_its_own(ramps, epochs):
    dataset = load(ramps)
    copy = pickle.loads(pickle.dumps(dataset))
    assert iterations(copy, 2) == epochs[:2]
    assert draws(dataset) == epochs[0]
    assert draws(copy) == epochs[2]


@pytest.mark.parametrize("seed", [0, None])
def test_each_look_at_an_endless_stream_differs(ramps, reader, seed):
    def looks():
        dataset = reader.load(ramps, batch_size=4, shuffle=True, seed=seed, epochs=None)
        return [tuple(ids(map(to_numpy, itertools.islice(dataset, 5)))) for _ in range(3)]

    found = looks()
    assert len(set(found)) == 3
    assert (looks() == found) == (seed is not None)


def test_shards_draw_independently(ramps, reader):
    shards = [draws(reader(ramps, shard=(index, 4), **SEEDED)) for index in range(4)]
    permutations = {tuple(np.argsort([number for number, _ in shard])) for shard in shards}
    starts = {tuple(sorted(start for _, start in shard)) for shard in shards}
    assert (len(permutations), len(starts)) == (4, 4)
    assert sorted(itertools.chain(*shards)) == sorted(draws(reader(ramps, **SEEDED)))


@pytest.mark.parametrize(
    "change",
    [{"shuffle": False}, {"batch_size": 7}, {"batching": sf.Batching(buckets=2)}],
    ids=["order", "batch size", "buckets"],
)
def test_draws_depend_on_neither_the_reader_nor_the_batches(ramps, epochs, reader, change):
    found = draws(reader(ramps, epochs=2, **{**SEEDED, **change}))
    assert [sorted(found[:48]), sorted(found[48:])] == [sorted(epochs[0]), sorted(epochs[1])]


def test_steps_draw_independently_and_alike_in_both_readers(build):
    features = {**FEATURES, "other": sf.Sequence(np.int32)}
    builder = build(
        features, [{"id": n, "time": range(100), "other": range(100)} for n in range(48)]
    )
    steps = [sf.Clip(2, start="random", fields=path) for path in ("time", "other")]

    def starts(name, seed):
        (batch,) = Reader(name)(builder, batch_size=48, transform=steps, seed=seed, first_epoch=3)
        return np.stack([batch[path].values[:, 0] for path in ("time", "other")])

    found = starts("numpy", 7)
    np.testing.assert_array_equal(starts("tf", 7), found)
    assert np.sum(found[0] == found[1]) < 10
    assert np.sum(starts("numpy", 8) == found) < 10


@pytest.mark.parametrize(
    "arguments",
    [{}, {"shuffle": True}, {"batching": sf.Batching(buckets=2)}, {"transform": lambda x: x}],
    ids=["plain", "shuffled", "buckets", "function"],
)
def test_endless_batches_span_epochs(stubs, reader, arguments):
    stream = reader.iterate(stubs, batch_size=256, epochs=None, **arguments)
    batches = list(itertools.islice(stream, 2))
    assert [len(batch["id"]) for batch in batches] == [256, 256]
    assert set(np.bincount(ids(batches))[100:]) == {20, 21}


def test_len_is_the_number_of_batches_where_that_is_known(ramps):
    for arguments in ({"batch_size": 7, "epochs": 2}, {"shard": (1, 5)}):
        dataset = load(ramps, **arguments)
        assert len(dataset) == sum(1 for _ in dataset)
    for arguments in ({"epochs": None}, {"transform": sf.Filter(lambda x: x["id"] % 2 == 0)}):
        dataset = load(ramps, **arguments)
        with pytest.raises(TypeError):
            len(dataset)


@pytest.mark.parametrize("option", ["max_length", "sf.Filter"])
@pytest.mark.parametrize("stream", ["finite", "endless", "endless mixture"])
def test_dropping_everything_is_refused(ramps, stubs, reader, stream, option):
    """Either option keeps all of `stubs` and nothing of `ramps`."""
    if option == "max_length":
        arguments = {"batching": sf.Batching(max_length=50)}
    else:
        arguments = {"transform": sf.Filter(lambda example: example["id"] >= 100)}
    source = {ramps: 1, stubs: 1} if stream == "endless mixture" else ramps
    with pytest.raises(ValueError, match=option):
        reader.load(source, batch_size=4, epochs=1 if stream == "finite" else None, **arguments)


@pytest.mark.slow
def test_ctrl_c_ends_a_process_that_waits_for_a_batch(build):
    """One example in 200 is short enough, so the first batch is hours away."""
    written = [{"id": n, "time": [0] * (9 if n else 1)} for n in range(200)]
    folders = [build(FEATURES, written).data_dir for _ in range(2)]
    code = """if True:
        import os, signal, sys, threading, tfds_seqfeat as sf
        signal.signal(signal.SIGINT, signal.default_int_handler)
        dataset = sf.load_numpy(
            dict.fromkeys(sys.argv[1:], 1), split="train", epochs=None, workers=2,
            batch_size=10_000_000, batching=sf.Batching(max_length=5),
        )
        batches = iter(dataset)
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        next(batches)
        """
    # The timeout only keeps a process that hangs from hanging the tests too.
    result = subprocess.run(
        [sys.executable, "-c", code, *folders], capture_output=True, text=True, timeout=60
    )
    assert result.returncode != 0
    assert "KeyboardInterrupt" in result.stderr


def test_an_unseeded_run_goes_on_alike_after_the_restored_epoch(clips):
    first, second = (sf.load_numpy(clips, split="train", batch_size=20, shuffle=True) for _ in "ab")
    original, resumed = iter(first), iter(second)
    next(original)
    resumed.set_state(original.get_state())
    assert ids(resumed) + ids(second) == ids(original) + ids(first)
