"""`load_numpy` inside PyTorch's `DataLoader` and torchdata's `StatefulDataLoader`."""

import io
import itertools
import re

import grain
import numpy as np
import pytest
from helpers import ids, refusal, run_python, slow, sweep

import tfds_seqfeat as sf

torch = pytest.importorskip("torch")
DataLoader, ChainDataset = torch.utils.data.DataLoader, torch.utils.data.ChainDataset

pytestmark = pytest.mark.filterwarnings("ignore:'set_vital'")

EVERY = list(range(48))
BUCKETS = {"batch_size": 4, "batching": sf.Batching(bucket_width=4), "shuffle": True}
WORKERS = {
    "no workers": {},
    "two workers": {"num_workers": 2},
    "persistent": {"num_workers": 2, "persistent_workers": True},
}


@pytest.fixture(scope="module")
def ramps(build):
    """48 examples that count to between 1 and 19."""
    written = [{"id": n, "time": range(1 + n * 7 % 19)} for n in EVERY]
    return build({"id": np.int64, "time": sf.Sequence(np.int32)}, written, shards=4)


def load(source, **arguments):
    return sf.load_numpy(source, **{"split": "train", **BUCKETS, **arguments})


@pytest.mark.parametrize("processes", [0, 3])
def test_len_of_a_loader_is_its_number_of_batches(ramps, processes):
    for arguments in (
        {"epochs": 2, "transform": sf.Clip(9, start="random")},
        {"batching": sf.Batching(buckets=3, batch_count_multiple=5), "shard": (1, 2)},
        {"batch_size": 7, "batching": sf.Batching(remainder="drop"), "transform": dict},
    ):
        loader = DataLoader(load(ramps, **arguments), None, num_workers=processes)
        assert len(loader) == sum(1 for _ in loader)


@pytest.mark.parametrize("processes", [0, 1])
def test_batching_again_is_refused_with_the_remedy(ramps, processes):
    pairs = load(ramps).map(lambda batch: (batch["id"], batch["time"]))
    for dataset in (load(ramps), ChainDataset([load(ramps)]), load(ramps).map(dict), pairs):
        loader = DataLoader(dataset, num_workers=processes)
        assert "DataLoader(dataset, batch_size=None)" in refusal(loader)


def test_a_loaders_batches_are_plain_dicts(ramps):
    assert {type(batch) for batch in DataLoader(load(ramps), None)} == {dict}


def test_a_loader_may_batch_what_is_no_batch_or_collate_in_its_own_way(ramps):
    class Unbatched(torch.utils.data.IterableDataset):
        def __iter__(self):
            return ({"id": number} for number in ids(load(ramps)))

    examples = sf.load_numpy(ramps, split="train")
    for loader in (
        DataLoader(examples),
        DataLoader(Unbatched(), batch_size=5),
        DataLoader(load(ramps), collate_fn=lambda batches: batches[0]),
    ):
        assert sorted(ids(loader)) == EVERY


class Own(torch.utils.data.IterableDataset):
    """A user's dataset, which loops over what `batches()` gives."""

    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        yield from self.batches()


class EveryNth(Own):
    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        return itertools.islice(self.batches(), worker.id, None, worker.num_workers)


class Talkative(Own):
    num_workers = 2

    def __iter__(self):
        print(self.num_workers)
        yield from self.batches()


def own_share(source):
    worker = torch.utils.data.get_worker_info()
    return load(source, shard=(worker.id, worker.num_workers))


@pytest.mark.parametrize("wrapper", [Own, EveryNth, Talkative])
def test_a_wrapper_around_the_parents_dataset_is_refused_whatever_it_does(ramps, wrapper):
    dataset = load(ramps, shard=(0, 1))
    message = refusal(DataLoader(wrapper(lambda: dataset), None, num_workers=2))
    assert re.search(r"would give every example.*to_torch.*load_numpy in your __iter__", message)


@pytest.mark.parametrize("shard", [None, "auto"])
def test_a_wrapper_that_loads_in_each_worker_must_choose_a_shard(ramps, shard):
    loader = DataLoader(Talkative(lambda: load(ramps, shard=shard)), None, num_workers=2)
    assert "would give every example" in refusal(loader)


@pytest.mark.slow
def test_a_users_dataset_may_choose_shards_or_read_on_the_side(ramps):
    side = load(ramps, transform=dict)

    def with_side(example):
        return {**example, "id": example["id"] + len(ids([next(iter(side))])) - 4}

    for own in (Own(lambda: own_share(ramps)), load(ramps, batching=None, transform=with_side)):
        assert sorted(ids(DataLoader(own, None, num_workers=2))) == EVERY
    twice = DataLoader(Own(lambda: load(ramps, shard=(0, 1))), None, num_workers=2)
    assert sorted(ids(twice)) == sorted(EVERY * 2)


@pytest.mark.slow
def test_torch_may_be_imported_after_the_dataset_is_made(ramps):
    code = """if True:
        import sys, tfds_seqfeat as sf
        dataset = sf.load_numpy(sys.argv[1], split="train", batch_size=4, epochs=None)
        sf.Padded.from_list(next(iter(dataset))["time"].unpad())
        dataset = dataset.map(dict)
        print("torch" in sys.modules, "tensorflow" in sys.modules)
        import torch
        print(next(iter(torch.utils.data.DataLoader(dataset, batch_size=None)))["id"].tolist())
        """
    assert run_python(code, ramps.data_dir).splitlines() == ["False False", "[0, 1, 2, 3]"]


