"""Times imports and writing against their peers."""

import pathlib
import tempfile

from benchmarks import options
from benchmarks.importing import coco, cores, formats, lerobot
from benchmarks.results import Recorder

# Each takes a folder of its own, which --keep keeps, and the arguments. It yields `results.Row`s.
MEASURES = {
    "cores": cores.rows,
    "lerobot_windows": lerobot.windows,
    "lerobot_import": lerobot.importing,
    "formats": formats.rows,
    "coco": coco.speed,
    "coco_memory": coco.memory,
}


def main(words=None):
    parser = options.parser("python -m benchmarks.importing", __doc__, MEASURES)
    arguments = parser.parse_args(words)
    recorder = Recorder(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        root = pathlib.Path(arguments.keep or scratch).resolve()
        for name in options.chosen(MEASURES, arguments.only):
            folder = root / "importing" / ("real" if arguments.data else "generated") / name
            folder.mkdir(parents=True, exist_ok=True)
            for row in MEASURES[name](folder, arguments):
                recorder.add(row)


if __name__ == "__main__":
    main()
