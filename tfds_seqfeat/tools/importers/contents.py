"""What `SequenceFolder` builds from what an importer has read."""

import itertools
import pathlib
from collections.abc import Iterator, Sequence

import tensorflow_datasets as tfds

from tfds_seqfeat.features import tfds_private
from tfds_seqfeat.features.leaves import walk
from tfds_seqfeat.tools.importers.imported import Entry, Imported, Request
from tfds_seqfeat.tools.writing import options
from tfds_seqfeat.tools.writing.examples import ExampleEncoder
from tfds_seqfeat.tools.writing.images import ImageOptions
from tfds_seqfeat.tools.writing.later import Later
from tfds_seqfeat.tools.writing.writer import Split, Work

_FIRST_EXAMPLES = 3


class ImportedContents:
    """The `Contents` of a folder of annotations."""

    leaves_gaps = False

    def __init__(self, request: Request, imported: Imported) -> None:
        self._request, self._imported = request, imported
        self.features = tfds.features.FeaturesDict(dict(imported.features))
        self.notes, self.faults = imported.notes, imported.faults
        self.other_files: list[str] = []
        self.counts = {split: len(entries) for split, entries in imported.splits.items() if entries}
        self.remedy = (
            "Fix them, or leave their examples out with --skip-bad (skip_bad=True)."
            if self.counts
            else "No example is without one, so fix them."
        )
        if not self.counts and not self.faults:
            raise ValueError(f"The annotations in {request.root} name no example.")
        images = self.features.keys() & {"image", "images"}
        self.supervised_keys: tuple[str, ...] | None = (
            (*images, "label") if images and "label" in self.features else None
        )
        leaves = list(walk(self.features))
        self.notes += [
            f"{leaf.path!r} has an alpha channel, as some file is partly transparent. To drop it, "
            f"give --channels {leaf.image.channels - 1}"
            for leaf in leaves
            if leaf.image and leaf.image.channels in (2, 4) and not request.channels
        ]
        if request.fps and not any(leaf.image and leaf.keys == ("images",) for leaf in leaves):
            raise ValueError(f"--fps acts on videos, but {request.root} names none. Leave it out.")
        # Importers have settled which way up each labelled photo lies.
        asked = ImageOptions(request.storing, request.apply_exif is not False, request.fps)
        self._encoder = ExampleEncoder(self.features, asked)

    def fingerprint(self, settings: tuple[object, ...]) -> str:
        request, imported = self._request, self._imported
        asked = (request.storing, request.apply_exif, request.channels)
        reading = (request.file_column, request.corners)
        described = (settings, asked, reading, options.described(self.features), imported.faults)
        keys = ((split, entry.key) for split, part in imported.splits.items() for entry in part)
        return options.digest(itertools.chain(described, keys, map(_state, imported.files)))

    def first_examples(self) -> list[str]:
        entries = itertools.chain.from_iterable(self._imported.splits.values())
        return [entry.key for entry in itertools.islice(entries, _FIRST_EXAMPLES)]

    def splits(self, limit: int | None) -> dict[str, Split]:
        splits = {}
        for split in self.counts:
            entries, place = self._imported.splits[split][:limit], tfds_private.shuffle_key(split)
            if not self._imported.keeps_order:
                entries.sort(key=lambda entry: place(ascii(entry.key)))
            splits[split] = Split(self._works(entries), len(entries))
        return splits

    def _works(self, entries: Sequence[Entry]) -> Iterator[Work]:
        return (self._encoder.work(entry.key, Later(entry.make, 0)) for entry in entries)


def _state(path: pathlib.Path) -> tuple[str, int, int, int]:
    status = path.stat()
    return str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns
