"""`sf.statistics` against NumPy, and what `inspect` shows of them."""

import json
import multiprocessing
import pathlib
import sys

import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import image

import tfds_seqfeat as sf
from tfds_seqfeat.pipeline import trials

RNG = np.random.default_rng(0)
ACTIONS = [RNG.normal([1e4, 0, -3], 2, (n % 7 * 9, 3)).astype(np.float32) for n in range(30)]
ALL = np.concatenate(ACTIONS)
MODULE = sys.modules[sf.statistics.__module__]


class Undecodable(sf.Image):
    def encode_example(self, pixels):
        return super().encode_example(pixels)[:-9]


@pytest.fixture(scope="module")
def robot(build):
    step = {
        "action": tfds.features.Tensor(shape=(3,), dtype=np.float32),
        "points": tfds.features.Tensor(shape=(None, 3), dtype=np.float32),
        "up": np.bool_,
        "text": tfds.features.Text(),
    }
    features = {
        "id": np.int64,
        "photo": Undecodable(),
        "none": sf.Sequence(np.float32),
        "odd": np.float32,
        "steps": sf.Sequence(step),
    }
    examples = [
        {
            "id": n,
            "photo": image(6, 6),
            "none": [],
            "odd": np.inf if n == 3 else 0.0,
            "steps": [
                {"action": x, "points": np.tile(x, (t % 3, 1)), "up": x[1] > 0, "text": "go"}
                for t, x in enumerate(actions)
            ],
        }
        for n, actions in enumerate(ACTIONS)
    ]
    return build(features, examples, shards=3)


def check(found, values):
    values = np.asarray(values, np.float64)
    low, high = np.quantile(values, [0.01, 0.99], 0)
    expected = {name: getattr(values, name)(0) for name in ("mean", "std", "min", "max")}
    expected.update(count=len(values), q01=low, q99=high)
    assert found.keys() == expected.keys()
    for name, wanted in expected.items():
        assert np.shape(found[name]) == np.shape(wanted)
        np.testing.assert_allclose(found[name], wanted, rtol=1e-9, err_msg=name)


def test_numeric_leaves_equal_numpy_and_no_image_is_decoded(robot):
    found = sf.statistics(robot, split="train", fields=["steps", "id", "none"])
    assert sorted(found) == ["id", "none", "steps/action", "steps/points", "steps/up"]
    check(found["id"], range(30))
    check(found["steps/action"], ALL)
    check(found["steps/up"], ALL[:, 1] > 0)
    check(
        found["steps/points"], [x for a in ACTIONS for t, x in enumerate(a) for _ in range(t % 3)]
    )
    assert found["none"]["count"] == 0 and np.isnan(found["none"]["mean"])


def scaled(factor):
    def scale(example):
        action = example["steps"]["action"]
        return {**example, "steps": {"action": action._replace(values=action.values * factor)}}

    return sf.Map(scale, decode=False)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([], np.concatenate(ACTIONS[5:20])),
        ([sf.Clip(2, fields="steps")], np.concatenate([x[:2] for x in ACTIONS[5:20]])),
        ([sf.Windows("steps", stride=4)], np.concatenate([x[::4] for x in ACTIONS[5:20]])),
        ([scaled(2)], np.concatenate(ACTIONS[5:20]) * 2),
        ([scaled(4)], np.concatenate(ACTIONS[5:20]) * 4),
    ],
    ids=["no step", "clip", "windows", "function", "function of the same name"],
)
def test_a_source_has_its_split_and_steps(robot, steps, expected):
    source = sf.Source(robot, split="train[5:20]", transform=steps)
    check(sf.statistics(source, fields="steps/action")["steps/action"], expected)


def test_results_are_kept_for_each_split(robot, monkeypatch):
    check(sf.statistics(robot, split="train[:9]", fields="id")["id"], range(9))
    check(sf.statistics(robot, split="train[9:18]", fields="id")["id"], range(9, 18))
    monkeypatch.setattr(MODULE, "BlockReader", None)
    check(sf.statistics(robot, split="train[:9]", fields="id")["id"], range(9))


@pytest.fixture(scope="module")
def filmed(build):
    """Each step has a frame of 12 KB."""
    step = {"action": tfds.features.Tensor(shape=(3,), dtype=np.float32), "frame": sf.Image()}
    steps = [
        [{"action": x, "frame": image(64, 64, seed=2 * t + 1)} for t, x in enumerate(actions)]
        for actions in ACTIONS[:6]
    ]
    return build({"steps": sf.Sequence(step)}, [{"steps": x} for x in steps], shards=3)


