"""What the workers of `to_torch` read, and the memory that they share."""

import gc
import pathlib

import numpy as np
import pytest
from helpers import assert_same, image, slow

import tfds_seqfeat as sf

torch = pytest.importorskip("torch")


def load(source, **arguments):
    usual = {"split": "train", "batch_size": 4, "shuffle": True, "seed": 0}
    return sf.load_numpy(source, **{**usual, **arguments})


@pytest.fixture(scope="module")
def photos(build):
    """64 photos of noise, in records of about 50 kB."""
    written = [{"id": n, "photo": image(100 + n, 120, seed=2 * n + 1)} for n in range(64)]
    return build({"id": np.int64, "photo": sf.Image()}, written, shards=2)


def mapping_of(tensor):
    """Gives the permissions and the file of the mapping that a tensor lies in."""
    for line in pathlib.Path("/proc/self/maps").read_text().splitlines():
        span, permissions, *_, name = line.split(maxsplit=5)
        start, stop = (int(x, 16) for x in span.split("-"))
        if start <= tensor.data_ptr() < stop:
            return permissions, name


on_linux = pytest.mark.skipif(not pathlib.Path("/proc/self/io").exists(), reason="needs /proc")


@pytest.mark.slow
@on_linux
@pytest.mark.parametrize(
    "function",
    [dict, lambda x: {**x, "photo": x["photo"]._replace(values=x["photo"].values[:, ::-1] + 1)}],
)
def test_shared_memory_is_reused_but_never_while_a_batch_is_held(photos, function):
    dataset = load(photos, epochs=4, transform=sf.Resize((96, 96))).map(function)
    held, mappings = {}, set()
    for number, batch in enumerate(dataset.to_torch(2)):
        values = batch["photo"].values
        mappings.add(mapping_of(values))
        if number % 9 == 0:
            held[number] = values[1:]
    assert all(permissions.endswith("s") for permissions, _ in mappings)
    assert len(mappings) < 32
    gc.collect()
    expected = [batch["photo"].values[1:] for batch in dataset]
    assert_same([x.numpy() for x in held.values()], [expected[n] for n in held])


def bytes_read(batch):
    """Adds what the worker has read so far."""
    fields = dict(
        line.split(": ") for line in pathlib.Path("/proc/self/io").read_text().splitlines()
    )
    return {"worker": torch.utils.data.get_worker_info().id, "read": int(fields["rchar"])}


@pytest.mark.slow
@on_linux
@pytest.mark.parametrize(
    "arguments",
    [
        slow({}, id="plain"),
        pytest.param({"batching": sf.Batching(buckets=4)}, id="buckets"),
        slow(
            {"batching": sf.Batching(max_pixels=60_000), "transform": sf.ScaleJitter(80)},
            id="drawn sizes",
        ),
    ],
)
def test_workers_read_only_their_own_records(photos, arguments):
    def read_in(epochs):
        loader = load(photos, epochs=epochs, **arguments).map(bytes_read).to_torch(4)
        return sum({batch["worker"]: batch["read"] for batch in loader}.values())

    # A worker also reads the modules that it imports, however many epochs there are.
    read_in(1)
    assert read_in(3) - read_in(1) == pytest.approx(
        2 * photos.info.splits["train"].num_bytes, rel=0.05
    )
