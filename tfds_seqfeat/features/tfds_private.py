"""Every use of a private or unexported TFDS name, so that a TFDS upgrade is checked here alone."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import tensorflow_datasets as tfds
from tensorflow_datasets.core import (
    file_adapters,
    hashing,
    read_only_builder,
    reader,
    registered,
    writer,
)
from tensorflow_datasets.core.features.feature import dtype_from_str, dtype_to_str
from tensorflow_datasets.core.features.features_dict import to_feature
from tensorflow_datasets.core.utils.dtype_utils import cast_to_numpy
from tensorflow_datasets.core.utils.error_utils import record_error_context
from tensorflow_datasets.core.utils.file_utils import incomplete_dir, list_data_dirs
from tensorflow_datasets.core.utils.lazy_imports_utils import tensorflow as lazy_tf
from tensorflow_datasets.core.utils.py_utils import flatten_nest_dict, pack_as_nest_dict, reraise
from tensorflow_datasets.core.utils.shard_utils import FileInstruction
from tensorflow_datasets.core.utils.version import list_all_versions
from tensorflow_datasets.proto import tf_example_pb2, tf_feature_pb2

__all__ = [
    "FileInstruction",
    "cast_to_numpy",
    "dtype_from_str",
    "dtype_to_str",
    "flatten_nest_dict",
    "incomplete_dir",
    "lazy_tf",
    "list_all_versions",
    "pack_as_nest_dict",
    "reraise",
    "to_feature",
]

type Feature = tfds.features.FeatureConnector
Example = tf_example_pb2.Example
ExampleList: TypeAlias = tf_feature_pb2.Feature  # noqa: UP040 - it also parses
Int64List = tf_feature_pb2.Int64List


class _PublicName:
    """Has features.json name `tfds_seqfeat.Image`, not the file that the class lives in."""

    @property
    def _fully_qualified_class_name(self) -> str:
        cls = type(self)
        return vars(cls).get("ALIASES", [f"{cls.__module__}.{cls.__name__}"])[0]


class ImageBase(_PublicName, tfds.features.Image):
    """The stock `Image` without its constructor, whose checks know only PNG and JPEG."""

    def __init__(
        self,
        shape: tuple[int | None, ...],
        dtype: Any,
        encoding_format: str | None,
        use_colormap: bool,
        doc: Any,
    ) -> None:
        tfds.features.FeatureConnector.__init__(self, doc=doc)
        self._shape, self._dtype = shape, dtype
        self._encoding_format, self._use_colormap = encoding_format, use_colormap


class TensorBase(_PublicName, tfds.features.Tensor):
    """The stock `Tensor`, under our public name."""


class SequenceBase(_PublicName, tfds.features.Sequence):
    """The stock `Sequence`, with a say in the leaves and decoders that TFDS flattens it to."""

    # The element's connector as it is stored, which may differ from the declared `feature`.
    stored: Feature

    def flat_leaves(self) -> list[Feature]:
        raise NotImplementedError

    def adapt(self, flat_item: Any) -> Any:
        raise NotImplementedError

    def _flatten(self, x: Any) -> list[Any]:
        if isinstance(x, tfds.features.Sequence):
            return self.flat_leaves()
        return [self.adapt(item) for item in self.stored._flatten(x)]

    def nest(self, list_x: list[Any]) -> Any:
        return self.stored._nest(list_x)

    _nest = nest


def sequence_length(sequence: Feature) -> int | None:
    return sequence._length


def tensor_encoding(tensor: Feature) -> str:
    """`"none"`, `"bytes"` or `"zlib"`."""
    return tensor._encoding.value


def map_children(feature: Feature, change: Callable[[Feature], Feature]) -> Feature:
    """A copy of a dict or sequence connector, of the same class, around changed children."""
    clone = copy.copy(feature)
    for name in list(vars(clone)):
        if hasattr(type(clone), name):
            del vars(clone)[name]  # A cached property, of the old children.
    if isinstance(feature, tfds.features.FeaturesDict):
        clone._feature_dict = {key: change(child) for key, child in feature.items()}
    else:
        clone._feature = change(feature.feature)
    return clone


def partial_spec(decoding: tfds.decode.PartialDecoding) -> Any:
    return decoding._feature_specs


def find_builder(name: str, data_dir: Any) -> tfds.core.DatasetBuilder:
    """The user's own builder if it is imported, and otherwise what is on disk.

    `tfds.builder` would read a folder's dataset named "davis" with the catalogue's class.
    """
    if _users_class(name):
        return tfds.builder(name, data_dir=data_dir)
    for root in list_data_dirs(data_dir):
        if ":" not in name and (versions := list_all_versions(f"{root}/{name}")):
            return tfds.builder_from_directory(f"{root}/{name}/{versions[-1]}")
    return read_only_builder.builder_from_files(name, data_dir=data_dir)


def lacks_version_of_class(name: str, data_dir: str) -> bool:
    """Says whether `find_builder` would make the user's own builder where it is not prepared.

    TFDS may then look for its description on Google Cloud Storage.
    """
    if (cls := _users_class(name)) is None:
        return False
    config = cls.builder_configs.get(name.partition("/")[2]) or cls.default_builder_config
    if ":" not in name and (version := (config and config.version) or cls.VERSION):
        name = f"{name}:{version}"
    with record_error_context():
        return read_only_builder._find_builder_dir(name, data_dir=data_dir) is None


def _users_class(name: str) -> type[tfds.core.DatasetBuilder] | None:
    cls = registered._DATASET_REGISTRY.get(name.partition(":")[0].partition("/")[0])
    return cls if cls and not cls.__module__.startswith("tensorflow_datasets.") else None


def in_format(file: FileInstruction, file_format: tfds.core.FileFormat) -> str:
    return str(file_adapters.convert_path_to_file_format(file.filename, file_format))


def tfds_id_prefixes(files: Sequence[FileInstruction]) -> dict[str, str]:
    return reader._get_tfds_id_prefixes(files)


def shuffle_key(split: str) -> Callable[[str], int]:
    """Gives the function of an example's key by which TFDS orders the records of a split."""
    return hashing.Hasher(split).hash_key


class WholeShardWriter(writer.ExampleWriter):
    """Hands Parquet a list: given an iterator, TFDS's Parquet writer skips most of a long shard."""

    def write(self, path: Any, examples: Iterable[Any]) -> Any:
        if self.file_format == tfds.core.FileFormat.PARQUET:
            examples = list(examples)
        return super().write(path, examples)


class BuilderBase(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A builder that writes every file format whole, and sees the config of its build."""

    def generate(
        self, config: tfds.download.DownloadConfig, write_splits: Callable[[], None]
    ) -> None:
        raise NotImplementedError

    def download_and_prepare(
        self, *, download_config: tfds.download.DownloadConfig | None = None, **options: Any
    ) -> None:
        """Never looks on Google Cloud Storage for a dataset that happens to have this name."""
        config = (download_config or tfds.download.DownloadConfig()).replace(try_download_gcs=False)
        super().download_and_prepare(download_config=config, **options)

    def _download_and_prepare(self, dl_manager: Any, download_config: Any) -> None:
        write = super()._download_and_prepare
        self.generate(download_config, lambda: write(dl_manager, download_config))

    def _example_writer(self) -> writer.ExampleWriter:
        return WholeShardWriter(self.info.file_format)
