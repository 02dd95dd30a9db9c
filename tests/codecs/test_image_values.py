"""Whatever the build accepts reads back exactly, the same in both readers."""

import functools
import io
import pathlib
import struct
import zlib

import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageOps
import PIL.ImageSequence
import pytest
import tensorflow as tf
from helpers import Reader, assert_same, file_bytes, image, photo, tiff, unbatched

import tfds_seqfeat as sf


def Img(channels=3, dtype=np.uint8, **options):
    return sf.Image(shape=(None, None, channels), dtype=dtype, **options)


def pillow(data, mode="RGB"):
    upright = PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data)))
    upright = upright.convert("RGBA") if upright.mode == "P" else upright
    return np.atleast_3d(upright.convert(mode))


def palette(colours, kind="PNG"):
    picture = PIL.Image.fromarray(IDS, "P")
    picture.putpalette(colours)
    return file_bytes(picture, kind)


def turned(orientation, kind="JPEG"):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    return file_bytes(PHOTO, kind, exif=exif)


def png(width, height, bits, rows):
    def chunk(name, body):
        return (
            struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def avif(values, bits):
    return imagecodecs.avif_encode(values, level=100, bitspersample=bits, speed=10)


def filling_16_bits(values, bits):
    return np.rint(values / (2**bits - 1) * 65535).astype(np.uint16)


PHOTO, IDS = photo(48, 70), np.uint8([[0, 1, 2]])
COLOURS = [0, 0, 0, 128, 0, 0, 0, 128, 0]
JPEG, RGBA = file_bytes(PHOTO, "JPEG"), image(5, 6, 4)
DEEP, DEEP_GREY = image(5, 6, 3, np.uint16), np.uint16([[[1], [300]]])
FRAMES = [PIL.Image.fromarray(np.full((4, 5, 3), shade, np.uint8)) for shade in (0, 100, 200)]
NAN = np.float32([[[np.nan, -0.0, np.inf]]] * 400)


def animation(kind):
    return file_bytes(
        FRAMES[0], kind, save_all=True, append_images=[x.copy() for x in FRAMES[1:]], lossless=True
    )


def as_pillow(feature, data, mode="RGB"):
    return feature, data, pillow(data, mode)


ACCEPTED = {
    "palette into Mask": (sf.Mask(), palette(COLOURS), IDS[..., None]),
    "palette": (Img(), palette(COLOURS), np.uint8(COLOURS).reshape(1, 3, 3)),
    "one-frame GIF": (Img(), palette(COLOURS, "GIF"), np.uint8(COLOURS).reshape(1, 3, 3)),
    "grey palette": (Img(1), palette([9, 9, 9, 7, 7, 7, 5, 5, 5]), np.uint8([[[9], [7], [5]]])),
    "1-bit": (Img(1), file_bytes(IDS > 0, "PNG"), np.uint8([[[0], [255], [255]]])),
    "1-bit into Mask": (sf.Mask(), file_bytes(IDS > 0, "PNG"), np.uint8([[[0], [1], [1]]])),
    "2-bit into Mask": (sf.Mask(), png(3, 1, 2, b"\0\x18"), IDS[..., None]),
    "grey RGB into Mask": (sf.Mask(), file_bytes(np.dstack([IDS] * 3), "PNG"), IDS[..., None]),
    "16-bit into Mask": (
        sf.Mask(dtype=np.int32),
        file_bytes(DEEP_GREY[..., 0], "PNG"),
        DEEP_GREY.astype("i4"),
    ),
    "grey JPEG into RGB": as_pillow(Img(), file_bytes(PHOTO[..., 0], "JPEG")),
    "RGBA into RGB": (Img(), file_bytes(RGBA, "PNG"), RGBA[..., :3]),
    "CMYK": as_pillow(Img(), file_bytes(PIL.Image.fromarray(PHOTO).convert("CMYK"), "JPEG")),
    "RGB JPEG into grey": as_pillow(Img(1), JPEG, "L"),
    "RGB into RGBA": as_pillow(Img(4), JPEG, "RGBA"),
    "8-bit AVIF": as_pillow(Img(), file_bytes(PHOTO, "AVIF")),
    "10-bit AVIF": (Img(3, np.uint16), avif(DEEP >> 6, 10), filling_16_bits(DEEP >> 6, 10)),
    "12-bit grey AVIF": (Img(1, np.uint16), avif(DEEP_GREY, 12), filling_16_bits(DEEP_GREY, 12)),
    "12-bit AVIF into Mask": (sf.Mask(dtype=np.int32), avif(DEEP_GREY, 12), np.int32(DEEP_GREY)),
    "8-bit into uint16": (
        Img(1, np.uint16),
        file_bytes(IDS + 5, "PNG"),
        np.uint16([[[5], [6], [7]]]),
    ),
    "16-bit grey": (Img(1, np.uint16), file_bytes(DEEP_GREY[..., 0], "PNG"), DEEP_GREY),
    "16-bit grey into colour": (
        Img(3, np.uint16),
        file_bytes(DEEP_GREY[..., 0], "PNG"),
        DEEP_GREY.repeat(3, 2),
    ),
    "16-bit colour": (Img(3, np.uint16), imagecodecs.png_encode(DEEP), DEEP),
    "16-bit colour TIFF": (
        Img(3, np.uint16),
        tiff(DEEP, photometric="rgb"),
        DEEP,
    ),
    "float TIFF": (Img(1, np.float32), file_bytes(NAN[:2, 0], "TIFF"), NAN[:2, 0, :, None]),
    "PGM into Mask": (sf.Mask(), b"P5 3 1 2\n\0\1\2", IDS[..., None]),
    "10-bit PGM": (Img(1, np.uint16), b"P5 2 1 1023\n\0\1\1\x2c", DEEP_GREY),
    "uint32 TIFF": (
        sf.Mask(dtype=np.int64),
        tiff(np.uint32([[2**32 - 1]])),
        np.int64([[[2**32 - 1]]]),
    ),
    "int8 TIFF": (
        sf.Mask(dtype=np.int32),
        tiff(np.int8([[-39, 1]])),
        np.int32([[[-39], [1]]]),
    ),
    "four-band TIFF": (
        Img(4),
        tiff(RGBA, photometric="rgb", extrasamples=[0]),
        RGBA,
    ),
    "WebP": as_pillow(Img(), file_bytes(PHOTO, "WEBP")),
    "TIFF": (Img(), file_bytes(PHOTO, "TIFF"), PHOTO),
    "BMP": (Img(), file_bytes(PHOTO, "BMP"), PHOTO),
    "JPEG": as_pillow(Img(), JPEG),
    "grey JPEG": as_pillow(Img(1), file_bytes(PHOTO[..., 0], "JPEG"), "L"),
    "progressive JPEG": as_pillow(Img(), file_bytes(PHOTO, "JPEG", progressive=True)),
    "JPEG with a trailer": as_pillow(Img(), JPEG + b"camera notes"),
    "MPO": as_pillow(
        Img(), file_bytes(PHOTO, "MPO", save_all=True, append_images=[FRAMES[0].copy()])
    ),
    **{f"EXIF {n}": as_pillow(Img(), turned(n)) for n in range(2, 9)},
    "EXIF in PNG": (Img(), turned(6, "PNG"), np.rot90(PHOTO, -1)),
    "EXIF in TIFF": (Img(), turned(6, "TIFF"), np.rot90(PHOTO, -1)),
    "EXIF ignored": (Img(apply_exif=False), turned(6), pillow(JPEG)),
    "EXIF in TIFF ignored": (Img(apply_exif=False), turned(6, "TIFF"), PHOTO),
    "EXIF with a fixed shape": as_pillow(sf.Image(shape=(70, 48, 3)), turned(8)),
    "2-D array": (Img(1), IDS, IDS[..., None]),
    "bool array": (sf.Mask(), IDS > 0, np.uint8([[[0], [1], [1]]])),
    "view": (Img(), PHOTO[::-1, ::2], PHOTO[::-1, ::2]),
    "big-endian": (Img(3, np.uint16), DEEP.astype(">u2"), DEEP),
    "eager tensor": (Img(), tf.constant(PHOTO), PHOTO),
    "PIL image": (Img(), PIL.Image.fromarray(PHOTO), PHOTO),
    "int64 that fits": (Img(), PHOTO.astype(np.int64), PHOTO),
    "zero height": (Img(), image(0, 5), image(0, 5)),
    "2 channels": (Img(2), image(40, 33, 2), image(40, 33, 2)),
    "5 channels": (Img(5, np.uint16), image(40, 33, 5, np.uint16), image(40, 33, 5, np.uint16)),
    "NaN": (Img(3, np.float32), NAN, NAN),
    "as png": (Img(3, np.uint16, encoding_format="png"), DEEP, DEEP),
    "grey and alpha as png": (Img(2, encoding_format="png"), RGBA[..., :2], RGBA[..., :2]),
    "float as png": (Img(1, np.float32, encoding_format="png"), NAN[..., :1], NAN[..., :1]),
    "as jpeg": as_pillow(Img(encoding_format="jpeg"), JPEG),
    "JPEG as zstd": as_pillow(Img(encoding_format="zstd"), JPEG),
}


def declaration(feature):
    return "".join(filter(str.isalnum, str(list(feature.to_json_content().values()))))


@functools.cache
def graph_of(declared):
    """Cases that declare the same connector share one trace."""
    feature = next(x for x, *_ in ACCEPTED.values() if declaration(x) == declared)
    return tf.function(feature.decode_example, input_signature=[tf.TensorSpec([], tf.string)])


@pytest.mark.parametrize("name", ACCEPTED)
def test_alone(name):
    feature, value, expected = ACCEPTED[name]
    stored = feature.encode_example(value)
    assert_same(feature.decode_example(stored).numpy(), expected)
    assert_same(feature.decode_example_np(stored), expected)
    assert_same(graph_of(declaration(feature))(stored).numpy(), expected)


@pytest.mark.parametrize("of_labels", [False, True])
def test_inside_sequences(build, reader, of_labels):
    """Cases that declare the same connector share a sequence, so formats and sizes mix."""
    features, written, expected = {}, {}, {}
    for feature, value, pixels in ACCEPTED.values():
        if feature.use_colormap != of_labels:  # A turned photo is refused beside a mask.
            continue
        key = declaration(feature)
        features[key] = sf.Sequence(feature)
        written.setdefault(key, []).append(value)
        expected.setdefault(key, []).append(pixels)
    assert_same(unbatched(reader(build(features, [written]), batch_size=1)), [expected])


REFUSED = {
    "colour palette": (Img(1), palette(COLOURS), "ambiguous.*sf.Mask"),
    "colours into Mask": (sf.Mask(), file_bytes(PHOTO, "PNG"), "channels differ"),
    "16-bit into uint8": (Img(1), file_bytes(DEEP_GREY[..., 0], "PNG"), r"dtype=np\.uint16"),
    **{
        f"{name} into uint8": (Img(), data, r"more than 8 bits.*dtype=np\.uint16")
        for name, data in {
            "16-bit colour": imagecodecs.png_encode(DEEP),
            "16-bit grey and alpha": imagecodecs.png_encode(DEEP[..., :2].copy()),
            "16-bit colour TIFF": tiff(DEEP, photometric="rgb"),
            "10-bit AVIF": avif(DEEP >> 6, 10),
            "12-bit grey AVIF": avif(DEEP_GREY, 12),
        }.items()
    },
    "small 16-bit into uint8": (
        sf.Mask(),
        file_bytes(IDS.astype("u2"), "PNG"),
        r"dtype=np\.uint16",
    ),
    **{kind: (Img(), animation(kind), "animation.*Sequence") for kind in ("GIF", "PNG", "WEBP")},
    "16-bit colour PPM": (Img(3, np.uint16), b"P6 1 1 65535\n" + bytes(6), "Save it as PNG"),
    "truncated JPEG": (Img(), JPEG[:-200], "truncated"),
    "truncated PNG": (Img(), file_bytes(PHOTO, "PNG")[:-30], "cannot be read"),
    "empty": (Img(), b"", "is empty"),
    "web page": (Img(), b"<!DOCTYPE html><html>", "starts with b'<!DOCTYPE"),
    "other size": (
        sf.Image(shape=(4, 4, 3)),
        file_bytes(image(2, 3), "PNG"),
        r"\(2, 3, 3\) and \(4, 4, 3\)",
    ),
    "JPEG of other size": (sf.Image(shape=(4, 4, 3)), JPEG, r"\(48, 70, 3\) and \(4, 4, 3\)"),
    "huge claim": (Img(), png(60000, 60000, 8, b""), "too many pixels"),
    "large claim": (Img(), png(13000, 13000, 8, b""), "too many pixels"),
    "values that do not fit": (Img(1), np.array([[1, 256]]), r"\(1 to 256\)"),
    "floats": (Img(1), np.ones((2, 2)), "dtype should be uint8"),
    "float64 that loses digits": (
        Img(1, np.float32),
        np.full((2, 2), 0.1),
        "dtype should be float32",
    ),
    "zero height as png": (Img(encoding_format="png"), image(0, 5), "cannot hold an image of 0x5"),
    "zero height as jpeg": (
        Img(encoding_format="jpeg"),
        image(0, 5),
        "cannot hold an image of 0x5",
    ),
    "no image": (Img(), {"path": "a.png"}, "but got dict"),
}


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("name", REFUSED)
def test_refusals_name_field_index_file_and_cause(build, tmp_path, name):
    feature, value, cause = REFUSED[name]
    if isinstance(value, bytes):
        (tmp_path / "holiday.jpg").write_bytes(value)
        value, cause = tmp_path / "holiday.jpg", f"holiday.jpg: .*{cause}"
    with pytest.raises(ValueError, match=f'(?s)"photos".*index 0.*{cause}'):
        build({"photos": sf.Sequence(feature)}, [{"photos": [value]}])


def test_missing_file_is_refused():
    with pytest.raises(ValueError, match=r"nowhere\.png: the file cannot be read"):
        Img().encode_example("nowhere.png")


def test_every_way_to_give_a_file(tmp_path):
    path = tmp_path / "really a PNG.JPG"
    path.write_bytes(imagecodecs.png_encode(DEEP))
    feature = Img(3, np.uint16)
    opened = PIL.Image.open(io.BytesIO(path.read_bytes()))
    (only,) = sf.Sequence(feature).encode_example(path)
    assert_same(feature.decode_example_np(only), DEEP)
    with path.open("rb") as stream:
        for value in (path, str(path), stream, bytearray(path.read_bytes()), opened):
            assert_same(feature.decode_example_np(feature.encode_example(value)), DEEP)


def test_an_avif_that_pillow_has_only_opened_keeps_its_bits():
    feature, opened = Img(3, np.uint16), PIL.Image.open(io.BytesIO(avif(DEEP >> 6, 10)))
    assert_same(feature.decode_example_np(feature.encode_example(opened)) >> 6, DEEP >> 6)
    with pytest.raises(ValueError, match="would change the values"):
        sf.Sequence(feature).encode_example(avif(np.stack([DEEP >> 6] * 2), 10))


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "TIFF"])
def test_animation_gives_a_sequence_its_frames(kind):
    feature, data = sf.Sequence({"x": sf.Sequence(Img())}), animation(kind)
    opened = [PIL.Image.open(io.BytesIO(data)) for _ in range(2)]
    record = feature.serialize_example(
        {"x": [data, opened[0], PIL.ImageSequence.Iterator(opened[1])]}
    )
    assert_same(feature.deserialize_example_np(record)["x"], [list(map(np.asarray, FRAMES))] * 3)


