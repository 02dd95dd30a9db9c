"""The sweep's checks fail where a leaf is wrong, and its advice to join x and y works."""

import numpy as np
import pytest
import tensorflow as tf
from catalogue import checks, examples, schemas
from catalogue.sweep import RECIPE, SIDE, batch_of
from helpers import Reader

import tfds_seqfeat as sf

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("real_data")]
POINTS = sf.Points("XY", mirror=())


@pytest.mark.parametrize(
    ("name", "roles", "wrong"),
    [
        ("scene_parse150", {"annotation": "image"}, "annotation is blended"),
        ("scene_parse150", {"annotation": "mask", "image": "mask"}, "is not blended"),
        ("nyu_depth_v2", {"depth": "data"}, "depth"),
        ("coco/2014", {"objects/area": "data"}, "objects/area"),
        ("bccd", {"objects/bbox": "data"}, "objects/bbox"),
        ("aflw2k3d", {"landmarks_68_3d_xy_normalized": "data", "landmarks_68_3d_z": "data"}, "_xy"),
        ("clevr", {"objects": "data", "objects/pixel_coords": POINTS}, "pixel_coords"),
    ],
)
def test_a_wrong_role_fails_the_check(tmp_path, name, roles, wrong):
    schema = schemas.schema(name)
    batch = batch_of(
        Reader("numpy"), examples.build(schema, tmp_path), transform=RECIPE, roles=roles
    )
    with pytest.raises(AssertionError, match=wrong):
        checks.check_moved(schema, batch, SIDE)


def test_x_and_y_move_once_they_are_joined(tmp_path, reader):
    schema = schemas.schema("celeb_a")
    source = examples.build(schema, tmp_path)

    def joined(example):
        marks = example["landmarks"]
        stack = tf.stack if reader.name == "tf" else np.stack
        return {"image": example["image"], "nose": stack([marks["nose_x"], marks["nose_y"]])}

    steps = [sf.Map(joined, decode=False), *RECIPE]
    batch, old = (
        batch_of(reader, source, transform=steps, roles={"nose": POINTS}),
        batch_of(reader, source),
    )
    size = examples.size_of(schema, schema.leaves["image"], 0)[::-1]
    for row, photo in enumerate(batch["image"]):
        expected = np.array([old["landmarks"][f"nose_{axis}"][row] for axis in "xy"]) / size
        found = checks.Crop.shown_by(photo).source_of(batch["nose"][row] / SIDE)
        np.testing.assert_allclose(found, expected, atol=0.015)
