"""Wherever Ctrl-C cuts `next` short, going on gives every batch, and no lock stays held."""

import os
import sys
import threading

import numpy as np
import pytest
from helpers import CLIP_FEATURES, CLIPS, assert_same, long, slow

import tfds_seqfeat as sf

PACKAGE = os.path.dirname(sf.__file__) + os.sep
WAIT = threading.Condition.wait.__code__


def next_despite_interrupts(iterator, interrupted):
    """Gives the next batch or None, after one interrupt at each new place on the way to it.

    Python runs a signal's handler as a function starts, as a built-in returns and during a wait.
    A profile function that raises at those points does the same, and misses none by chance.
    """

    def interrupt(frame, event, function):
        if frame.f_code is WAIT:
            can_run_handler = event == "c_call" and function.__name__ == "acquire"
        else:
            can_run_handler = event in ("call", "c_return") and is_ours(frame)
        if not can_run_handler:
            return
        while frame and not is_ours(frame):
            frame = frame.f_back
        if frame and (place := (frame.f_code, frame.f_lasti, event)) not in interrupted:
            # Once the batch has left `_next`, it is the caller's to lose.
            while frame and frame.f_code.co_qualname != "BatchIterator._next":
                frame = frame.f_back
            if frame:
                interrupted.add(place)
                raise KeyboardInterrupt

    while True:
        sys.setprofile(interrupt)
        try:
            return next(iterator, None)
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)


def is_ours(frame):
    return frame.f_code.co_filename.startswith(PACKAGE)


def doubled(example, _):
    return {**example, "id": np.int64(2 * example["id"])}


FUNCTION = sf.Map(doubled, decode=False, random=True)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # In finalizers.
@pytest.mark.parametrize(
    ("file_format", "options"),
    [
        pytest.param("tfrecord", {"workers": 0, "transform": [FUNCTION]}, id="function"),
        pytest.param("tfrecord", {"workers": 2}, id="threads"),
        slow("array_record", {"workers": 0}, id="array_record"),
        slow("parquet", {"workers": 0, "batching": sf.Batching(buckets=2)}, id="buckets"),
        slow("tfrecord", {"workers": 0, "transform": [sf.Windows("frames")]}, id="index"),
        long("tfrecord", {"workers": 0, "transform": [FUNCTION, sf.Windows("frames")]}, id="pool"),
    ],
)
def test_ctrl_c_at_any_place_loses_no_batch(build, file_format, options):
    source = build(CLIP_FEATURES, CLIPS[:12], shards=2, file_format=file_format)
    options = {"split": "train", "batch_size": 4, "shuffle": True, "seed": 0, "epochs": 2} | options
    iterator, found, interrupted = iter(sf.load_numpy(source, **options)), [], set()
    while (batch := next_despite_interrupts(iterator, interrupted)) is not None:
        found.append(batch)
    assert len(interrupted) > 10
    # Other threads would wait for any lock that this one had kept.
    assert_same(found, list(sf.load_numpy(source, **options | {"workers": 2})))
