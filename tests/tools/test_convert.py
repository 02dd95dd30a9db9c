"""sf.convert and `tfds-seqfeat convert`."""

import json
import pathlib
import shutil

import numpy as np
import PIL.Image
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, file_bytes, image, photo, run_python, unbatched, write_tree

import tfds_seqfeat as sf
from tfds_seqfeat.tools.cli.main import main

stock = tfds.features
JPEG = file_bytes(photo(16, 24), "JPEG")


def files_of(builder):
    return {path.name: path.read_bytes() for path in pathlib.Path(builder.data_dir).iterdir()}


def examples(source, **options):
    return unbatched(Reader("numpy")(source, batch_size=4, **options))


def episode(n):
    step = {"camera": JPEG, "depth": image(16, 24, 1, np.uint16, seed=n), "action": [n, 0.5]}
    return {
        "id": n,
        "label": n % 2,
        "steps": [step] * (n % 3 + 1),
        "words": [{"crop": image(4 + i, 9, seed=n), "text": str(i)} for i in range(n % 3)],
        "timed": {"crop": [image(3, 3), image(4, 4)], "time": [0.5, 1.5]},
        "video": [image(8, 8, seed=n)] * 2,
        "labels": np.uint8([[[0], [n]]]),
    }


class Stock(tfds.core.GeneratorBasedBuilder, skip_registration=True):
    VERSION = tfds.core.Version("2.1.0")
    BUILDER_CONFIGS = [tfds.core.BuilderConfig(name="small")]  # noqa: RUF012

    def _info(self):
        step = {
            "camera": stock.Image(shape=(16, 24, 3), encoding_format="jpeg", doc="The camera."),
            "depth": stock.Image(shape=(16, 24, 1), dtype=np.uint16),
            "action": stock.Tensor(shape=(2,), dtype=np.float32),
        }
        features = {
            "id": np.int64,
            "label": stock.ClassLabel(names=["even", "odd"]),
            "steps": stock.Dataset(step),
            "words": stock.Sequence({"crop": stock.Image(), "text": stock.Text()}),
            "timed": stock.Sequence({"crop": stock.Image(), "time": np.float64}),
            "video": stock.Video(shape=(None, 8, 8, 3)),
            "labels": stock.LabeledImage(labels=[str(n) for n in range(12)]),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description="Episodes.",
            citation="@misc{x}",
            homepage="https://example.org",
            license="Free.",
            features=stock.FeaturesDict(features),
            supervised_keys=("video", "label"),
            metadata=tfds.core.MetadataDict(rate=5),
        )

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples(12), "test": self._generate_examples(3)}

    def _generate_examples(self, count):
        return ((n, episode(n)) for n in range(count))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    builder = Stock(data_dir=tmp_path_factory.mktemp("stock"))
    config = tfds.download.DownloadConfig(num_shards=3, try_download_gcs=False)
    builder.download_and_prepare(download_config=config)
    return tfds.builder_from_directory(builder.data_dir)


@pytest.mark.parametrize("file_format", [None, "array_record", "parquet"])
def test_everything_but_the_encoding_is_kept(original, tmp_path, file_format):
    before = files_of(original)
    new = sf.convert(original, data_dir=tmp_path, file_format=file_format)
    assert files_of(original) == before
    for split in ("train", "test"):
        found = examples("stock_converted", data_dir=tmp_path, split=split)
        assert_same(found, examples(original, split=split))
        assert new.info.splits[split].shard_lengths == original.info.splits[split].shard_lengths
    assert new.info.full_name == "stock_converted/small/2.1.0" and new.info.metadata["rate"] == 5
    for member in ("description", "citation", "homepage", "license", "supervised_keys"):
        assert getattr(new.info.as_proto, member, None) == getattr(
            original.info.as_proto, member, None
        )
    features = new.info.features
    assert features["label"].names == ["even", "odd"] and features["labels"].names[11] == "11"
    assert features["steps"]["camera"].doc.desc == "The camera."
    kinds = [type(features[key]) for key in ("steps", "words", "video")]
    assert kinds == [stock.Dataset, sf.Sequence, sf.Video]
    encodings = {path: list(field.encodings) for path, field in sf.inspect(new).fields.items()}
    assert (encodings["steps/camera"], encodings["words/crop"]) == (["jpeg"], ["zstd"])


