"""Builds a folder's splits on Beam, whose workers report each bad file through a shared folder."""

from __future__ import annotations

import dataclasses
import functools
import json
import pathlib
import shutil
import uuid
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from tfds_seqfeat.arrays.backend import Tree
from tfds_seqfeat.tools.folders import encoding
from tfds_seqfeat.tools.folders.layout import Example, Layout
from tfds_seqfeat.tools.writing.writer import run_job

if TYPE_CHECKING:
    import apache_beam as beam

_BAD_FILES = "bad-files"


def examples(layout: Layout, split: str, fps: float | None, draft: pathlib.Path) -> beam.PTransform:
    """Gives the transform that makes a split's keys and examples."""
    import apache_beam as beam

    fields_only = dataclasses.replace(layout, splits={})
    encode = functools.partial(_encoded, fields_only, fps, draft / _BAD_FILES)
    return beam.Create(layout.splits[split]) | beam.FlatMap(lambda example: encode(example))


def run(draft: pathlib.Path, write_splits: Callable[[], None]) -> tuple[list[str], bool]:
    """Gives the bad files that the workers noted, and whether every split has an example."""
    notes, is_whole = draft / _BAD_FILES, True
    notes.mkdir()
    try:
        write_splits()
    except AssertionError, ValueError:  # TFDS fails on a split with no example left.
        if not any(notes.iterdir()):
            raise
        is_whole = False
    bad = [line for note in notes.iterdir() for line in json.loads(note.read_text())]
    shutil.rmtree(notes)
    return bad, is_whole


def _encoded(
    layout: Layout, fps: float | None, notes: pathlib.Path, example: Example
) -> Iterator[tuple[str, Tree]]:
    outcomes = [run_job(job) for job in encoding.jobs_of(example, layout.fields, fps)]
    values, bad = encoding.assemble(example, layout, outcomes)
    if bad:
        (notes / uuid.uuid4().hex).write_text(json.dumps(bad))
    if values is not None:
        yield example.key, values
