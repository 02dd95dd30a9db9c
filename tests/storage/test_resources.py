"""Reading at scale: memory, open files, short files, the shuffle's reach, and spent inputs."""

import shutil
import sys

import numpy as np
import pytest
import tensorflow as tf
from helpers import ids, run_python

import tfds_seqfeat as sf

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process accounting")

# Unlike ru_maxrss, VmHWM does not start at the peak of the parent process.
PEAK = """
import pathlib, re, sys, tfds_seqfeat as sf

def peak_megabytes():
    status = pathlib.Path("/proc/self/status").read_text()
    return int(re.search(r"VmHWM:\\s*(\\d+)", status)[1]) // 1000

"""


@pytest.fixture(scope="module")
def masks(build):
    """Examples that take 10 MB each once decoded, and next to nothing on disk."""
    example = {"masks": [np.ones((1024, 1024, 1), np.uint8)] * 10}
    return build({"masks": sf.Sequence(sf.Mask())}, [example] * 15)


@pytest.fixture(scope="module")
def episodes(build):
    """Four episodes of 13 MB, which no codec can shrink."""
    example = {"frames": [np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)] * 66}
    builder = build({"frames": sf.Sequence(sf.Image())}, [example] * 4)
    yield builder
    shutil.rmtree(builder.data_dir)


def repeated(count):
    """A split that reads the same file again and again, so that little has to be built."""
    return "+".join(["train"] * count)


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize(
    "arguments", ["", "batch_size=2, transform=lambda x: x"], ids=["unbatched", "function"]
)
def test_decoded_examples_are_not_hoarded(masks, arguments):
    code = f"""if True:
        import grain, tensorflow_datasets
        before = peak_megabytes()
        dataset = sf.load_numpy(sys.argv[1], split=sys.argv[2], workers=2, {arguments})
        print(sum(x["masks"].values.size for x in dataset) >> 20, peak_megabytes() - before)
        """
    count, growth = map(int, run_python(PEAK + code, masks.data_dir, repeated(10)).split())
    assert count == 1500
    assert growth < 500


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize(
    ("library", "load", "copies"),
    [
        ("grain", "sf.load_numpy(folder, workers=2, **arguments)", 24),
        ("tensorflow", "sf.load({folder: 1, pathlib.Path(folder): 1}, **arguments)", 12),
    ],
    ids=["load_numpy", "mixture in load"],
)
def test_an_episode_is_let_go_once_it_is_clipped(episodes, library, load, copies):
    code = f"""if True:
        import {library}, tensorflow_datasets
        folder, split = sys.argv[1:]
        before = peak_megabytes()
        arguments = dict(split=split, batch_size=32, shuffle=True, clip=dict(frames=sf.Clip(2)))
        print(sum(len(batch["frames"].values) for batch in {load}), peak_megabytes() - before)
        """
    output = run_python(PEAK + code, episodes.data_dir, repeated(copies))
    count, growth = map(int, output.split())
    assert count == 96
    assert growth < 800


@pytest.fixture(scope="module", params=["array_record", "parquet"])
def many_files(build, request):
    examples = [{"id": n} for n in range(2000)]
    return build({"id": np.int64}, examples, shards=2000, file_format=request.param)


@pytest.mark.slow
@linux_only
def test_shuffling_more_files_than_may_be_open(many_files):
    output = run_python(
        """if True:
        import resource, sys, tfds_seqfeat as sf
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(1024, hard), hard))
        for batch in sf.load_numpy(sys.argv[1], split="train", batch_size=50, shuffle=True):
            print(*batch["id"])
        """,
        many_files.data_dir,
    )
    assert sorted(map(int, output.split())) == list(range(2000))


@pytest.mark.slow
@linux_only
def test_an_error_of_the_system_is_not_called_damage(build):
    examples = [{"id": n} for n in range(40)]
    folders = [
        build({"id": np.int64}, examples, shards=4, file_format=file_format).data_dir
        for file_format in ("tfrecord", "array_record", "parquet")
    ]
    output = run_python(
        """if True:
        import resource, sys, tfds_seqfeat as sf
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        for folder in sys.argv[1:]:
            # Reading from another dataset first imports all that reading needs.
            batches = iter(sf.load_numpy(folder, split="train", batch_size=1, workers=0))
            next(iter(sf.load_numpy(folder, split="train[:1]", batch_size=1, workers=0)))
            resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
            try:
                list(batches)
            except OSError as error:
                print(repr(str(error)))
            finally:
                resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        """,
        *folders,
    )
    messages = output.splitlines()
    assert len(messages) == 3
    for message in messages:
        assert "damaged" not in message
        assert "Too many open files" in message


@pytest.mark.parametrize("split", ["train", "train[100:150]"])
def test_a_short_parquet_file_is_refused_when_it_is_opened(build, reader, split):
    import pyarrow.parquet

    builder = build({"id": np.int64}, [{"id": n} for n in range(500)], file_format="parquet")
    (path,) = map(str, builder.data_path.glob("*parquet*"))
    # Some releases of TFDS lose rows by themselves. This makes the file short under any.
    pyarrow.parquet.write_table(pyarrow.parquet.read_table(path).slice(0, 200), path)
    with pytest.raises(OSError, match=r"\b200\b.*\b500\b|\b500\b.*\b200\b"):
        reader.load(builder, split=split, batch_size=10)


@pytest.fixture(scope="module")
def in_order(build):
    return build({"id": np.int64}, ({"id": n} for n in range(100_000)))


@pytest.mark.slow
def test_shuffle_mixes_a_long_sorted_file(in_order, reader):
    found = ids(reader(in_order, batch_size=1000, shuffle=True, seed=0))
    assert sorted(found) == list(range(100_000))
    assert abs(np.corrcoef(found, np.arange(100_000))[0, 1]) < 0.1


@pytest.mark.parametrize("count", [100, 3000])
def test_buckets_on_a_one_shot_generator_are_refused(count):
    rows = (np.ones(1 + n % 9, np.int32) for n in range(count))
    spec = tf.TensorSpec([None], tf.int32)
    dataset = tf.data.Dataset.from_generator(lambda: rows, output_signature=spec)
    with pytest.raises(ValueError):
        list(sf.padded_batch(dataset, 8, sf.Batching(buckets=3)))


@pytest.mark.slow
def test_an_unfinished_iterator_is_silent_at_exit(clips):
    code = """if True:
        import os, sys, tfds_seqfeat as sf
        os.dup2(1, 2)
        # The module `os` lasts longer than the modules that the reader's threads need.
        os.kept = iter(sf.load_numpy(sys.argv[1], split="train", batch_size=2))
        print(len(next(os.kept)["id"]))
        """
    assert run_python(code, clips.data_dir).split() == ["2"]
