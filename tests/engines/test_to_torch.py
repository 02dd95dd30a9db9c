"""The loader of `to_torch`, in one process and its workers. test_trainers.py has real trainers."""

import copy
import io
import itertools

import grain
import numpy as np
import pytest
from helpers import CLIP_FEATURES, CLIPS, assert_same, ids, image, refusal, slow, sweep, to_numpy

import tfds_seqfeat as sf

torch = pytest.importorskip("torch")


EVERY = list(range(60))
JITTER = sf.ScaleJitter((12, 12), scale=(0.5, 2))
IS_EVEN = sf.Filter(lambda example: example["id"] % 2 == 0)
# In each of these, any number of workers give the same batches.
ONE_SEQUENCE = {
    "plain": {"transform": sf.RandomFlip()},
    "buckets": {"batching": sf.Batching(buckets=3), "transform": sf.Clip(4, start="random")},
    "budget": {"batching": sf.Batching(max_pixels=3000), "transform": JITTER},
    "max_length": {"batching": sf.Batching(max_length=6), "epochs": 2},
    "packing": {"batching": sf.Packing("frames/image", patch_size=8, tokens=64), "batch_size": 2},
    "windows": {
        "batch_size": 24,
        "batching": sf.Batching(buckets=2),
        "transform": [sf.Windows("frames", [0, 1], limit=3), JITTER],
    },
    "function": {"transform": dict},
}


def load(source, **arguments):
    usual = {"split": "train", "batch_size": 4, "shuffle": True, "seed": 0}
    return sf.load_numpy(source, **{**usual, **arguments})


def saved(loader):
    file = io.BytesIO()
    torch.save(loader.state_dict(), file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def arrays(batches):
    return list(map(to_numpy, batches))


@pytest.mark.parametrize("name", sweep(ONE_SEQUENCE, quick=["buckets", "windows"]))
def test_any_workers_give_the_datasets_batches_and_resume_each_others_state(clips, name):
    dataset = load(clips, **ONE_SEQUENCE[name])
    loader, resumed = dataset.to_torch(3), dataset.to_torch(2)
    expected = [list(dataset) for _ in range(2)]
    batches = iter(loader)
    assert_same(arrays(itertools.islice(batches, 4)), expected[0][:4])
    state = saved(loader)
    assert_same(arrays(batches), expected[0][4:])
    assert len(loader) == len(expected[0])
    assert "workers" not in state
    resumed.load_state_dict(state)
    assert_same([arrays(resumed), arrays(resumed)], [expected[0][4:], expected[1]])
    alone = dataset.to_torch()
    alone.load_state_dict(state)
    assert_same(arrays(alone), expected[0][4:])


@pytest.mark.parametrize("workers", [0, 1])
def test_it_yields_tensors_and_is_no_data_loader(build, workers):
    written = [{"words": ["a", "b"], "photo": image(200, 200), "id": 7}]
    builder = build({"words": sf.Sequence(np.str_), "photo": sf.Image(), "id": np.int64}, written)
    loader = load(builder).to_torch(workers)
    (batch,) = loader
    assert not isinstance(loader, torch.utils.data.DataLoader)
    assert all(map(torch.is_tensor, [batch["id"], batch["photo"].values, *batch["words"].lengths]))
    assert batch["words"].unpad() == [[b"a", b"b"]]
    (example,) = load(builder, batch_size=None).to_torch(workers)
    assert torch.equal(example["id"], torch.tensor(7))


@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "persistent_workers": True}])
def test_set_epoch_picks_a_pass_and_spares_the_one_under_way(clips, options):
    epochs = [ids(load(clips, first_epoch=n)) for n in range(3, 7)]
    loader = load(clips, first_epoch=3).to_torch(**options)
    batches = iter(loader)
    loader.sampler.set_epoch(1)  # Lightning's order.
    first = next(batches)
    loader.set_epoch(1)
    assert (loader.epoch, loader.state_dict()["batches"]) == (1, 1)
    assert ids([first, *batches]) == epochs[1]
    assert (loader.epoch, ids(loader)) == (2, epochs[2])
    batches = iter(loader)
    first = next(batches)
    loader.set_epoch(0)
    assert ids([first, *batches]) == epochs[3]
    assert ids([next(iter(loader))]) == epochs[0][:4]
    loader.set_epoch(0)  # After a look at the first batch, the pass starts again.
    assert ids(loader) == epochs[0]


def test_a_restored_pass_survives_its_set_epoch_and_yields_to_another(clips):
    loader = load(clips, seed=None).to_torch()
    list(loader)
    batches = iter(loader)
    next(batches)
    state, rest, following = saved(loader), ids(batches), ids(loader)
    for epoch, expected in ((1, rest), (2, following)):
        resumed = load(clips, seed=None, first_epoch=9).to_torch()
        resumed.load_state_dict(state)
        resumed.set_epoch(epoch)
        assert ids(resumed) == expected


