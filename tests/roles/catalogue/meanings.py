"""What each leaf of the catalogue holds. It is model-labelled, from the schemas and their builders.

Nothing here comes from the package's table of signs, which the sweep puts to the test.
"""

import fnmatch

import tensorflow_datasets as tfds

PHOTO, LABELS, AREA, DATA = "photo", "labels", "area", "data"
# It lies in the image, but in a form that no role fits, such as x apart from y.
UNFIT = "unfit"
BOXES, POINTS = ("REL_YXYX", "XYXY"), ("XY", "REL_XY")

# By dataset, patterns of paths. Depths count as labels, since they must not be blended either.
_MEANINGS = {
    "aflw2k3d": {"landmarks_68_3d_xy_normalized": "REL_XY"},
    "caltech_birds2010": {"segmentation_mask": LABELS},
    "caltech_birds2011": {"segmentation_mask": LABELS},
    "celeb_a": {"landmarks/*": UNFIT},
    "cityscapes": {"segmentation_label": LABELS, "disparity_map": LABELS},
    "clevr": {"objects/pixel_coords": UNFIT},  # The third number is a depth.
    "coco": {"*objects/area": AREA, "panoptic_image": LABELS},
    "coco_captions": {"objects/area": AREA},
    "curated_breast_imaging_ddsm": {"abnormalities/mask": LABELS},
    "davis": {"video/segmentations": LABELS},
    "flic": {"?coords": UNFIT},
    "gref": {"objects/area": AREA},
    "lost_and_found": dict.fromkeys(["segmentation_label", "instance_id", "disparity_map"], LABELS),
    "lvis": {"objects/area": AREA, "objects/segmentation": LABELS},
    "nyu_depth_v2": {"depth": LABELS},
    "oxford_iiit_pet": {"segmentation_mask": LABELS},
    "ref_coco": {"*/area": AREA, "objects/mask": LABELS},
    "scene_parse150": {"annotation": LABELS},
    "segment_anything": {
        "annotations/area": AREA,
        "annotations/point_coords": "XY",
        "annotations/segmentation/counts": UNFIT,
    },
    "the300w_lp": {"landmarks_*": "REL_XY", "roi": "XYXY"},
    "youtube_vis": {"tracks/areas": AREA, "tracks/segmentations": LABELS},
}
# These have nothing in their images, but a name that says so: the coordinates are on the globe.
MAY_BE_ASKED_ABOUT = {"bigearthnet"}
# The images of one example that differ in size, though the schema does not show it.
HALF_SIZE = {("div2k", "lr")}


def dataset_of(name):
    return name.partition("/")[0]


def meaning(name, path, connector):
    for pattern, found in _MEANINGS.get(dataset_of(name), {}).items():
        if fnmatch.fnmatchcase(path, pattern):
            return found
    if isinstance(connector, tfds.features.BBoxFeature):
        return "REL_YXYX"
    return PHOTO if isinstance(connector, tfds.features.Image) else DATA


def is_declared(connector):
    """Says whether a stock connector tells that it holds boxes or labels."""
    is_box = isinstance(connector, tfds.features.BBoxFeature)
    return is_box or getattr(connector, "use_colormap", False)
