"""A unit test of your own features, with TFDS's harness: python feature_test.py"""

import numpy as np
import tensorflow_datasets as tfds

import tfds_seqfeat as sf


class ObjectsTest(tfds.testing.FeatureExpectationsTestCase):
    def test_mixed_sizes_and_no_objects(self):
        wide, tall = np.ones((1, 2, 1), np.uint8), np.ones((2, 1, 1), np.uint8)
        padded = np.uint8([[[1, 1], [0, 0]], [[1, 0], [1, 0]]])[..., None]
        Item = tfds.testing.FeatureExpectationItem
        self.assertFeatureEagerOnly(
            feature=sf.Sequence({"mask": sf.Mask(), "label": np.int32}),
            shape={"mask": (None, None, None, 1), "label": (None,)},
            dtype={"mask": np.uint8, "label": np.int32},
            tests=[
                Item(
                    value=[{"mask": wide, "label": 3}, {"mask": tall, "label": 5}],
                    expected={"mask": padded, "label": [3, 5]},
                    expected_np={"mask": [wide, tall], "label": [3, 5]},
                ),
                Item(value=[], expected={"mask": np.zeros((0, 0, 0, 1), np.uint8), "label": []}),
                Item(
                    value=[{"mask": wide * 0.5, "label": 3}],
                    raise_cls=ValueError,
                    raise_msg="dtype should be",
                ),
            ],
        )


if __name__ == "__main__":
    tfds.testing.test_main()