@pytest.mark.parametrize("epochs", [1, None])
@pytest.mark.parametrize("workers", [0, 2])
def test_skip_starts_the_next_pass_some_batches_in(clips, workers, epochs):
    plain, skipping = (load(clips, batch_size=7, epochs=epochs).to_torch(workers) for _ in "ab")
    count = 5 if epochs else 40
    plain.set_epoch(2)
    skipping.skip(count).set_epoch(2)  # The Trainer's order.
    assert ids(itertools.islice(skipping, 9)) == ids(itertools.islice(plain, count, count + 9))
    assert ids(itertools.islice(skipping, 9)) == ids(itertools.islice(plain, 9))


def test_skip_needs_a_seed(clips):
    with pytest.raises(ValueError, match="seed="):
        load(clips, seed=None).to_torch().skip(3)


def only_id(example):
    return {"id": example["id"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "expected"),
    [
        pytest.param(lambda clips: load(clips, transform=IS_EVEN), EVERY[::2], id="filter"),
        slow(
            lambda clips: load(clips).filter(bool).seed(0).random_map(lambda x, _: x),
            EVERY,
            id="grain with state",
        ),
        slow(
            lambda clips: load(clips, split="train[:20]") + load(clips, split="train[20:]"),
            EVERY,
            id="sum",
        ),
        slow(
            lambda clips: load(clips, batch_size=None, transform=only_id).batch(7),
            EVERY,
            id="grain's batches",
        ),
    ],
)
def test_workers_with_states_of_their_own_resume_twice(clips, make, expected):
    batches = list(make(clips).to_torch(2))
    whole = ids(batches)
    found, state = [], None
    for count in (3, 2, None):
        loader = make(clips).to_torch(2, persistent_workers=True)
        if state:
            loader.load_state_dict(state)
        found += ids(itertools.islice(loader, count))
        state = saved(loader)
    assert found == whole
    assert sorted(whole) == sorted(ids(loader)) == expected
    assert ids(make(clips).to_torch(2).skip(3)) == ids(batches[3:])


def test_grains_numbers_and_draws_hold_across_workers_and_are_new_in_each_pass(clips):
    def make(workers):
        drawn = load(clips).random_map(lambda _, rng: {"draw": rng.integers(2**62)}, seed=1)
        return drawn.map_with_index(lambda i, batch: (i, batch["draw"])).to_torch(workers)

    def read(batches):
        return [(int(number), int(draw)) for number, draw in batches]

    loader = make(0)
    first, second = read(loader), read(loader)
    assert [number for number, _ in first] == list(range(15))
    assert len({draw for _, draw in first + second}) == 30
    assert read(make(2)) == first
    assert read(make(2).skip(3)) == first[3:]


def test_skipping_past_the_end_of_a_pass_is_refused(clips):
    with pytest.raises(ValueError, match="pass of 15 batches"):
        load(clips).to_torch().skip(16)
    with pytest.raises(ValueError, match=r"pass of 8 batches.*epochs=None"):
        list(load(clips, transform=IS_EVEN).to_torch().skip(9))


def test_a_mixture_that_pipe_made_is_shared_out(clips):
    first, second = (load(clips, split=split) for split in ("train[:28]", "train[28:56]"))
    mixed = first.pipe(lambda first: grain.IterDataset.mix([first, second]))
    assert sorted(ids(mixed.to_torch(1))) == EVERY[:56]
    foreign = first + grain.MapDataset.range(3).to_iter_dataset()
    with pytest.raises(ValueError, match="only what comes from load_numpy"):
        foreign.to_torch()


def test_a_state_that_does_not_fit_is_refused(clips):
    def state_of(loader):
        next(iter(loader))
        return saved(loader)

    is_odd = sf.Filter(lambda example: example["id"] % 2 == 1)
    state = state_of(load(clips, transform=IS_EVEN).to_torch())
    for other, message in (
        (load(clips, transform=IS_EVEN, batch_size=5).to_torch(), "not of this pipeline"),
        (load(clips, transform=is_odd).to_torch(), "gives other results"),
        (load(clips, transform=IS_EVEN).to_torch(2), "number of workers"),
    ):
        with pytest.raises(ValueError, match=message):
            other.load_state_dict(state)


