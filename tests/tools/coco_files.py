"""Writes small COCO folders for the tests, and builds them."""

import json

from helpers import file_bytes, photo, unbatched, write_tree

import tfds_seqfeat as sf

HEIGHT, WIDTH = 24, 32
JPEG = file_bytes(photo(HEIGHT, WIDTH), "JPEG")
CATEGORIES = [{"id": 7, "name": "dog"}, {"id": 3, "name": "cat"}]


def image(number, **changes):
    return {"id": number, "file_name": f"{number}.jpg", "height": HEIGHT, "width": WIDTH} | changes


def annotation(number, image_id=1, **changes):
    return {"id": number, "image_id": image_id, "category_id": 7, "bbox": [1, 2, 10, 12]} | changes


def coco(annotations=(), images=None, categories=CATEGORIES, **json_options):
    """Gives a file's bytes. By default it lists the image 1."""
    contents = {"images": images or [image(1)], "annotations": annotations}
    return json.dumps(contents | {"categories": categories}, **json_options).encode()


def folder(tmp_path, files, photos=("1.jpg",), **options):
    """Gives the builder of a folder with these files and photos."""
    write_tree(tmp_path / "coco", dict.fromkeys(photos, JPEG) | files)
    return sf.SequenceFolder(tmp_path / "coco", data_dir=tmp_path / "data", **options)


def examples(builder):
    """Builds, and gives each split's examples by their names."""
    builder.download_and_prepare()
    return {split: _by_name(builder, split) for split in builder.info.splits}


def _by_name(builder, split):
    each = unbatched(sf.load_numpy(builder, split=split, batch_size=1))
    return {example["name"].decode(): example for example in each}
