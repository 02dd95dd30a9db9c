"""Steps before `sf.Windows` see episodes, and those after it see samples."""

import numpy as np
import pytest
from helpers import Reader, assert_same, image, slow, unbatched
from window_data import EPISODES, EVERY, LENGTHS, PAIRS, by_indexing, later, names

import tfds_seqfeat as sf

NUMPY = Reader("numpy")


@pytest.mark.parametrize(
    ("name", "decode"),
    [slow("tf", (False, True)), ("numpy", (False, True)), ("numpy", (True, False))],
)
def test_steps_before_see_episodes_and_steps_after_see_samples(episodes, name, decode):
    steps = [
        sf.Clip(6, fields="steps"),
        sf.Filter(lambda episode: episode["steps"]["time"].lengths[0] != 5),
        sf.Map(later, decode=decode[0]),
        PAIRS,
        sf.Filter(lambda sample: sample["window_index"] != 1),
        sf.Map(later, decode=decode[1]),
        sf.Clip(1, fields=["tags", "steps/words"]),
    ]
    changed = []
    for episode in (x for x in EPISODES if LENGTHS[x["id"]] != 5):
        old = episode["steps"]
        new = {
            "seen": {"image": old["seen"]["image"][:6]},
            "time": [t + 200 for t in old["time"][:6]],
            "words": [words[:1] for words in old["words"][:6]],
        }
        changed.append({**episode, "tags": episode["tags"][:1], "steps": new})
    expected = [x for x in by_indexing([-1, 0], episodes=changed) if x["window_index"] != 1]
    assert_same(unbatched(Reader(name)(episodes, batch_size=5, transform=steps)), expected)


def test_a_clip_before_windows_shortens_the_episode(anyhow):
    steps = [sf.Clip(3, stride=2, start="random", fields="steps"), PAIRS]
    dataset = NUMPY.load(anyhow, batch_size=1, transform=steps, shuffle=True, seed=1)
    found = unbatched(dataset)
    assert len(found) == sum(min(-(-length // 2), 3) for length in LENGTHS)
    starts = {(x["id"], x["steps"]["time"][1] - 2 * x["window_index"]) for x in found}
    assert len(starts) == np.count_nonzero(LENGTHS) and any(start for _, start in starts)


def test_a_function_that_draws_runs_once_for_each_episode_and_pass(episodes):
    calls = []

    def note(episode, rng):
        calls.append(int(episode["id"]))
        return episode

    steps = [sf.Map(note, decode=False, random=True), PAIRS]
    dataset = NUMPY.load(episodes, batch_size=4, transform=steps, shuffle=True, epochs=2)
    calls.clear()
    assert sorted(names(dataset)) == sorted(EVERY * 2)
    assert sorted(calls) == sorted([*range(12)] * 2)
    with pytest.raises(TypeError, match="not known ahead"):
        len(dataset)


def test_geometry_is_drawn_for_each_sample_and_shared_by_its_frames(episodes):
    steps = [sf.Windows("steps", [0, 0]), sf.CenterCrop((4, 4)), sf.RandomFlip()]
    flips = set()
    for x in unbatched(NUMPY(episodes, batch_size=16, transform=steps, seed=0)):
        whole = EPISODES[x["id"]]["steps"]["seen"]["image"][x["window_index"]]
        top, left = (round((side - 4) / 2) for side in whole.shape[:2])
        middle, (first, second) = whole[top:, left:][:4, :4], x["steps"]["seen"]["image"]
        flipped = not np.array_equal(first, middle)
        assert_same([first, second], [middle[:, ::-1] if flipped else middle] * 2)
        flips.add((x["id"], flipped))
    assert {(7, False), (7, True)} <= flips


@pytest.fixture(scope="module")
def counted(build):
    """Builds episodes of given lengths. Step n of episode e has the number 100 e + n."""

    def episodes(lengths):
        steps = sf.Sequence({"image": sf.Image(), "number": np.int32})
        written = [
            {
                "steps": {
                    "image": [image(1, n + 1) for n in range(length)],
                    "number": [100 * e + n for n in range(length)],
                }
            }
            for e, length in enumerate(lengths)
        ]
        return build({"steps": steps}, written)

    return episodes


@pytest.mark.parametrize("before", [[], slow([sf.Clip(9, start="random")])])
def test_hosts_with_different_seeds_share_no_drawn_sample(counted, before):
    builder = counted([5, 1, 0, 19, 12, 3, 17, 2, 20, 4, 30, 1, 1, 16])
    steps = [*before, sf.Windows("steps", limit=None if before else 9)]
    for hosts in range(2, 17):
        shards = [
            [
                int(x["steps"]["number"])
                for x in sf.load_numpy(
                    builder, split="train", transform=steps, shard=(n, hosts), seed=n
                )
            ]
            for n in range(hosts)
        ]
        found = [number for shard in shards for number in shard]
        assert len(found) == len(set(found)) == 71
        assert np.ptp(list(map(len, shards))) <= 9


def test_relabelling_episodes_of_one_length_windows_every_leaf(counted, reader):
    def relabel(episode):
        steps = episode["steps"]
        return {"steps": {"image": steps["image"][1:], "previous": steps["number"].values[:-1]}}

    steps = [sf.Map(relabel, decode=False), sf.Windows("steps", [0, 1])]
    (batch,) = reader(counted([3, 3]), batch_size=8, transform=steps)
    assert batch["steps"]["previous"].tolist() == [[0, 1], [1, 1], [100, 101], [101, 101]]
    assert batch["steps"]["image"].sizes[..., 1].tolist() == [[2, 3], [3, 3]] * 2


def test_a_renamed_sequence_of_one_length_is_still_summarised_by_element(counted):
    source = sf.Source(counted([3, 3]), transform=lambda e: {"n": e["steps"]["number"].values * 2})
    found = sf.statistics(source, split="train", fields="n")["n"]
    assert (found["count"], found["mean"].tolist()) == (6, 102)
