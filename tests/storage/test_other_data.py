"""Datasets that stock TFDS wrote, and real data. The latter skip where it is absent."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, file_bytes, image, photo, unbatched

import tfds_seqfeat as sf

stock = tfds.features


def test_stock_dataset_that_stock_cannot_read(build, reader):
    features = {
        "crops": stock.Sequence(stock.Image()),
        "pairs": stock.Sequence(stock.Sequence(np.int32, length=2)),
        "grids": stock.Sequence(stock.Tensor(shape=(None, None), dtype=np.int32, encoding="zlib")),
        "columns": stock.Tensor(shape=(2, None), dtype=np.float32),
        "note": stock.Scalar(np.int8, optional=True),
    }
    written = [
        {
            "crops": [image(2, 3), image(4, 5)],
            "pairs": [[1, 2], [3, 4], [5, 6]],
            "grids": [np.int32([[1, 2]]), np.int32([[3], [4]])],
            "columns": [[1.0], [2.0]],
            "note": 5,
        },
        {"crops": [], "pairs": [], "grids": [], "columns": [[1.0, 2.0], [3.0, 4.0]], "note": None},
    ]
    builder = build(features, written)
    with pytest.raises((tf.errors.OpError, ValueError, TypeError, KeyError)):
        list(builder.as_dataset(split="train"))
    found = unbatched(
        reader(builder, batch_size=2, batching=sf.Batching(buckets=1, static_shapes=True))
    )
    assert_same(found, [written[0], {**written[1], "note": -128}])


def test_files_of_any_kind_in_a_stock_image(build):
    pixels = photo(20, 30)
    files = [file_bytes(pixels, kind) for kind in ("JPEG", "BMP", "GIF")]
    files += [file_bytes(x, "PNG") for x in (pixels[..., 0], image(3, 4, 4), pixels[..., 0] > 99)]
    builder = build({"x": stock.Sequence(stock.Image())}, [{"x": files}])
    from_tf, from_numpy = (Reader(name)(builder, batch_size=1) for name in ("tf", "numpy"))
    assert_same(from_numpy, from_tf)
    assert_same(from_tf[0]["x"].unpad()[0][1], pixels)


@pytest.mark.slow
def test_robot_episodes(real_data):
    source = real_data / "bridge_dataset/1.0.0"
    arguments = {
        "batching": sf.Batching(max_pixels=300_000),
        "clip": {"steps/observation/image_0": sf.Clip(4, stride=2)},
    }
    batches = Reader("tf")(source, **arguments)
    assert_same(Reader("numpy")(source, **arguments), batches)
    assert batches[0]["steps"]["observation"]["image_3"].values.shape == (4, 4, 64, 64, 3)
    episodes = tfds.builder_from_directory(source).as_dataset(split="train")
    for found, episode in zip(unbatched(batches), episodes, strict=True):
        steps = list(episode["steps"].as_numpy_iterator())[:8:2]
        assert_same(found["steps"]["action"], [step["action"] for step in steps])
        theirs = np.array([step["observation"]["image_0"] for step in steps], int)
        assert (
            np.abs(theirs - found["steps"]["observation"]["image_0"]).mean() < 3
        )  # Stock's JPEG is rougher.


@pytest.mark.slow
def test_omniglot_folders(real_data, tmp_path):
    sf.SequenceFolder(real_data / "omniglot", data_dir=tmp_path).download_and_prepare()
    batch = Reader("tf")("omniglot", data_dir=tmp_path, batch_size=2)[0]
    letters = [
        len(list((real_data / "omniglot" / name.decode()).iterdir())) for name in batch["name"]
    ]
    assert batch["images"].values.shape == (2, max(letters), 20, 105, 105, 1)
    assert batch["images"].lengths[0].tolist() == letters
