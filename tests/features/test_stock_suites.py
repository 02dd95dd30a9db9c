"""TFDS's own tests, from the installed wheel, with our connectors in place of the stock ones."""

import importlib
import io
import types
import unittest

import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import image, sweep

import tfds_seqfeat as sf


@pytest.mark.parametrize(
    "name",
    sweep(
        ["top_level_feature", "features", "dataset_feature", "sequence_feature"], quick=[], in_ci=3
    ),
)
def test_stock_suite(name, monkeypatch):
    module = importlib.import_module(f"tensorflow_datasets.core.features.{name}_test")
    ours = types.SimpleNamespace(
        **{**vars(tfds.core.features), "Sequence": sf.Sequence, "Image": sf.Image}
    )
    (alias,) = [key for key, value in vars(module).items() if value is tfds.core.features]
    monkeypatch.setattr(module, alias, ours)
    log = io.StringIO()
    result = unittest.TextTestRunner(log).run(
        unittest.defaultTestLoader.loadTestsFromModule(module)
    )
    assert result.testsRun
    assert result.wasSuccessful(), log.getvalue()[-6000:]


@pytest.mark.parametrize(
    "declare",
    [
        lambda f: f.Image(),
        lambda f: f.Image(shape=(4, 4, 1), dtype=np.uint16, doc="depth"),
        lambda f: f.Sequence(np.int32, length=3),
        lambda f: f.Sequence(
            {"a": f.Image(), "b": f.Sequence(np.float64), "c": tfds.features.Text()}
        ),
    ],
)
def test_described_as_stock_is(declare):
    ours, theirs = declare(sf), declare(tfds.features)
    assert isinstance(ours, type(theirs))
    assert (repr(ours), ours.shape, ours.np_dtype) == (repr(theirs), theirs.shape, theirs.np_dtype)
    assert ours.catalog_documentation() == theirs.catalog_documentation()


@pytest.mark.slow
class UsersOwnTest(tfds.testing.FeatureExpectationsTestCase):
    def check(self, feature, shape, dtype, *cases):
        items = [
            tfds.testing.FeatureExpectationItem(value=v, expected=e, expected_np=e)
            for v, e in cases
        ]
        self.assertFeature(feature=feature, shape=shape, dtype=dtype, tests=items)

    def test_image_and_mask(self):
        pixels = image(40, 30, 1)
        for feature in (sf.Image(shape=(None, None, 1)), sf.Mask()):
            self.check(feature, (None, None, 1), np.uint8, (pixels, pixels))

    def test_empty_sequence(self):
        empty = np.zeros((0, 0, 0, 3), np.uint8)
        self.check(sf.Sequence(sf.Image()), (None, None, None, 3), np.uint8, ([], empty))
        self.check(
            sf.Sequence({"a": sf.Image(), "b": np.int32}),
            {"a": (None, None, None, 3), "b": (None,)},
            {"a": np.uint8, "b": np.int32},
            ([], {"a": empty, "b": []}),
        )

    @pytest.mark.long
    def test_nested_images(self):
        pixels = image(2, 2)
        self.check(
            sf.Sequence(sf.Sequence(sf.Image())),
            (None, None, None, None, 3),
            np.uint8,
            ([[pixels], [pixels]], [[pixels], [pixels]]),
        )
