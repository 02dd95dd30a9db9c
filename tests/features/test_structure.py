"""Nesting, mixed sizes and emptiness, through every reader."""

import functools
import gc
import weakref

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, image, run_python, sweep, to_numpy, unbatched

import tfds_seqfeat as sf

Seq, Img, stock = sf.Sequence, sf.Image, tfds.features
A, B, C = image(2, 3), image(4, 5), image(50, 21)
NO_IMAGES = np.zeros((0, 0, 0, 3), np.uint8)


def ints(*values):
    return np.array(values, np.int32)


def zlib_tensor():
    return stock.Tensor(shape=(None, None), dtype=np.int32, encoding="zlib")


def each_in_both(feature, values, decoders=None):
    """For each value, what TFDS's TensorFlow and NumPy decoders give. One trace serves all."""
    features, decoders = stock.FeaturesDict({"x": feature}), decoders and {"x": decoders}
    records = [features.serialize_example({"x": value}) for value in values]
    dataset = tf.data.Dataset.from_tensor_slices(records)
    graph = dataset.map(lambda record: features.deserialize_example(record, decoders=decoders))
    return [
        (example["x"], features.deserialize_example_np(record, decoders=decoders)["x"])
        for example, record in zip(graph, records, strict=True)
    ]


def both(feature, value, decoders=None):
    return each_in_both(feature, [value], decoders)[0]


def assert_padded_copy(found, expected):
    """A dense or ragged tensor holds `expected`, with zeros below and to the right."""
    if isinstance(expected, list):
        assert (found.nrows() if isinstance(found, tf.RaggedTensor) else len(found)) == len(
            expected
        )
        for i, item in enumerate(expected):
            assert_padded_copy(found[i], item)
        return
    found, expected = np.asarray(to_numpy(found)), np.asarray(expected)
    whole = np.full(found.shape, b"" if found.dtype == object else 0, found.dtype)
    whole[tuple(map(slice, expected.shape))] = expected
    np.testing.assert_array_equal(found, whole)


NESTED = [[[A], [], [B, C]], [], [[], []]]
ROUND_TRIPS = {
    "mixed sizes": (Seq(Img()), [[A, B], [], [C, C, A]]),
    "stock image inside": (Seq(stock.Image()), [[A, B], []]),
    "stock sequence outside": (stock.Sequence(Img()), [[A, B], []]),
    "two levels": (Seq(Seq(Img())), NESTED),
    "two stock levels": (stock.Sequence(stock.Sequence(Img())), NESTED),
    "stock outside ours": (stock.Sequence(Seq(Img())), NESTED),
    "stock inside ours": (Seq(stock.Sequence(stock.Image())), NESTED),
    "video inside": (Seq(stock.Video(shape=(None, None, None, 3))), NESTED),
    "dataset inside": (Seq(stock.Dataset(Img())), NESTED),
    "four levels": (Seq(Seq(Seq(Seq(Img())))), [[[[[A], []], []], [[[B, A]]]], [[]]]),
    "fixed inner": (Seq(Seq(np.int32, length=2)), [[[1, 2], [3, 4], [5, 6]], []]),
    "fixed outer": (Seq(Seq(Img()), length=2), [[[A], [B, C]], [[], []]]),
    "both fixed": (Seq(Seq(Img(), length=1), length=2), [[[A], [B]]]),
    "fixed stock outer": (stock.Sequence(Seq(Img()), length=2), [[[A], [B, C]], [[], []]]),
    "zero height": (Seq(Img()), [[image(0, 4), A], [image(0, 4)], [image(3, 0)]]),
    "any channels": (Seq(Img(shape=(None, None, None))), [[A, image(3, 2, 1)], []]),
    "vectors": (
        Seq(stock.Tensor(shape=(None,), dtype=np.int32)),
        [[ints(0, 1), ints(0, 1, 2)], []],
    ),
    "nested pairs": (
        Seq(Seq(stock.Tensor(shape=(2, 1), dtype=np.int32))),
        [[[ints([1], [2])], []]],
    ),
    "zlib": (Seq(zlib_tensor()), [[], [ints([1, 2]), ints([3], [4], [5])]]),
    "nested zlib": (Seq(Seq(zlib_tensor())), [[[], [ints([1, 2]), ints([3], [4])]], []]),
    "bytes": (
        Seq(stock.Tensor(shape=(None,), dtype=np.int32, encoding="bytes")),
        [[ints(1), ints(2, 3)], []],
    ),
    "words": (Seq(stock.Tensor(shape=(None,), dtype=np.str_)), [[[b"a", b"\0"], [b"bc"]], []]),
    "audio": (Seq(stock.Audio()), [[np.arange(3), np.arange(5)], []]),
    "float64": (Seq(np.float64), [[1700000000.123, 1e300], []]),
    "uint64": (Seq(Seq(np.uint64)), [[[np.uint64(2**64 - 1), np.uint64(1)], []]]),
    "text": (Seq(Seq(stock.Text())), [[[b"a\0", b""], []], []]),
    "bool": (Seq(np.bool_), [[True, False], []]),
}


