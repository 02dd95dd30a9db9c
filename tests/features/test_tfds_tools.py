"""TFDS's own tools, on our connectors."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, image, unbatched

import tfds_seqfeat as sf

A, B = image(2, 3), image(40, 50)
FEATURES = {
    "photo": sf.Image(),
    "depth": sf.Sequence(sf.Image(shape=(None, None, 1), dtype=np.float32)),
    "lines": sf.Sequence(sf.Sequence(sf.Image())),
    "objects": sf.Sequence(
        {"mask": sf.Mask(), "label": tfds.features.ClassLabel(names=["a", "b"])}
    ),
}
EXAMPLES = [
    {
        "photo": A,
        "depth": [image(3, 3, 1, np.float32)],
        "lines": [[A, B], []],
        "objects": {"mask": [A[..., :1], B[..., :1]], "label": [1, 0]},
    },
    {"photo": B, "depth": [], "lines": [], "objects": {"mask": [], "label": []}},
]


class SeqfeatPages(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    pkg_dir_path = tfds.core.Path(__file__).parent

    def _info(self):
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(FEATURES),
            description="Pages.",
            homepage="https://example.org",
        )

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        yield from enumerate(EXAMPLES)


@pytest.mark.slow
class SeqfeatPagesTest(tfds.testing.DatasetBuilderTestCase):
    DATASET_CLASS = SeqfeatPages
    SPLITS = {"train": 2}  # noqa: RUF012
    EXAMPLE_DIR = os.path.dirname(__file__)
    SKIP_CHECKSUMS = True


@pytest.fixture(scope="module")
def pages(build):
    return build(FEATURES, EXAMPLES)


def test_mock_data():
    with tfds.testing.mock_data(num_examples=2):
        examples = list(tfds.load("seqfeat_pages", split="train"))
        (first, _) = tfds.data_source("seqfeat_pages", split="train")
    assert len(examples) == 2
    assert examples[0]["lines"].shape.rank == first["lines"].ndim == 5
    assert int(tf.reduce_max(examples[0]["objects"]["label"])) <= 1


def test_mock_data_with_decoders():
    decoders = tfds.decode.PartialDecoding(
        {"depth", "photo"}, {"photo": tfds.decode.SkipDecoding()}
    )
    with tfds.testing.mock_data():
        (example,) = tfds.load("seqfeat_pages", split="train", decoders=decoders)
    assert (example["photo"].dtype, example["depth"].dtype) == (tf.string, tf.float32)


@pytest.fixture(scope="module")
def dataset(pages):
    return pages.as_dataset(split="train")


@pytest.mark.slow
def test_as_dataframe(pages, dataset):
    frame = tfds.as_dataframe(dataset, pages.info)
    assert_same(frame["photo"][1], B)
    html = frame._repr_html_()
    assert html.count("<img") == 2 + 1 + 2 + 2
    assert "empty" in html


def test_show_examples(pages, dataset):
    figure = tfds.show_examples(dataset, pages.info)
    assert_same(np.asarray(figure.axes[1].images[0].get_array()), B)


def test_skip_decoding_and_make_decoder(pages):
    @tfds.decode.make_decoder(output_dtype=tf.float32)
    def scaled(stored, feature):
        return tf.cast(feature.decode_example(stored), tf.float32) / 2

    decoders = {
        "photo": scaled(),
        "lines": tfds.decode.SkipDecoding(),
        "objects": {"mask": scaled()},
    }
    first, empty = pages.as_dataset(split="train", decoders=decoders)
    assert_same(first["photo"].numpy(), A.astype("f4") / 2)
    assert_same(first["objects"]["mask"].numpy()[1], B[..., :1].astype("f4") / 2)
    assert_same(empty["objects"]["mask"].numpy(), np.zeros((0, 0, 0, 1), "f4"))
    assert_same(sf.Image().decode_example(first["lines"][0][1]).numpy(), B)


def test_partial_decoding(pages):
    first, _ = pages.as_dataset(split="train", decoders=tfds.decode.PartialDecoding({"objects"}))
    assert list(first) == ["objects"] and first["objects"]["mask"].shape == (2, 40, 50, 1)
    inside = tfds.decode.PartialDecoding({"objects": {"label"}})
    assert unbatched(Reader("tf")(pages, batch_size=2, decoders=inside))[0] == {
        "objects": {"label": [1, 0]}
    }


def test_pickling(pages):
    features = pages.info.features
    record = features.serialize_example(EXAMPLES[0])
    features.deserialize_example(record)  # Fills every cache.
    copy = pickle.loads(pickle.dumps(features))
    assert repr(copy) == repr(features)
    assert_same(copy.deserialize_example_np(record), EXAMPLES[0])


@pytest.mark.slow
def test_tfds_build(tmp_path):
    for package in ("apache_beam", "mlcroissant"):
        pytest.importorskip(package, reason="TFDS's command needs the beam extra")
    (tmp_path / "strips.py").write_text(
        """
import numpy as np, tensorflow_datasets as tfds, tfds_seqfeat as sf

class Strips(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = tfds.features.FeaturesDict({"x": sf.Sequence(sf.Mask())})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        yield 0, {"x": [np.ones((1, 2), bool), np.ones((3, 1), bool)]}
"""
    )
    command = [
        sys.executable,
        "-m",
        "tensorflow_datasets.scripts.cli.main",
        "build",
        "strips.py",
        "--data_dir=out",
    ]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    (example,) = Reader("numpy")("strips", data_dir=tmp_path / "out")
    assert example["x"].sizes.tolist() == [[1, 2], [3, 1]]