def test_tfds_load_now_reads_what_stock_could_not(original, tmp_path):
    sf.convert(original, data_dir=tmp_path)
    found = {
        int(x["id"]): x for x in tfds.load("stock_converted", split="train", data_dir=tmp_path)
    }
    assert found[2]["words"]["crop"].shape == (2, 5, 9, 3)
    assert found[2]["timed"]["crop"].shape == (2, 4, 4, 3)
    assert isinstance(found[2]["steps"], tf.data.Dataset)


def test_resizing_keeps_masks_and_moves_boxes(build, tmp_path):
    features = {
        "photo": stock.Image(),
        "depth": stock.Image(shape=(None, None, 1), dtype=np.uint16),
        "relative": stock.BBoxFeature(),
        "boxes": stock.Sequence(stock.Tensor(shape=(4,), dtype=np.float32)),
    }
    depth = (np.indices((16, 24)).sum(0) % 3 > 0).astype(np.uint16) * 2000
    example = {
        "photo": JPEG,
        "depth": file_bytes(depth, "PNG"),
        "relative": stock.BBox(0.0, 0.0, 0.5, 1.0),
    }
    old = build(features, [{**example, "boxes": [[2, 4, 8, 6]]}])
    with pytest.raises(ValueError, match="--role depth=mask"):
        sf.convert(old, data_dir=tmp_path, min_side=8)
    roles = {"depth": "mask", "boxes": "XYWH"}
    new = sf.convert(old, data_dir=tmp_path, min_side=8, encoding="zstd", roles=roles)
    (found,), (wanted,) = (
        examples(new),
        examples(old, transform=[sf.Resize(min_side=8)], roles=roles),
    )
    assert isinstance(new.info.features["depth"], sf.Mask)
    assert np.abs(found.pop("photo").astype(int) - wanted.pop("photo")).mean() < 3
    assert_same(found, wanted)
    assert_same(found["boxes"], [np.float32([1, 2, 4, 3])])


@pytest.mark.parametrize("encoding", ["png", "jpeg"])
def test_the_way_out_needs_nothing_of_ours(build, tmp_path, encoding):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    features = {
        "turned": sf.Image(apply_exif=True),
        "lines": sf.Sequence(sf.Sequence({"word": sf.Image(), "at": np.float64}, length=2)),
        "objects": sf.Sequence({"mask": sf.Mask(), "ids": sf.Mask(dtype=np.int32)}),
        "points": sf.Sequence(sf.Tensor(shape=(None, None), dtype=np.float64)),
        "video": sf.Video(),
    }
    example = {
        "turned": file_bytes(photo(16, 24), "JPEG", exif=exif),
        "lines": [{"word": [photo(16, 16)] * 2, "at": [0.1, 0.2]}],
        "objects": [{"mask": np.eye(3, dtype=bool), "ids": np.full((3, 3), -70000)}],
        "points": [np.full((2, 1), 0.1)],
        "video": [photo(16, 16)],
    }
    old = build(features, [example])
    new = sf.convert(old, data_dir=tmp_path, encoding=encoding)
    assert b"tfds_seqfeat" not in files_of(new)["features.json"]
    (found,), (wanted,) = tfds.as_numpy(new.as_dataset("train")), examples(old)
    assert_same(list(found["objects"]["mask"]), wanted["objects"]["mask"])
    assert_same(list(found["objects"]["ids"]), wanted["objects"]["ids"])
    assert_same(list(found["points"]), wanted["points"])
    assert found["lines"]["at"].to_list() == [[0.1, 0.2]]
    for key in ("turned", "video"):
        assert np.abs(found[key].astype(int) - wanted[key]).mean() <= 5 * (encoding == "jpeg")


def test_a_gap_becomes_zeros_in_a_plain_file(build, tmp_path, capsys):
    old = build(
        {"masks": sf.Sequence(sf.Mask())},
        [{"masks": [np.zeros((0, 0), bool), np.ones((2, 3), bool)]}],
    )
    assert main(["convert", old.data_dir, "--data-dir", str(tmp_path), "--encoding", "png"]) == 0
    printed = capsys.readouterr().out
    assert "1 images of 'train' have no pixel" in printed
    (batch,) = eval(printed.splitlines()[-1])
    assert batch["masks"].sizes.numpy().tolist() == [[[2, 3], [2, 3]]]
    (example,) = tfds.load("sample_converted", split="train", data_dir=tmp_path)
    assert example["masks"].numpy().sum((1, 2, 3)).tolist() == [0, 6]


