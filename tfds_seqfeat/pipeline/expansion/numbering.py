"""Divides examples among shards, so that each gets about as many samples."""

import numpy as np


def balanced_cuts(starts: np.ndarray, shards: int) -> np.ndarray:
    """Cuts between examples, such that no two shards differ by more than one example's samples.

    It starts from even cuts, and then passes examples along from a largest shard to a smallest.
    Bárány and Grinberg ("Block partitions of sequences") show that this ends.

    Args:
        starts: The number of each example's first sample, and last the number of all samples.
        shards: How many shards there are.

    Returns:
        The number of each shard's first sample, and last the number of all samples.
    """
    cuts = starts.searchsorted(starts[-1] * np.arange(shards + 1) // shards)
    cuts[-1], most, largest = len(starts) - 1, np.diff(starts).max(initial=0), None
    while np.ptp(sizes := np.diff(starts[cuts])) > most:
        largest = int(sizes.argmax()) if largest is None else largest
        smallest = np.flatnonzero(sizes == sizes.min())
        needy = int(smallest[np.abs(smallest - largest).argmin()])
        if needy > largest:
            cuts[needy] -= 1
        else:
            cuts[needy + 1] += 1
        if abs(needy - largest) == 1:
            largest = None
    return starts[cuts]