def test_animations_that_pillow_would_change_are_refused():
    first, second = (
        PIL.Image.open(io.BytesIO(palette(x))) for x in ([0, 0, 0, 9, 9, 9, 99, 99, 99], COLOURS)
    )
    labels = file_bytes(first, "GIF", save_all=True, append_images=[second])
    with pytest.raises(ValueError, match="would change the values"):
        sf.Sequence(sf.Mask()).encode_example(labels)


def test_what_is_stored():
    assert Img().encode_example(JPEG) == JPEG
    assert Img().encode_example(turned(6))[23:] == turned(6)
    assert_same(pillow(Img(encoding_format="png").encode_example(PHOTO)), PHOTO)
    upright = pillow(Img(encoding_format="jpeg").encode_example(turned(6)))
    assert np.abs(upright.astype(int) - pillow(turned(6))).mean() < 3


def real_case(path: pathlib.Path):
    """The field that a real file belongs in, and Pillow's frames for it."""
    opened = PIL.Image.open(path)
    if opened.mode.startswith("I"):
        return "deep", [np.atleast_3d(opened).astype(np.uint16)]
    if opened.format == "PNG" and path.read_bytes()[24] == 16:
        return "deep colour", [tf.io.decode_png(path.read_bytes(), 3, tf.uint16).numpy()]
    if getattr(opened, "is_animated", False):
        return "frames", [
            np.asarray(frame.convert("RGBA"))[..., :3]
            for frame in PIL.ImageSequence.Iterator(opened)
        ]
    return "photo", [pillow(path.read_bytes())]