@pytest.mark.parametrize("name", WORKERS)
def test_a_chain_gives_each_example_once_an_epoch(ramps, name):
    first, second = (load(ramps, split=split) for split in ("train[:20]", "train[20:]"))
    chain = ChainDataset([first, ChainDataset([second])])
    loader = DataLoader(chain, None, **WORKERS[name])
    epochs = [list(loader) for _ in range(2)]
    assert [(len(x), sorted(ids(x))) for x in epochs] == [(len(loader), EVERY)] * 2
    assert ids(epochs[0]) != ids(epochs[1])


@pytest.fixture
def stateful():
    module = pytest.importorskip("torchdata.stateful_dataloader")
    return lambda dataset, name: module.StatefulDataLoader(dataset, None, **WORKERS[name])


def saved(loader):
    file = io.BytesIO()
    torch.save(loader.state_dict(), file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def contents(batch):
    return batch["id"].tolist(), batch["time"].values.tolist()


@pytest.mark.parametrize("seed", [slow(0), None])
@pytest.mark.parametrize("name", sweep(WORKERS, quick=["no workers", "persistent"]))
def test_a_stateful_loader_resumes_anywhere(ramps, stateful, name, seed):
    def new_loader():
        return stateful(load(ramps, seed=seed, transform=sf.Clip(9, start="random")), name)

    # Each state is paired with the epoch and the batch that come next.
    loader, epochs = new_loader(), [[], [], []]
    states = {(0, 0): saved(loader)}
    for epoch, batches in enumerate(epochs):
        for batch in loader:
            batches.append(contents(batch))
            states[epoch, len(batches)] = saved(loader)
        states[epoch + 1, 0] = saved(loader)
        assert sorted(number for numbers, _ in batches for number in numbers) == EVERY
    assert epochs[0] != epochs[1] != epochs[2]
    for epoch, done in [(0, 0), (0, len(epochs[0])), (1, 0), (1, 5)]:
        resumed = new_loader()
        resumed.load_state_dict(states[epoch, done])
        assert list(map(contents, resumed)) == epochs[epoch][done:]
        assert list(map(contents, resumed)) == epochs[epoch + 1]


def test_a_stateful_loader_resumes_again_where_workers_split_the_examples(ramps, stateful):
    def jitter(example):
        return {**example, "time": example["time"].unpad()[: np.random.randint(1, 20)]}

    found, state = [], {}
    for count in (3, 4, None):
        loader = stateful(load(ramps, transform=jitter), "two workers")
        loader.load_state_dict(state)
        found += ids(itertools.islice(loader, count))
        state = saved(loader)
    assert sorted(found) == EVERY


def test_a_stateful_loader_reads_nothing_again(ramps, stateful):
    calls = []

    def new_loader():
        def note(example):
            calls.append(int(example["id"]))
            return example

        return stateful(load(ramps, batching=None, transform=note, workers=0), "no workers")

    loader, resumed = new_loader(), new_loader()
    before = ids(itertools.islice(loader, 9))
    resumed.load_state_dict(saved(loader))
    calls.clear()
    assert ids(resumed) == calls
    assert sorted(before + calls) == EVERY


WITH_SLOW_WORKERS = sweep(WORKERS, quick=["no workers"])


def assert_resumes_in_the_second_epoch(new_loader):
    loader, resumed = new_loader(), new_loader()
    list(loader)
    batches = iter(loader)
    before = ids(itertools.islice(batches, 3))
    resumed.load_state_dict(saved(loader))
    rest = ids(batches)
    assert sorted(before + rest) == EVERY
    assert ids(resumed) == rest
    assert ids(resumed) == ids(loader)


@pytest.mark.parametrize("name", WITH_SLOW_WORKERS)
def test_a_stateful_loader_resumes_through_grains_transformations(ramps, stateful, name):
    def new_loader():
        dataset = load(ramps).map(dict).filter(bool).seed(1).random_map(lambda batch, _: batch)
        dataset = dataset.pipe(grain.experimental.ThreadPrefetchIterDataset, prefetch_buffer_size=2)
        return stateful(dataset.map_with_index(lambda _, batch: batch), name)

    assert_resumes_in_the_second_epoch(new_loader)


def test_transformations_keep_grains_spec_and_draws(ramps):
    def draw(_, rng):
        return rng.integers(1 << 30)

    dataset = load(ramps, shuffle=False)
    stock = grain.IterDataset.seed(dataset, 1).map(dict).random_map(draw)
    assert list(dataset.seed(1).map(dict).random_map(draw)) == list(stock)
    assert grain.experimental.get_element_spec(dataset.filter(bool))["id"].shape == (None,)


@pytest.mark.parametrize("name", WITH_SLOW_WORKERS)
def test_a_stateful_loader_resumes_a_sum_of_datasets(ramps, stateful, name):
    def new_loader():
        a, b, c = (load(ramps, split=f"train[{x}]") for x in (":2", "2:30", "30:"))
        return stateful(a + b + c, name)

    assert_resumes_in_the_second_epoch(new_loader)
    loader = new_loader()
    assert len(loader) == sum(1 for _ in loader)


def stateless(dataset):
    return ChainDataset([dataset]), grain.IterDataset.mix([dataset])


def test_resuming_by_count_is_refused_with_the_remedy(ramps, stateful):
    dataset = load(ramps)
    for outer in (*stateless(dataset), Own(lambda: dataset)):
        loader, resumed = stateful(outer, "no workers"), stateful(outer, "no workers")
        assert sorted(ids(loader)) == EVERY
        next(iter(loader))
        resumed.load_state_dict(saved(loader))
        assert re.search(r"no state in its dataset.*to_torch.*a \+ b", refusal(resumed))


def test_workers_that_could_resume_only_by_count_are_refused_at_once(ramps, stateful):
    for outer in stateless(load(ramps)):
        message = refusal(stateful(outer, "two workers"))
        assert re.search(r"no state in its dataset.*to_torch.*a \+ b", message)
