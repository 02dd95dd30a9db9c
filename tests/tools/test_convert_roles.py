"""`sf.convert` stores roles, has every field follow a resize, and asks where it cannot tell."""

import re
import shlex

import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, image, unbatched

import tfds_seqfeat as sf
from tfds_seqfeat.tools.cli.main import main

stock = tfds.features
PHOTO = image(16, 24)
LABELS = np.where(np.indices((16, 24)).sum(0)[..., None] % 3, 200, 10).repeat(3, -1).astype("u1")
EYES = sf.Points("XY", mirror=[(0, 1)])


def floats(*shape, **options):
    return stock.Tensor(shape=shape, dtype=np.float32, **options)


def examples(source, **options):
    return unbatched(Reader("numpy")(source, batch_size=4, **options))


def roles_of(source):
    return {path: x.role for path, x in sf.inspect(source, progress=False).fields.items()}


@pytest.fixture(scope="module")
def labelled(build):
    features = {"photo": stock.Image(), "labels": stock.Image()}
    return build(features, [{"photo": PHOTO, "labels": LABELS}])


def test_a_mask_of_three_channels_keeps_its_role(labelled, tmp_path, reader):
    new = sf.convert(labelled, data_dir=tmp_path, roles={"labels": "mask"})
    (example,) = reader(new.data_dir, transform=[sf.RandomResizedCrop(32)])
    assert np.unique(example["labels"].values).tolist() == [10, 200]


def test_with_no_role_it_is_refused_wherever_it_would_be_blended(labelled, tmp_path):
    for options in ({"min_side": 8}, {"encoding": "jpeg"}):
        with pytest.raises(ValueError, match=r"(?s)--role labels=mask.*roles=\{'labels': 'mask'\}"):
            sf.convert(labelled, data_dir=tmp_path, **options)
    with pytest.raises(ValueError, match=r"roles=\{'labels': 'mask'\}"):
        examples(sf.convert(labelled, data_dir=tmp_path), transform=[sf.RandomResizedCrop(32)])


def test_converting_hides_no_sign_and_a_lone_grey_image_is_a_photo(build, tmp_path):
    grey = stock.Image(shape=(None, None, 1))
    old = build({"x": stock.Image(), "y": grey}, [{"x": PHOTO, "y": LABELS[..., :1]}])
    assert main(["convert", old.data_dir, "--data-dir", str(tmp_path)]) == 0
    with pytest.raises(ValueError, match="y has one channel"):
        examples("sample_converted", data_dir=tmp_path, transform=[sf.RandomFlip()])
    settled = sf.convert(old, data_dir=tmp_path, name="settled", roles={"y": "image"})
    assert len(np.unique(examples(settled, transform=[sf.Resize((32, 32))])[0]["y"])) > 2
    lone = build({"y": grey}, [{"y": LABELS[..., :1]}])
    (example,) = examples(sf.convert(lone, data_dir=tmp_path, name="lone", min_side=8))
    assert example["y"].shape == (8, 12, 1)


ROLES = {
    "camera": "intrinsics",
    "cloud": sf.Points("YX"),
    "depth": "mask",
    "flow": "flow",
    "objects/area": "area",
    "objects/box": "CXCYWH",
    "objects/eyes": EYES,
    "objects/parts": sf.Points("XY"),
    "objects/outline": sf.Points("REL_XY"),
    "roi": "XYXY",
    "sky_mask": "data",
}


@pytest.fixture(scope="module")
def annotated(build):
    """Each role, in each way that stock TFDS can store a tensor."""
    objects = {
        "area": np.int64,
        "box": stock.Tensor(shape=(4,), dtype=np.int32),
        "eyes": stock.Tensor(shape=(2, 3), dtype=np.float64),
        "parts": stock.Sequence(floats(2)),
        "outline": floats(None, 2, encoding="bytes"),
    }
    features = {
        "photo": stock.Image(),
        "sky_mask": stock.Image(),
        "camera": floats(3, 3),
        "cloud": floats(None, 2),
        "depth": stock.Tensor(shape=(16, 24), dtype=np.float16),
        "flow": floats(None, None, 2, encoding="zlib"),
        "roi": stock.BBoxFeature(bbox_format=None),
        "objects": stock.Sequence(objects),
    }
    one = {
        "area": 50,
        "box": [9, 5, 3, 7],
        "eyes": [[4, 6, 2], [8, 10, 0]],
        "parts": [[2, 4], [6, 8], [10, 12]],
        "outline": np.float32([[0.25, 0.5]]),
    }
    example = {
        "photo": PHOTO,
        "sky_mask": LABELS,
        "camera": np.float32([[20, 0, 12], [0, 20, 8], [0, 0, 1]]),
        "depth": np.float16(LABELS[..., 0]),
        "flow": np.full((16, 24, 2), (4, -2), np.float32),
        "roi": np.float32([2, 4, 6, 8]),
    }
    rows = [
        {**example, "cloud": np.float32([[2, 4], [6, 8]])[:count], "objects": [one] * count}
        for count in (2, 0)
    ]
    return build(features, rows)


