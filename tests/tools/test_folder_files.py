"""The kinds of file that a folder may hold, and how they are stored."""

import collections
import io
import os
import shutil

import imagecodecs
import numpy as np
import pytest
from helpers import Reader, assert_same, image, photo, round_trip, tiff, unbatched, write_tree
from test_folders import JPEG, A, built, by_name

import tfds_seqfeat as sf
from tfds_seqfeat.tools.cli.main import main


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


BANDS, FLOATS = image(30, 40, 13, np.uint16), image(5, 6, 3, np.float32)
PLANES = np.stack([image(5, 6, 1, np.uint16, seed=n)[..., 0] for n in range(3)])
GREY_BANDS = {"photometric": "minisblack", "planarconfig": "contig", "metadata": None}
EXACT = {
    "13 bands.tif": (tiff(BANDS, **GREY_BANDS, compression="lzw"), BANDS),
    "13 planes.tif": (
        tiff(np.moveaxis(BANDS, 2, 0), photometric="minisblack", planarconfig="separate"),
        BANDS,
    ),
    "13 bands with no options.tif": (tiff(BANDS), BANDS),
    "tiled and big-endian.tif": (tiff(BANDS, **GREY_BANDS, tile=(16, 16), byteorder=">"), BANDS),
    "4 grey bands.tif": (tiff(image(5, 6, 4), **GREY_BANDS), image(5, 6, 4)),
    "2 floats.tif": (tiff(FLOATS[..., :2], **GREY_BANDS), FLOATS[..., :2]),
    "3 floats.tif": (tiff(FLOATS, photometric="rgb", bigtiff=True), FLOATS),
    "float64.tif": (tiff(FLOATS[..., 0].astype(float)), FLOATS[..., :1]),
    "colour.npy": (npy(np.asfortranarray(A)), A),
    "depth.npy": (npy(FLOATS[..., 0]), FLOATS[..., :1]),
    "colour.pfm": (b"PF\n6 5\n-1.0\n" + FLOATS[::-1].tobytes(), FLOATS),
    "grey.pfm": (b"Pf\n6 5\n1.0\n" + FLOATS[::-1, :, 0].astype(">f4").tobytes(), FLOATS[..., :1]),
}


@pytest.mark.parametrize("name", EXACT)
def test_scientific_files_are_exact(tmp_path, name):
    data, expected = EXACT[name]
    assert_same(by_name(built(tmp_path, {f"a/{name}": data}))["a"]["images"], [expected])


@pytest.mark.parametrize(
    "stack",
    [
        tiff(PLANES, imagej=True, truncate=True),
        tiff(PLANES, ome=True, photometric="minisblack"),
        tiff(PLANES, photometric="minisblack", metadata=None),
        npy(PLANES[..., None]),
    ],
    ids=["ImageJ under one page", "OME", "pages", "npy"],
)
def test_a_stack_is_a_sequence(tmp_path, stack):
    planes = list(PLANES[..., None])
    single = npy(PLANES[0]) if stack.startswith(b"\x93") else tiff(PLANES[0])
    found = by_name(built(tmp_path, {"a.tif": stack, "b.tif": single}))
    assert_same(found, {"a": {"images": planes}, "b": {"images": planes[:1]}})
    feature = sf.Sequence(sf.Image(shape=(None, None, 1), dtype=np.uint16))
    assert_same(round_trip(feature, stack), planes)
    with pytest.raises(ValueError, match="a stack of 3 frames, not one image"):
        feature.feature.encode_example(stack)