def bytes_read():
    return int(pathlib.Path("/proc/self/io").read_text().split()[1])


def data_bytes(builder):
    return sum(path.stat().st_size for path in pathlib.Path(builder.data_dir).glob("*.tfrecord*"))


def is_long(episode):
    return episode["steps"]["action"].lengths[0] > 20


needs_counters = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's counters")


@needs_counters
@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([sf.Clip(20)], [x[:20] for x in ACTIONS[:6]]),
        ([sf.Filter(is_long)], ACTIONS[3:6]),
        ([sf.Filter(is_long), sf.Windows("steps")], ACTIONS[3:6]),
    ],
    ids=["clip", "filter", "filter and windows"],
)
def test_steps_read_no_image_of_large_examples(filmed, steps, expected, monkeypatch):
    monkeypatch.setattr(trials, "TRIAL_EXAMPLES", 1)  # A function is tried on whole examples.
    sf.statistics(filmed, split="train", fields="steps/action")  # This builds the index.
    source, before = sf.Source(filmed, split="train", transform=steps), bytes_read()
    found = sf.statistics(source, fields="steps/action")["steps/action"]
    assert bytes_read() - before < data_bytes(filmed) / 2
    check(found, np.concatenate(expected))


@needs_counters
def test_ranks_read_the_data_once_between_them(filmed, monkeypatch, tmp_path):
    context, summarise = multiprocessing.get_context("fork"), MODULE._blocks
    barrier, total, passes = context.Barrier(3), context.Value("q"), context.Value("i")

    def counted(source):
        with passes.get_lock():
            passes.value += 1
        return summarise(source)

    def rank():
        barrier.wait(30)
        before = bytes_read()
        found = sf.statistics(filmed, split="train", fields="steps")["steps/action"]
        sf.explain(filmed, split="train", numpy=True, transform=[sf.Windows("steps")])
        with total.get_lock():
            total.value += bytes_read() - before
        check(found, np.concatenate(ACTIONS[:6]))

    sf.explain(filmed, split="train", numpy=True, transform=[sf.Windows("steps")])  # It imports.
    monkeypatch.setenv("TFDS_SEQFEAT_CACHE", str(tmp_path))
    monkeypatch.setattr(MODULE, "_blocks", counted)
    ranks = [context.Process(target=rank, daemon=True) for _ in range(3)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(60)
    assert [process.exitcode for process in ranks] == [0, 0, 0] and passes.value == 1
    assert 1 < total.value / data_bytes(filmed) < 1.2


def test_quantiles_of_many_elements_come_from_a_fair_seeded_sample(build, monkeypatch, tmp_path):
    rising = [{"x": np.arange(n, n + 1000)} for n in range(0, 20_000, 1000)]
    builder = build({"x": sf.Sequence(np.int64)}, rising)
    monkeypatch.setattr(MODULE, "_SAMPLE_ELEMENTS", 1000)
    results = []
    for folder in "ab":
        monkeypatch.setenv("TFDS_SEQFEAT_CACHE", str(tmp_path / folder))
        results.append(sf.statistics(builder, split="train", fields="x")["x"])
    found, again = results
    assert found == again
    assert (found["count"], found["mean"], found["max"]) == (20_000, 9999.5, 19_999)
    assert 0.1 < abs(found["q01"] - 199.99) < 200 and abs(found["q99"] - 19_799) < 200


@pytest.mark.parametrize("path", ["photo", "steps/text", "nothing"])
def test_a_path_without_numbers_is_refused(robot, path):
    with pytest.raises(ValueError, match=f"'{path}'.*steps/action"):
        sf.statistics(robot, split="train", fields=path)


def test_inspect_shows_them_as_text_and_as_strict_json(robot):
    report = sf.inspect(robot, progress=False)
    fields = json.loads(report.to_json(), parse_constant=pytest.fail)["fields"]
    check(fields["steps/action"]["statistics"], ALL)
    assert fields["odd"]["statistics"]["max"] is None
    assert not any(fields[path]["statistics"] for path in ("photo", "steps/text", "none"))
    lines = [line.split() for line in str(report).splitlines()]
    assert ["mean", "14.5"] in lines and ["max", *(f"{x:.4g}" for x in ALL.max(0))] in lines
