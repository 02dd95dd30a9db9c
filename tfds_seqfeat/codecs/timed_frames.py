"""Finds frames by their times in video files, going through each file once where it can."""

from __future__ import annotations

import atexit
import collections
import itertools
import os
import pathlib
import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tfds_seqfeat.codecs import files, video

if TYPE_CHECKING:
    import av

# To get further ahead than this, seeking is quicker than decoding.
_NEAR_SECONDS = 2.0


class TimedFrames:
    """Keeps a decoder open between requests, so that one which follows the last goes on from it."""

    def __init__(self) -> None:
        self._idle: collections.deque[_Decoder] = collections.deque(maxlen=1)
        _instances.add(self)

    def close(self) -> None:
        """Closes the decoder that waits. The next request opens another."""
        self._idle.clear()

    def at(
        self, path: pathlib.Path, times: Sequence[float], tolerances: Sequence[float]
    ) -> Iterator[av.VideoFrame]:
        """Yields the frame of each time, in seconds, or raises a `ValueError` if there is none.

        Several of these may be under way at once, and any may be abandoned.
        """
        try:
            decoder = self._idle.pop()
        except IndexError:
            decoder = None
        for count, (time, tolerance) in enumerate(zip(times, tolerances, strict=True), 1):
            if decoder is None or not decoder.is_near(path, time + tolerance):
                decoder = _Decoder(path, time + tolerance)
            frame = decoder.advance(time, tolerance)
            if count == len(times):  # The caller need not come back for the end.
                self._idle.append(decoder)
            yield frame


_instances: weakref.WeakSet[TimedFrames] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """A decoder cannot be closed once modules are gone, nor in a fork, which lacks its threads."""
    for instance in list(_instances):
        instance.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_all)


class _Decoder:
    """Goes forward through a file, from a frame that is no later than `start` if there is one."""

    def __init__(self, path: pathlib.Path, start: float) -> None:
        self._path, self._frames = path, _frames_from(path, start)
        self._frame = next(self._frames, None)

    def is_near(self, path: pathlib.Path, time: float) -> bool:
        is_open = path == self._path and self._frame is not None
        return is_open and 0 <= time - _seconds(self._frame) <= _NEAR_SECONDS

    def advance(self, time: float, tolerance: float) -> av.VideoFrame:
        while self._frame is not None and _seconds(self._frame) < time - tolerance:
            self._frame = next(self._frames, None)
        if self._frame is None:
            raise ValueError(f"{self._path} ends before {time:.4f} s. Copy it again.")
        if _seconds(self._frame) > time + tolerance:
            raise ValueError(
                f"{self._path} has no frame within {tolerance:.1g} s of {time:.4f} s: the next is "
                f"at {_seconds(self._frame):.4f} s. Mend the timestamps, or leave it out."
            )
        return self._frame


def _frames_from(path: pathlib.Path, time: float) -> Iterator[av.VideoFrame]:
    """A seek can end past its aim, where frames are stored out of order. Then it aims earlier."""
    video.import_av()
    for seconds_early in itertools.chain([0], (2**power for power in itertools.count())):
        with files.opened(path) as file, video.opened(*file) as (container, stream):
            stream.codec_context.thread_type = "AUTO"
            aim = time - seconds_early
            if seeks := aim > _NEAR_SECONDS:
                container.seek(int(aim / (stream.time_base or 1)), stream=stream)
            frames = (x for x in video.decoded(container, stream) if x.time is not None)
            first = next(frames, None)
            if first is not None and (_seconds(first) <= time or not seeks):
                yield first
                yield from frames
                return
            if not seeks:
                return


def _seconds(frame: av.VideoFrame | None) -> float:
    assert frame is not None and frame.time is not None
    return frame.time