@pytest.mark.slow
def test_real_files_equal_pillow(real_data, build):
    folders = ("pngsuite", "formats", "exif", "depth")
    paths = [path for folder in folders for path in sorted((real_data / folder).iterdir())]
    features = {
        "photo": sf.Sequence(Img(apply_exif=True)),
        "deep": sf.Sequence(Img(1, np.uint16)),
        "deep colour": sf.Sequence(Img(3, np.uint16)),
        "frames": sf.Sequence(Img()),
        "mask": sf.Sequence(sf.Mask()),
    }
    cases = [(path, *real_case(path)) for path in paths]
    cases += [
        (path, "mask", [np.atleast_3d(PIL.Image.open(path))])
        for path in sorted(real_data.glob("davis/masks/*/*"))
    ]
    nothing = {key: [] for key in features}
    builder = build(
        features, [{**nothing, key: path if key == "frames" else [path]} for path, key, _ in cases]
    )
    assert len(cases) == 193 + 5 + 85
    for reader in map(Reader, ["tf", "numpy"]):
        for batch, (_, key, expected) in zip(
            reader.iterate(builder, batch_size=1), cases, strict=True
        ):
            assert_same(batch[key].unpad(), [expected])


def test_real_16_bit_colour_is_exact(real_data):
    for path in real_data.glob("pngsuite/*2c16.png"):
        expected = tf.io.decode_png(path.read_bytes(), 3, tf.uint16).numpy()
        assert_same(
            Img(3, np.uint16).decode_example_np(Img(3, np.uint16).encode_example(path)), expected
        )
