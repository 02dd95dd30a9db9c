"""Reads a remote file as a local one, fetching it in large pieces and each piece once.

A request costs far more than a record, and worker processes need records that lie side by side.
So whole pieces are fetched, and kept among the downloads for all later reads.
"""

import bisect
import concurrent.futures
import functools
import io
import warnings
from collections.abc import Iterable
from typing import IO

from tfds_seqfeat.storage import stores
from tfds_seqfeat.storage.downloads import FOLDER_VARIABLE, LIMIT_VARIABLE, Downloads
from tfds_seqfeat.storage.stores import RemoteState

# The bytes of a piece, and the fewest of one that is cut to hold whole parts of the file.
_OBJECT_PIECES = 4 << 20, 1 << 20
# Outside an object store, each piece costs a second request, for the file's version.
_OTHER_PIECES = 16 << 20, 4 << 20
# Reading in order fetches ahead by up to this share of what lies behind, and up to so many bytes.
_AHEAD_SHARE, _AHEAD_BYTES = 1 / 5, 28 << 20
# A read that gets no whole piece takes these bytes more, which hold a record's checksum.
_TRAILING_BYTES = 16


class RemoteFile:
    """One version of a remote file. Threads may share it, each with a stream of its own."""

    def __init__(self, state: RemoteState, downloads: Downloads) -> None:
        self._state, self._downloads = state, downloads
        self.size = state.size
        pieces = _OBJECT_PIECES if stores.is_object_store(state.name) else _OTHER_PIECES
        self._piece_bytes, self._least_bytes = pieces
        self._cuts = [*range(0, self.size, self._piece_bytes), self.size]
        self._reads_ahead = True
        self._fetched: set[tuple[int, int]] = set()
        # The bytes that were read, less those of the pieces that had to be fetched a second time.
        self.credit = 0

    def open(self) -> IO[bytes]:
        return _Stream(self)  # type: ignore[return-value]

    def cut_at(self, starts: Iterable[int], end: int) -> None:
        """Has pieces follow the parts that are read whole, such as row groups, up to `end`.

        Small parts share a piece. What lies after `end` is the last piece.
        """
        cuts = [0]
        for start in starts:
            if cuts[-1] + self._least_bytes <= start < end:
                cuts.append(start)
        self._cuts, self._reads_ahead = sorted({*cuts, max(end, 0), self.size}), False

    def around(self, position: int, wanted: int) -> tuple[range, IO[bytes]]:
        """Opens some bytes of the file that include this position, and says which they are.

        If a shuffle jumps among more pieces than the disk keeps, each record could cost a whole
        piece. So pieces are fetched again only as far as reads have paid for them, and otherwise
        just the `wanted` bytes are.
        """
        number = bisect.bisect(self._cuts, position) - 1
        start, stop = self._cuts[number : number + 2]
        if found := self._downloads.find(self._key(start, stop), stop - start):
            return range(start, stop), found
        if (start, stop) in self._fetched:
            if self.credit <= 0:
                warnings.warn(
                    f"The disk does not keep the remote files that are being read, so records are "
                    f"fetched one by one, which is slow. Raise {LIMIT_VARIABLE}, or point "
                    f"{FOLDER_VARIABLE} at a disk with more room.",
                    stacklevel=1,
                )
                stop = min(position + wanted + _TRAILING_BYTES, stop)
                return range(position, stop), io.BytesIO(stores.fetch(self._state, position, stop))
            self.credit -= stop - start
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            # If a later piece fails, the read that needs it tries again and reports the error.
            for later in self._following(number):
                pool.submit(lambda later: self._piece(later).close(), later)
            return range(start, stop), self._piece(number)

    def _following(self, number: int) -> list[int]:
        """Gives the pieces to fetch together with this one, so that their requests overlap."""
        ahead = int(min(self._cuts[number] * _AHEAD_SHARE, _AHEAD_BYTES)) // self._piece_bytes
        numbers = range(number + 1, len(self._cuts) - 1)[: ahead * self._reads_ahead]
        return [n for n in numbers if (self._cuts[n], self._cuts[n + 1]) not in self._fetched]

    def _piece(self, number: int) -> IO[bytes]:
        start, stop = self._cuts[number : number + 2]
        fetch = functools.partial(stores.fetch, self._state, start, stop)
        piece = self._downloads.get(self._key(start, stop), stop - start, fetch)
        self._fetched.add((start, stop))
        return piece

    def _key(self, start: int, stop: int) -> str:
        return repr((*self._state, start, stop))


class _Stream(io.RawIOBase):
    """It holds one piece open, which it can go on reading even if the piece is deleted."""

    def __init__(self, file: RemoteFile) -> None:
        self._file, self._position = file, 0
        self._held = range(0)
        self._piece: IO[bytes] = io.BytesIO()

    def read(self, size: int = -1) -> bytes:
        stop = self._file.size if size < 0 else min(self._position + size, self._file.size)
        parts = []
        while self._position < stop:
            if self._position not in self._held:
                held, piece = self._file.around(self._position, stop - self._position)
                self._piece.close()
                self._held, self._piece = held, piece
            count = min(stop, self._held.stop) - self._position
            self._piece.seek(self._position - self._held.start)
            parts.append(self._piece.read(count))
            self._position += count
            self._file.credit += count
        return b"".join(parts)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._piece.close()
        super().close()
