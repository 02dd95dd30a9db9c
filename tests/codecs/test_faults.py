"""Damaged bytes and input past the limits give errors, never other pixels or a crash."""

import contextlib
import functools
import struct

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
import zstandard
from helpers import Reader, assert_same, image, run_python, slow, unbatched

import tfds_seqfeat as sf
from tfds_seqfeat import limits

SMALL = image(3, 4)
# Large and uneven enough for row differences, yet it compresses to little.
STRIPED = np.tile(image(1, 31), (30, 1, 1))


@functools.cache
def decoders():
    """Each way to decode one image, with its error. The graphs are traced once."""
    feature = sf.Image()
    sequence = tf.function(
        lambda data: feature.decode_batch_example(data[None])[0],
        input_signature=[tf.TensorSpec([], tf.string)],
    )
    single = tf.function(feature.decode_example, input_signature=[tf.TensorSpec([], tf.string)])
    return [
        (feature.decode_example_np, ValueError),
        (lambda data: single(data).numpy(), tf.errors.OpError),
        (lambda data: sequence(data).numpy(), tf.errors.OpError),
    ]


def with_words(stored, changes):
    """Changes 4-byte words of the header, and keeps its check right."""
    words = list(struct.unpack_from("<8I", stored))
    for index, value in {**changes, 3: 0}.items():
        words[index] = value
    words[3] = -sum(words) % 2**32
    return struct.pack("<8I", *words) + stored[32:]


def test_tensorflow_decodes_vectors_of_zstd_frames():
    frames = [zstandard.compress(content) for content in (b"abc", b"")]
    assert tf.io.decode_compressed(frames, "ZSTD").numpy().tolist() == [b"abc", b""]


@pytest.mark.slow
@pytest.mark.parametrize("pixels", [SMALL, STRIPED], ids=["plain", "row differences"])
def test_every_flipped_or_missing_byte(pixels):
    stored = sf.Image().encode_example(pixels)
    damaged = [stored[:at] + stored[at + 1 :] for at in range(len(stored))]
    damaged += [stored[:at] for at in range(0, len(stored), 3)]
    for at in range(len(stored)):
        damaged += [
            stored[:at] + bytes([stored[at] ^ bits]) + stored[at + 1 :] for bits in (1, 0x80)
        ]
    for decode, error in decoders():
        assert_same(decode(stored), pixels)
        for data in damaged:
            with contextlib.suppress(error):
                assert_same(decode(data), pixels)


@pytest.mark.parametrize("others", [1, 8], ids=["copied", "unzipped in place"])
def test_damage_among_small_images_that_are_decoded_together(others):
    feature = sf.Sequence(sf.Image(), padded=True)
    whole = sf.Image().encode_example(SMALL)
    damaged = [whole[:at] for at in range(len(whole))] + [whole + whole[23:]]
    damaged += [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    (leaf,) = feature.flat_leaves()
    assert_same(leaf.decode_batch_example_np([whole] * 2).values, np.stack([SMALL] * 2))
    for data in damaged:
        for images in ([data] + [whole] * others, [whole] * others + [data]):
            with pytest.raises(ValueError, match="damaged"):
                leaf.decode_batch_example_np(images)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({0: int.from_bytes(b"\x93SF\x02", "little")}, "version is newer than 1.*Upgrade"),
        ({1: 4}, "damaged"),
        ({7: 37}, "damaged"),
        ({1: 10000, 2: 10000, 7: 300_000_000}, "damaged"),
        ({1: 2**31, 2: 0, 7: 0}, "damaged"),
        ({4: 1, 2: 12}, "damaged"),
    ],
    ids=[
        "future",
        "false height",
        "false size",
        "more than the payload holds",
        "negative",
        "other channels",
    ],
)
def test_headers_that_lie(changes, message):
    for decode, error in decoders():
        with pytest.raises(error, match=f"Image: .*{message}"):
            decode(with_words(sf.Image().encode_example(SMALL), changes))


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record", slow("parquet")])
def test_damaged_files(build, file_format):
    written = [{"x": [image(40, 40, seed=2 * n + 1)]} for n in range(2)]
    builder = build({"x": sf.Sequence(sf.Image())}, written, file_format=file_format)
    (path,) = builder.data_path.glob(f"*{file_format}*")
    whole = path.read_bytes()
    at = whole.index(sf.Image().encode_example(written[1]["x"][0])[-40:-20])
    for damaged in (
        whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :],
        whole[:at] + whole[at + 1 :],
        whole[:at],
    ):
        path.write_bytes(damaged)
        for reader in map(Reader, ["numpy"] if file_format == "array_record" else ["tf", "numpy"]):
            # A Parquet file's footer is read at the call, before there is any graph.
            with pytest.raises((reader.error, OSError) if reader.name == "tf" else reader.error):
                reader(builder, batch_size=2)


