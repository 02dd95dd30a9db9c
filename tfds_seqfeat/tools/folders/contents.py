"""What `SequenceFolder` builds from a folder of plain files."""

import functools
import itertools
import pathlib
from collections.abc import Iterable, Mapping, Sequence

from tfds_seqfeat.features import tfds_private
from tfds_seqfeat.tools.folders import encoding, report
from tfds_seqfeat.tools.folders.layout import Example
from tfds_seqfeat.tools.folders.reading import read_folder
from tfds_seqfeat.tools.importers.imported import Request
from tfds_seqfeat.tools.writing import options
from tfds_seqfeat.tools.writing.serializer import Serializer
from tfds_seqfeat.tools.writing.writer import Outcome, Result, Split, Work


class FolderContents:
    """The `Contents` of a folder of plain files. The options are those of `SequenceFolder`."""

    def __init__(
        self,
        request: Request,
        data_dir: pathlib.Path,
        fields: Mapping[str, str] | Sequence[str] | bool | None,
        masks: Sequence[str] | bool,
        labels: bool,
        workers: int,
    ) -> None:
        self._root, self.fps, self._workers = request.root, request.fps, workers
        storing, channels, progress = request.storing, request.channels, request.progress
        layout, self.notes, self.other_files = read_folder(
            self._root, data_dir, fields, masks, labels, storing, channels, progress
        )
        self.layout, self.features, self.faults = layout, layout.features(), layout.unpaired
        self.counts = {split: len(examples) for split, examples in layout.splits.items()}
        self.leaves_gaps = any(map(layout.is_aligned, layout.fields))
        is_supervised = layout.classes and len(layout.fields) == 1
        self.supervised_keys: tuple[str, ...] | None = (
            (*layout.fields, "label") if is_supervised else None
        )
        self.remedy = (
            "Add their partners, or skip them with --skip-bad (skip_bad=True)."
            if layout.splits
            else "Say what the names share with --fields NAME=PATTERN."
        )
        files = (file for field in layout.fields for file, _ in layout.slots(field) if file)
        if self.fps and self.counts and not any(file.header.format == "video" for file in files):
            raise ValueError(f"--fps acts on videos, but {self._root} holds none. Leave it out.")

    def fingerprint(self, settings: tuple[object, ...]) -> str:
        layout = self.layout
        kinds = [type(field.connector).__name__ for field in layout.fields.values()]
        examples = ((split, example) for split, part in layout.splits.items() for example in part)
        described = (settings, kinds, layout.fields, layout.classes, layout.unpaired)
        return options.digest(itertools.chain(described, examples))

    def first_examples(self) -> list[str]:
        return list(report.first_examples(self.layout, str(self._root)))

    def splits(self, limit: int | None) -> dict[str, Split]:
        """The examples come in the order that TFDS would shuffle to."""
        sizes, splits = encoding.expected_bytes(self.layout, self.fps, self._workers), {}
        for split, examples in self.layout.splits.items():
            place = tfds_private.shuffle_key(split)
            chosen = sorted(examples[:limit], key=lambda example: place(example.key))
            splits[split] = Split(self._works(chosen), len(chosen), sizes[split])
        return splits

    def _works(self, examples: Sequence[Example]) -> Iterable[Work]:
        serializer = Serializer(self.features)

        def finish(example: Example, outcomes: Sequence[Outcome]) -> Result:
            values, bad = encoding.assemble(example, self.layout, outcomes)
            return Result(serializer(self.features.encode_example(values)) if values else None, bad)

        for example in examples:
            jobs = encoding.jobs_of(example, self.layout.fields, self.fps)
            yield Work(f"The example {example.name!r}", jobs, functools.partial(finish, example))