def written_for(name):
    values = ROUND_TRIPS[name][1]
    if name == "words":
        values = [[np.array(row, object) for row in value] for value in values]
    return [{"x": value} for value in values]


@pytest.fixture(scope="module")
def built(build):
    return functools.cache(lambda name: build({"x": ROUND_TRIPS[name][0]}, written_for(name)))


@pytest.mark.parametrize("name", ROUND_TRIPS)
def test_round_trip_in_numpy(built, name):
    written, features = written_for(name), built(name).info.features
    for example in written:
        assert_same(features.deserialize_example_np(features.serialize_example(example)), example)
    assert_same(unbatched(Reader("numpy")(built(name), batch_size=2)), written)


@pytest.mark.parametrize(
    "name",
    sweep(
        ROUND_TRIPS,
        quick=[
            "mixed sizes",
            "stock outside ours",
            "fixed inner",
            "nested zlib",
            "words",
            "uint64",
        ],
    ),
)
def test_round_trip_in_a_graph(built, name):
    written = written_for(name)
    loaded = tfds.as_numpy(built(name).as_dataset(split="train"))
    for found, example in zip(loaded, written, strict=True):
        assert_padded_copy(found["x"], example["x"])
    assert_same(unbatched(Reader("tf")(built(name), batch_size=2)), written)


def test_empty_sequence_has_rank_and_dtype():
    for found in both(Seq(Img()), []):
        assert_same(to_numpy(found), NO_IMAGES)
    assert_same(both(Seq(Seq(Img())), [[], [A]])[1], [NO_IMAGES, [A]])


def test_dict_elements():
    feature = Seq({"a": Img(), "b": np.int32})
    assert feature.shape == {"a": (None, None, None, 3), "b": (None,)}
    spellings = [
        [{"a": A, "b": 1}, {"a": B, "b": 2}],
        {"a": [A, B], "b": [1, 2]},
        {"a": iter([A, B]), "b": range(1, 3)},
    ]
    for graph, plain in each_in_both(feature, spellings):
        assert graph["a"].shape == (2, 4, 5, 3)
        assert_same(plain, {"a": [A, B], "b": [1, 2]})


def test_empty_dict_elements():
    for pair in each_in_both(Seq({"a": Img(), "b": np.int32}), [[], {"a": [], "b": []}]):
        for found in pair:
            assert_same(to_numpy(found), {"a": NO_IMAGES, "b": ints()})


def test_decoding_inside_tf_function_and_eagerly():
    feature = Seq({"x": Img()})
    record = feature.serialize_example({"x": [C, C, C, A]})
    compiled = tf.function(
        feature.deserialize_example, input_signature=[tf.TensorSpec([], tf.string)]
    )
    for decode in (compiled, feature.deserialize_example):
        assert_padded_copy(decode(record)["x"], [C, C, C, A])


