"""Steps before `sf.Windows` run once for each episode, and leave the source on the index."""

import collections
import functools
import gc
import itertools
import json
import os
import pickle
import random
import sys
import tempfile

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, image, long, run_python, to_numpy, unbatched

import tfds_seqfeat as sf
from tfds_seqfeat.pipeline.trials import spread_over
from tfds_seqfeat.storage import disks
from tfds_seqfeat.storage.index import Index

NUMPY, TF = Reader("numpy"), Reader("tf")
LENGTHS = [6, 0, 9, 3, 12, 1, 7, 10, 5, 8, 2, 11]
STEP = {
    "fixed": tfds.features.Image(shape=(6, 8, 3)),
    "varying": sf.Image(),
    "depth": sf.Image(shape=(None, None, 1), dtype=np.float32),
    "time": np.int32,
    "moves": np.bool_,
}
PAIRS = sf.Windows("steps", [-1, 0])


def step(n, t):
    seed = 2 * (20 * n + t) + 1
    return {
        "fixed": image(6, 8, seed=seed),
        "varying": image(4 + t % 3, 4 + n, seed=seed),
        "depth": image(3, 2 + t, 1, np.float32, seed),
        "time": t,
        "moves": (n + t) % 3 > 0,
    }


@pytest.fixture(scope="module")
def episodes(build):
    written = [
        {"id": n, "steps": [step(n, t) for t in range(length)]} for n, length in enumerate(LENGTHS)
    ]
    return build({"id": np.int64, "steps": tfds.features.Dataset(STEP)}, written, shards=3)


@pytest.fixture
def frames_read(monkeypatch):
    """Lists the images that are read through the index."""
    found, read = [], Index.read_places

    def counted(self, places):
        strings = read(self, places)
        found.extend(x for x in strings if x.startswith((b"\x89PNG", b"\x93SF")))
        return strings

    monkeypatch.setattr(Index, "read_places", counted)
    return found


def is_kept(episode):
    return episode["id"] % 4 != 2


def relabel(episode):
    """Drops the last step, and gives each other one the next step's time."""
    steps = episode["steps"]
    images = {name: steps[name][:-1] for name in ("fixed", "varying", "depth")}
    numbers = {"next": steps["time"].values[1:], "width": steps["varying"].sizes[:-1, 1]}
    return {"id": episode["id"], "steps": {**images, **numbers}}


RELABELLING = [sf.Filter(is_kept), sf.Map(relabel, decode=False)]
EVERY = [(n, t) for n, length in enumerate(LENGTHS) if n % 4 != 2 for t in range(length - 1)]


def names(batches):
    pairs = (zip(x["id"], x["window_index"], strict=True) for x in map(to_numpy, batches))
    return [(int(n), int(t)) for n, t in itertools.chain(*pairs)]


def load(reader, source, steps=(*RELABELLING, PAIRS), **arguments):
    return reader.load(source, transform=list(steps), **{"batch_size": 4, **arguments})


def test_samples_equal_plain_indexing_and_are_counted(episodes, reader):
    def relabelled(n, t):
        images = {name: step(n, t)[name] for name in ("fixed", "varying", "depth")}
        return {**images, "next": t + 1, "width": 4 + n}

    dataset = load(reader, episodes, shuffle=True, seed=0)
    batches = list(map(to_numpy, dataset))
    assert len(dataset) == len(batches) and sorted(names(batches)) == EVERY != names(batches)
    for x in unbatched(batches):
        pair = [relabelled(x["id"], max(x["window_index"] + n, 0)) for n in (-1, 0)]
        assert_same(x["steps"], {key: [each[key] for each in pair] for key in pair[0]})


def test_the_shuffle_is_uniform(episodes, reader):
    steps = [*RELABELLING, PAIRS, sf.Map(lambda x: {**x, "steps": 0}, decode=False)]
    found = names(
        load(reader, episodes, steps, batch_size=len(EVERY), shuffle=8, epochs=40, seed=1)
    )
    places = np.reshape([EVERY.index(name) for name in found], (40, -1)).argsort(1)
    assert abs(np.abs(np.diff(places)).mean() - (len(EVERY) + 1) / 3) < 1
    assert np.abs(places.mean(0) - (len(EVERY) - 1) / 2).max() < 9