@pytest.mark.parametrize("saw_the_end", [False, True])
def test_between_passes_the_pipeline_may_change(clips, saw_the_end):
    loader, resumed = load(clips).to_torch(), load(clips, batch_size=7).to_torch()
    list(itertools.islice(loader, len(loader) + saw_the_end))
    resumed.load_state_dict(saved(loader))
    if not saw_the_end:
        assert list(resumed) == []
    assert ids(resumed) == ids(loader)


@pytest.mark.parametrize(
    "arguments",
    [ONE_SEQUENCE["budget"], {"transform": IS_EVEN, "epochs": None}],
    ids=["one sequence", "filter"],
)
def test_another_rank_resumes_from_rank_zeros_state(clips, join_group, arguments):
    def loader_of(rank):
        join_group(2, rank)
        return load(clips, seed=None, shard="auto", **arguments).to_torch()

    first = loader_of(0)
    list(itertools.islice(first, 3))
    state = saved(first)
    second, resumed = loader_of(1), loader_of(1)
    second.load_state_dict({**state, "batches": 0})
    expected = ids(itertools.islice(second, 3, 6))
    resumed.load_state_dict(state)
    assert ids(itertools.islice(resumed, 3)) == expected
    assert min(expected) >= 30


def test_a_random_filter_cannot_resume_from_another_ranks_state(clips):
    step = sf.Filter(lambda _: np.random.random() < 0.5)
    first, second = (
        load(clips, shard=(n, 2), transform=step, epochs=None).to_torch() for n in (0, 1)
    )
    next(iter(first))
    with pytest.raises(ValueError, match="each rank's own state_dict"):
        second.load_state_dict(saved(first))


def test_ranks_with_no_group_need_a_seed(clips):
    assert "seed=" in refusal(load(clips, seed=None, shard=(0, 2)).to_torch())


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [({"split": "train[:17]"}, "unequal"), ({"transform": IS_EVEN}, "unknown.*sf.Filter")],
)
def test_counts_that_would_hang_a_job_are_refused(clips, arguments, problem):
    dataset = load(clips, shard=(1, 2), **arguments)
    with pytest.raises(ValueError, match=f"{problem}.*batch_count_multiple=1.*epochs=None"):
        dataset.to_torch()
    assert ids(dataset.to_torch(uneven=True)) == ids(dataset)
    assert next(iter(load(clips, shard=(1, 2), epochs=None, **arguments).to_torch()))


@pytest.mark.parametrize("name", ["budget", "packing"])
def test_steady_counts_are_equal_on_all_ranks(clips, name):
    loaders = [load(clips, shard=(n, 3), **ONE_SEQUENCE[name]).to_torch() for n in range(3)]
    assert len({count for x in loaders for count in (len(x), sum(1 for _ in x))}) == 1


def test_lookahead_keeps_the_state_behind(clips):
    loader, resumed = (load(clips, transform=IS_EVEN).to_torch(lookahead=1) for _ in "ab")
    batches = iter(loader)
    _, untrained = next(batches), next(batches)
    resumed.load_state_dict(saved(loader))
    assert ids(resumed) == ids([untrained, *batches])


@pytest.mark.parametrize("workers", [0, 2])
def test_after_an_error_the_pass_goes_on_at_the_same_batch(clips, tmp_path, workers):
    def fails_while_marked(example):
        if example["id"] == 30 and (tmp_path / "mark").exists():
            raise OSError("the disk is away")
        return example

    batches = iter(load(clips, transform=fails_while_marked, shuffle=False).to_torch(workers))
    (tmp_path / "mark").touch()
    found = ids(itertools.islice(batches, 7))
    assert "the disk is away" in refusal(batches, OSError)
    (tmp_path / "mark").unlink()
    assert found + ids(batches) == EVERY


def test_a_look_in_between_does_not_disturb_a_pass(clips):
    loader = load(clips).to_torch(2, persistent_workers=True)
    batches = iter(loader)
    first = next(batches)
    next(iter(loader))
    assert ids([first, *batches]) == ids(load(clips))


def test_it_leaves_the_global_generator_alone_and_can_be_copied(clips):
    loader, before = load(clips).to_torch(1), torch.get_rng_state()
    list(loader)
    assert torch.equal(torch.get_rng_state(), before)
    assert ids(copy.deepcopy(loader)) == ids(loader)


def test_options_of_a_data_loader_that_do_not_apply_are_refused(clips):
    with pytest.raises(TypeError, match=r"batch_size.*Give load_numpy the batch size"):
        load(clips).to_torch(batch_size=4)


@pytest.mark.slow
def test_array_record_gets_spawned_workers(build):
    builder = build(CLIP_FEATURES, CLIPS, file_format="array_record")
    dataset = load(builder, **ONE_SEQUENCE["budget"])
    assert_same(arrays(dataset.to_torch(2)), list(dataset))
