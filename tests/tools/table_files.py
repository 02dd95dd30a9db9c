"""Writes small folders with a table for the tests, and builds them."""

import itertools
import json

import numpy as np
import pytest
from helpers import image, write_tree

import tfds_seqfeat as sf

PHOTOS = {f"{name}.png": image(20, 30, seed=n) for n, name in enumerate("abc")}
BOXES = """file_name,width,height,class,xmin,ymin,xmax,ymax,area,weather
a.png,30,20,dog,1,2,11.5,12,105,rain
b.png,30,20,cat,0,0,30,20,600,fog
a.png,30,20,cat,5,6,15,18,120,rain
c.png,30,20,,,,,,,sun
"""
CORNERS = "file_name,xmin,ymin,xmax,ymax\n"


@pytest.fixture(name="folder")
def folder_fixture(tmp_path):
    """Writes files, of which text is a table, beside the photos. Gives their folder's builder."""
    numbers = itertools.count()

    def folder(files, photos=PHOTOS, **options):
        root = tmp_path / str(next(numbers)) / "photos"
        files = {"metadata.csv": files} if isinstance(files, str) else files
        encoded = {name: x.encode() if isinstance(x, str) else x for name, x in files.items()}
        write_tree(root, photos | encoded)
        options.setdefault("format", "table")  # Most tables here name only some of the photos.
        return sf.SequenceFolder(
            root, data_dir=root.parent / "data", file_format="array_record", **options
        )

    return folder


def json_lines(*rows):
    return {"metadata.jsonl": "".join(json.dumps(row) + "\n" for row in rows)}


def plain(value):
    if isinstance(value, sf.Padded):
        value = value.values
    if isinstance(value, dict):
        return {key: plain(child) for key, child in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return list(map(plain, value))
    return value.decode() if isinstance(value, bytes) else value


def read(builder, split="train"):
    """Builds the dataset, and gives its examples by name, in plain Python values."""
    builder.download_and_prepare()
    return {x.pop("name"): x for x in map(plain, builder.as_data_source(split))}
