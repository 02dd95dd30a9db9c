"""What only load_numpy promises: no TensorFlow, workers, resuming, and other frameworks."""

import itertools
import json
import pickle
import sys
import warnings

import grain
import numpy as np
import pytest
import tree
from helpers import CLIP_FEATURES, CLIPS, assert_same, ids, run_python, slow

import tfds_seqfeat as sf
from tfds_seqfeat import Batching

BUSY = {
    "split": "train",
    "shuffle": True,
    "epochs": 2,
    "clip": {"frames": sf.Clip(4, start="random")},
}
SETTINGS = {
    "examples": {"shard": (0, 4)},
    "buckets": {"batching": Batching(max_pixels=3000, buckets=4, batch_count_multiple=4)},
    "dropping": {
        "batch_size": 4,
        "batching": Batching(buckets=3, batch_count_multiple=2, remainder="drop"),
        "transform": dict,
    },
    "packing": {"batch_size": 3, "batching": sf.Packing("frames/image", patch_size=4, tokens=99)},
}


@pytest.mark.parametrize("file_format", ["tfrecord", slow("array_record"), slow("parquet")])
def test_never_imports_tensorflow(build, file_format):
    builder = build(CLIP_FEATURES, CLIPS, file_format=file_format)
    output = run_python(
        """if True:
        import sys, tfds_seqfeat as sf
        batching = sf.Batching(max_pixels=5000)
        options = dict(split="train", data_dir=sys.argv[1], batching=batching, shuffle=True)
        print(sum(len(batch["id"]) for batch in sf.load_numpy("sample", **options)))
        sf.largest_batch("sample", numpy=True, **options)
        print("tensorflow" in sys.modules)
        """,
        builder.data_path.parents[1],
    )
    assert output.split() == ["60", "False"]


@pytest.mark.parametrize("name", SETTINGS)
def test_order_does_not_depend_on_workers(clips, name):
    alone, many = (
        list(sf.load_numpy(clips, seed=1, workers=n, **BUSY, **SETTINGS[name])) for n in (0, 3)
    )
    assert_same(many, alone)


@pytest.mark.parametrize("name", SETTINGS)
def test_resumes_exactly_after_any_batch(clips, name):
    iterator, states, batches = iter(sf.load_numpy(clips, **BUSY, **SETTINGS[name])), [], []
    for batch in iterator:
        batches.append(batch)
        states.append(json.dumps(iterator.get_state()))
    assert len(batches) > 5
    resumed = iter(sf.load_numpy(clips, **BUSY, **SETTINGS[name]))
    for done, state in enumerate(states, 1):
        resumed.set_state(json.loads(state))
        assert_same(list(itertools.islice(resumed, 3)), batches[done : done + 3])


def test_resumes_with_buckets_half_full(build):
    builder = build(
        {"id": np.int64, "x": sf.Sequence(np.int32)},
        [{"id": n, "x": [1] * (n % 9)} for n in range(900)],
    )
    dataset = sf.load_numpy(
        {builder: 1, builder.data_dir: 2},
        split="train",
        batch_size=7,
        batching=Batching(buckets=5),
        shuffle=True,
        epochs=None,
    )
    iterator, resumed = iter(dataset), iter(dataset)
    assert len(list(itertools.islice(iterator, 200))) == 200
    assert iterator.get_state()["waiting"]
    resumed.set_state(json.loads(json.dumps(iterator.get_state())))
    assert ids(itertools.islice(resumed, 200)) == ids(itertools.islice(iterator, 200))


