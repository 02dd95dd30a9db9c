"""Parses the command line, and turns a user's mistake into a short message."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

import tfds_seqfeat as sf
from tfds_seqfeat.tools.cli import build, demo
from tfds_seqfeat.tools.cli.output import printable, quiet, save


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        with quiet():
            arguments.run(arguments)
    except (ValueError, OSError, ModuleNotFoundError) as error:
        print(f"tfds-seqfeat: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "tfds-seqfeat", description="Build and look at TFDS datasets of image sequences."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {sf.__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)

    def command(name: str, run: object, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
        sub.set_defaults(run=run)
        return sub

    sub = command("demo", demo.run, "generate a small dataset, build it, batch it and report")
    sub.add_argument("--data-dir", help="keep the dataset here (default: a temporary folder)")
    sub.add_argument(
        "-o", "--output", default="demo_batch.png", help="the picture (default: %(default)s)"
    )

    sub = command("build", build.run, "build a dataset from folders of images")
    sub.add_argument("folder", help="each entry is an example; each level below is a sequence")
    sub.add_argument("--data-dir", help="where the dataset goes (default: TFDS's data_dir)")
    sub.add_argument("--name", help="the dataset's name (default: the folder's)")
    sub.add_argument("--labels", action="store_true", help="the first level of folders are classes")
    sub.add_argument(
        "--fields",
        nargs="*",
        metavar="NAME",
        help="the first level of folders (or those named) are parallel trees, matched by name",
    )
    sub.add_argument(
        "--mask",
        action="append",
        default=[],
        metavar="NAME",
        help="this parallel tree holds masks; implies --fields",
    )
    sub.add_argument("--skip-bad", action="store_true", help="leave out bad files, and list them")
    sub.add_argument("--overwrite", action="store_true", help="once built, delete earlier versions")
    sub.add_argument("--file-format", choices=["tfrecord", "array_record", "parquet"])
    sub.add_argument("--workers", type=int, metavar="N", help="build on Beam, in N processes")
    sub.add_argument(
        "--beam-option",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="build on Beam with this pipeline option, such as runner=DataflowRunner",
    )

    inspect = command("inspect", _inspect, "report lengths, sizes, bytes and padding waste")
    show = command("show", _show, "draw one batch, with its padding marked")
    for sub, batch_size in ((inspect, 32), (show, 4)):
        sub.add_argument("dataset", help="a dataset's name, or its prepared directory")
        sub.add_argument("--data-dir", help="where to look for the name")
        sub.add_argument("--split", default="train", help="(default: %(default)s)")
        sub.add_argument(
            "--batch-size", type=int, default=batch_size, help="(default: %(default)s)"
        )
    inspect.add_argument("--json", action="store_true", help="print JSON")
    show.add_argument("-o", "--output", default="batch.png", help="(default: %(default)s)")
    show.add_argument(
        "--field", action="append", default=[], help="draw this (default: all images)"
    )
    show.add_argument("--seed", type=int, help="draw a batch of shuffled examples")
    return parser


def _inspect(arguments: argparse.Namespace) -> None:
    report = sf.inspect(
        arguments.dataset,
        split=arguments.split,
        data_dir=arguments.data_dir,
        batch_size=arguments.batch_size,
        progress=sys.stderr.isatty(),
    )
    print(report.to_json() if arguments.json else report)


def _show(arguments: argparse.Namespace) -> None:
    picture = sf.show(
        arguments.dataset,
        split=arguments.split,
        data_dir=arguments.data_dir,
        batch_size=arguments.batch_size,
        fields=arguments.field,
        shuffle=arguments.seed is not None,
        seed=arguments.seed,
    )
    save(picture, arguments.output)