def test_sixteen_bit_png_stays_exact_on_the_way_out(original, tmp_path):
    new = sf.convert(original, data_dir=tmp_path, encoding="jpeg", roles={"steps/depth": "mask"})
    assert_same(*([x["steps"]["depth"] for x in examples(one)] for one in (new, original)))


def test_any_number_of_cores_gives_the_same_files(build, tmp_path):
    old = build({"x": stock.Image()}, [{"x": image(200, 200, seed=n)} for n in range(40)], shards=2)
    one, many = (files_of(sf.convert(old, data_dir=tmp_path / str(n), workers=n)) for n in (1, 4))
    assert one == many


def test_nothing_is_replaced_unasked(original, tmp_path):
    first = files_of(sf.convert(original, data_dir=tmp_path))
    assert files_of(sf.convert(original, data_dir=tmp_path)) == first
    with pytest.raises(ValueError, match="--overwrite"):
        sf.convert(original, data_dir=tmp_path, encoding="zstd")
    assert (
        files_of(sf.convert(original, data_dir=tmp_path, encoding="zstd", overwrite=True)) != first
    )
    home = pathlib.Path(original.data_dir).parents[2]
    with pytest.raises(ValueError, match="is the original, and is never replaced"):
        sf.convert("stock", data_dir=home, name="stock", overwrite=True)
    with pytest.raises(ValueError, match="Did you mean 'steps/depth'"):
        sf.convert(original, data_dir=tmp_path, roles={"steps/dept": "mask"})


def test_a_damaged_image_leaves_nothing(build, tmp_path):
    whole = file_bytes(image(9, 9), "PNG")
    old = build({"x": stock.Image()}, [{"x": whole}] * 3 + [{"x": whole[:-30]}])
    with pytest.raises(ValueError, match="In example 3 of 'train': x: a stored image is damaged"):
        sf.convert(old, data_dir=tmp_path)
    assert not list(tmp_path.glob("*/*"))


def test_building_and_converting_need_no_tensorflow(tmp_path):
    write_tree(tmp_path / "in", {"a/b/c.jpg": JPEG})
    code = """if True:
        import sys
        from tfds_seqfeat.tools.cli.main import main
        statuses = [main([command, "in", "--data-dir", "out"]) for command in ("build", "convert")]
        print(statuses, "tensorflow" in sys.modules)
        """
    assert run_python(code, cwd=tmp_path).endswith("[0, 0] False\n")


def augmented_steps(reader, source, data_dir, camera):
    windows = sf.Windows("steps", {"observation": [-1, 0], "action": range(4)})
    steps = [windows, sf.RandomResizedCrop(24, scale=(0.8, 1.0))]
    batches = reader.iterate(source, data_dir=data_dir, batch_size=8, shuffle=True, transform=steps)
    return next(batches)["steps"]["observation"][camera]


def test_bridge_dataset_to_augmented_batches(real_data, tmp_path, reader):
    old = shutil.copytree(real_data / "bridge_dataset", tmp_path / "bridge_dataset")
    assert main(["convert", "bridge_dataset", "--data-dir", str(tmp_path)]) == 0
    assert_same(examples("bridge_dataset_converted", data_dir=tmp_path), examples(old))
    words = [
        "convert",
        str(old),
        "--data-dir",
        str(tmp_path),
        "--name",
        "small",
        "--max-side",
        "32",
    ]
    assert main(words) == 0
    assert json.loads((tmp_path / "small/1.0.0/conversion.json").read_text())["from"].startswith(
        "bridge"
    )
    assert augmented_steps(reader, "small", tmp_path, "image_0").shape == (8, 2, 24, 24, 3)


def test_a_conversion_that_may_lack_examples_does_not_pass_for_a_whole_one(clips, tmp_path):
    sf.convert(clips, data_dir=tmp_path, skip_bad=True)
    with pytest.raises(ValueError, match="other options"):
        sf.convert(clips, data_dir=tmp_path)
