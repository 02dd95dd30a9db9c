"""Times the import of COCO with masks, and measures the memory that its largest files take."""

import contextlib
import importlib
import io
import itertools
import json
import pathlib
import shutil
import subprocess
import sys
import tempfile

import numpy as np
import PIL.Image

from benchmarks import timing, writing
from benchmarks.machine import REPOSITORY
from benchmarks.results import Row

PHOTO_COUNT = 1000
LARGE_FILE_BYTES = 500_000_000
KINDS = ("instances", "person_keypoints", "captions")
# What each copy of the annotations adds to their ids. COCO's own are smaller.
ID_STEP = 10**13
MEASURED_BUILD = """
import sys
import tfds_seqfeat as sf
from benchmarks import machine

sf.SequenceFolder(sys.argv[1], data_dir=sys.argv[2]).download_and_prepare()
print(machine.proc_bytes("self/status", "VmHWM"))
"""


def speed(folder, arguments):
    """Gives the rates of whole builds, from the JSON file to the prepared dataset."""
    root = folder / "coco"
    if not (root / "annotations").exists():
        photos, files = originals(folder, arguments.data)
        instances = files["instances"]
        repeat(root, photos, {"instances": instances}, PHOTO_COUNT // len(instances["images"]))

    def rate(build):
        with tempfile.TemporaryDirectory(dir=folder) as data_dir:
            return PHOTO_COUNT / timing.seconds_of(lambda: build(root, data_dir))

    for module in ("tensorflow", "tfds_seqfeat"):  # Neither side is timed for its imports.
        importlib.import_module(module)

    ours, peer = timing.interleave([our_build, stock_build], arguments.rounds, rate).values()
    peer_name = "a TFDS builder with pycocotools and stock connectors"
    yield Row("importing", "COCO with masks", "`sf.SequenceFolder`", ours, peer_name, peer)


def memory(folder, arguments):
    """Gives the peak memory of a process that builds a split as large as COCO's train2017.

    Its photos are blank, since the real ones would take 10 GB of disk.
    """
    root = folder / "coco"
    if not (root / "annotations").exists():
        _, files = originals(folder, arguments.data)
        blank = folder / "blank"
        blank.mkdir(exist_ok=True)
        for image in files["instances"]["images"]:
            PIL.Image.new("RGB", (image["width"], image["height"])).save(blank / image["file_name"])
        repeat(root, blank, files, -(-LARGE_FILE_BYTES // len(json.dumps(files["instances"]))))
    with tempfile.TemporaryDirectory(dir=folder) as data_dir:
        command = [sys.executable, "-c", MEASURED_BUILD, root, data_dir]
        peak = int(subprocess.check_output(command, cwd=REPOSITORY).split()[-1])
    sizes = sorted(path.stat().st_size / 1e6 for path in root.glob("annotations/*"))
    workload = f"COCO, {sum(sizes):,.0f} MB of JSON with {sizes[-1]:,.0f} MB in one file"
    yield Row("import_memory", workload, "`sf.SequenceFolder`", [peak / 1e6])


def our_build(root, data_dir):
    import tfds_seqfeat as sf

    with contextlib.redirect_stdout(io.StringIO()):
        sf.SequenceFolder(root, data_dir=data_dir).download_and_prepare()


def stock_build(root, data_dir):
    import pycocotools.coco
    import tensorflow_datasets as tfds

    instance = {
        "label": np.int64,
        "box": tfds.features.Tensor(shape=(4,), dtype=np.float32),
        "mask": tfds.features.Image(shape=(None, None, 1), encoding_format="png"),
        "area": np.float32,
        "is_crowd": np.bool_,
    }
    features = {
        "image_id": np.int64,
        "image": tfds.features.Image(encoding_format="jpeg"),
        "objects": tfds.features.Sequence(instance),
    }

    def examples():
        coco = pycocotools.coco.COCO(root / "annotations/instances_train2017.json")
        for image_id, image in coco.imgs.items():
            objects = [
                {
                    "label": annotation["category_id"],
                    "box": annotation["bbox"],
                    "mask": coco.annToMask(annotation)[..., None],
                    "area": annotation["area"],
                    "is_crowd": bool(annotation["iscrowd"]),
                }
                for annotation in coco.imgToAnns[image_id]
            ]
            path = str(root / "train2017" / image["file_name"])
            yield {"image_id": image_id, "image": path, "objects": objects}

    writing.write_dataset(pathlib.Path(data_dir), features, examples())


def originals(folder, data):
    """Returns a folder of distinct photos, and the contents of each kind of file about them."""
    if not data:
        return stand_ins(folder / "stand_ins")
    coco = pathlib.Path(data, "coco").resolve()
    paths = {kind: coco / f"annotations/{kind}_train2017.json" for kind in KINDS}
    return coco / "train2017", {kind: json.loads(path.read_bytes()) for kind, path in paths.items()}


def stand_ins(folder):
    """Makes 50 photos of COCO's usual size, each with eight polygons of 30 corners."""
    folder.mkdir(exist_ok=True)
    rng, images, annotations = np.random.default_rng(0), [], []
    angles = np.linspace(0, 2 * np.pi, 30, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], 1)
    for number in range(50):
        noise = PIL.Image.fromarray(rng.integers(0, 256, (120, 160, 3), np.uint8))
        noise.resize((640, 480)).save(folder / f"{number}.jpg", quality=90)
        images.append({"id": number, "file_name": f"{number}.jpg", "height": 480, "width": 640})
        for radius in rng.uniform(5, 120, 8):
            corners = rng.uniform(120, 360, 2) + circle * radius * rng.uniform(0.7, 1, (30, 1))
            annotations.append(
                {
                    "id": len(annotations),
                    "image_id": number,
                    "category_id": 1,
                    "iscrowd": 0,
                    "area": 2.3 * radius**2,
                    "bbox": np.round([*corners.min(0), *np.ptp(corners, axis=0)], 2).tolist(),
                    "segmentation": [corners.round(2).ravel().tolist()],
                }
            )
    categories = [{"id": 1, "name": "blob"}]
    instances = {"images": images, "annotations": annotations, "categories": categories}
    return folder, {"instances": instances}


def repeat(root, photos, files, copies):
    """Writes a folder in the official layout, with links to the photos and new ids in each copy."""
    shutil.rmtree(root, ignore_errors=True)
    (root / "train2017").mkdir(parents=True)
    for copy, image in itertools.product(range(copies), files["instances"]["images"]):
        name = image["file_name"]
        (root / "train2017" / f"{copy}_{name}").symlink_to(photos / name)

    def copied(entry, copy):
        changes = {key: entry[key] + copy * ID_STEP for key in ("id", "image_id") if key in entry}
        if "file_name" in entry:
            changes["file_name"] = f"{copy}_{entry['file_name']}"
        return entry | changes

    (root / "unfinished").mkdir()
    for kind, contents in files.items():
        sections = {
            section: [copied(entry, copy) for copy in range(copies) for entry in contents[section]]
            for section in ("images", "annotations")
        }
        (root / f"unfinished/{kind}_train2017.json").write_text(json.dumps(contents | sections))
    (root / "unfinished").rename(root / "annotations")
