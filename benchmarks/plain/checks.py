"""Checks that two sides deliver the same thing."""

import itertools
import zlib

import numpy as np

BATCHES_TO_CHECK = 3
# Stock TFDS decodes JPEG by a rougher method, and resizing kernels round differently.
LOSSY_TOLERANCE = 4


def values_of(batch):
    """Returns the padded values of any side's batch as one array."""
    leaf = batch["x"]
    if isinstance(leaf, list):
        return np.concatenate([np.ravel(item) for item in leaf])
    return np.asarray(leaf.values if hasattr(leaf, "sizes") else leaf)


def same_batch(workload, ours, peer, lossy=False):
    """Raises unless two batches have the same shapes and values."""
    one, other = values_of(ours), values_of(peer)
    if (lossy or workload.is_jpeg) and one.shape == other.shape:
        differences = one.ravel()[::7].astype(np.int32) - other.ravel()[::7]
        same = np.abs(differences).mean() < LOSSY_TOLERANCE
    else:
        same = np.array_equal(one, other) or one.size == other.size == 0
    if not same:
        raise AssertionError(f"In {workload.name}, the two sides give different values.")


def same_batches(workload, ours, peer, lossy=False):
    """Raises unless two streams start with the same batches."""
    pairs = zip(ours.endless, peer.endless, strict=True)
    for one, other in itertools.islice(pairs, BATCHES_TO_CHECK):
        same_batch(workload, one, other, lossy)


def same_images(found, expected):
    """Raises unless two iterables hold the same images, in any order."""
    found, expected = (
        sorted(zlib.crc32(np.asarray(image).tobytes()) for image in side)
        for side in (found, expected)
    )
    if found != expected:
        raise AssertionError("The images differ from those that were written.")


def same_sums(workload, batches):
    """Raises unless each example comes once, for a peer that reorders and keeps no sizes."""
    found = [int(row.sum()) for batch in batches for row in values_of(batch)]
    written = [sum(int(image.sum()) for image in example) for example in workload.examples]
    if sorted(found) != sorted(written):
        raise AssertionError(f"In {workload.name}, the peer's examples differ from those written.")