def test_shards_are_equal_and_a_state_resumes_exactly(episodes):
    shards = [names(load(NUMPY, episodes, shuffle=True, shard=(n, 4))) for n in range(4)]
    assert sorted(itertools.chain(*shards)) == EVERY and np.ptp(list(map(len, shards))) <= 1
    first = iter(load(NUMPY, episodes, shuffle=True, epochs=None))
    next(first)
    state = json.loads(json.dumps(first.get_state()))
    second = iter(load(NUMPY, episodes, shuffle=True, epochs=None))
    second.set_state(state)
    assert_same(list(itertools.islice(second, 15)), list(itertools.islice(first, 15)))


@pytest.mark.parametrize("start", ["fork", long("spawn")])
def test_workers_and_later_epochs_call_no_function(episodes, tmp_path, start):
    pytest.importorskip("torch")
    log = tmp_path / "calls"
    dataset = load(NUMPY, episodes, [sf.Filter(Logged(log)), *RELABELLING, PAIRS], epochs=2)
    # A few trials come first, and then one pass.
    assert log.read_text().split()[-12:] == list(map(str, range(12)))
    log.unlink()
    assert sorted(names(dataset.to_torch(2, multiprocessing_context=start))) == sorted(EVERY * 2)
    assert not log.exists()


class Logged:
    def __init__(self, path):
        self.path = path

    def __call__(self, episode):
        with self.path.open("a") as stream:
            print(episode["id"], file=stream)
        return True


def test_only_frames_that_reach_the_batch_are_read(episodes, reader, frames_read):
    steps = [
        *RELABELLING,
        sf.Windows("steps"),
        sf.CenterCrop((2, 2), fields=["steps/fixed", "steps/varying"]),
        sf.Filter(lambda x: x["window_index"] == 1),
        sf.Map(lambda x: {"id": x["id"], "image": x["steps"]["varying"]}, decode=False),
    ]
    dataset = load(reader, episodes, steps, roles={"steps/depth": "data"})
    frames_read.clear()
    found = unbatched(map(to_numpy, dataset))
    assert len(frames_read) == len(found) == sum(t == 1 for _, t in EVERY)
    for x in found:
        left = round((2 + x["id"]) / 2)
        assert_same(x["image"], step(x["id"], 1)["varying"][2:4, left : left + 2])


def test_the_call_reads_no_frame(episodes, frames_read):
    load(NUMPY, episodes, batching=sf.Batching(buckets=2))
    assert not frames_read


def test_a_later_function_that_decodes_gets_pixels(episodes, reader):
    def second(x):
        return {"id": x["id"], "window_index": x["window_index"], "image": x["steps"]["fixed"][1]}

    steps = [*RELABELLING, PAIRS, sf.Filter(lambda x: x["id"] == 3), sf.Map(second)]
    (batch,) = map(to_numpy, load(reader, episodes, steps))
    assert_same(batch["image"], np.stack([step(3, t)["fixed"] for t in (0, 1)]))


def shuffling(source, before, **arguments):
    plan = sf.explain(source, split="train", shuffle=True, transform=[*before, PAIRS], **arguments)
    return next(line for line in str(plan).splitlines() if "shuffled" in line)


def test_what_draws_decodes_or_varies_goes_to_the_pool(episodes):
    def noisy(episode):  # Only the last of many numbers varies.
        return {**episode, "noise": np.append(np.zeros(999), random.random())}

    def either(episode):
        return tf.random.uniform([]) < 0.5

    assert "uniformly" in shuffling(episodes, RELABELLING, numpy=True)
    assert "uniformly" in shuffling(episodes, [sf.Resize((4, 4), fields="steps/fixed")])
    for before in [
        sf.Map(noisy, decode=False),
        sf.Map(lambda x: x),
        sf.Map(lambda x, rng: x, decode=False, random=True),
    ]:
        assert "pool" in shuffling(episodes, [sf.Filter(is_kept), before], numpy=True)
    assert "pool" in shuffling(episodes, [sf.Filter(either)])
    assert "pool" in shuffling(episodes, [], pure_graph=True)


