"""Imports a LeRobot dataset as JPEG, and reads shuffled windows of it against LeRobot's reader.

The peer is `LeRobotDataset` if the variable LEROBOT_PYTHON names an interpreter that has `lerobot`.
Otherwise it is a PyAV loop that seeks.
"""

import json
import os
import subprocess
import sys
import tempfile

from benchmarks import timing
from benchmarks.importing import lerobot_data
from benchmarks.machine import REPOSITORY
from benchmarks.results import Row
from benchmarks.training.data import to_jpeg, video_frames
from benchmarks.workloads import Workloads

# The sides draw other samples, and convert colours in other ways.
MEAN_TOLERANCE = 6
JPEG_QUALITY = 95


def windows(folder, arguments):
    root = _dataset(folder, arguments)
    imported = _import(root, folder / "imported")
    if python := os.environ.get("LEROBOT_PYTHON"):
        label, peer = "`LeRobotDataset` in a `DataLoader`", (python, "lerobot", root)
    else:
        label, peer = "a PyAV loop that seeks, in a `DataLoader`", (sys.executable, "seeking", root)
    sides = [(sys.executable, "ours", imported), peer]
    ours, theirs = timing.interleave(
        sides, arguments.rounds, lambda side: _run(*side, arguments.seconds)
    ).values()
    if abs(ours[0]["mean"] - theirs[0]["mean"]) > MEAN_TOLERANCE:
        raise AssertionError(f"The sides give different pixels: {ours[0]} and {theirs[0]}.")
    by_way = {way: [each["rates"][way] for each in theirs] for way in theirs[0]["rates"]}
    way = max(by_way, key=lambda way: max(by_way[way]))
    rates = [each["rates"][""] for each in ours]
    yield Row("importing", "LeRobot windows", "`load_numpy`", rates, label, by_way[way], way=way)


def importing(folder, arguments):
    root = _dataset(folder, arguments)

    def ours():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            _import(root, scratch)

    def plain():
        import av

        with tempfile.TemporaryFile(dir=folder) as output:
            for path in root.glob("videos/*/*/*.mp4"):
                with av.open(path) as container:
                    for frame in container.decode(video=0):
                        output.write(to_jpeg(frame.to_image(), JPEG_QUALITY))

    rates = timing.interleave(
        [ours, plain],
        arguments.rounds,
        lambda side: lerobot_data.EPISODES / timing.seconds_of(side),
    )
    peer = "a loop of PyAV and Pillow"
    yield Row("importing", "LeRobot episodes", "`--encoding jpeg`", rates[ours], peer, rates[plain])


def _dataset(folder, arguments):
    root = folder / "rider"
    if not (root / "meta/info.json").exists():
        lerobot_data.write(root, video_frames(Workloads(arguments.data)))
    return root


def _import(root, data_dir):
    import tfds_seqfeat as sf

    builder = sf.SequenceFolder(root, data_dir=data_dir, encoding="jpeg", progress=False)
    builder.download_and_prepare()
    return builder.data_dir


def _run(python, side, folder, seconds):
    command = [python, "-m", "benchmarks.importing.lerobot_sides", side, folder, str(seconds)]
    output = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output.splitlines()[-1])