def test_every_role_is_stored(annotated, tmp_path):
    new = sf.convert(annotated, data_dir=tmp_path, roles=ROLES)
    assert roles_of(new.data_dir) == {"photo": "'image'", **{k: repr(v) for k, v in ROLES.items()}}
    assert_same(examples(new), examples(annotated))
    steps = [sf.CenterCrop((12, 14)), sf.RandomFlip(p=1)]
    assert_same(examples(new, transform=steps), examples(annotated, transform=steps, roles=ROLES))
    again = sf.convert(new, data_dir=tmp_path, name="again", encoding="zstd")
    assert roles_of(again) == roles_of(new)


@pytest.mark.parametrize("encoding", ["zstd", "png"])
@pytest.mark.parametrize("stored_first", [False, True])
def test_every_role_follows_a_resize(annotated, tmp_path, encoding, stored_first):
    options = {"data_dir": tmp_path, "roles": ROLES}
    source = sf.convert(annotated, **options) if stored_first else annotated
    options = {"data_dir": tmp_path} if stored_first else options
    full, empty = examples(sf.convert(source, min_side=8, encoding=encoding, **options))
    assert full["camera"].tolist() == [[10, 0, 6], [0, 10, 4], [0, 0, 1]]
    assert (np.array(full["cloud"]).tolist(), empty["cloud"]) == ([[1, 2], [3, 4]], [])
    assert_same(full["depth"], np.float16(LABELS[1::2, 1::2, 0]))
    assert_same(full["flow"], np.full((8, 12, 2), (2, -1), np.float32))
    assert_same([full["sky_mask"], full["roi"]], [LABELS, np.float32([1, 2, 3, 4])])
    assert {key: np.array(value[1]).tolist() for key, value in full["objects"].items()} == {
        "area": 12.5,
        "box": [4.5, 2.5, 1.5, 3.5],
        "eyes": [[2, 3, 2], [8, 10, 0]],
        "parts": [[1, 2], [3, 4], [5, 6]],
        "outline": [[0.25, 0.5]],
    }


def test_the_way_out_says_which_roles_it_loses(annotated, tmp_path, capsys):
    stored = sf.convert(annotated, data_dir=tmp_path, roles=ROLES)
    flags = ["--data-dir", str(tmp_path), "--name", "plain", "--encoding", "png"]
    assert main(["convert", stored.data_dir, *flags]) == 0
    lost = eval(re.search(r"roles=(\{.*\})", capsys.readouterr().out)[1])
    assert lost == {path: role for path, role in ROLES.items() if path != "roi"}
    assert b"tfds_seqfeat" not in (tmp_path / "plain/1.0.0/features.json").read_bytes()
    assert_same(examples("plain", data_dir=tmp_path), examples(annotated))


def test_the_advice_for_the_command_line_works(build, tmp_path, capsys):
    features = {"photo": stock.Image(), "landmarks": floats(2, 2), "eyes": floats(2, 2)}
    old = build(features, [{"photo": PHOTO, "landmarks": [[2, 4]] * 2, "eyes": [[2, 4], [6, 8]]}])
    command = ["convert", old.data_dir, "--data-dir", str(tmp_path), "--min-side", "8"]
    assert main(command) == 1
    advice = shlex.split(re.search("--role .*", capsys.readouterr().err)[0])
    assert main([*command, *advice, "--role", "eyes=XY:0"]) == 1
    assert "XY:1-2,3-4" in capsys.readouterr().err
    assert main([*command, *advice, "--role", "eyes=XY:0-1"]) == 0
    new = tmp_path / "sample_converted"
    assert roles_of(new) == {"eyes": repr(EYES), "landmarks": "sf.Points('XY')", "photo": "'image'"}
    assert examples(new)[0]["landmarks"].tolist() == [[1, 2]] * 2


@pytest.mark.parametrize("roles", [{"camera": "XYXY"}, {"photo": "area"}, {"sky_mask": "flow"}])
def test_a_role_that_does_not_fit_is_refused(annotated, tmp_path, roles):
    with pytest.raises(ValueError, match=f"{next(iter(roles))} is .*role"):
        sf.convert(annotated, data_dir=tmp_path, roles=roles)


def test_inspect_shows_roles_and_doubts(annotated):
    printed = str(sf.inspect(annotated, progress=False))
    assert re.search(r"photo: .*\n    role: 'image'\n", printed)
    assert re.search(r"flow: .*\n    role: 'data', but it has 'flow' .*perhaps 'flow'", printed)
    assert re.search(r"camera: .*\n    mean", printed)


def test_a_stored_role_changes_nothing_in_a_batch(build, tmp_path, reader):
    grid = stock.Tensor(shape=(16, 24), dtype=np.uint8)
    features = {"grids": stock.Sequence(grid), "logo": stock.Image()}
    old = build(features, [{"grids": [LABELS[..., 0]] * n, "logo": PHOTO} for n in (1, 2)])
    new = sf.convert(old, data_dir=tmp_path, roles={"grids": "mask", "logo": "data"})
    assert roles_of(new) == {"grids": "'mask'", "logo": "'data'"}
    batching = sf.Batching(max_pixels=2 * 16 * 24, buckets=1)
    assert_same(reader(new, batching=batching), Reader("numpy")(old, batching=batching))
    assert sf.show(new, fields="grids").height > 2 * 64