def test_a_draw_that_rarely_matters_is_not_frozen(episodes):
    def seeded(episode):
        np.random.seed(int(episode["id"]))
        return np.random.random() < 2

    for draw in (random.random, np.random.random):
        rare = sf.Filter(lambda episode, draw=draw: draw() > 1e-9)
        assert "pool" in shuffling(episodes, [rare], numpy=True)
    assert "pool" in shuffling(episodes, [sf.Filter(lambda _: tf.random.uniform([]) > 1e-9)])
    assert "uniformly" in shuffling(episodes, [sf.Filter(seeded)], numpy=True)


OWN, OLD, PYTHONS = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
DRAWS = {
    "a Generator": lambda: OWN.random(),
    "a RandomState": lambda: OLD.uniform(0, 1),
    "a Random": lambda: PYTHONS.uniform(0, 1),
    "a method that is kept": OWN.random,
    "a partial": functools.partial(OWN.uniform, 0, 1),
    "a new Generator": lambda: np.random.default_rng().random(),
    "a new Random": lambda: random.Random().random(),
    "the system's": lambda: random.SystemRandom().random(),
    "PyTorch's": lambda: float(pytest.importorskip("torch").rand(())) + 0.1,
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_generator_of_ones_own_that_rarely_matters_is_not_frozen(episodes, name):
    draw = DRAWS[name]
    assert "pool" in shuffling(episodes, [sf.Filter(lambda _: draw() > 1e-12)], numpy=True)


@pytest.mark.parametrize(("stateful", "shuffle"), [(True, "pool"), (False, "uniformly")])
def test_python_inside_a_graph_goes_by_what_it_declares(episodes, stateful, shuffle):
    def keeps(episode):
        flag = tf.numpy_function(np.isfinite, [episode["id"]], tf.bool, stateful=stateful)
        return tf.ensure_shape(flag, [])

    assert shuffle in shuffling(episodes, [sf.Filter(keeps)])


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_generator_that_the_episode_seeds_keeps_the_index(episodes, make):
    half = sf.Filter(lambda episode: make(int(episode["id"])).random() < 0.5)
    assert "uniformly" in shuffling(episodes, [half], numpy=True)


def test_a_draw_on_an_episode_that_no_trial_has_is_new_in_each_epoch(build):
    source = build(
        {"id": np.int64, "steps": sf.Sequence(np.int32)},
        [{"id": n, "steps": [0]} for n in range(80)],
    )
    untried, rng = min(set(range(80)) - set(spread_over(80))), np.random.default_rng(0)

    def noisy(episode):
        return {**episode, "noise": rng.random() if episode["id"] == untried else 0.0}

    batches = load(NUMPY, source, [sf.Map(noisy, decode=False), PAIRS], batch_size=80, epochs=3)
    assert len({batch["noise"].max() for batch in batches}) == 3
    assert not any("seqfeat" in (sys.monitoring.get_tool(n) or "") for n in range(6))


def test_a_changed_function_of_the_same_name_gets_nothing_from_an_earlier_call(episodes):
    def steps(least):
        return [sf.Filter(lambda episode: episode["id"] >= least), PAIRS]

    batching = sf.Batching(static_shapes=True, buckets=1)
    for least in (11, 0, 8):
        source = sf.Source(episodes, split="train", transform=steps(least))
        assert sf.statistics(source, fields="id")["id"]["count"] == sum(LENGTHS[least:])
        found = names(load(NUMPY, episodes, steps(least), batching=batching, batch_size=1))
        assert collections.Counter(n for n, _ in found) == +collections.Counter(
            dict(enumerate(LENGTHS[least:], least))
        )
    other = iter(load(NUMPY, episodes, steps(0)))
    with pytest.raises(ValueError, match="not of this pipeline"):
        other.set_state(iter(load(NUMPY, episodes, steps(8))).get_state())


def test_a_filter_that_keeps_nothing_is_refused(episodes, reader):
    with pytest.raises(ValueError, match=r"sf\.Filter drops every example"):
        load(reader, episodes, [sf.Filter(lambda episode: episode["id"] < 0), PAIRS])


def test_a_graph_has_windows_resampled_as_numpy_does_unless_it_is_pure(episodes):
    steps = [
        sf.Windows("steps", {"fixed": [-1, 0]}),
        sf.RandomResizedCrop((5, 5), fields="steps/fixed"),
    ]
    found, expected = (list(map(to_numpy, load(x, episodes, steps, seed=0))) for x in (TF, NUMPY))
    assert_same(found, expected)
    for pure in (False, True):
        plan = sf.explain(episodes, split="train", transform=steps, pure_graph=pure)
        assert str(plan).count("NumPy painter, which the graph calls") == (not pure)


def test_shared_steps_run_ahead_on_a_mixture_of_unlike_sources(episodes, reader):
    def blind(episode):
        steps = episode["steps"]
        return {"id": episode["id"] + 100, "steps": {key: steps[key] for key in ("time", "moves")}}

    mixture = {episodes: 1, sf.Source(episodes, transform=sf.Map(blind, decode=False)): 1}
    steps = [sf.Filter(lambda x: x["id"] % 100 == 3), sf.Windows("steps")]
    found = unbatched(map(to_numpy, load(reader, mixture, steps, missing="empty")))
    assert sorted((x["id"], x["window_index"]) for x in found) == [
        (n, t) for n in (3, 103) for t in range(3)
    ]
    for x in found:
        own = step(3, x["window_index"])["varying"]
        assert_same(x["steps"]["varying"], own if x["id"] == 3 else own[:0, :0])


def test_results_go_with_the_dataset_and_a_copy_that_outlives_them_makes_its_own(
    episodes, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    dataset = load(NUMPY, episodes)
    copy = pickle.dumps(dataset)
    assert len(list(tmp_path.glob("*/results"))) == 1
    del dataset
    gc.collect()
    assert not list(tmp_path.glob("*/results"))
    assert names(pickle.loads(copy)) == EVERY


def test_results_pass_over_a_temporary_folder_in_memory(episodes, tmp_path, monkeypatch):
    memory, disk = tmp_path / "memory", tmp_path / "disk"
    for folder in (memory, disk):
        folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(memory))
    monkeypatch.setenv("TFDS_SEQFEAT_CACHE", str(disk))
    monkeypatch.setattr(disks, "is_memory", lambda name: name != os.fspath(disk))
    dataset = load(NUMPY, episodes)
    assert list(disk.glob("*/results")) and not list(memory.iterdir())
    assert names(dataset) == EVERY


@pytest.mark.slow
def test_the_next_job_removes_the_results_of_a_killed_one(episodes, tmp_path, monkeypatch):
    code = f"""
import os, tempfile, tfds_seqfeat as sf
tempfile.tempdir = {str(tmp_path)!r}
steps = [sf.Filter(lambda episode: True), sf.Windows("steps")]
dataset = sf.load_numpy({str(episodes.data_dir)!r}, split="train", transform=steps)
os._exit(0)
"""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    running = load(NUMPY, episodes)
    run_python(code)
    before = set(tmp_path.glob("*/results"))
    later = load(NUMPY, episodes)
    after = set(tmp_path.glob("*/results"))
    assert (len(before), len(after), len(before & after)) == (2, 2, 1)
    assert names(running) == names(later)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"epochs": None, "seed": 0}, long({"epochs": 3})])
def test_a_checkpoint_holds_no_sample(episodes, tmp_path, options):
    def mixed():
        resize = sf.Resize((300, 300), fields="steps/fixed")
        steps = [*RELABELLING, PAIRS, sf.Filter(lambda x: x["window_index"] != 2), resize]
        sources = {episodes: 2, sf.Source(episodes, split="train[:6]"): 1}
        return iter(load(TF, sources, steps, shuffle=True, **options))

    first, second = mixed(), mixed()
    list(itertools.islice(first, 21))
    path = tf.train.Checkpoint(iterator=first).save(tmp_path / "state")
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 100_000
    tf.train.Checkpoint(iterator=second).restore(path)
    assert names(itertools.islice(second, 20)) == names(itertools.islice(first, 20))