def test_padded_keeps_lengths_and_sizes():
    for found in both(Seq(Img(), padded=True), [A, B]):
        assert found.values.shape == (2, 4, 5, 3)
        assert_same(to_numpy(found.sizes), ints([2, 3], [4, 5]))
    for found in both(Seq(Seq(Img()), padded=True), NESTED[0]):
        assert_same(to_numpy(found.lengths), (np.int32(3), ints(1, 0, 2)))
        assert_same(found.unpad(), NESTED[0])


def test_padded_batches_through_tfds_load(build):
    feature = Seq({"words": Seq(Img()), "n": np.int32}, padded=True)
    written = [{"x": {"words": words, "n": list(range(len(words)))}} for words in NESTED]
    builder = build({"x": feature}, written)
    assert builder.as_dataset(split="train").element_spec["x"] == feature.get_tensor_spec()
    assert_same(unbatched(tfds.as_numpy(builder.as_dataset(split="train", batch_size=2))), written)


def test_cameras_inside_dataset(build, reader):
    features = {"steps": stock.Dataset({"cameras": Seq(Img(), length=2), "reward": np.float32})}
    steps = [{"cameras": [A, B], "reward": 1.0}, {"cameras": [C, A], "reward": 2.0}]
    builder = build(features, [{"steps": steps}, {"steps": []}])
    first, empty = builder.as_dataset(split="train")
    assert first["steps"].element_spec["cameras"].shape.as_list() == [2, None, None, 3]
    for found, step in zip(first["steps"], steps, strict=True):
        assert_padded_copy(found["cameras"], step["cameras"])
    assert list(empty["steps"]) == []
    record = builder.info.features.serialize_example({"steps": steps})
    assert_same(list(builder.info.features.deserialize_example_np(record)["steps"]), steps)
    (batch,) = reader(builder, batch_size=2)
    assert_same(batch["steps"]["cameras"].unpad(), [[[A, B], [C, A]], []])


def test_stock_labels_and_boxes_inside(build, reader):
    objects = Seq({"box": stock.BBoxFeature(), "label": stock.ClassLabel(names=["cat", "dog"])})
    value = [{"box": stock.BBox(0.0, 0.25, 0.5, 1.0), "label": "dog"}]
    builder = build({"objects": objects}, [{"objects": value}, {"objects": []}])
    assert builder.info.features["objects"]["label"].names == ["cat", "dog"]
    (batch,) = reader(builder, batch_size=2)
    assert_same(batch["objects"]["box"].unpad(), [[np.float32([0, 0.25, 0.5, 1])], []])
    assert batch["objects"]["label"].unpad() == [[1], []]


def test_generator_holds_one_frame_at_a_time():
    alive = []

    def frames():
        for seed in range(5):
            gc.collect()
            assert sum(frame() is not None for frame in alive) <= 1
            frame = image(4, 4, seed=seed)
            alive.append(weakref.ref(frame))
            yield frame
            del frame

    assert_same(both(Seq(Img()), frames())[1], [image(4, 4, seed=seed) for seed in range(5)])


@tfds.decode.make_decoder()
def pass_through(stored, feature):
    return feature.decode_example(stored)


def test_user_decoder_on_empty_and_mixed_sequences():
    for found in both(Seq(Img()), [], pass_through()):
        assert_same(to_numpy(found), NO_IMAGES)
    decoded = each_in_both(Seq(Seq(Img())), NESTED, pass_through())
    for (graph, _), value in zip(decoded, NESTED, strict=True):
        assert_padded_copy(graph, value)
    assert_same(both(Seq(Img(), padded=True), [A, B], pass_through())[0].unpad(), [A, B])


@pytest.mark.parametrize("file_format", ["array_record", "parquet"])
def test_data_source(build, file_format):
    written = [{"x": [A, B], "y": NESTED[0]}]
    builder = build({"x": Seq(Img()), "y": Seq(Seq(Img()))}, written, file_format=file_format)
    assert_same(list(builder.as_data_source(split="train")), written)
    skip = {"x": tfds.decode.SkipDecoding(), "y": tfds.decode.SkipDecoding()}
    (stored,) = builder.as_data_source(split="train", decoders=skip)
    assert stored["x"] == [Img().encode_example(A), Img().encode_example(B)]
    assert list(stored["y"][0]) == [Img().encode_example(A)]


