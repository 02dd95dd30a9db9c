"""Writes examples as a TFDS dataset."""

import contextlib
import io


def dataset_directory(folder):
    """Returns the directory in which `write_dataset` leaves the prepared dataset."""
    return folder / "bench" / "1.0.0"


def write_dataset(folder, features, examples, file_format="tfrecord"):
    """Writes the examples as the "train" split of a dataset, quietly."""
    import tensorflow_datasets as tfds
    from absl import logging

    class Bench(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features)
            )

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield from enumerate(examples)

    tfds.disable_progress_bar()
    logging.set_verbosity(logging.ERROR)
    with contextlib.redirect_stdout(io.StringIO()):
        Bench(data_dir=folder, file_format=file_format).download_and_prepare()
