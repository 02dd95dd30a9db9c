"""`tfds-seqfeat build`."""

from __future__ import annotations

import argparse
import os
from typing import Any

import tfds_seqfeat as sf
from tfds_seqfeat.data.checks import whole_number
from tfds_seqfeat.features import tfds_private
from tfds_seqfeat.tools.cli.output import prepare, printable
from tfds_seqfeat.tools.folders.scan import has_images


def run(arguments: argparse.Namespace) -> None:
    config = _beam_config(arguments.workers, arguments.beam_option)
    builder = sf.SequenceFolder(
        arguments.folder,
        name=arguments.name,
        data_dir=arguments.data_dir,
        labels=arguments.labels,
        fields=arguments.fields or arguments.fields is not None,
        masks=arguments.mask,
        skip_bad=arguments.skip_bad,
        file_format=arguments.file_format,
    )
    verb = "Unchanged:" if builder.data_path.exists() else "Built"
    prepare(builder, **config)
    lines = [f"{verb} {builder.name} {builder.version} in {builder.data_dir}", *_report(builder)]
    for version in tfds_private.list_all_versions(os.fspath(builder.data_path.parent))[:-1]:
        if arguments.overwrite:
            (builder.data_path.parent / str(version)).rmtree()
        fate = "Deleted" if arguments.overwrite else "Kept (--overwrite deletes it):"
        lines.append(f"{fate} the earlier version {version}")
    reader = "load_numpy" if arguments.file_format == "array_record" else "load"
    source, data_dir = f"{builder.name}:{builder.version}", os.fspath(builder.data_dir_root)
    split = "train" if "train" in builder.info.splits else next(iter(builder.info.splits))
    lines += [
        "Load it with:",
        "  import tfds_seqfeat as sf",
        f"  sf.{reader}({source!r}, split={split!r}, data_dir={data_dir!r}, batch_size=2)",
    ]
    print(printable("\n".join(lines)))


def _report(builder: sf.SequenceFolder) -> list[str]:
    lines = [str(builder.info.features)]
    lines += [
        f"{name}: {split.num_examples:,} examples" for name, split in builder.info.splits.items()
    ]
    examples = [example for split in builder.layout.splits.values() for example in split]
    for field in builder.layout.fields:
        if lacking := [example.name for example in examples if field not in example.nodes]:
            lines.append(
                f"{len(lacking):,} examples have no folder in {field!r}, so it is empty there, "
                f"such as {lacking[0]}"
            )
    if empty := [x.name for x in examples if not any(map(has_images, x.nodes.values()))]:
        lines.append(f"{len(empty):,} examples hold no image, such as {empty[0]}")
    if others := builder.other_files:
        lines.append(f"Skipped {len(others):,} files that are not images, such as {others[0]}")
    if builder.bad_files:
        lines += [
            f"Skipped {len(builder.bad_files):,} bad files:",
            *(f"  {bad}" for bad in builder.bad_files),
        ]
    return lines


def _beam_config(workers: int | None, options: list[str]) -> dict[str, Any]:
    if (workers is None or whole_number("--workers", workers) == 1) and not options:
        return {}
    try:
        from apache_beam.options.pipeline_options import PipelineOptions
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            '--workers and --beam-option need Apache Beam: pip install ".[beam]" in this '
            "package's checkout, or pip install apache-beam."
        ) from error
    flags = [f"--{option.lstrip('-')}" for option in options]
    runner = next((flag.partition("=")[2] for flag in flags if flag.startswith("--runner=")), None)
    if runner is None:
        # Beam's default runner downloads a program of its own.
        flags.append("--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner")
    if workers and runner is None:
        flags[:0] = [f"--direct_num_workers={workers}", "--direct_running_mode=multi_processing"]
    elif workers:
        flags.insert(0, f"--num_workers={workers}")
    return {"beam_options": PipelineOptions(flags)}