def test_examples_that_tfds_lost_while_writing_parquet_are_noticed(build, reader):
    builder = build({"id": np.int64}, [{"id": n} for n in range(250)], file_format="parquet")
    if len(builder.as_data_source(split="train")) == 250:
        pytest.skip("this TFDS writes every example")
    with pytest.raises(OSError, match=r"lists 250.*file_format='array_record'"):
        reader(builder, batch_size=500)


def test_nesting_limit(build, reader):
    feature, value = sf.Image(), SMALL
    for _ in range(limits.MAX_SEQUENCE_DEPTH):
        feature, value = sf.Sequence(feature), [value]
    (batch,) = reader(build({"x": feature}, [{"x": value}]), batch_size=1)
    assert_same(unbatched([batch]), [{"x": value}])
    with pytest.raises(ValueError, match="nest 9 deep, over the limit of 8"):
        sf.Sequence({"more": feature})


def test_record_limit_stops_an_endless_generator(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 100_000)
    with pytest.raises(ValueError, match=r"index 20 .* 100,000 bytes for one record. Split"):
        sf.Sequence(sf.Image()).encode_example(image(40, 40, seed=1) for _ in iter(int, 1))


def test_image_limits():
    with pytest.raises(ValueError, match="too many pixels: 20000x20000"):
        sf.Mask().encode_example(np.broadcast_to(np.uint8(0), (20000, 20000)))
    with pytest.raises(ValueError, match="over the limit of 1,073,741,824"):
        sf.Mask(dtype=np.int64).encode_example(np.broadcast_to(np.int64(0), (12000, 12000)))


@pytest.mark.slow
def test_huge_padding_is_refused_before_it_is_allocated(build):
    thin = [image(1, 60000, 1), image(60000, 1, 1)]
    builder = build({"x": sf.Sequence(sf.Mask())}, [{"x": thin}])
    output = run_python(
        """if True:
        import re, sys, tensorflow as tf, tensorflow_datasets as tfds, tfds_seqfeat as sf
        sizes = tf.data.Dataset.from_tensor_slices([[1, 60000], [60000, 1]])
        thin = sizes.map(lambda size: tf.ones([size[0], size[1]], tf.uint8))
        for dataset in [
            sf.load(sys.argv[1], split="train", batch_size=1),
            sf.load_numpy(sys.argv[1], split="train", batch_size=1),
            tfds.builder_from_directory(sys.argv[1]).as_dataset(split="train"),
            sf.padded_batch(thin, 2),
            sf.rebatch(sf.padded_batch(thin, 1), 2),
        ]:
            try:
                list(dataset)
            except (ValueError, tf.errors.InvalidArgumentError) as error:
                print("60000 60000" in str(error) and "resize, clip" in str(error))
        peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())
        print(int(peak[1]) < 2_500_000)
        """,
        builder.data_dir,
    )
    assert output.split() == ["True"] * 6


def test_stock_records_that_cannot_be_read_name_the_field(build, reader):
    feature = tfds.features.Sequence(tfds.features.Tensor(shape=(None,), dtype=np.int32))
    with pytest.raises(ValueError, match=r"x: its records do not say.*sf\.Sequence"):
        reader.load(build({"x": feature}, [{"x": [[1, 2]]}]))
