"""A builder of one's own never puts annotations beside a photo that EXIF turned unasked."""

import io

import helpers
import numpy as np
import PIL.Image
import pytest
import tensorflow_datasets as tfds
from helpers import Reader, file_bytes, photo

import tfds_seqfeat as sf

PHOTO = photo(16, 32)
BOX = np.float32([0.1, 0.2, 0.5, 0.6])


def turned(kind="JPEG", orientation=6, pixels=PHOTO):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    return file_bytes(pixels, kind, exif=exif)


def box():
    return sf.Tensor(shape=(4,), dtype=np.float32, role="REL_XYXY")


def stored_size(builder):
    return Reader("numpy")(builder)[0]["photo"].values.shape[:2]


@pytest.mark.parametrize(
    ("feature", "value"),
    [
        (sf.Tensor(shape=(1, 2), dtype=np.float32, role=sf.Points()), np.float32([[3, 4]])),
        (sf.Mask(), np.ones((16, 32), bool)),
        (tfds.features.BBoxFeature(), tfds.features.BBox(*BOX)),
        (sf.Sequence({"box": box()}), [{"box": BOX}]),
    ],
)
def test_it_is_refused_and_leaves_no_dataset(tmp_path, feature, value):
    (path := tmp_path / "phone.jpg").write_bytes(turned())
    with pytest.raises(ValueError, match=r"photo: .*phone\.jpg .* pixels where.*apply_exif=False"):
        features = {"photo": sf.Image(), "where": feature}
        helpers.build(tmp_path / "data", features, [{"photo": path, "where": value}])
    assert not list(tmp_path.rglob("*.tfrecord*"))


PLACES = {
    **{kind: (sf.Image(), turned(kind, 3)) for kind in ("JPEG", "PNG", "TIFF", "WEBP")},
    "a PIL image": (sf.Image(), PIL.Image.open(io.BytesIO(turned()))),
    "our sequence": (sf.Sequence({"frame": sf.Image()}), [{"frame": turned()}]),
    "a stock sequence": (tfds.features.Sequence(sf.Image()), [turned()]),
    "a stack": (sf.Sequence(sf.Image()), turned("TIFF")),
    "a video": (sf.Video(resize=(8, 8)), [turned()]),
}


@pytest.mark.parametrize("name", PLACES)
def test_it_is_refused_however_the_photo_comes(build, name):
    feature, value = PLACES[name]
    with pytest.raises(ValueError, match="EXIF orientation"):
        build({"photo": feature, "box": box()}, [{"photo": value, "box": BOX}])


@pytest.mark.parametrize(("apply_exif", "size"), [(True, (32, 16)), (False, (16, 32))])
def test_a_choice_settles_it(build, tmp_path, apply_exif, size):
    features = {"photo": sf.Image(apply_exif=apply_exif), "box": box()}
    examples = [{"photo": turned(), "box": BOX}]
    assert stored_size(build(features, examples)) == size
    assert stored_size(sf.write("chosen", features, {"train": examples}, data_dir=tmp_path)) == size


def test_a_mask_takes_the_same_choice(build, tmp_path):
    mask = turned("PNG", pixels=np.ones((16, 32), np.uint8))
    examples = [{"photo": turned(), "mask": mask}]
    features = {"photo": sf.Image(apply_exif=False), "mask": sf.Mask()}
    with pytest.raises(ValueError, match="EXIF orientation"):
        sf.write("unsure", features, {"train": examples}, data_dir=tmp_path)
    (found,) = Reader("numpy")(build({**features, "mask": sf.Mask(apply_exif=False)}, examples))
    assert found["mask"].values.shape == (16, 32, 1)


def test_a_photo_alone_is_set_upright_and_not_held_against_the_next_build(build):
    image = sf.Image()
    assert stored_size(build({"photo": image}, [{"photo": turned()}])) == (32, 16)
    example = {"photo": turned(orientation=1), "box": BOX}
    assert stored_size(build({"photo": image, "box": box()}, [example])) == (16, 32)