@pytest.mark.parametrize(
    ("feature", "value", "message"),
    [
        (Seq({"a": np.int32, "b": np.int32}), {"a": [1, 2], "b": [1]}, "'a' has 2 and 'b' has 1"),
        (
            Seq({"a": np.int32, "b": np.int32}),
            {"a": iter([1]), "b": iter([1, 2, 3])},
            "'a' has 1 and 'b' has 3",
        ),
        (Seq({"a": np.int32}), [{"a": 1}, {"b": 1}], r"index 1.*\['a'\].*\['b'\]"),
        (Seq(Img()), [A, A[..., :2]], "index 1.*incompatible"),
        (Seq(Seq(Img())), [[], [A, A.astype(float)]], "index 1.*index 1.*dtype should be"),
        (Seq(Img(), length=2), [A], "Got 1 != 2"),
        (Seq(np.int32), [1, 2.5], "index 1.*cannot hold 2.5"),
        (Seq(np.uint8), np.array([1, 300]), "index 1.*cannot hold"),
        (Seq(np.float32), [1e300], "index 0.*cannot hold"),
        (Seq(stock.Tensor(shape=(None, 2), dtype=np.int32)), [[[1, 2, 3]]], "index 0.*Shape"),
        (Seq(stock.Text()), "word", "should be a list"),
        (Seq(np.int32), {1, 2}, "should be a list"),
        (Seq(np.int32), None, "should be a list"),
    ],
)
def test_refusals_name_the_field_and_index(build, feature, value, message):
    with pytest.raises(ValueError, match=f'(?s)with name "field".*{message}'):
        build({"field": feature}, [{"field": value}])


@pytest.mark.slow
def test_options_survive_in_a_process_that_never_imports_us(build, tmp_path):
    features = {
        "a": Seq(
            Seq(Img(dtype=np.uint16, apply_exif=False, doc="deep"), length=1),
            padded=True,
            doc="outer",
        ),
        "b": Img(shape=(2, 3, 1), encoding_format="png", use_colormap=True),
        "c": sf.Mask(dtype=np.int32, doc="ids"),
    }
    example = {"a": [[A]], "b": A[..., :1], "c": A[..., 0]}
    builder = build(features, [example])
    output = run_python(
        """if True:
        import sys, tensorflow_datasets as tfds
        dataset, info = tfds.load("sample", split="train", data_dir=sys.argv[1], with_info=True)
        (example,), (a, b, c) = dataset, (info.features[key] for key in "abc")
        inner = a.feature.feature
        print(a.padded, a.doc.desc, a.feature.length, inner.apply_exif, inner.doc.desc)
        print(b.encoding_format, b.use_colormap, c)
        print(example["a"].unpad()[0][0].tolist())
        """,
        builder.data_path.parents[1],
    )
    assert output.splitlines() == [
        "True outer 1 False deep",
        "png True Mask(shape=(None, None, 1), dtype=int32, description=ids)",
        str(A.tolist()),
    ]
    stored = (builder.data_path / "features.json").read_text()
    assert all(f'"tfds_seqfeat.{name}"' in stored for name in ("Image", "Mask", "Sequence"))


def test_our_image_reads_what_a_stock_image_stored():
    for pixels in (A, image(3, 2, 1, np.uint16), image(3, 2, 1, np.float32)):
        declared = {"shape": (None, None, pixels.shape[2]), "dtype": pixels.dtype.type}
        stored = stock.Image(**declared).encode_example(pixels)
        assert_same(Img(**declared).decode_example(stored).numpy(), pixels)
        assert_same(Img(**declared).decode_example_np(stored), pixels)


def test_importing_does_not_import_tensorflow():
    assert run_python("import sys, tfds_seqfeat; print('tensorflow' in sys.modules)") == "False\n"