def test_shuffle_is_global_with_random_access(build):
    builder = build(
        {"id": np.int64}, [{"id": n} for n in range(2000)], shards=40, file_format="array_record"
    )
    first = next(iter(sf.load_numpy(builder, split="train", batch_size=200, shuffle=True, seed=0)))
    assert len(set(first["id"] // 50)) > 35


def test_composes_with_grain_and_pickles(clips):
    dataset = pickle.loads(pickle.dumps(sf.load_numpy(clips, split="train", batch_size=25)))
    assert list(dataset.map(lambda batch: len(batch["id"]))) == [25, 25, 10]


def test_a_workers_error_names_the_field_and_skips_nothing(clips):
    options = Batching(padded_shapes={"frames/time": [8]})
    iterator = iter(sf.load_numpy(clips, split="train", batch_size=4, batching=options, workers=2))
    assert next(iterator)["id"].tolist() == [0, 1, 2, 3]
    for _ in range(2):
        with pytest.raises(ValueError, match="frames/time: axis 0 holds 9"):
            next(iterator)


def numbers_and_an_untried_one(build):
    """Gives a dataset, and an id in it on which a function is not tried at the call."""
    builder, tried = build({"id": np.int64}, [{"id": n} for n in range(200)]), set()
    sf.load_numpy(
        builder, split="train", batch_size=2, transform=lambda e: tried.add(int(e["id"])) or e
    )
    return builder, max(set(range(200)) - tried)


def test_a_plain_array_that_starts_to_vary_is_refused(build):
    builder, untried = numbers_and_an_untried_one(build)
    with pytest.raises(ValueError, match=r"x: the transform gave the shape \(2,\).*sf\.Padded"):
        list(
            sf.load_numpy(
                builder,
                split="train",
                batch_size=4,
                transform=lambda e: {"x": np.ones(2 if e["id"] == untried else 1)},
            )
        )


def test_a_transform_of_mixed_dtypes_loses_nothing(build):
    builder, untried = numbers_and_an_untried_one(build)

    def load(fractions):
        return sf.load_numpy(
            builder,
            split="train",
            batch_size=2,
            transform=lambda e: 0.5 if e["id"] in fractions else 0,
        )

    assert next(iter(load(range(1, 200)))).tolist() == [0, 0.5]
    with pytest.raises(ValueError, match=r"gave float64, after .* examples of int64"):
        list(load([untried]))


def test_state_of_another_pipeline_is_refused(clips):
    four, eight = (iter(sf.load_numpy(clips, split="train", batch_size=n)) for n in (4, 8))
    with pytest.raises(ValueError, match="not of this pipeline"):
        eight.set_state(four.get_state())


@pytest.mark.slow
def test_grains_processes_keep_the_order(clips):
    dataset = sf.load_numpy(clips.data_dir, split="train", batch_size=4, shuffle=True, seed=2)
    shared = ids(dataset.mp_prefetch(grain.MultiprocessingOptions(num_workers=2)))
    dataset.set_epoch(0)
    assert shared == ids(dataset)


def test_missing_grain(clips, monkeypatch):
    monkeypatch.setitem(sys.modules, "grain", None)
    for name in [name for name in sys.modules if name.startswith("tfds_seqfeat.engines.grain.")]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(ModuleNotFoundError, match=r"needs Grain.*\[grain\]"):
        sf.load_numpy(clips, split="train")


def test_torch(clips):
    torch = pytest.importorskip("torch")
    with warnings.catch_warnings(action="error"):
        batch = next(iter(sf.load_numpy(clips, split="train", batch_size=8)))
        tensors = tree.map_structure(torch.from_numpy, batch)
    frames, arrays = tensors["frames"]["image"], batch["frames"]["image"]
    assert frames.values.data_ptr() == arrays.values.ctypes.data
    assert_same(
        [frames.mask().numpy(), frames.pixel_mask().numpy()], [arrays.mask(), arrays.pixel_mask()]
    )
    assert_same(frames.unpad(), arrays.unpad())


@pytest.mark.parametrize("processes", [0, 2])
def test_data_loader_gives_each_batch_once(clips, processes):
    torch = pytest.importorskip("torch")
    dataset = sf.load_numpy(
        clips, split="train", batch_size=4, batching=Batching(buckets=3), shuffle=True
    )
    batches = list(torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=processes))
    assert sorted(ids(batches)) == list(range(60))
    assert isinstance(batches[0]["frames"]["image"].pixel_mask(), torch.Tensor)


@pytest.mark.slow
def test_array_record_refuses_a_fork_and_takes_a_spawn(build):
    torch = pytest.importorskip("torch")
    builder = build(CLIP_FEATURES, CLIPS, file_format="array_record")
    dataset = sf.load_numpy(builder, split="train", batch_size=20)
    next(iter(dataset))
    with pytest.raises(RuntimeError, match="multiprocessing_context='spawn'"):
        list(
            torch.utils.data.DataLoader(
                dataset, None, num_workers=1, multiprocessing_context="fork"
            )
        )
    loader = torch.utils.data.DataLoader(
        dataset, None, num_workers=2, multiprocessing_context="spawn"
    )
    assert ids(loader) == list(range(60))


def test_persistent_workers_shuffle_anew(clips):
    torch = pytest.importorskip("torch")
    dataset = sf.load_numpy(clips, split="train", batch_size=20, shuffle=True)
    loader = torch.utils.data.DataLoader(dataset, None, num_workers=2, persistent_workers=True)
    first, second = ids(loader), ids(loader)
    assert first != second and sorted(first) == sorted(second) == list(range(60))


def test_users_own_sharding_by_worker(clips):
    torch = pytest.importorskip("torch")

    class Sharded(torch.utils.data.IterableDataset):
        def __iter__(self):
            worker = torch.utils.data.get_worker_info()
            return iter(sf.load_numpy(clips, split="train", batch_size=4, shard=(worker.id, 2)))

    assert sorted(ids(torch.utils.data.DataLoader(Sharded(), None, num_workers=2))) == list(
        range(60)
    )


def test_jax_compiles_once_for_each_bucket(clips):
    jax = pytest.importorskip("jax")
    traces = []

    @jax.jit
    def count(batch):
        traces.append(None)
        return batch["frames"]["image"].mask().sum(), batch["frames"]["image"].pixel_mask().sum()

    options = Batching(max_pixels=5000, buckets=3, static_shapes=True)
    counts = np.sum(
        [count(batch) for batch in sf.load_numpy(clips, split="train", batching=options)], 0
    )
    frames = [frame for clip in CLIPS for frame in clip["frames"]["image"]]
    assert counts.tolist() == [len(frames), sum(frame.size // 3 for frame in frames)]
    assert len(traces) == 3


@pytest.mark.parametrize("load", [sf.load, sf.load_numpy])
def test_an_unknown_argument_is_named_with_those_that_there_are(clips, load):
    with pytest.raises(TypeError, match=r"sf\.load\w* has no argument shuffle_files.*shuffle,"):
        load(clips, split="train", shuffle_files=True)
