"""Scenes whose pixels say where they came from, with an annotation of every role on them."""

import io

import numpy as np
import PIL.Image
import PIL.ImageOps

import tfds_seqfeat as sf

ROW = 1000
SIZES = [(60, 80), (97, 41), (0, 0), (128, 128), (33, 150), (1, 1), (2, 37), (45, 45), (51, 64)]
JOINTS = 7
# The first joint lies on the body's axis, and the others come as left and right.
MIRROR = [(1, 2), (3, 4), (5, 6)]
FLOW = (3.0, -2.0)
CAMERA = np.float32([[50, 0, 20], [0, 60, 15], [0, 0, 1]])

FEATURES = {
    "id": np.int64,
    "photo": sf.Image(shape=(None, None, 2), dtype=np.float32),
    "labels": sf.Mask(dtype=np.int32),
    "flow": sf.Image(shape=(None, None, 2), dtype=np.float32, role="flow"),
    "camera": sf.Tensor(shape=(3, 3), dtype=np.float32, role="intrinsics"),
    # Where the points (0, 0), (1, 0) and (0, 1) go tells the whole map.
    "basis": sf.Tensor(shape=(4, 2), dtype=np.float64, role=sf.Points(mirror=())),
    "objects": sf.Sequence(
        {
            "box": sf.Tensor(shape=(4,), dtype=np.float32, role="XYXY"),
            "centred": sf.Tensor(shape=(4,), dtype=np.float32, role="REL_CXCYWH"),
            "mask": sf.Mask(),
            "outline": sf.Tensor(shape=(None, 2), dtype=np.int32, role=sf.Points("YX")),
            "joints": sf.Tensor(
                shape=(JOINTS, 3), dtype=np.float32, role=sf.Points("XY", mirror=MIRROR)
            ),
            "area": sf.Tensor(shape=(), dtype=np.int64, role="area"),
        }
    ),
}


def labels(height, width):
    """A mask whose values name their row and column. None is zero."""
    rows, columns = np.mgrid[:height, :width]
    return (rows * ROW + columns + 1).astype(np.int32)[..., None]


def centres(height, width):
    """An image whose two channels are the y and the x of each pixel's centre."""
    return np.stack(np.mgrid[:height, :width], -1).astype(np.float32) + 0.5


def scene(number, height, width):
    """Each object's mask fills its box. Every fourth scene has no objects."""
    rng, objects = np.random.default_rng(number), []
    for _ in range((number + 1) % 4 if min(height, width) > 1 else 0):
        ends = (sorted(rng.choice(side + 1, 2, replace=False)) for side in (height, width))
        (top, bottom), (left, right) = ends
        mask = np.zeros((height, width, 1), np.uint8)
        mask[top:bottom, left:right] = 1
        joints = np.c_[rng.uniform(0, [width, height], (JOINTS, 2)), rng.integers(1, 3, JOINTS)]
        joints[rng.integers(JOINTS)] = 0
        centred = np.array([(left + right) / 2, (top + bottom) / 2, right - left, bottom - top])
        outline = [[top, left], [top, right], [bottom, right], [bottom, left], [top, left]]
        objects.append(
            {
                "box": np.float32([left, top, right, bottom]),
                "centred": np.float32(centred / ([width, height] * 2)),
                "mask": mask,
                "outline": np.int32(outline[: 4 + len(objects) % 2]),
                "joints": np.float32(joints),
                "area": int(mask.sum()),
            }
        )
    return {
        "id": number,
        "photo": centres(height, width),
        "labels": labels(height, width),
        "flow": np.zeros((height, width, 2), np.float32) + np.float32(FLOW),
        "camera": CAMERA,
        "basis": np.float64([[0, 0], [1, 0], [0, 1], [9, 9]]),
        "objects": objects,
    }


SCENES = [scene(number, *size) for number, size in enumerate(SIZES)]


def matrix_of(example):
    """The 3x3 map of x and y that a scene's points have followed."""
    origin, right, down = example["basis"][:3]
    return np.vstack([np.stack([right - origin, down - origin, origin], 1), [0, 0, 1]])


def moved(matrix, points):
    return np.asarray(points, float) @ matrix[:2, :2].T + matrix[:2, 2]


def sources(matrix, size):
    """For each pixel of a result, the x and y of the stored point under its centre."""
    return moved(np.linalg.inv(matrix), centres(*size)[..., ::-1])


def jpeg_in_orientation(pixels, orientation):
    """A JPEG with this EXIF orientation, and its pixels once they are upright."""
    exif, file = PIL.Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    PIL.Image.fromarray(pixels).save(file, "JPEG", exif=exif, quality=95)
    return file.getvalue(), np.asarray(PIL.ImageOps.exif_transpose(PIL.Image.open(file)))
