"""The whole `build` command on the same boxes in each format, for few and for many photos.

Nothing was tuned to these. The peer only decodes the photos, with Pillow on one core.
"""

import collections
import json
import shutil
import subprocess
import sys
import tempfile

import PIL.Image

from benchmarks import timing
from benchmarks.importing.coco import originals
from benchmarks.machine import REPOSITORY
from benchmarks.results import Row

COUNTS = (10, 2000)
MOST_ROUNDS = 3


def rows(folder, arguments):
    photos, files = originals(folder, arguments.data)
    boxes = collections.defaultdict(list)
    for annotation in files["instances"]["annotations"]:
        boxes[annotation["image_id"]].append((annotation["category_id"], *annotation["bbox"]))
    images = files["instances"]["images"]
    for count in COUNTS:
        scenes = {f"{n}.jpg": images[n % len(images)] for n in range(count)}
        roots = []
        for write_labels in (coco, yolo, voc, table):
            roots.append(root := folder / f"{write_labels.__name__}_{count}")
            shutil.rmtree(root, ignore_errors=True)
            root.mkdir()
            for name, image in scenes.items():
                (root / name).symlink_to(photos / image["file_name"])
            write_labels(root, scenes, boxes)
        seconds = timing.interleave(
            [None, *roots],
            min(arguments.rounds, MOST_ROUNDS),
            lambda root, first=roots[0]: _build(root) if root else _decode(first),
        )
        for root in roots:
            ours = f"`tfds-seqfeat build`, {root.name.partition('_')[0]}"
            peer = "decoding with Pillow on one core"
            yield Row("commands", f"{count:,} photos", ours, seconds[root], peer, seconds[None])


def coco(root, scenes, boxes):
    images = [{**image, "id": name, "file_name": name} for name, image in scenes.items()]
    annotations = [
        {"id": f"{name}/{n}", "image_id": name, "category_id": label, "bbox": box}
        for name, image in scenes.items()
        for n, (label, *box) in enumerate(boxes[image["id"]])
    ]
    labels = sorted({annotation["category_id"] for annotation in annotations})
    categories = [{"id": label, "name": str(label)} for label in labels]
    whole = {"images": images, "annotations": annotations, "categories": categories}
    (root / "annotations.json").write_text(json.dumps(whole))


def yolo(root, scenes, boxes):
    for name, image in scenes.items():
        across, down = image["width"], image["height"]
        lines = (
            f"{label} {(x + w / 2) / across} {(y + h / 2) / down} {w / across} {h / down}\n"
            for label, x, y, w, h in boxes[image["id"]]
        )
        (root / name).with_suffix(".txt").write_text("".join(lines))


def voc(root, scenes, boxes):
    for name, image in scenes.items():
        size = f"<size><width>{image['width']}</width><height>{image['height']}</height></size>"
        objects = "".join(
            f"<object><name>{label}</name><bndbox>"
            f"<xmin>{int(x) + 1}</xmin><ymin>{int(y) + 1}</ymin>"
            f"<xmax>{int(x + w) + 1}</xmax><ymax>{int(y + h) + 1}</ymax></bndbox></object>"
            for label, x, y, w, h in boxes[image["id"]]
        )
        (root / name).with_suffix(".xml").write_text(f"<annotation>{size}{objects}</annotation>")


def table(root, scenes, boxes):
    lines = ["file_name,label,xmin,ymin,xmax,ymax"]
    for name, image in scenes.items():
        cells = [f"{label},{x},{y},{x + w},{y + h}" for label, x, y, w, h in boxes[image["id"]]]
        lines += [f"{name},{row}" for row in cells or [",,,,"]]
    (root / "metadata.csv").write_text("\n".join(lines))


def _build(root):
    with tempfile.TemporaryDirectory(dir=root.parent) as data_dir:
        command = [sys.executable, "-m", "tfds_seqfeat", "build", root, "--data-dir", data_dir]
        return timing.seconds_of(lambda: subprocess.check_output(command, cwd=REPOSITORY))


def _decode(root):
    def decode_all():
        for path in root.glob("*.jpg"):
            with PIL.Image.open(path) as photo:
                photo.load()

    return timing.seconds_of(decode_all)
