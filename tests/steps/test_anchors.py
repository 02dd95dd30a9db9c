"""`sf.Windows(anchors=)` makes samples of the flagged steps alone."""

import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import Reader, image, unbatched

import tfds_seqfeat as sf

NUMPY, TF = Reader("numpy"), Reader("tf")
LENGTHS = [6, 0, 9, 3, 12, 1, 7, 10, 5, 8, 2, 11]


@pytest.fixture(scope="module")
def episodes(build):
    def step(n, t):
        return {"image": image(2, 3), "time": t, "moves": (n + t) % 3 > 0}

    steps = tfds.features.Dataset({"image": sf.Image(), "time": np.int32, "moves": np.bool_})
    written = [
        {"id": n, "steps": [step(n, t) for t in range(length)]} for n, length in enumerate(LENGTHS)
    ]
    return build({"id": np.int64, "steps": steps}, written, shards=3)


@pytest.mark.parametrize("options", [{}, {"stride": 2, "edge": "drop"}, {"limit": 2}])
@pytest.mark.parametrize("pooled", [False, True])
def test_anchors_are_the_flagged_steps_and_windows_reach_the_others(
    episodes, reader, options, pooled
):
    steps = [sf.Windows("steps", {"time": [0, 1]}, anchors="moves", **options)]
    decoders = tfds.decode.PartialDecoding({"id": True, "steps": {"time", "moves"}})
    pure = {"pure_graph": True} if pooled and reader == TF else {}
    before = [sf.Map(lambda x: x)] if pooled and not pure else []
    found = unbatched(
        reader(episodes, transform=before + steps, decoders=decoders, batch_size=9, **pure)
    )
    flagged = {
        (n, t)
        for n, length in enumerate(LENGTHS)
        for t in range(0, length - ("edge" in options), options.get("stride", 1))
        if (n + t) % 3
    }
    given = {(x["id"], x["window_index"]) for x in found}
    counts = np.bincount([n for n, _ in flagged]).clip(max=options.get("limit"))
    assert given <= flagged and len(given) == len(found) == counts.sum()
    for x in found:
        t = x["window_index"]
        assert list(x["steps"]["time"]) == [t, min(t + 1, LENGTHS[x["id"]] - 1)]


def test_anchors_after_a_random_clip_are_not_counted_ahead(episodes):
    steps = [sf.Clip(2, start="random"), sf.Windows("steps", anchors="steps/moves")]
    found = unbatched(NUMPY(episodes, transform=steps, batch_size=9, epochs=5, seed=0))
    assert len(found) > 50 and all(x["steps"]["moves"] for x in found)
    assert sf.explain(episodes, split="train", transform=steps, numpy=True).batches is None


def never_moves(episode):
    return {"steps": {"moves": episode["steps"]["time"].values < 0}}


@pytest.mark.parametrize(
    ("before", "anchors", "message"),
    [
        ([], "time", r"'time' must be one bool for each element of 'steps', but is int32\[None\]"),
        ([], "idle", "'idle' is not a path inside the sequence"),
        ([sf.Map(never_moves, decode=False)], "moves", "steps/moves is False for every element"),
    ],
)
def test_bad_anchors(episodes, before, anchors, message):
    with pytest.raises(ValueError, match=message):
        NUMPY.load(
            episodes, batch_size=4, transform=[*before, sf.Windows("steps", anchors=anchors)]
        )
