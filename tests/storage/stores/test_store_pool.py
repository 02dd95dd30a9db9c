"""Windows from a store: training starts early, and each byte is fetched once."""

import itertools

import pytest
from helpers import Reader, to_numpy, unbatched
from remote_data import EXAMPLES, NUMPY

import tfds_seqfeat as sf
from tfds_seqfeat.storage import remote_file

EVERY = [(n, t) for n in range(EXAMPLES) for t in range(1 + n % 4)]
PAIRS = sf.Windows("frames", [-1, 0])
ENDLESS = {"batch_size": 10, "shuffle": True, "seed": 0, "epochs": None}
WITH_FUNCTIONS = [
    sf.Filter(lambda episode: episode["id"] >= 0),
    PAIRS,
    sf.Map(lambda sample: sample, decode=False),
]
only_tfrecord = pytest.mark.parametrize("large", ["tfrecord"], indirect=True)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(remote_file, "_OBJECT_PIECES", (1 << 20,) * 2)


def names(batches):
    pairs = (zip(x["id"], x["window_index"], strict=True) for x in map(to_numpy, batches))
    return [(int(n), int(t)) for some in pairs for n, t in some]


@pytest.mark.parametrize(
    ("name", "steps", "large"),
    [
        ("numpy", [PAIRS], "parquet"),
        ("numpy", WITH_FUNCTIONS, "tfrecord"),
        pytest.param("tf", WITH_FUNCTIONS, "tfrecord", marks=pytest.mark.slow),
    ],
    ids=["plain", "functions", "graph"],
    indirect=["large"],
)
def test_an_endless_stream_starts_before_the_split_is_read(server, large, name, steps):
    batches = iter(Reader(name).load(large.url, transform=steps, **ENDLESS))
    first = next(batches)
    # The trials and the pool may each read one of four row groups. A graph reads further ahead.
    assert server.sent <= (0.8 if "parquet" in large.url or name == "tf" else 0.5) * large.bytes
    assert sorted(names([first, *itertools.islice(batches, 99)])) == EVERY
    assert server.sent <= 1.02 * large.bytes


def test_uncounted_shards_hold_whole_episodes(server, small):
    steps = [sf.Windows("frames")]
    for index in range(3):
        own = [(n, t) for n in range(20 * index, 20 * index + 20) for t in range(n * 7 % 10)]
        dataset = NUMPY.load(small.url, transform=steps, shard=(index, 3), **ENDLESS)
        found = names(itertools.islice(dataset, 18))
        assert sorted(found[:90]) == sorted(found[90:]) == own


def test_static_shapes_fit_every_uncounted_sample(server, small):
    arguments = {**ENDLESS, "batching": sf.Batching(static_shapes=True), "shard": (0, 30)}
    dataset = NUMPY.load(small.url, transform=sf.Windows("frames"), **arguments)
    batches = list(itertools.islice(dataset, 2))
    assert len({batch["frames"]["image"].values.shape for batch in batches}) == 1
    assert {x["frames"]["image"].shape[0] for x in unbatched(batches)} == {5, 6}


@only_tfrecord
def test_a_store_that_fails_while_the_pool_reads_ahead_costs_no_batch(server, large, no_waiting):
    arguments = {**ENDLESS, "transform": sf.Windows("frames"), "workers": 0}
    batches = iter(NUMPY.load(large.url, **arguments))
    found = names([next(batches)])
    server.faults = ["busy"] * 1000
    with pytest.raises(ConnectionError):
        for batch in itertools.islice(batches, 99):
            found += names([batch])
    assert len(found) > 100  # The generation at hand came first.
    server.faults = []
    found += names(itertools.islice(batches, 100 - len(found) // 10))
    assert found == names(itertools.islice(NUMPY.load(large.url, **arguments), 100))


@pytest.mark.slow
@only_tfrecord
def test_worker_processes_split_an_endless_stream_and_resume_it(server, large):
    pytest.importorskip("torch")
    first, second = (
        NUMPY.load(large.url, transform=PAIRS, **ENDLESS).to_torch(
            2, multiprocessing_context="fork"
        )
        for _ in range(2)
    )
    batches = iter(first)
    head = names(itertools.islice(batches, 30))
    second.load_state_dict(first.state_dict())
    rest = names(itertools.islice(batches, 100))
    assert names(itertools.islice(second, 20)) == rest[:200]
    assert set(head + rest) == set(EVERY) and len(set(head + rest[:400])) == 700
    assert server.sent <= 1.02 * large.bytes
