"""Parses the command line, and turns a user's mistake into a short message."""

import argparse
import signal
import sys
from collections.abc import Sequence

import tfds_seqfeat as sf
from tfds_seqfeat.storage.record_files import FORMATS
from tfds_seqfeat.tools.cli import build, convert, demo, index
from tfds_seqfeat.tools.cli.output import printable, quiet, save
from tfds_seqfeat.tools.importers import formats
from tfds_seqfeat.tools.writing.options import ENCODINGS


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    arguments = _parser().parse_args(words)
    arguments.command_line = ["tfds-seqfeat", *words]
    # A job that is told to stop cleans up as it does after Ctrl-C.
    on_terminate = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with quiet():
            arguments.run(arguments)
    except (ValueError, OSError, ModuleNotFoundError) as error:
        print(f"tfds-seqfeat: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        signal.signal(signal.SIGTERM, on_terminate)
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

    _build_options(
        command(
            "build",
            build.run,
            "build a dataset from annotations, images or videos",
        )
    )
    _convert_options(command("convert", convert.run, "store a dataset's images another way"))

    _index_options(command("index", index.run, "index a dataset's files ahead of a job"))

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


def _build_options(sub: argparse.ArgumentParser) -> None:
    sub.add_argument("folder", help="the annotations and their photos, or plain files")
    sub.add_argument("--data-dir", help="where the dataset goes (default: TFDS's data_dir)")
    sub.add_argument("--name", help="the dataset's name (default: the folder's)")
    sub.add_argument("--format", choices=formats.NAMES, help="(default: as the layout shows)")
    sub.add_argument("--table", metavar="FILE", help="a CSV, TSV or JSON Lines that names files")
    sub.add_argument("--file-column", metavar="NAME", help="of a table (default: file_name)")
    sub.add_argument(
        "--corners",
        choices=formats.CORNERS,
        help="how VOC files write boxes: in pixels from 1, or edges from 0 or from 1 "
        "(default: voc, and xyxy+1 for Roboflow's files)",
    )
    sub.add_argument(
        "--allow-outside", action="store_true", help="let annotations name files outside the folder"
    )
    sub.add_argument("--labels", action="store_true", help="the first level of folders are classes")
    fields = sub.add_mutually_exclusive_group()
    fields.add_argument(
        "--fields",
        nargs="*",
        metavar="NAME[=PATTERN]",
        help="each field's files, as in mask='Masks/{name}_mask.png', with {index}, {split}, "
        "{label} and * as needed; or the top folders that are fields (all, if none is named)",
    )
    fields.add_argument(
        "--no-fields",
        dest="fields",
        action="store_const",
        const=False,
        help="build the folder as it lies, even if its files come in pairs",
    )
    sub.add_argument(
        "--mask",
        action="append",
        nargs="?",
        default=[],
        metavar="NAME",
        help="this field, or with no name the whole folder, holds labels or depths",
    )
    sub.add_argument("--fps", type=float, help="store this many frames a second of each video")
    sub.add_argument("--channels", type=int, help="of all but masks (default: as many as needed)")
    sub.add_argument(
        "--exif",
        action=argparse.BooleanOptionalAction,
        help="whether to set photos upright (default: yes, unless their labels leave a doubt)",
    )
    sub.add_argument("--overwrite", action="store_true", help="once built, delete earlier versions")
    _storing_options(sub)
    sub.add_argument(
        "--beam-option",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="build on Beam with this pipeline option, such as runner=FlinkRunner",
    )


def _convert_options(sub: argparse.ArgumentParser) -> None:
    sub.add_argument("dataset", help="a dataset's name, or its prepared directory")
    sub.add_argument("--data-dir", help="where to look for the name, and where the result goes")
    sub.add_argument("--name", help="the result's name (default: the old one with _converted)")
    sub.add_argument(
        "--role",
        action="append",
        default=[],
        metavar="PATH=ROLE",
        help="store what this field is: mask, image, data, area, flow, intrinsics, boxes such as "
        "XYXY, or points such as XY or, with the pairs that a flip swaps, XY:1-2,3-4",
    )
    sub.add_argument("--overwrite", action="store_true", help="replace an earlier conversion")
    _storing_options(sub)


def _index_options(sub: argparse.ArgumentParser) -> None:
    sub.add_argument("datasets", nargs="+", metavar="dataset", help="a name, or a directory")
    sub.add_argument("--data-dir", help="where to look for the names")
    sub.add_argument("--split", help="such as 'train[:95%%]' (default: each split)")
    sub.add_argument(
        "--statistics",
        action="append",
        default=[],
        metavar="PATH",
        help="also compute and keep sf.statistics of this field, for that split",
    )


def _storing_options(sub: argparse.ArgumentParser) -> None:
    sub.add_argument(
        "--encoding", choices=ENCODINGS, help="(default: JPEG as it is, all else as lossless zstd)"
    )
    sub.add_argument("--quality", type=int, help="from 1 to 100; implies jpeg (default: 95)")
    sub.add_argument("--min-side", type=int, metavar="N", help="resize the shorter side to this")
    sub.add_argument("--max-side", type=int, metavar="N", help="shrink the longer side to this")
    sub.add_argument("--skip-bad", action="store_true", help="leave out what is bad, and list it")
    sub.add_argument("--file-format", choices=FORMATS)
    sub.add_argument("--workers", type=int, metavar="N", help="the cores to use (default: all)")
    sub.add_argument("--dry-run", action="store_true", help="say what would be written, and stop")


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
