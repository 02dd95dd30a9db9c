"""`tfds-seqfeat convert`."""

import argparse
import re

from tfds_seqfeat.roles.points import POINT_FORMATS, Points
from tfds_seqfeat.tools.cli.output import how_to_load, say
from tfds_seqfeat.tools.conversion.convert import SIZE_FLAGS, Conversion
from tfds_seqfeat.tools.writing import disk, options


def run(arguments: argparse.Namespace) -> None:
    if wrong := [word for word in arguments.role if "=" not in word]:
        raise ValueError(f"--role takes PATH=ROLE, such as depth=mask, but got {wrong[0]!r}.")
    sizes = (arguments.min_side, arguments.max_side)
    conversion = Conversion(
        arguments.dataset,
        arguments.data_dir,
        arguments.name,
        options.storing_for(arguments.encoding, arguments.quality, *sizes, apply_exif=True),
        {path: _role(text) for path, _, text in (word.rpartition("=") for word in arguments.role)},
        arguments.file_format,
        arguments.skip_bad,
        arguments.overwrite,
        arguments.workers,
    )
    old = conversion.source.info
    say(str(conversion.features))
    say(*(f"{name}: {split.num_examples:,} examples" for name, split in old.splits.items()))
    if arguments.dry_run or not conversion.is_done:
        expected = disk.readable(conversion.expected_bytes)
        say(f"Expected size: {expected}, from {disk.readable(old.dataset_size)}")
    if arguments.dry_run:
        disk.check_room(conversion.folder, conversion.expected_bytes, SIZE_FLAGS)
        say(*conversion.notes, "This was a dry run, so nothing was written.")
        return
    builder = conversion.run(progress=True)
    if conversion.bad:
        say(f"Skipped {len(conversion.bad):,} bad examples:", *(f"  {x}" for x in conversion.bad))
    say(
        *conversion.notes,
        f"{'Unchanged:' if conversion.is_done else 'Wrote'} {builder.name} {builder.version} in "
        f"{builder.data_dir} ({disk.readable(builder.info.dataset_size)})",
        *how_to_load(builder, conversion.data_dir),
    )


def _role(text: str) -> str | Points:
    """Points are their format, and after a colon the pairs that a flip swaps: `XY:1-2,3-4`."""
    name, colon, pairs = text.partition(":")
    if name not in POINT_FORMATS:
        return text
    if not re.fullmatch(r"(\d+-\d+(,\d+-\d+)*)?", pairs):
        raise ValueError(
            f"--role takes points as XY, or with pairs as XY:1-2,3-4, but got {text!r}."
        )
    mirror = [tuple(map(int, pair.split("-"))) for pair in pairs.split(",") if pair]
    return Points(name, mirror=mirror if colon else None)
