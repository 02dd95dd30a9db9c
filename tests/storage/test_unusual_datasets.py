"""Datasets that other writers made, or that are named or declared in an unusual way."""

import pathlib

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import Reader, assert_same, image, unbatched

import tfds_seqfeat as sf

FRAME = image(4, 4)
FEATURES = {
    "id": np.int64,
    "steps": sf.Sequence({"frame": sf.Image(), "reward": np.float32, "time": np.int64}),
    "words": sf.Sequence(sf.Sequence(np.int64)),
    "tokens": tfds.features.Tensor(shape=(None,), dtype=np.int64),
}
EXAMPLES = [
    {
        "id": count,
        "steps": {"frame": [FRAME] * count, "reward": [0.5] * count, "time": list(range(count))},
        "words": words,
        "tokens": [4] * count,
    }
    for count, words in [(0, []), (2, [[], []]), (1, [[3], []])]
]


def without_lists(builder, omits):
    """Rewrites the records as a writer would that omits each list for which `omits` is true."""
    (file,) = pathlib.Path(builder.data_dir).glob("*.tfrecord*")
    records = list(tf.data.TFRecordDataset(str(file)).as_numpy_iterator())
    with tf.io.TFRecordWriter(str(file)) as writer:
        for example in map(tf.train.Example.FromString, records):
            lists = example.features.feature
            for key in list(lists):
                kind = lists[key].WhichOneof("kind")
                if omits(key, getattr(lists[key], kind).value):
                    del lists[key]
            writer.write(example.SerializeToString())
    return builder


@pytest.fixture(scope="module")
def terse(build):
    return without_lists(build(FEATURES, EXAMPLES), lambda key, values: not values)


def test_an_omitted_sequence_is_empty(terse, reader):
    assert_same(unbatched(reader(terse, batch_size=3)), EXAMPLES)


def test_an_omitted_sequence_is_empty_in_the_index(terse, monkeypatch):
    dataset = sf.load_numpy(terse, split="train", batch_size=3, transform=[sf.Windows("steps")])
    # Only the index can serve the samples now.
    monkeypatch.setattr("tfds_seqfeat.storage.records.Records.read", None)
    (batch,) = dataset
    assert batch["steps"]["time"].tolist() == [0, 1, 0]
    assert batch["words"].unpad() == [[[], []], [[], []], [[3], []]]


def test_a_dataset_with_omitted_sequences_converts(terse, tmp_path, reader):
    converted = sf.convert(terse, data_dir=tmp_path, encoding="png", progress=False)
    assert_same(unbatched(reader(converted, batch_size=3)), EXAMPLES)


@pytest.mark.parametrize("steps", [[], [sf.Windows("steps")]])
@pytest.mark.parametrize("key", ["id", "steps/reward", "words/ragged_flat_values"])
def test_an_omitted_list_that_cannot_be_empty_is_refused(build, key, steps):
    builder = without_lists(build(FEATURES, EXAMPLES), lambda found, values: found == key)
    with pytest.raises(ValueError, match=f"{key}: a record lacks this field"):
        Reader("numpy")(builder, batch_size=3, transform=steps)


@pytest.fixture(scope="module")
def hollow(build):
    features = {"id": np.int64, "info": {}, "steps": sf.Sequence({"time": np.int64, "extra": {}})}
    steps = [{"time": 5, "extra": {}}]
    return build(features, [{"id": 1, "info": {}, "steps": steps}])


def test_an_empty_dict_is_kept(hollow, reader, tmp_path):
    converted = sf.convert(hollow, data_dir=tmp_path, progress=False)
    for source, arguments in [
        (hollow, {}),
        (converted, {"batch_size": 1}),
        (hollow, {"batch_size": 1, "transform": [sf.Windows("steps"), lambda x: x]}),
    ]:
        (example,) = reader(source, **arguments)
        assert (example["info"], example["steps"]["extra"]) == ({}, {})
    (example,) = reader(hollow, decoders=tfds.decode.PartialDecoding({"id", "info"}))
    assert example == {"id": 1, "info": {}}


def test_a_directory_is_found_whatever_data_dir_says(hollow, reader, tmp_path, monkeypatch):
    folder = pathlib.Path(hollow.data_dir)
    monkeypatch.chdir(folder.parents[2])
    for source in (folder, str(folder.parent), str(folder.relative_to(folder.parents[2]))):
        assert [x["id"] for x in reader(source, data_dir=tmp_path)] == [1]
    assert sf.inspect(folder, data_dir=tmp_path, progress=False).examples == 1
    assert sf.show(folder, data_dir=tmp_path).size == sf.show(hollow).size


@pytest.mark.parametrize("encoding", [None, "png"])
def test_text_with_an_encoder_converts_to_its_integers(tmp_path, encoding):
    encoder = tfds.deprecated.text.TokenTextEncoder(["red", "green"])

    class Captions(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {"image": tfds.features.Image(), "text": tfds.features.Text(encoder=encoder)}
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features)
            )

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield 0, {"image": FRAME, "text": "green red green"}

    builder = Captions(data_dir=tmp_path)
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    converted = sf.convert(builder, data_dir=tmp_path, encoding=encoding, progress=False)
    for name in ("tf", "numpy"):
        (example,) = Reader(name)(converted.data_dir)
        assert example["text"].unpad() == [2, 1, 2]
    vocabulary = tfds.deprecated.text.TokenTextEncoder.load_from_file(
        f"{converted.data_dir}/text.text"
    )
    assert vocabulary.decode([2, 1]) == "green red"


def test_a_second_file_format_is_read_when_it_is_asked_for(build):
    written = [{"id": n} for n in range(5)]
    builder = build({"id": np.int64}, written)
    config = tfds.ReadConfig(file_format=tfds.core.FileFormat.PARQUET)
    with pytest.raises(ValueError, match="stored as tfrecord, not parquet"):
        sf.load_numpy(builder, split="train", read_config=config)
    # Other values tell which file was read.
    other = build({"id": np.int64}, written[::-1], file_format="parquet")
    (file,) = other.data_path.glob("*.parquet-*")
    file.copy(builder.data_path / file.name)
    builder.info.add_alternative_file_format("parquet")
    found = sf.load_numpy(builder, split="train", read_config=config)
    assert [example["id"] for example in found] == [4, 3, 2, 1, 0]