def test_channels_of_a_hyperstack():
    hyperstack, image_of = np.stack([PLANES, PLANES + 1]), sf.Image(dtype=np.uint16)
    feature = sf.Sequence(image_of)
    data = tiff(hyperstack, imagej=True, metadata={"axes": "TCYX"})
    assert_same(round_trip(feature, data), list(np.moveaxis(hyperstack, 1, -1)))
    stored = image_of.encode_example(tiff(PLANES, imagej=True, metadata={"axes": "CYX"}))
    assert_same(image_of.decode_example_np(stored), np.moveaxis(PLANES, 0, -1))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.tif", tiff(np.full((2, 2), 0.1)), "cannot hold these float64"),
        ("a.tif", tiff(BANDS, **GREY_BANDS)[:-99], r"a\.tif: "),
        ("a.tif", tiff(PLANES, imagej=True, truncate=True)[:-70], r"a\.tif: "),
        ("a.npy", npy(np.array([[{}]], object)), "holds object values"),
        ("a.npy", npy(np.zeros(5)), "is no image"),
        ("a.npy", npy(np.zeros((3, 20, 30), np.uint8)), "last axis may not be its channels"),
        ("a.heic", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC files are not read"),
        ("a.exr", b"\x76\x2f\x31\x01\2\0\0\0", "OpenEXR files are not read"),
        ("a.hdr", b"#?RADIANCE\n", "Radiance HDR files are not read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_cannot_be_kept_are_refused(tmp_path, name, data, message):
    with pytest.raises(ValueError, match=message):
        built(tmp_path, {name: data})


def test_a_band_is_never_taken_for_alpha():
    with pytest.raises(ValueError, match="incompatible"):
        sf.Image().encode_example(EXACT["4 grey bands.tif"][0])


def test_an_animation_among_stills_is_a_bad_file(tmp_path):
    animation = tiff(PLANES.astype(np.uint8), photometric="minisblack")
    builder = built(tmp_path, {"a.png": A, "b.png": A, "c.tif": animation}, skip_bad=True)
    assert by_name(builder).keys() == {"a", "b"} and "a stack of 3" in builder.bad_files[0]


@pytest.mark.parametrize("options", [{"extrasamples": [0]}, {"compression": "png"}])
def test_a_fourth_band_that_pillow_cannot_see_is_kept(tmp_path, options):
    bands = image(9, 8, 4)
    builder = built(tmp_path, {"a.tif": tiff(bands, photometric="rgb", **options)})
    assert_same(by_name(builder)["a"]["image"], bands)


def test_alpha_is_kept_only_if_it_is_used(tmp_path):
    opaque = np.dstack([A, np.full((2, 3), 255, np.uint8)])
    builder = built(tmp_path, {"a.jpg": JPEG, "b.png": opaque})
    assert_same(by_name(builder)["b"]["image"], A)
    assert builder.notes == []
    builder = built(tmp_path, {"c.png": opaque - 1})
    assert_same(by_name(builder)["c"]["image"], opaque - 1)
    assert "c.png is partly transparent. To drop it, give --channels 3" in builder.notes[0]
    assert_same(by_name(built(tmp_path, {}, channels=3))["c"]["image"], A - 1)


def test_a_named_pipe_is_skipped(tmp_path):
    write_tree(tmp_path / "My Photos", {"a.png": A})
    os.mkfifo(tmp_path / "My Photos/b.png")
    assert [os.path.basename(path) for path in built(tmp_path, {}).other_files] == ["b.png"]


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_resized_depth_is_never_blended(tmp_path, reader, dtype):
    depth = (np.indices((14, 14)).sum(0) % 3 > 0).astype(dtype) * 2000
    builder = built(tmp_path, {"a.tif": tiff(depth)}, masks=True, max_side=9)
    (example,) = reader(builder, transform=[sf.Resize((5, 5))])
    values = getattr(example["image"], "values", example["image"])
    assert values.dtype == dtype and set(np.unique(values)) == {0, 2000}


def test_encodings(tmp_path):
    def stored(**options):
        builder = built(
            tmp_path, {"p/a.jpg": JPEG, "m/a.png": photo(40, 40)[..., 0]}, masks=["m"], **options
        )
        assert by_name(builder)["a"]["m"].shape[2] == 1
        report = sf.inspect(builder)
        assert report.fields["m"].encodings == {"zstd": 1}
        return next(iter(report.fields["p"].encodings)), builder.info.dataset_size

    (kept, size), (again, smaller) = stored(), stored(quality=10)
    assert (kept, again) == ("jpeg", "jpeg") and smaller < size
    assert stored(encoding="jpeg") == (kept, size)
    assert [stored(encoding="png")[0], stored(encoding="zstd")[0]] == ["png", "zstd"]
    assert [stored(max_side=40)[0], stored(max_side=20)[0]] == ["jpeg", "zstd"]
    with pytest.raises(ValueError, match="13 channels of uint16, which jpeg cannot hold"):
        built(tmp_path / "bands", {"a.tif": tiff(BANDS)}, encoding="jpeg")


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_any_number_of_cores_gives_the_same_files(tmp_path, file_format):
    files = {f"{n % 9}/{n}.png": image(100, 120, seed=n) for n in range(130)}
    write_tree(tmp_path / "in", files)
    stored = []
    for workers in (1, 5):
        builder = sf.SequenceFolder(
            tmp_path / "in",
            data_dir=tmp_path / str(workers),
            workers=workers,
            file_format=file_format,
        )
        builder.download_and_prepare()
        stored.append({path.name: path.read_bytes() for path in builder.data_path.iterdir()})
    assert stored[0] == stored[1]
    clips = unbatched(Reader("numpy")(builder, batch_size=3))
    assert_same(next(x for x in clips if x["name"] == b"8")["images"][1], files["8/17.png"])


def test_a_disk_that_is_too_small_stops_the_build_at_once(tmp_path, monkeypatch, capsys):
    write_tree(tmp_path / "in", {"a.png": image(100, 100)})
    usage = collections.namedtuple("usage", "free")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage(1000))
    assert main(["build", str(tmp_path / "in"), "--data-dir", str(tmp_path / "out")]) == 1
    assert "--encoding jpeg, --quality, --fps, --min-side or --max-side" in capsys.readouterr().err
    assert not list((tmp_path / "out/in").iterdir())


@pytest.mark.parametrize("command", ["build", "convert"])
@pytest.mark.parametrize("place", ["s3://bucket/out", "gs://bucket/out"])
def test_an_object_store_is_refused_before_any_work(tmp_path, monkeypatch, capsys, command, place):
    monkeypatch.chdir(tmp_path)
    write_tree(tmp_path / "in", {"a.png": A})
    assert main([command, "in", "--data-dir", place]) == 1
    assert "must be a local folder" in capsys.readouterr().err
    assert os.listdir(tmp_path) == ["in"]


def test_a_deep_avif_keeps_its_bits_and_darkens_no_other_photo(tmp_path):
    values = image(5, 6, 3, np.uint16) >> 6
    deep = {"a.avif": imagecodecs.avif_encode(values, level=100, bitspersample=10, speed=10)}
    assert_same(by_name(built(tmp_path / "alone", deep))["a"]["image"] >> 6, values)
    table = {"metadata.csv": b"file_name,label\na.avif,cat\nb.jpg,dog\n"}
    for name, more in {"files": {}, "table": table}.items():
        with pytest.raises(ValueError, match=r"a\.avif has more than 8 bits.*b\.jpg has 8"):
            built(tmp_path / name, {**deep, "b.jpg": JPEG, **more})
