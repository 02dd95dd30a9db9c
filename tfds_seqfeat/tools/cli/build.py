"""`tfds-seqfeat build`."""

import argparse
import pathlib

import tfds_seqfeat as sf
from tfds_seqfeat.tools.cli.output import how_to_load, prepare, say
from tfds_seqfeat.tools.folders.sides import PairedFolderError
from tfds_seqfeat.tools.importers.formats import FILES
from tfds_seqfeat.tools.writing import disk, versions


def run(arguments: argparse.Namespace) -> None:
    config = _beam_config(arguments.workers, arguments.beam_option)
    builder = _builder(arguments)
    is_built = builder.data_path.exists()
    if builder.format != FILES:
        say(f"Reading {builder.root} as {builder.format}")
    say(str(builder.info.features))
    say(*(f"{name}: {count:,} examples" for name, count in builder.contents.counts.items()))
    say(*builder.notes)
    if arguments.dry_run:
        say("The first examples:", *(f"  {line}" for line in builder.first_examples()))
    if arguments.dry_run or not is_built:
        say(f"Expected size: {disk.readable(builder.expected_bytes)}")
    if arguments.dry_run:
        disk.check_room(pathlib.Path(builder.data_dir), builder.expected_bytes)
        say("This was a dry run, so nothing was written.")
        return
    prepare(builder, **config)
    if builder.bad_files:
        leaves_gaps = builder.contents.leaves_gaps
        gaps = ", each of which leaves a 0x0 image in its sequence" if leaves_gaps else ""
        say(
            f"Skipped {len(builder.bad_files):,} bad files{gaps}:",
            *(f"  {x}" for x in builder.bad_files),
        )
    count, size = builder.info.splits.total_num_examples, disk.readable(builder.info.dataset_size)
    say(
        f"{'Unchanged:' if is_built else 'Built'} {builder.name} {builder.version} in "
        f"{builder.data_dir} ({count:,} examples, {size})"
    )
    dataset = pathlib.Path(builder.data_dir).parent
    earlier = versions.earlier_versions(dataset)
    if arguments.overwrite:
        versions.delete_earlier_versions(dataset)
    fate = "Deleted" if arguments.overwrite else "Kept (--overwrite deletes it):"
    say(*(f"{fate} the earlier version {folder.name}" for folder in earlier))
    say(*how_to_load(builder, builder.data_dir_root))


def _builder(arguments: argparse.Namespace) -> sf.SequenceFolder:
    if None in arguments.mask and any(arguments.mask):
        raise ValueError("--mask with no name takes the whole folder, so give no other --mask.")
    try:
        return sf.SequenceFolder(
            arguments.folder,
            name=arguments.name,
            data_dir=arguments.data_dir,
            format=arguments.format,
            table=arguments.table,
            file_column=arguments.file_column,
            corners=arguments.corners,
            allow_outside=arguments.allow_outside,
            labels=arguments.labels,
            fields=_fields(arguments.fields),
            masks=None in arguments.mask or arguments.mask,
            encoding=arguments.encoding,
            quality=arguments.quality,
            fps=arguments.fps,
            min_side=arguments.min_side,
            max_side=arguments.max_side,
            channels=arguments.channels,
            apply_exif=arguments.exif,
            skip_bad=arguments.skip_bad,
            file_format=arguments.file_format,
            workers=arguments.workers,
        )
    except PairedFolderError as error:
        raise PairedFolderError(error.root, error.pairing, arguments.command_line) from None


def _fields(words: list[str] | bool | None) -> dict[str, str] | list[str] | bool | None:
    """Turns `--fields` and `--no-fields` into the builder's option."""
    if not isinstance(words, list):
        return words
    patterns = dict(word.split("=", 1) for word in words if "=" in word)
    if patterns and len(patterns) < len(words):
        raise ValueError(
            f"--fields takes folder names, or NAME=PATTERN with each name once, but got {words}. "
            f"Put each pattern in quotes."
        )
    return patterns or words or True


def _beam_config(workers: int | None, options: list[str]) -> dict[str, object]:
    if not options:
        return {}
    try:
        from apache_beam.options.pipeline_options import PipelineOptions
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            '--beam-option needs Apache Beam: pip install ".[beam]" in this package\'s checkout, '
            "or pip install apache-beam."
        ) from error
    flags = [f"--{option.lstrip('-')}" for option in options]
    is_local = not any(flag.startswith("--runner=") for flag in flags)
    if is_local:
        # Beam's default runner downloads a program of its own.
        flags.append("--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner")
    if workers and is_local:
        flags[:0] = [f"--direct_num_workers={workers}", "--direct_running_mode=multi_processing"]
    elif workers:
        flags.insert(0, f"--num_workers={workers}")
    return {"beam_options": PipelineOptions(flags)}
