"""Episodes for the tests of `sf.Windows`, and the samples that plain indexing makes of them."""

import numpy as np
import tensorflow_datasets as tfds
import tree
from helpers import image, to_numpy

import tfds_seqfeat as sf

LENGTHS = [0, 5, 1, 9, 0, 0, 3, 12, 2, 7, 4, 0]
EVERY = [(n, t) for n, length in enumerate(LENGTHS) for t in range(length)]
FEATURES = {
    "id": np.int64,
    "tags": sf.Sequence(np.int32),
    "steps": sf.Sequence(
        {"seen": {"image": sf.Image()}, "time": np.int32, "words": sf.Sequence(np.str_)}
    ),
}
EPISODES = [
    {
        "id": n,
        "tags": list(range(n % 3)),
        "steps": {
            "seen": {"image": [image(4 + t % 3, 4 + n, seed=20 * n + t) for t in range(length)]},
            "time": list(range(length)),
            "words": [[b"%d.%d" % (n, t)] * ((n + t) % 4) for t in range(length)],
        },
    }
    for n, length in enumerate(LENGTHS)
]
PAIRS = sf.Windows("steps", [-1, 0])
# For tests of order, which need no image and so trace faster.
TIMES = tfds.decode.PartialDecoding({"id": True, "steps": {"time"}})


def names(batches):
    return [
        (int(n), int(t))
        for batch in map(to_numpy, batches)
        for n, t in zip(batch["id"], batch["window_index"], strict=True)
    ]


def indexed(node, anchor, offsets):
    """Offsets are a list, a dict that follows the nesting, or None for the anchor's element."""
    if isinstance(node, dict):
        return {
            key: indexed(child, anchor, offsets.get(key) if isinstance(offsets, dict) else offsets)
            for key, child in node.items()
        }
    if offsets is None:
        return node[anchor]
    return [node[min(max(anchor + n, 0), len(node) - 1)] for n in offsets]


def mask(length, anchor, offsets):
    if isinstance(offsets, dict):
        return {key: mask(length, anchor, each) for key, each in offsets.items()}
    return np.array([0 <= anchor + n < length for n in offsets])


def by_indexing(offsets=None, stride=1, edge="repeat", episodes=EPISODES):
    samples = []
    for episode in episodes:
        length = len(episode["steps"]["time"])
        for t in range(0, length, stride):
            masks = {"window_mask": mask(length, t, offsets)} if offsets else {}
            if edge == "repeat" or all(map(np.all, tree.flatten(masks))):
                steps = indexed(episode["steps"], t, offsets)
                samples.append({**episode, "steps": steps, "window_index": t, **masks})
    return samples


def later(example):
    times = example["steps"]["time"]
    times = times._replace(values=times.values + 100) if hasattr(times, "sizes") else times + 100
    return {**example, "steps": {**example["steps"], "time": times}}
